"""GPU cases of several nodes: neighbours, float16 and sparse weights, values known early, and ties."""

from collections.abc import Iterable, Iterator
from random import Random

from tests.support.sweep.notation import vary

_TIE_COUNTS = (2, 3, 5, 16, 17, 23, 24, 40, 129)


def chain_of(sizes: Iterable[int]) -> str:
    """Partitions of these sizes, with a node that no GPU takes between each two."""
    ops = [op for size in sizes for op in (*["ABS"] * size, "ZEROS_LIKE")]
    return "; ".join(f"{op} {f'%{at - 1}' if at else 'f32[1]'} -> f32[1]" for at, op in enumerate(ops))


def _ties() -> Iterator[str]:
    random = Random(1)
    for count in _TIE_COUNTS:
        yield chain_of([1] * count)
        yield chain_of(1 + int(3 * random.random()) for _ in range(count))


def _masks() -> Iterator[str]:
    yield from vary(
        "LESS f32[4] f32[]= -> bool[4]{rest}",
        rest=[
            "",
            "; CAST %0 -> f32[4]",
            "; CAST %0 -> i32[4]",
            "; CAST %0 -> f32[4]; ABS %1 -> f32[4]",
            "; CAST %0 -> f32[4]; MUL %1 %1 -> f32[4]",
            "; CAST %0 -> f32[4]; CAST %0 -> f32[4]; ADD %1 %2 -> f32[4]",
            "; SELECT %0 $0 $0 -> f32[4]",
            "; LOGICAL_AND %0 bool[4] -> bool[4]",
            "; LOGICAL_AND %0 bool[4] -> bool[4]; CAST %1 -> f32[4]; ABS %2 -> f32[4]",
        ],
    )
    yield "CAST bool[4] -> f32[4]; ABS %0 -> f32[4]"
    yield "LESS f32[4]= f32[4]= -> bool[4]; SELECT %0 f32[4] f32[4] -> f32[4]"


def _weights() -> Iterator[str]:
    yield from vary(
        "{weights} -> f32[4,4]; {user} -> f32[4,4]{rest}",
        weights=["DEQUANTIZE v3 f16[4,4]=", "DEQUANTIZE v2 i8[4,4]q=", "DENSIFY f32[4,4]~"],
        user=["FULLY_CONNECTED f32[4,4] %0 -", "FULLY_CONNECTED %0 f32[4,4] -", "SUB %0 f32[4]=", "ABS %0"],
        rest=["", "; ZEROS_LIKE %1 -> f32[4,4]", "; ZEROS_LIKE %0 -> f32[4,4]"],
    )
    yield "ABS f32[4] -> f32[4]; DEQUANTIZE f16[4]= -> f32[4]; ADD %0 %1 -> f32[4]"
    yield "DEQUANTIZE f16[4]= -> f32[4]"
    yield "DEQUANTIZE f16[1,1,1,1,4]= -> f32[1,1,1,1,4]; ABS f32[4] -> f32[4]"
    yield "DENSIFY f16[4,4]~ -> f16[4,4]; DEQUANTIZE %0 -> f32[4,4]; ADD f32[4,4] %1 -> f32[4,4]"


def _known_values() -> Iterator[str]:
    yield from vary(
        "SHAPE f32[1,2,2,4] -> i32[4] out_type=INT32; {user}",
        user=[
            "RESHAPE f32[16] %0 -> f32[1,2,2,4]",
            "RESHAPE f32[16]= %0 -> f32[1,2,2,4]",
            "TILE f32[1,1,1,1]= %0 -> f32[1,2,2,4]",
            "SLICE f32[4,4,4,4] i32[4]=0 %0 -> f32[1,2,2,4]",
            "STRIDED_SLICE f32[4,4,4,4] i32[4]=0 %0 i32[4]=1 -> f32[1,2,2,4]",
            "MUL %0 i32[]=2 -> i32[4]",
            "CONCATENATION %0 i32[1]= -> i32[5]",
            "GATHER %0 i32[1]=0 -> i32[1]",
            "CAST %0 -> f32[4]",
        ],
    )


def texts() -> Iterator[str]:
    for family in (_ties, _masks, _weights, _known_values):
        yield from family()
