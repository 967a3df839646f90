"""Single nodes at the edges of XNNPACK's rules."""

from collections.abc import Iterator

from tests.support.sweep.notation import vary

_X, _F, _Q = "{t}[1,2,2,4]{q}", "f32[1,2,2,4]", "i8[1,2,2,4]q"
_UNARY = (
    "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGISTIC NEG QUANTIZE RELU RELU6 RELU_N1_TO_1 ROUND "
    "RSQRT SIN SOFTMAX SQRT SQUARE TANH AVERAGE_POOL_2D MAX_POOL_2D"
)
_ATTENTION = "odml.scaled_dot_product_attention"

# `{t}` is the type of the data, `{q}` its quantization, and `{b}` the type of a bias.
PLAIN = {
    **dict.fromkeys(_UNARY.split(), f"{_X} -> {_X}"),
    **dict.fromkeys(("ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "SUB"), f"{_X} {_X} -> {_X}"),
    **dict.fromkeys(("PRELU", "SQUARED_DIFFERENCE"), f"{_X} {_X}= -> {_X}"),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"), _X + " i32[1]=3 -> {t}[1,2,2]{q}"),
    **dict.fromkeys(
        (_ATTENTION, f"composite:{_ATTENTION}"), f"{_X} {_X} {_X} f32[1,1,2,2] -> {_X} scale=1.0"
    ),
    "BATCH_MATMUL": _X + " {t}[1,2,4,4]{q} -> " + _X,
    "CONCATENATION": f"{_X} {_X} -> " + "{t}[1,2,2,8]{q} axis=3",
    "CONV_2D": _X + " {t}[4,1,1,4]{q}= {b}[4]{q}= -> " + _X,
    "DENSIFY": "{t}[4,4]{q}~ -> {t}[4,4]{q}",
    "DEPTHWISE_CONV_2D": _X + " {t}[1,1,1,4]{q}= {b}[4]{q}= -> " + _X,
    "DEPTH_TO_SPACE": _X + " -> {t}[1,4,4,1]{q} block_size=2",
    "DEQUANTIZE": f"{_X} -> {_F}",
    "EXPAND_DIMS": _X + " i32[]=0 -> {t}[1,1,2,2,4]{q}",
    "FULLY_CONNECTED": "{t}[1,4]{q} {t}[4,4]{q}= {b}[4]{q}= -> {t}[1,4]{q}",
    "LEAKY_RELU": f"{_X} -> {_X} alpha=0.5",
    "PAD": f"{_X} i32[4,2]=0 -> {_X}",
    "RESHAPE": _X + " i32[2]=4 -> {t}[4,4]{q}",
    "RESIZE_BILINEAR": f"{_X} i32[2]=2 -> {_X}",
    "SLICE": f"{_X} i32[4]=0 i32[4]=1,2,2,4 -> {_X}",
    "SPACE_TO_DEPTH": _X + " -> {t}[1,1,1,16]{q} block_size=2",
    "SPLIT": "i32[]=3 {t}[1,2,2,8]{q} -> " + f"{_X} {_X} num_splits=2",
    "STRIDED_SLICE": f"{_X} i32[4]=0 i32[4]=1,2,2,4 i32[4]=1 -> {_X}",
    "TRANSPOSE": f"{_X} i32[4]=0,2,1,3 -> {_X}",
    "TRANSPOSE_CONV": "i32[4]=1,2,2,4 {t}[4,1,1,4]{q}= " + _X + " {b}[4]{q}= -> " + _X,
    "Convolution2DTransposeBias": _X + " {t}[4,1,1,4]{q}= {b}[4]{q}= -> " + f"{_X} struct=1,1,1",
    "MaxPoolingWithArgmax2D": _X + " -> {t}[1,1,1,4]{q} i32[1,1,1,4] struct=1,2,2,2,2",
    "MaxUnpooling2D": "{t}[1,1,1,4]{q} i32[1,1,1,4] -> " + f"{_X} struct=2,2,2,2,2",
}
TYPES = (("f32", "", "f32"), ("f16", "", "f16"), ("i8", "q", "i32"), ("u8", "q", "i32"), ("i16", "q", "i64"))


def lines() -> Iterator[str]:
    for op, operands in PLAIN.items():
        yield from (f"{op} {operands.format(t=t, q=q, b=b)}" for t, q, b in TYPES)
    for family in (_elementwise, _convolutions, _matrices, _pooling, _layout, _experts):
        yield from family()


def _elementwise() -> Iterator[str]:
    yield from vary(
        "{op} f32[{s}] -> f32[{s}]", op="ABS SOFTMAX", s=["", "1,0", "1,1,1,1,1,2", "1,1,1,1,1,1,2"]
    )
    yield from vary("ADD f32[4] {b} -> f32[4]", b=["f16[4]", "f32[4] f32[4]", "f32[0]"])
    yield from vary("TANH {x} -> i8[2,4]q", x="i8[2,4] i8[2,4]q0 i8[2,4]q1 f32[2,4]")
    yield "TANH i8[2,4]q -> i8[2,4]q | 0 dimension=1"
    yield from vary(
        "{op} f32[4] f32[4] -> f32[4] fused_activation_function={a}", op="ADD DIV", a="RELU6 TANH SIGN_BIT 9"
    )
    pair = "i8[4]q i8[4]q -> i8[4]q | 2 scale=1"
    yield from vary("{op} " + pair + " | 1 scale={s}", op="ADD SUB", s=[2**-10, 0.00097, 255.9, 256])
    yield from vary("MUL " + pair + " | 0 scale=1 | 1 scale={s}", s=[2**-16, 0.000015, 255.9, 256])
    rescaled = "{op} i8[4]q -> i8[4]q {options} | 1 scale=1 | 0 scale={s}"
    yield from vary(rescaled, op="QUANTIZE", options=[""], s=[2**-8, 0.0039, 128, 128.1])
    yield from vary(
        rescaled, op="LEAKY_RELU", options="alpha=1.0 alpha=-1.0 alpha=0.5", s=[2**-8, 0.0039, 128]
    )
    yield from vary("QUANTIZE {a}[4]q -> {b}[4]q", a="i8 u8 f32", b="i8 u8 f32")
    yield from vary("LEAKY_RELU f32[4] -> f32[4] alpha={a}", a="0.0 1e-40 -2.0")
    yield from vary("SOFTMAX f32[4] -> f32[4] {o}", o=["beta=0.5", "| bare"])
    yield "PRELU f32[4] f32[4] -> f32[4]"


def _convolutions() -> Iterator[str]:
    conv = f"CONV_2D {_F} f32[4,1,1,4]= f32[4]= -> {_F}"
    yield from vary(
        conv + " {o}", o=["stride_w=0", "dilation_h_factor=0", "padding=VALID", "padding=5", "| bare"]
    )
    filters = "f32[4,1,1,4] f16[4,1,1,4]= f32[4,1,1,2]= f32[4,1,1,8]= f32[4,1,4]= i8[4,1,1,4]= i4[4,1,1,4]q0="
    yield from vary(f"CONV_2D {_F} {{w}} f32[4]= -> {_F}", w=filters)
    biases = ["", "-", "f32[4]", "f32[1,4]=", "f16[4]=", "i32[4]q=", "i64[4]q="]
    yield from vary(f"CONV_2D {_F} f32[4,1,1,4]= {{b}} -> {_F}", b=biases)
    yield from vary(
        "{op} {x} i8[4,1,1,4]{q}= {b} -> {x}",
        op="CONV_2D DEPTHWISE_CONV_2D",
        x=[_F, _Q],
        q="q q0 q3",
        b="f32[4]= i32[4]= i32[4]q0=",
    )
    quantized = f"CONV_2D {_Q} i8[4,1,1,4]{{q}}= i32[4]{{q}}= -> {_Q} | {{n}} {{edit}}"
    yield from vary(
        quantized, q="q q0", n="1 2", edit="scale=0 scale=1e-40 scale=inf zero_point=1 zero_point=200"
    )
    yield from vary(f"DEPTHWISE_CONV_2D {_F} f32[1,1,1,4]= f32[4]= -> {_F} depth_multiplier={{m}}", m="0 2 3")
    yield from vary(
        f"TRANSPOSE_CONV {{s}} f32[4,{{k}},{{k}},4]= {_F} -> f32[1,4,4,4] {{p}} stride_w=2 stride_h=2",
        s="i32[4]=1,4,4,4 i32[4]=1,5,4,4 i32[4]=1,2,2,4",
        k="1 3",
        p="padding=SAME padding=VALID",
    )
    shapes = "i32[4] i64[4]=1,2,2,4 i32[1,4]=1,2,2,4 i32[4]=1,2,2,3"
    yield from vary(f"TRANSPOSE_CONV {{s}} f32[4,1,1,4]= {_F} - -> {_F}", s=shapes)
    yield from vary(
        f"TRANSPOSE_CONV i32[4]=1,2,2,4 {{w}} {_F} {{b}} -> {_F}",
        w="f32[4,1,1,4] f32[4,1,1,4]=",
        b="f32[4] f32[1,4]=",
    )
    custom = f"Convolution2DTransposeBias {_F} f32[4,2,2,4]= f32[4]= -> f32[1,4,4,4] struct={{s}}"
    yield from vary(custom, s="1,2,2 2,2,2 0,2,2 1,0,2 1,1,1")


def _matrices() -> Iterator[str]:
    yield from vary(
        "FULLY_CONNECTED {t}[1,32]q {w}[4,32]{q}= - -> {t}[1,4]q",
        t="f32 f16 i8 u8",
        w="i8 i4 i2",
        q=["", "q", "q0", "q1", "b"],
    )
    yield from vary("FULLY_CONNECTED f32[1,{n}] {w}[4,{n}]q0= -> f32[1,4]", n="3 6", w="i4 i2")
    blockwise = "FULLY_CONNECTED f32[1,64] i4[4,64]b= -> f32[1,4] | 2 {edit}"
    yield from vary(blockwise, edit="block_size=16 scales=-1")
    yield from vary(
        "FULLY_CONNECTED {t}[1,4]q i8[4,4]{q}= -> {t}[1,4]q | 1 zero_point=1", t="f32 i8", q="q q0"
    )
    yield from vary(
        "FULLY_CONNECTED {v} f32[1,4] {w} -> f32[1,4]",
        v="v7 v8",
        w="f32[4,4]= f32[4,4]~ f32[4,4] f32[1,4,4]=",
    )
    yield from vary(
        "FULLY_CONNECTED f32[1,4] f32[4,4]= {b} -> f32[1,4]", b="f32[1,4]= f32[1]= f32[4] f16[4]="
    )
    yield "FULLY_CONNECTED f32[1,4] i16[4,4]q= -> f32[1,4]"
    options = ["weights_format=SHUFFLED4x16INT8", "quant_spec=[1]", "quant_spec=[]", "| bare"]
    yield from vary("FULLY_CONNECTED f32[1,4] f32[4,4]= -> f32[1,4] {o}", o=options)
    yield from vary(
        "BATCH_MATMUL {t}[4,4]q i8[4,4]{q}= -> {t}[4,4]q adj_y={y} | 1 zero_point={z}",
        t="f32 i8",
        q="q q0 q1",
        y="False True",
        z="0 1",
    )
    yield from vary(
        "BATCH_MATMUL f32[4,4] {b} -> f32[4,4]", b="f32[4] f16[4,4] i8[1,1,1,1,1,4,4]q= i4[4,4]q="
    )
    values_and_masks = [_F, "f32[1,2,2,8]", f"{_F} f32[1,1,2,3]"]
    yield from vary(f"{_ATTENTION} {_F} {_F} {{rest}} -> {_F} scale=1.0", rest=values_and_masks)
    yield f"composite:odml.rms_norm {_F} -> {_F}"


def _pooling() -> Iterator[str]:
    options = ["stride_w=2", "stride_w=2 filter_width=2", "filter_height=0", "fused_activation_function=TANH"]
    yield from vary(f"{{op}} {_F} -> {_F} {{o}}", op="AVERAGE_POOL_2D MAX_POOL_2D", o=options)
    structs = "1,2,2,2,2 2,2,2,2,2 0,2,2,2,2 2,1,2,2,2 2,2,2,2,2,1 2,2,2,2,2,4 2,2,2,2,2,9 2,0,0,0,0"
    yield from vary(f"MaxPoolingWithArgmax2D {_F} -> f32[1,1,1,4] i32[1,1,1,4] struct={{s}}", s=structs)
    yield from vary(f"MaxUnpooling2D f32[1,1,1,4] i32[1,1,1,4] -> {_F} struct={{s}}", s=structs)
    yield from vary(
        f"RESIZE_BILINEAR {_F} {{s}} -> {_F}", s="i32[2] i32[2]=0,2 i32[2]=2,0 i32[1]=2 i32[1,2]=2"
    )
    yield from vary(f"MEAN {_F} {{a}} -> f32[4]", a="i32[]=1 i32[1] i64[1]=1 i32[1,1]=1 i32[6]=1 i32[7]=1")
    yield "SUM f32[] i32[1]=0 -> f32[]"


def _layout() -> Iterator[str]:
    yield from (f"CONCATENATION {'f32[1] ' * count} -> f32[{count}]" for count in (1, 5, 6))
    yield from vary("CONCATENATION f32[1] f32[1] -> f32[2] axis={a}", a="-1 1")
    edits = "scale=1 zero_point=1"
    yield from vary("CONCATENATION {t}[1]q {t}[1]q -> {t}[2]q | 1 {edit}", t="i8 u8", edit=edits)
    yield from (f"SPLIT i32[]=0 f32[{n}] -> {'f32[1] ' * n} num_splits={n}" for n in (1, 4, 5))
    yield from vary(
        "RESHAPE f32[2,2] {s} -> f32[4]", s="i32[1]=4 i32[1]=-1 i32[1] i32[1,1]=4 i32[2,1]=2 i32[]=4"
    )
    yield from vary(
        "RESHAPE f32[1,1] -> f32[1] {o}", o=["new_shape=[1]", "new_shape=[-1]", "new_shape=[0]", "| bare"]
    )
    yield from vary("RESHAPE i8[2,2]q i32[1]=4 -> i8[4]q | 0 {edit}", edit=edits)
    yield from vary("TRANSPOSE f32[{s}] i32[1]{p} -> f32[{s}]", s=["4", ""], p=["=0", ""])
    yield from vary("PAD f32[4] {p} -> f32[4]", p="i32[1,2]=0 i32[1,2]=1,-1 i64[1,2]=0 i32[2,2]=0 i32[2]=0")
    yield from vary(
        "SLICE f32[4] {b} {s} -> f32[4]", b="i64[1]=0 i32[1]=-1 i32[2]=0", s="i32[1]=-1 i32[1]=0 i32[1]=-2"
    )
    yield "SLICE f32[4] i16[1]=0 i16[1]=4 -> f32[4]"
    for rank in (6, 7):
        data = f"f32[{','.join('1' * rank)}]"
        yield f"SLICE {data} i32[{rank}]=0 i32[{rank}]=1 -> {data}"
        yield f"STRIDED_SLICE {data} i32[{rank}]=0 i32[{rank}]=1 i32[{rank}]=1 -> {data}"
    masks = "begin_mask=1 ellipsis_mask=1 new_axis_mask=1 shrink_axis_mask=1 offset=True"
    yield from vary("STRIDED_SLICE f32[4] i32[1]=0 i32[1]=4 i32[1]=1 -> f32[4] {o}", o=masks)
    yield from vary("STRIDED_SLICE f32[{s}] i32[1]=0 i32[1]=4 i32[1]={n} -> f32[{s}]", s="4 4,1", n="1 2 -1")
    yield from vary(f"{{op}} {_F} -> {_F} block_size={{n}}", op="DEPTH_TO_SPACE SPACE_TO_DEPTH", n="1 3")


def _experts() -> Iterator[str]:
    data, sizes = "f32[1,4] f32[1,1] i32[1,1]", "num_experts=2 num_active_experts=1 model_dim=4 hidden_dim=4"
    floats = f"moe {data} f32[32]= f32[32]= f32[32]= f32[2]= -> f32[1,4] {sizes} weight_type=fp32"
    attributes = (
        "activation=gelu activation=silu activation=relu num_active_experts=3 model_dim=0 model_dim=2"
    )
    yield from vary(floats + " {a}", a=f"{attributes} weight_type=int8 weight_type=fp16")
    yield from (floats.replace(*change) for change in (("i32", "i64"), ("f32[2]=", "f32[2]"), ("[2]", "[3]")))
    yield from vary(
        f"moe {data} {{w}} {{s}} {{w}} {{s}} {{w}} {{s}} f32[2]= -> f32[1,4] {sizes} weight_type={{t}}",
        w="i8[32]q= i8[16]q= i4[32]q=",
        s="f32[8]= f32[16]= f32[12]=",
        t="int8 int4",
    )
    yield f"ABS f32[4] -> f32[4]; {floats}; {floats}; ABS %1 -> f32[1,4]"
