"""Delegates that take what the user lists: `ops:CONV_2D,ADD` and `nodes:0-5,9`."""

import re
from bisect import bisect_right
from collections.abc import Iterable

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.rule import Finding, RuleBook, finding, unsupported_op
from tflite_partition.delegates.scope import Scope
from tflite_partition.errors import ConfigError, did_you_mean
from tflite_partition.graph.model import Model, Node
from tflite_partition.graph.schema import Op

# Lists of ops and of nodes, as users type them.


CUSTOM_PREFIX = "custom:"


def parse_op(typed: str) -> str:
    """Return the op's key: a builtin in any letter case, `custom:NAME`, or a Flex op such as `FlexErf`."""
    typed = typed.strip()
    if typed.upper() in Op.__members__ or re.fullmatch(r"UNKNOWN_\d+", typed.upper()):
        return typed.upper()
    if typed.lower().startswith(CUSTOM_PREFIX):
        return CUSTOM_PREFIX + typed[len(CUSTOM_PREFIX) :]
    if typed.startswith("Flex"):
        return CUSTOM_PREFIX + typed
    hint = did_you_mean(typed, Op.__members__) or f" (a custom op is written {CUSTOM_PREFIX}{typed})"
    raise ConfigError(f"unknown op {typed!r}{hint}")


class OpNames:
    """`CUSTOM` stands for every custom op."""

    def __init__(self, items: Iterable[str]) -> None:
        self._keys = {parse_op(item) for item in items if item.strip()}

    def __contains__(self, node: Node) -> bool:
        return node.op in self._keys or (node.op == Op.CUSTOM and CUSTOM_PREFIX + node.name in self._keys)


class NodeRanges:
    def __init__(self, items: Iterable[str]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []  # the furthest end so far, so that ranges may overlap
        self.last = -1
        for first, last in sorted(_parse_range(item) for item in items if item.strip()):
            self.last = max(self.last, last)
            self._starts.append(first)
            self._ends.append(self.last)

    def __contains__(self, index: int) -> bool:
        place = bisect_right(self._starts, index)
        return place > 0 and index <= self._ends[place - 1]


def _parse_range(item: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?", item)
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise ConfigError(f"{item!r} is not a node index or a rising range such as 0-5")
    return int(found[1]), int(found[2] or found[1])


_NOT_LISTED = finding("not-listed", "The node is a listed node of subgraph 0.", "it is not listed")


class ListedOps(Delegate):
    name = "ops"
    summary = "Takes the listed ops, in every subgraph"
    rules = RuleBook({})

    def __init__(self, listed: str) -> None:
        self._ops = OpNames(listed.split(","))

    def judge(self, scope: Scope) -> dict[int, Finding]:
        return {node.index: unsupported_op(node) for node in scope.nodes if node not in self._ops}


class ListedNodes(Delegate):
    name = "nodes"
    summary = "Takes the listed nodes of subgraph 0"
    takes_positions = True
    rules = RuleBook({}, afterwards=[(_NOT_LISTED.rule, _NOT_LISTED.sentence)])

    def __init__(self, listed: str) -> None:
        self._nodes = NodeRanges(listed.split(","))

    def judge(self, scope: Scope) -> dict[int, Finding]:
        is_main = scope.subgraph.index == 0
        return {
            node.index: _NOT_LISTED for node in scope.nodes if not (is_main and node.index in self._nodes)
        }

    def assumptions(self, model: Model) -> list[str]:
        count = len(model.subgraphs[0].nodes)
        if self._nodes.last < count:
            return []
        return [f"Subgraph 0 has no node {self._nodes.last}; listed nodes from {count} up were ignored."]
