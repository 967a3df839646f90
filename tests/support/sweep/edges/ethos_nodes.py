"""Ethos-U cases of one node."""

from collections.abc import Iterator

from tests.support.sweep.notation import vary

_UNARY = """ABS ELU EXP GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG QUANTIZE RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 RSQRT SOFTMAX SQUEEZE TANH CAST"""
_BINARY = "ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE"
_COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"


def texts() -> Iterator[str]:
    for family in (
        _elementwise,
        _tensors,
        _weights,
        _convolution_weights,
        _windows,
        _resizes,
        _reductions,
        _movement,
        _lstms,
    ):
        yield from family()


def _elementwise() -> Iterator[str]:
    yield from vary("{op} {t}[2,4]q -> {t}[2,4]q", op=_UNARY, t="i8 i16")
    yield from vary("{op} {t}[2,4]q -> {t}[2,4]q", op="ELU GELU LOG RSQRT NEG ABS", t="u8 i32")
    yield from vary("{op} i8[2,4]q -> {y}", op="ELU GELU LOG", y="i16[2,4]q i8[1,2,4]q")
    yield from vary("{op} {t}[2,4]q {t}[4]q -> {t}[2,4]q", op=_BINARY, t="i8 i32")
    yield from vary("{op} i8[2,4]q i8[4]q -> bool[2,4]", op=_COMPARISONS)
    yield from vary("{op} bool[4] bool[4] -> bool[4]", op="LOGICAL_AND LOGICAL_OR")
    yield from vary("{op} bool[4] i8[4] i8[4] -> i8[4]", op="SELECT SELECT_V2")
    yield from vary("MAXIMUM i8[4]q i8[4]q -> i8[4]q | {change}", change=["0 scale=0.5", "1 zero_point=1"])
    yield from vary("PRELU i8[2,4]q {alpha} -> i8[2,4]q", alpha="i8[4]q=1,2 i8[4]q")
    yield from vary(
        "ADD {t}[4]q {t}[4]q -> {t}[4]q fused_activation_function={f}", t="i8", f="RELU6 TANH SIGN_BIT"
    )
    yield "ADD i32[4] i32[4] -> i32[4] fused_activation_function=RELU"
    yield "LOGICAL_NOT bool[4] -> bool[4]"


def _tensors() -> Iterator[str]:
    yield from vary("ADD {t} {t} -> {t}", t="f32[4] i64[4] i8[4] i32[4] i8[]q i8[4]q0 i8[1,2,1,2,3]q")
    yield from vary("{op} i8[1]q -> i8[]q", op="ABS RELU QUANTIZE")
    yield from vary("ADD i8[4]q {y} -> {z}", y="i8[]q= i8[]q", z="i8[4]q i8[]q")
    yield from vary("RELU i8[1,4]q -> i8[1,4]q | 0 signature={s} | 1 signature={s}", s="-1,4 1,-1")
    yield "ADD i8[1,4]q $0 -> i8[1,4]q | 0 signature=1,-1 | 1 signature=1,-1"
    yield from vary("RELU i8[4]q -> i8[4]q | 0 scale={s} | 1 scale={s}", s="4e9 5e9")
    for type, points in (("i8", "-128 128"), ("u8", "-1 255 256"), ("i16", "1 200"), ("i32", "1")):
        yield from vary("ADD {t}[4]q {t}[4]q -> {t}[4]q | {at} zero_point={z}", t=[type], at="0 2", z=points)
    pool = "AVERAGE_POOL_2D i16[1,2,2,1]q -> i16[1,2,2,1]q"
    yield f"{pool} | 0 zero_point=9 | 1 zero_point=9"
    yield f"{pool} fused_activation_function=RELU | 0 zero_point=9 | 1 zero_point=9"
    yield "RELU - -> i8[4]q"
    yield "RESHAPE i8[1]q i32[0]= -> i8[]q"


def _weights() -> Iterator[str]:
    dense = "FULLY_CONNECTED {x}[1,4]q {w} {b} -> {x}[1,2]q"
    yield from vary(dense, x="i8 i16", w="i8[2,4]q= i8[2,4]q0= i8[2,4]q i8[2,4]= i16[2,4]q=", b="-")
    yield from vary(dense, x="i8", w="i8[2,1,4]q= i8[2,2,2]q=", b="-")
    yield from vary(dense, x="i8", w="i8[2,4]q=", b="i32[2]= i32[2] i32[1,2]= i32[2,1]= i16[2]= f32[2]=")
    yield from vary(
        dense, x="i16", w="i8[2,4]q=", b=[f"i64[2]={2**bits - less}" for bits in (40, 48) for less in (0, 1)]
    )
    yield from vary("FULLY_CONNECTED {x}[1,65536]q i8[1,65536]q={v} - -> {x}[1,1]q", x="i8 i16", v="127 -128")
    yield "FULLY_CONNECTED u8[1,40000]q u8[1,40000]q=255 - -> u8[1,1]q | 1 zero_point=128"
    yield "FULLY_CONNECTED u8[1,40000]q u8[1,40000]q=255 - -> u8[1,1]q"
    yield "DEPTHWISE_CONV_2D u8[1,200,200,2]q u8[1,200,200,2]q=0,255 - -> u8[1,1,1,2]q padding=VALID"
    yield from vary("BATCH_MATMUL {t}[2,3]q {t}[3,2]q -> {t}[2,2]q", t="i8 i16")
    yield from vary("BATCH_MATMUL i8[1,{n}]q i8[{n},1]q -> i8[1,1]q", n="65536 65537")
    yield "BATCH_MATMUL i8[65537,1]q i8[65537,1]q -> i8[1,1]q adj_x=True"
    yield "BATCH_MATMUL i8[1,1]q i8[1,65537]q -> i8[1,65537]q"
    yield "FULLY_CONNECTED i8[1,65537]q i8[1,65537]q - -> i8[1,1]q"


def _convolution_weights() -> Iterator[str]:
    for operands in (
        "CONV_2D {x} {w} {b}",
        "DEPTHWISE_CONV_2D {x} {w} {b}",
        "TRANSPOSE_CONV i32[4]=1,1,1,2 {w} {x} {b}",
    ):
        weights = "i8[1,1,1,2]q=" if "DEPTHWISE" in operands else "i8[2,1,1,2]q="
        biases = ["i64[2]=", "i64[2]", "i64[2,1]=", f"i64[2]={2**48}"]
        yield from vary(operands + " -> {x}", x="i16[1,1,1,2]q", w=weights, b=biases)
        if "DEPTHWISE" not in operands:
            heavy = {"x": "i8[1,1,1,65536]q", "w": "i8[2,1,1,65536]q=-128", "b": "i32[2]="}
            yield from vary(operands + " -> i8[1,1,1,2]q", **heavy)


def _windows() -> Iterator[str]:
    for op, weights in (
        ("CONV_2D", "i8[1,{k},{k},1]q= i32[1]="),
        ("DEPTHWISE_CONV_2D", "i8[1,{k},{k},1]q= -"),
    ):
        head = f"{op} i8[1,8,8,1]q {weights} -> "
        yield from vary(head + "i8[1,3,3,1]q stride_h=3 stride_w=3", k="3")
        yield from vary(head + "i8[1,2,2,1]q stride_h=4 stride_w=4", k="4 5")
        yield from vary(head + "i8[1,1,1,1]q stride_h=8 stride_w=8", k="9")
        yield from vary(head + "i8[1,2,2,1]q stride_h=4 stride_w=4 padding=VALID dilation_h_factor=2", k="2")
    for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        yield from vary(op + " i8[1,9,9,1]q -> i8[1,9,9,1]q filter_{side}={k}", side="height width", k="8 9")
        yield from vary(op + " i8[1,{k},1,1]q -> i8[1,1,1,1]q filter_height={k} padding=VALID", k="256 257")
        yield from vary(
            op + " i8[1,256,{k},1]q -> i8[1,1,1,1]q filter_height=256 filter_width={k} padding=VALID",
            k="256 257",
        )
        yield from vary(op + " i8[1,1,18,1]q -> i8[1,1,2,1]q stride_w=9 filter_width={k}", k="9 10")
        yield from vary(op + " i8[1,1,8,1]q -> i8[1,1,2,1]q stride_w=4 filter_width={k}", k="4 5")
    yield "DEPTHWISE_CONV_2D i8[1,2,2,1]q i8[1,1,1,1]q= - -> i8[1,2,2,1]q depth_multiplier=0"
    yield "TRANSPOSE_CONV i32[4]=1,2,2,1 i8[1,3,3,1]q i8[1,2,2,1]q -> i8[1,2,2,1]q"
    for x, w, y, options in (
        ("2,2", "3,3", "2,2", ""),
        ("2,2", "3,3", "4,4", "stride_h=2 stride_w=2"),
        ("2,2", "3,3", "3,3", "stride_h=2 stride_w=2"),
        ("2,2", "3,3", "5,5", "stride_h=2 stride_w=2 padding=VALID"),
        ("2,2", "3,3", "6,6", "stride_h=2 stride_w=2 padding=VALID"),
        ("2,2", "3,3", "6,6", "stride_h=3 stride_w=3"),
        ("1,2", "1,3", "1,4", "stride_w=2"),
        ("2,2", "1,3", "2,4", "stride_w=2"),
        ("2,1", "3,1", "4,1", "stride_h=2"),
        ("2,1", "3,3", "4,1", "stride_h=2"),
    ):
        yield f"TRANSPOSE_CONV i32[4]=1,{y},1 i8[1,{w},1]q= i8[1,{x},1]q -> i8[1,{y},1]q {options}".strip()


def _resizes() -> Iterator[str]:
    sizes = """1,1>3,5 2,2>2,2 2,2>4,4 2,2>3,3 2,2>9,9 2,2>16,16 2,2>32,32 2,2>4,8 1,2>1,4 1,2>1,3 1,2>2,4
        4,4>2,2 3,3>1,1 1,1>1,1025 1,1>1,2049"""
    for before, after in (pair.split(">") for pair in sizes.split()):
        yield from vary(
            f"RESIZE_{{op}} i8[1,{before},1]q i32[2]={after} -> i8[1,{after},1]q {{mode}}",
            op="BILINEAR NEAREST_NEIGHBOR",
            mode=["", "align_corners=True", "half_pixel_centers=True"],
        )
    yield "RESIZE_BILINEAR i8[1,2,2,1]q i32[2]=3,3 -> i8[1,3,3,1]q align_corners=True half_pixel_centers=True"


def _reductions() -> Iterator[str]:
    yield from vary("{op} {t}[2,3,4]q i32[1]=1 -> {t}[2,4]q", op="MEAN SUM REDUCE_MAX REDUCE_MIN", t="i8 i32")
    yield from vary("{op} bool[2,3] i32[1]=1 -> bool[2]", op="REDUCE_ALL REDUCE_ANY")
    yield from vary("MEAN i8[{n},2,2,4]q {axes} -> i8[{n},4]q", n="1 2", axes="i32[2]=1,2 i32[2]")
    yield from vary("MEAN i8[1,{h},2,4]q i32[1]={axis} -> i8[1,{h},2]q", h="1 2", axis="3 -1")
    yield from vary("MEAN i8[1,{h},1,2]q i32[1]=1 -> i8[1,1,2]q", h="4096 4097")
    yield from vary("MEAN {t}[1,256,{w},1]q i32[2]=1,2 -> {t}[1,1]q", t="i8 i16", w="256 257")
    yield from vary("ARG_MAX i8[2,{n}]q i32[]={axis} -> {t}[2]", n="127 128", axis="1 -1", t="i32 i64")
    yield from vary("ARG_MAX {t}[2,3]q i32[]=0 -> i32[3]", t="i8 i16 f32")
    yield from vary("SOFTMAX i8[1,256,{w},2]q -> i8[1,256,{w},2]q", w="256 257")


def _movement() -> Iterator[str]:
    yield from vary("{op} i8[2,2,2]q {t}[3,2]=1,1,0,0,0,0 -> i8[4,2,2]q", op="PAD MIRROR_PAD", t="i32 i64")
    yield from vary("PADV2 i8[2]q {p} i8[]q= -> i8[4]q", p="i32[1,2]= i32[1,2] i16[1,2]=")
    yield from vary("SLICE {t}[4]q {begin} i32[1]=2 -> {t}[2]q", t="i8 i32", begin="i32[1]= i32[1]")
    yield from vary("RESHAPE {t}[4]q i32[2]=2 -> {t}[2,2]q", t="i8 i32 i64")
    yield from vary("EXPAND_DIMS i8[4] {axis} -> i8[1,4]", axis="i32[]=0 i64[]=0 i32[]")
    yield from vary("SPLIT i32[]=1 i8[2,4]q -> i8[2,2]q i8[2,2]q num_splits={n}", n="2 4")
    yield "SPLIT_V i8[2,4]q i32[2]=1,3 i32[]=1 -> i8[2,1]q i8[2,3]q num_splits=2"
    yield "CONCATENATION i8[2]q i8[2]q -> i8[4]q"
    yield "PACK i8[2]q i8[2]q -> i8[2,2]q values_count=2"
    yield "UNPACK i8[2,2]q -> i8[2]q i8[2]q num=2"
    yield "TILE i8[2,2]q i32[2]=2 -> i8[4,4]q"
    yield from vary("REVERSE_V2 i8[2,2,2,2]q i32[1]={axis} -> i8[2,2,2,2]q", axis="0 1 3 -1")
    yield from vary("GATHER i8[2,2]q i32[2] -> i8[2,2]q axis={axis}", axis="0 1 -2")
    yield from vary("SCATTER_ND {at} i8[2,2]q i32[2]=3,2 -> i8[3,2]q", at="i32[2,1]=0,2 i32[2,1]=1 i32[2,1]")
    yield "SCATTER_ND i32[1,2]=0,1 i8[1]q i32[2]=3,2 -> i8[3,2]q"
    for strides, shape in (
        ("1,2,2,1", "2,1,1,2"),
        ("2,1,1,1", "1,2,2,2"),
        ("1,1,1,2", "2,2,2,1"),
        ("1,-1,1,1", "2,2,2,2"),
    ):
        masks = "begin_mask=15 end_mask=15"
        yield f"STRIDED_SLICE i8[2,2,2,2]q i32[4]=0 i32[4]=0 i32[4]={strides} -> i8[{shape}]q {masks}"
    yield "STRIDED_SLICE i8[2,4,2]q i32[3]=0 i32[3]=0,4,2 i32[3]=1,2,1 -> i8[2,2,2]q ellipsis_mask=1"
    yield "STRIDED_SLICE i8[2,4,2]q i32[2]=0 i32[2]=0,2 i32[2]=1,2 -> i8[2,4,1]q ellipsis_mask=1"
    new_axis = "STRIDED_SLICE i8[2,4]q i32[3]=0 i32[3]=0 i32[3]={s} -> i8[{y}]q "
    new_axis += "begin_mask=7 end_mask=7 new_axis_mask={m}"
    for strides, shape, mask in (
        ("1", "1,2,4", 1),
        ("1", "2,4,1", 4),
        ("1,2,1", "1,1,4", 1),
        ("1,1,2", "1,2,2", 1),
    ):
        yield new_axis.format(s=strides, y=shape, m=mask)
    yield (
        "RESIZE_NEAREST_NEIGHBOR i8[1,2,2,1]q i32[2]=3,3 -> i8[1,3,3,1]q "
        "align_corners=True half_pixel_centers=True"
    )
    yield "SQUEEZE i8[1,4]q -> i8[4]q | 1 scale=0.5"
    yield from _transposes()


def _transposes() -> Iterator[str]:
    for types, shape, orders in (
        ("i8 i32", (1, 2, 3, 4), "0123 0213 0132 0312 1023"),
        ("i32", (2, 2, 3, 4), "0213 0132"),
        ("i32", (1, 1, 2, 3, 4), "01243"),
        ("i32", (2, 3), "10"),
        ("i32", (32769,), "0"),
        ("i32", (2, 2, 16385), "102 021"),
        ("i8", (2, 65537), "01 10"),
        ("i8", (2, 2, 256, 256), "0132"),
        ("i8", (2, 2, 256, 257), "0132"),
        ("i8", (1, 2, 256, 257), "0132 1023"),
        ("i8", (1, 1, 1, 1, 1, 1, 1, 2, 2), "012345687"),
    ):
        for order in orders.split():
            before, after = (",".join(map(str, sizes)) for sizes in (shape, [shape[int(at)] for at in order]))
            text = f"TRANSPOSE {{t}}[{before}] i32[{len(order)}]={','.join(order)} -> {{t}}[{after}]"
            yield from vary(text, t=types)


def _lstms() -> Iterator[str]:
    matrix, bias, vector = "i8[2,2]q=", "i32[2]q=", "i16[2]q="
    usual = ["i8[1,2,2]q", *[matrix] * 8, *"---", *[bias] * 4, *"--", "i8[1,2]qv", "i16[1,2]qv", *"----"]
    for changes in ({}, {1: "-", 5: "-"}, {10: vector}, {16: matrix}, {21: vector}, {23: ""}):
        inputs = " ".join(changes.get(at, word) for at, word in enumerate(usual))
        node = f"UNIDIRECTIONAL_SEQUENCE_LSTM {inputs} -> i8[1,2,2]q fused_activation_function=TANH"
        yield f"{node} | intermediates"
