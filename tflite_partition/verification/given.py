"""The user's own inputs, from an .npz file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tflite_partition.errors import ConfigError, did_you_mean
from tflite_partition.graph.model import Model, Tensor
from tflite_partition.graph.schema import DType
from tflite_partition.ops.sizes import fits_signature
from tflite_partition.verification.job import Key, entry_points


class _Input(NamedTuple):
    wire: str
    names: list[str]  # the keys that it answers to, the most particular first
    shown: str
    type: str  # in the original
    tensor: Tensor  # in the result


def read_given(path: str, original: Model, result: Model) -> dict[Key, Any]:
    """The values for each signature that the file has all inputs of, in the original's types."""
    arrays, inputs = read_arrays(path), _inputs(original, result)
    given: dict[Key, Any] = {}
    used, lacking = set(), {}
    for label, wanted in inputs.items():
        keys = [next((name for name in each.names if name in arrays), None) for each in wanted]
        for each, key in zip(wanted, keys, strict=True):
            if key is not None and None in keys:
                lacking[key] = f"input {wanted[keys.index(None)].shown!r} of {label}"
            elif key is not None:
                given[label, each.wire] = _checked(arrays[key], each, f"{path}: input {key!r}")
                used.add(key)
    known = [each for wanted in inputs.values() for each in wanted]
    listed = ", ".join(dict.fromkeys(repr(each.shown) for each in known)) or "none"
    names = [name for each in known for name in each.names]
    for key in arrays:
        if key not in names:
            raise ConfigError(
                f"{path}: the model has no input {key!r}{did_you_mean(key, names)}; it has {listed}"
            )
    for key in (key for key in arrays if key not in used):
        if key in lacking:
            raise ConfigError(f"{path} has no array for {lacking[key]}")
        raise ConfigError(f"{path}: {key!r} names an input that another array is given for")
    if not given:
        raise ConfigError(f"{path} has no arrays; the model's inputs are {listed}")
    return given


def read_arrays(path: str) -> dict[str, Any]:
    key = None
    try:
        with open(path, "rb") as file:
            if file.read(2) != b"PK":
                raise ConfigError(f"{path} is not an .npz file; write one with numpy.savez(path, name=array)")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                arrays = {}
                for key in archive.files:
                    if not isinstance(value := archive[key], np.ndarray):
                        raise ConfigError(f"{path}: {key!r} is not an array")
                    arrays[key] = value
                return arrays
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror or error}") from None
    except ConfigError:
        raise
    except Exception as error:  # numpy's parser of headers and zipfile's decoders each raise their own
        why = "it holds Python objects; save a plain array" if "allow_pickle" in str(error) else error
        raise ConfigError(f"cannot read {f'{key!r} in ' if key else ''}{path}: {why}") from None


def _inputs(original: Model, result: Model) -> Mapping[str, list[_Input]]:
    signatures = {f"signature {each.key!r}": each for each in original.signatures}
    results, inputs = entry_points(result, ""), {}
    for label, call in entry_points(original, "").items():
        signature, twins, found = signatures.get(label), dict(results[label].inputs), []
        listed = original.subgraphs[call.subgraph].inputs
        for wire, index in call.inputs:
            tensor = original.subgraphs[call.subgraph].tensors[index]
            own = [name for name, each in signature.inputs if each == index] if signature else []
            plain = [*own, tensor.name, f"T#{index}"]
            names = [f"{signature.key}/{name}" for name in own if signature] + plain
            names += [f"arr_{listed.index(index)}"] if len(results) == 1 else []  # numpy.savez(path, x, y)
            twin = result.subgraphs[results[label].subgraph].tensors[twins[wire]]
            found.append(_Input(wire, names, next(filter(None, plain)), tensor.type, twin))
        inputs[label] = found
    return inputs


def _checked(value: Any, wanted: _Input, what: str) -> Any:
    tensor, sizes = wanted.tensor, wanted.tensor.shape_signature
    if not fits_signature(value.shape, sizes) and (sizes or tensor.has_rank):
        shown = ", ".join("?" if size == -1 else str(size) for size in sizes)
        raise ConfigError(f"{what} has shape {list(value.shape)}, and the model takes [{shown}]")
    if wanted.type == DType.STRING and value.dtype.kind in "SU":
        return (
            np.asarray(np.char.encode(value, "utf-8", "surrogatepass")) if value.dtype.kind == "U" else value
        )
    type = wanted.type.lower()
    if value.dtype.name not in (type, tensor.type.lower()):
        raise ConfigError(f"{what} is {value.dtype.name}, and the model takes {type}")
    return np.array(value, type, order="C")
