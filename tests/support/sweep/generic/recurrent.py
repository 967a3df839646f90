"""Recurrent layers, which keep their state in variable tensors."""

from typing import Any

from tests.support.sweep.generic.draw import Draw, Shape, recipe
from tflite_partition.graph.model import OPTIONAL

_STEPS = 3


class _Layer:
    def __init__(self, draw: Draw) -> None:
        self.draw = draw
        self.batch, self.depth, self.units = draw.pick(1, 1, 2), draw.size(), draw.size()
        self.hybrid = draw.type == "FLOAT32" and draw.chance(0.3)
        self.time_major = draw.chance(0.5)
        sequence = [_STEPS, self.batch] if self.time_major else [self.batch, _STEPS]
        self.leading = sequence if "SEQUENCE" in draw.op else [self.batch]
        self.source = draw.input([*self.leading, self.depth])
        self.options: dict[str, Any] = {
            "fused_activation_function": draw.pick("TANH", "TANH", "RELU", "NONE")
        }
        if "SEQUENCE" in draw.op:
            self.options["time_major"] = self.time_major

    def weights(self, *shape: int) -> int:
        if self.hybrid or self.draw.type in ("INT8", "INT16"):
            return self.draw.constant(shape, "INT8", scales=[0.01], zero_points=[0])
        return self.draw.operand(shape, 0.98)

    def bias(self, size: int) -> int:
        if self.draw.type in ("INT8", "INT16"):
            return self.draw.constant([size], "INT32", scales=[0.001])
        return self.draw.constant([size])

    def state(self, shape: Shape, type: str | None = None) -> int:
        scaled = {"scales": [2**-11]} if type == "INT16" else self.draw.quantization(self.draw.type)
        return self.draw.graph.tensor(shape, type or self.draw.type, is_variable=True, **scaled)

    def rnn_cell(self) -> list[int]:
        weights = [self.weights(self.units, self.depth), self.weights(self.units, self.units)]
        return [*weights, self.bias(self.units), self.state([self.batch, self.units])]

    def lstm_weights(self, width: int) -> list[int]:
        """The 17 operands after the input. Without an input gate, that gate's are left out."""
        coupled, peephole, projects = self.draw.chance(0.2), self.draw.chance(0.15), width != self.units
        gates = [not coupled, True, True, True]
        return [
            *(self.weights(self.units, self.depth) if gate else OPTIONAL for gate in gates),
            *(self.weights(self.units, width) if gate else OPTIONAL for gate in gates),
            *(self.weights(self.units) if gate and peephole else OPTIONAL for gate in gates[:3]),
            *(self.bias(self.units) if gate else OPTIONAL for gate in gates),
            *((self.weights(width, self.units), self.bias(width)) if projects else (OPTIONAL, OPTIONAL)),
        ]

    def lstm_states(self, width: int) -> list[int]:
        cell_type = "INT16" if self.draw.type == "INT8" else None
        return [self.state([self.batch, width]), self.state([self.batch, self.units], cell_type)]

    def finish_both_ways(self, operands: list[int], options: str) -> None:
        merged = self.draw.chance(0.5)
        outputs = [self.draw.output([*self.leading, self.units * (1 + merged)]) for _ in range(2 - merged)]
        self.draw.node([self.source, *operands], outputs, options, merge_outputs=merged, **self.options)


@recipe("RNN UNIDIRECTIONAL_SEQUENCE_RNN", "FLOAT32")
def rnn(draw: Draw) -> None:
    layer, options = _Layer(draw), "RNNOptions" if draw.op == "RNN" else "SequenceRNNOptions"
    draw.single([layer.source, *layer.rnn_cell()], [*layer.leading, layer.units], options, **layer.options)


@recipe("BIDIRECTIONAL_SEQUENCE_RNN", "FLOAT32")
def bidirectional_rnn(draw: Draw) -> None:
    layer = _Layer(draw)
    layer.finish_both_ways(
        [*layer.rnn_cell(), *layer.rnn_cell(), *[OPTIONAL] * 3], "BidirectionalSequenceRNNOptions"
    )


@recipe("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", "FLOAT32 FLOAT32 INT8", weight=2)
def lstm(draw: Draw) -> None:
    if draw.op == "LSTM" and draw.chance(0.25):
        _basic_lstm(draw)
        return
    layer = _Layer(draw)
    width = layer.units + draw.chance(0.2)
    operands = [layer.source, *layer.lstm_weights(width), *layer.lstm_states(width)]
    operands += [OPTIONAL] * draw.pick(0, 4, 4)  # layer normalization
    if draw.type == "INT8":
        layer.options["intermediates"] = [draw.graph.tensor([0], "INT16", scales=[2**-12]) for _ in range(5)]
    options = "LSTMOptions" if draw.op == "LSTM" else "UnidirectionalSequenceLSTMOptions"
    draw.single(operands, [*layer.leading, width], options, cell_clip=draw.pick(0.0, 10.0), **layer.options)


def _basic_lstm(draw: Draw) -> None:
    depth, units = draw.size(), draw.size()
    weights = [draw.constant([4 * units, depth + units]), draw.constant([4 * units])]
    operands = [draw.input([1, depth]), draw.input([1, units]), *weights, draw.input([1, units])]
    outputs = [draw.output([1, size]) for size in (units, units, depth + units, 4 * units)]
    draw.node(operands, outputs, "LSTMOptions", kernel_type="BASIC", fused_activation_function="TANH")


@recipe("BIDIRECTIONAL_SEQUENCE_LSTM", "FLOAT32")
def bidirectional_lstm(draw: Draw) -> None:
    layer = _Layer(draw)
    weights = [*layer.lstm_weights(layer.units), *layer.lstm_weights(layer.units)]
    states = [*layer.lstm_states(layer.units), *layer.lstm_states(layer.units)]
    layer.finish_both_ways([*weights, *states, *[OPTIONAL] * 9], "BidirectionalSequenceLSTMOptions")


@recipe("SVDF", "FLOAT32")
def svdf(draw: Draw) -> None:
    layer, rank, memory = _Layer(draw), draw.pick(1, 2), draw.size()
    filters = rank * layer.units
    operands = [layer.weights(filters, layer.depth), layer.weights(filters, memory), layer.bias(layer.units)]
    state = layer.state([layer.batch, memory * filters])
    draw.single([layer.source, *operands, state], [layer.batch, layer.units], "SVDFOptions", rank=rank)
