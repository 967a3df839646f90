"""The random choices from which a recipe builds one case."""

from collections.abc import Callable, Sequence
from math import prod
from random import Random
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tests.support.model_builder import ModelBuilder
from tests.support.sweep.generic.versions import versions_of
from tflite_partition.graph.types import BITS

T = TypeVar("T")
Shape = Sequence[int]

QUANTIZED = "INT8 UINT8 INT16"
USUAL = f"FLOAT32 {QUANTIZED}"
NUMBERS = f"{USUAL} INT32 INT64 FLOAT16"
ANY = f"{NUMBERS} BOOL"
_RARE_TYPES = f"{ANY} UINT32 UINT16 FLOAT64 BFLOAT16".split()
_ZERO_POINTS = {"INT8": (0, 0, -128, 5), "UINT8": (128, 128, 0, 7), "INT16": (0,)}
_ACTIVATIONS = ("RELU", "RELU", "RELU6", "RELU6", "RELU_N1_TO_1", "TANH", "SIGN_BIT")


class Recipe(NamedTuple):
    build: Callable[["Draw"], None]
    types: Sequence[str]  # those that the CPU kernel takes; others are drawn rarely
    weight: int  # how many cases it gets for each one that is asked for


RECIPES: dict[str, Recipe] = {}


def recipe(
    ops: str, types: str = USUAL, weight: int = 1
) -> Callable[[Callable[["Draw"], None]], Callable[["Draw"], None]]:
    def register(build: Callable[[Draw], None]) -> Callable[[Draw], None]:
        RECIPES.update(dict.fromkeys(ops.split(), Recipe(build, types.split(), weight)))
        return build

    return register


class Draw(Random):
    def __init__(self, name: str, op: str, types: Sequence[str], quantized: bool) -> None:
        super().__init__(name)
        self.op, self.builder = op, ModelBuilder()
        self.graph = self.builder.main
        self.type = self._type(types, quantized)  # of the op's data operands
        self._has_scales = quantized or self.chance(0.95)
        self._shared: dict[str, dict[str, Any]] = {}

    def _type(self, types: Sequence[str], quantized: bool) -> str:
        if quantized:
            return self.pick("INT8", "INT8", "INT8", "INT8", "INT16", "INT16", "UINT8", "INT32")
        if self.chance(0.06):
            return self.choice(_RARE_TYPES)
        return types[0] if self.chance(0.35) else self.choice(types)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *choices: T) -> T:
        return self.choice(choices)

    def size(self) -> int:
        return self.pick(1, 2, 3, 4, 4, 6, 8)

    def shape(self, least: int = 0, most: int = 7) -> list[int]:
        ranks = [
            rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 5, 6, 7) if least <= rank <= most
        ]
        rank = self.choice(ranks)
        shape = [self.size() if rank < 5 else self.pick(1, 2, 3) for _ in range(rank)]
        return [1, *shape[1:]] if rank > 1 and self.chance(0.5) else shape

    def image(self, channels: int | None = None) -> list[int]:
        return [self.pick(1, 1, 1, 2), self.pick(4, 5, 8, 9), self.pick(4, 6, 8, 9), channels or self.size()]

    def axis(self, rank: int) -> int:
        """An axis, which may count from the end."""
        return self.randrange(rank) - (rank if self.chance(0.3) else 0)

    def activation(self) -> str:
        return "NONE" if self.chance(0.6) else self.choice(_ACTIVATIONS)

    def broadcastable(self, shape: Shape) -> list[int]:
        """A shape that broadcasts to `shape`."""
        kept = shape[self.pick(0, 0, len(shape), self.randint(0, len(shape))) :]
        return list(kept) if self.chance(0.6) else [self.pick(1, size) for size in kept]

    def quantization(self, type: str, shared: bool = True) -> dict[str, Any]:
        """The fields of a tensor; `shared` ones are nearly always those of the other operands."""
        if type not in _ZERO_POINTS or not self._has_scales:
            return {}
        fresh = {
            "scales": [self.pick(0.02, 0.05, 0.1, 1 / 128)],
            "zero_points": [self.choice(_ZERO_POINTS[type])],
        }
        usual = self._shared.setdefault(type, fresh)
        return usual if shared and self.chance(0.96) else fresh

    def input(self, shape: Shape, type: str | None = None, shared: bool = True, **fields: Any) -> int:
        type = type or self.type
        return self.graph.input(shape, type, **{**self.quantization(type, shared), **fields})

    def constant(self, shape: Shape, type: str | None = None, shared: bool = True, **fields: Any) -> int:
        type = type or self.type
        fields = {**self.quantization(type, shared), **fields}
        return self.graph.tensor(shape, type, data=_ones(prod(shape), type), **fields)

    def operand(self, shape: Shape, constant: float = 0.05, type: str | None = None, **fields: Any) -> int:
        """An input or, with the probability `constant`, a constant."""
        return (self.constant if self.chance(constant) else self.input)(shape, type, **fields)

    def integers(self, values: Any, wide: float = 0.08, constant: float = 0.88) -> int:
        """An axis, a shape or the like: mostly a constant, or else an input or a value that Prepare folds."""
        type = "INT64" if self.chance(wide) else "INT32"
        if self.chance(constant):
            return self.graph.constant(values, type)
        if self.chance(0.7):
            return self.graph.input(np.shape(values), type)
        operands = [self.graph.constant(values, type), self.graph.constant(np.zeros_like(values), type)]
        return self.graph.apply("ADD", operands, None, "AddOptions")

    def output(self, shape: Shape, type: str | None = None, shared: bool = True, **fields: Any) -> int:
        type = type or self.type
        tensor = self.graph.tensor(shape, type, **{**self.quantization(type, shared), **fields})
        self.graph.outputs.append(tensor)
        return tensor

    def node(
        self, inputs: Sequence[int], outputs: Sequence[int], options: str | None = None, **fields: Any
    ) -> None:
        versions = versions_of(self.op)
        version = versions[0] if self.chance(0.65) else self.choice(versions)
        self.graph.node(self.op, inputs, outputs, options, op_version=version, **fields)

    def single(self, inputs: Sequence[int], shape: Shape, options: str | None = None, **fields: Any) -> None:
        """The node, with one output that is quantized like its inputs."""
        self.node(inputs, [self.output(shape)], options, **fields)


def _ones(count: int, type: str) -> bytes:
    if type in ("INT4", "INT2"):
        return b"\x11" * ((count * BITS[type] + 7) // 8)
    if type == "BFLOAT16":
        return b"\x80\x3f" * count
    if type == "STRING":
        offsets = 4 * (count + 2) + np.arange(count + 1)
        return np.array([count, *offsets], np.int32).tobytes() + b"a" * count
    return np.ones(count, type.lower()).tobytes()
