"""One subgraph's nodes in execution order: where they can be cut, and what each stretch then holds."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tflite_partition.cut.submodel.section import HANDLE_TYPES
from tflite_partition.facts.constants import Constants
from tflite_partition.facts.ordering import overwritten_tensors
from tflite_partition.facts.prepare import PreparedSubgraph
from tflite_partition.facts.state import State, StateUses, Use
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.traits import NAMES_RESOURCE


class Span(NamedTuple):
    """Positions in `CuttableGraph.placed`, both included."""

    first: int
    last: int


class Tie(NamedTuple):
    """No cut may fall inside the span."""

    span: Span
    why: str


class Stretch(NamedTuple):
    nodes: tuple[int, ...]  # in execution order
    placed: tuple[int, ...]  # those that no other stretch has
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class CuttableGraph:
    """A `copied` node goes into every stretch that needs it. Each other node has one place."""

    def __init__(
        self,
        subgraph: Subgraph,
        order: Sequence[int],
        copied: Collection[int],
        uses: Sequence[Use],
        prepared: PreparedSubgraph,
    ) -> None:
        self.subgraph, self.prepared, self._uses = subgraph, prepared, uses
        self._rank = {index: rank for rank, index in enumerate(order)}
        nodes = [subgraph.nodes[index] for index in order]
        self.placed = [node for node in nodes if node.index not in copied]
        self._copied = [node for node in nodes if node.index in copied]
        self._copied_by_output = {t: node for node in self._copied for t in node.outputs if t != OPTIONAL}
        self._initialisers = [node for node in self._copied if node.op == Op.CALL_ONCE]
        self._initialised = frozenset().union(*(uses[node.index].states for node in self._initialisers))
        self._last = max(len(self.placed) - 1, 0)
        self._writes = _spans((t, at) for at, node in enumerate(self.placed) for t in node.outputs)
        self._reads = self._read_spans()
        self._graph_inputs = {tensor: place for place, tensor in enumerate(subgraph.inputs)}
        self._graph_outputs = {tensor: place for place, tensor in enumerate(subgraph.outputs)}

    def _unwritten_outputs(self) -> list[int]:
        """Constants, inputs and results of copied nodes that are outputs: the last stretch gives them."""
        return [t for t in self.subgraph.outputs if t != OPTIONAL and t not in self._writes]

    def _read_spans(self) -> dict[int, Span]:
        """A copied node reads its inputs wherever its own results are read."""
        reads = _spans((t, at) for at, node in enumerate(self.placed) for t in node.inputs)
        for tensor in self._unwritten_outputs():
            _widen(reads, tensor, Span(self._last, self._last))
        for node in reversed(self._copied):
            for span in [reads[tensor] for tensor in node.outputs if tensor in reads]:
                for tensor in node.inputs:
                    _widen(reads, tensor, span)
        return reads

    def lifetimes(self) -> Iterator[tuple[int, Span]]:
        """Each tensor that would have to be handed over a cut inside its span."""
        for tensor in self._graph_inputs.keys() - self._writes.keys():
            if tensor in self._reads:
                yield tensor, Span(0, self._reads[tensor].last)
        for tensor, written in self._writes.items():
            read = self._last if tensor in self._graph_outputs else self._reads.get(tensor, written).last
            yield tensor, Span(written.first, read)

    def ties(self) -> list[Tie]:
        ties = [*self._state_ties(), *self._tensor_ties()]
        return [tie for tie in ties if tie.span.first < tie.span.last]

    def _state_ties(self) -> Iterator[Tie]:
        users: dict[State, Span] = {}
        for at, node in enumerate(self.placed):
            for state in self._uses[node.index].states:
                users[state] = Span(users[state].first if state in users else at, at)
        for state in sorted(users, key=str):
            yield Tie(users[state], f"they share {state.label}")

    def _tensor_ties(self) -> Iterator[Tie]:
        resized = self._resized_by_data()
        for tensor in sorted(self._writes.keys() | self._reads.keys()):
            spans = [each[tensor] for each in (self._writes, self._reads) if tensor in each]
            if why := self._why_bound(tensor, resized):
                yield Tie(
                    Span(min(s.first for s in spans), max(s.last for s in spans)), f"tensor {tensor} {why}"
                )

    def _why_bound(self, index: int, resized: Collection[int]) -> str | None:
        tensor, written, read = self.subgraph.tensors[index], self._writes.get(index), self._reads.get(index)
        if tensor.is_variable:
            return "is a variable"
        if written is None:
            return None
        if tensor.type in HANDLE_TYPES:
            return f"is a {tensor.type.lower()}, which cannot leave its interpreter"
        if written.first != written.last or index in self._graph_inputs:
            return "gets a value more than once"
        if read and read.first < written.first:
            return "is read before it is written"
        if index in resized:
            return "changes its size, and resizing an input would reset the variable tensors"
        return None

    def _resized_by_data(self) -> set[int]:
        """The tensors that would make a stretch allocate again, where that loses state."""
        nodes, tensors = self.subgraph.nodes, self.subgraph.tensors
        if not any(tensor.is_variable for tensor in tensors):
            return set()
        resized = {each.tensor for each in self.prepared.dynamic if nodes[each.node].op != Op.CUSTOM}
        for node in self.placed:
            if not resized.isdisjoint(node.inputs):
                resized.update(node.outputs)
        return resized | {tensor.index for tensor in tensors if tensor.type == DType.STRING}

    def stretches(self, cuts: Sequence[int]) -> list[Stretch]:
        """Cut before each of these ascending positions."""
        bounds = zip((0, *cuts), (*cuts, len(self.placed)), strict=True)
        return [self._stretch(start, stop) for start, stop in bounds]

    def _stretch(self, start: int, stop: int) -> Stretch:
        placed = self.placed[start:stop]
        passed_on = self._unwritten_outputs() if stop == len(self.placed) else []
        nodes = placed + self._copies_for(placed, passed_on)
        read = {*passed_on, *(tensor for node in nodes for tensor in node.inputs)} - {OPTIONAL}
        written = {tensor for node in placed for tensor in node.outputs} - {OPTIONAL}
        inputs = [
            t
            for t in read
            if t in self._graph_inputs or (t in self._writes and self._writes[t].first < start)
        ]
        outputs = {
            t
            for t in written
            if t in self._graph_outputs or (t in self._reads and self._reads[t].last >= stop)
        }
        return Stretch(
            tuple(sorted((node.index for node in nodes), key=self._rank.__getitem__)),
            tuple(node.index for node in placed),
            _in_order(inputs, self._graph_inputs),
            _in_order(outputs.union(passed_on), self._graph_outputs),
        )

    def _copies_for(self, placed: Sequence[Node], passed_on: Iterable[int]) -> list[Node]:
        copies: dict[int, Node] = {}
        pending = [*passed_on, *(tensor for node in placed for tensor in node.inputs)]
        while pending:
            node = self._copied_by_output.get(pending.pop())
            if node and node.index not in copies:
                copies[node.index] = node
                pending += node.inputs
        is_initialised = any(self._uses[node.index].states & self._initialised for node in placed)
        return [*copies.values(), *(self._initialisers if is_initialised else ())]


def free_positions(flow: CuttableGraph, ties: Iterable[Tie]) -> list[int]:
    """The positions before which the flow may be cut."""
    ends = [0] * len(flow.placed)
    for tie in ties:
        ends[tie.span.first] = max(ends[tie.span.first], tie.span.last)
    free, tied_until = [], 0
    for position, end in enumerate(ends):
        if position > tied_until:
            free.append(position)
        tied_until = max(tied_until, end)
    return free


def _in_order(tensors: Iterable[int], places: Mapping[int, int]) -> tuple[int, ...]:
    """The original's own inputs or outputs in their order, then the others."""
    return tuple(sorted(tensors, key=lambda tensor: places.get(tensor, len(places) + tensor)))


def _spans(touches: Iterable[tuple[int, int]]) -> dict[int, Span]:
    spans: dict[int, Span] = {}
    for tensor, at in touches:
        _widen(spans, tensor, Span(at, at))
    return spans


def _widen(spans: dict[int, Span], tensor: int, span: Span) -> None:
    if tensor != OPTIONAL:
        known = spans.get(tensor, span)
        spans[tensor] = Span(min(known.first, span.first), max(known.last, span.last))


# The nodes that are copied into each part that needs them, because their results must not be passed on.
#
# A kernel treats a constant, or a value known at Prepare time, differently from an input. Handles and
# initialisers work only inside the interpreter that runs them.


MAX_COPIED = 64  # nodes behind one value that Prepare computes


def repeatable_nodes(subgraph: Subgraph, uses: Sequence[Use]) -> set[int]:
    """Unpacked weights, values that Prepare computes, and handles."""
    overwritten = overwritten_tensors(subgraph)
    constants = Constants(subgraph.tensors, subgraph.nodes, overwritten=overwritten)
    folded = {node.index for node in constants.foldable.values()}
    handles = {
        n.index for n in subgraph.nodes if n.op in NAMES_RESOURCE and overwritten.isdisjoint(n.outputs)
    }
    candidates = {index for index in constants.unpackers.keys() | folded | handles if not uses[index].states}
    return candidates - _too_long(subgraph, folded & candidates)


def _too_long(subgraph: Subgraph, folded: set[int]) -> set[int]:
    """Those that follow from too many others. Copies of a long chain would add up to its square."""
    sources: dict[int, frozenset[int] | None] = {}  # by tensor, the nodes behind it; None for too many
    found = set()
    for node in (subgraph.nodes[index] for index in sorted(folded)):
        before = [sources[tensor] for tensor in node.inputs if tensor in sources]
        own = frozenset([node.index]).union(*filter(None, before))
        if None in before or len(own) > MAX_COPIED:
            found.add(node.index)
        sources.update(dict.fromkeys(node.outputs, None if node.index in found else own))
    return found


def repeatable_initialisers(model: Model, entries: Sequence[int], state: StateUses) -> dict[int, set[int]]:
    """The CALL_ONCE nodes of each entry subgraph, unless some state could be used before they have run."""
    leading = {
        entry: _leading_initialisers(model.subgraphs[entry], state.of_nodes(entry)) for entry in entries
    }
    callees = {
        entry: {c for node in nodes for c in called_subgraphs(node)} for entry, nodes in leading.items()
    }
    fillers: dict[State, set[int]] = {}
    for callee in set().union(*callees.values()):
        for each in state.of_call(callee).states:
            fillers.setdefault(each, set()).add(callee)
    if any(not fillers.get(each, set()) <= callees[e] for e in entries for each in state.of_call(e).states):
        return {entry: set() for entry in entries}
    return {entry: {node.index for node in nodes} for entry, nodes in leading.items()}


def _leading_initialisers(subgraph: Subgraph, uses: Sequence[Use]) -> list[Node]:
    found = []
    used: set[State] = set()
    for node, use in zip(subgraph.nodes, uses, strict=True):
        if node.op != Op.CALL_ONCE:
            used |= use.states
        elif use.states and used.isdisjoint(use.states):
            found.append(node)
    return found
