import numpy as np

from tests.support.flex_cases import case, check, each_case, fed, ints, weights, x

ANY_FLOAT = """Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv Neg OnesLike Reciprocal Relu
    Relu6 Rint Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Square Tan Tanh ZerosLike LeakyRelu"""
BINARY = """Add AddV2 Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mod Mul
    NotEqual SquaredDifference Sub TruncateDiv"""
SPECIAL = fed([0.0, -1.5, np.inf, -np.inf, np.nan, 3e38])
DIVISORS = np.array([3, -7, 1, 12])

CASES = [
    *(
        case(op, x(3, 20, low=-9, high=9), tolerance=1e-4 if op == "Tan" else 1e-5)
        for op in ANY_FLOAT.split()
    ),
    *(
        case(op, x(9, low=-1e-5, high=1e-5))
        for op in ("Expm1", "Log1p", "Sinh", "Asinh", "Atanh", "Erf", "Tan")
    ),
    *(case(op, x(9, low=-1, high=1)) for op in ("Asin", "Acos", "Atanh", "Log1p")),
    *(case(op, x(9, low=1, high=50)) for op in ("Log", "Log1p", "Sqrt", "Rsqrt", "Acosh")),
    *(case(op, fed([-200.0, -30.0, 0.0, 30.0, 200.0])) for op in ("Softplus", "Selu", "Erf", "Erfc", "Atan")),
    case("Softplus", x(9, low=-30, high=-28)),
    case("Erfc", x(9, low=5, high=6)),
    case("Round", fed([0.5, 1.5, -2.5, 2.5])),
    *(case(op, SPECIAL) for op in ("IsNan", "IsInf", "IsFinite", "Sign", "ZerosLike", "OnesLike")),
    *(case(op, x(2, 1, 4), x(3, 1)) for op in [*BINARY.split(), "RealDiv", "Atan2"]),
    *(case(op, ints(3, 4, type=t), DIVISORS.astype(t)) for op in BINARY.split() for t in ("int32", "int64")),
    *(case(op, ints(3, 4, type="int64", low=-(2**62), high=2**62), DIVISORS) for op in ("FloorDiv", "Div")),
    *(
        case(op, ints(12, type=t), ints(12, type=t))
        for op in ("AddV2", "Mul", "Less")
        for t in ("int8", "uint8", "int16", "uint32")
    ),
    *(
        case(op, ints(12, type=t))
        for op in ("Abs", "Neg", "Sign", "Square", "Relu", "Relu6", "Invert")
        for t in ("int32", "int64")
    ),
    *(case(op, x(2, 2, 2, 1, 2, 2, 3), x(2, 1, 1, 3)) for op in ("Mul", "RealDiv", "Less")),
    case(
        "Maximum", x(2, 2, 2, 1, 2, 2, 3), x(2, 1, 1, 3), needs_pin=True
    ),  # XNNPACK 2.18 fails on seven axes
    *(
        case(op, x(3, 4, type=t), x(4, type=t))
        for op in ("AddV2", "RealDiv", "Greater")
        for t in ("float16", "float64")
    ),
    *(case(op, x(3, 4, type=t)) for op in ("Tanh", "Erf", "Relu") for t in ("float16", "float64")),
    *(
        case(op, fed([0.0, 2.0, 0.0, 3.0]), fed([0.0, 0.0, 4.0, 5.0]))
        for op in ("DivNoNan", "MulNoNan", "Xlog1py")
    ),
    *(case(op, fed([0.0, 2.0, 0.0]), fed([0.0, 3.0, 4.0])) for op in ("Xdivy", "Xlogy", "ApproximateEqual")),
    *(
        case(op, ints(20, low=-(2**31), high=2**31), ints(20, low=-(2**31), high=2**31))
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
    ),
    *(
        case(op, ints(20, type=t), ints(20, type=t, low=-1, high=40))
        for op in ("LeftShift", "RightShift", "BitwiseAnd")
        for t in ("int32", "uint8")
    ),
    *(case(op, x(3, 4, type="bool"), x(4, type="bool")) for op in ("LogicalAnd", "LogicalOr", "Equal")),
    case("LogicalNot", x(5, type="bool")),
    case("Pow", x(3, 4, low=0.1), x(4)),
    case("Pow", ints(9, low=-4, high=4), ints(9, low=0, high=5)),
    case("LeakyRelu", x(9), alpha=1.2345678),
    case("AddN", (x(2, 3), x(2, 3), weights(2, 3))),
    case("ClipByValue", x(3, 4), -0.5, 1.0),
    case("ClipByValue", ints(3, 4), ints(3, 4, high=0), ints(3, 4, low=0)),
    case("BiasAdd", x(2, 3, 4), x(4)),
    case("BiasAdd", x(2, 3, 4, 5), weights(3), data_format="NCHW"),
    case("Select", x(3, type="bool"), x(3, 3), x(3, 3)),
    case("Select", x(type="bool"), x(2, 3), x(2, 3)),
    case("SelectV2", x(3, type="bool"), x(2, 1), x(2, 3)),
    case("SelectV2", x(1, 1, type="bool"), x(), x(1)),
    case("SelectV2", x(3, type="bool"), x(3, type="complex64"), x(2, 3, type="complex64")),
    case("FakeQuantWithMinMaxArgs", x(40), min=-1.1, max=1.7, num_bits=4, narrow_range=True),
    case("FakeQuantWithMinMaxVars", x(40), -1.0, 0.7),
    case("FakeQuantWithMinMaxVarsPerChannel", x(9, 3), [-1.0, 0.2, 0.0], [1.5, 2.0, 0.0]),
    *(
        case(op, x(2, 3, type="complex64"), x(3, type="complex64"))
        for op in ("AddV2", "Sub", "Mul", "RealDiv")
    ),
    *(
        case(op, x(2, 3, type="complex64"))
        for op in ("Real", "Imag", "ComplexAbs", "Angle", "Conj", "Exp", "Neg", "Square")
    ),
    case("Complex", x(2, 3), x(2, 3)),
    case("Complex", x(2, 3), 0.0),
]


@each_case(CASES)
def test_the_builtins_compute_what_the_flex_delegate_does(oracle, case):
    check(oracle, case)
