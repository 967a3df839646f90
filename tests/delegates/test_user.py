import re
from pathlib import Path

import pytest

from tests.support.oracles.prediction import predict
from tests.support.sweep.notation import build
from tflite_partition.delegates.user import load_delegate
from tflite_partition.errors import ConfigError
from tflite_partition.partitioner.selection import Limits

SAMPLE = Path(__file__).parent / "samples/delegate_v1.toml"
MANUAL = Path(__file__).parents[2] / "docs/delegates/custom.md"
HEAD = 'schema_version = 1\nname = "npu"\n'
CONV = "CONV_2D {version} i8[1,4,4,1]q {weights} i32[1]q= -> i8[1,4,4,1]q {options}"


def conv(version="", weights="i8[1,1,1,1]q=", options=""):
    return CONV.format(version=version, weights=weights, options=options)


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (tmp_path / "npu.toml").write_text(text, encoding="utf-8")
        return str(tmp_path / "npu.toml")

    return write


def verdict(path, text):
    reason = predict(build(text), [str(path)]).outcomes[0].offers[0].rejected.get(0)
    return reason and (reason.rule, reason.found)


def test_version_1_loads():
    delegate = load_delegate(str(SAMPLE))
    assert (delegate.name, delegate.limits, delegate.static_only) == ("my-npu", Limits(2, 2), True)
    assert list(delegate.rules.ops) == ["ADD", "RESHAPE", "CONV_2D", "LEAKY_RELU", "custom:Decode"]


def test_the_manual_shows_the_sample():
    assert SAMPLE.read_text("utf-8") in MANUAL.read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (conv(), None),
        (conv("v3", options="stride_w=2 fused_activation_function=RELU"), None),
        (conv("v4"), ("conv-2d-version", "version is 4")),
        (conv(weights="i8[1,1,1,1]q"), ("conv-2d-constant-inputs", "it is not constant (input 1)")),
        (conv(weights="u8[1,1,1,1]q="), ("conv-2d-constant-type", "type is UINT8 (input 1)")),
        (conv(weights="i8[1,1,1]q"), ("conv-2d-min-rank", "rank is 3 (input 1)")),
        (conv(options="stride_w=3"), ("conv-2d-stride-w", "stride_w is 3")),
        (
            conv(options="fused_activation_function=TANH"),
            ("conv-2d-fused-activation-function", "fused_activation_function is TANH"),
        ),
        ("RESHAPE i8[4]q i32[2]=2 -> i8[2,2]q", None),
        ("ADD i16[4]q i16[4]q -> i16[4]q", ("type", "type is INT16 (input 0)")),
        ("ADD i8[4]q i8[1,1,1,1,4]q -> i8[1,1,1,1,4]q", ("max-rank", "rank is 5 (input 1)")),
        ("LEAKY_RELU i16[4]q -> i16[4]q alpha=0.2", None),
        ("LEAKY_RELU i16[4]q -> i16[4]q alpha=0.5", ("leaky-relu-alpha", "alpha is 0.5")),
        ("Decode i8[4]q -> i8[4]q", None),
        ("Encode i8[4]q -> i8[4]q", ("unsupported-op", "op is Encode")),
    ],
)
def test_verdicts(text, expected):
    assert verdict(SAMPLE, text) == expected


def test_limits_apply(toml):
    model = build("ABS f32[4] -> f32[4]; SIN %0 -> f32[4]; ABS %1 -> f32[4]; NEG %2 -> f32[4]")
    plan = predict(model, [toml(HEAD + 'max_partitions = 1\nops = ["abs", "NEG"]')])
    assert [(s.delegate, list(s.nodes)) for s in plan.subsets[0]] == [(None, [0, 1]), ("npu", [2, 3])]


def test_a_static_only_delegate_is_refused_for_a_dynamic_tensor():
    assert (
        "needs static shapes"
        in predict(build("RESHAPE i8[4]q i32[2] -> i8[2,2]q"), [str(SAMPLE)]).outcomes[0].refused
    )


def test_a_float_bound_holds_its_float32_value(toml):
    path = toml(HEAD + "[ops.LEAKY_RELU]\noptions.alpha = {max = 0.2}")
    assert verdict(path, "LEAKY_RELU f32[4] -> f32[4] alpha=0.2") is None
    assert verdict(path, "LEAKY_RELU f32[4] -> f32[4] alpha=0.25") == ("leaky-relu-alpha", "alpha is 0.25")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "NPU.TOML"
    path.write_text(SAMPLE.read_text("utf-8"), encoding=encoding, newline="\r\n")
    assert verdict(path, conv("v4")) == ("conv-2d-version", "version is 4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name = "npu"\nops = ["ADD"]', "begins with schema_version = 1"),
        ("schema_version = 2\nnew_key = 1", "schema_version: is 2, and this release reads 1"),
        ('schema_version = 1\nops = ["ADD"]', "the key 'name' is missing"),
        ('schema_version = 1\nname = "GPU"', "'GPU' already has a meaning"),
        ('schema_version = 1\nname = "my/npu"', "name: must be 1 to 64 letters"),
        (HEAD, "it lists no op"),
        (HEAD + "max_partition = 1", "unknown key 'max_partition' (did you mean 'max_partitions'?)"),
        (HEAD + "min_nodes = -1", "min_nodes: must be at least 0, not -1"),
        (HEAD + "min_nodes = true", "min_nodes: must be an integer, not true"),
        (HEAD + 'static_only = "yes"', "must be true or false, not the string 'yes'"),
        (HEAD + 'ops = ["CONV2D"]', "ops: unknown op 'CONV2D' (did you mean 'CONV_2D'?)"),
        (HEAD + 'ops = ["ADD", "add"]', "ADD is listed twice"),
        (HEAD + 'ops = ["CUSTOM"]', "a custom op is listed by its name"),
        (HEAD + 'ops = ["ADD", 1]', "ops[1]: must be a string, not 1"),
        (HEAD + "ops.ADD = true", "ops.ADD: must be a table, not true"),
        (HEAD + "[defaults]\nconstant_inputs = [1]", "defaults: unknown key 'constant_inputs'"),
        (HEAD + '[ops.ADD]\ntype = ["INT8"]', "ops.ADD: unknown key 'type' (did you mean 'types'?)"),
        (HEAD + '[ops.ADD]\ntypes = ["flaot32"]', "unknown type 'flaot32' (did you mean 'FLOAT32'?)"),
        (HEAD + "[ops.ADD]\ntypes = []", "ops.ADD.types: is empty"),
        (HEAD + "[ops.ADD]\nmin_rank = 4\nmax_rank = 2", "min_rank is above max_rank"),
        (HEAD + "[ops.ADD]\nconstant_inputs = [-1]", "positions count from 0"),
        (HEAD + "[ops.ABS]\noptions.axis = 1", "ABS has no option"),
        (
            HEAD + "[ops.MEAN]\noptions.keepdims = true",
            "unknown option 'keepdims' (did you mean 'keep_dims'?)",
        ),
        (HEAD + "[ops.MEAN]\noptions.keep_dims = 1", "options.keep_dims: must be true or false"),
        (
            HEAD + '[ops.MAX_POOL_2D]\noptions.padding = "VALD"',
            "unknown value 'VALD' (did you mean 'VALID'?)",
        ),
        (HEAD + "[ops.CONV_2D]\noptions.stride_w = {min = 2, max = 1}", "with min at most max"),
        (HEAD + "[ops.CONV_2D]\noptions.stride_w = {maxi = 1}", "(did you mean 'max'?)"),
        (HEAD + "[ops.ADD", "is not valid TOML"),
    ],
)
def test_a_fault_is_named(toml, text, message):
    with pytest.raises(ConfigError, match=f"npu.toml: .*{re.escape(message)}"):
        load_delegate(toml(text))


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(ConfigError, match="cannot be read: No such file"):
        load_delegate(str(tmp_path / "none.toml"))
    (tmp_path / "latin.toml").write_bytes(b'summary = "caf\xe9"')
    with pytest.raises(ConfigError, match="is not text in UTF-8"):
        load_delegate(str(tmp_path / "latin.toml"))
