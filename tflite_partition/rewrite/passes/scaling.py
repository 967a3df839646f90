"""Scaling down the activations that a run has shown to be too large for float16.

Such a value is held as itself over a power of 2, its *shift*. Most ops then work on the held values as they
are: a sum keeps the shift of its terms, and a product adds those of its factors. The others get the true
value back. Powers of 2 round nothing, so float32 gives the same bits as before.

    y = x + dense(h), where y reaches 200,000     becomes     y/16 = x/16 + dense(h/16)
"""

from collections.abc import Iterator
from math import ceil, log2

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import remove_dead
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.view import DraftView
from tflite_partition.facts.norms import root_power, squares
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.traits import LAYERS, MOVES, SELECTS
from tflite_partition.rewrite.rule import draft_pass, editable_graphs
from tflite_partition.rewrite.rules.float16 import in_steps

LARGEST_HELD = 2.0**14  # a quarter of float16's range, since other inputs can give more
_MOST_SHIFT = 10  # what is larger still is a mask, and scaling for it would wipe out the other values
_MOST_COPIED = 1 << 20  # elements of a constant that is stored scaled
_SAME_SHIFT = frozenset({
    Op.ABS, Op.ADD, Op.ADD_N, Op.AVERAGE_POOL_2D, Op.CUMSUM, Op.LEAKY_RELU, Op.MAX_POOL_2D, Op.MAXIMUM,
    Op.MEAN,
    Op.MINIMUM, Op.NEG, Op.PAD, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.RELU, Op.RESIZE_BILINEAR, Op.SUB, Op.SUM,
})  # fmt: skip


@draft_pass(
    "float16-range",
    "Activations that come near the end of float16 in a run on the CPU are scaled down by a power of 2.",
    cures="float16-range",
)
def scale_down(draft: Draft) -> Iterator[Value]:
    """It changes only nodes whose outputs are among the draft's `peaks`."""
    for graph in editable_graphs(draft):
        scaler = _Scaler(draft)
        for node in graph.nodes:
            if node.results and all(value in draft.peaks for value in node.results):
                yield from scaler.visit(graph, node)
    remove_dead(draft)


class _Scaler:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._shifts: dict[Value, int] = {}
        self._held: dict[tuple[Value, int], Value] = {}  # by the true value and a shift

    def visit(self, graph: Graph, node: DraftNode) -> list[Value]:
        """Let the node work on held values, if it needs to and can.

        Returns its outputs that are too large.
        """
        results = node.results
        wanted = max(map(self._needed, results))
        if not (wanted or any(map(self._shift, node.operands))) or node.activation not in ("NONE", "RELU"):
            return []
        if not (found := self._input_shifts(node, wanted)):
            return []
        shifts, shift = found
        scaled = [node.operands[place] for place, each in shifts.items() if each]
        if any(x.is_weights and (x.elements > _MOST_COPIED or real_array(x) is None) for x in scaled):
            return []
        b = Builder(self._draft, graph, node, results[0].name)
        graph.set_inputs(node, [x and self._at(b, x, shifts.get(at, 0)) for at, x in enumerate(node.inputs)])
        if shift:
            held = {value: value.copy() for value in results}
            graph.set_outputs(node, [value and held[value] for value in node.outputs])
            b.before = node.next
            for value, copy in held.items():
                copy.name = f"{value.name}/scaled"
                graph.hand_over(in_steps(b, copy, shift), value)
                # A reciprocal stays scaled up while that fits, since its true value would lose digits.
                if wanted or (shift < 0 and self._draft.peaks[value] * 2.0**-shift <= LARGEST_HELD):
                    self._shifts[value], self._held[value, shift] = shift, copy
        return results if wanted else []

    def _needed(self, value: Value) -> int:
        peak = self._draft.peaks.get(value, 0)
        return ceil(log2(peak / LARGEST_HELD)) if LARGEST_HELD < peak <= LARGEST_HELD * 2**_MOST_SHIFT else 0

    def _shift(self, value: Value | None) -> int:
        return self._shifts.get(value, 0) if value else 0

    def _at(self, b: Builder, value: Value, shift: int) -> Value:
        """The value, held with this shift."""
        if shift and (value, shift) not in self._held:
            own, array = self._shift(value), real_array(value) if value.is_weights else None
            self._held[value, shift] = (
                in_steps(b, self._at(b, value, own), own - shift)
                if array is None
                else b.constant(np.ldexp(array.astype(np.float32), -shift))
            )
        return self._held[value, shift] if shift else value

    def _input_shifts(self, node: DraftNode, wanted: int) -> tuple[dict[int, int], int] | None:
        """By position, for an output shift of at least `wanted`; and the output's shift."""
        places = [at for at in node.data_places if node.inputs[at]]
        if not places or any(node.operands[at].type != DType.FLOAT32 for at in places):
            return None
        most = max(self._shift(node.inputs[at]) for at in places)
        if node.op in _SAME_SHIFT or node.op in MOVES or node.op in SELECTS:
            return dict.fromkeys(places, max(most, wanted)), max(most, wanted)
        if squares(DraftView(node)):
            shift = max(most, ceil(wanted / 2))
            return dict.fromkeys(places[:1] if node.op == Op.POW else places, shift), 2 * shift
        if (power := root_power(DraftView(node))) and not wanted:
            shift = 2 * ceil(self._shift(node.inputs[0]) / 2)
            return {0: shift}, int(shift * power)
        if node.op in LAYERS:
            shift, bias = max(most, wanted), places[0] + (1 if node.op == Op.TRANSPOSE_CONV else 2)
            return {places[0]: shift} | ({bias: shift} if any(node.inputs[bias:]) else {}), shift
        if node.op in (Op.BATCH_MATMUL, Op.DIV, Op.MUL):
            shifts = {at: self._shift(value) for at, value in enumerate(node.inputs)}
            shift = shifts[0] + (-shifts[1] if node.op == Op.DIV else shifts[1])
            if wanted > max(shift, 0):
                sizes = [self._draft.peaks.get(value, 1 - value.is_weights) for value in node.operands]
                shifts[int(node.op != Op.DIV and sizes[1] > sizes[0])] += wanted - shift
            return shifts, max(shift, wanted) if wanted else shift
        return None
