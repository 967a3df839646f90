import numpy as np

from tests.support.flex_cases import case, check, each_case, fed, ints, x

ROWS = fed([[3], [0], [3], [1]])
KINDS = ("Sum", "Prod", "Max", "Min")

CASES = [
    case("ListDiff", fed([3, 1, 4, 1, 5]), fed([1, 5])),
    case("Gather", x(5, 3), ints(3, 4, low=0, high=5)),
    case("GatherV2", x(2, 5, 3), ints(2, 6, type="int64", low=0, high=3), -1, batch_dims=1),
    case("GatherV2", x(2, 5, 3, type="complex64"), ints(2, 6, low=0, high=3), 1, batch_dims=-1),
    case("GatherV2", x(4, 3), fed(2), np.int64(0)),
    case("GatherNd", x(4, 4, 2), ints(5, 2, low=0, high=4)),
    case("OneHot", ints(3, 4, low=-1, high=6), 5, 2.0, -1.0, axis=1),
    case("OneHot", ints(9, type="uint8", high=4), fed(4), True, False),
    case("Where", x(3, 4, type="bool")),
    case("Where", ints(3, 4, low=0, high=2)),
    case("TopKV2", ints(3, 9, low=0, high=4), 4),
    case("TopKV2", x(9), fed(2), index_type="int64"),
    case("InTopKV2", x(5, 4), fed([0, 3, 7, 1, 2]), 2),
    case("ArgMax", x(3, 4, 5), -2),
    case("ArgMin", ints(3, 9, type="int64", low=0, high=3), np.int64(1), output_type="int32"),
    case("Unique", ints(12, low=0, high=5)),
    case("UniqueWithCounts", ints(12, low=0, high=5), out_idx="int64"),
    case("Bucketize", x(40), boundaries=np.linspace(-2, 2, 70).tolist()),
    *(case(op, fed([[1.0, 2.0, 2.0, 5.0]]), fed([[2.0, 0.0, 9.0]])) for op in ("UpperBound", "LowerBound")),
    case("InvertPermutation", fed([2, 0, 3, 1])),
    case("SparseToDense", fed([[0, 1], [2, 0]]), [3, 2], x(2), 7.0),
    case("DynamicPartition", x(5, 2), fed([0, 1, 1, 0, 1]), num_partitions=2),
    case("DynamicStitch", (fed([0, 3]), fed([1, 2, 0])), (x(2, 2), x(3, 2))),
    *(case("MatrixBandPart", x(2, 4, 5), *map(np.int64, bands)) for bands in ((-1, 0), (1, 2), (0, -1))),
    case("MatrixBandPart", x(4, 4, type="bool"), fed(1), 0),
    case("MatrixDiag", x(2, 3)),
    case("Diag", x(3)),
    case("MatrixDiagV3", x(2, 3), 0, -1, -1, 0.0),
    case("MatrixDiagV3", x(2, 3), 0, 3, -1, 9.0),
    case("MatrixSetDiagV3", x(2, 3, 4), x(2, 3), 0),
    case("MatrixDiagPartV3", x(2, 3, 4), 0, 0.0),
    case("ScatterNd", ROWS, x(4, 3), [5, 3]),
    case("ScatterNd", ints(3, 2, 2, type="int64", low=0, high=3), x(3, 2), fed([3, 3], "int64")),
    *(
        case(f"TensorScatter{kind}", x(5, 3), ROWS, x(4, 3))
        for kind in ("Update", "Add", "Sub", "Max", "Min")
    ),
    case(
        "TensorScatterUpdate", x(3, 3, 2, type="bool"), fed([[0, 1], [2, 2]], "int64"), x(2, 2, type="bool")
    ),
    *(case(f"UnsortedSegment{kind}", x(5, 2), fed([3, 0, -1, 3, 1]), 5) for kind in KINDS),
    case("UnsortedSegmentSum", ints(5, 2, type="int64"), fed([3, 0, -1, 3, 1]), 5),
    *(case(f"Segment{kind}", x(5, 2), fed([0, 0, 2, 3, 3], "int64")) for kind in (*KINDS, "Mean")),
    case("Bincount", ints(20, low=0, high=7), 5, np.zeros(0, "int64")),
    case("Bincount", ints(20, low=0, high=7), fed(5), x(20)),
    case("DenseBincount", ints(3, 9, low=0, high=7), 5, np.zeros(0, "float32"), binary_output=True),
    *(case(op, x(2, 3, 4), [0, -1], keep_dims=keep) for op in (*KINDS, "Mean") for keep in (False, True)),
    *(
        case(op, ints(3, 4, type=type), np.int64(1))
        for op in ("Sum", "Mean", "Max")
        for type in ("int32", "int64")
    ),
    *(case(op, x(3, 2, type="bool"), fed([1])) for op in ("All", "Any")),
    case("Sum", x(2, 3), np.zeros(0, "int32")),
    case("Sum", x(2, 3, type="complex64"), 1),
    case("Mean", x(2, 3, type="float16"), 1),
    *(
        case(op, x(2, 7), -1, exclusive=e, reverse=r, needs_pin=op == "Cumprod")
        for op in ("Cumsum", "Cumprod")
        for e in (False, True)
        for r in (False, True)
    ),
]


@each_case(CASES)
def test_the_builtins_compute_what_the_flex_delegate_does(oracle, case):
    check(oracle, case)
