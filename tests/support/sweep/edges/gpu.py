"""Cases on each side of every rule of the two GPU delegates, in `sweep.notation`."""

import re
from collections.abc import Iterator

from tests.support.sweep.edges import gpu_graphs, gpu_named, gpu_rare
from tests.support.sweep.edges.gpu_ops import BINARY, PLAIN, plain
from tests.support.sweep.generic.versions import versions_of
from tests.support.sweep.notation import vary

_TYPES = ("f32", "bf16", "i4q", "i8q", "u8q", "i16q", "i32", "u32", "i64", "bool")
_X = "f32[1,2,2,4]"
_BROADCASTS = ("", "4", "1,1", "1,4", "2,4", "2,2,4", "1,2,1,4")


def _every_op() -> Iterator[str]:
    for op in PLAIN:
        yield from (plain(op, type) for type in _TYPES)
        usual = "i8q" if "QUANTIZE" in op else "f32"
        yield from (plain(op, usual, version) for version in versions_of(op))
        yield plain(op, usual).replace("[1,2,2,4]q", "[1,2,2,4]q=", 1).replace(f"{_X} ", f"{_X}= ", 1)
        yield plain(op, "i8q").replace("[1,2,2,4]q", "[1,2,2,4]q3")
        yield from _with_float16_weights(plain(op))


def _with_float16_weights(text: str) -> Iterator[str]:
    """Each float input in turn is a DEQUANTIZE's result."""
    for found in re.finditer(r"f32(\[[\d,]*\])[=~]?", text[: text.index("->")]):
        rest = text[found.end() :].replace("%0", "%1")
        yield f"DEQUANTIZE f16{found[1]}= -> f32{found[1]}; {text[: found.start()]}%0{rest}"


def _elementwise() -> Iterator[str]:
    yield from vary("ADD f32[{s}] $0 -> f32[{s}]", s=["", "1,1,1,2", "1,1,1,1,2"])
    yield from vary("{op} f32[4] $0 -> f32[4]", op=BINARY)
    yield from vary("{op} f32[4]= f32[4]= -> f32[4]", op=BINARY)
    yield from vary(f"{{op}} {_X} f32[{{s}}]{{k}} -> {_X}", op="ADD MUL SUB", s=_BROADCASTS, k=["", "="])
    yield from vary("ADD f32[{a}] f32[{b}] -> f32[{a}]", a=["2,2,2,4", "2,2,4"], b=["1,1", "2,4", "2,2,4"])
    yield from vary("MUL f32[2,1] f32[{b}] -> f32[2,4]", b="1,4 2,4")
    yield from vary(
        "MAXIMUM {t}[2,4]{q}{k} {t}[{s}]{q}= -> {t}[2,4]{q}",
        t="f32 i8 i16 i32",
        q=["", "q"],
        k=["", "="],
        s=["", "2,4"],
    )
    yield "LOGICAL_AND bool[4]= bool[4]= -> bool[4]"
    yield from vary("ADD f32[2,4] f32[2,4]{k} -> f32[2,4]", k="= ~")
    yield from vary(
        "{op} f32[4] f32[4] -> f32[4] fused_activation_function={f}", op="ADD DIV MUL SUB", f="TANH SIGN_BIT"
    )
    yield "ADD_N f32[4] f32[4] f32[4] -> f32[4]"
    yield "SOFTMAX f32[1,4] -> f32[1,4] beta=2"
    yield from vary(f"PRELU {_X} f32[{{s}}]{{k}} -> {_X}", s=_BROADCASTS, k=["", "=", "~"])
    yield from vary("PRELU f32[{s}] f32[4]= -> f32[{s}]", s="4 2,4 2,2,4")
    yield from vary("CAST {a}[4] -> {b}[4]", a="f32 f16 i32 bool", b="f32 f16 i32 bool i64")


def _layers() -> Iterator[str]:
    kinds = ["", "="]
    yield from vary(f"CONV_2D {_X}{{a}} f32[4,1,1,4]{{b}} f32[4]{{c}} -> {_X}", a=kinds, b=kinds, c=kinds)
    yield from vary(f"CONV_2D {_X} i8[4,1,1,4]q0{{a}} f32[4]{{b}} -> {_X}", a=kinds, b=kinds)
    yield from vary(
        f"DEPTHWISE_CONV_2D {_X}{{a}} f32[1,1,1,4]{{b}} f32[4]{{c}} -> {_X}",
        a=kinds,
        b=[*kinds, "~"],
        c=kinds,
    )
    yield from vary(
        "DEPTHWISE_CONV_2D f32[1,2,2,{c}] f32[1,1,1,4]= f32[4]= -> f32[1,2,2,4] depth_multiplier={m}",
        c="1 2 4",
        m="0 1 2 4",
    )
    yield from vary(
        f"TRANSPOSE_CONV i32[4]=1,2,2,4 f32[4,1,1,4]{{a}} {_X}{{b}} f32[4]{{c}} -> {_X}",
        a=[*kinds, "~"],
        b=kinds,
        c=kinds,
    )
    for op in ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "FULLY_CONNECTED", "CONCATENATION"):
        yield f"{plain(op)} fused_activation_function=SIGN_BIT"
    yield from vary(
        "FULLY_CONNECTED f32[1,4]{a} f32[4,4]{b} f32[4]{c} -> f32[1,4]", a=kinds, b=kinds, c=kinds
    )
    yield from vary(
        "FULLY_CONNECTED f32[1,32] {w} - -> f32[1,4]",
        w="i8[4,32]q0 i8[4,32]q0= u8[4,32]q= i4[4,32]q0= i2[4,32]q0= i4[4,32]b= f32[4,32]~",
    )
    yield ("FULLY_CONNECTED f32[1,16] f32[4,16]= - -> f32[1,4] f32[1,16] weights_format=SHUFFLED4x16INT8")
    yield from vary(
        "BATCH_MATMUL f32[{a}4,4] f32[{b}4,4]{k} -> f32[3,2,4,4]",
        a=["", "1,", "2,", "1,2,", "3,2,"],
        b=["", "2,", "3,1,"],
        k=kinds,
    )
    yield from vary(
        "BATCH_MATMUL {operands} -> f32[4,4]",
        operands=["f32[4,4]= f32[4,4]", "f32[4,4] i8[4,4]q1", "f32[4,4] i8[4,4]q1=", "f32[4,4] f32[4,4]~"],
    )
    yield f"MAX_POOL_2D {_X} -> {_X} filter_width=0"
    yield "BATCH_MATMUL i8[0,4] i8[4,4] -> i8[0,4]"


def _lstms() -> Iterator[str]:
    activations = "TANH RELU"
    yield from vary(
        "LSTM f32[1,4]{a} f32[1,4] f32[16,8]{b} f32[16]= f32[1,4] -> f32[1,4] f32[1,4] f32[1,8] f32[1,16] "
        "kernel_type=BASIC fused_activation_function={f} cell_clip={clip}",
        a=["", "="],
        b=["", "="],
        f=activations,
        clip="0 1",
    )
    gates = "f32[4,4]= " * 7 + "- - - " + "f32[4]= " * 4
    yield from vary(
        f"LSTM f32[1,4] f32[4,4]{{k}} {gates} - - f32[1,4]v f32[1,4]v {{norms}} -> f32[1,4] "
        "fused_activation_function={f}",
        k=["", "="],
        norms=["", "- " * 4, "f32[4]= " * 4],
        f=activations,
    )


def _movement() -> Iterator[str]:
    for op in ("PAD", "MIRROR_PAD"):
        yield from (f"{op} f32[{'2,' * rank}] i32[{rank},2]=0 -> f32[{'2,' * rank}]" for rank in (2, 3, 5))
        yield f"{op} {_X} i64[4,2]=0 -> {_X}"
    yield from vary("PAD {t}[2,2,4]= i32[3,2]=0 -> {t}[2,2,4]", t="bool i16")
    yield f"MIRROR_PAD {_X} i32[4,2]=0 -> {_X} mode=SYMMETRIC"
    yield from vary(f"PADV2 {_X} i32[4,2]=0 {{value}} -> {_X}", value="f32[] f32[1]= -")
    yield from vary(f"{{op}} {_X} -> {_X} block_size=1", op="DEPTH_TO_SPACE SPACE_TO_DEPTH")
    yield from vary("SUM f32[{s}] i32[1]={axis} -> f32[]", s=["", "4"], axis="0 -1")
    yield from vary("ARG_MAX f32[1,4] {a}[]=1 -> i{b}[1] output_type=INT{b}", a="i32 i64", b="32 64")
    yield from vary("CUMSUM f32[4] i32[]{axis} -> f32[4]", axis=["", "=0"])
    yield from vary("REVERSE_V2 f32[4] i32[1]{axis} -> f32[4]", axis=["", "=0"])
    yield "TRANSPOSE f32[4] i32[1]=0 -> f32[4]"
    yield from vary("SPLIT i32[]=0 f32[4]{k} -> f32[4] num_splits=1", k=["", "="])
    yield "SPLIT i32[]=0 f32[4]= -> f32[2] f32[2] num_splits=2"
    yield "SPLIT_V f32[4]= i32[2]=2 i32[]=0 -> f32[2] f32[2] num_splits=2"
    yield "UNPACK f32[2,4]= -> f32[4] f32[4] num=2"
    yield from vary("PACK f32[{s}]= f32[{s}]= -> f32[2,{s}] values_count=2", s=["", "4"])


def _slices() -> Iterator[str]:
    for rank in (1, 2, 3, 5):
        data = f"f32[{'2,' * rank}]"
        yield f"SLICE {data} i32[{rank}]=0 i32[{rank}]=-1 -> {data}"
        yield f"STRIDED_SLICE {data} i32[{rank}]=0 i32[{rank}]=2 i32[{rank}]=1 -> {data}"
    yield f"SLICE {_X} i64[4]=0 i64[4]=-1 -> {_X}"
    yield f"SLICE {_X} i32[4] i32[4]=1,2,2,4 -> {_X}"
    yield from vary(
        "STRIDED_SLICE f32[4,4,4] i32[3]=0 i32[3]=4 i32[3]=1 -> f32[4,4,4] {mask}=1",
        mask="begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset",
    )
    yield from vary(
        "STRIDED_SLICE f32[4,4,4] i32[{n}]={begin} i32[{n}]={end} i32[{n}]={stride} -> f32[4,4,4]",
        n="1 2 3",
        begin="0 -3 -9",
        end="-1 4 9",
        stride="-1 1 3",
    )
    yield from vary("DYNAMIC_UPDATE_SLICE f32[4] f32[2] {start} -> f32[4]", start="i32[1] i32[1]= i64[1]")
    yield "DYNAMIC_UPDATE_SLICE f32[] f32[] i32[0] -> f32[]"


def _indexing() -> Iterator[str]:
    yield from vary(
        "GATHER {table} {indices} -> f32[2,4]",
        table="f32[4,4] f32[4,4]=",
        indices="i32[] i32[2] i32[2]= i32[1,2] i64[2] i64[2]=",
    )
    yield from vary("GATHER i8[4,4]{q}= i32[2] -> i8[2,4]q", q="q q0")
    yield from vary(
        "SELECT_V2 bool[{c}] f32[2,4] f32[{s}]{k} -> f32[2,4]",
        c="2,4 4",
        s=["", "1", "4", "2,4"],
        k=["", "="],
    )
    yield from vary(
        "ONE_HOT {t}[{s}] i32[]=4 f32[]{k} f32[]=0 -> f32[{s},4] axis={axis}",
        t="i32 i64",
        s="1 2 1,2 2,2",
        k=["", "="],
        axis="-1 1",
    )
    yield from vary(
        "EMBEDDING_LOOKUP i32[2] {table} -> f32[2,4]",
        table="f32[4,4] i8[4,4]q i8[4,4]q0= i8[4,4,2]q= i8[4,1,1,4]q= i2[4,4]q=",
    )
    yield "ONE_HOT i32[2] i32[]=4 f32[1]= f32[1,1]=0 -> f32[2,4] axis=-1"
    yield f"TOPK_V2 {_X} i32[]=4 -> {_X} i16[1,2,2,4]"


def _conversions() -> Iterator[str]:
    yield from vary(
        "DEQUANTIZE v2 {source} -> f32[4,4]",
        source="i8[4,4] i8[4,4]= i8[4,4]q= i8[4,4]q0= i8[4,4]q~ i8[4]q= i4[4,4]q0 i2[4,4]q= i16[4,4]q=",
    )
    yield from vary("QUANTIZE {a} -> {b}", a="f32[4,4] i8[4,4]q i16[4,4]q", b="i8[4,4]q0 u8[4,4]q i8[4,4]q")


def texts() -> list[str]:
    families = (_every_op, _elementwise, _layers, _lstms, _movement, _slices, _indexing, _conversions)
    others = (gpu_named.texts, gpu_graphs.texts, gpu_rare.texts)
    return list(dict.fromkeys(text for family in (*families, *others) for text in family()))
