"""Record what the stock interpreters do with the cases of `edges.loads`.

python -m tests.support.sweep.record_loading
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from tests.support.sweep.edges import loads
from tests.support.sweep.loading import LOADING_CHAINS, ask_stock
from tests.support.sweep.notation import build
from tests.support.sweep.stock import Allocation

_FOLDER = Path(__file__).parents[2] / "delegates/xnnpack"
_NOISE = re.compile(
    r"(INFO|WARNING): .*\n|.*UserWarning(?s:.*?)_WARNING\)\n|RuntimeError: |tflite/\S+|tensorflow/\S+"
)


def recorded(target: str) -> Iterator[tuple[str, Allocation]]:
    for line in (_FOLDER / f"{target}.jsonl").read_text("utf-8").splitlines():
        text, plans, log, is_valid = json.loads(line)
        yield text, Allocation(plans and {int(key): steps for key, steps in plans.items()}, log, is_valid)


def _line(target: str, text: str) -> str:
    answer = ask_stock(target, build(text))
    return json.dumps([text, *answer._replace(log=_NOISE.sub("", answer.log).strip())]) + "\n"


if __name__ == "__main__":
    for target in LOADING_CHAINS:
        (_FOLDER / f"{target}.jsonl").write_text(
            "".join(_line(target, text) for text in loads.texts()), "utf-8"
        )
