"""Comparing two files, such as a model and its quantized form.

Quantized ends count as the numbers they stand for.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.graph.model import Model, Tensor
from tflite_partition.graph.schema import DType
from tflite_partition.graph.types import INTEGER_TYPES
from tflite_partition.ops.sizes import fits_signature
from tflite_partition.verification.job import as_file, needs_flex
from tflite_partition.verification.judge import output_measures
from tflite_partition.verification.reference import Given, given_inputs, with_outputs_like
from tflite_partition.verification.results import TargetRun, Verification, as_sentence
from tflite_partition.verification.runner import Backend, Entry, Invoke, RunResult, entries_of
from tflite_partition.verification.targets import Verifier, tolerance_for


def compare_files(
    verifier: Verifier, model: Model, other: Model, delegates: Sequence[Delegate], inputs: str | None
) -> Verification:
    """`other` runs on the CPU kernels, and `model` on each delegate, or with none on the CPU kernels too."""
    pairs = _paired_entries(model, other)
    given = _given(inputs, model, other, pairs) if inputs else None
    with as_file(other) as other_path, as_file(model) as path:
        try:
            if given is None and _has_quantized_input(model):  # so that both get values that it can hold
                own = verifier.reference(model, path, None).invokes
                given = {
                    pairs[e.key].theirs.key: pairs[e.key].to_theirs(values) for e, values, _ in reversed(own)
                }
            reference = verifier.reference(other, other_path, given)
        except ModelError as error:
            return Verification(
                model.path,
                [TargetRun("cpu", "float32", False, "unverified", notes=[f"{other.path}: {error}."])],
            )
        by_theirs = {pair.theirs.key: pair for pair in pairs.values()}
        used = [by_theirs[each.entry.key] for each in reference.invokes]
        invokes = [
            Invoke(pair.ours, pair.to_ours(each.inputs))
            for pair, each in zip(used, reference.invokes, strict=True)
        ]
        expected = [
            pair.real_outputs_of_theirs(values) for pair, values in zip(used, reference.outputs, strict=True)
        ]
        on_cpu = verifier.runner(Backend.CPU, needs_flex(model)).run(path, invokes)
        runs = []
        targets: list[Delegate | None] = [each for each in delegates if not each.is_fallback]
        for delegate in targets or [None]:
            run, result = _run(verifier, model, path, delegate, invokes, on_cpu)
            if result.error:
                runs.append(
                    run._replace(
                        status="unverified" if result.is_unable else "fails",
                        notes=[as_sentence(result.error)],
                    )
                )
                continue
            actual = [
                pair.real_outputs_of_ours(values) for pair, values in zip(used, result.outputs, strict=True)
            ]
            found = output_measures(model, invokes, expected, actual)
            far = max((each.distance for each in found.values()), default=0)
            tolerance = max(tolerance_for(each, run.precision) for each in (model, other))
            runs.append(
                run._replace(
                    status="agrees" if far <= tolerance else "differs",
                    distance=far,
                    tolerance=tolerance,
                    outputs=found,
                    ran_on=result.runtime,
                )
            )
    return Verification(model.path, runs)


def _run(
    verifier: Verifier,
    model: Model,
    path: str,
    delegate: Delegate | None,
    invokes: Sequence[Invoke],
    on_cpu: RunResult,
) -> tuple[TargetRun, RunResult]:
    run = TargetRun(delegate.full_name if delegate else "cpu", "float32", False, "agrees")
    if delegate is None or on_cpu.error:
        return run, on_cpu
    runner = verifier.own_runner(delegate, model)
    if runner is None:
        why = (
            f"{delegate.full_name} cannot be run on this computer; leave out -d to compare on the CPU kernels"
        )
        return run._replace(simulated=True), RunResult(error=why, is_unable=True)
    if delegate.runs_on == "gpu" and verifier.adapter and verifier.adapter.has_float16:
        run = run._replace(precision="float16")
    return run, runner.run(path, with_outputs_like(invokes, on_cpu.outputs))


class _Pair:
    """One signature in both models.

    Ends are matched by name where the names are the same, and else by place.
    """

    def __init__(self, model: Model, ours: Entry, other: Model, theirs: Entry) -> None:
        self.ours, self.theirs = ours, theirs
        self._ours, self._theirs = (
            model.subgraphs[ours.subgraph].tensors,
            other.subgraphs[theirs.subgraph].tensors,
        )
        if (len(ours.inputs), len(ours.outputs)) != (len(theirs.inputs), len(theirs.outputs)):
            raise ModelError(f"it has other numbers of inputs or outputs than {other.path}")
        self._inputs = _places(ours.input_names, theirs.input_names, len(ours.inputs))
        self._outputs = _places(ours.output_names, theirs.output_names, len(ours.outputs))
        for tensor, place in zip(ours.inputs, self._inputs, strict=True):
            one, twin = self._ours[tensor], self._theirs[theirs.inputs[place]]
            if not (
                fits_signature(one.shape, twin.shape_signature)
                or fits_signature(twin.shape, one.shape_signature)
            ):
                raise ModelError(
                    f"its input {one.name!r} is {list(one.shape)}, and {list(twin.shape)} in {other.path}"
                )

    def to_ours(self, values: Sequence[Any]) -> list[Any]:
        return [
            _stored(_real(values[place], self._theirs[self.theirs.inputs[place]]), self._ours[tensor])
            for tensor, place in zip(self.ours.inputs, self._inputs, strict=True)
        ]

    def to_theirs(self, values: Sequence[Any]) -> list[Any]:
        real = {
            place: _real(value, self._ours[t])
            for place, value, t in zip(self._inputs, values, self.ours.inputs, strict=True)
        }
        return [_stored(real[place], self._theirs[tensor]) for place, tensor in enumerate(self.theirs.inputs)]

    def real_outputs_of_ours(self, values: Sequence[Any]) -> list[Any]:
        return [_real(value, self._ours[t]) for value, t in zip(values, self.ours.outputs, strict=True)]

    def real_outputs_of_theirs(self, values: Sequence[Any]) -> list[Any]:
        """In the order of ours."""
        return [_real(values[place], self._theirs[self.theirs.outputs[place]]) for place in self._outputs]


def _paired_entries(model: Model, other: Model) -> dict[str | None, _Pair]:
    ours, theirs = entries_of(model), {each.key: each for each in entries_of(other)}
    if len(ours) == len(theirs) == 1:
        theirs = {ours[0].key: next(iter(theirs.values()))}
    if {each.key for each in ours} != theirs.keys():
        raise ModelError(f"it has other signatures than {other.path}")
    return {each.key: _Pair(model, each, other, theirs[each.key]) for each in ours}


def _given(path: str, model: Model, other: Model, pairs: Mapping[str | None, _Pair]) -> Given:
    """For `other`, from a file that fits either model."""
    with suppress(ConfigError):
        return given_inputs(path, other)
    return {
        pairs[key].theirs.key: pairs[key].to_theirs(values)
        for key, values in given_inputs(path, model).items()
    }


def _places(ours: Mapping[str, int], theirs: Mapping[str, int], count: int) -> list[int]:
    if ours.keys() == theirs.keys() and len(set(ours.values())) == count:
        by_place = {place: theirs[name] for name, place in ours.items()}
        return [by_place[place] for place in range(count)]
    return list(range(count))


def _has_quantized_input(model: Model) -> bool:
    return any(
        _scale(model.subgraphs[each.subgraph].tensors[t]) for each in entries_of(model) for t in each.inputs
    )


def _scale(tensor: Tensor) -> tuple[float, int] | None:
    found = tensor.quantization
    if tensor.type not in INTEGER_TYPES or not (found and len(found.scales) == 1 and found.scales[0]):
        return None
    return found.scales[0], found.zero_points[0] if found.zero_points else 0


def _real(value: Any, tensor: Tensor) -> Any:
    return (value.astype(float) - scale[1]) * scale[0] if (scale := _scale(tensor)) else value


def _stored(real: Any, tensor: Tensor) -> Any:
    if tensor.type == DType.STRING:
        return real
    dtype = np.dtype(tensor.type.lower())
    if scale := _scale(tensor):
        real = np.clip(np.round(real / scale[0]) + scale[1], np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(real, dtype)
