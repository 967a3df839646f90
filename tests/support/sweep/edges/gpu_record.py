"""Record what both real GPU delegates do with the GPU edge cases, for tests that run without them.

python -m tests.support.sweep.edges.gpu_record tests/delegates/gpu/recorded.json
"""

import json
import sys
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from tests.support.sweep.edges import gpu
from tests.support.sweep.notation import build
from tests.support.sweep.truth import ask
from tflite_partition.format.load.sources import load_one

DELEGATES = ("gpu", "gpu-classic")
_VERSION = 1


def _digest(texts: Sequence[str]) -> str:
    return sha256("\n".join(texts).encode()).hexdigest()


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def record(path: Path) -> None:
    """Few answers differ, so each is stored once, and a case holds its place in that list."""
    texts = gpu.texts()
    models = [load_one(build(text)) for text in texts]
    places: dict[str, int] = {}
    fields: dict[str, object] = {"version": _VERSION, "cases": _digest(texts)}
    for delegate in DELEGATES:
        answers = (_compact(ask(delegate, model).answer) for model in models)
        fields[delegate] = [places.setdefault(answer, len(places)) for answer in answers]
    head = "".join(f'"{key}":{_compact(value)},\n' for key, value in fields.items())
    path.write_text("{" + head + '"answers":[\n' + ",\n".join(places) + "\n]}\n")


def recorded(path: Path) -> dict[str, dict[str, Any]]:
    """Each case's answers by delegate. One that could not take the model is absent."""
    stored, texts = json.loads(path.read_text()), gpu.texts()
    if (stored["version"], stored["cases"]) != (_VERSION, _digest(texts)):
        raise ValueError(f"the cases have changed: run python -m tests.support.sweep.edges.gpu_record {path}")
    answers = [
        {int(index): steps for index, steps in answer.items()} if isinstance(answer, dict) else answer
        for answer in stored["answers"]
    ]
    return {
        text: {name: answer for name in DELEGATES if (answer := answers[stored[name][at]]) is not None}
        for at, text in enumerate(texts)
    }


if __name__ == "__main__":
    record(Path(sys.argv[1]))
