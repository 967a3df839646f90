"""Computing once what does not depend on the inputs' elements."""

from collections.abc import Iterator

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.draft.inference.flow import Flow
from tflite_partition.transforms.fixes.rule import ANY_OP, ROUNDING, SLOWER, Skip, draft_pass, fix
from tflite_partition.transforms.fixes.shapes.evaluate import can_evaluate, evaluate, is_exact, packed_source
from tflite_partition.transforms.fixes.shapes.folder import Folder, as_constant
from tflite_partition.transforms.fixes.shapes.idle import may_scale_by_one
from tflite_partition.transforms.fixes.shapes.settle import check_behind_flex

_MOST_ELEMENTS = 2**26
_MOST_GROWTH = 2**22
_FOLD_ID, _FUNCTIONS_ID = "fold", "fold-functions"
_FOLD = "Shape arithmetic and ops on constants are computed once, and ops that change nothing go."
_FUNCTIONS = "Sums, layers and functions such as SIN of constants are computed once, and factors of 1 go."


def refine_sizes(draft: Draft) -> list[Value]:
    """Carry what has become known into called subgraphs and out of them."""
    if len(draft.graphs) == 1:
        return []
    flow = Flow()
    flow.run(draft)
    return flow.commit()


@draft_pass(_FOLD_ID, _FOLD)
def fold(draft: Draft) -> Iterator[Value]:
    check_behind_flex(draft)
    while True:  # sizes only become known, so it ends
        yield from Folder(draft).run()
        if not (refined := refine_sizes(draft)):
            return
        yield refined[0]


@draft_pass(_FUNCTIONS_ID, _FUNCTIONS, error=ROUNDING)
def fold_functions(draft: Draft) -> Iterator[Value]:
    nodes = (node for graph in draft.graphs for node in graph.nodes)
    if any(may_scale_by_one(node) or (can_evaluate(node) and not is_exact(node)) for node in nodes):
        yield from Folder(draft, rounds=True).run()


@draft_pass(
    "fold-large",
    "Constants that make the file much larger are computed once too.",
    error=ROUNDING,
    opt_in=SLOWER,
)
def fold_large(draft: Draft) -> Iterator[Value]:
    yield from Folder(draft, rounds=True, grows=True).run()


@fix(_FOLD_ID, _FOLD, ops=[ANY_OP], rank=-10)
def fold_blocker(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    return _folded(node, build) if can_evaluate(node) and is_exact(node) else None


@fix(_FUNCTIONS_ID, _FUNCTIONS, ops=[ANY_OP], error=ROUNDING, rank=-10)
def fold_blocking_function(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    return _folded(node, build) if can_evaluate(node) and not is_exact(node) else None


def _folded(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    if any(value in build.graph.outputs for value in node.results):
        return Skip("it writes an output that does not depend on the inputs")
    made, read = (sum(value.elements for value in side) for side in (node.results, set(node.operands)))
    if max(made, read) > _MOST_ELEMENTS or made - read > _MOST_GROWTH:
        return Skip(f"its result would be a constant of {made:,} elements")
    if (arrays := evaluate(node)) is None:
        return None
    if any(value.producer and packed_source(value).type == "FLOAT16" for value in node.operands):
        with np.errstate(over="ignore"):
            halves = [array.astype(np.float16) for array in arrays if array.dtype == np.float32]
        if len(halves) == len(arrays) and all(map(np.array_equal, halves, arrays)):
            return [build.op("DEQUANTIZE", build.constant(array, "FLOAT16")) for array in halves]
    return list(map(as_constant, arrays, node.results))
