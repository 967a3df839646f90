"""Nodes that Vela merges or removes, so that their placement follows another node's."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.rule import Finding, Rule, finding
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node
from tflite_partition.graph.schema import Op

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
_VARIABLE_ACCESSES = ("ASSIGN_VARIABLE", "READ_VARIABLE")
# On the NPU these take their output's shape from the file, and read only their first input.
_IGNORE_SHAPE_OPERAND = (*_RESHAPES, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")

FOLLOWS_CONVOLUTION = ("follows-convolution", "The convolution that absorbs the node is on the NPU.")
FOLLOWS_VARIABLE = ("follows-variable", "Every node that uses the variable's handle is on the NPU.")


class DilatedConvolution(NamedTuple):
    """SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND, with at most a reshape on either side."""

    convolution: Node
    absorbed: tuple[Node, ...]  # from the SPACE_TO_BATCH_ND to the BATCH_TO_SPACE_ND

    @property
    def merged(self) -> Node:
        inputs = (self.absorbed[0].inputs[0], *self.convolution.inputs[1:])
        return replace(self.convolution, inputs=inputs, outputs=self.absorbed[-1].outputs)


def dilated_convolutions(scope: Scope) -> Iterator[DilatedConvolution]:
    for node in scope.nodes:
        if node.op == Op.SPACE_TO_BATCH_ND and (found := _starting_at(node, scope)):
            yield found


def _starting_at(first: Node, scope: Scope) -> DilatedConvolution | None:
    before, convolution = _past_reshape(first, scope)
    if convolution is None or convolution.op not in _CONVOLUTIONS or scope.input(first, 0) is None:
        return None
    after, last = _past_reshape(convolution, scope)
    if last is None or last.op != Op.BATCH_TO_SPACE_ND:
        return None
    is_activated = convolution.activation != "NONE"
    return None if is_activated else DilatedConvolution(convolution, (first, *before, *after, last))


def _past_reshape(node: Node, scope: Scope) -> tuple[list[Node], Node | None]:
    """The only reader of the node's output, past one reshape that only adds or drops axes of size 1."""
    reader = _only_reader(node, scope)
    if reader is None or reader.op not in _RESHAPES:
        return [], reader
    sides = (scope.input(reader, 0), scope.output(reader))
    squeezed = [tensor and [size for size in tensor.shape if size != 1] for tensor in sides]
    return [reader], _only_reader(reader, scope) if squeezed[0] == squeezed[1] else None


def _only_reader(node: Node, scope: Scope) -> Node | None:
    readers = scope.consumers.get(node.outputs[0], ()) if node.outputs else ()
    return readers[0] if len(readers) == 1 and readers[0].inputs[0] == node.outputs[0] else None


def _stands_alone(node: Node, scope: Scope) -> Found:
    first: Node | None = node
    for _ in range(5):  # the longest pattern
        if first is None or first.op == Op.SPACE_TO_BATCH_ND:
            break
        first = scope.producers.get(first.inputs[0] if first.inputs else OPTIONAL)
    found = _starting_at(first, scope) if first and first.op == Op.SPACE_TO_BATCH_ND else None
    return None if found and node in found.absorbed else "it is in no such sequence"


BESIDE_CONVOLUTION = Rule(
    "dilated-convolution",
    "The node begins or ends a sequence of SPACE_TO_BATCH_ND, a convolution without a fused activation, and "
    "BATCH_TO_SPACE_ND, which Vela merges into one dilated convolution.",
    _stands_alone,
)


def followers(scope: Scope, rejected: Collection[int]) -> dict[int, Finding]:
    """Nodes that no rule rejects, but that stay on the CPU with a node that one does."""
    reasons: dict[int, Finding] = {}
    for convolution, absorbed in dilated_convolutions(scope):
        if convolution.index in rejected:
            reason = finding(*FOLLOWS_CONVOLUTION, f"node {convolution.index} is not")
            reasons |= dict.fromkeys((absorbed[0].index, absorbed[-1].index), reason)
    for node in scope.nodes:
        if node.op == Op.VAR_HANDLE:
            users = [user for tensor in node.outputs for user in scope.consumers.get(tensor, ())]
            if left := [
                user for user in users if user.index in rejected or user.op not in _VARIABLE_ACCESSES
            ]:
                reasons[node.index] = finding(*FOLLOWS_VARIABLE, f"node {left[0].index} is not")
    return {index: reason for index, reason in reasons.items() if index not in rejected}


def shape_calculations(scope: Scope, on_npu: Collection[int]) -> set[int]:
    """Nodes that Vela removes, because they only compute shapes that nodes on the NPU ignore."""
    ignoring = {
        node.index
        for node in scope.nodes
        if node.op in _IGNORE_SHAPE_OPERAND
        and node.index in on_npu
        and any(tensor in scope.producers for tensor in node.inputs[1:])
    }
    return _needed(scope, set()) - _needed(scope, ignoring) if ignoring else set()


def _needed(scope: Scope, ignoring: Collection[int]) -> set[int]:
    """The nodes that lead to an output, to an earlier delegate's node, or to a node without outputs."""
    offered = {node.index for node in scope.nodes}
    kept = [node for node in scope.subgraph.nodes if node.index not in offered or not node.outputs]
    wanted = [*scope.subgraph.outputs, *(tensor for node in kept for tensor in node.inputs)]
    needed: set[int] = set()
    for tensor in wanted:
        node = scope.producers.get(tensor)
        if node and node.index not in needed:
            needed.add(node.index)
            wanted += node.inputs[:1] if node.index in ignoring else node.inputs
    return needed
