import pytest

from tests.support.oracles.micro import installed


@pytest.fixture(scope="session")
def micro_oracle(oracles):
    assert installed(), "TFLite Micro is missing: run scripts/setup_oracles.sh"
