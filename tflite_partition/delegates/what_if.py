"""Changes to the verdicts, for asking what a fix would gain."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.rule import Finding
from tflite_partition.delegates.scope import Scope

if TYPE_CHECKING:
    pass
from collections.abc import Iterable
from typing import NamedTuple

from tflite_partition.delegates.listed import CUSTOM_PREFIX, NodeRanges, OpNames
from tflite_partition.delegates.rule import KEPT_OFF, UNSUPPORTED_OP, finding
from tflite_partition.errors import ConfigError, did_you_mean


class WhatIf:
    """Each spec is `[DELEGATE:]ITEM,...`, and an item is an op, a range of nodes or a rule's id."""

    def __init__(
        self,
        chain: Sequence[Delegate] = (),
        supported: Sequence[str] = (),
        kept_off: Sequence[str] = (),
        static: bool = False,
    ) -> None:
        self.static = static
        self._changes: list[VerdictChange] = []
        if supported or kept_off:
            self._changes += [parse_change(spec, chain, False) for spec in supported]
            self._changes += [parse_change(spec, chain, True) for spec in kept_off]
        self.flags = [
            *(f"--assume-supported {spec}" for spec in supported),
            *(f"--keep-off {spec}" for spec in kept_off),
            *(["--assume-static"] if static else []),
        ]

    def last_node(self, keeps_off: bool) -> int:
        """The highest index that the specs of one flag name, or -1."""
        return max((each.nodes.last for each in self._changes if each.keeps_off == keeps_off), default=-1)

    def apply(self, delegate: Delegate, scope: Scope, rejected: dict[int, Finding]) -> dict[int, Finding]:
        for change in self._changes:
            if change.delegate == delegate.name:
                rejected = change.apply(scope, rejected)
        return rejected


# One value of `--assume-supported` or `--keep-off`.


_KEPT_OFF = finding(KEPT_OFF, "The node is not kept off the delegate.", "--keep-off names it")


class VerdictChange(NamedTuple):
    delegate: str
    keeps_off: bool
    ops: OpNames
    nodes: NodeRanges  # of subgraph 0
    rules: frozenset[str]

    def apply(self, scope: Scope, rejected: dict[int, Finding]) -> dict[int, Finding]:
        is_main = scope.subgraph.index == 0
        named = {n.index for n in scope.nodes if n in self.ops or (is_main and n.index in self.nodes)}
        if self.keeps_off:
            return rejected | dict.fromkeys(named, _KEPT_OFF)
        return {n: why for n, why in rejected.items() if n not in named and why.rule not in self.rules}


def parse_change(spec: str, chain: Sequence[Delegate], keeps_off: bool) -> VerdictChange:
    # A fallback takes what it takes by name alone, so a spec without a prefix is for the first other.
    target, listed = next((each for each in chain if not each.is_fallback), chain[0]), spec
    if ":" in spec.partition(",")[0] and not spec.lower().startswith(CUSTOM_PREFIX):
        name, _, listed = spec.partition(":")
        by_name = {delegate.name.lower(): delegate for delegate in chain}
        if name.lower() not in by_name:
            raise ConfigError(
                f"{spec!r} names {name!r}, which is not among the delegates: {', '.join(by_name)}"
            )
        target = by_name[name.lower()]
    items = [item.strip() for item in listed.split(",") if item.strip()]
    if not items:
        raise ConfigError(f"{spec!r} lists no op, node or rule")
    known = set() if keeps_off else set(_rule_ids(target))
    nodes = [item for item in items if item[0].isdigit() and item not in known]
    ops = [item for item in items if item not in known and item not in nodes]
    for item in ops:
        if "-" in item and ":" not in item and not keeps_off:
            raise ConfigError(f"{target.name} has no rule {item!r} to waive{did_you_mean(item, known)}")
    return VerdictChange(
        target.name, keeps_off, OpNames(ops), NodeRanges(nodes), frozenset(known.intersection(items))
    )


def _rule_ids(delegate: Delegate) -> Iterable[str]:
    book = delegate.rules
    yield UNSUPPORTED_OP
    yield from (rule.id for rules in (*book.ops.values(), book.every_op) for rule in rules)
