"""The bytes of a .tflite file, turned into a validated `Model`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, repeat
from typing import Any

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.reader import Columns, PlainReader, Table, enum_name
from tflite_partition.format.load import validate
from tflite_partition.format.load.stores import Buffers, FileNodes, FileTensors
from tflite_partition.format.load.validate import MAX_RANK, Budget
from tflite_partition.graph.model import ControlEdges, Model, Node, Signature, Subgraph, Tensor
from tflite_partition.graph.schema import DType, Op

# The `model_control_dependencies` metadata: extra ordering edges between nodes.


CONTROL_EDGES = "model_control_dependencies"
VERSION = 1


def parse_control_edges(data: memoryview, subgraphs: int) -> list[ControlEdges] | None:
    """Return each subgraph's edges, or None where the runtime ignores the metadata."""
    numbers = _varints(data)
    try:
        if next(numbers) != VERSION or next(numbers) != subgraphs:
            return None
        edges = []
        for _ in range(subgraphs):
            count = next(numbers)
            pairs = [(_signed(next(numbers)), _signed(next(numbers))) for _ in range(count)]
            edges.append(tuple(pairs))
    except StopIteration:
        return None
    has_trailing_bytes = next(numbers, None) is not None or data[-1] >= 0x80
    return None if has_trailing_bytes else edges


def _varints(data: memoryview) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        if shift < 32:  # the runtime's arithmetic wraps at 32 bits
            value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value & 0xFFFFFFFF
            value = shift = 0


def _signed(zigzag: int) -> int:
    return -(zigzag >> 1) - 1 if zigzag & 1 else zigzag >> 1


# Nodes that the runtime leaves out because they write one of their own inputs.
#
# Subgraph::AddNodeWithParameters rejects such a node if its op has parsed parameters, and loading goes on.
# Later nodes move up, so the runtime's indices differ from the file's. The model cannot be allocated.


_OPS_WITH_PARAMETERS = """
    ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
    BUCKETIZE CALL_ONCE CAST CONCATENATION CONV_2D CONV_3D CONV_3D_TRANSPOSE CUMSUM DEPTHWISE_CONV_2D
    DEPTH_TO_SPACE DIV EMBEDDING_LOOKUP_SPARSE FAKE_QUANT FULLY_CONNECTED GATHER GELU HASHTABLE IF
    L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LSH_PROJECTION LSTM MAX_POOL_2D MEAN
    MIRROR_PAD MUL MULTINOMIAL ONE_HOT PACK RANDOM_STANDARD_NORMAL RANDOM_UNIFORM REDUCE_ALL REDUCE_ANY
    REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_WINDOW RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    REVERSE_SEQUENCE RNN SHAPE SKIP_GRAM SOFTMAX SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V SQUEEZE
    STABLEHLO_CASE STABLEHLO_COMPOSITE STABLEHLO_GATHER STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW
    STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_SCATTER STRIDED_SLICE SUB SUM SVDF TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN UNIQUE UNPACK VAR_HANDLE WHILE
"""


def _left_out(nodes: Sequence[Node]) -> tuple[int, ...]:
    ops = set(_OPS_WITH_PARAMETERS.split())
    return tuple(node.index for node in nodes if node.op in ops and set(node.inputs) & set(node.outputs))


_SCHEMA_VERSION = 3
_NAMED = "operator codes, signatures and metadata entries"
_NAME_BYTES = "bytes of names"
_INDICES = "operands and dimensions"


def parse_model(data: memoryview, path: str) -> Model:
    return _Parser(data).model(path)


def _operator_code(code: dict[str, Any]) -> tuple[Op, str, int]:
    # Files set either code field alone.
    op = enum_name("BuiltinOperator", max(code["builtin_code"], code["deprecated_builtin_code"]))
    return Op(op), (op == Op.CUSTOM and code["custom_code"]) or str(op), code["version"]


class _Parser:
    def __init__(self, data: memoryview) -> None:
        self.data, self.budget, self.root = data, Budget(len(data)), Table.root(data)
        if (version := self.root["version"]) != _SCHEMA_VERSION:
            raise ModelError(f"the model has schema version {version}; runtimes read only {_SCHEMA_VERSION}")
        self.budget.spend("buffers", self.root.length("buffers") + self.root.length("external_buffers"))
        self.buffers = Buffers(self.root)
        self.reader = PlainReader(data, partial(self.budget.spend, _NAME_BYTES))
        self.codes = list(map(_operator_code, self.entries(self.root, "operator_codes", "OperatorCode")))

    def model(self, path: str) -> Model:
        tables = self.tables(self.root, "subgraphs", "SubGraph", "subgraphs")
        if not tables:
            raise ModelError("the model has no subgraphs")
        self.text(self.root, "description")
        metadata = self.metadata()
        edges = None
        if CONTROL_EDGES in metadata:
            edges = parse_control_edges(metadata[CONTROL_EDGES], len(tables))
        groups = self.entries(self.root, "external_buffer_groups", "ExternalBufferGroup")
        model = Model(
            path,
            tuple(self.subgraph(i, table, edges[i] if edges else None) for i, table in enumerate(tables)),
            tuple(map(self.signature, self.tables(self.root, "signature_defs", "SignatureDef"))),
            metadata,
            tuple(group["name"] for group in groups if group["name"]),
            self.data,
            tuple(self.codes),
        )
        validate.check_model(model)
        return model

    def positions(self, parent: Table, field: str, what: str = _NAMED) -> list[int]:
        """Of the tables in a vector, which are paid for before they are read."""
        if not (position := parent.target(field)):
            return []
        self.budget.spend(what, reader.number(self.data, position, "I"))
        return reader.table_positions(self.data, position)

    def entries(self, parent: Table, field: str, name: str) -> list[dict[str, Any]]:
        """Small tables that hold only numbers and names."""
        return [self.reader.read(position, name) for position in self.positions(parent, field)]

    def tables(self, parent: Table, field: str, name: str, what: str = _NAMED) -> list[Table]:
        return [Table(self.data, position, name) for position in self.positions(parent, field, what)]

    def columns(self, parent: Table, field: str, name: str, what: str) -> Columns:
        columns = Columns(self.data, self.positions(parent, field, what), name)
        if columns:
            # Most fields are read lazily. A cut-off file loses those of the table nearest its end first.
            Table(self.data, max(columns.positions), columns.name).plain()
        return columns

    def text(self, table: Table, field: str) -> str:
        text: str = table[field] or ""
        self.budget.spend(_NAME_BYTES, len(text))
        return text

    def indices(self, table: Table, field: str) -> tuple[int, ...]:
        if not (position := table.target(field)):
            return ()
        self.budget.spend(_INDICES, reader.number(self.data, position, "I"))
        return reader.vector(self.data, position, "i")

    def int_vectors(self, columns: Columns, field: str) -> list[tuple[int, ...]]:
        return columns.int_vectors(field, partial(self.budget.spend, _INDICES))

    def metadata(self) -> dict[str, memoryview]:
        """As the runtime reads it: the last entry of a name wins, and unusable ones are passed over."""
        entries = {}
        for entry in self.entries(self.root, "metadata", "Metadata"):
            name, buffer = entry["name"] or "", entry["buffer"]
            if buffer < len(self.buffers) and self.buffers.inline[buffer] and self.buffers.sizes[buffer]:
                entries[name] = self.buffers.view(buffer)
        return entries

    def signature(self, table: Table) -> Signature:
        inputs, outputs = (
            tuple(
                (each["name"] or "", each["tensor_index"]) for each in self.entries(table, side, "TensorMap")
            )
            for side in ("inputs", "outputs")
        )
        return Signature(self.text(table, "signature_key"), table["subgraph_index"], inputs, outputs)

    def subgraph(self, index: int, table: Table, edges: ControlEdges | None) -> Subgraph:
        tensors = self.tensors(index, self.columns(table, "tensors", "Tensor", "tensors"))
        operators = self.columns(table, "operators", "Operator", "nodes")
        nodes = self.nodes(index, operators, len(tensors))
        is_in_order = validate.is_in_order(nodes)
        if left_out := () if is_in_order else _left_out(nodes):
            gone = set(left_out)
            kept = [position for node, position in enumerate(operators.positions) if node not in gone]
            nodes = self.nodes(index, Columns(self.data, kept, operators.name), len(tensors))
        subgraph = Subgraph(
            index,
            self.text(table, "name"),
            tensors,
            nodes,
            self.indices(table, "inputs"),
            self.indices(table, "outputs"),
            edges,
            left_out,
        )
        if not is_in_order:
            validate.check_acyclic(subgraph)
        return subgraph

    def tensors(self, subgraph: int, tables: Columns) -> tuple[Tensor, ...]:
        store, starts = FileTensors(tables, self.buffers, self.budget), self.buffers.starts
        buffers, types, shapes = (
            store.buffer_indices,
            tables.scalars("type"),
            self.int_vectors(tables, "shape"),
        )
        # Buffer 0 means "no data", even in a model without buffers.
        validate.check_references(buffers, len(starts), subgraph, "tensor", "buffer", lowest_valid=1)
        if (rank := max(map(len, shapes), default=0)) > MAX_RANK:
            raise ModelError(f"a tensor of subgraph {subgraph} has rank {rank:,}; the limit is {MAX_RANK}")
        type_names = {code: DType(enum_name("TensorType", code)) for code in set(types)}
        tensors = map(
            Tensor,
            count(),
            map(type_names.__getitem__, types),
            shapes,
            [buffer != 0 and starts[buffer] != 0 for buffer in buffers],
            tables.scalars("is_variable"),
            buffers,
            store.external_ids,
            repeat(store),
        )
        return tuple(tensors)

    def nodes(self, subgraph: int, tables: Columns, tensors: int) -> tuple[Node, ...]:
        if not tables:
            return ()
        codes = tables.scalars("opcode_index")
        validate.check_references(codes, len(self.codes), subgraph, "node", "operator code")
        if any(offsets := tables.scalars("large_custom_options_offset")):
            outside = zip(offsets, tables.scalars("large_custom_options_size"), strict=True)
            reader.span(self.data, 0, max(offset + size if offset > 1 else 0 for offset, size in outside))
        ops, names, versions = zip(*map(self.codes.__getitem__, codes), strict=True)
        operands = [self.int_vectors(tables, side) for side in ("inputs", "outputs", "intermediates")]
        for side in filter(any, operands):
            validate.check_operands(side, tensors, subgraph)
        inputs, outputs, intermediates = operands
        store = FileNodes(tables, intermediates, self.budget)
        return tuple(map(Node, count(), ops, names, versions, inputs, outputs, repeat(store)))


# Which of a model's buffers lie inside the flatbuffer, and which are appended to it.


def inline_buffers(model: Model) -> list[bool]:
    return Buffers(Table.root(model.data)).inline
