"""Seeded cases that know no delegate: op × type × rank × quantization × operands × options × version."""

from collections.abc import Collection, Iterator

from tests.support.sweep.case import Case
from tests.support.sweep.generic import (  # noqa: F401  (importing a family registers its recipes)
    control,
    elementwise,
    graphs,
    indexing,
    layers,
    layout,
    recurrent,
    sized,
    stablehlo,
)
from tests.support.sweep.generic.draw import RECIPES, Draw


def generic_cases(
    seed: int, count: int, ops: Collection[str] = (), quantized: bool = False
) -> Iterator[Case]:
    """A case depends only on its name, OP/SEED/NUMBER, and on `quantized`, which leaves out float."""
    for op, recipe in sorted(RECIPES.items()):
        if not ops or op in ops:
            for number in range(count * recipe.weight):
                name = f"{op}/{seed}/{number}"
                draw = Draw(name, op, recipe.types, quantized)
                recipe.build(draw)
                yield Case(name, draw.builder.pack())
