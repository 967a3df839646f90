"""What to do about a model, most useful first, in the words that every readable format shares."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tflite_partition.analysis.blockers import Blocker
from tflite_partition.analysis.report import Report
from tflite_partition.delegates.plan import Reach
from tflite_partition.delegates.rule import UNSUPPORTED_OP
from tflite_partition.formatting import byte_size, counted, magnitude, shorten
from tflite_partition.render import labels

if TYPE_CHECKING:
    from tflite_partition.analysis.flex import FlexFinding, FlexPlace

_MOST_OPS = 3


class Item(NamedTuple):
    headline: str
    details: list[str]
    nodes: Sequence[tuple[int, int]] = ()  # (subgraph, node)


def items(report: Report, verbose: bool) -> list[Item]:
    """First what stops the model from running, then what the delegates would gain."""
    stoppers = [*_unprefixed(report), *_flex(report, verbose), *_dynamic(report)]
    # Supporting a composite can lower the count, since its body is then no longer delegated.
    blockers = [each for each in report.blockers if each.after.nodes >= each.before.nodes]
    gains = [(each.delegate, each.before, each.after, _blocker(each)) for each in blockers]
    gains += _rewrites(report)
    names = [outcome.delegate.name for outcome in report.plan.outcomes]
    gains.sort(key=lambda gain: (names.index(gain[0]), -gain[2].nodes, gain[2].partitions))
    return stoppers + [item for *_, item in gains]


def flex_notes(report: Report) -> list[str]:
    if not report.flex:
        return []
    from tflite_partition.analysis.flex import RUNTIME_WARNING

    return [RUNTIME_WARNING, f"Ops for a selective build: {json.dumps(report.flex_ops)}"]


def dropped(report: Report) -> list[str]:
    return [
        f"{subset.delegate}: {labels.places((subgraph, node) for node in subset.nodes)}: "
        f"{counted(len(subset.nodes), 'node')}, {magnitude(cost.macs)} MACs, "
        f"{byte_size(cost.input_bytes)} in, {byte_size(cost.output_bytes)} out"
        for subgraph, subset, cost in report.dropped
    ]


def _gain(delegate: str, before: Reach, after: Reach) -> str:
    start = "stays at" if after.nodes == before.nodes else f"{before.nodes:,} →"
    change = f" → {after.partitions:,}" if after.partitions != before.partitions else ""
    nodes = counted(after.nodes, "node")
    return f"{delegate} {start} {nodes}, {counted(before.partitions, 'partition')}{change}"


def _blocker(blocker: Blocker) -> Item:
    nodes = [(subgraph, node.index) for subgraph, node in blocker.nodes]
    ops = labels.op_counts((node.name for _, node in blocker.nodes), _MOST_OPS)
    is_missing = blocker.reason.rule == UNSUPPORTED_OP
    why = f"{blocker.delegate} does not implement it." if is_missing else labels.reason_text(blocker.reason)
    details = [
        why,
        f"At {labels.places(nodes)}",
        f"What if: --assume-supported {shlex.quote(blocker.what_if)}",
    ]
    return Item(f"Fix {ops}: {_gain(blocker.delegate, blocker.before, blocker.after)}", details, nodes)


def _rewrites(report: Report) -> Iterator[tuple[str, Reach, Reach, Item]]:
    if found := report.reordering:
        _, name, before, after = found
        how = "Add --reorder -o NEW.tflite. Only the order of the nodes changes."
        yield name, before, after, Item(f"Reorder: {_gain(name, before, after)}", [how])
    if gain := report.outlining_gain:
        dropped = Counter(each.subset.delegate for each in report.dropped)
        names = [each.delegate.name for each in report.plan.outcomes]
        name = next(name for name in names if dropped[name])
        today = report.totals.delegates[names.index(name)]
        before = Reach(today.nodes, today.partitions)
        after = Reach(today.nodes + gain, today.partitions + dropped[name])
        how = (
            "Add --max-partitions 0 -o NEW.tflite. Each partition becomes a subgraph, and limits count "
            "per subgraph. More partitions can be slower: measure it."
        )
        yield name, before, after, Item(f"Outline: {_gain(name, before, after)}", [how])


def _dynamic(report: Report) -> Iterator[Item]:
    for outcome in report.plan.outcomes:
        if outcome.dynamic_subgraph is not None:
            others = [
                each.key for each in report.signatures if outcome.dynamic_subgraph not in each.subgraphs
            ]
            how = (
                f"Use extract --signature; these do not reach it: {labels.listed(others, 6)}."
                if others
                else "Export the op that makes it with a fixed output shape, or cut it off with extract."
            )
            headline = f"Remove the dynamic tensor: {outcome.delegate.name} is refused until then"
            yield Item(headline, [how, "What if: --assume-static"])


def _unprefixed(report: Report) -> Iterator[Item]:
    for each in report.unprefixed_ops:
        why = 'It is named like a TensorFlow op but has no "Flex" prefix, so Flex will not take it.'
        headline = f"Resolve the custom op {labels.op_counts([each.op] * len(each.places))}"
        yield Item(headline, [why, each.fix, f"At {labels.places(each.places)}"], each.places)


def _flex(report: Report, verbose: bool) -> Iterator[Item]:
    """Ops with one cause and one fix are one item."""
    groups: dict[tuple[str, str | None, str], list[FlexFinding]] = {}
    for finding in report.flex:
        groups.setdefault((finding.reason, finding.fix, finding.library), []).append(finding)
    for (reason, fix, library), findings in groups.items():
        from tflite_partition.analysis.flex import LIBRARY_NOTES

        found = [place for finding in findings for place in finding.places]
        nodes = [(place.subgraph, place.node) for place in found]
        names = [f"Flex{finding.op}" for finding in findings for _ in finding.places]
        details = [f"{reason} {fix or 'No checked fix is known.'}"]
        details += [LIBRARY_NOTES[library]] if verbose or library != "stock" else []
        if verbose:
            details += [_flex_place(report, place) for place in found]
        else:
            details.append(f"At {labels.places(nodes)}{_source(report, found)}")
        yield Item(f"{'Remove' if fix else 'Link Flex for'} {labels.op_counts(names, 8)}", details, nodes)


def _source(report: Report, places: Sequence["FlexPlace"]) -> str:
    has_choice = len(report.model.signatures) > 1
    keys = list(dict.fromkeys(key for place in places for key in place.signatures)) if has_choice else []
    signatures = (
        f", in signature{'s' if len(keys) > 1 else ''} {labels.listed(keys, _MOST_OPS)}" if keys else ""
    )
    name = shorten(places[0].source_name or "", labels.NAME_WIDTH)
    return signatures + (f", {'the first ' if len(places) > 1 else ''}from {name}" if name else "")


def _flex_place(report: Report, place: "FlexPlace") -> str:
    attributes = ", ".join(
        f"{key}={shorten(str(value), 40)}" for key, value in (place.attributes or {}).items()
    )
    where = labels.places([(place.subgraph, place.node)])
    return f"At {where}{_source(report, [place])}{': ' if attributes else ''}{attributes}"
