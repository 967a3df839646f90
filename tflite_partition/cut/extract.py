"""Keeping what lies between some tensors of a model, or one of its signatures."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tflite_partition.cut.submodel.build import Submodel, submodel
from tflite_partition.cut.submodel.section import (
    HANDLE_TYPES,
    Names,
    Original,
    Ports,
    Section,
    needed_nodes,
    require_runnable,
    stale_names,
    tensors_of,
)
from tflite_partition.errors import ConfigError, did_you_mean
from tflite_partition.facts.state import State
from tflite_partition.formatting import counted, shorten
from tflite_partition.graph.model import OPTIONAL, Model, Subgraph
from tflite_partition.graph.schema import Op

# From what follows `--input` or `--output` to a tensor, and back.


_INDEX = re.compile(r"(?:[Tt]?#)?([0-9]{1,18})")  # T#12 is how TensorFlow's Analyzer writes it
_MAX_SHOWN = 8


class TensorFinder:
    """A tensor's own name wins over a signature's name for another, and both win over a bare index."""

    def __init__(self, subgraph: Subgraph, ports: Ports) -> None:
        self._subgraph = subgraph
        self._by_name: dict[str, list[int]] = {}
        for tensor in subgraph.tensors:
            self._by_name.setdefault(tensor.name, []).append(tensor.index)
        self._by_name.pop("", None)
        for name, index in ports:
            self._by_name.setdefault(name, [index])

    def find(self, typed: str) -> int:
        count = len(self._subgraph.tensors)
        if named := self._by_name.get(typed):
            if len(named) > 1:
                choices = ", ".join(f"T#{index}" for index in named[:_MAX_SHOWN])
                raise ConfigError(
                    f"{len(named)} tensors are named {typed!r}; give an index, such as {choices}"
                )
            return named[0]
        if not (found := _INDEX.fullmatch(typed)):
            raise ConfigError(f"no tensor is named {typed!r}{self._suggestion(typed)}")
        if int(found[1]) >= count:
            where = f"subgraph {self._subgraph.index} has {counted(count, 'tensor')}"
            raise ConfigError(f"there is no tensor {found[1]}: {where}, numbered from 0")
        return int(found[1])

    def _suggestion(self, typed: str) -> str:
        """Converters join the names of fused ops, so a user often knows only a piece of the name."""
        holders = [name for name in self._by_name if typed and typed.casefold() in name.casefold()]
        return (
            f" (did you mean {min(holders, key=len)!r}?)" if holders else did_you_mean(typed, self._by_name)
        )


def described(subgraph: Subgraph, index: int) -> str:
    name = subgraph.tensors[index].name
    return f"T#{index} ({shorten(name, 60)})" if name else f"T#{index}"


def listed(subgraph: Subgraph, indices: list[int]) -> str:
    shown = ", ".join(described(subgraph, index) for index in indices[:_MAX_SHOWN])
    return shown + (f" and {len(indices) - _MAX_SHOWN} more" if len(indices) > _MAX_SHOWN else "")


# Choosing the nodes between some tensors of one signature.


class Request(NamedTuple):
    """As the user typed them. What is left out is the signature's own."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    signature: str | None = None


class Extract(NamedTuple):
    original: Original
    entry: Section  # the signature that it is cut from
    model: Submodel
    notes: Sequence[str]
    warnings: Sequence[str]

    @property
    def section(self) -> Section:
        return self.model.sections[0]


class IncompleteCut(ConfigError):
    """Values from before the given inputs flow around them."""

    def __init__(self, subgraph: Subgraph, replaced: list[int], further: list[int]) -> None:
        super().__init__(
            f"the cut is not complete, because the outputs still depend on {listed(subgraph, replaced)}; "
            f"it also needs --input for {listed(subgraph, further)}"
        )
        self.further = further


def extract(model: Model, request: Request) -> Extract:
    original = Original(model)
    entry = _entry(original, request.signature)
    cut = _Cut(original, entry, request)
    section = cut.section()
    warnings = [*stale_names(model, [entry]), *cut.warnings, *_lost_signatures(original, section, request)]
    return Extract(original, entry, submodel(original, [section]), cut.notes, warnings)


def _entry(original: Original, key: str | None) -> Section:
    entries = {entry.key: entry for entry in original.entries}
    if key is None:
        return original.entries[0]
    if key not in entries:
        choices = f"it has {', '.join(map(repr, entries))}" if original.model.signatures else "it has none"
        raise ConfigError(f"the model has no signature {key!r}{did_you_mean(key, entries)}; {choices}")
    return entries[key]


class _Cut:
    def __init__(self, original: Original, entry: Section, request: Request) -> None:
        self.entry, self.subgraph = entry, original.model.subgraphs[entry.subgraph]
        require_runnable(self.subgraph)
        self.uses = original.state.of_nodes(entry.subgraph)
        self.given = self.find(request.inputs, entry.inputs + entry.outputs)
        self.wanted = self.find(request.outputs, entry.outputs + entry.inputs)
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def find(self, typed: Sequence[str], ports: Ports) -> list[int]:
        found = list(dict.fromkeys(map(TensorFinder(self.subgraph, ports).find, typed)))
        for index in found:
            tensor = self.subgraph.tensors[index]
            if tensor.type in HANDLE_TYPES or tensor.is_variable:
                kind = "variable" if tensor.is_variable else tensor.type.lower()
                raise ConfigError(
                    f"cannot cut at {described(self.subgraph, index)}: a {kind} cannot leave its interpreter"
                )
        return found

    def section(self) -> Section:
        entry = self.entry
        outputs = self.wanted or tensors_of(entry.outputs)
        self.require_values(self.wanted)
        nodes, read = self.reach(self.given, outputs)
        inputs = self.ports(self.inputs(read, outputs), entry.inputs) if self.is_cut else entry.inputs
        if unread := [tensor for tensor in self.given if tensor not in read]:
            self.warnings.append(f"no output depends on {listed(self.subgraph, unread)}")
        named_outputs = self.ports(self.wanted, entry.outputs) if self.wanted else entry.outputs
        fed = frozenset(self.given) - set(self.subgraph.inputs)
        return Section(entry.key, entry.subgraph, nodes, inputs, named_outputs, fed)

    @property
    def is_cut(self) -> bool:
        return bool(self.given or self.wanted)

    def effects(self) -> list[int]:
        """A whole signature may exist for what it does, as `train` and `save` do."""
        if self.is_cut and (self.wanted or self.entry.outputs):
            return []
        return [
            node.index for node in self.subgraph.nodes if self.uses[node.index].writes or not node.outputs
        ]

    def require_values(self, outputs: Iterable[int]) -> None:
        subgraph = self.subgraph
        valued = {*subgraph.inputs, *subgraph.outputs, *(t for node in subgraph.nodes for t in node.outputs)}
        for index in outputs:
            if index not in valued and not subgraph.tensors[index].is_constant:
                raise ConfigError(f"{described(subgraph, index)} cannot be an output: no node writes it")

    def reach(self, given: Sequence[int], outputs: Sequence[int]) -> tuple[tuple[int, ...], set[int]]:
        """The nodes that are needed, and the tensors that are read."""
        nodes = needed_nodes(self.subgraph, self.uses, outputs, self.effects(), set(given))
        return nodes, {*outputs, *(tensor for index in nodes for tensor in self.subgraph.nodes[index].inputs)}

    def replaced(self, given: Sequence[int], read: Collection[int]) -> set[int]:
        """The original's inputs that are still read, although a given tensor comes from them."""
        return _ancestors(self.subgraph, given).intersection(self.subgraph.inputs, read).difference(given)

    def further_inputs(self, outputs: Sequence[int]) -> list[int]:
        """A further input may replace another of the original's, so this goes on until the cut is whole."""
        given = list(self.given)
        while True:
            nodes, read = self.reach(given, outputs)
            if not (replaced := self.replaced(given, read)):
                return sorted(read.intersection(given).difference(self.given))
            given += _joining(self.subgraph, nodes, given, replaced, outputs)

    def inputs(self, read: Collection[int], outputs: Sequence[int]) -> list[int]:
        """The given inputs, then those of the original that are still read."""
        if replaced := self.replaced(self.given, read):
            raise IncompleteCut(self.subgraph, sorted(replaced), self.further_inputs(outputs))
        others = [
            t for t in dict.fromkeys(tensors_of(self.entry.inputs)) if t in read and t not in self.given
        ]
        if others and self.given:
            self.notes.append(
                f"the cut also needs {listed(self.subgraph, others)} as input, as the original does"
            )
        return self.given + others

    def ports(self, tensors: Sequence[int], known: Ports) -> Ports:
        name_of = {tensor: name for name, tensor in reversed(known) if tensor in tensors}
        names = Names(self.subgraph, name_of.values())
        return tuple((name_of[t] if t in name_of else names.new(t), t) for t in tensors)


def _ancestors(subgraph: Subgraph, tensors: Iterable[int]) -> set[int]:
    found = set(tensors)
    for node in reversed(subgraph.nodes):
        if not found.isdisjoint(node.outputs):
            found.update(tensor for tensor in node.inputs if tensor != OPTIONAL)
    return found


def _joining(
    subgraph: Subgraph, nodes: Sequence[int], given: Sequence[int], replaced: set[int], outputs: Sequence[int]
) -> list[int]:
    """Where values from the `replaced` inputs join the flow from the `given` ones, or leave the model."""
    after_cut, around_cut, joining = set(given), set(replaced), set()
    for node in (subgraph.nodes[index] for index in nodes):
        if not after_cut.isdisjoint(node.inputs) or not node.outputs:
            joining |= around_cut.intersection(node.inputs)
            after_cut.update(node.outputs)
        elif not around_cut.isdisjoint(node.inputs):
            around_cut.update(set(node.outputs).difference(given))
    return sorted(joining | around_cut.intersection(outputs)) or sorted(replaced)


def _lost_signatures(original: Original, section: Section, request: Request) -> list[str]:
    others = [entry for entry in original.entries if entry.key != section.key]
    warnings = []
    if others and request.signature is None:
        keys = ", ".join(repr(entry.key) for entry in others)
        warnings.append(f"kept signature {section.key!r} and dropped {keys}; choose with --signature")
    used = _states(original, section, writers_only=False)
    if writers := [repr(e.key) for e in others if used & _states(original, e, writers_only=True)]:
        warnings.append(f"{', '.join(writers)} can no longer change the variables that {section.key!r} uses")
    return warnings


def _states(original: Original, section: Section, writers_only: bool) -> set[State]:
    nodes, uses = original.model.subgraphs[section.subgraph].nodes, original.state.of_nodes(section.subgraph)
    return {
        state
        for index in section.nodes
        if nodes[index].op != Op.CALL_ONCE and (uses[index].writes or not writers_only)
        for state in uses[index].states
    }
