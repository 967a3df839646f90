"""Time whole processes in paired runs, and print the table of docs/accuracy-and-speed.md."""

import argparse
import compileall
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import tflite_partition

ROOT = Path(__file__).parents[2]
TOOL = Path(sys.executable).with_name("tflite-partition")
MEMORY_TARGET_MIB = 50
Command = Sequence[str | Path]

_INTERPRETER = """
import sys
from ai_edge_litert.interpreter import Interpreter
for path in sys.argv[1:]:
    interpreter = Interpreter(model_path=path)
    try:
        interpreter.allocate_tensors()
    except RuntimeError:  # a custom op is unresolved
        pass
    interpreter._get_ops_details()
"""
_PARTITIONER = """
import sys
from tests.support.oracles.interpreter import interpreter_plans
interpreter_plans(open(sys.argv[1], "rb").read(), ["flex"])
"""


class Pair(NamedTuple):
    work: str
    ours: Command
    peer_name: str
    peer: Command
    target: float | None


def pairs(arguments: argparse.Namespace) -> Iterator[Pair]:
    def against_interpreter(work: str, paths: Sequence[Path], output: str, target: float) -> Pair:
        ours: Command = [TOOL, *paths, "-d", "xnnpack", "--format", output]
        peer: Command = [sys.executable, "-c", _INTERPRETER, *paths]
        return Pair(f"{work}, `-d xnnpack`, {output}", ours, "interpreter", peer, target)

    small, large = ROOT / "models/cnn_float.tflite", arguments.large.resolve()
    yield (first := against_interpreter("172 nodes", [small], "json", 0.8))
    yield against_interpreter("172 nodes", [small], "text", 1.2)
    if arguments.edge_lint:
        program, matrix = (path.resolve() for path in arguments.edge_lint)
        yield Pair(first.work, first.ours, "edge-lint", [program, small, "--matrix", matrix, "--json"], None)
    if arguments.zoo:
        folder, listing = arguments.zoo
        paths = [folder.resolve() / name for name in json.loads(listing.read_text())]
        yield against_interpreter(f"{len(paths)} models", paths, "json", 0.5)
    yield against_interpreter("20,000-node transformer", [large / "transformer_20k.tflite"], "text", 0.5)
    short, long = ([TOOL, large / f"chain_{size}.tflite", "-d", "flex"] for size in ("10k", "100k"))
    probe = [sys.executable, "-c", _PARTITIONER, short[1]]
    yield Pair("10,000-node chain, `-d flex`, text", short, "runtime's partitioner", probe, 0.25)
    yield Pair("100,000-node chain, `-d flex`, text", long, "10,000-node chain", short, 11)


def run(command: Command) -> tuple[float, float]:
    """Return the seconds that it took, and its peak resident MiB (Linux)."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=ROOT)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {' '.join(map(str, command))[:200]}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def against(value: float, target: float | None, unit: str = "") -> str:
    return "" if target is None else f"{target}{unit}{'' if value <= target else ', missed'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path, help="a folder for the large models, made if they are missing")
    parser.add_argument(
        "--zoo", type=Path, nargs=2, metavar=("FOLDER", "JSON"), help="models, and a list of them"
    )
    parser.add_argument("--edge-lint", type=Path, nargs=2, metavar=("PROGRAM", "MATRIX"))
    parser.add_argument("--runs", type=int, default=11)
    arguments = parser.parse_args()
    # In another process: a child's peak memory starts at its parent's.
    subprocess.run([sys.executable, "-m", "scripts.benchmark.large_models", arguments.large], check=True)
    compileall.compile_dir(tflite_partition.__path__[0], quiet=1)  # as pip does on installing
    print("| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for pair in pairs(arguments):
        _, *times = ((run(pair.ours)[0], run(pair.peer)[0]) for _ in range(arguments.runs + 1))
        ours, peer = (1000 * median(side) for side in zip(*times, strict=True))
        ratio = median(first / second for first, second in times)
        figures = f"{ours:,.0f} ms | {pair.peer_name}: {peer:,.0f} ms | {ratio:.2f}"
        print(f"| {pair.work} | {figures} | {against(ratio, pair.target)} |", flush=True)
    _, memory = run([TOOL, arguments.large.resolve() / "big_3g.tflite"])
    print(
        f"| 3 GB model, text | {memory:.0f} MiB resident | | | {against(memory, MEMORY_TARGET_MIB, ' MiB')} |"
    )


if __name__ == "__main__":
    main()
