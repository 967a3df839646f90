"""Which nodes use which state: values that outlast an invoke, and that no tensor's edge shows."""

from typing import NamedTuple

from tflite_partition.graph.dataflow import called_subgraphs, reachable_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.traits import NAMES_RESOURCE, RANDOM, READS_STATE, WRITES_STATE


class State(NamedTuple):
    label: str  # "the variable 'dense/bias'"
    scope: str | int = ""  # what else tells it from others: a container, or a subgraph


# Custom ops keep resources of their own, under names that the file does not show.
_OPAQUE = State("resources of custom ops")


class Use(NamedTuple):
    states: frozenset[State]
    writes: bool


_NO_USE = Use(frozenset(), False)


class StateUses:
    """Works out each subgraph when it is first asked for."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._direct: dict[int, list[Use]] = {}
        self._entered: set[int] = set()
        self._of_calls: dict[int, Use] = {}
        self._of_nodes: dict[int, list[Use]] = {}

    def of_nodes(self, subgraph: int) -> list[Use]:
        """For each node, what it uses itself and through the subgraphs that it calls."""
        if subgraph not in self._of_nodes:
            uses = list(self._direct_uses(subgraph))
            for node in self._model.subgraphs[subgraph].nodes:
                if called := called_subgraphs(node):
                    uses[node.index] = _joined([uses[node.index], *map(self.of_call, called)])
            self._of_nodes[subgraph] = uses
        return self._of_nodes[subgraph]

    def of_call(self, subgraph: int) -> Use:
        """All that running the subgraph uses, but for the resources that it gets as arguments."""
        pending = [] if subgraph in self._entered else [subgraph]
        while pending:  # from the innermost call outward, so that each is looked at once
            if (index := pending[-1]) not in self._entered:
                self._entered.add(index)
                called = (
                    each for node in self._model.subgraphs[index].nodes for each in called_subgraphs(node)
                )
                pending += [each for each in called if each not in self._entered]
            elif pending.pop() not in self._of_calls:
                self._of_calls[index] = _joined(self.of_nodes(index))
        if subgraph in self._of_calls:
            return self._of_calls[subgraph]
        reached = reachable_subgraphs(self._model, subgraph)  # it calls itself
        return _joined([use for each in reached for use in self._direct_uses(each)])

    def _direct_uses(self, subgraph: int) -> list[Use]:
        if subgraph not in self._direct:
            self._direct[subgraph] = _direct_uses(self._model.subgraphs[subgraph])
        return self._direct[subgraph]


def _joined(uses: list[Use]) -> Use:
    return Use(frozenset().union(*(use.states for use in uses)), any(use.writes for use in uses))


def _direct_uses(subgraph: Subgraph) -> list[Use]:
    variables = {tensor.index for tensor in subgraph.tensors if tensor.is_variable}
    resources = {tensor.index for tensor in subgraph.tensors if tensor.type == DType.RESOURCE}
    named_by: dict[int, frozenset[State]] = {}
    uses = []
    for node in subgraph.nodes:
        named = frozenset().union(*(named_by[tensor] for tensor in node.inputs if tensor in named_by))
        if node.op in NAMES_RESOURCE:
            named = frozenset({_resource_of(node)})
        elif _uses_opaque_resource(node, resources):
            named |= {_OPAQUE}
        named_by.update((tensor, named) for tensor in node.outputs if tensor in resources)

        own = {
            State(f"variable tensor {t}", subgraph.index)
            for t in node.inputs + node.outputs
            if t in variables
        }
        if node.op in RANDOM:
            own.add(State(f"the random generator of node {node.index}", subgraph.index))
        writes = (
            bool(own)
            or node.op in WRITES_STATE
            or (node.op == Op.CUSTOM and bool(named) and not node.outputs)
        )
        is_idle = node.op in NAMES_RESOURCE or not (named or writes)
        uses.append(_NO_USE if is_idle else Use(named | own, writes))
    return uses


def _resource_of(handle: Node) -> State:
    options = handle.options
    if handle.op == Op.HASHTABLE:
        return State(f"hash table {options.get('table_id', 0)}")
    return State(f"the variable {options.get('shared_name') or ''!r}", options.get("container") or "")


def _uses_opaque_resource(node: Node, resources: set[int]) -> bool:
    if node.op == Op.CUSTOM:
        return not resources.isdisjoint(node.inputs + node.outputs)
    # Old converters numbered variables with plain integers.
    return node.op in READS_STATE | WRITES_STATE and (node.inputs or (OPTIONAL,))[0] not in resources
