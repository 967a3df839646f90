"""Ethos-U cases where a node's placement depends on its neighbours."""

from collections.abc import Iterator

from tests.support.sweep.notation import vary


def texts() -> Iterator[str]:
    for family in (_dilated_convolutions, _shape_calculations, _variables, _others):
        yield from family()


def _dilated_convolutions() -> Iterator[str]:
    to_batch = "SPACE_TO_BATCH_ND i8[1,8,8,1]q i32[2]=2 i32[2,2]=0 -> i8[4,4,4,1]q"
    to_space = "BATCH_TO_SPACE_ND %1 i32[2]=2 i32[2,2]=0 -> i8[1,4,4,1]q"
    yield from vary(
        f"{to_batch}; {{op}} %0 i8[1,3,3,1]q= {{bias}} -> i8[4,2,2,1]q padding=VALID {{more}}; {to_space}",
        op="CONV_2D DEPTHWISE_CONV_2D",
        bias="i32[1]= i32[1]",
        more=["", "fused_activation_function=RELU"],
    )
    whole = f"{to_batch}; CONV_2D %0 i8[1,3,3,1]q= i32[1]= -> i8[4,2,2,1]q padding=VALID; {to_space}"
    yield from vary(
        whole + "; RELU {x}", x=["%0 -> i8[4,4,4,1]q", "%1 -> i8[4,2,2,1]q", "%2 -> i8[1,4,4,1]q"]
    )
    yield whole + " | 3 signature=4,-1,4,1"
    yield to_batch
    yield from vary(
        "SPACE_TO_BATCH_ND i8[1,8,2]q i32[1]=2 i32[1,2]=0 -> i8[2,4,2]q; RESHAPE %0 i32[4]={s} -> i8[{s}]q; "
        "CONV_2D %1 i8[2,1,1,2]q= i32[2]= -> i8[{s}]q; RESHAPE %2 i32[3]=2,4,2 -> i8[2,4,2]q; "
        "BATCH_TO_SPACE_ND %3 i32[1]=2 i32[1,2]=0 -> i8[1,8,2]q",
        s="2,1,4,2 2,2,2,2",
    )


def _shape_calculations() -> Iterator[str]:
    batch = (
        "SHAPE {t}[1,2,2,1]q -> i32[4]; STRIDED_SLICE %0 i32[1]=0 i32[1]= i32[1]= -> i32[] shrink_axis_mask=1"
    )
    pair, four = (
        "; PACK %1 i32[]=4 -> i32[2] values_count=2; ",
        "; PACK %1 %1 %1 %1 -> i32[4] values_count=4; ",
    )
    yield from vary(batch + pair + "RESHAPE $0 %2 -> {t}[1,4]q", t="i8 f32")
    yield from vary(batch + pair + "RESHAPE $0 %2 -> {t}[1,4]q; CAST %1 -> f32[]", t="i8")
    yield from vary(
        batch + pair + "RESIZE_{op} $0 %2 -> {t}[1,4,4,1]q", t="i8", op="BILINEAR NEAREST_NEIGHBOR"
    )
    yield from vary(batch + four + "TRANSPOSE_CONV %2 i8[1,1,1,1]q= $0 -> {t}[1,2,2,1]q", t="i8")
    yield "SHAPE i8[1]q -> i32[1]; EXPAND_DIMS $0 %0 -> i8[1,1]q"


def _variables() -> Iterator[str]:
    handle = "VAR_HANDLE -> i8[] shared_name=v; "
    update = "READ_VARIABLE %0 -> {t}[4]q; ADD %1 {t}[4]q -> {t}[4]q; "
    update += "ASSIGN_VARIABLE %0 %2 -> ; RELU %2 -> {t}[4]q"
    yield from vary(handle + update + " | 0 type=RESOURCE", t="i8 f32")
    yield from vary(
        handle + "READ_VARIABLE %0 -> i8[1,4]q | 0 type=RESOURCE | 1 signature={s}", s="-1,4 1,-1"
    )
    yield handle + "READ_VARIABLE %0 -> i8[4]q; ASSIGN_VARIABLE %0 f32[4] -> | 0 type=RESOURCE"
    yield from vary(
        handle + "READ_VARIABLE %0 -> i8[1,4]{q}; RELU %1 -> i8[1,4]{q}; ASSIGN_VARIABLE %0 %2 ->; "
        "RELU %2 -> i8[1,4]q | 0 type=RESOURCE | 1 {edit} | 2 {edit}",
        q="q q1",
        edit="signature=1,-1 zero_point=300",
    )


def _others() -> Iterator[str]:
    """Vela 5.2.0 neither fuses across float ops nor folds what it does not support."""
    yield from vary("DEQUANTIZE i8[4]q -> f32[4]; {op} %0 -> f32[4]; QUANTIZE %1 -> i8[4]q", op="EXP LOG")
    yield from vary("QUANTIZE {t}[4]q= -> i8[4]q; ADD %0 i8[4]q -> i8[4]q", t="i8 f32")
    yield "ABS i8[1]q -> i8[]q; RELU %0 -> i8[1]q"
    yield "SIN i8[4]q -> i8[4]q; RESHAPE %0 i32[2]=2 -> i8[2,2]q; SIN %1 -> i8[2,2]q"
    yield "DENSIFY i8[2,4]q~ -> i8[2,4]q; FULLY_CONNECTED i8[1,4]q %0 - -> i8[1,2]q"
