"""Nodes that Micro runs, in the notation of `sweep.notation`. The sweep mutates them."""

from collections.abc import Iterator

from tests.support.sweep.notation import vary

_X, _IMAGE = "{t}[2,4]{q}", "{t}[1,4,4,4]{q}"
_SAME_SHAPE = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG NEG RELU RELU6 ROUND
    RSQRT SIN SQRT SQUARE TANH ZEROS_LIKE"""
_PAIRED = "ADD ADD_N DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB"
_COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
_DILATIONS = "dilation_w_factor=1 dilation_h_factor=1"
_GATES = " ".join(["{w}[2,3]{q}="] * 4 + ["{w}[2,2]{q}="] * 4 + ["-"] * 3 + ["{b}[2]{q}="] * 4)

# In FLOAT32 and in INT8.
_TYPED = [
    *(f"{op} {_X} -> {_X}" for op in _SAME_SHAPE.split()),
    *(f"{op} {_X} {_X} -> {_X}" for op in _PAIRED.split()),
    *(f"{op} {_X} {_X} -> bool[2,4]" for op in _COMPARISONS.split()),
    *(f"{op} {_X} i32[1]=1 -> {{t}}[2]{{q}}" for op in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")),
    *(f"{op} {_X} i32[]=1 -> i32[2]" for op in ("ARG_MAX", "ARG_MIN")),
    *(f"{op} {_IMAGE} -> {_IMAGE}" for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")),
    *(
        f"RESIZE_{kind} {_IMAGE} i32[2]=2,2 -> {{t}}[1,2,2,4]{{q}}"
        for kind in ("BILINEAR", "NEAREST_NEIGHBOR")
    ),
    *(f"{op} {_X} i32[2,2]=0,0,1,1 -> {{t}}[2,6]{{q}}" for op in ("PAD", "MIRROR_PAD")),
    f"PADV2 {_X} i32[2,2]=0,0,1,1 {{t}}[]{{q}}= -> {{t}}[2,6]{{q}}",
    f"CONV_2D {_IMAGE} {{w}}[4,1,1,4]{{q}}= {{b}}[4]{{q}}= -> {_IMAGE} {_DILATIONS}",
    f"DEPTHWISE_CONV_2D {_IMAGE} {{w}}[1,1,1,4]{{q}}= {{b}}[4]{{q}}= -> {_IMAGE} {_DILATIONS}",
    f"TRANSPOSE_CONV i32[4]=1,4,4,4 {{w}}[4,1,1,4]{{q}}= {_IMAGE} -> {_IMAGE}",
    f"FULLY_CONNECTED {_X} {{w}}[4,4]{{q}}= {{b}}[4]{{q}}= -> {_X}",
    f"BATCH_MATMUL {_X} {{t}}[4,4]{{q}} -> {_X}",
    f"CAST {_X} -> f32[2,4]",
    f"CUMSUM {_X} i32[]=1 -> {_X}",
    f"SELECT_V2 {_X} {_X} {_X} -> {_X}".replace(_X, "bool[2,4]", 1),
    f"CONCATENATION {_X} {_X} -> {{t}}[4,4]{{q}}",
    f"PACK {_X} {_X} -> {{t}}[2,2,4]{{q}} values_count=2",
    f"UNPACK {_X} -> {{t}}[4]{{q}} {{t}}[4]{{q}} num=2",
    f"SPLIT i32[]=0 {_X} -> {{t}}[1,4]{{q}} {{t}}[1,4]{{q}} num_splits=2",
    f"SPLIT_V {_X} i32[2]=1,3 i32[]=1 -> {{t}}[2,1]{{q}} {{t}}[2,3]{{q}} num_splits=2",
    f"RESHAPE {_X} i32[1]=8 -> {{t}}[8]{{q}}",
    f"SQUEEZE {{t}}[2,1,4]{{q}} -> {_X}",
    f"EXPAND_DIMS {_X} i32[]=1 -> {{t}}[2,1,4]{{q}}",
    f"SHAPE {_X} -> i32[2]",
    f"TRANSPOSE {_X} i32[2]=1,0 -> {{t}}[4,2]{{q}}",
    f"BROADCAST_TO {{t}}[1,4]{{q}} i32[2]=2,4 -> {_X}",
    f"FILL i32[2]=2,4 {{t}}[]{{q}} -> {_X}",
    f"REVERSE_V2 {_X} i32[1]=1 -> {_X}",
    f"DEPTH_TO_SPACE {_IMAGE} -> {{t}}[1,8,8,1]{{q}} block_size=2",
    f"SPACE_TO_DEPTH {_IMAGE} -> {{t}}[1,2,2,16]{{q}} block_size=2",
    f"SPACE_TO_BATCH_ND {_IMAGE} i32[2]=2 i32[2,2]=0 -> {{t}}[4,2,2,4]{{q}}",
    f"BATCH_TO_SPACE_ND {{t}}[4,2,2,4]{{q}} i32[2]=2 i32[2,2]=0 -> {_IMAGE}",
    f"SLICE {_X} i32[2]=0 i32[2]=1,2 -> {{t}}[1,2]{{q}}",
    f"STRIDED_SLICE {_X} i32[2]=0 i32[2]=1,2 i32[2]=1 -> {{t}}[1,2]{{q}}",
    f"GATHER {_X} i32[3]=0 -> {{t}}[3,4]{{q}}",
    f"GATHER_ND {_X} i32[3,1]=0 -> {{t}}[3,4]{{q}}",
    f"EMBEDDING_LOOKUP i32[3]=0 {_X} -> {{t}}[3,4]{{q}}",
    f"DYNAMIC_UPDATE_SLICE {_X} {{t}}[1,4]{{q}} i32[2]=0 -> {_X}",
    f"UNIDIRECTIONAL_SEQUENCE_LSTM {{t}}[1,2,3]{{q}} {_GATES} - - {{t}}[1,2]{{q}}v {{s}}[1,2]{{q}}v - - - - "
    "-> {t}[1,2,2]{q} fused_activation_function=TANH",
    f"SVDF {_X} {{w}}[2,4]{{q}}= {{s}}[2,3]{{q}}= {{b}}[2]{{q}}= {{s}}[2,6]{{q}}v -> {{t}}[2,2]{{q}} rank=1",
]
_DETECTION = (
    "max_detections=2 max_classes_per_detection=1 num_classes=2 nms_score_threshold=0.1 "
    "nms_iou_threshold=0.5 y_scale=1.0 x_scale=1.0 h_scale=100.0 w_scale=100.0"
)
_OTHERS = [
    *vary("{op} f32[2,4] -> f32[2,4]", op="LOGISTIC SOFTMAX LOG_SOFTMAX"),
    *vary("{op} i8[2,4]q -> i8[2,4]q | 1 zero_point=-128", op="LOGISTIC SOFTMAX"),
    *vary("{op} i16[2,4]q -> i16[2,4]q | 1 scale=0.000030517578125", op="LOGISTIC SOFTMAX TANH"),
    "LOG_SOFTMAX i8[2,4]q -> i8[2,4]q | 1 scale=0.0625 zero_point=127",
    *vary("{op} i16[2,4]q -> i16[2,4]q", op="ABS RELU RSQRT"),
    *vary("{op} {t} {t} -> {t}", op="ADD SUB MUL SQUARED_DIFFERENCE", t="i16[2,4]q i32[2,4]"),
    *vary("{op} f32[2,4] f32[4] -> f32[2,4]", op="ADD MUL MAXIMUM"),
    *vary("{op} bool[2,4] bool[2,4] -> bool[2,4]", op="LOGICAL_AND LOGICAL_OR"),
    *vary("QUANTIZE {t} -> i8[4]q", t="f32[4] i8[4]q i16[4]q u8[4]q i32[4]q"),
    "DEQUANTIZE i8[4]q -> f32[4]",
    "LOGICAL_NOT bool[4] -> bool[4]",
    "REDUCE_ALL bool[2,4] i32[1]=1 -> bool[2]",
    "BROADCAST_ARGS i32[2]=2,1 i32[2]=1,4 -> i32[2]",
    "PRELU i16[2,4]q i8[4]q= -> i16[2,4]q",
    "CONCATENATION i16[2]q i16[2]q -> i16[4]q",
    "BATCH_MATMUL i16[2,4]q i16[4,4]q -> i16[2,4]q",
    "FULLY_CONNECTED i16[2,4]q i8[4,4]q0= i64[4]q0= -> i16[2,4]q",
    f"CONV_2D i16[1,4,4,4]q i8[4,1,1,4]q0= i64[4]q0= -> i16[1,4,4,4]q {_DILATIONS}",
    "CIRCULAR_BUFFER i8[1,1,1,4]q -> i8[1,3,1,4]q cycles_max=1",
    "SignalRfft i16[8] -> i16[10] T=7 fft_length=8",
    "SignalWindow i16[8] i16[8]= -> i16[8] shift=1",
    "SignalEnergy i16[8] -> u32[4] end_index=4 start_index=0",
    "TFLite_Detection_PostProcess f32[1,4,4] f32[1,4,3] f32[4,4]= -> f32[1,2,4] f32[1,2] f32[1,2] f32[1] "
    + _DETECTION,
]

_LSTM = next(each for each in _TYPED if "LSTM" in each).format(t="f32", q="", w="f32", b="f32", s="f32")

# Limits that no single mutation reaches, by name.
EDGES = {
    "LSTM with a projection": _LSTM.replace("- - f32[1,2]v", "f32[2,2]= - f32[1,2]v"),
    "LSTM without variables": _LSTM.replace("]v", "]"),
    "LSTM with an INT8 cell": _LSTM.replace("f32[1,2]v -", "i8[1,2]qv -"),
    "CONCATENATION of 10": f"CONCATENATION {'f32[1] ' * 10}-> f32[10]",
    "CONCATENATION of 11": f"CONCATENATION {'f32[1] ' * 11}-> f32[11]",
    "REVERSE_V2 of axes apart": "REVERSE_V2 f32[2,2,2] i32[2]=0,2 -> f32[2,2,2]",
    "REVERSE_V2 of axes together": "REVERSE_V2 f32[2,2,2] i32[2]=-1,1 -> f32[2,2,2]",
    "RESIZE_BILINEAR with both corners": "RESIZE_BILINEAR f32[1,2,2,1] i32[2]=4 -> f32[1,4,4,1] "
    "align_corners=1 half_pixel_centers=1",
    "STRIDED_SLICE with a new axis": "STRIDED_SLICE f32[2,4] i32[3]=0 i32[3]=0 i32[3]=1 -> f32[2,1,4] "
    "begin_mask=5 end_mask=5 new_axis_mask=2",
    "STRIDED_SLICE with an ellipsis": "STRIDED_SLICE f32[2,3,4] i32[2]=0 i32[2]=0,2 i32[2]=1 -> f32[2,3,2] "
    "ellipsis_mask=1",
    "STRIDED_SLICE backwards": "STRIDED_SLICE f32[4] i32[1]=0 i32[1]=0 i32[1]=-1 -> f32[4] "
    "begin_mask=1 end_mask=1",
    "GATHER resizes its output": "GATHER f32[2,40] i32[3]=0 -> f32[1,1]; SIN %0 -> f32[3,40]",
    "FULLY_CONNECTED of INT4": "FULLY_CONNECTED i8[2,40]q i4[4,40]q= -> i8[2,4]q",
    "FULLY_CONNECTED of INT4 by channel": "FULLY_CONNECTED i8[2,40]q i4[4,40]q0= -> i8[2,4]q",
    "ADD just under the scale ratio": "ADD i8[4]q i8[4]q -> i8[4]q | 0 scale=2047",
    "ADD at the scale ratio": "ADD i8[4]q i8[4]q -> i8[4]q | 0 scale=2048",
    "HARD_SWISH just under the scale ratio": "HARD_SWISH i8[4]q -> i8[4]q | 0 scale=0.49",
    "HARD_SWISH at the scale ratio": "HARD_SWISH i8[4]q -> i8[4]q | 0 scale=0.5",
    "RELU6 fused on a dead output": "MUL i8[4]q i8[4]q -> i8[4]q "
    "fused_activation_function=RELU6 | 2 scale=1e-10",
    "ADD into a stale shape": "ADD f32[2,4] f32[2,4] -> f32[1,4]",
    "MEAN into a stale shape": "MEAN f32[1,2,2,2] i32[2]=1,2 -> f32[1,2,2,2] keep_dims=1",
    "DIV by zero": "DIV i32[2] i32[2]=0 -> i32[2]",
    "CAST to BOOL": "CAST f32[4] -> bool[4]",
    "an empty output": "SIN f32[2,0] -> f32[2,0]",
    "GATHER out of range": "GATHER f32[2,4] i32[1]=2 -> f32[1,4]",
    "STRIDED_SLICE with few bounds": "STRIDED_SLICE f32[2,4] i32[1]=0 i32[1]=1 i32[1]=1 -> f32[1,4]",
    "STRIDED_SLICE with a computed begin": "STRIDED_SLICE f32[4] i32[1] i32[1]=2 i32[1]=1 -> f32[2]",
    "STRIDED_SLICE with a computed end": "STRIDED_SLICE f32[4] i32[1]=0 i32[1] i32[1]=1 -> f32[2]",
    "STRIDED_SLICE with a computed stride": "STRIDED_SLICE f32[4] i32[1]=0 i32[1]=2 i32[1] -> f32[2]",
    "CONV_2D with a float bias": "CONV_2D i16[1,1,1,1]q i8[1,1,1,1]q= f32[1]= -> i16[1,1,1,1]q " + _DILATIONS,
    "FILL with computed dims": "FILL i32[1] f32[] -> f32[2]",
    "BROADCAST_TO a computed shape": "BROADCAST_TO f32[1] i32[1] -> f32[2]",
    "TRANSPOSE by a computed order": "TRANSPOSE f32[2,2] i32[2] -> f32[2,2]",
    "PAD by computed paddings": "PAD f32[2] i32[1,2] -> f32[4]",
    "PADV2 with two values": "PADV2 f32[2] i32[1,2]=1 f32[2]= -> f32[4]",
    "detection without an overlap threshold": _OTHERS[-1].replace("threshold=0.5", "threshold=0.0"),
    "a string": "SHAPE s[2] -> i32[1]",
    "empty intermediates": "SIN f32[4] -> f32[4] | intermediates",
    **{f"no {op}": f"{op} f32[4] -> f32[4]" for op in ("GELU", "SIGN", "RELU_N1_TO_1", "RELU_0_TO_1")},
}


def seeds() -> Iterator[str]:
    for template in _TYPED:
        yield template.format(t="f32", q="", w="f32", b="f32", s="f32")
        yield template.format(t="i8", q="q", w="i8", b="i32", s="i16")
    yield from _OTHERS
