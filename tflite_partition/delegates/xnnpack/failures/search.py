"""Finding the faults among the nodes that XNNPACK took. Every default report runs this."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.rule import RuleTable, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import FLOAT, MAX_RANK
from tflite_partition.delegates.xnnpack.experts import is_experts
from tflite_partition.delegates.xnnpack.failures import shapes, tensors, weighted
from tflite_partition.delegates.xnnpack.failures.fault import CONVERT_AGAIN, FaultBook, failure_of, fault
from tflite_partition.delegates.xnnpack.failures.shapes import COPY_FAULTS
from tflite_partition.delegates.xnnpack.failures.tensors import RANK, data_inputs, rank_fault
from tflite_partition.delegates.xnnpack.variables import first_values
from tflite_partition.delegates.xnnpack.weights import unpacked
from tflite_partition.graph.model import Node

_QUANTIZED = frozenset({"INT8", "UINT8", "INT4", "INT2"})
_CONSTANT_OUTPUT = fault(
    "constant-output",
    "outputs that are no constants",
    "XNNPack delegate failed to get external value shape",
    CONVERT_AGAIN,
)


def failures_in(offer: Offer, book: FaultBook) -> list[NodeFailure]:
    """For each node, the first fault that XNNPACK meets."""
    scope = offer.scope
    suspects = [node for node in scope.nodes if node.op in book.unclaimed]
    crashes = list(_of_nodes(suspects, scope, book.unclaimed)) if suspects else []
    found: dict[int, NodeFailure] = {}
    for failure in _of_taken(offer, book) if offer.made else ():
        found.setdefault(failure.node, failure)
    if found:
        late = _prepared_in_invoke(offer)
        found = {node: each._replace(in_invoke=node in late) for node, each in found.items()}
    return sorted([*found.values(), *crashes], key=lambda each: each.node)


def _of_taken(offer: Offer, book: FaultBook) -> Iterator[NodeFailure]:
    scope = offer.scope
    unpacking = {node.index for node in scope.cached(unpacked).values()}
    built = [node for node in offer.taken if node.index not in unpacking]
    traits: set[str | None] = {None}
    if not _QUANTIZED.isdisjoint({tensor.type for tensor in scope.tensors}):
        traits.add("quantized")
    yield from _of_tensors(built, scope, book)
    yield from _of_nodes(built, scope, book.of_node, traits)
    yield from _of_shapes(offer, built, book)


def _of_nodes(
    nodes: Sequence[Node], scope: Scope, table: RuleTable, traits: Collection[str | None] = (None,)
) -> Iterator[NodeFailure]:
    names = table.keys() & {node.name for node in nodes}
    possible = {name: [each for each in table[name] if each.only_if in traits] for name in names}
    for node in nodes:
        if node.name in possible:
            for rule in possible[node.name]:
                if (found := rule.check(node, scope)) is not None:
                    yield failure_of(rule, scope.subgraph.index, node, found)
                    break


def _of_tensors(nodes: Sequence[Node], scope: Scope, book: FaultBook) -> Iterator[NodeFailure]:
    unusual = {each.index for each in scope.tensors if each.type not in FLOAT or len(each.shape) > MAX_RANK}
    wrong = []
    for node in nodes if unusual else ():
        if (unusual.isdisjoint(node.inputs) and unusual.isdisjoint(node.outputs)) or is_experts(node):
            continue
        for index in unusual.intersection((*data_inputs(node), *node.outputs)):
            unusual.remove(index)  # only its first node is blamed
            if broken := book.of_tensor(scope.tensors[index], scope):
                wrong.append((node, scope.tensors[index], *broken))
    handles = {value.index: handle for handle, value in scope.cached(first_values).items()} if wrong else {}
    for node, tensor, found, why in sorted(wrong, key=lambda each: (each[2] is RANK, each[1].index)):
        if found is RANK:
            yield failure_of(rank_fault(node, scope), scope.subgraph.index, node, why)
        else:  # a variable's handle stands for its first value, and may be built before it
            handle = handles.get(tensor.index, tensor.index)
            blamed = scope.producers.get(handle, node) if handle != tensor.index else node
            cited = replace(tensor, index=min(handle, tensor.index))
            yield failure_of(found, scope.subgraph.index, blamed, why, cited)


def _of_shapes(offer: Offer, nodes: Sequence[Node], book: FaultBook) -> Iterator[NodeFailure]:
    scope, index = offer.scope, offer.scope.subgraph.index
    prepared = scope.facts.prepared(index)
    tensors = prepared.tensors
    sized = (
        [node for node in nodes if prepared.unsized.isdisjoint(node.inputs)] if prepared.unsized else nodes
    )
    shapes = {tensor.shape for tensor in tensors}
    macros = offer.made if max(map(len, shapes), default=0) > MAX_RANK else ()
    deep = {t for macro in macros for t in macro.inputs if len(tensors[t].shape) > MAX_RANK}
    fixed = {t for macro in offer.made for t in macro.outputs if tensors[t].is_constant}
    for node in sized if deep or fixed else ():
        for t in deep.intersection(data_inputs(node)):
            if book.of_input:
                yield failure_of(book.of_input, index, node, f"tensor {t} has rank {tensors[t].rank}")
        for t in fixed.intersection(node.outputs):
            yield failure_of(_CONSTANT_OUTPUT, index, node, f"tensor {t} is one")
    is_empty = any(0 in shape for shape in shapes)
    resized = Scope(scope.model, scope.plan, tensors, (), scope.facts)
    yield from _of_nodes(sized, resized, book.of_shapes, (None, "empty") if is_empty else (None,))


def _prepared_in_invoke(offer: Offer) -> Collection[int]:
    """Allocating stops at the first dynamic tensor, and leaves the later steps to the first invoke."""
    dynamic = {each.node for each in offer.scope.facts.prepared(offer.scope.subgraph.index).dynamic}
    late: set[int] = set()
    has_stopped = False
    for step in offer.after.steps:
        nodes = [step.index] if isinstance(step, Node) else step.nodes
        if has_stopped:
            late.update(nodes)
        if isinstance(step, Node) or step.delegate != "xnnpack":
            has_stopped = has_stopped or not dynamic.isdisjoint(nodes)
    return late


# The faults of today's XNNPACK.


FAULTS = FaultBook(
    tensors.CRASHES,
    tensors.tensor_fault,
    merged(COPY_FAULTS, weighted.CONVOLUTIONS, weighted.MATRICES, weighted.ATTENTION),
    tensors.RANK._replace(log="XNNPack delegate failed to reshape external value"),
    shapes.SHAPE_FAULTS,
)
