"""Where Arm's Vela compiler places each node of a model with one subgraph.

    python -m tests.support.oracles.vela MODEL [ethos-u55 | ethos-u65 | ethos-u85]

Needs `scripts/setup_oracles.sh`, run with this version of Python.
"""

import csv
import functools
import io
import json
import re
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tests.support.oracles import ORACLES
from tests.support.oracles.isolation import isolated
from tflite_partition.format.load.sources import load_one

ACCELERATORS = {"ethos-u55": "ethos-u55-128", "ethos-u65": "ethos-u65-256", "ethos-u85": "ethos-u85-256"}

_PACKAGES = ORACLES / f"vela/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


class Placement(NamedTuple):
    """A node in neither list was fused or removed."""

    npu: list[int]
    cpu: list[int]
    reasons: list[tuple[str, str, str]]  # (op, output tensor, why)


class VelaFailed(RuntimeError):
    """Vela gives no placement for the model."""


def placement(model: bytes, delegate: str) -> Placement:
    main, *others = load_one(model).subgraphs
    if others:
        raise VelaFailed("Vela's database does not tell the nodes of several subgraphs apart")
    if any(node.name == "ethos-u" for node in main.nodes):
        raise VelaFailed("Vela has compiled the model already")
    with tempfile.TemporaryDirectory() as folder:
        answer = isolated(_compile, load_vela(), model, ACCELERATORS[delegate], Path(folder), seconds=120)
    if answer.value is None:
        raise VelaFailed(answer.log.strip()[-300:])
    reasons = re.findall(r"operator: (\w+), ofm: '(.*)'\nReason: (.*)", answer.log)
    return Placement(*_sides(answer.value), reasons)


@functools.cache
def load_vela() -> Callable[[list[str]], int]:
    """Importing takes longer than compiling a small model, so it is done once, before the forks."""
    if not (_PACKAGES / "ethosu").is_dir():
        raise FileNotFoundError(f"Vela is not in {_PACKAGES}; run scripts/setup_oracles.sh")
    sys.path.append(str(_PACKAGES))
    main: Callable[[list[str]], int] = import_module("ethosu.vela.vela").main
    return main


def _compile(vela: Callable[[list[str]], int], model: bytes, accelerator: str, folder: Path) -> str:
    path = folder / "model.tflite"
    path.write_bytes(model)
    sys.stdout = sys.__stdout__
    vela([str(path), "--enable-debug-db", "--output-dir", str(folder), "--accelerator-config", accelerator])
    print(flush=True)
    return (folder / "model_debug.xml").read_text()


def _sides(database: str) -> tuple[list[int], list[int]]:
    tables = {
        name: list(csv.DictReader(io.StringIO(body.strip())))
        for name, body in re.findall(r'<table name="(\w+)">\s*<!\[CDATA\[(.*?)\]\]>', database, re.S)
    }
    nodes = {row["id"]: int(row["ext_key"]) for row in tables["source"]}
    npu: set[int] = set()
    cpu: set[int] = set()
    for row in tables["perf"]:
        if nodes.get(row["source_id"], -1) >= 0:
            (cpu if row["operator"] == "Passthrough" else npu).add(nodes[row["source_id"]])
    return sorted(npu - cpu), sorted(cpu)


if __name__ == "__main__":
    target = sys.argv[2] if len(sys.argv) > 2 else "ethos-u55"
    print(json.dumps(placement(Path(sys.argv[1]).read_bytes(), target)._asdict()))
