"""NNAPI cases: each op by type, rank and version, the rules' limits, float16 weights, and partitions."""

from collections.abc import Iterator
from random import Random

from tests.support.sweep.edges.gpu_graphs import chain_of
from tests.support.sweep.edges.gpu_ops import COMPARISONS, PLAIN
from tests.support.sweep.generic.versions import versions_of
from tests.support.sweep.notation import vary

_NEWEST = 5  # of the versions that the delegate takes of any op
_X = "{t}[1,2,2,4]{q}"
_GATES = "{w}[4,4]{wq}= " * 8 + "- - - " + "f32[4]= " * 4 + "- - "
_LSTM_STATE = "f32[1,4]v f32[1,4]v"
_CELL = "{w}[4,4]{wq}= {w}[4,4]{wq}= f32[4]= f32[1,4]v"
_LACKED = (
    "ADD_N ATAN2 BITCAST BITWISE_XOR CEIL CUMSUM DYNAMIC_UPDATE_SLICE FLOOR_DIV FLOOR_MOD GELU ONE_HOT "
    "REDUCE_ALL RELU_0_TO_1 RIGHT_SHIFT ROUND SELECT_V2 SIGN SQUARE"
)
_NODES = {op: text for op, text in PLAIN.items() if op not in _LACKED.split() and "HLO" not in op} | {
    **dict.fromkeys(COMPARISONS.split(), f"{_X} {_X} -> bool[1,2,2,4]"),
    **dict.fromkeys(("L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION"), f"{_X} -> {_X}"),
    "ARG_MIN": PLAIN["ARG_MAX"],
    "BATCH_TO_SPACE_ND": f"{_X} i32[2]= i32[2,2]=0 -> {_X}",
    "EXPAND_DIMS": "{t}[4]{q} i32[]=0 -> {t}[1,4]{q}",
    "FILL": "i32[1]=4 {t}[]{q} -> {t}[4]{q}",
    "HASHTABLE_LOOKUP": "i32[2] i32[4]=0,1,2,3 {t}[4,4]{q}= -> {t}[2,4]{q} u8[2]",
    "LOG_SOFTMAX": f"{_X} -> {_X}",
    "SPACE_TO_BATCH_ND": f"{_X} i32[2]= i32[2,2]=0 -> {_X}",
    "SQUEEZE": _X + " -> {t}[2,2,4]{q} squeeze_dims=[0]",
}


def _plain(op: str, type: str, version: int = 1) -> str:
    name, quantized = type.removesuffix("q"), type.endswith("q")
    return f"{op} v{version} " + _NODES[op].format(t=name, q="q" * quantized, b="i32" if quantized else name)


def _each_op() -> Iterator[str]:
    for op in _NODES:
        types = ["bool"] if op.startswith(("LOGICAL", "REDUCE_ANY")) else ["f32", "u8q", "i8q", "i32"]
        yield from (_plain(op, type) for type in types)
        runs = "u8q" if op.endswith("QUANTIZE") else types[0]
        yield from (_plain(op, runs, version) for version in versions_of(op) if 1 < version <= _NEWEST + 1)
    yield "COS f32[4]= -> f32[4]"  # the oracle crashes on any other


def _ranks() -> Iterator[str]:
    for shape in ("", "4", "1,4", "1,1,4", "1,1,1,1,4"):
        x = f"f32[{shape}]"
        yield from vary("{op} {x} f32[1] -> {x}", op="ADD SUB MUL DIV SQUARED_DIFFERENCE MAXIMUM", x=[x])
        yield from vary("{op} {x} -> {x}", op="SOFTMAX L2_NORMALIZATION", x=[x])
        yield from vary("{op} {x} i32[1]=0 -> f32[] keep_dims={k}", op="MEAN SUM REDUCE_MAX", x=[x], k="0 1")
        yield f"CONCATENATION {x} {x} -> {x}"
        yield f"GATHER f32[4,4] i32[{shape}] -> f32[4]"


def _options() -> Iterator[str]:
    yield from vary(
        "{op} {t}[1,2,2,4] {t}[1,2,2,4] -> {t}[1,2,2,4] fused_activation_function=RELU",
        op="ADD SUB MUL",
        t="f32 i32",
    )
    yield from vary(
        "AVERAGE_POOL_2D {x} -> {x} filter_height=16 filter_width={w}", x=["u8[1,17,17,1]q"], w="16 17"
    )
    for op in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        yield from (f"{_plain(op, 'f32')} dilation_{side}_factor=2" for side in "wh")
    for op in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        yield from (f"{_plain(op, 'u8q')} | 3 scale={2**-16 * times}" for times in (1, 1.001))
    yield "CONV_2D f32[1,2,2,4] f32[4,1,1,2]= f32[4]= -> f32[1,2,2,4]"
    yield "CONV_2D u8[1,2,2,4]q u8[4,1,1,4]q0= i32[4]q0= -> u8[1,2,2,4]q"
    yield from vary(
        "FULLY_CONNECTED f32[1,1,4] {w} - -> f32[1,4] keep_num_dims={k}", w="f32[4,4]= i8[4,4]q=", k="0 1"
    )
    yield from vary(
        "{op} f32[1,2,2,4] i32[2]={size} -> f32[1,4,4,4] {option}",
        op="RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        size="4,4 4,2",
        option=["", "align_corners=1", "half_pixel_centers=1"],
    )
    yield from vary("RESHAPE f32[1] -> f32[1] new_shape={shape}", shape="[] [0] [1] [1,1,1,1,1]")
    yield "RESHAPE f32[1] i32[0]= -> f32[]"
    yield "RESHAPE f32[4] i32[5]=1,1,1,1,4 -> f32[1,1,1,1,4]"
    yield "SOFTMAX i8[1,4]q -> i16[1,4]q | 1 scale=0.0000152587890625 zero_point=-32768"
    yield "L2_NORMALIZATION u8[1,2,2,4]q -> u8[1,2,2,4]q | 1 scale=0.0078125 zero_point=128"
    yield "LOG_SOFTMAX u8[1,4]q -> u8[1,4]q | 1 scale=0.0625 zero_point=255"
    yield "FILL i32[0]= f32[] -> f32[]"
    yield "SQUEEZE f32[1,4] -> f32[4]"
    yield from vary("PACK f32[2,2] f32[2,2] -> f32[2,2,2] values_count=2 axis={a}", a="-2 -1 1 2")
    yield from vary("UNPACK f32[{s}] -> f32[2] f32[2] num=2 axis={a}", s="2 2,2 2,2,2,2,2", a="-1 0 1")
    yield from vary(
        "SPLIT_V f32[4] i32[2]={sizes} i32[]=0 -> f32[2] f32[2] num_splits=2", sizes="0,4 4,-1 3,-1"
    )
    yield from vary("BATCH_TO_SPACE_ND f32[1,2,2,1] i32[2]= i32[2,2]={c} -> f32[1,2,2,1]", c="0,0,0,1")
    yield "BATCH_TO_SPACE_ND f32[1,2,1] i32[1]= i32[1,2]=0 -> f32[1,2,1]"
    yield "CONCATENATION u8[4]q u8[4]q -> u8[8]q | 1 zero_point=1"
    yield "DEQUANTIZE v2 i8[4]q -> f32[4] | 0 zero_point=1"
    yield from vary("QUANTIZE {a} -> {b}", a="f32[4] i8[4]q u8[4]q i16[4]q", b="i8[4]q0 u8[4]q i16[4]q")
    yield from vary("CAST {a}[4] -> {b}[4]", a="f32 bool i64", b="i8 u8 i32 i64 bool")
    yield from vary("ARG_MAX f32[4] {a} -> i{b}[] output_type=INT{b}", a="i32[]=0 i64[]=0", b="32 64")
    yield from vary(
        "FILL {size} {value} -> f32[4]", size="i32[1]=4 i64[1]=4", value="i64[]=1 i64[]=4294967296"
    )
    yield "SELECT bool[2] f32[2,2] f32[2,2] -> f32[2,2]"
    yield from vary(
        "LSH_PROJECTION f32[2,2]= i32[3,2] {w} -> i32[4] type={kind}", w=["", "f32[3]"], kind="SPARSE DENSE"
    )


def _rare_operands() -> Iterator[str]:
    yield from vary("{op} v2 f16[4] -> f16[4]", op="SIN COS")
    yield "CONV_2D f32[1,2,2,4] i8[4,1,1,4]q= f32[4]= -> f32[1,2,2,4]"
    yield "CONV_2D i8[1,2,2,4]q i8[4,1,1,4]q0= i32[4]q0= -> i8[1,2,2,4]q"
    yield "FULLY_CONNECTED i16[1,4]q i8[4,4]q= - -> i16[1,4]q"
    yield "PAD f32[4] i32[1,2]=1 f32[]= -> f32[6]"
    yield "PADV2 f32[4] i32[1,2]=1 -> f32[6]"
    yield "PADV2 f32[0] i32[1,2]=1 f32[]= -> f32[2]"
    yield "EXPAND_DIMS f32[4] i64[1]=0 -> f32[1,4]"
    yield "SLICE f32[4] i64[1]=0 i64[1]=2 -> f32[2]"
    yield "SPLIT_V f32[4] i64[2]=2 i32[]=0 -> f32[2] f32[2] num_splits=2"
    yield "TILE f32[4] i64[1]=2 -> f32[8]"
    yield "TOPK_V2 f32[4] i16[]=2 -> f32[2] i32[2]"


def _recurrent() -> Iterator[str]:
    for weights, quantized in (("f32", ""), ("i8", "q"), ("u8", "q")):
        gates, cell = (each.format(w=weights, wq=quantized) for each in (_GATES, _CELL))
        for norms in ("", "- - - -"):
            yield f"LSTM f32[1,4] {gates}{_LSTM_STATE} {norms} -> f32[1,4]"
        yield f"UNIDIRECTIONAL_SEQUENCE_LSTM f32[1,2,4] {gates}{_LSTM_STATE} -> f32[1,2,4]"
        yield (
            f"BIDIRECTIONAL_SEQUENCE_LSTM f32[1,2,4] {gates * 2}{_LSTM_STATE} {_LSTM_STATE} {'- ' * 9}"
            "-> f32[1,2,4] f32[1,2,4] time_major=0"
        )
        yield f"RNN f32[1,4] {cell} -> f32[1,4]"
        yield f"UNIDIRECTIONAL_SEQUENCE_RNN f32[1,2,4] {cell} -> f32[1,2,4]"
        yield f"SVDF f32[1,4] {cell.replace('[1,4]v', '[1,16]v')} -> f32[1,4] rank=1"
    yield from vary(
        "LSTM v2 u8[1,4]q u8[1,4]q u8[16,8]q{stored} i32[16]q= i16[1,4]q "
        "-> u8[1,4]q i16[1,4]q u8[1,8]q i16[1,16]q kernel_type=BASIC | 6 zero_point={state} "
        "| 0 scale=0.0078125 zero_point={zero} | 5 scale=0.0078125 zero_point=128",
        stored=["=", ""],
        zero="128 0",
        state="0 1",
    )


def _weights() -> Iterator[str]:
    yield from vary(
        "{weights} -> f32[4,4]; {user} -> f32[4,4]{rest}",
        weights=["DEQUANTIZE v3 f16[4,4]=", "DEQUANTIZE v2 i8[4,4]q=", "DENSIFY f32[4,4]~"],
        user=["FULLY_CONNECTED f32[4,4] %0 -", "ADD f32[4,4] %0", "ADD %0 f32[4,4]"],
        rest=["", "; ZEROS_LIKE %1 -> f32[4,4]", "; ZEROS_LIKE %0 -> f32[4,4]"],
    )
    yield "DEQUANTIZE v3 f16[4]= -> f32[4]"
    yield "DEQUANTIZE v3 f16[4] -> f32[4]; RELU %0 -> f32[4]"
    yield (
        "DENSIFY f16[4,1,1,4]~ -> f16[4,1,1,4]; DEQUANTIZE v3 %0 -> f32[4,1,1,4]; "
        "CONV_2D f32[1,2,2,4] %1 f32[4]= -> f32[1,2,2,4]"
    )
    yield from vary(
        "SHAPE f32[1,2,2,4] -> i32[4] out_type=INT32; {user} -> f32[1,2,2,4]",
        user=[
            "RESHAPE f32[16] %0",
            "TILE f32[1,1,1,1] %0",
            "FILL %0 f32[]",
            "SLICE f32[4,4,4,4] i32[4]=0 %0",
        ],
    )
    yield "RESHAPE f32[4] i32[2] -> f32[2,2]"


def _parameters_from_prepare() -> Iterator[str]:
    """What Prepare computes leaves the shapes static, but is no constant to the delegate."""
    for parameter, user in (
        ("i32[2]=1,0", "TRANSPOSE f32[2,2] %0 -> f32[2,2]"),
        ("i32[2]=2,2", "RESIZE_BILINEAR f32[1,2,2,4] %0 -> f32[1,2,2,4]"),
        ("i32[2]=2,2", "RESIZE_NEAREST_NEIGHBOR f32[1,2,2,4] %0 -> f32[1,2,2,4]"),
        ("i32[2]=2,2", "SPLIT_V f32[4] %0 i32[]=0 -> f32[2] f32[2] num_splits=2"),
        ("i32[1]=0", "SPLIT %0 f32[4] -> f32[2] f32[2] num_splits=2"),
        ("i32[1]=0", "EXPAND_DIMS f32[4] %0 -> f32[1,4]"),
        ("i32[1]=2", "TOPK_V2 f32[4] %0 -> f32[2] i32[2]"),
        ("i64[1]=0", "ARG_MAX f32[4] %0 -> i32[] output_type=INT32"),
        ("i64[1]=0", "ARG_MIN f32[4] %0 -> i32[] output_type=INT32"),
        ("i32[4]=1,2,2,4", "TRANSPOSE_CONV %0 f32[4,1,1,4]= f32[1,2,2,4] -> f32[1,2,2,4]"),
        ("i32[2,2]=0", "BATCH_TO_SPACE_ND f32[1,2,2,1] i32[2]= %0 -> f32[1,2,2,1]"),
    ):
        yield f"CONCATENATION {parameter} -> {parameter.partition('=')[0]}; {user}"


def _partitions() -> Iterator[str]:
    random = Random(1)
    for count in (3, 4, 17, 40):
        for sizes in ([1] * count, [1 + int(3 * random.random()) for _ in range(count)]):
            yield chain_of(sizes).replace("ABS", "RELU")


def texts() -> Iterator[str]:
    for family in (
        _each_op,
        _ranks,
        _options,
        _rare_operands,
        _recurrent,
        _weights,
        _parameters_from_prepare,
        _partitions,
    ):
        yield from (" ".join(text.split()) for text in family())
