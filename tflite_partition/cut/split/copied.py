"""The nodes that are copied into each part that needs them, because their results must not be passed on.

A kernel treats a constant, or a value known at Prepare time, differently from an input. Handles and
initialisers work only inside the interpreter that runs them.
"""

from collections.abc import Sequence

from tflite_partition.facts.constants import Constants
from tflite_partition.facts.ordering import overwritten_tensors
from tflite_partition.facts.state import State, StateUses, Use
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import Model, Node, Subgraph
from tflite_partition.graph.schema import Op
from tflite_partition.ops.traits import NAMES_RESOURCE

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
