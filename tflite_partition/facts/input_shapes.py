"""From `--input-shape` and `--batch` to the shapes of a model's inputs."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tflite_partition.errors import ConfigError, did_you_mean
from tflite_partition.formatting import counted
from tflite_partition.graph.model import OPTIONAL, Model, Tensor

InputShapes = dict[tuple[int, int], tuple[int, ...]]  # by (subgraph, tensor)

_LARGEST_SIZE = 2**31 - 1
_MOST_LISTED = 8


class ModelInput(NamedTuple):
    subgraph: int
    tensor: Tensor
    names: tuple[str, ...]  # its signatures' names for it, its own, and T#n

    @property
    def label(self) -> str:
        return self.names[0]


def model_inputs(model: Model) -> list[ModelInput]:
    """Those of subgraph 0 and of every signature."""
    aliases: dict[tuple[int, int], list[str]] = {}
    for signature in model.signatures:
        for name, index in signature.inputs:
            aliases.setdefault((signature.subgraph, index), []).extend([name, f"{signature.key}:{name}"])
    found = []
    for index in dict.fromkeys([0, *(signature.subgraph for signature in model.signatures)]):
        subgraph = model.subgraphs[index]
        for tensor in (subgraph.tensors[t] for t in dict.fromkeys(subgraph.inputs) if t != OPTIONAL):
            names = [*aliases.get((index, tensor.index), ()), tensor.name, f"T#{tensor.index}" * (index == 0)]
            found.append(ModelInput(index, tensor, tuple(filter(None, names)) or (f"T#{tensor.index}",)))
    return found


def resolve_input_shapes(model: Model, typed: Sequence[str], batch: int | None) -> InputShapes:
    """`--batch` sets the first size of each input where that is resizable; `typed` shapes come first."""
    inputs, shapes = model_inputs(model), InputShapes()
    for text in typed:
        name, shape = _parse(text)
        for each in _named(inputs, name):
            _check_rank(each, shape)
            if shapes.setdefault((each.subgraph, each.tensor.index), shape) != shape:
                raise ConfigError(f"the input {each.label!r} is given two shapes")
    for each in inputs if batch is not None else ():
        if batch and each.tensor.shape_signature[:1] == (-1,):
            shapes.setdefault((each.subgraph, each.tensor.index), (batch, *each.tensor.shape_signature[1:]))
    return shapes


def _parse(text: str) -> tuple[str, tuple[int, ...]]:
    name, equals, listed = text.rpartition("=")
    sizes = [size for size in re.split(r"[\s,x×]+", listed.strip().strip("[]()")) if size]
    if not (equals and name.strip()):
        raise ConfigError(f"--input-shape needs NAME=SIZES, as in image=1,224,224,3, not {text!r}")
    if not all(re.fullmatch(r"[0-9]{1,10}", size) and 0 < int(size) <= _LARGEST_SIZE for size in sizes):
        raise ConfigError(f"the sizes of the input {name!r} must be positive integers, not {listed!r}")
    return name.strip(), tuple(map(int, sizes))


def _named(inputs: Sequence[ModelInput], name: str) -> list[ModelInput]:
    """Several signatures may each have an input of this name."""
    if found := [each for each in inputs if name in each.names]:
        return found
    labels = list(dict.fromkeys(each.label for each in inputs))
    listed = ", ".join(labels[:_MOST_LISTED]) + (", ..." if len(labels) > _MOST_LISTED else "")
    hint = did_you_mean(name, [known for each in inputs for known in each.names])
    raise ConfigError(f"the model has no input {name!r}{hint}; its inputs are {listed or 'none'}")


def _check_rank(given: ModelInput, shape: tuple[int, ...]) -> None:
    tensor = given.tensor
    if len(shape) != tensor.rank and (tensor.rank or tensor.has_rank):
        has = f"{counted(tensor.rank, 'dimension')}, {list(tensor.shape_signature)}"
        raise ConfigError(f"the input {given.label!r} has {has}, and the shape given has {len(shape)}")
