import numpy as np
import pytest

from tests.support.fixing import run
from tests.support.flex_cases import assert_close, case, check, each_case, fed, ints, weights, without_flex, x

IMAGE, VOLUME = x(2, 7, 8, 4), x(2, 5, 6, 7, 2)
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 1, 0, 0]}
PADDINGS = ({"padding": "SAME"}, {"padding": "VALID"})
ONES, STRIDES, GAPS = [1, 1, 1, 1], [1, 2, 3, 1], [1, 2, 2, 1]
STATISTICS = (weights(4), x(4), weights(4), weights(4, low=0.1))
EQUATIONS = {
    "bni,hio->bnho": (x(2, 3, 4), weights(2, 4, 5)),
    "bnho,bmho->bhnm": (x(2, 3, 2, 4), x(2, 5, 2, 4)),
    "...ij,...jk->...ki": (x(2, 1, 3, 4), x(5, 4, 2)),
    "i,j->ji": (x(3), x(4)),
    "ij,ij->": (x(3, 4), x(3, 4)),
    "ijk->ki": (x(2, 3, 4),),
    "ijx,jk->ik": (ints(3, 4, 2), ints(4, 5)),
    "abcdij,abcdjk->abcdik": (x(2, 1, 2, 2, 3, 4), x(2, 1, 2, 2, 4, 2)),
}

CASES = [
    *(
        case(op, x(2, 3, 4, 4), needs_pin=True, tolerance=1e-4)
        for op in ("MatrixInverse", "MatrixDeterminant")
    ),
    case("MatrixInverse", fed([[0.0, 2.0], [1.0, 3.0]]), adjoint=True, needs_pin=True),
    case("MatrixDeterminant", fed([[0.0, 2.0], [0.0, 3.0]]), needs_pin=True),
    *(case("Conv2D", IMAGE, weights(3, 2, 4, 5), strides=STRIDES, **each) for each in (*PADDINGS, EXPLICIT)),
    case("Conv2D", IMAGE, x(3, 2, 4, 5), strides=ONES, dilations=[1, 2, 3, 1], padding="SAME"),
    case("Conv2D", IMAGE, weights(3, 3, 2, 6), strides=ONES, padding="SAME"),
    case(
        "Conv2D",
        x(1, 5, 5, 4, type="float16"),
        weights(3, 3, 4, 4, type="float16"),
        strides=ONES,
        padding="SAME",
    ),
    case(
        "Conv2D",
        x(1, 5, 5, 4, type="float64"),
        weights(3, 3, 4, 4, type="float64"),
        strides=ONES,
        padding="SAME",
    ),
    *(
        case(
            "_FusedConv2D",
            IMAGE,
            weights(3, 3, 4, 4),
            (weights(4),),
            (),
            num_args=1,
            strides=ONES,
            padding="SAME",
            fused_ops=["BiasAdd", *more],
            leakyrelu_alpha=0.3,
        )
        for more in ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"])
    ),
    case(
        "_FusedConv2D",
        IMAGE,
        weights(3, 3, 4, 4),
        STATISTICS,
        (),
        num_args=4,
        strides=ONES,
        padding="SAME",
        fused_ops=["FusedBatchNorm", "Relu"],
        epsilon=0.01,
    ),
    *(
        case("DepthwiseConv2dNative", IMAGE, weights(3, 2, 4, 2), strides=GAPS, **each)
        for each in (*PADDINGS, EXPLICIT)
    ),
    case("DepthwiseConv2dNative", IMAGE, x(3, 3, 4, 1), strides=ONES, padding="SAME"),
    *(case("Conv3D", VOLUME, weights(2, 3, 2, 2, 3), strides=[1, 2, 1, 3, 1], **each) for each in PADDINGS),
    case(
        "Conv2DBackpropInput",
        [2, 7, 8, 3],
        weights(3, 2, 3, 4),
        x(2, 4, 3, 4),
        strides=STRIDES,
        padding="SAME",
    ),
    case(
        "Conv2DBackpropInput",
        fed([2, 8, 9, 3]),
        x(3, 2, 3, 4),
        x(2, 3, 3, 4),
        strides=STRIDES,
        padding="VALID",
    ),
    case("Conv2DBackpropInput", [7, 8], weights(3, 2, 3, 4), x(2, 3, 3, 4), strides=STRIDES, **EXPLICIT),
    case(
        "Conv3DBackpropInputV2",
        [1, 4, 5, 6, 3],
        weights(2, 3, 3, 3, 2),
        x(1, 2, 3, 3, 2),
        strides=[1, 2, 2, 2, 1],
        padding="SAME",
    ),
    *(
        case(op, IMAGE, ksize=[1, 3, 2, 1], strides=STRIDES, **each)
        for op in ("MaxPool", "AvgPool")
        for each in PADDINGS
    ),
    case("MaxPool", x(1, 5, 5, 2, high=-1), ksize=GAPS, strides=ONES, **EXPLICIT),
    case("MaxPool", ints(1, 5, 5, 2), ksize=GAPS, strides=GAPS, padding="SAME"),
    case("MaxPool", IMAGE, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"),
    case("MaxPoolV2", IMAGE, GAPS, STRIDES, padding="SAME"),
    *(
        case(op, VOLUME, ksize=[1, 3, 2, 3, 1], strides=[1, 2, 1, 3, 1], **each)
        for op in ("MaxPool3D", "AvgPool3D")
        for each in PADDINGS
    ),
    *(
        case(
            "MaxPoolWithArgmax",
            fed(weights(2, 7, 8, 3).round()),
            ksize=[1, 3, 2, 1],
            strides=GAPS,
            include_batch_in_index=batch,
            **each,
        )
        for each in PADDINGS
        for batch in (False, True)
    ),
    *(
        case("ExtractImagePatches", IMAGE, ksizes=size, strides=strides, rates=rates, **each)
        for each in PADDINGS
        for size, strides, rates in (([1, 3, 2, 1], STRIDES, GAPS), ([1, 3, 3, 1], [1, 3, 3, 1], ONES))
    ),
    *(case("Dilation2D", IMAGE, weights(3, 2, 4), strides=STRIDES, rates=GAPS, **each) for each in PADDINGS),
    *(
        case("MatMul", x(3, 3), y, transpose_a=a, transpose_b=b)
        for y in (x(3, 3), weights(3, 3))
        for a in (False, True)
        for b in (False, True)
    ),
    case("MatMul", ints(4, 3), ints(4, 2), transpose_a=True),
    case("_FusedMatMul", x(2, 3), weights(3, 4), (weights(4),), fused_ops=["BiasAdd", "Relu"]),
    case("BatchMatMulV2", x(2, 1, 3, 4), x(5, 2, 4), adj_y=True),
    case("BatchMatMulV2", x(2, 5, 3, 4), weights(4, 2)),
    case("BatchMatMulV2", x(2, 1, 2, 1, 4, 3), x(3, 1, 2, 4, 2), adj_x=True),
    case("BatchMatMulV2", x(2, 4, 3, type="complex64"), x(2, 4, 2, type="complex64"), adj_x=True),
    *(case("Einsum", operands, equation=equation) for equation, operands in EQUATIONS.items()),
    *(case(op, x(2, 3, 5)) for op in ("Softmax", "LogSoftmax", "L2Loss")),
    case("SoftmaxCrossEntropyWithLogits", x(3, 5), x(3, 5, low=0)),
    case("SparseSoftmaxCrossEntropyWithLogits", x(3, 5), fed([4, 0, 1])),
    case("LRN", IMAGE, depth_radius=1, bias=2.0, alpha=0.3, beta=0.75),
    *(
        case(
            "FusedBatchNormV3",
            x(2, 4, 3, 4),
            *STATISTICS,
            is_training=training,
            data_format=layout,
            exponential_avg_factor=0.9,
            outputs=3,
        )
        for training in (False, True)
        for layout in ("NHWC", "NCHW")
    ),
    case(
        "FusedBatchNormV3",
        x(2, 3, 2, 2, 4, type="float16"),
        *STATISTICS,
        is_training=False,
        data_format="NDHWC",
        outputs=1,
    ),
    case("FusedBatchNorm", IMAGE, *STATISTICS[:2], np.zeros(0, "float32"), np.zeros(0, "float32"), outputs=3),
]


@each_case(CASES)
def test_the_builtins_compute_what_the_flex_delegate_does(oracle, case):
    check(oracle, case)


@pytest.mark.parametrize(
    ("op", "filter", "lists"),
    [
        ("Conv2D", [weights(3, 2, 4, 5)], {"dilations": GAPS, "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}),
        ("DepthwiseConv2dNative", [weights(3, 2, 4, 2)], {}),
        ("AvgPool", [], {"ksize": [1, 3, 2, 1]}),
    ],
)
def test_channels_first_is_channels_last_transposed(oracle, op, filter, lists):
    """TensorFlow's CPU kernels have only channels last, so that is the reference."""
    order, lists = [0, 3, 1, 2], {"strides": STRIDES if op == "AvgPool" else ONES, **lists}
    padding = {"padding": "EXPLICIT" if "explicit_paddings" in lists else "SAME"}
    (expected,) = oracle.run(*oracle.model(op, [IMAGE, *filter], lists | padding))
    moved = {name: np.reshape(each, [4, -1])[order].ravel().tolist() for name, each in lists.items()}
    operands = [fed(IMAGE.array.transpose(order)), *filter]
    model, inputs = oracle.model(op, operands, moved | padding | {"data_format": "NCHW"})
    assert_close([expected.transpose(order)], run(without_flex(model)[0], inputs), 1e-5)
