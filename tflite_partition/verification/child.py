"""The child process: a job on standard input, and facts on standard output; the last of each name holds."""

import json
import os
import pickle
import sys

from tflite_partition.verification.job import FLEX_ADVICE, INSTALL_ADVICE, Verdict


def main() -> None:
    pickled, job = sys.stdin.buffer.read(), None
    with open(os.dup(1), "w", encoding="ascii") as answers:
        os.dup2(2, 1)  # the runtime prints too

        def tell(**facts: object) -> None:
            print(json.dumps(facts), file=answers, flush=True)

        def announce(verdict: Verdict) -> None:
            tell(verdict=verdict, attempt=None)

        try:
            job = pickle.loads(pickled)
            from tflite_partition.verification.compare import compare
            from tflite_partition.verification.compare_fix import compare_fix

            announce((compare_fix if job.fix else compare)(job, announce, tell))
        except ImportError as error:
            announce(
                Verdict("unverified", f"{error}; {FLEX_ADVICE if job and job.needs_flex else INSTALL_ADVICE}")
            )
        except Exception as error:  # such as a type that the interpreter cannot pass
            announce(Verdict("unverified", f"{type(error).__name__}: {error}"))
