"""Following a TensorList through nodes and subgraphs, to find the tensor that can hold it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.draft.builder import fixed
from tflite_partition.draft.flex_attributes import FlexAttributes
from tflite_partition.draft.graph import Draft, DraftNode, Shape, Value
from tflite_partition.draft.new_nodes import CannotBuild, NeedsFixedShape
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.evaluate import DTYPES
from tflite_partition.rewrite.flex.lowering import HALF_TYPES

LIST_MAKERS = frozenset(
    {
        "FlexEmptyTensorList",
        *(f"FlexTensorList{name}" for name in ("Reserve", "FromTensor", "Scatter", "ScatterV2")),
    }
)
LIST_CHANGERS = frozenset(
    f"FlexTensorList{name}"
    for name in ("SetItem", "PushBack", "PopBack", "Resize", "ScatterIntoExistingList")
)
COPYING_OPS = frozenset({"FlexIdentity", "FlexStopGradient", Op.RESHAPE})


class ListFlow(NamedTuple):
    """The values that hold one list at some time, and the nodes that touch them, in their graphs' order."""

    values: list[Value]
    nodes: list[DraftNode]


def list_flows(draft: Draft) -> Iterator[ListFlow]:
    nodes = [node for graph in draft.graphs for node in graph.nodes]
    starts = [node.output for node in nodes if node.name in LIST_MAKERS and node.results]
    starts += [
        n.operands[0]
        for n in nodes
        if n.name.startswith("FlexTensorList") and n.name not in LIST_MAKERS and n.operands
    ]
    linked: dict[Value, list[Value]] = {}
    for group in (group for node in nodes for group in _links(node)) if starts else ():
        present = [value for value in group if value]
        for value in present:
            linked.setdefault(value, []).extend(present)
    places, seen = {node: place for place, node in enumerate(nodes)}, set[Value]()
    for start in (value for value in starts if value not in seen):
        values = [start]
        seen.add(start)
        for value in values:  # grows
            new = [each for each in dict.fromkeys(linked.get(value, ())) if each not in seen]
            seen.update(new)
            values += new
        touching = {node for value in values for node in (value.producer, *value.uses) if node in places}
        yield ListFlow(values, sorted(filter(None, touching), key=places.__getitem__))


def _links(node: DraftNode) -> Iterator[Sequence[Value | None]]:
    """Groups of values that are one list, if any of them is a list."""
    if node.op == Op.WHILE and len(node.calls) == 2:
        condition, body = node.calls
        yield from zip(node.inputs, node.outputs, condition.inputs, body.inputs, body.outputs, strict=False)
    elif node.op == Op.IF:
        yield from zip(node.inputs[1:], *(branch.inputs for branch in node.calls), strict=False)
        yield from zip(node.outputs, *(branch.outputs for branch in node.calls), strict=False)
    elif node.name in COPYING_OPS:
        yield from zip(node.inputs, node.outputs, strict=False)
    elif node.name in LIST_CHANGERS:
        yield node.inputs[:1] + node.outputs[:1]


# By op: the operand that holds elements, and how many axes it has before theirs.
_WRITTEN = {
    "FromTensor": (0, 1), "Scatter": (0, 1), "ScatterV2": (0, 1), "ScatterIntoExistingList": (1, 1),
    "SetItem": (2, 0), "PushBack": (1, 0),
}  # fmt: skip
_SHAPE_OPERAND = {
    "Reserve": 0, "EmptyTensorList": 0, "FromTensor": 1, "Scatter": 2, "ScatterV2": 2, "Stack": 1,
    "GetItem": 2, "Gather": 2, "PopBack": 1,
}  # fmt: skip
_READING = frozenset({"Stack", "Gather", "GetItem", "PopBack", "Concat", "ConcatV2"})
_GROWING = frozenset({"EmptyTensorList", "PushBack", "PopBack", "Resize", "ScatterIntoExistingList"})


class ListForm(NamedTuple):
    type: DType
    length: int  # -1 if it is not always the same
    element: Shape  # -1 for a size that is 1 until an element is written
    # A list that grows ends in a spare element of zeros: WHILE takes a step from 0 rows to 1 for no change.
    spare: int
    is_read: bool  # a layer that returns only its state still fills a list

    @property
    def signature(self) -> Shape:
        return (self.length, *self.element)


def short_name(node: DraftNode) -> str:
    return node.name.removeprefix("Flex").removeprefix("TensorList")


def form_of(flow: ListFlow) -> ListForm:
    nodes = [node for node in flow.nodes if node.is_flex]
    names = {short_name(node) for node in nodes}
    attributes = list(map(FlexAttributes, nodes))
    types = {each.get("element_dtype", "").upper() for each in attributes} - {""}
    if len(types) != 1 or (type := types.pop()) not in DType.__members__:
        raise CannotBuild("the file does not give one type for the elements of its list")
    if type not in DTYPES and type not in HALF_TYPES:
        raise CannotBuild(f"its list holds {type} elements, which no builtin can write in place")
    element = _element(nodes)
    # Stacking fails in TensorFlow unless the elements are alike; without it they may differ.
    is_alike = names & {"Stack", "Gather"} or (names & {"Concat", "ConcatV2"} and element[:1] != (-1,))
    is_read = bool(names & _READING)
    if (
        -1 in element
        and is_read
        and names & {"SetItem", "PushBack", "ScatterIntoExistingList"}
        and not is_alike
    ):
        raise NeedsFixedShape("the elements of its list may differ in shape")
    grows = bool(names & _GROWING) or any(each.get("resize_if_index_out_of_bounds") for each in attributes)
    lengths = {_length(node) for node in nodes if node.name in LIST_MAKERS}
    return ListForm(
        DType(type), lengths.pop() if len(lengths) == 1 and not grows else -1, element, int(grows), is_read
    )


def _length(maker: DraftNode) -> int:
    if short_name(maker) == "FromTensor":
        return (maker.operands[0].signature or (-1,))[0]
    return fixed(maker.operands[1]) if short_name(maker) == "Reserve" else -1


def _element(nodes: Sequence[DraftNode]) -> Shape:
    """TensorFlow holds each element to the shape that the list was made with. Other sizes must agree."""
    written, made, read = (
        list(shapes) for shapes in (_written(nodes), _stated(nodes, True), _stated(nodes, False))
    )
    ranks = {len(shape) for shape in (*written, *made, *read) if shape is not None}
    if len(ranks) != 1:
        raise NeedsFixedShape("the file does not give one rank for the elements of its list")
    (rank,), sizes = ranks, []
    for axis in range(rank):
        by_writers, by_makers, by_readers = (
            {-1 if shape is None else shape[axis] for shape in shapes} for shapes in (written, made, read)
        )
        if len(known := (by_writers | by_makers | by_readers) - {-1}) > 1:
            raise CannotBuild("the elements of its list differ in shape")
        is_certain = any(each == known for each in (by_writers, by_makers, by_readers))
        sizes.append(known.pop() if known and is_certain else -1)
    return tuple(sizes)


def _written(nodes: Sequence[DraftNode]) -> Iterator[Shape | None]:
    for node in nodes:
        if short_name(node) in _WRITTEN:
            place, skipped = _WRITTEN[short_name(node)]
            signature = node.operands[place].signature
            yield None if signature is None else signature[skipped:]


def _stated(nodes: Sequence[DraftNode], by_makers: bool) -> Iterator[Shape | None]:
    for node in nodes:
        if short_name(node) in _SHAPE_OPERAND and (node.name in LIST_MAKERS) == by_makers:
            shape = node.operands[_SHAPE_OPERAND[short_name(node)]]
            if not (shape.is_static and shape.rank == 1):  # a scalar stands for any rank
                yield None
            else:
                yield (-1,) * shape.elements if shape.array is None else tuple(shape.array.tolist())
