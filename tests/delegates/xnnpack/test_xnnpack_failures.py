import pytest

from tests.support.oracles.interpreter import interpreter_plans
from tests.support.oracles.isolation import isolated
from tests.support.oracles.prediction import predict
from tests.support.sweep.notation import build


@pytest.mark.parametrize(
    ("line", "id"),
    [
        ("FULLY_CONNECTED i8[1,4]q i8[4,4]q= -> i8[1,4]q | 2 scale=1e-8", "requantization-scale"),
        ("FULLY_CONNECTED f32[1,1,1,1,1,1,4] f32[4,4]= -> f32[1,4]", "tensor-rank"),
    ],
)
def test_a_failure_quotes_the_log(line, id):
    model = build(line)
    (failure,) = predict(model, ["xnnpack"]).failures
    assert failure.id == id
    assert failure.log in isolated(interpreter_plans, model, ["xnnpack"]).log
