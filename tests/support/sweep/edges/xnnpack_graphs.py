"""Graphs in which XNNPACK's choice for one node depends on others."""

from collections.abc import Iterator

from tests.support.sweep.notation import vary

_READERS = (
    "FULLY_CONNECTED f32[4,4] %0 -> f32[4,4]",
    "FULLY_CONNECTED %0 f32[4,4]= -> f32[4,4]",
    "PRELU f32[4,4] %0 -> f32[4,4]",
    "SIGN %0 -> f32[4,4]",
    "ADD f32[4,4] %0 -> f32[4,4]; SIGN %0 -> f32[4,4]",
)
_HANDLE = "VAR_HANDLE -> f32[] shared_name=a"
_IS_RESOURCE = " | 0 type=RESOURCE"


def lines() -> Iterator[str]:
    yield from _unpacked_weights()
    yield from _variables()


def _unpacked_weights() -> Iterator[str]:
    packed = "f16[4,4]= i8[4,4]q= i8[4,4]q0= i8[4,4]= u8[4,4]q= i4[4,4]q= f16[4,4] f16[4,4]~"
    yield from vary("DEQUANTIZE {w} -> f32[4,4]; {reader}", w=packed, reader=_READERS)
    yield from vary("DENSIFY f32[4,4]{s} -> f32[4,4]; {reader}", s="~ =", reader=_READERS)
    second = [reader.replace("%0", "%1") for reader in _READERS]
    sparse = "DENSIFY {t}[4,4]q~ -> {t}[4,4]q; DEQUANTIZE %0 -> f32[4,4]; {reader}"
    yield from vary(sparse, t="f16 i8", reader=second)
    yield from vary(
        "DEQUANTIZE f16[4,4]= -> f32[4,4]; DEQUANTIZE f16[4]= -> f32[4]; "
        "FULLY_CONNECTED f32[1,4] {w} {b} -> f32[1,4]{more}",
        w="%0 f32[4,4]=",
        b="%1 f32[4]= f16[4]=",
        more=["", "; ABS %0 -> f32[4,4]", "; ABS %1 -> f32[4]"],
    )
    yield "DEQUANTIZE i32[1]q= -> i32[1]; MEAN f32[4,4] %0 -> f32[4]"
    yield "DEQUANTIZE f16[4]= -> f32[4]; moe %0 -> f32[4]"


def _variables() -> Iterator[str]:
    values = ["f32[4]", "f32[2]", "f32[]", "i8[4]q", "i32[4]"]
    yield _HANDLE + _IS_RESOURCE
    yield from vary(
        f"{_HANDLE}; READ_VARIABLE %0 -> {{a}}; ASSIGN_VARIABLE %0 {{b}} ->{_IS_RESOURCE}", a=values, b=values
    )
    yield from vary(
        f"{_HANDLE}; ASSIGN_VARIABLE %0 f32[4] ->; READ_VARIABLE %0 -> {{a}}{_IS_RESOURCE}", a=values
    )
    yield f"READ_VARIABLE f32[] -> f32[4]{_IS_RESOURCE}"
    two = f"{_HANDLE}; {_HANDLE}; READ_VARIABLE %0 -> f32[4]; READ_VARIABLE %1 -> f32[2]"
    yield f"{two}{_IS_RESOURCE} | 1 type=RESOURCE"
    weights = f"{_HANDLE}; DEQUANTIZE f16[4]= -> f32[4]; READ_VARIABLE %0 -> {{a}}; ASSIGN_VARIABLE %0 %1 ->"
    yield from vary(weights + _IS_RESOURCE, a="f32[4] f32[2]")


def after_another_delegate() -> Iterator[str]:
    """Models that the kernels prepare, so that a GPU delegate can go first."""
    yield from vary(
        "DEQUANTIZE {w} -> f32[4,4]; FULLY_CONNECTED f32[1,4] %0 -> f32[1,4]; ABS %1 -> f32[1,4]; "
        "ZEROS_LIKE %2 -> f32[1,4]; FULLY_CONNECTED %3 %0 -> f32[1,4]",
        w="f16[4,4]= i8[4,4]q=",
    )
    yield "SHAPE f32[2,2] -> i32[2] out_type=INT32; RESHAPE f32[4] %0 -> f32[2,2]; ROUND %1 -> f32[2,2]"
    yield from vary("ZEROS_LIKE f32[4] -> f32[{s}]; ROUND %0 -> f32[{s}]", s="4 0 1,1,1,1,1,1,4")
