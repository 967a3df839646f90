import random

import pytest

from scripts.fuzz.inputs import mutate, seeds
from scripts.fuzz.target import exercise

SEEDS = seeds()


@pytest.mark.parametrize("number", range(len(SEEDS)))
def test_damage_gives_an_answer_or_a_clear_error(number):
    rng = random.Random(number)
    assert exercise(SEEDS[number])
    loaded = [exercise(mutate(SEEDS[number], rng)) for _ in range(25)]
    assert any(loaded), "no damaged file reached the delegates"
