"""The child process: a job on standard input, and verdicts on standard output, of which the last holds."""

import json
import os
import pickle
import sys

from tflite_partition.verify.job import FLEX_ADVICE, INSTALL_ADVICE, Verdict


def main() -> None:
    job = pickle.load(sys.stdin.buffer)
    with open(os.dup(1), "w", encoding="ascii") as answers:
        os.dup2(2, 1)  # the runtime prints too

        def announce(verdict: Verdict) -> None:
            print(json.dumps({"verdict": verdict, "attempt": None}), file=answers, flush=True)

        def attempting(name: str) -> None:
            print(json.dumps({"attempt": name}), file=answers, flush=True)

        try:
            from tflite_partition.verify.compare import compare

            announce(compare(job, announce, attempting))
        except ImportError as error:
            announce(Verdict("unverified", f"{error}; {FLEX_ADVICE if job.needs_flex else INSTALL_ADVICE}"))
        except Exception as error:  # such as a type that the interpreter cannot pass
            announce(Verdict("unverified", f"{type(error).__name__}: {error}"))
