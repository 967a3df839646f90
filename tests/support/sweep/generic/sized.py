"""Ops that read or make shapes, and ops whose output's size depends on values."""

from flatbuffers import flexbuffers

from tests.support.sweep.generic.draw import ANY, Draw, recipe


@recipe("SHAPE", ANY)
def shape_of(draw: Draw) -> None:
    shape, type = draw.shape(), draw.pick("INT32", "INT32", "INT64")
    draw.node([draw.operand(shape)], [draw.output([len(shape)], type)], "ShapeOptions", out_type=type)


@recipe("RANK", ANY)
def rank_of(draw: Draw) -> None:
    draw.node([draw.operand(draw.shape())], [draw.output([], "INT32")])


@recipe("BROADCAST_ARGS", "INT32")
def broadcast_args(draw: Draw) -> None:
    shape = draw.shape(1)
    operands = [draw.integers(each, 0, 0.6) for each in (shape, draw.broadcastable(shape) or [1])]
    draw.node(operands, [draw.output([len(shape)], "INT32")])


@recipe("FILL", f"{ANY} STRING")
def fill(draw: Draw) -> None:
    shape = draw.shape(1)
    draw.single([draw.integers(shape, constant=0.7), draw.operand([], 0.5)], shape)


@recipe("RANGE", "INT32")
def range_(draw: Draw) -> None:
    start, limit, delta = draw.pick((0, 5, 1), (1, 8, 3), (6, 0, -2))
    output = draw.output([len(range(start, limit, delta))], "INT32")
    draw.node([draw.integers(value, 0, 0.8) for value in (start, limit, delta)], [output])


@recipe("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", "FLOAT32")
def random(draw: Draw) -> None:
    shape = draw.shape(1)
    draw.single([draw.integers(shape, constant=0.6)], shape, "RandomOptions", seed=1)


@recipe("MULTINOMIAL", "FLOAT32")
def multinomial(draw: Draw) -> None:
    operands = [draw.operand([2, 4], 0.4), draw.integers(3, 0, 0.6)]
    draw.node(operands, [draw.output([2, 3], "INT64")], "RandomOptions", seed=1)


@recipe("WHERE", "BOOL FLOAT32 INT32")
def where(draw: Draw) -> None:
    shape = draw.shape(1, 4)
    draw.node([draw.operand(shape, 0.4)], [draw.output([1, len(shape)], "INT64")])


@recipe("UNIQUE", "FLOAT32 INT32 INT8")
def unique(draw: Draw) -> None:
    outputs = [draw.output([1]), draw.output([6], "INT32")]
    draw.node([draw.operand([6], 0.4)], outputs, "UniqueOptions", idx_out_type="INT32")


@recipe("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", "FLOAT32")
def non_max_suppression(draw: Draw) -> None:
    soft = draw.op.endswith("V5")
    thresholds = [draw.operand([], 0.8) for _ in range(2 + soft)]
    outputs = [draw.output([3], "INT32"), *(draw.output([3]) for _ in range(soft)), draw.output([], "INT32")]
    draw.node([draw.input([6, 4]), draw.input([6]), draw.integers(3, 0, 0.6), *thresholds], outputs)


@recipe("RFFT2D", "FLOAT32")
def rfft(draw: Draw) -> None:
    batch = draw.shape(0, 2)
    operands = [draw.operand([*batch, 4, 8]), draw.integers([4, 8], 0, 0.7)]
    draw.node(operands, [draw.output([*batch, 4, 5], "COMPLEX64")])


@recipe("SKIP_GRAM", "STRING")
def skip_gram(draw: Draw) -> None:
    draw.single([draw.input([1])], [1], "SkipGramOptions", ngram_size=2)


@recipe("LSH_PROJECTION", "INT32")
def lsh_projection(draw: Draw) -> None:
    kind = draw.pick("SPARSE", "DENSE")
    operands = [draw.constant([3, 2], "FLOAT32"), draw.input([5])]
    draw.node(
        operands, [draw.output([3 if kind == "SPARSE" else 6], "INT32")], "LSHProjectionOptions", type=kind
    )


@recipe("TFLite_Detection_PostProcess", "FLOAT32 UINT8")
def detection_post_process(draw: Draw) -> None:
    most, scales = draw.size(), dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), 5.0)
    options = {
        "max_detections": most,
        "max_classes_per_detection": draw.pick(1, 2),
        "num_classes": 2,
        **scales,
    }
    operands = [draw.input([1, 6, 4]), draw.input([1, 6, 3]), draw.constant([6, 4])]
    outputs = [draw.output([], "FLOAT32") for _ in range(4)]  # as the converter writes them
    draw.node(operands, outputs, custom_options=bytes(flexbuffers.Dumps(options)))


@recipe("AudioSpectrogram", "FLOAT32")
def audio_spectrogram(draw: Draw) -> None:
    options = {"window_size": draw.pick(8, 12, 80), "stride": draw.pick(2, 5), "magnitude_squared": True}
    draw.single([draw.input([64, draw.size()])], [], custom_options=bytes(flexbuffers.Dumps(options)))


@recipe("Mfcc", "FLOAT32")
def mfcc(draw: Draw) -> None:
    limits = {"upper_frequency_limit": 4000, "lower_frequency_limit": 20, "filterbank_channel_count": 40}
    options = flexbuffers.Dumps({**limits, "dct_coefficient_count": draw.size()})
    draw.single([draw.input([1, 5, 129]), draw.constant([1], "INT32")], [], custom_options=bytes(options))
