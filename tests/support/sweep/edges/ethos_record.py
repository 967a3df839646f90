"""Record Vela's answers for the Ethos-U edge cases, which the tests hold us to.

    python -m tests.support.sweep.edges.ethos_record

A line has the nodes that Vela leaves on the CPU for the U55, U65 and U85, then the case. `-` is none, and `!`
means that Vela does not compile the model.
"""

from pathlib import Path

from tests.support.oracles.vela import ACCELERATORS, VelaFailed, placement
from tests.support.sweep.edges.ethos import cases
from tflite_partition.formatting import ranges

RECORD = Path(__file__).parents[4] / "tests/delegates/ethos/vela_answers.txt"
NONE, FAILED = "-", "!"


def answer(model: bytes, delegate: str) -> str:
    try:
        return ranges(placement(model, delegate).cpu) or NONE
    except VelaFailed:
        return FAILED


if __name__ == "__main__":
    lines = [" ".join([*(answer(case.model, npu) for npu in ACCELERATORS), case.name]) for case in cases()]
    RECORD.write_text("\n".join(lines) + "\n", encoding="utf-8")
