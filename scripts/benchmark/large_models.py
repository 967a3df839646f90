"""Large, valid models: `python -m scripts.benchmark.large_models FOLDER [NAME...]`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from tests.support.fixing import make_model, tensor
from tests.support.model_builder import GraphBuilder, ModelBuilder, make_table
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Value
from tflite_partition.graph.schema import Op

_TOKENS, _DEPTH, _HEADS = 16, 32, 4


def _flex_options(op: str) -> bytes:
    """[op, NodeDef] for a binary op with T = float."""

    def field(number: int, payload: bytes) -> bytes:
        return bytes([number << 3 | 2, len(payload)]) + payload

    name = op.encode()
    node_def = (
        field(1, name) + field(2, name) + field(3, b"") * 2 + field(5, field(1, b"T") + field(2, b"\x30\x01"))
    )
    return bytes(flexbuffers.Dumps([op, node_def.decode("ascii")]))


def write_chain(nodes: int, path: Path) -> None:
    """ADD and FlexAddV2 by turns."""
    builder, options = ModelBuilder(), _flex_options("AddV2")
    graph = builder.main
    x, one = graph.input([1, 16]), graph.constant(np.ones([1, 16]))
    for _ in range(nodes // 2):
        x = graph.apply(
            "FlexAddV2", [graph.apply("ADD", [x, one], None, "AddOptions"), one], custom_options=options
        )
    graph.outputs = [x]
    path.write_bytes(builder.pack())


class _Transformer:
    """Pre-norm attention and MLP blocks of 32 builtin ops. One may be a blocker that `fix` rewrites."""

    def __init__(self, graph: GraphBuilder, is_blocked: bool) -> None:
        self.graph, self.is_blocked, self.rng = graph, is_blocked, np.random.default_rng(0)
        self.flat, self.split = [1, _TOKENS, _DEPTH], [1, _TOKENS, _HEADS, _DEPTH // _HEADS]
        self.axis, self.swap, self.to_flat, self.to_split = (
            graph.constant(values, "INT32") for values in ([2], [0, 2, 1, 3], self.flat, self.split)
        )
        self.epsilon, self.scale = graph.constant([1e-5]), graph.constant([(_DEPTH // _HEADS) ** -0.5])

    def weight(self, *shape: int) -> int:
        return self.graph.constant(self.rng.normal(0, 0.05, shape))

    def add(self, first: int, second: int) -> int:
        return self.graph.apply("ADD", [first, second], None, "AddOptions")

    def mul(self, first: int, second: int) -> int:
        return self.graph.apply("MUL", [first, second], None, "MulOptions")

    def dense(self, x: int, inputs: int = _DEPTH, outputs: int = _DEPTH) -> int:
        operands, shape = [x, self.weight(outputs, inputs), self.weight(outputs)], [1, _TOKENS, outputs]
        return self.graph.apply(
            "FULLY_CONNECTED", operands, shape, "FullyConnectedOptions", keep_num_dims=True
        )

    def matmul(self, operands: Sequence[int], shape: Sequence[int], **options: Any) -> int:
        return self.graph.apply("BATCH_MATMUL", operands, shape, "BatchMatMulOptions", **options)

    def block(self, x: int) -> int:
        apply, heads = self.graph.apply, [1, _HEADS, _TOKENS, _DEPTH // _HEADS]
        mean = apply("MEAN", [self.mul(x, x), self.axis], [1, _TOKENS, 1], "ReducerOptions", keep_dims=True)
        h = self.mul(self.mul(x, apply("RSQRT", [self.add(mean, self.epsilon)])), self.weight(_DEPTH))
        query, key, value = (
            apply(
                "TRANSPOSE", [apply("RESHAPE", [self.dense(h), self.to_split], self.split), self.swap], heads
            )
            for _ in range(3)
        )
        scores = self.mul(self.matmul([query, key], [1, _HEADS, _TOKENS, _TOKENS], adj_y=True), self.scale)
        h = self.matmul([apply("SOFTMAX", [scores], None, "SoftmaxOptions", beta=1.0), value], heads)
        h = apply("RESHAPE", [apply("TRANSPOSE", [h, self.swap], self.split), self.to_flat], self.flat)
        x = self.add(x, self.dense(h))
        h = apply("L2_NORMALIZATION", [x], None, "L2NormOptions") if self.is_blocked else apply("TANH", [x])
        h = self.mul(h, self.weight(_DEPTH))
        h = apply("GELU", [self.dense(h, outputs=2 * _DEPTH)], None, "GeluOptions")
        h = apply("TANH", [self.dense(h, inputs=2 * _DEPTH)])
        return apply("LOGISTIC", [self.add(x, self.mul(h, self.scale))])


def write_transformer(nodes: int, path: Path, is_blocked: bool = True) -> None:
    builder = ModelBuilder()
    x = builder.main.input([1, _TOKENS, _DEPTH])
    transformer = _Transformer(builder.main, is_blocked)
    for _ in range(nodes // 32):
        x = transformer.block(x)
    builder.main.outputs = [x]
    path.write_bytes(builder.pack())


def write_heavy(path: Path, is_blocked: bool = False, layers: int = 48, depth: int = 4096) -> None:
    """64 MiB of zeros for each layer, outside the flatbuffer, as a sparse file."""
    builder, start, size = ModelBuilder(), 1 << 16, 4 * depth * depth
    graph = builder.main
    x = graph.input([1, depth])
    for layer in range(layers):
        builder.table.buffers.append(make_table("Buffer", offset=start + layer * size, size=size))
        weights = graph.tensor([depth, depth], buffer=layer + 1)
        x = graph.apply("FULLY_CONNECTED", [x, weights, -1], None, "FullyConnectedOptions")
        if is_blocked and layer == layers // 2:
            x = graph.apply("L2_NORMALIZATION", [x], None, "L2NormOptions")
    graph.outputs = [x]
    builder.metadata("buffer_location", b"outside flatbuffers")
    with path.open("wb") as file:
        file.write(builder.pack())
        file.truncate(start + layers * size)


def write_convolutions(path: Path, layers: int = 8) -> None:
    """Real work and weights, with one blocker, so that `fix` has a result to verify."""
    random = np.random.default_rng(0)

    def body(b: Builder, x: Value) -> Value:
        for _ in range(layers):
            weights, bias = (b.constant(random.normal(0, 0.03, s)) for s in ((128, 3, 3, 128), (128,)))
            x = b.op(Op.CONV_2D, x, weights, bias, stride_h=1, stride_w=1)
        return b.op(Op.SQUEEZE, x)

    path.write_bytes(make_model(body, tensor([1, 64, 64, 128])))


WRITERS: dict[str, Callable[[Path], None]] = {
    "chain_10k.tflite": partial(write_chain, 10_000),
    "chain_100k.tflite": partial(write_chain, 100_000),
    "transformer_2k.tflite": partial(write_transformer, 2_000),
    "transformer_20k.tflite": partial(write_transformer, 20_000),
    "unblocked_2k.tflite": partial(write_transformer, 2_000, is_blocked=False),
    "unblocked_20k.tflite": partial(write_transformer, 20_000, is_blocked=False),
    "convolutions.tflite": write_convolutions,
    "big_3g.tflite": write_heavy,
    "blocked_3g.tflite": partial(write_heavy, is_blocked=True),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or WRITERS:
        if not (folder / name).exists():
            WRITERS[name](folder / name)
