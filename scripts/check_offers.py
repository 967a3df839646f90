"""Does the text report offer `fix` wherever that makes a model whole, and never where it writes a copy?

    python -m scripts.check_offers FOLDER... -d gpu -d gpu-classic

It runs every command that the report offers, and tries `fix` itself, with no flags and with all of them.
"""

import argparse
import contextlib
import json
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from scripts.check_advice import Entry, report, run
from tflite_partition.rewrite.rule import OPT_INS


def fix(arguments: Sequence[str]) -> Entry | None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        status, out = run([*arguments, "--no-verify", "--format", "json"])
    return None if status else json.loads(out)


def makes_whole(result: Entry | None) -> bool:
    def is_whole(state: Entry) -> bool:
        return not (state["cpu_nodes"] or state["flex_nodes"] or state["failures"])

    return result is not None and is_whole(result["after"]) and not is_whole(result["before"])


def judge(path: str, delegate: str) -> str:
    lines = run([path, "-d", delegate, "-v"])[1].splitlines()
    offered = [
        fix(shlex.split(line)[1:]) for line in lines if line.lstrip().startswith("tflite-partition fix ")
    ]
    if not all(each and each["changed"] for each in offered):
        return "WRONG: it offers a fix that writes a copy, or fails"
    if any(map(makes_whole, offered)):
        return "offered, and whole"
    shapes = report(path, delegate).get("assumed_shapes", ())
    pins = [
        w for each in shapes for w in ("--input-shape", f"{each['name']}={','.join(map(str, each['shape']))}")
    ]
    command = ["fix", path, "-d", delegate, "-o", "fixed.tflite"]
    if any(makes_whole(fix([*command, *flags])) for flags in ([], [*pins, "--allow", ",".join(OPT_INS)])):
        return "WRONG: fix makes it whole, and that is not offered"
    return "offered, and changed" if offered else "not offered"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("-d", dest="delegates", action="append", required=True)
    arguments, tally = parser.parse_args(), Counter[str]()
    for path in (file for folder in arguments.folders for file in sorted(folder.rglob("*.tflite"))):
        for delegate in arguments.delegates:
            tally[verdict := judge(str(path.resolve()), delegate)] += 1
            if verdict.startswith("WRONG"):
                print(f"{path} -d {delegate}: {verdict}", flush=True)
    print("; ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    return int(any(what.startswith("WRONG") for what in tally))


if __name__ == "__main__":
    sys.exit(main())
