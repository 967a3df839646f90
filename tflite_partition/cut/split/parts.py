"""From steps to files. A file holds one step, or all the steps that share some state."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from tflite_partition.cut.split.steps import Cutter, SplitStep, Steps
from tflite_partition.cut.submodel.build import Submodel, submodel
from tflite_partition.cut.submodel.section import Names, Original, Section, require_runnable, stale_names
from tflite_partition.delegates.plan import Plan
from tflite_partition.facts.state import State
from tflite_partition.formatting import ranges
from tflite_partition.graph.model import Model, Subgraph


class Part(NamedTuple):
    file: str
    model: Submodel


class Link(NamedTuple):
    """A step, and where it was put."""

    step: SplitStep
    part: Part
    place: int  # the index of its subgraph in the part

    @property
    def section(self) -> Section:
        return self.part.model.sections[self.place]


class Chain(NamedTuple):
    """How to run one entry subgraph. Each tensor that is handed on has one name in all parts."""

    names: Mapping[int, str]
    links: Sequence[Link]


class Split(NamedTuple):
    original: Original
    parts: Sequence[Part]
    chains: Mapping[int, Chain]  # by entry subgraph
    notes: Sequence[str]
    warnings: Sequence[str]


def split_by_subsets(plan: Plan) -> Split:
    split = _split(Original(plan.model), lambda cutter, subgraph: cutter.by_subsets(subgraph, plan))
    refusals = [f"{each.delegate.name} is refused: {each.refused}" for each in plan.outcomes if each.refused]
    return split._replace(warnings=[*refusals, *split.warnings])


def split_in_segments(model: Model, segments: int) -> Split:
    return _split(Original(model), lambda cutter, subgraph: cutter.in_segments(subgraph, segments))


def _split(original: Original, cut: Callable[[Cutter, int], Steps]) -> Split:
    cutter = Cutter(original)
    keys = {entry.subgraph: entry.key for entry in reversed(original.entries)}
    ports: dict[int, list[tuple[str, int]]] = {}
    for entry in original.entries:
        ports.setdefault(entry.subgraph, []).extend(entry.inputs + entry.outputs)
    steps: list[SplitStep] = []
    names, notes = {}, []
    for subgraph in cutter.subgraphs:
        require_runnable(original.model.subgraphs[subgraph])
        made = cut(cutter, subgraph)
        steps += made.steps
        names[subgraph] = _wire_names(original.model.subgraphs[subgraph], ports[subgraph], made.steps)
        notes += [f"signature {keys[subgraph]!r}: {note}" if len(keys) > 1 else note for note in made.notes]

    groups = _sharing_state(original, steps)
    parts, links = [], {}
    for number, group in enumerate(groups):
        members = [steps[at] for at in group]
        model = submodel(original, _sections(members, keys, names))
        parts.append(Part(_file_name(number, len(groups), members, model), model))
        links.update({at: Link(steps[at], parts[-1], place) for place, at in enumerate(group)})
        if len(group) > 1:
            signatures = ", ".join(dict.fromkeys(repr(keys[step.subgraph]) for step in members))
            notes.append(f"merged steps of {signatures} into {parts[-1].file}, because they share state")

    in_order = groupby((links[at] for at in range(len(steps))), lambda link: link.step.subgraph)
    chains = {subgraph: Chain(names[subgraph], list(chain)) for subgraph, chain in in_order}
    stale = stale_names(original.model, original.entries)
    return Split(original, parts, chains, notes, stale + _unreached(original, parts))


def _wire_names(
    subgraph: Subgraph, ports: list[tuple[str, int]], steps: Sequence[SplitStep]
) -> dict[int, str]:
    """Inputs and outputs keep their signature's names where they can, and other tensors their own."""
    handed_on = [("", tensor) for step in steps for tensor in step.stretch.outputs]
    unique, names = Names(subgraph), {}
    for wanted, tensor in ports + handed_on:
        if tensor not in names:
            names[tensor] = unique.new(tensor, wanted)
    return names


def _sharing_state(original: Original, steps: Sequence[SplitStep]) -> list[list[int]]:
    """Group the steps' positions, in order of each group's first step."""
    states = [_states(original, step) for step in steps]
    users: dict[State, list[int]] = {}
    for at, used in enumerate(states):
        for state in used:
            users.setdefault(state, []).append(at)
    groups, seen = [], set()
    for first in range(len(steps)):
        if first not in seen:
            group = [first]
            seen.add(first)
            for at in group:  # grows
                joining = {other for state in states[at] for other in users.pop(state, ())} - seen
                seen |= joining
                group += joining
            groups.append(sorted(group))
    return groups


def _states(original: Original, step: SplitStep) -> frozenset[State]:
    uses = original.state.of_nodes(step.subgraph)
    return frozenset().union(*(uses[node].states for node in step.stretch.placed))


def _sections(
    steps: Sequence[SplitStep], keys: Mapping[int, str], names: Mapping[int, Mapping[int, str]]
) -> list[Section]:
    sections: dict[str, Section] = {}
    for step in steps:
        key, named, stretch = keys[step.subgraph], names[step.subgraph], step.stretch
        while key in sections:
            key = f"{key}_{len(sections)}"
        inputs, outputs = (tuple((named[t], t) for t in side) for side in (stretch.inputs, stretch.outputs))
        sections[key] = Section(key, step.subgraph, stretch.nodes, inputs, outputs)
    return list(sections.values())


def _file_name(number: int, count: int, steps: Sequence[SplitStep], model: Submodel) -> str:
    """As `part_03_flex.tflite`. Segments have no delegate, and so no label."""
    kinds = {delegate or "cpu" for step in steps for delegate in step.delegates}
    label = "flex" if kinds and model.needs_flex else "mixed" if len(kinds) > 1 else "".join(kinds)
    suffix = label and "_" + re.sub(r"[^a-z0-9-]+", "-", label.lower())[:40]
    return f"part_{number:0{len(str(count - 1))}}{suffix}.tflite"


def _unreached(original: Original, parts: Sequence[Part]) -> list[str]:
    kept = {each.subgraph for part in parts for each in (*part.model.sections, *part.model.called)}
    gone = set(range(len(original.model.subgraphs))) - kept
    return [f"dropped subgraph {ranges(gone, 8)}, which no signature needs"] if gone else []
