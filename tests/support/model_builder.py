"""Building small models by hand, with LiteRT's own schema classes, for tests and sweeps.

builder = ModelBuilder()
graph = builder.main
x = graph.input([1, 8])
graph.outputs = [graph.apply("ADD", [x, graph.constant([1.0] * 8)], options="AddOptions")]
data = builder.pack()
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_partition.graph.schema import TABLES


@cache
def _camel_case(field: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), field)


def make_table(name: str, /, **fields: Any) -> Any:
    """Fields are named as in the schema, and enums by their names: `padding="VALID"`."""
    table = getattr(schema, name + "T")()
    for field, value in fields.items():
        _, kind, detail, _ = TABLES[name][field]
        number = (
            getattr(getattr(schema, detail), value) if kind == "enum" and isinstance(value, str) else value
        )
        setattr(table, _camel_case(field), number)
    return table


def pack_model(model: Any) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class GraphBuilder:
    def __init__(self, model: "ModelBuilder", index: int, name: str) -> None:
        self.model, self.index, self.name = model, index, name
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []

    def tensor(
        self,
        shape: Sequence[int],
        type: str = "FLOAT32",
        *,
        data: bytes | None = None,
        scales: Sequence[float] = (),
        zero_points: Sequence[int] | None = None,
        dimension: int = 0,
        **fields: Any,
    ) -> int:
        """`fields` are any others of the Tensor table: name, is_variable, shape_signature, sparsity."""
        fields = {"name": f"t{len(self.tensors)}", "has_rank": True, **fields}
        if data is not None:
            fields["buffer"] = self.model.buffer(data)
        if scales:
            fields["quantization"] = make_table(
                "QuantizationParameters",
                scale=list(scales),
                zero_point=[0] * len(scales) if zero_points is None else list(zero_points),
                quantized_dimension=dimension,
            )
        self.tensors.append(make_table("Tensor", shape=list(shape), type=type, **fields))
        return len(self.tensors) - 1

    def input(self, shape: Sequence[int], type: str = "FLOAT32", **fields: Any) -> int:
        self.inputs.append(self.tensor(shape, type, **fields))
        return self.inputs[-1]

    def constant(self, values: Any, type: str = "FLOAT32", **fields: Any) -> int:
        array = np.asarray(values, dtype=type.lower())
        return self.tensor(array.shape, type, data=array.tobytes(), **fields)

    def node(
        self,
        op: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        options: str | None = None,
        /,
        *,
        op_version: int = 1,
        custom_options: bytes | None = None,
        intermediates: Sequence[int] | None = None,
        **fields: Any,
    ) -> int:
        """An `op` that is no builtin is a custom op. `fields` go into the table that `options` names."""
        operator = make_table(
            "Operator", inputs=list(inputs), outputs=list(outputs), intermediates=intermediates
        )
        operator.opcodeIndex = self.model.operator_code(op, op_version)
        if custom_options is not None:
            operator.customOptions = np.frombuffer(custom_options, np.uint8)
        if options and hasattr(schema.BuiltinOptions, options):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = make_table(options, **fields)
        elif options:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, options)
            operator.builtinOptions2 = make_table(options, **fields)
        self.operators.append(operator)
        return len(self.operators) - 1

    def apply(
        self,
        op: str,
        inputs: Sequence[int],
        shape: Sequence[int] | None = None,
        options: str | None = None,
        **fields: Any,
    ) -> int:
        """Add a node and return its one output, which is like the first input but for `shape`."""
        like = self.tensors[inputs[0]]
        output = self.tensor(
            like.shape if shape is None else shape, like.type, quantization=like.quantization
        )
        self.node(op, inputs, [output], options, **fields)
        return output


class ModelBuilder:
    def __init__(self) -> None:
        self.table = make_table("Model", version=3, buffers=[schema.BufferT()], operator_codes=[])
        self.graphs: list[GraphBuilder] = []
        self._codes: dict[tuple[str, int], int] = {}
        self.main = self.subgraph("main")

    def subgraph(self, name: str) -> GraphBuilder:
        self.graphs.append(GraphBuilder(self, len(self.graphs), name))
        return self.graphs[-1]

    def buffer(self, data: bytes) -> int:
        self.table.buffers.append(make_table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.table.buffers) - 1

    def operator_code(self, op: str, version: int) -> int:
        if (op, version) not in self._codes:
            code = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
            self._codes[op, version] = len(self._codes)
            self.table.operatorCodes.append(
                make_table(
                    "OperatorCode",
                    builtin_code=code,
                    deprecated_builtin_code=min(code, 127),
                    custom_code=op if code == schema.BuiltinOperator.CUSTOM else None,
                    version=version,
                )
            )
        return self._codes[op, version]

    def metadata(self, name: str, data: bytes) -> None:
        entry = make_table("Metadata", name=name, buffer=self.buffer(data))
        self.table.metadata = [*(self.table.metadata or ()), entry]

    def signature(self, key: str, graph: GraphBuilder) -> None:
        """Expose the graph's inputs and outputs under their tensors' names."""
        inputs, outputs = (
            [make_table("TensorMap", name=graph.tensors[index].name, tensor_index=index) for index in side]
            for side in (graph.inputs, graph.outputs)
        )
        entry = make_table(
            "SignatureDef", inputs=inputs, outputs=outputs, signature_key=key, subgraph_index=graph.index
        )
        self.table.signatureDefs = [*(self.table.signatureDefs or ()), entry]

    def pack(self) -> bytes:
        self.table.subgraphs = [
            make_table(
                "SubGraph",
                name=g.name,
                tensors=g.tensors,
                operators=g.operators,
                inputs=g.inputs,
                outputs=g.outputs,
            )
            for g in self.graphs
        ]
        return pack_model(self.table)
