import json
import random
import struct
from pathlib import Path

import pytest
from flatbuffers import flexbuffers

from tflite_partition import ModelError, load
from tflite_partition.graph.node_def import MAX_LIST_ITEMS, read_node_def

MODELS = Path(__file__).parents[2] / "models"


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def options(node_def):
    return bytes(flexbuffers.Dumps(["Op", node_def]))


def attribute(value):
    return read_node_def(options(field(5, field(1, b"key") + field(2, value)))).attributes["key"]


def real_options():
    nodes = load(MODELS / "cnn_flex.tflite").subgraphs[0].nodes
    return bytes(next(node for node in nodes if node.name == "FlexExtractImagePatches").custom_options)


SHAPE = field(2, field(1, -1)) + field(2, b"") + field(2, field(1, 300))


def test_reads_what_the_converter_writes():
    node_def = read_node_def(real_options())
    assert node_def.op == "ExtractImagePatches"
    assert node_def.attributes == {
        "T": "float32",
        "ksizes": [1, 2, 2, 1],
        "padding": "VALID",
        "rates": [1, 1, 1, 1],
        "strides": [1, 2, 2, 1],
    }


def test_reads_the_name_and_skips_unknown_fields():
    message = field(1, b"block/erf") + field(2, b"Erf") + field(3, b"x") + field(99, 7) + field(98, 1.0)
    assert read_node_def(options(message)) == ("block/erf", "Erf", {})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"", None),
        (field(2, b"SAME"), "SAME"),
        (field(2, b"\xff\xfe"), "<2 bytes>"),
        (field(2, b"x" * 1000), "<1000 bytes>"),
        (field(3, -1), -1),
        (field(4, 0.001), 0.001),
        (field(4, float("nan")), "nan"),
        (field(4, float("-inf")), "-inf"),
        (field(5, 1), True),
        (field(6, 19), "float16"),
        (field(6, 999), "dtype_999"),
        (field(7, SHAPE), [-1, 0, 300]),
        (field(7, field(3, 1)), None),
        (
            field(8, field(1, 9) + field(2, SHAPE) + field(4, b"data")),
            {"dtype": "int64", "shape": [-1, 0, 300]},
        ),
        (field(9, b"T"), "T"),
        (field(10, field(1, b"body")), "body"),
        (field(1, b""), []),
        (field(1, field(3, varint(1) + varint(-300))), [1, -300]),
        (field(1, field(3, 1) + field(3, 2)), [1, 2]),
        (field(1, field(4, struct.pack("<2f", 0.5, 2))), [0.5, 2.0]),
        (field(1, field(6, bytes([1, 7]))), ["float32", "string"]),
        (field(1, field(2, b"a") + field(2, b"b")), ["a", "b"]),
        (field(1, field(9, field(1, b"branch"))), ["branch"]),
        (field(1, field(3, bytes(10_000))), [0] * MAX_LIST_ITEMS + ["..."]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_attributes_are_plain_values(value, expected):
    assert json.dumps(attribute(value)) == json.dumps(expected)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        bytes(flexbuffers.Dumps({"op": "Erf"})),
        options(b"\x0a\x05ab"),
        options(b"\x0a" + varint(-1)),
        options(b"\x08" + b"\xff" * 20),
        options(b"\x0b"),
        options(field(1, 5)),
    ],
)
def test_damage_is_a_model_error(data):
    with pytest.raises(ModelError):
        read_node_def(data)


def test_mutations_give_json_or_a_model_error():
    original, rng, refused = real_options(), random.Random(0), 0
    for _ in range(2000):
        data = bytearray(original)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            json.dumps(read_node_def(bytes(data)), allow_nan=False)
        except ModelError:
            refused += 1
    assert 0 < refused < 2000
