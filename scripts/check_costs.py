"""Compare the CPU's cost profiles with the real runtime's time for one invoke, on one thread.

    python -m scripts.check_costs FOLDER...

It prints Spearman's rank correlation, with XNNPACK and with the builtin kernels alone. Models that do not
run on zeros are left out, as are those with loops, branches or custom ops, whose work no file tells.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.support.oracles.isolation import isolated
from tflite_partition import ModelError, load
from tflite_partition.cost.estimate import Estimate
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.profile import BUILTIN_KERNELS
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.graph.schema import Op

_SECONDS, _LEAST_RUNS, _MOST_RUNS = 0.05, 2, 200
_LEAST_SECONDS = (0, 1e-5, 1e-4)  # half of all models take a microsecond, which is the call itself
_GOAL = 0.9


def invoke_seconds(path: Path, resolver: OpResolverType) -> float:
    interpreter = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for each in interpreter.get_input_details():
        interpreter.set_tensor(each["index"], np.zeros(each["shape"], each["dtype"]))
    interpreter.invoke()
    times: list[float] = []
    while len(times) < _LEAST_RUNS or (sum(times) < _SECONDS and len(times) < _MOST_RUNS):
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return min(times)


def estimate_of(path: Path) -> Estimate | None:
    try:
        model = load(path)
    except ModelError:
        return None
    estimate = Estimate(apply_chain(model, resolve_chain(["xnnpack"])), Options())
    ops = {node.op for graph in model.subgraphs for node in graph.nodes}
    is_plain = len(model.signatures) < 2 and ops.isdisjoint((Op.WHILE, Op.IF, Op.CUSTOM))
    return estimate if is_plain and estimate.totals.nodes else None


def rank_correlation(pairs: list[tuple[float, float]]) -> float:
    ranks = np.argsort(np.argsort(np.array(pairs), axis=0), axis=0)
    return statistics.correlation(*ranks.T.tolist())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--dump", type=Path, help="write each model's work and times, to fit a profile to")
    arguments, rows = parser.parse_args(), []
    for path in (file for folder in arguments.folders for file in sorted(folder.rglob("*.tflite"))):
        if not (estimate := estimate_of(path)):
            continue
        resolvers = OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        seconds = [isolated(invoke_seconds, path, each, seconds=20).value for each in resolvers]
        if all(isinstance(each, float) for each in seconds):
            rows.append((path, estimate.totals, estimate.score.time, seconds))
    correlations = []
    for least in _LEAST_SECONDS:
        timed = [row for row in rows if row[3][0] >= least]
        delegated = rank_correlation([(price, seconds[0]) for _, _, price, seconds in timed])
        plain = rank_correlation(
            [(work.whole.work(BUILTIN_KERNELS), seconds[1]) for _, work, _, seconds in timed]
        )
        print(f"{len(timed)} models from {least * 1e6:.0f} µs: XNNPACK {delegated:.2f}, builtin {plain:.2f}")
        correlations.append(delegated)
    if arguments.dump:
        arguments.dump.write_text(json.dumps(rows, default=str))
    return int(correlations[0] < _GOAL)


if __name__ == "__main__":
    sys.exit(main())
