"""The model that is cut, a piece of one of its subgraphs, and the nodes that the piece depends on."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from tflite_partition.cut.calls import subgraphs_reaching
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.draft.read import draft_of
from tflite_partition.errors import ModelError
from tflite_partition.facts.prepare import Preparer
from tflite_partition.facts.state import State, StateUses, Use
from tflite_partition.format.save import Saver
from tflite_partition.format.save.external import embed_weights
from tflite_partition.format.save.root import with_all_metadata
from tflite_partition.graph.model import OPTIONAL, Model, Signature, Subgraph
from tflite_partition.graph.schema import DType, Op

# A piece of one subgraph, and the names under which its tensors go in and out.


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


# The model that is cut, with what is worked out about it once for all submodels.


class Original:
    def __init__(self, model: Model) -> None:
        self.model = with_all_metadata(model)
        self.entries = entry_points(model)
        self.state = StateUses(model)
        self.preparer = Preparer(model)
        self.saver = Saver(self.model)

    @cached_property
    def draft(self) -> Draft:
        """Submodels are copied from it. It holds the weights of other files, where it can."""
        draft = draft_of(self.model)
        embed_weights(draft)
        return draft

    @cached_property
    def nodes(self) -> list[list[DraftNode]]:
        return [graph.nodes for graph in self.draft.graphs]

    @cached_property
    def indices(self) -> dict[Value, int]:
        return {value: index for graph in self.draft.graphs for index, value in enumerate(graph.listed)}

    @cached_property
    def flex_subgraphs(self) -> set[int]:
        """Those that run Flex ops, directly or not."""
        return subgraphs_reaching(self.model, lambda node: node.is_flex)


# The nodes that some results depend on, through tensors and through state.


def needed_nodes(
    subgraph: Subgraph,
    uses: Sequence[Use],
    outputs: Iterable[int],
    roots: Iterable[int] = (),
    given: Collection[int] = (),
) -> tuple[int, ...]:
    """The `roots`, and all that they and the `outputs` need when the `given` tensors come from outside.

    A node that uses state needs every writer of it: a later writer decides what the next invoke reads.
    """
    writers: dict[int | State, list[int]] = {}
    for node, use in zip(subgraph.nodes, uses, strict=True):
        for written in (*node.outputs, *(use.states if use.writes else ())):
            if written != OPTIONAL and written not in given:
                writers.setdefault(written, []).append(node.index)
    initialisers = [node.index for node in subgraph.nodes if node.op == Op.CALL_ONCE]

    needed: set[int] = set()
    pending = [*roots, *(index for tensor in outputs for index in writers.pop(tensor, ()))]
    while pending:
        node = subgraph.nodes[pending.pop()]
        if node.index in needed:
            continue
        needed.add(node.index)
        if node.op == Op.CALL_ONCE:  # it touches all state, but waits only for other initialisers
            pending += initialisers
            initialisers = []
            continue
        reads: list[int | State] = [*node.inputs, *uses[node.index].states]
        pending += [writer for read in reads for writer in writers.pop(read, ())]
    return tuple(sorted(needed))
