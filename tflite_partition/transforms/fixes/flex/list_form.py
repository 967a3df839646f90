"""The tensor that holds a TensorList: its elements, stacked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Shape
from tflite_partition.graph.node_def import exact_attributes
from tflite_partition.transforms.fixes.flex.list_flow import LIST_MAKERS, ListFlow
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, fixed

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
    type: str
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
    attributes = [exact_attributes(node.custom_options or b"") for node in nodes]
    (type,) = {each["element_dtype"].upper() for each in attributes if "element_dtype" in each}
    if type in ("VARIANT", "RESOURCE", "STRING"):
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
        type, lengths.pop() if len(lengths) == 1 and not grows else -1, element, int(grows), is_read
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
