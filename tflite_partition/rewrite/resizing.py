"""What a resize does to a rewritten model, and the guards that turn wrong values into an error.

An app may resize an input whose sizes the file calls fixed. Many rewrites store those sizes: the last step of
a sequence of six becomes step five. Most such models then fail in a RESHAPE. The others get a guard.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.freeze import Frozen
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Shape, Value
from tflite_partition.facts.input_shapes import model_inputs
from tflite_partition.facts.resize_check import ResizeCheck
from tflite_partition.graph.model import OPTIONAL, Model, Quantization
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import fits_signature
from tflite_partition.rewrite.frames import RANK
from tflite_partition.rewrite.rules.quantized import scale_of

Resize = Mapping[int, Shape]  # new shapes, by the place among a subgraph's inputs
_MOST_INPUTS = 8  # of more, only the first of each shape is resized alone
_CHANGES: tuple[Callable[[int], int], ...] = (
    lambda n: 2 * n, lambda n: n + 1, lambda n: n // 2, lambda n: n - 1, lambda _: 1,
)  # fmt: skip
_MOST_RANK = 5  # that the MAXIMUM kernel broadcasts


class LostResize(NamedTuple):
    """One that the original takes, and the new model does not."""

    input: str
    shape: Shape


class _Invoked:
    """A subgraph that an app invokes, in a model whose inputs have `shapes` before any resize."""

    def __init__(self, model: Model, index: int, shapes: Resize) -> None:
        self._model, self._index, self._shapes = model, index, shapes
        self._known: set[tuple[int, int]] | None = None
        # A size of 1 in place of -1 may not fit the model. Those nodes are not judged.
        self._known = {(each.subgraph, each.node.index) for each in self._walk({}).rejections}

    def resized(self, resize: Resize) -> ResizeCheck | None:
        """The shapes of all tensors, or None if a kernel would reject them."""
        walk = self._walk(resize)
        return None if walk.rejections else walk

    def _walk(self, resize: Resize) -> ResizeCheck:
        inputs = self._model.subgraphs[self._index].inputs
        shapes = {
            inputs[at]: shape for at, shape in {**self._shapes, **resize}.items() if inputs[at] != OPTIONAL
        }
        return ResizeCheck(self._model, self._index, shapes, self._known)


class Resizing:
    """Tries resizes on the shapes of a rewritten draft and of its source. Nothing runs."""

    def __init__(self, draft: Draft, frozen: Frozen) -> None:
        self._draft, self._frozen = draft, frozen
        self._places = _places(frozen.values)
        self._assumed = {**_believed_slices(draft), **draft.assumed_sizes}
        # For each subgraph, the resizes that would give other values.
        self._harmful = {graph: found for graph in draft.entry_graphs() if (found := self._harmful_in(graph))}

    @property
    def needs_guard(self) -> bool:
        return bool(self._harmful)

    def guard_in_line(self) -> list[DraftNode] | None:
        """Guards that delegates take. None, with nothing added, where no tensor suits them."""
        chosen = {graph: self._showing(graph, _movable_values(graph)) for graph in self._harmful}
        if None in chosen.values():
            return None
        guarded = [(graph, x) for graph, values in chosen.items() for x in values or ()]
        return [node for graph, x in guarded for node in _in_line(self._draft, graph, x)]

    def guard_beside(self, index_type: DType) -> list[DraftNode]:
        """Guards on the CPU, which read no elements."""
        added = []
        for graph in self._harmful:
            inputs = [value for value in graph.inputs if value]
            for x in self._showing(graph, inputs) or inputs:
                added += _beside(self._draft, graph, x, index_type)
        return added

    def lost(self) -> LostResize | None:
        """With the guards in place."""
        for graph in self._draft.entry_graphs() if self._assumed else ():
            new, old = self._entries(graph)
            harmful = [resize for resize, _ in self._harmful.get(graph, ())]
            for resize in _resizes(graph):
                if (resize in harmful or not new.resized(resize)) and old.resized(resize):
                    place, shape = next(iter(resize.items()))
                    return LostResize(_label(self._draft.source, graph, place), shape)
        return None

    def _entries(self, graph: Graph) -> tuple[_Invoked, _Invoked]:
        assert graph.origin is not None
        shapes = {place: value.shape for place, value in enumerate(graph.inputs) if value}
        new = _Invoked(self._frozen.model, self._draft.graphs.index(graph), shapes)
        return new, _Invoked(self._draft.source, graph.origin.index, shapes)

    def _harmful_in(self, graph: Graph) -> list[tuple[Resize, ResizeCheck]]:
        if not (assumed := self._assumed):
            return []
        kept = {self._places[value]: sizes for value, sizes in assumed.items() if value in self._places}
        in_source = {
            id(tensor): (each.index, tensor.index)
            for each in self._draft.source.subgraphs
            for tensor in each.tensors
        }
        gone = {
            in_source[id(value.origin)]: sizes
            for value, sizes in assumed.items()
            if value not in self._places and id(value.origin) in in_source
        }
        (new, old), found = self._entries(graph), []
        for resize in _resizes(graph):
            walk = new.resized(resize)
            if walk and (_departs(walk, kept) or (gone and _departs(old.resized(resize), gone))):
                found.append((resize, walk))
        return found

    def _showing(self, graph: Graph, candidates: Sequence[Value]) -> list[Value] | None:
        """The earliest candidates of which each harmful resize changes at least one."""
        chosen: list[Value] = []
        for _, walk in self._harmful[graph]:
            changed = (x for x in (*chosen, *candidates) if _is_changed(x, walk.shapes_of(*self._places[x])))
            if (value := next(changed, None)) is None:
                return None
            chosen += [] if value in chosen else [value]
        return chosen


def _places(values: Sequence[Sequence[Value]]) -> dict[Value, tuple[int, int]]:
    return {value: (graph, index) for graph, own in enumerate(values) for index, value in enumerate(own)}


def _label(model: Model, graph: Graph, place: int) -> str:
    assert graph.origin is not None
    wanted = graph.origin.index, graph.origin.inputs[place]
    return next(each.label for each in model_inputs(model) if (each.subgraph, each.tensor.index) == wanted)


def _believed_slices(draft: Draft) -> dict[Value, Shape]:
    """The SLICE kernel keeps a fixed shape that the file declares for its output, whatever its input."""
    results = (
        node.output for graph in draft.graphs for node in graph.nodes if node.op == Op.SLICE and node.results
    )
    return {
        x: x.shape for x in results if x.is_static and not (x.origin and x.origin.shape_signature == x.shape)
    }


def _departs(walk: ResizeCheck | None, assumed: Mapping[tuple[int, int], Shape]) -> bool:
    """A shape that cannot be told counts as another, and so does a resize that the original rejects."""
    return walk is None or any(
        shape is None or not fits_signature(shape, signature)
        for place, signature in assumed.items()
        for shape in walk.shapes_of(*place)
    )


def _is_changed(x: Value, shapes: Sequence[Sequence[int] | None]) -> bool:
    return bool(x.signature) and any(
        shape and not fits_signature(shape, x.signature or ()) for shape in shapes
    )


def _resizes(graph: Graph) -> Iterator[Resize]:
    """Other fixed sizes for the inputs: of all that share a size together, then of each alone."""
    inputs = {at: x for at, x in enumerate(graph.inputs) if x and x.signature and not x.is_constant}
    fixed = [
        (at, axis) for at, x in inputs.items() for axis, size in enumerate(x.signature or ()) if size > 0
    ]

    def size(place: tuple[int, int]) -> int:
        return inputs[place[0]].shape[place[1]]

    def resize(sizes: Mapping[tuple[int, int], int]) -> Resize:
        return {
            at: tuple(sizes.get((at, axis), old) for axis, old in enumerate(inputs[at].shape))
            for at, _ in sizes
        }

    firsts = {x.shape: at for at, x in reversed(inputs.items())}.values()
    alone = [place for place in fixed if len(inputs) <= _MOST_INPUTS or place[0] in firsts]
    alike = dict.fromkeys(tuple(p for p in fixed if (p[1], size(p)) == (one[1], size(one))) for one in alone)
    equal = (tuple(p for p in fixed if size(p) == size(one)) for one in alone)
    images = (((at, 1), (at, 2)) for at, axis in alone if axis == 1 and (at, 2) in fixed)
    for group in dict.fromkeys([*alike, *images, *equal, *((place,) for place in alone)]):
        for change in _CHANGES:
            if all(0 < change(size(place)) != size(place) for place in group):
                yield resize({place: change(size(place)) for place in group})
    # A RESHAPE does not notice these, since they keep the number of elements.
    for one, other in permutations(dict.fromkeys([*alike, *((place,) for place in alone)]), 2):
        if [at for at, _ in one] == [at for at, _ in other]:
            first, second = size(one[0]), size(other[0])
            if first < second:
                yield resize(dict.fromkeys(one, second) | dict.fromkeys(other, first))
            if factor := next((each for each in (2, 3, 5, 7) if second % each == 0), second * (second > 1)):
                yield resize(dict.fromkeys(one, first * factor) | dict.fromkeys(other, second // factor))


def _movable_values(graph: Graph) -> list[Value]:
    """The values that can carry a guard. Floats and 8-bit values come first, and low ranks before high."""
    values = [*filter(None, graph.inputs), *(value for node in graph.nodes for value in node.results)]
    usable = [
        x
        for x in values
        if x.uses and x.is_static and 0 < x.rank <= _MOST_RANK and x.elements and not x.is_variable
    ]
    usable.sort(key=lambda x: x.rank > RANK)
    integers = [x for x in usable if x.type == DType.INT32 and not x.is_quantized]
    return [x for x in usable if x.type == DType.FLOAT32 or scale_of(x)] + integers


def _in_line(draft: Draft, graph: Graph, x: Value) -> list[DraftNode]:
    """Compute x again, as 0·x + x or as max(min(x, 0), x).

    The RESHAPEs check the number of elements, and the broadcast each size.
    CONCATENATION would check the sizes too, but not in XNNPACK 2.18.
    """
    readers = list(x.uses)
    b = Builder(draft, graph, x.producer.next if x.producer else graph.nodes[0], f"{x.name}/size_guard")
    if x.is_float:
        same = b.maximum(b.minimum(b.copy(x), 0), x)
    else:
        zero = b.constant(0, x.type, Quantization((1.0,), (0,), 0, None, {}) if x.is_quantized else None)
        same = b.add(b.mul(b.copy(x), zero, like=x), x, like=x)
    checked = b.copy(same)
    for node in readers:
        graph.set_inputs(node, [checked if value is x else value for value in node.inputs])
    return b.added


def remove_guards(guards: Sequence[DraftNode]) -> None:
    """Take back what `guard_in_line` added."""
    for node in reversed(guards):
        assert node.graph is not None
        node.graph.replace_uses(node.output, node.operands[1 if node.op in (Op.ADD, Op.MAXIMUM) else 0])
        node.graph.remove(node)


def _beside(draft: Draft, graph: Graph, x: Value, index_type: DType) -> list[DraftNode]:
    if not x.signature:
        return []
    b = Builder(draft, graph, next(iter(graph.nodes), None), f"{x.name}/size_guard")
    excess = b.sub(b.op(Op.SHAPE, x, out_type=index_type), np.array(x.signature))
    is_fixed = np.array(x.signature) != -1
    b.require_zero(excess if is_fixed.all() else b.mul(excess, is_fixed), index_type)
    return b.added
