"""Starting the child process, so that a crash of the runtime is an answer."""

import json
import os
import pickle
import subprocess
import sys
from tempfile import TemporaryDirectory

import tflite_partition
from tflite_partition.verify.job import Job, Verdict

MAX_SECONDS = 1800  # a WHILE may never end on seeded inputs

# The package goes last on the path, so that another Python finds its own runtime first.
_START = "import sys; sys.path.append(sys.argv[1]); from tflite_partition.verify.child import main; main()"


def verify(job: Job, python: str = sys.executable) -> Verdict:
    installed_in = os.path.dirname(os.path.dirname(os.path.abspath(tflite_partition.__file__)))
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            child = subprocess.run(
                [python, "-c", _START, installed_in],
                input=pickle.dumps(job),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=folder,
                timeout=MAX_SECONDS,
            )
    except subprocess.TimeoutExpired:
        return Verdict("unverified", f"the models did not finish in {MAX_SECONDS // 60} minutes")
    except OSError as error:
        return Verdict("unverified", f"cannot start {python}: {error.strerror}")
    answers = [line for line in child.stdout.splitlines() if line.startswith(b'["')]
    if not answers:
        return Verdict("unverified", f"the runtime ended with status {child.returncode} as it started")
    return Verdict(*json.loads(answers[-1]))
