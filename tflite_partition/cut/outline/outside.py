"""Delegated nodes that must stay in the parent subgraph, each with the reason."""

from collections.abc import Collection, Iterator, Sequence

from tflite_partition.delegates.custom_ops import may_keep_state
from tflite_partition.facts.constants import Constants
from tflite_partition.facts.prepare import DynamicTensor, PreparedSubgraph
from tflite_partition.facts.state import State, StateUses
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.inference import may_be_dynamic
from tflite_partition.ops.traits import LINEAR, RANDOM, RUNS_BODY

# Each completes "... stay outside, because ".
ORDERED = "a tensor there is written twice, or read before it is written"
RESEEDS = "a random generator in a body starts again at every invoke"
CUSTOM_STATE = "a custom op may keep state, which it could lose in a body at every invoke"
OLD_LSTM = "the basic LSTM kernel keeps its state in its input tensors"
ROW_SUMS = "a hybrid kernel keeps the sums of its first weights, and in a body it would not"
STATEFUL_CALL = "a subgraph that keeps state is called there"
RESOURCE = "all ops on one resource must be on one side"
FUSED = "XNNPACK fuses a pair of nodes there, and would round otherwise if they were parted"
MISTYPED = "an output there does not have the type that it declares"
EMPTY_OUTPUT = "a model output that may be empty cannot be read from a composite"
TURNS_DYNAMIC = "resizing makes an output there dynamic, and a body's other outputs would overwrite memory"
FIXED_ADDRESS = "a compiled Ethos-U program uses the addresses of tensors there"
UNKNOWN_FIELD = "a field there is newer than this tool's schema, and would be lost"
KNOWN = "a value computed at Prepare time cannot come out of a body"
WEIGHTS = "weights are unpacked where they are read"


def inspected_subgraphs(model: Model) -> set[int]:
    nodes = (node for subgraph in model.subgraphs for node in subgraph.nodes)
    return {called for node in nodes if node.op not in RUNS_BODY for called in called_subgraphs(node)}


def never_inside(
    subgraph: Subgraph, state: StateUses, overwritten: set[int], planned: Collection[int]
) -> Iterator[tuple[int, str]]:
    """The nodes that no body may hold."""
    compiled = {t for node in subgraph.nodes if node.name == "ethos-u" for t in node.inputs + node.outputs}
    pinned = compiled.intersection(planned)
    for node in subgraph.nodes:
        if not overwritten.isdisjoint(node.inputs + node.outputs):
            yield node.index, ORDERED
        elif not pinned.isdisjoint(node.inputs + node.outputs):
            yield node.index, FIXED_ADDRESS
        elif node.op in RANDOM:
            yield node.index, RESEEDS
        elif node.op == Op.LSTM and node.options.get("kernel_type") == "BASIC":
            yield node.index, OLD_LSTM
        elif node.op in LINEAR and _has_changing_hybrid_weights(node, subgraph):
            yield node.index, ROW_SUMS
        elif node.op == Op.CALL_ONCE or any(state.of_call(each).states for each in called_subgraphs(node)):
            yield node.index, STATEFUL_CALL


def with_custom_state(subgraph: Subgraph, stateful_subgraphs: Collection[int]) -> Iterator[int]:
    """The nodes that are, or call, a custom op which may keep state."""
    for node in subgraph.nodes:
        if may_keep_state(node) or any(index in stateful_subgraphs for index in called_subgraphs(node)):
            yield node.index


def _has_changing_hybrid_weights(node: Node, subgraph: Subgraph) -> bool:
    operands = [subgraph.tensors[tensor] for tensor in node.inputs[:2] if tensor != OPTIONAL]
    return [each.type for each in operands] == [DType.FLOAT32, DType.INT8] and not operands[1].is_constant


def mistyped(subgraph: Subgraph, prepared: PreparedSubgraph) -> Iterator[int]:
    """Some kernels set their output's type, and a composite passes on only the declared one."""
    pairs = zip(subgraph.tensors, prepared.tensors, strict=True)
    changed = {declared.index for declared, actual in pairs if declared.type != actual.type}
    return (node.index for node in subgraph.nodes if not changed.isdisjoint(node.outputs))


def empty_output_writers(
    subgraph: Subgraph,
    subsets: Sequence[Sequence[int]],
    constants: Constants,
    dynamic: Sequence[DynamicTensor],
) -> Iterator[int]:
    """One dynamic tensor in a body makes all its outputs dynamic, and an empty one cannot then be read."""
    origins = {each.node for each in dynamic} | {
        node.index for node in subgraph.nodes if node.op == Op.CUSTOM
    }
    sized_by_data = {each.tensor for each in dynamic}
    for node in subgraph.nodes:
        if not sized_by_data.isdisjoint(node.inputs):
            sized_by_data.update(node.outputs)
    may_be_empty = {
        output
        for output in subgraph.outputs
        if output != OPTIONAL and (output in sized_by_data or 0 in subgraph.tensors[output].shape)
    }
    for subset in subsets if may_be_empty else ():
        nodes = [subgraph.nodes[index] for index in subset]
        if not origins.isdisjoint(subset) or _reads_known_argument(nodes, constants):
            # The output of an origin is dynamic in the original too.
            writers = (node.index for node in nodes if not may_be_empty.isdisjoint(node.outputs))
            yield from (writer for writer in writers if writer not in origins)


def _reads_known_argument(nodes: Sequence[Node], constants: Constants) -> bool:
    """As an argument the value is no longer known, which can make its reader's output dynamic."""
    written = {tensor for node in nodes for tensor in node.outputs}
    read = {tensor for node in nodes if may_be_dynamic(node) for tensor in node.inputs}
    return not constants.foldable.keys().isdisjoint(read - written)


def turning_dynamic(
    subgraph: Subgraph, subsets: Sequence[Sequence[int]], flex_subgraphs: Collection[int]
) -> Iterator[int]:
    """A static body writes into its parent's memory, and goes on writing there once it has turned dynamic.

    So a node whose outputs may turn dynamic shares a body only with those that would do so with it.
    """
    for subset in subsets:
        nodes = [subgraph.nodes[index] for index in subset]
        if len(nodes) > 1 and not all(node.is_flex for node in nodes):
            yield from (node.index for node in nodes if _may_turn_dynamic(node, subgraph, flex_subgraphs))


def _may_turn_dynamic(node: Node, subgraph: Subgraph, flex_subgraphs: Collection[int]) -> bool:
    if node.is_flex or any(index in flex_subgraphs for index in called_subgraphs(node)):
        return True
    return node.op in (Op.IF, Op.WHILE) and any(
        -1 in subgraph.tensors[tensor].shape_signature for tensor in node.inputs if tensor != OPTIONAL
    )


def resource_groups(subgraph: Subgraph, state: StateUses) -> list[set[int]]:
    """The nodes on each resource and on each handle. -1 stands for the caller, if it sees a handle."""
    handles = {tensor.index for tensor in subgraph.tensors if tensor.type == DType.RESOURCE}
    groups: dict[int | State, set[int]] = {}
    for node, use in zip(subgraph.nodes, state.of_nodes(subgraph.index), strict=True):
        touched = handles.intersection(node.inputs + node.outputs)
        is_indirect = node.op in (Op.READ_VARIABLE, Op.ASSIGN_VARIABLE) or called_subgraphs(node)
        if touched or (is_indirect and node.op != Op.CALL_ONCE):
            for key in touched | use.states:
                groups.setdefault(key, set()).add(node.index)
    if not handles.isdisjoint(subgraph.inputs + subgraph.outputs):  # it may name any of the resources
        return [{-1}.union(*groups.values())]
    return list(groups.values())
