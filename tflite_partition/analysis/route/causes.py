"""From every rule that each rejected node breaks to the few causes behind them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tflite_partition.analysis.route.origins import FLEX, LOOP, Origins, Root
from tflite_partition.analysis.trials import NodeKey
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.plan import Offer, Outcome
from tflite_partition.delegates.rule import KEPT_OFF, UNSUPPORTED_OP, Reason, op_key
from tflite_partition.graph.model import OPTIONAL, Node
from tflite_partition.graph.schema import Op

RANK = Root("rule", "max-rank")
SLICE_MASKS = ("slice-shrink-axis", "slice-new-axis", "slice-ellipsis", "slice-masks")
_WIDE_TYPES = ("INT64", "FLOAT64")
_TYPE_FOUND = re.compile(r"type is (\w+)|it casts (\w+) to (\w+)")
_INPUT_FOUND = re.compile(r"input (\d+)")
# Words in the ids of rules that a node breaks as a matter of course, once it has this kind of cause.
_FOLLOWS_TYPE = ("type", "quant", "scale", "-use", "version")
_FOLLOWS_RANK = ("rank", "shape", "broadcast", "version")

Causes = dict[Root, dict[NodeKey, Reason]]  # each node with the reason that shows the cause


def find_causes(outcome: Outcome, origins: Sequence[Origins]) -> Causes:
    """A node is under each of its causes, and is supported once all of them are gone."""
    causes: Causes = defaultdict(dict)
    raised_by: dict[tuple[str, int], Root] = {}
    too_new: list[tuple[NodeKey, Node, Reason]] = []
    for index, offer in outcome.offers.items():
        nodes, delegated = offer.scope.subgraph.nodes, offer.after.delegated
        for position, first in offer.rejected.items():
            if first.rule == KEPT_OFF or position in delegated:  # Vela removes some
                continue
            node = nodes[position]
            if first.is_version:
                too_new.append(((index, position), node, first))
                continue
            for root, reason in _roots(node, first, outcome.delegate, offer, origins[index]):
                causes[root].setdefault((index, position), reason)
                if root.kind == "type" or root == RANK:
                    raised_by.setdefault((node.op, node.version), root)
    # One operator code serves all nodes of an op, so one node can raise the version of the others.
    for key, node, reason in too_new:
        root = raised_by.get((node.op, node.version), Root("rule", reason.rule))
        causes[root][key] = reason
    return dict(causes)


def _roots(
    node: Node, first: Reason, delegate: Delegate, offer: Offer, origins: Origins
) -> Iterator[tuple[Root, Reason]]:
    if gone_with := FLEX if node.is_flex else LOOP if node.op == Op.WHILE else origins.nodes.get(node.index):
        yield gone_with, first
        return
    if first.rule == UNSUPPORTED_OP:
        yield RANK if _repeats_in_high_rank(node, offer) else Root("op", op_key(node)), first
        return
    operands = [offer.scope.tensors[t] for t in node.inputs + node.outputs if t != OPTIONAL]
    wide = next((t.type for t in operands if t.type in _WIDE_TYPES and not t.is_constant), None)
    # As `Delegate.broken_rules`, without judging the whole subgraph again for the first reason.
    later = delegate.rules.broken(*delegate.as_judged(node, offer.scope))
    symptoms: tuple[str, ...] = ("version",)
    for reason in (first, *(each for each in later if each.rule != first.rule and each.found != first.found)):
        if reason is not first and any(
            word in reason.rule or (word.isupper() and word in reason.found) for word in symptoms
        ):
            continue
        root = _of_parameter(node, reason, origins) or _of_type(reason, wide) or Root("rule", reason.rule)
        yield root, reason
        if root.kind == "type":
            symptoms += (*_FOLLOWS_TYPE, root.subject)
        elif root == RANK:
            symptoms += _FOLLOWS_RANK
        elif reason.rule in SLICE_MASKS:
            symptoms += ("slice-bound",)


def _repeats_in_high_rank(node: Node, offer: Offer) -> bool:
    """Reshape, broadcast, reshape: one repeat in the source, as of attention's keys and values."""
    feeder = offer.scope.producers.get(node.inputs[0]) if node.op == Op.BROADCAST_TO and node.inputs else None
    reason = offer.rejected.get(feeder.index) if feeder else None
    return reason is not None and reason.rule == RANK.subject


def _of_parameter(node: Node, reason: Reason, origins: Origins) -> Root | None:
    """The cause of an input that would be a constant, if the reason is about that input."""
    is_computed = "not constant" in reason.found or "computed" in reason.found
    if origins.tensors.keys().isdisjoint(node.inputs):
        return origins.dynamic.get(node.index) if is_computed else None
    if is_computed:
        blamed = node.inputs
    else:
        blamed = tuple(t for at in _INPUT_FOUND.findall(reason.found) for t in node.inputs[int(at) :][:1])
    return next((origins.tensors[t] for t in blamed if t in origins.tensors), None)


def _of_type(reason: Reason, wide: str | None) -> Root | None:
    found = _TYPE_FOUND.match(reason.found)
    if not found or reason.rule.startswith(("parameter-", "index-type", "bias-", "filter-")):
        return None
    types = [each for each in found.groups() if each]
    return Root("type", wide or next((each for each in types if "FLOAT" not in each), types[0]))
