"""A piece of one subgraph, and the names under which its tensors go in and out."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite_partition.errors import ModelError
from tflite_partition.graph.model import OPTIONAL, Model, Signature, Subgraph
from tflite_partition.graph.schema import DType

DEFAULT_KEY = "serving_default"  # the converter's name for a model's only signature
HANDLE_TYPES = frozenset({DType.RESOURCE, DType.VARIANT})  # their values mean nothing outside one interpreter

Ports = tuple[tuple[str, int], ...]  # (name, tensor index)


class Section(NamedTuple):
    """Nodes that become a subgraph and a signature of a new model. Indices are the original's."""

    key: str
    subgraph: int
    nodes: tuple[int, ...]  # in execution order
    inputs: Ports
    outputs: Ports
    fed: frozenset[int] = frozenset()  # inputs that take the place of a constant or of a node's result


class Names:
    """Hands out unique names: a file may repeat a tensor's name, or give it none."""

    def __init__(self, subgraph: Subgraph, taken: Iterable[str] = ()) -> None:
        self._tensors = subgraph.tensors
        self._taken = {*taken, "self"}  # Python's signature runner takes names as keyword arguments

    def new(self, tensor: int, wanted: str = "") -> str:
        # The runtime reads names as C strings.
        wanted = (wanted or self._tensors[tensor].name).partition("\0")[0]
        name, attempt = wanted or f"tensor_{tensor}", 1
        while name in self._taken:
            name = f"{wanted or 'tensor'}_{tensor}" + (f"_{attempt}" if attempt > 1 else "")
            attempt += 1
        self._taken.add(name)
        return name


def entry_points(model: Model) -> list[Section]:
    """Each signature as a whole, and subgraph 0 if no signature names it. Keys are unique."""
    signatures: dict[str, Signature] = {}
    for signature in model.signatures:
        signatures.setdefault(signature.key or DEFAULT_KEY, signature)  # the runtime finds the first
    if all(signature.subgraph != 0 for signature in signatures.values()):
        key = DEFAULT_KEY
        while key in signatures:
            key += "_"
        signatures[key] = Signature(key, 0, (), ())
    entries = [_whole(model.subgraphs[each.subgraph], key, each) for key, each in signatures.items()]
    return sorted(entries, key=lambda entry: entry.subgraph)


def _whole(subgraph: Subgraph, key: str, signature: Signature) -> Section:
    return Section(
        key,
        subgraph.index,
        tuple(range(len(subgraph.nodes))),
        _ports(subgraph, subgraph.inputs, signature.inputs),
        _ports(subgraph, subgraph.outputs, signature.outputs),
    )


def _ports(subgraph: Subgraph, listed: Sequence[int], named: Ports) -> Ports:
    """The subgraph's order with the signature's names. A name for any other tensor is stale."""
    unused: dict[int, list[str]] = {tensor: [] for tensor in listed if tensor != OPTIONAL}
    for name, tensor in dict(named).items():
        if tensor in unused:
            unused[tensor].append(name)
    names = Names(subgraph, (name for aliases in unused.values() for name in aliases))
    ports = [(unused[t].pop(0) if unused[t] else names.new(t), t) for t in listed if t != OPTIONAL]
    return (*ports, *((name, tensor) for tensor, aliases in unused.items() for name in aliases))


def tensors_of(ports: Ports) -> tuple[int, ...]:
    return tuple(tensor for _, tensor in ports)


def stale_names(model: Model, entries: Iterable[Section]) -> list[str]:
    """Warnings for signatures that name tensors which are not their subgraph's inputs and outputs."""
    named = {each.key: each.inputs + each.outputs for each in reversed(model.signatures)}
    return [
        f"dropped the name {name!r} of signature {entry.key!r}: its tensor {tensor} is no input or output"
        for entry in entries
        for ports in [{*entry.inputs, *entry.outputs}]
        for name, tensor in named.get(entry.key, ())
        if (name, tensor) not in ports
    ]


def require_runnable(subgraph: Subgraph) -> None:
    if subgraph.left_out:
        raise ModelError(
            f"subgraph {subgraph.index} cannot run: the runtime rejects its operator {subgraph.left_out[0]}"
        )
