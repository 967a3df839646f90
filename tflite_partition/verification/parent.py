"""Starting the child process, so that a crash of the runtime is an answer."""

import json
import os
import pickle
import subprocess
import sys
from tempfile import TemporaryDirectory
from typing import Any

import tflite_partition
from tflite_partition.verification.job import FLEX_PYTHON, Job, Verdict

MAX_SECONDS = 1800  # a WHILE may never end on seeded inputs

# Only the package is borrowed: its neighbours may be built for another Python.
_START = """
import importlib.util, sys
if sys.version_info < (3, 11): sys.exit("it is older than Python 3.11")
spec = importlib.util.spec_from_file_location("tflite_partition", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module(sys.argv[2]).main()
"""


def child_command(python: str, module: str) -> list[str]:
    """Runs the `main` of one of our modules, in a Python that need not have the package."""
    return [python, "-c", _START, os.path.abspath(tflite_partition.__file__), module]


def full_path(python: str) -> str:
    """The child starts in another folder."""
    python = os.path.expanduser(python)
    return os.path.abspath(python) if os.path.dirname(python) else python


def verify(job: Job, python: str | None = None) -> Verdict:
    return Verdict(*ask(job, python)["verdict"])


def ask(job: Job, python: str | None = None) -> dict[str, Any]:
    """All that the child said. It starts again without each attempt in which the original crashed."""
    named = os.environ.get(FLEX_PYTHON) if job.needs_flex and not python else None
    python = full_path(python or named or sys.executable)
    shown = f"{python}, which {FLEX_PYTHON} names" if named else python
    try:
        while (answer := _answer(job, python, shown)).get("attempt"):
            job = job._replace(fatal=job.fatal | {answer["attempt"]})
    except subprocess.TimeoutExpired:
        return _unverified(f"the models did not finish in {MAX_SECONDS // 60} minutes")
    except OSError as error:
        return _unverified(f"cannot start {shown}: {error.strerror}")
    return answer


def _answer(job: Job, python: str, shown: str) -> dict[str, Any]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        child = subprocess.run(
            child_command(python, "tflite_partition.verification.child"),
            input=pickle.dumps(job, protocol=4),  # another numpy has to read the arrays
            capture_output=True,
            cwd=folder,
            timeout=MAX_SECONDS,
        )
    answer: dict[str, Any] = {}
    for line in child.stdout.splitlines():
        if line.startswith(b'{"') and line.endswith(b"}"):
            answer |= json.loads(line)
    if answer:
        return answer
    said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return _unverified(f"cannot use {shown}: {said or f'it ended with status {child.returncode}'}")


def _unverified(why: str) -> dict[str, Any]:
    return {"verdict": Verdict("unverified", why)}
