"""What a rule's check saw in a node, as data, so that nothing has to read it back from a message."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType


class Quantity(Enum):
    """What `Evidence.value` is."""

    OP = auto()  # its name
    TYPE = auto()
    RANK = auto()
    SHAPE = auto()
    VERSION = auto()
    OPTION = auto()  # its name
    COMPUTED = auto()  # no value: an input that has to be a constant is none
    PARTITION_SIZE = auto()


class Evidence(NamedTuple):
    text: str  # "rank is 5"
    quantity: Quantity | None = None
    value: Any = None
    allowed: Sequence[Any] = ()  # the values that would pass, where the check can list them
    operand: tuple[str, int] | None = None  # "input" or "output", and the position

    def __str__(self) -> str:
        return self.text

    def at(self, side: str, position: int) -> "Evidence":
        return Evidence(
            f"{self.text} ({side} {position})", self.quantity, self.value, self.allowed, (side, position)
        )


# A check's answer: None if the node passes, and plain text where no code needs the details.
Found = Evidence | str | None


def as_evidence(found: Evidence | str) -> Evidence:
    return Evidence(found) if isinstance(found, str) else found


def wrong_type(type: DType, allowed: Iterable[str] = (), remark: str = "") -> Evidence:
    return Evidence(f"type is {type}{remark}", Quantity.TYPE, type, tuple(allowed))


def wrong_rank(rank: int, allowed: Sequence[int] = ()) -> Evidence:
    return Evidence(f"rank is {rank}", Quantity.RANK, rank, allowed)


def wrong_shape(tensor: Tensor) -> Evidence:
    return Evidence(f"shape is {list(tensor.shape)}", Quantity.SHAPE, tensor.shape)


def wrong_version(node: Node, allowed: Sequence[int] = ()) -> Evidence:
    return Evidence(f"version is {node.version}", Quantity.VERSION, node.version, allowed)


def wrong_option(name: str, value: object) -> Evidence:
    return Evidence(f"{name} is {value}", Quantity.OPTION, name)


def not_constant(text: str = "it is not constant") -> Evidence:
    return Evidence(text, Quantity.COMPUTED)


def partition_size(nodes: int) -> Evidence:
    return Evidence(f"partition size is {nodes}", Quantity.PARTITION_SIZE, nodes)
