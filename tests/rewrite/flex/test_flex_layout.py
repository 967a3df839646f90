import numpy as np

from tests.support.flex_cases import case, check, each_case, fed, ints, weights, x

TYPES = ("float32", "float16", "float64", "complex64", "int64", "int16", "uint8", "uint32", "bool")


def data(*shape, type):
    return ints(*shape, type=type) if "int" in type else x(*shape, type=type)


def strided(source, begin, end, strides, /, type="int32", **masks):
    bounds = (np.array(each, type) for each in (begin, end, strides))
    return case("StridedSlice", source, *bounds, **{f"{name}_mask": mask for name, mask in masks.items()})


def random_slices(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        rank = int(random.choice([1, 2, 3, 4, 6]))
        kinds = list(random.choice(["range", "range", "shrink_axis"], random.integers(1, rank + 1)))
        for extra in ("ellipsis", "new_axis", "new_axis"):
            if random.random() < 0.5:
                kinds.insert(random.integers(len(kinds) + 1), extra)
        masks = {
            name: sum((kind == name) << at for at, kind in enumerate(kinds))
            for name in set(kinds) - {"range"}
        }
        strides = [int(random.choice([1, 2, -1, -2])) if kind == "range" else 1 for kind in kinds]
        begin = [int(random.choice([0, 1, -3] if each > 0 else [2, -1])) for each in strides]
        end = [int(random.choice([2, 9, -1] if each > 0 else [0, -9])) for each in strides]
        masks |= {name: int(random.integers(1 << len(kinds))) for name in ("begin", "end")}
        yield strided(x(*[3] * rank), begin, end, strides, **masks)


CASES = [
    *random_slices(25),
    strided(x(4, 5), [1, -2], [2**63 - 1, -(2**63)], [1, -1], "int64"),
    strided(x(4, 5), [2], [2], [1]),
    case(
        "StridedSlice",
        x(4, 5, 6),
        fed([0, -2, 0]),
        fed([0, -1, 0]),
        [1, 1, 1],
        ellipsis_mask=1,
        shrink_axis_mask=2,
        new_axis_mask=4,
    ),
    case("TensorStridedSliceUpdate", x(4, 5), [1, 0], [3, 5], [1, 2], x(2, 3)),
    *(
        each
        for type in TYPES
        for each in (
            strided(data(3, 4, type=type), [1, 0], [3, 4], [1, 2]),
            case("Transpose", data(2, 3, 4, type=type), [2, 0, 1]),
            case("Pack", (data(2, 3, type=type), data(2, 3, type=type)), axis=-1),
            case("Unpack", data(3, 2, type=type), num=2, axis=-1),
            case("Pad", data(2, 3, type=type), [[1, 0], [2, 1]]),
            case("ConcatV2", (data(2, 3, type=type), data(2, 1, type=type)), -1),
            case("Tile", data(2, 3, type=type), np.array([2, 3])),
        )
    ),
    *(
        case("Cast", data(9, type=old), DstT=new)
        for old, new in [
            ("float32", "float16"),
            ("float16", "int32"),
            ("float64", "float32"),
            ("int64", "float64"),
            ("bool", "float16"),
            ("float32", "complex64"),
            ("uint8", "bool"),
            ("float32", "float32"),
            ("float16", "float64"),
        ]
    ),
    case("Bitcast", x(2, 3), type="uint8"),
    case("Bitcast", ints(3, 4, type="uint8"), type="int32"),
    *(case(op, x(2, 3)) for op in ("Identity", "StopGradient", "Shape", "Size", "Rank")),
    case("IdentityN", (x(2), ints(3, 3))),
    case("ShapeN", (x(2), x(3, 4)), out_type="int64"),
    case("EnsureShape", x(2, 3), shape=[2, None]),
    case("CheckNumerics", x(2, 3), message="m"),
    case("Reshape", x(2, 3, 4), np.array([4, -1])),
    case("Reshape", x(2, 3, 4), fed([-1, 2, 2], "int64")),
    case("Reshape", x(1, 1), np.zeros(0, "int32")),
    case("ExpandDims", x(2, 3), -2),
    case("Squeeze", x(1, 3, 1, 2), squeeze_dims=[-2]),
    case("Squeeze", x(1, 3, 1, 2)),
    case("Fill", fed([2, 3]), x()),
    case("Fill", np.array([2]), ints(type="uint8")),
    case("Empty", fed([2, 3]), dtype="int32", init=True),
    case("BroadcastTo", x(3, 1), fed([2, 3, 4])),
    case("BroadcastArgs", fed([2, 1]), fed([3, 1, 4])),
    case("Range", fed(9), -4, -3),
    case("Range", fed(0.5), 30.0, 0.1),
    case("LinSpace", x(), x(), 7),
    case("Transpose", x(2, 3, 4), fed([1, 2, 0])),
    case("Transpose", x(2, 3, 1, 2, 3, 2, 2, 2), [6, 0, 4, 7, 2, 1, 5, 3]),
    case("Concat", 1, (x(2, 3), x(2, 0), weights(2, 2))),
    case("Split", -1, x(2, 6), num_split=3),
    case("SplitV", x(6, 2), np.array([1, -1, 2]), 0, num_split=3),
    case("Slice", x(4, 5), fed([1, 2], "int64"), np.array([-1, 2])),
    case("Slice", x(2, 3, 2, 3, 2, 3), [1, 0, 0, 1, 0, 1], [1, -1, 2, -1, 1, 1]),
    case("PadV2", x(2, 3), fed([[1, 0], [2, 1]], "int64"), x()),
    case("PadV2", x(2, 1, 2, 1, 2, 2), [[1, 0], [0, 1], [0, 0], [1, 1], [0, 0], [0, 2]], 1.5),
    *(case("MirrorPad", x(3, 4), [[1, 2], [0, 3]], mode=mode) for mode in ("REFLECT", "SYMMETRIC")),
    case("ReverseV2", x(2, 3, 4), [0, -1]),
    case("Reverse", x(2, 3, 4), [True, False, True]),
    case("ReverseSequence", x(4, 3, 2), fed([4, 1, 2], "int64"), seq_dim=0, batch_dim=1),
    case("Roll", x(4, 5), [2, -7, 4], [1, 0, 0]),
    case("Roll", x(4, 5), fed(-3), 1),
    case("Roll", x(1, 5), 2, 0),
    case("Roll", x(2, 2, 2, 3, 2, 2), 2, -3),
    case("SpaceToDepth", x(1, 4, 6, 2), block_size=2),
    case("DepthToSpace", x(1, 2, 3, 8), block_size=2),
    case("SpaceToBatchND", x(2, 5, 3), [3], fed([[1, 0]])),
    case("SpaceToBatch", x(2, 3, 4, 3), [[1, 0], [0, 2]], block_size=2),
    case("SpaceToBatchND", x(2, 3, 4, 5, 2), [2, 2, 3], [[1, 0], [0, 0], [0, 1]]),
    case("BatchToSpaceND", x(6, 2, 3), [3], fed([[1, 0]])),
    case("BatchToSpaceND", x(12, 2, 2, 2, 2), [2, 1, 3], [[1, 0], [0, 0], [0, 1]]),
]


@each_case(CASES)
def test_the_builtins_compute_what_the_flex_delegate_does(oracle, case):
    check(oracle, case)
