"""Small changes to one node of a case. They know no delegate, and many leave a model that is not valid."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from math import prod

from tests.support.rules.syntax import Line, NodeWords, TensorWord
from tests.support.sweep.generic.versions import versions_of
from tflite_partition.graph.options import option_kinds
from tflite_partition.graph.schema import Op

Mutation = Callable[[Line, NodeWords], object]
_TensorChange = Callable[[TensorWord], object]

_TYPES = "f32 f32q f16 bf16 f64 i4q i8 i8q u8 u8q i16 i16q i32 i32q u32 i64 i64q bool boolq".split()  # noqa: SIM905
_SHAPES: dict[str, Callable[[list[int]], list[int]]] = {
    "scalar": lambda _: [],
    "flat": lambda shape: [prod(shape)],
    "one axis less": lambda shape: shape[1:],
    "one axis more": lambda shape: [1, *shape],
    "all ones": lambda shape: [1] * len(shape),
    "empty": lambda shape: [*shape[:-1], 0],
    "batch of 2": lambda shape: [2, *shape[1:]],
    "deeper": lambda shape: [*shape[:-1], shape[-1] + 1],
}
_EDITS = {"scale": "0 1e-9 1 1e10", "zero_point": "-1 1 300"}
_OPTION_VALUES = {int: "-1 0 2 9 300", float: "-1 0 2", bool: "0 1"}
_MOST_INPUTS = 6  # that are changed one by one


def mutations_of(node: NodeWords) -> dict[str, Mutation]:
    """By a name that means the same for every op."""
    return _mutations(node.op, min(len(node.inputs), _MOST_INPUTS))


@cache
def _mutations(op: str, inputs: int) -> dict[str, Mutation]:
    of_tensors = {
        f"{where} {what}": partial(_change_each, pick, change)
        for where, pick in _selections(inputs)
        for what, change in _tensor_changes()
    }
    combined = {
        ", ".join(names): partial(_in_turn, [of_tensors[name] for name in names])
        for names in _combinations()
        if all(name in of_tensors for name in names)
    }
    return {**dict(_node_mutations(op, inputs)), **combined, **of_tensors}


def _combinations() -> Iterator[tuple[str, ...]]:
    """Changes that break a rule only together, and that chance would seldom bring together."""
    for type in ("i8q", "u8q"):
        yield f"data {type}", "data per axis"
        yield f"data {type}", "data inputs per axis"
    yield "outputs i8q", "outputs per axis"
    yield "inputs stored as '='", "input 1 one axis less"
    for type in ("i8", "i16", "u32", "i64", "f64", "bool"):
        yield f"data {type}", "inputs stored as '='"
        yield f"data {type}", "input 1 scalar", "input 1 stored as '='"


def _in_turn(mutations: list[Mutation], line: Line, node: NodeWords) -> None:
    for mutation in mutations:
        mutation(line, node)


def _selections(inputs: int) -> Iterator[tuple[str, Callable[[Line, NodeWords], list[TensorWord]]]]:
    yield "data", _data
    yield "data inputs", lambda line, node: [each for each in _data(line, node) if each in node.inputs]
    yield "parameters", lambda line, node: [each for each in node.tensors if each not in _data(line, node)]
    yield "inputs", lambda _, node: [each for each in node.tensors if each in node.inputs]
    yield "outputs", lambda _, node: node.outputs
    for at in range(inputs):
        yield f"input {at}", lambda _, node, at=at: [each for each in node.tensors if each is node.inputs[at]]


def _data(_: Line, node: NodeWords) -> list[TensorWord]:
    """The operands that have the type of the first one that is no constant."""
    first = next(each for each in node.tensors if not each.storage)
    return [each for each in node.tensors if each.type == first.type]


def _change_each(
    pick: Callable[[Line, NodeWords], list[TensorWord]], change: _TensorChange, line: Line, node: NodeWords
) -> None:
    for tensor in pick(line, node):
        change(tensor)
    for output in node.outputs:
        output.storage = ""


def _tensor_changes() -> Iterator[tuple[str, _TensorChange]]:
    for type in _TYPES:
        yield type, partial(_retype, type)
    for type, point in (("u8q", "-1"), ("i16q", "300")):
        yield f"{type} zero_point={point}", partial(_offset, type, point)
    for name, reshape in _SHAPES.items():
        yield name, lambda tensor, reshape=reshape: setattr(tensor, "shape", reshape(tensor.shape))
    for storage in ("", "=", "=0", "=-1", "=9", "~"):
        yield f"stored as '{storage}'", partial(_store, storage)
    for name, values in _EDITS.items():
        for value in values.split():
            yield f"{name}={value}", partial(_requantize, name, value)
    yield (
        "per axis",
        lambda tensor: setattr(tensor, "quantization", f"q{tensor.shape.index(max(tensor.shape))}"),
    )
    yield "per channel", lambda t: setattr(t, "quantization", f"q{max(len(t.shape) - 1, 0)}")
    yield "free size", _free_last_size


def _retype(type: str, tensor: TensorWord) -> None:
    tensor.type = type.removesuffix("q")
    tensor.quantization = (tensor.quantization or "q") * type.endswith("q")


def _offset(type: str, zero_point: str, tensor: TensorWord) -> None:
    _retype(type, tensor)
    _requantize("zero_point", zero_point, tensor)


def _free_last_size(tensor: TensorWord) -> None:
    tensor.shape = [1] * (2 - len(tensor.shape)) + tensor.shape  # a free batch is often allowed
    tensor.edits["signature"] = ",".join(map(str, [*tensor.shape[:-1], -1]))


def _store(storage: str, tensor: TensorWord) -> None:
    if storage != "=" or not tensor.storage.startswith("="):
        tensor.storage = storage


def _requantize(name: str, value: str, tensor: TensorWord) -> None:
    tensor.quantization = tensor.quantization or "q"
    tensor.edits[name] = value


def _node_mutations(op: str, inputs: int) -> Iterator[tuple[str, Mutation]]:
    for rank in (2, 3, 4, 5, 7):
        yield f"rank {rank}", partial(_raise_rank, rank)
    for version in versions_of(op) if op in Op.__members__ else [3]:
        yield f"v{version}", lambda _, node, version=version: setattr(node, "version", f"v{version}")
    for name, kind in option_kinds(op).items():
        values = (*kind[:6], "9") if isinstance(kind, tuple) else _OPTION_VALUES.get(kind, "").split()
        for value in values:
            yield f"{name}={value}", lambda _, node, setting={name: value}: node.options.update(setting)
    yield "bare", lambda line, _: line.flags.append("bare")
    yield "no flags", lambda line, _: line.flags.clear()
    yield "no inputs", lambda _, node: node.inputs.clear()
    yield "one input less", lambda _, node: node.inputs.pop()
    yield "one input more", lambda _, node: node.inputs.append(replace(node.tensors[0], edits={}))
    yield (
        "one constant more",
        lambda _, node: node.inputs.append(replace(node.tensors[0], storage="=", edits={})),
    )
    yield "one output less", lambda _, node: node.outputs.pop()
    yield "one output more", lambda _, node: node.outputs.append(replace(node.outputs[0], edits={}))
    yield "same input twice", lambda _, node: node.inputs.__setitem__(1, "$0")
    for at in range(inputs):
        yield f"input {at} absent", lambda _, node, at=at: node.inputs.__setitem__(at, "-")
        yield f"input {at} from float16", partial(_dequantize, at)
        yield f"input {at} folded", partial(_fold, at)
    yield "alone", _isolate


def _raise_rank(rank: int, line: Line, node: NodeWords) -> None:
    """Put ones before the shapes, and lengthen the parameters that have an entry for each axis."""
    data = [each for each in node.tensors if not each.storage and each.shape]
    before = len(data[0].shape)
    added = max(rank - before, 0)
    for tensor in node.tensors:
        if tensor in data or tensor in node.outputs:
            tensor.shape = [1] * added + tensor.shape
        elif tensor.storage.startswith("=") and tensor.shape == [before] and "," in tensor.storage:
            values = [int(value) for value in tensor.storage[1:].split(",")]
            permutes = sorted(values) == list(range(before))
            values = [*range(added), *(added + n for n in values)] if permutes else [1] * added + values
            tensor.shape, tensor.storage = [rank], "=" + ",".join(map(str, values))
        elif tensor.type in ("i32", "i64") and tensor.shape[:1] == [before]:
            tensor.shape[0] += added


def _dequantize(at: int, line: Line, node: NodeWords) -> None:
    tensor = node.inputs[at]
    if isinstance(tensor, TensorWord) and len(line.nodes) == 1:
        weights = TensorWord("f16", tensor.shape, storage="=")
        line.nodes.insert(0, NodeWords("DEQUANTIZE", "", [weights], [replace(tensor, storage="")], {}))
        node.inputs[at] = "%0"


def _fold(at: int, line: Line, node: NodeWords) -> None:
    """The input is no constant, yet Prepare knows its value, so that no shape becomes dynamic."""
    tensor = node.inputs[at]
    if isinstance(tensor, TensorWord) and tensor.storage and len(line.nodes) == 1:
        operands = [tensor, replace(tensor, storage="=", edits={})]
        line.nodes.insert(0, NodeWords("MUL", "", operands, [replace(tensor, storage="", edits={})], {}))
        node.inputs[at] = "%0"


def _isolate(line: Line, node: NodeWords) -> None:
    line.nodes = [node]
