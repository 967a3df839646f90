"""Paste each advice to reorder or outline, and ask the real delegate whether it kept its promise.

    python -m scripts.check_advice models -d gpu -d gpu-classic

It also requires each route's last total to be what its what-if flags give. Each -d is tried alone.
"""

import argparse
import contextlib
import io
import json
import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tests.support.sweep.truth import REFUSED, ask
from tflite_partition import load
from tflite_partition.cli import main as run_command

Entry = dict[str, Any]


def run(arguments: Sequence[str]) -> tuple[object, str]:
    """In this process, which spares each command its start."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        try:
            run_command(list(arguments))
        except SystemExit as exit:
            status = exit.code
    out.seek(0)
    return status, out.read()


def report(path: str, delegate: str, *flags: str) -> Entry:
    entry: Entry = json.loads(run([path, "-d", delegate, *flags, "--format", "json"])[1])["models"][0]
    return entry


def real_nodes(path: str, delegate: str) -> int | None:
    """How many nodes the real delegate takes; None where the runtime gives no answer."""
    answer = ask(delegate, load(path)).answer
    if answer is None or answer == REFUSED:
        return None if answer is None else 0
    macros = (step for steps in answer.values() for step in steps if isinstance(step, dict))
    return sum(len(macro["nodes"]) for macro in macros if macro["delegate"] != "flex")


def taken(entry: Entry) -> Entry:
    return {key: entry["totals"]["delegates"][0][key] for key in ("nodes", "partitions", "macs")}


def broken_promises(action: Entry, after: Entry) -> Iterator[str]:
    # An outline also takes the DEQUANTIZEs of float16 weights, which its promise leaves out.
    if taken(after) | {"nodes": min(taken(after)["nodes"], action["after"]["nodes"])} != action["after"]:
        yield f"it promised {action['after']}, and gave {taken(after)}"


def check_route(entry: Entry, delegate: str) -> Iterator[str]:
    last, found = (
        entry["route"]["steps"][-1]["after"],
        taken(report(entry["path"], delegate, *entry["route"]["what_if"])),
    )
    if last != found:
        yield f"the route ends at {last}, and the what-if gives {found}"


def check_command(entry: Entry, action: Entry, delegate: str, tally: Counter[str]) -> Iterator[str]:
    _, *arguments = shlex.split(action["command"])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if status := run(arguments)[0]:
            yield f"{action['command']} exits with {status}"
            return
        after, real = report(arguments[-1], delegate), real_nodes(arguments[-1], delegate)
    yield from (f"{action['action']}: {text}" for text in broken_promises(action, after))
    if real is None:
        print(f"{os.path.relpath(entry['path'])} -d {delegate}: the runtime gives no answer on the result")
        tally["commands on whose result the runtime gives no answer"] += 1
    elif real != taken(after)["nodes"]:
        yield f"the real delegate takes {real} nodes of the result, and we say {taken(after)['nodes']}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="models, or folders of them")
    parser.add_argument("-d", dest="delegates", action="append", choices=("gpu", "gpu-classic", "xnnpack"))
    arguments, tally = parser.parse_args(), Counter[str]()
    files = [file for path in arguments.paths for file in sorted(path.rglob("*.tflite")) or [path]]
    for path, delegate in ((os.path.abspath(f), d) for f in files for d in arguments.delegates or ["gpu"]):
        entry, checks = report(path, delegate), {}
        tally["reports"] += 1
        if entry.get("route"):
            checks["routes"] = check_route(entry, delegate)
        for action in entry.get("advice", ()):
            if action["after"] is not None:
                checks[f"{action['action']} commands"] = check_command(entry, action, delegate, tally)
        for kind, check in checks.items():
            faults = list(check)
            tally[f"{kind} that {'fail' if faults else 'hold'}"] += 1
            for fault in faults:
                print(f"{os.path.relpath(path)} -d {delegate}: {fault}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    return int(any(what.endswith("fail") for what in tally))


if __name__ == "__main__":
    sys.exit(main())
