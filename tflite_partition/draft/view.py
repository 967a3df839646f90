"""A draft's node as the rules of ops see it, and the ranges of a draft's values."""

from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.facts.ranges import Ranges
from tflite_partition.ops.intervals import Interval
from tflite_partition.ops.view import MOST_VALUES, Elements, NodeView


class DraftView(NodeView[DraftNode, Value]):
    """At the sizes that the model's inputs declare, and with the values of constants."""

    __slots__ = ()

    def __init__(self, node: DraftNode) -> None:
        self.node = node

    def optional(self, position: int) -> Value | None:
        return self.node.inputs[position] if position < len(self.node.inputs) else None

    def output(self, position: int = 0) -> Value:
        if position >= len(self.node.outputs) or (value := self.node.outputs[position]) is None:
            raise Rejected(f"it has no output {position}")
        return value

    def values(self, position: int) -> Elements:
        value = self.input(position)
        if value.is_variable or value.elements > MOST_VALUES or (array := value.array) is None:
            if value.is_static and not value.elements:
                return ()
            raise NotKnown(f"input {position} is computed while the model runs")
        elements: Elements = array.ravel().tolist()
        if array.dtype.kind == "c":
            raise NotKnown(f"input {position} holds complex numbers")
        return elements

    def writer(self, position: int) -> "DraftView | None":
        node = self.input(position).producer
        return DraftView(node) if node else None


class DraftRanges(Ranges[Value]):
    """A rewrite keeps what a value holds, so one object can serve while the draft changes."""

    def writer(self, tensor: Value) -> DraftView | None:
        return DraftView(tensor.producer) if tensor.producer else None

    def stored(self, constant: Value) -> Interval | None:
        array = constant.array
        return (
            None
            if array is None or array.dtype.kind == "c"
            else Interval(array.min().item(), array.max().item())
        )


def integers_of(node: DraftNode, position: int) -> list[int]:
    """A constant parameter's elements. Raises NoAnswer for any other input."""
    return list(map(int, DraftView(node).integers(position)))
