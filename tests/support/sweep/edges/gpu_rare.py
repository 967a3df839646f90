"""GPU cases that break a rule only if several operands fit together, which the search does not find."""

from collections.abc import Iterator

from tests.support.sweep.notation import vary

_X = "f32[1,2,2,4]"
_PER_AXIS = "i8[1,2,2,4]q3"
_RANK_5 = "f32[1,1,1,1,2]"


def texts() -> Iterator[str]:
    yield from _layout()
    yield from _per_axis()
    yield "SELECT bool[1] f32[1,1] f32[1] -> f32[1]"
    yield "SELECT bool[2,4] f32[2,4]= f32[2,4] -> f32[2,4]"
    yield f"SELECT_V2 bool[1,1,1,1,2] {_RANK_5} {_RANK_5} -> {_RANK_5}"
    yield from vary("{op} f64[1] f64[1]= -> f64[1]", op="ADD_N ATAN2")
    yield from vary("{op} bool[2,4]= bool[4]= -> bool[2,4]", op="LOGICAL_AND LOGICAL_OR")
    yield "ADD f32[2,4]= f32[4]= -> f32[2,4]"
    yield from _lstms()
    yield "EMBEDDING_LOOKUP i32[2] f32[4,1,1,1,4]= -> f32[2,1,1,1,4]"
    yield "TRANSPOSE_CONV i32[4]=1,2,2,4 i8[4,1,1,4]q0= i16[1,2,2,4]q -> i16[1,2,2,4]q"
    yield f"composite:odml.rms_norm {_X} f32[4]~ -> {_X} epsilon=0.1"
    yield f"composite:odml.sdpa_transposed {_X} {_X} {_X} -> {_X} {_X}"


def _lstms() -> Iterator[str]:
    gates = "f32[4,4]= " * 8 + "- - - " + "f32[4]= " * 4
    yield f"LSTM f32[1,4,1,1,1] {gates}- - f32[1,4]v f32[1,4]v -> f32[1,4] fused_activation_function=TANH"


def _layout() -> Iterator[str]:
    yield f"DENSIFY {_RANK_5}~ -> {_RANK_5}"
    yield f"DYNAMIC_UPDATE_SLICE {_RANK_5} {_RANK_5} i32[5] -> {_RANK_5}"
    yield f"SPLIT i32[]=4 {_RANK_5} -> f32[1,1,1,1,1] f32[1,1,1,1,1] num_splits=2"
    yield f"SPLIT_V {_RANK_5} i32[2]=1 i32[]=4 -> f32[1,1,1,1,1] f32[1,1,1,1,1] num_splits=2"
    yield "PADV2 f32[2,2] i32[2,2]=0 f32[]= -> f32[2,2]"
    yield f"PADV2 {_RANK_5} i32[5,2]=0 f32[]= -> {_RANK_5}"
    yield f"PADV2 {_X} i64[4,2]=0 f32[]= -> {_X}"
    yield "PADV2 i16[2,2,4]= i32[3,2]=0 i16[]= -> i16[2,2,4]"
    yield "MIRROR_PAD i16[2,2,4]= i32[3,2]=0 -> i16[2,2,4]"
    yield "SHAPE f32[] -> i32[0] out_type=INT32; SLICE $0 %0 %0 -> f32[]"
    yield "SLICE f32[4] i32[1]=0 i32[1]~ -> f32[1]"
    yield "STRIDED_SLICE f32[4,4,4] i32[3] i32[3]=4 i32[3]=1 -> f32[4,4,4]"


def _per_axis() -> Iterator[str]:
    yield f"CAST {_PER_AXIS} -> {_X}"
    yield f"CONCATENATION {_PER_AXIS} {_PER_AXIS} -> i8[2,2,2,4]q3"
    yield "FULLY_CONNECTED i8[1,4]q1 i8[4,4]q= - -> i8[1,4]q1"
    yield "EMBEDDING_LOOKUP i32[2] i8[4,4]q= -> i8[2,4]q1"
    yield "ONE_HOT i32[2] i32[]=4 i8[]= i8[]=0 -> i8[2,4]q1 axis=-1"
    yield from vary(
        f"{{op}} {_PER_AXIS} f32[4]= -> {_X} epsilon=0.1 num_groups=2",
        op="custom_call.GroupNorm custom_call.LayerNorm custom_call.RmsNorm composite:odml.rms_norm",
    )
    yield f"Convolution2DTransposeBias {_PER_AXIS} f32[4,1,1,4]= f32[4]= -> {_X} struct=1,1,1"
    yield f"MaxUnpooling2D {_PER_AXIS} {_X} -> {_X} struct=1,1,1,1,1"
