import pytest

from tests.support.flex_oracle import FlexOracle


@pytest.fixture(scope="session")
def oracle(flex_python):
    oracle = FlexOracle(flex_python)
    yield oracle
    oracle.close()
