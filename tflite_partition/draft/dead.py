"""Dropping what no output depends on: nodes, values with their weights, and subgraphs."""

from collections.abc import Callable, Collection, Iterable

from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.schema import Op
from tflite_partition.ops.traits import RANDOM, WRITES_STATE

# In the name of a node's output, it marks a node that is there to fail on bad input. A file keeps names.
CHECK_MARK = "/input_check"


def is_check(node: DraftNode) -> bool:
    return node.op == Op.GATHER and any(CHECK_MARK in value.name for value in node.results)


def has_effect(node: DraftNode) -> bool:
    """It may do more than write its outputs. Nothing tells what a custom op does, so one always may."""
    return _reaches(node, _has_own_effect, set())


def _has_own_effect(node: DraftNode) -> bool:
    if node.op in RANDOM or node.op in WRITES_STATE or node.op == Op.CUSTOM or not node.outputs:
        return True
    if node.op == Op.LSTM and node.options.get("kernel_type") == "BASIC":  # its inputs hold its state
        return True
    return any(value is not None and value.is_variable for value in node.inputs + node.outputs)


def _is_kept(node: DraftNode) -> bool:
    return _has_own_effect(node) or is_check(node)


def _reaches(node: DraftNode, test: Callable[[DraftNode], bool], entered: set[Graph]) -> bool:
    """Whether the test holds for the node, or for one that it calls."""
    if test(node):
        return True
    called = [graph for graph in node.calls if graph not in entered]
    entered.update(called)
    return any(_reaches(inner, test, entered) for graph in called for inner in graph.nodes)


def remove_unread(graph: Graph, nodes: Iterable[DraftNode], kept: Collection[Value | None] = ()) -> None:
    """Remove those of `nodes` whose outputs nothing reads, then their producers likewise."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if node.graph is not graph or any(value.uses or value in kept for value in node.results):
            continue
        if not (_reaches(node, _is_kept, set()) or any(value in graph.outputs for value in node.results)):
            graph.remove(node)
            pending += [value.producer for value in node.operands if value.producer]


def remove_dead(draft: Draft) -> None:
    """A subgraph goes if nodes called it and no longer do. An app may invoke any other by its index."""
    named: dict[Graph, set[Value]] = {graph: set() for graph in draft.graphs}
    for signature in draft.signatures:
        named[signature.graph].update(value for _, value in signature.inputs + signature.outputs)
    for graph in draft.graphs:
        remove_unread(graph, graph.nodes, named[graph])
        _remove_unused_values(graph, named[graph])
    reached = dict.fromkeys([*draft.entry_graphs(), *_never_called(draft)])
    pending = list(reached)
    while pending:
        called = {graph: None for node in pending.pop().nodes for graph in node.calls if graph not in reached}
        reached |= called
        pending += called
    draft.graphs = [graph for graph in draft.graphs if graph in reached]


def _never_called(draft: Draft) -> list[Graph]:
    source = draft.source
    called = {index for each in source.subgraphs for node in each.nodes for index in called_subgraphs(node)}
    return [graph for graph in draft.graphs if graph.origin and graph.origin.index not in called]


def _remove_unused_values(graph: Graph, named: set[Value]) -> None:
    used = {*graph.inputs, *graph.outputs, *named}
    for node in graph.nodes:
        used.update(node.inputs, node.outputs, node.intermediates)
    used.update(
        [each for value in used if value and value.scale_values for each in value.scale_values.values()]
    )
    graph.listed = [value for value in graph.listed if value in used]
