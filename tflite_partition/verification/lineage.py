"""What a call's tensors are computed from, and which of them the interpreter can show."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache

from tflite_partition.graph.dataflow import called_subgraphs, reachable_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph, Tensor
from tflite_partition.graph.schema import DType, Op

Place = tuple[int, int]  # (subgraph, tensor)

_READ_NO_VALUES = frozenset({"SHAPE", "RANK", "ZEROS_LIKE", "FlexShape", "FlexSize", "FlexZerosLike"})
_RANDOM = ("RANDOM", "MULTINOMIAL", "TRUNCATEDNORMAL")
_LAYERS = ("CONV", "FULLYCONNECTED", "MATMUL", "LSTM", "RNN", "SVDF")


def downstream(subgraph: Subgraph, sources: Iterable[int], starts: Callable[[Node], bool]) -> set[int]:
    """The tensors whose values follow from the sources, or from a node that `starts` picks."""
    reached = set(sources)
    for node in subgraph.nodes:
        if starts(node) or (node.name not in _READ_NO_VALUES and not reached.isdisjoint(node.inputs)):
            reached.update(node.outputs)
    return reached - {OPTIONAL}


def after_weights(subgraph: Subgraph) -> set[int]:
    return downstream(
        subgraph, (), lambda node: any(word in node.name.upper().replace("_", "") for word in _LAYERS)
    )


def random_tensors(model: Model) -> set[Place]:
    """The tensors that a random op may reach, also through a call or a variable."""

    def draws(node: Node) -> bool:
        return any(word in node.name.upper() for word in _RANDOM)

    drawing = {subgraph.index for subgraph in model.subgraphs if any(map(draws, subgraph.nodes))}
    if not drawing:
        return set()

    @cache
    def may_draw(subgraph: int) -> bool:
        return not drawing.isdisjoint(reachable_subgraphs(model, subgraph))

    def starts(node: Node) -> bool:
        is_read = node.name in ("READ_VARIABLE", "FlexReadVariableOp")
        return draws(node) or is_read or any(map(may_draw, called_subgraphs(node)))

    return {(each.index, tensor) for each in model.subgraphs for tensor in downstream(each, (), starts)}


def upstream(subgraph: Subgraph, ends: Iterable[int], stops: Container[int] = ()) -> set[int]:
    """The ends and what they are computed from, as far back as the stops."""
    reached = set(ends)
    for node in reversed(subgraph.nodes):
        if any(tensor in reached and tensor not in stops for tensor in node.outputs):
            reached.update(node.inputs)
    return reached - {OPTIONAL}


def readable_by_name(model: Model, subgraph: int) -> dict[str, Place]:
    """The computed tensors of a call, with those in its composites. A name that is used twice is left out."""
    found = list(_readable(model, subgraph))
    uses = Counter(name for name, _ in found)
    return {name: place for name, place in found if name and uses[name] == 1}


def _readable(model: Model, root: int) -> Iterator[tuple[str, Place]]:
    pending, calls = [root], Counter([root])
    for index in pending:
        for node in model.subgraphs[index].nodes:
            if node.op == Op.STABLEHLO_COMPOSITE:
                pending += [each for each in called_subgraphs(node) if each not in calls]
                calls.update(called_subgraphs(node))
    for subgraph in (model.subgraphs[index] for index in pending if calls[index] == 1):
        # The Flex delegate keeps to itself what only its own nodes read.
        shown = {*subgraph.outputs, *(t for node in subgraph.nodes if not node.is_flex for t in node.inputs)}
        for node in subgraph.nodes:
            for tensor in (subgraph.tensors[each] for each in node.outputs if each != OPTIONAL):
                is_hidden = node.is_flex and tensor.index not in shown
                is_copy = subgraph.index != root and tensor.index in subgraph.outputs
                if not (is_hidden or is_copy or tensor.type in (DType.RESOURCE, DType.VARIANT)):
                    yield _name(node, tensor), (subgraph.index, tensor.index)


def _name(writer: Node, tensor: Tensor) -> str:
    """Models for microcontrollers are often stripped of names, but their scales tell tensors apart."""
    if tensor.name or not (tensor.quantization and tensor.quantization.scales):
        return tensor.name
    return f"{writer.name} {list(tensor.shape)} with scale {tensor.quantization.scales[0]}"


def unordered_tensors(model: Model) -> set[Place]:
    """Those that follow a node whose order among equal scores is not defined."""
    return {
        (each.index, tensor)
        for each in model.subgraphs
        for tensor in downstream(each, (), lambda node: node.name == "FlexCombinedNonMaxSuppression")
    }
