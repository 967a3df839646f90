"""What keeps nodes off a delegate, grouped by cause and ranked by partitioning again without it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tflite_partition.analysis.trials import Trials
from tflite_partition.cost.coverage import Coverage
from tflite_partition.delegates.custom_ops import COMPILED_OPS
from tflite_partition.delegates.rule import KEPT_OFF, UNSUPPORTED_OP, Finding, op_key
from tflite_partition.graph.model import Node

MAX_CAUSES = 64  # for one delegate; beyond these the rarest are not tried


class Blocker(NamedTuple):
    delegate: str
    cause: str  # an op for one that is not implemented, or else a rule's id; `--assume-supported` takes it
    reason: Finding  # its first node's
    nodes: list[tuple[int, Node]]  # (subgraph, node)
    before: Coverage
    after: Coverage

    @property
    def ops(self) -> list[tuple[str, int]]:
        return Counter([node.name for _, node in self.nodes]).most_common()

    @property
    def what_if(self) -> str:
        return f"{self.delegate}:{self.cause}"


def find_blockers(of_delegates: Iterable[Trials]) -> list[Blocker]:
    """In the order of the delegates, and for each from the most work gained down."""
    blockers = []
    seen = set()
    for trials in of_delegates:
        delegate = trials.outcome.delegate
        if delegate.is_fallback or delegate.takes_positions:
            continue  # what they leave is not for the model's author to fix
        if delegate.name not in seen:  # a what-if cannot tell two of one name apart
            seen.add(delegate.name)
            blockers += sorted(_blockers_of(trials), key=_rank)
    return blockers


def what_if_item(node: Node, reason: Finding) -> str:
    """What `--assume-supported` takes in order to waive this reason."""
    return op_key(node) if reason.rule == UNSUPPORTED_OP else reason.rule


def _rank(blocker: Blocker) -> tuple[int, int, int, int, str]:
    after = blocker.after
    return -after.macs, -after.nodes, after.partitions, len(blocker.nodes), blocker.cause


def _blockers_of(trials: Trials) -> Iterator[Blocker]:
    outcome = trials.outcome
    causes: dict[str, list[tuple[int, Node]]] = {}
    for index, offer in outcome.offers.items():
        in_file, delegated = offer.scope.subgraph.nodes, offer.after.delegated
        for position, reason in offer.rejected.items():
            node = in_file[position]
            # Flex ops have advice of their own, and Vela removes some nodes that it would reject.
            is_meant = reason.rule == KEPT_OFF or node.is_flex or node.name in COMPILED_OPS
            if not is_meant and position not in delegated:
                causes.setdefault(what_if_item(node, reason), []).append((index, node))
    if not causes:
        return
    before = trials.supporting([]).coverage
    for cause, nodes in sorted(causes.items(), key=lambda item: -len(item[1]))[:MAX_CAUSES]:
        reason = outcome.offers[nodes[0][0]].rejected[nodes[0][1].index]
        after = trials.supporting([(index, node.index) for index, node in nodes]).coverage
        yield Blocker(outcome.delegate.name, cause, reason, nodes, before, after)
