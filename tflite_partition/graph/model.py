"""A model as frozen values.

What every run needs is a field. The rest is read from a store when first asked for.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from struct import calcsize, unpack_from
from typing import Any, Final, NamedTuple, Protocol

from tflite_partition.formatting import printable
from tflite_partition.graph.options import option_of
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import BITS, STRUCT_CODES

OPTIONAL = -1  # the tensor index of an operand that is left out
LARGEST_COUNT = 2**63 - 1  # the product of a damaged shape can have thousands of digits
MAX_VALUES = 4096  # a larger constant is a weight, and `Tensor.values` leaves it unread
SCALE_FIELDS = ("scales", "zero_points")  # tensor indices in blockwise and multi-axis quantization

# The runtime offers no delegate a subgraph whose name begins "VALIDATION:".
KEPT_OFF_NAME = "VALIDATION:tflite_partition.kept_off"

NodeKey = tuple[int, int]  # (subgraph, node)
ControlEdges = tuple[tuple[int, int], ...]


@lru_cache(maxsize=4096)
def _elements(shape: tuple[int, ...]) -> int:
    return min(max(prod(shape), 0), LARGEST_COUNT)


@lru_cache(maxsize=4096)
def dense_bytes(type: str, shape: tuple[int, ...]) -> int:
    """0 for strings, resources and variants, whose size the shape does not give."""
    return (_elements(shape) * BITS.get(type, 0) + 7) // 8


class Quantization(NamedTuple):
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    dimension: int
    details_type: str | None  # BlockwiseQuantization, MultiAxisQuantization or CustomQuantization
    details: Mapping[str, Any]


class TensorStore(Protocol):
    def name(self, index: int) -> str: ...
    def shape_signature(self, index: int) -> tuple[int, ...] | None: ...
    def has_rank(self, index: int) -> bool: ...
    def has_subtypes(self, index: int) -> bool: ...
    def quantization(self, index: int) -> Quantization | None: ...
    def is_sparse(self, index: int) -> bool: ...
    def sparsity(self, index: int) -> Mapping[str, Any] | None: ...
    def data(self, index: int) -> memoryview | None: ...
    def stored_bytes(self, index: int) -> int: ...


@dataclass(slots=True, unsafe_hash=True)  # `Final` keeps it unchanged; a frozen dataclass is slow to create
class Tensor:
    """Its name, data and quantization are read from the file when first asked for."""

    index: Final[int]
    type: Final[DType]
    shape: Final[tuple[int, ...]]
    is_embedded: Final[bool]  # its data is in this file
    is_variable: Final[bool]
    buffer: Final[int]
    external_buffer: Final[int]  # the id of its data in another file, or 0
    store: Final[TensorStore] = field(repr=False)
    is_constant: bool = field(init=False)  # its data is in either place

    def __post_init__(self) -> None:
        self.is_constant = self.is_embedded or self.external_buffer != 0

    def __repr__(self) -> str:
        return f"<Tensor {self.index} {self.name!r}: {self.type}{list(self.shape)}>"

    def reshaped(self, shape: tuple[int, ...]) -> "Tensor":
        rest = self.is_embedded, self.is_variable, self.buffer, self.external_buffer, self.store
        return Tensor(self.index, self.type, shape, *rest)

    @property
    def name(self) -> str:
        return self.store.name(self.index)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def shape_signature(self) -> tuple[int, ...]:
        """The shape, with -1 for each dimension that may be resized."""
        return self.store.shape_signature(self.index) or self.shape

    @property
    def is_static(self) -> bool:
        return -1 not in self.shape_signature

    @property
    def has_rank(self) -> bool:
        return self.store.has_rank(self.index)

    @property
    def has_subtypes(self) -> bool:
        """A VARIANT that describes its elements, as newer converters write a TensorList."""
        return self.store.has_subtypes(self.index)

    @property
    def quantization(self) -> Quantization | None:
        """None where the file gives neither scales nor details."""
        return self.store.quantization(self.index)

    @property
    def is_sparse(self) -> bool:
        """Known without reading `sparsity`, whose indices are as many as the weights."""
        return self.store.is_sparse(self.index)

    @property
    def sparsity(self) -> Mapping[str, Any] | None:
        return self.store.sparsity(self.index)

    @property
    def data(self) -> memoryview | None:
        """A view of a constant's bytes; nothing is read until it is used."""
        return self.store.data(self.index)

    @property
    def stored_bytes(self) -> int:
        return self.store.stored_bytes(self.index)

    @property
    def elements(self) -> int:
        return _elements(self.shape)

    @property
    def dense_bytes(self) -> int:
        return dense_bytes(self.type, self.shape)

    @property
    def values(self) -> tuple[Any, ...] | None:
        """The elements of a small, dense constant of a plain type; otherwise None."""
        data, code, count = self.data, STRUCT_CODES.get(self.type), self.elements
        if data is None or code is None or count > MAX_VALUES or len(data) < count * calcsize(code):
            return None
        return unpack_from(f"<{count}{code}", data)


class NodeStore(Protocol):
    def options_type(self, index: int) -> str | None: ...
    def options(self, index: int) -> Mapping[str, Any]: ...
    def custom_options(self, index: int) -> memoryview: ...
    def intermediates(self, index: int) -> tuple[int, ...]: ...


@dataclass(slots=True, unsafe_hash=True)
class Node:
    """An operator of a subgraph. Its options are read from the file when first asked for."""

    index: Final[int]
    op: Final[Op]
    name: Final[str]  # a custom op's own name; otherwise the op
    version: Final[int]
    inputs: Final[tuple[int, ...]]
    outputs: Final[tuple[int, ...]]
    store: Final[NodeStore] = field(repr=False)
    is_flex: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_flex = self.name.startswith("Flex")

    def __repr__(self) -> str:
        return f"<Node {self.index} {printable(self.name)}: {list(self.inputs)} -> {list(self.outputs)}>"

    @property
    def activation(self) -> str:
        """Its fused activation; NONE for an op that has no such option."""
        return str(self.options.get("fused_activation_function", "NONE"))

    def option(self, name: str) -> Any:
        return option_of(self.op, self.options, name)

    @property
    def options_type(self) -> str | None:
        return self.store.options_type(self.index)

    @property
    def options(self) -> Mapping[str, Any]:
        """The options by their schema names. Empty without a table, where the runtime uses zeros."""
        return self.store.options(self.index)

    @property
    def custom_options(self) -> memoryview:
        return self.store.custom_options(self.index)

    @property
    def intermediates(self) -> tuple[int, ...]:
        return self.store.intermediates(self.index)


class Subgraph(NamedTuple):
    index: int  # type: ignore[assignment]
    name: str
    tensors: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    control_edges: ControlEdges | None  # None where the model has no valid metadata for them
    left_out: tuple[int, ...]  # operators of the file that the runtime rejects, and that `nodes` lacks too

    def __repr__(self) -> str:
        return f"<Subgraph {self.index} {self.name!r}: {len(self.nodes)} nodes, {len(self.tensors)} tensors>"

    @property
    def is_kept_off(self) -> bool:
        """It holds a node that is hidden from delegates, and runs like any branch."""
        return self.name.startswith(KEPT_OFF_NAME)

    @property
    def is_validation(self) -> bool:
        """It holds a benchmark's checks, and the runtime offers it to no delegate."""
        return self.name.startswith("VALIDATION:")


class Signature(NamedTuple):
    key: str
    subgraph: int
    inputs: tuple[tuple[str, int], ...]  # (name, tensor index)
    outputs: tuple[tuple[str, int], ...]


class CNames(NamedTuple):
    """The symbols under which C source holds a model."""

    array: str
    length: str | None


class Model(NamedTuple):
    """A loaded model. Its weights stay in the mapped file."""

    path: str
    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...]
    metadata: Mapping[str, memoryview]
    external_files: tuple[str, ...]  # the names of the other files that hold its weights
    data: memoryview  # the whole file
    operator_codes: tuple[tuple[Op, str, int], ...]  # (op, name, version), whether or not a node uses it
    c_names: CNames | None = None  # if it was read from a C array

    def __repr__(self) -> str:
        nodes = sum(len(subgraph.nodes) for subgraph in self.subgraphs)
        return f"<Model {self.path!r}: {len(self.subgraphs)} subgraphs, {nodes} nodes>"
