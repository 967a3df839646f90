import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.support.model_builder import ModelBuilder
from tflite_partition.facts.runtime_versions import Need, oldest_runtime, too_new_for
from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.schema import Op


def with_codes(*codes):
    builder = ModelBuilder()
    builder.main.outputs = [builder.main.input([1])]
    for op, version in codes:
        builder.operator_code(op, version)
    return builder.pack()


def test_the_newest_op_decides_by_number():
    model = load_one(with_codes(("GELU", 1), ("FULLY_CONNECTED", 12), ("ADD", 1), ("Mine", 99)))
    assert oldest_runtime(model) == Need("2.17", "FULLY_CONNECTED", 12)
    assert [need.op for need in too_new_for(model, (2, 8, 4))] == ["FULLY_CONNECTED", "GELU"]
    assert too_new_for(model, (2, 17, 0)) == []


@pytest.mark.parametrize("code", [("ADD", 99), ("ADD", 0), ("BROADCAST_TO", 1), ("STABLEHLO_CBRT", 1)])
def test_an_unknown_version_is_met_by_no_release(code):
    model = load_one(with_codes(("GELU", 1), code))
    assert [oldest_runtime(model)] == too_new_for(model, (9, 0, 0)) == [Need(None, *code)]


def test_custom_ops_need_no_release():
    assert oldest_runtime(load_one(with_codes(("Mine", 1)))) is None


def test_the_real_runtime_loads_every_version_that_has_a_release():
    codes = [(op, version) for op in set(Op) - {"CUSTOM"} for version in range(1, 20)]
    unknown = {(need.op, need.version) for need in too_new_for(load_one(with_codes(*codes)), (9, 0, 0))}
    known = sorted(set(codes) - unknown)
    assert len(known) > 400
    Interpreter(model_content=with_codes(*known))
    with pytest.raises(ValueError, match="ADD"):
        Interpreter(model_content=with_codes(*known, ("ADD", 99)))
