"""Loops of a fixed count, written out turn by turn."""

from collections.abc import Iterator, Sequence

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect, remove_unread
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.replace import fitted, replace
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixes.rule import PIN_FLAG, ROUNDING, Skip, draft_pass
from tflite_partition.transforms.fixes.shapes.folder import Folder, take_back
from tflite_partition.transforms.fixes.shapes.rows import flattened, plain_rows

MOST_TURNS = 1024
MOST_NODES = 30_000  # that all the loops of a model may add


@draft_pass(
    "unroll",
    "A loop of a fixed count is written out, with slices and one concatenation for its sequences.",
    error=ROUNDING,
    opt_in="unroll",
)
def unroll(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
    for graph in editable_graphs(draft):
        if not any(node.op == "WHILE" for node in graph.nodes):
            continue
        room = MOST_NODES + sum(len(each.nodes) for each in draft.source.subgraphs)
        room -= sum(len(each.nodes) for each in draft.graphs)
        folder, has_changed = Folder(draft, rounds=True, more=[plain_rows], grows=True), False
        for node in graph.nodes:
            if node.graph and node.op == "WHILE" and node.results:
                output, loop = node.output, Loop(node, folder)
                if skip := loop.unroll(room):
                    yield node, skip
                else:
                    room, has_changed = room - loop.added, True
                    yield output
            elif node.graph and has_changed:  # the next loop's count may follow from the last one's sizes
                folder.visit(graph, node)
            elif node.graph:
                folder.infer(node)


class Loop:
    def __init__(self, node: DraftNode, folder: Folder) -> None:
        assert node.graph is not None
        self._node, self._folder, self._graph = node, folder, node.graph
        self._build = Builder(folder.draft, node.graph, node, node.output.name)
        self._arguments = [folder.known(value) or value for value in node.operands]
        self._constants: dict[Value, Value] = {}
        self._done: dict[object, Sequence[Value]] = {}  # what does not change between turns is computed once

    @property
    def added(self) -> int:
        return sum(node.graph is not None for node in self._build.added)

    def turns(self) -> int | Skip:
        """Runs only what the condition depends on, and leaves the graph as it was."""
        if skip := self._unfit():
            return skip
        condition, body = self._node.calls
        nodes, variables = _deciding(condition, body), self._arguments
        try:
            for turn in range(MOST_TURNS + 1):
                goes_on = self._run(condition, condition.nodes, variables, turn)[0].array
                if goes_on is None or goes_on.size != 1:
                    is_open = any(-1 in (v.signature or ()) for v in self._folder.draft.graphs[0].inputs if v)
                    return Skip("its count is not known before it runs", PIN_FLAG if is_open else None)
                if not goes_on.item():
                    return turn
                variables = self._run(body, nodes, variables, turn)
                if len(self._build.added) > MOST_NODES:
                    break
            return Skip(f"it turns too often to be unrolled (the limit is {MOST_TURNS:,})")
        finally:
            take_back(self._build)
            self._done.clear()

    def unroll(self, room: int) -> Skip | None:
        if isinstance(turns := self.turns(), Skip):
            return turns
        body, variables = self._node.calls[1], self._arguments
        nodes = body.nodes
        if turns * len(nodes) > room:
            return Skip(f"its {turns} turns would bring the added nodes above {MOST_NODES:,}")
        for turn in range(turns):
            variables = self._run(body, nodes, variables, turn)
        variables = [flattened(self._build, value) for value in variables]
        named = self._folder.named
        pairs = zip(self._node.results, variables, strict=True)
        try:
            replacement = fitted(
                {old: new for old, new in pairs if old.uses or old in named}, self._build, named
            )
        except CannotBuild as error:
            take_back(self._build)
            return Skip(str(error))
        self._folder.draft.assume_sizes(self._folder.sized_by(self._node.operands))
        replace(self._graph, replacement, [node for node in self._build.added if node.graph], named)
        remove_unread(self._graph, [self._node], named)
        for node in self._build.added:  # the loop's own outputs took over, with their vaguer sizes
            if node.graph:
                self._folder.infer(node)
        return None

    def _unfit(self) -> Skip | None:
        node = self._node
        sides = [node.outputs, *(graph.inputs for graph in node.calls), *(g.outputs for g in node.calls[1:])]
        if len(node.calls) != 2 or any(len(side) != len(node.operands) or None in side for side in sides):
            return Skip("its subgraphs do not fit its operands")
        if len(node.calls[0].outputs) != 1 or None in node.calls[0].outputs:
            return Skip("its subgraphs do not fit its operands")
        if has_effect(node) or any(graph.control_edges for graph in node.calls):
            return Skip("it has state, random numbers or custom ops, which a copy would not share")
        return None

    def _run(
        self, graph: Graph, nodes: Sequence[DraftNode], arguments: Sequence[Value], turn: int
    ) -> list[Value]:
        values = {own: given for own, given in zip(graph.inputs, arguments, strict=True) if own}
        for node in nodes:
            for value in node.operands:
                if value not in values:
                    values[value] = self._constant(value)
            key = (node, *(values[value] for value in node.operands))
            if key not in self._done:
                self._done[key] = self._copied(node, values, turn)
            values.update(zip(node.results, self._done[key], strict=True))
        return [values.get(value) or self._constant(value) for value in graph.outputs if value]

    def _constant(self, value: Value) -> Value:
        if value not in self._constants:
            copied = self._constants[value] = value.copy()
            if value.scale_values:
                copied.scale_values = {
                    field: self._constant(each) for field, each in value.scale_values.items()
                }
        return self._constants[value]

    def _copied(self, node: DraftNode, values: dict[Value, Value], turn: int) -> Sequence[Value]:
        for value in filter(None, node.outputs + node.intermediates):
            values[value] = value.copy()
            values[value].name = f"{value.name}/turn_{turn}"
            if value in self._folder.decisive:
                self._folder.decisive.add(values[value])
        copy = self._build.insert(node.copy(values))
        self._folder.infer(copy)
        mark = len(self._build.added)
        if (found := self._folder.simplified(copy, self._build)) is None:
            return copy.results
        self._graph.remove(copy)
        for each in self._build.added[mark:]:
            self._folder.infer(each)
        return found


def _deciding(condition: Graph, body: Graph) -> list[DraftNode]:
    """The body's nodes on which the condition depends, in this turn or a later one."""
    returned = dict(zip(body.inputs, body.outputs, strict=True))
    pending = [
        body.outputs[place] for place, value in enumerate(condition.inputs) if _is_read(value, condition)
    ]
    seen: set[Value | None] = set()
    while pending:
        if (value := pending.pop()) is not None and value not in seen:
            seen.add(value)
            pending += value.producer.operands if value.producer else [returned.get(value)]
    return [node for node in body.nodes if not seen.isdisjoint(node.results)]


def _is_read(value: Value | None, graph: Graph) -> bool:
    return value is not None and (bool(value.uses) or value in graph.outputs)
