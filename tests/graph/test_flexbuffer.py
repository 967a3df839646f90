import random

import pytest
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st

from tflite_partition.errors import ModelError
from tflite_partition.graph import flexbuffer

KEYS = st.text(st.characters(min_codepoint=1, max_codepoint=127), max_size=8)
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, width=32),
    st.binary(),
)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12)


def built(fill, **options):
    builder = flexbuffers.Builder(**options)
    fill(builder)
    return bytes(builder.Finish())


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_reads_what_the_builder_writes(value):
    assert flexbuffer.loads(memoryview(flexbuffers.Dumps(value))) == value


@pytest.mark.parametrize(
    ("method", "argument", "expected"),
    [
        ("String", "größe", "größe".encode()),
        ("String", "x" * 70_000, b"x" * 70_000),
        ("Key", "name", b"name"),
        ("UInt", 2**64 - 1, 2**64 - 1),
        ("Float", 0.1, 0.1),
        ("IndirectInt", -300, -300),
        ("IndirectUInt", 2**40, 2**40),
        ("IndirectFloat", 1.5, 1.5),
        ("TypedVectorFromElements", [1, -70_000], [1, -70_000]),
        ("TypedVectorFromElements", [0.5, 2.0], [0.5, 2.0]),
        ("TypedVectorFromElements", [True, False], [True, False]),
        ("FixedTypedVectorFromElements", [1, -2], [1, -2]),
        ("FixedTypedVectorFromElements", [0.5, 1.0, 2.0], [0.5, 1.0, 2.0]),
        ("FixedTypedVectorFromElements", [1, 2, 3, 400], [1, 2, 3, 400]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_reads_each_type(method, argument, expected):
    assert flexbuffer.loads(built(lambda builder: getattr(builder, method)(argument))) == expected


def test_reads_a_typed_vector_of_strings():
    def fill(builder):
        with builder.TypedVector():
            builder.Key("a")
            builder.Key("bc")

    assert flexbuffer.loads(built(fill)) == [b"a", b"bc"]


def test_a_string_need_not_be_text():
    data = built(lambda builder: builder.String("abc")).replace(b"abc", b"\xff\x00\xfe")
    assert flexbuffer.loads(data) == b"\xff\x00\xfe"


def test_shared_strings_and_keys_are_ordinary():
    value = [{"k" * 500: "v" * 500}] * 500
    data = built(lambda builder: builder.Add(value), share_strings=True)
    assert flexbuffer.loads(data) == [{"k" * 500: b"v" * 500}] * 500


def test_shared_vectors_do_not_multiply():
    vector = 10 << 2
    data = bytes([0, 2, 1, 2, vector, vector]) + bytes([2, 5, 6, vector, vector]) * 50 + bytes([4, vector, 1])
    with pytest.raises(ModelError, match="far more values"):
        flexbuffer.loads(data)


def test_a_vector_that_holds_itself_is_refused():
    with pytest.raises(ModelError, match="nested"):
        flexbuffer.loads(bytes([1, 0, 10 << 2, 2, 10 << 2, 1]))


@pytest.mark.parametrize(
    "data", [b"", b"\0\0", b"\0\0\3", b"\0\0\x08", b"\x09\x14\1", b"\0\xfc\1", b"\0\x0c\1"]
)
def test_damage_is_a_model_error(data):
    with pytest.raises(ModelError, match="FlexBuffer is damaged"):
        flexbuffer.loads(data)


def test_mutations_are_read_or_refused():
    original = flexbuffers.Dumps({"a": [1, 2.5, "text", {"b": None}], "c": b"blob", "d": True, "e": 2**40})
    rng, refused = random.Random(0), 0
    for _ in range(3000):
        data = bytearray(original)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            flexbuffer.loads(bytes(data))
        except ModelError:
            refused += 1
    assert 0 < refused < 3000


@pytest.mark.parametrize("size", [0, 1, 100, 230, 240, 300])
def test_the_quick_way_to_a_pair_agrees_with_the_general_one(size):
    whole = bytes(flexbuffers.Dumps(["Erf", "x" * size]))
    assert flexbuffer.second_of_short_pair(whole) == (b"x" * size if size < 250 else None)
    for at in {*range(7), *range(len(whole) - 9, len(whole))}:
        for byte in range(256):
            changed = whole[:at] + bytes([byte]) + whole[at + 1 :]
            if (quick := flexbuffer.second_of_short_pair(changed)) is not None:
                assert flexbuffer.loads(changed)[1:] == [quick]
