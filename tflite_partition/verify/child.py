"""The child process: a job on standard input, and verdicts on standard output, of which the last holds."""

import json
import os
import pickle
import sys

from tflite_partition.verify.job import INSTALL_ADVICE, Verdict


def main() -> None:
    job = pickle.load(sys.stdin.buffer)
    with open(os.dup(1), "w", encoding="ascii") as answers:
        os.dup2(2, 1)  # the runtime prints too

        def announce(verdict: Verdict) -> None:
            print(json.dumps(verdict), file=answers, flush=True)

        try:
            from tflite_partition.verify.compare import compare

            announce(compare(job, announce))
        except ImportError as error:
            announce(Verdict("unverified", f"{error}; {INSTALL_ADVICE}"))
        except Exception as error:  # such as a type that the interpreter cannot pass
            announce(Verdict("unverified", f"{type(error).__name__}: {error}"))
