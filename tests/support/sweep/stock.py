"""What a stock interpreter does with a model when it allocates tensors.

As a program, this answers for TensorFlow's interpreter, in the Python that has TensorFlow.
"""

import os
import pickle
import sys
from importlib import import_module
from typing import Any, NamedTuple

from tests.support.oracles import probe
from tests.support.oracles.isolation import isolated

UNRESOLVED = "unresolved custom op"  # XNNPACK has made its choice, and may not have been prepared
_NAMES = {"TfLiteXNNPackDelegate": "xnnpack", "TfLiteFlexDelegate": "flex"}


class Allocation(NamedTuple):
    plans: probe.Plans | None  # None if it does not allocate
    log: str
    is_valid: bool  # it allocates, or does so without XNNPACK


def allocate(runtime: Any, model: bytes) -> Allocation:
    """`runtime` is the module that has `Interpreter`."""
    plans, log = isolated(_plans, runtime, model, "AUTO")
    if plans:
        return Allocation(plans, log, True)
    alone = isolated(_plans, runtime, model, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    return Allocation(None, log, bool(alone.value) and UNRESOLVED not in alone.log)


def _plans(runtime: Any, model: bytes, resolver: str) -> probe.Plans:
    kind = runtime.OpResolverType[resolver]
    interpreter = runtime.Interpreter(model_content=model, num_threads=1, experimental_op_resolver_type=kind)
    try:
        interpreter.allocate_tensors()
    except RuntimeError as error:
        if UNRESOLVED not in str(error):
            raise
        os.write(2, UNRESOLVED.encode())
    plans = probe.current_plans(interpreter)
    for step in (step for steps in plans.values() for step in steps if isinstance(step, dict)):
        step["delegate"] = _NAMES[step["delegate"]]
    return plans


def _serve() -> None:
    runtime = import_module("tensorflow.lite.python.interpreter")
    while sys.stdin.buffer.peek(1):
        pickle.dump(tuple(allocate(runtime, pickle.load(sys.stdin.buffer))), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
