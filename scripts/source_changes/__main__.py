"""Convert a model for each source change that the report advises, apply the change, and convert again.

    python -m scripts.source_changes keras      # needs TensorFlow and Keras 3
    python -m scripts.source_changes torch      # needs litert-torch

The report must advise the change for the first model, and its cause must be gone from the second.
"""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from scripts.source_changes.case import SourceCase
from tflite_partition import load, partition
from tflite_partition.analysis.route.source_changes import KERAS, PYTORCH


def steps_of(data: bytes, delegate: str) -> list[dict[str, Any]]:
    route = partition(load(data), delegate).to_dict()["route"]
    return list(route["steps"]) if route else []


def outputs_of(data: bytes, interpreter_class: Any) -> list[Any]:
    interpreter = interpreter_class(model_content=data)
    interpreter.allocate_tensors()
    for each in interpreter.get_input_details():
        values = np.random.default_rng(0).uniform(0, 4, each["shape"])
        interpreter.set_tensor(each["index"], values.astype(each["dtype"]))
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def fault(case: SourceCase, text: str, interpreter_class: Any) -> str | None:
    before, after = case.before(), case.after()
    steps = steps_of(before, case.delegate)
    advised = [step["cause"] for step in steps if (step["source_change"] or {}).get("text") == text]
    if not advised:
        return f"not advised; the causes are {[step['cause'] for step in steps]}"
    known = {step["cause"] for step in steps} - set(advised)
    left = [step["cause"] for step in steps_of(after, case.delegate)]
    if not known.issuperset(left):
        return f"the changed model has the causes {left}"
    if case.same_values:
        pairs = zip(outputs_of(before, interpreter_class), outputs_of(after, interpreter_class), strict=True)
        if not all(old.shape == new.shape and np.allclose(old, new, atol=1e-5) for old, new in pairs):
            return "the changed model computes something else"
    return None


def main(framework: str) -> int:
    cases = list(import_module(f"scripts.source_changes.from_{framework}").cases())
    runtime = (
        import_module("tensorflow").lite
        if framework == "keras"
        else import_module("ai_edge_litert.interpreter")
    )
    changes = KERAS if framework == "keras" else PYTORCH
    faults: dict[str, str | None] = dict.fromkeys(changes, "it has no case")
    faults |= {case.change: fault(case, changes[case.change], runtime.Interpreter) for case in cases}
    for change, found in faults.items():
        print(f"{framework} {change}: {found or 'holds'}")
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if sys.argv[1:] in (["keras"], ["torch"]) else __doc__)
