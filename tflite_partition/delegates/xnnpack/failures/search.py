"""Finding the faults among the nodes that XNNPACK took. Every default report runs this."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import MAX_RANK
from tflite_partition.delegates.xnnpack.experts import is_experts
from tflite_partition.delegates.xnnpack.failures.fault import CONVERT_AGAIN, Fault, FaultBook, FaultTable
from tflite_partition.delegates.xnnpack.failures.tensors import RANK, data_inputs
from tflite_partition.delegates.xnnpack.variables import first_values
from tflite_partition.delegates.xnnpack.weights import unpacked
from tflite_partition.graph.model import Node

_CONSTANT_OUTPUT = Fault(
    "constant-output",
    "outputs that are no constants",
    "XNNPack delegate failed to get external value shape",
    CONVERT_AGAIN,
)


def failures_in(offer: Offer, book: FaultBook) -> list[NodeFailure]:
    """For each node, the first fault that XNNPACK meets."""
    scope = offer.scope
    unpacking = {node.index for node in scope.cached(unpacked).values()}
    built = [node for node in offer.taken if node.index not in unpacking and not is_experts(node)]
    suspects = [node for node in scope.nodes if node.op in book.unclaimed]
    crashes = {each.node: each for each in _of_nodes(suspects, scope, book.unclaimed)}
    found: dict[int, NodeFailure] = {}
    for failure in _of_tensors(built, scope, book):
        found.setdefault(failure.node, failure)
    sound = (node for node in built if node.index not in found)
    found.update({each.node: each for each in _of_nodes(sound, scope, book.of_node)})
    for failure in _of_shapes(offer, built, book) if built else ():
        found.setdefault(failure.node, failure)
    if found:
        late = _prepared_in_invoke(offer)
        found = {node: each._replace(in_invoke=node in late) for node, each in found.items()}
    return [failure for _, failure in sorted((found | crashes).items())]


def _of_nodes(nodes: Iterable[Node], scope: Scope, table: FaultTable) -> Iterator[NodeFailure]:
    for node in nodes:
        for fault, check in table.get(node.name, ()):
            if (found := check(node, scope)) is not None:
                yield fault.failure(scope.subgraph.index, node, found)
                break


def _of_tensors(nodes: Sequence[Node], scope: Scope, book: FaultBook) -> Iterator[NodeFailure]:
    unusual = {each.index for each in scope.tensors if each.type != "FLOAT32" or len(each.shape) > MAX_RANK}
    held = ((node, index) for node in nodes for index in (*data_inputs(node), *node.outputs))
    wrong = []
    for node, index in held if unusual else ():
        if index in unusual:
            unusual.remove(index)  # only its first node is blamed
            if fault := book.of_tensor(scope.tensors[index], scope):
                wrong.append((node, scope.tensors[index], *fault))
    if not wrong:
        return
    # The log cites a variable's handle, if that comes first.
    cited = {value.index: min(handle, value.index) for handle, value in scope.cached(first_values).items()}
    for node, tensor, found, why in sorted(wrong, key=lambda each: (each[2] is RANK, each[1].index)):
        named = tensor._replace(index=cited.get(tensor.index, tensor.index))
        yield found.failure(scope.subgraph.index, node, why, named)


def _of_shapes(offer: Offer, nodes: Sequence[Node], book: FaultBook) -> Iterator[NodeFailure]:
    scope, index = offer.scope, offer.scope.subgraph.index
    prepared = scope.facts.prepared(index)
    tensors = prepared.tensors
    sized = (
        [node for node in nodes if prepared.unsized.isdisjoint(node.inputs)] if prepared.unsized else nodes
    )
    deep = {t for macro in offer.made for t in macro.inputs if len(tensors[t].shape) > MAX_RANK}
    fixed = {t for macro in offer.made for t in macro.outputs if tensors[t].is_constant}
    for node in sized if deep or fixed else ():
        for t in deep.intersection(data_inputs(node)):
            if book.of_input:
                yield book.of_input.failure(index, node, f"tensor {t} has rank {tensors[t].rank}")
        for t in fixed.intersection(node.outputs):
            yield _CONSTANT_OUTPUT.failure(index, node, f"tensor {t} is one")
    yield from _of_nodes(sized, Scope(scope.model, scope.plan, tensors, (), scope.facts), book.of_shapes)


def _prepared_in_invoke(offer: Offer) -> Collection[int]:
    """Allocating stops at the first dynamic tensor, and leaves the later steps to the first invoke."""
    dynamic = {each.node for each in offer.scope.facts.prepared(offer.scope.subgraph.index).dynamic}
    late: set[int] = set()
    has_stopped = False
    for step in offer.after.steps:
        nodes = [step.index] if isinstance(step, Node) else step.nodes
        if has_stopped:
            late.update(nodes)
        has_stopped = has_stopped or not dynamic.isdisjoint(nodes)
    return late
