"""From `--input-shape` and `--batch` to the shapes of a model's inputs."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tflite_partition.errors import ConfigError, did_you_mean
from tflite_partition.facts.resize_check import Rejection, ResizeCheck
from tflite_partition.formatting import counted
from tflite_partition.graph.model import OPTIONAL, Model, Tensor
from tflite_partition.graph.schema import Op

InputShapes = Mapping[tuple[int, int], tuple[int, ...]]  # by (subgraph, tensor)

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
    inputs, shapes = model_inputs(model), dict[tuple[int, int], tuple[int, ...]]()
    for text in typed:
        name, shape = _parse(text)
        for each in _named(inputs, name):
            _check_rank(each, shape)
            if shapes.setdefault((each.subgraph, each.tensor.index), shape) != shape:
                raise ConfigError(f"the input {each.label!r} is given two shapes")
    for each in _batched(inputs, batch) if batch else ():
        shapes.setdefault((each.subgraph, each.tensor.index), (batch or 1, *each.tensor.shape_signature[1:]))
    return shapes


def with_input_shapes(model: Model, shapes: InputShapes) -> Model:
    """The model after the app has resized its inputs. A size of -1 stays as the file declares it."""
    if not shapes:
        return model
    check_input_shapes(model, shapes)
    subgraphs = list(model.subgraphs)
    for (index, position), shape in shapes.items():
        tensors = list(subgraphs[index].tensors)
        tensors[position] = tensors[position].reshaped(_at_declared_sizes(shape, tensors[position]))
        subgraphs[index] = subgraphs[index]._replace(tensors=tuple(tensors))
    return model._replace(subgraphs=tuple(subgraphs))


def check_input_shapes(model: Model, shapes: InputShapes) -> None:
    """Raises ConfigError if these shapes would make a kernel fail."""
    for index in dict.fromkeys(subgraph for subgraph, _ in shapes):
        inputs = {each.tensor.index: each for each in model_inputs(model) if each.subgraph == index}
        given = {t: shapes[index, t] for t in inputs if (index, t) in shapes}
        sized = {t: _at_declared_sizes(shape, inputs[t].tensor) for t, shape in given.items()}
        if not (rejections := [each for each in ResizeCheck(model, index, sized).rejections if each.inputs]):
            continue
        unpinned = [each for t, each in inputs.items() if -1 in given.get(t, each.tensor.shape_signature)]
        if unpinned:  # the sizes that the file declares for these may be mere placeholders
            before = {(each.subgraph, each.node.index) for each in ResizeCheck(model, index, {}).rejections}
            rejections = [each for each in rejections if (each.subgraph, each.node.index) not in before]
        for rejection in rejections:
            named = [f"{inputs[t].label!r} as {list(sized[t])}" for t in sorted(rejection.inputs)]
            others = [repr(each.label) for each in unpinned if each.tensor.index not in given]
            hint = f"; give a shape for {', '.join(others[:_MOST_LISTED])} too" if others else ""
            culprits = " and ".join(named[:_MOST_LISTED])
            raise ConfigError(f"the model cannot take the input {culprits}: {_describe(rejection)}{hint}")


def _describe(rejection: Rejection) -> str:
    where = f"node {rejection.node.index}" + (
        f" of subgraph {rejection.subgraph}" if rejection.subgraph else ""
    )
    shapes = ", ".join(str(list(shape)) for shape in rejection.shapes[:_MOST_LISTED])
    if rejection.node.op == Op.RESHAPE:
        return f"RESHAPE at {where} cannot give {list(rejection.shapes[0])} the shape that it asks for"
    return f"{rejection.node.name} at {where} does not take operands of the shapes {shapes}"


def _at_declared_sizes(shape: tuple[int, ...], tensor: Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape[axis] if size == -1 else size for axis, size in enumerate(shape))


def _batched(inputs: Sequence[ModelInput], batch: int) -> list[ModelInput]:
    """Where no first size is resizable, the batch is the first size that the inputs with several share."""
    if resizable := [each for each in inputs if each.tensor.shape_signature[:1] == (-1,)]:
        return resizable
    several = [each for each in inputs if each.tensor.rank > 1]
    if len({each.tensor.shape[0] for each in several}) == 1:
        found = several
    else:
        found = [each for each in several if each.tensor.shape[0] == 1]
    if found or batch == 1:
        return [each for each in found if each.tensor.shape[0] != batch]
    listed = ", ".join(f"{each.label!r} is {list(each.tensor.shape)}" for each in inputs[:_MOST_LISTED])
    raise ConfigError(f"--batch finds no batch size in the inputs ({listed or 'none'}); use --input-shape")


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
