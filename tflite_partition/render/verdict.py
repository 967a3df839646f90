"""The sentences that open a report, shared by the formats that people read."""

from typing import NamedTuple

from tflite_partition.analysis.coverage import Coverage, Totals
from tflite_partition.analysis.report import Report, SignatureTotals
from tflite_partition.analysis.runtime_versions import oldest_runtime
from tflite_partition.delegates.plan import Outcome
from tflite_partition.formatting import byte_size, counted, magnitude, percent, shorten
from tflite_partition.render.labels import NAME_WIDTH, places

GOOD, MIXED, BAD = "good", "mixed", "bad"
_MOST_FAILURES = 3


class Headline(NamedTuple):
    text: str
    tone: str


def verdicts(report: Report) -> list[Headline]:
    total = report.totals
    found = _failures(report)
    found += [_verdict(*each, total) for each in zip(report.plan.outcomes, total.delegates, strict=True)]
    if total.flex_nodes and not any(each.delegate.is_fallback for each in report.plan.outcomes):
        found.append(Headline(f"also needs Flex: {counted(total.flex_nodes, 'node')}", BAD))
    delegates = [each.delegate for each in report.plan.outcomes]
    found += [Headline(f"{each.name}: {each.caveat}", MIXED) for each in delegates if each.caveat]
    if flags := report.options.what_if.flags:
        found.append(Headline(f"hypothetical, with {' '.join(flags)}", MIXED))
    return found


def _failures(report: Report) -> list[Headline]:
    found = []
    for each in report.failures[:_MOST_FAILURES]:
        op = shorten(report.model.subgraphs[each.subgraph].nodes[each.node].name, NAME_WIDTH)
        said = (each.message, each.log and f'The log says "{each.log}".', each.workaround)
        where = f"{op} at {places([(each.subgraph, each.node)])}"
        found.append(Headline(f"{each.delegate} fails on {where}: {' '.join(filter(None, said))}", BAD))
    if more := len(report.failures) - len(found):
        found.append(Headline(f"and {counted(more, 'more failure')}, which the JSON report lists", BAD))
    return found


def _verdict(outcome: Outcome, share: Coverage, total: Totals) -> Headline:
    name = outcome.delegate.name
    partitions = counted(share.partitions, "partition")
    if outcome.refused:
        earlier = (
            f" (by then it has {counted(share.nodes, 'node')} of earlier subgraphs)" if share.nodes else ""
        )
        return Headline(f"{name} is refused: {outcome.refused}{earlier}", BAD)
    if outcome.removed and (total.flex_nodes or not outcome.delegate.is_fallback):
        return Headline(f"{name} is removed: {outcome.removed}", BAD)
    if outcome.delegate.is_fallback:
        if not total.flex_nodes:
            return Headline("no Flex needed", GOOD)
        left = total.flex_nodes - share.nodes
        others = f", and {left:,} that it does not get" if left else ""
        return Headline(f"needs Flex: {counted(share.nodes, 'node')} in {partitions}{others}", BAD)
    if not share.nodes:
        return Headline(f"{name} takes no node" + (f" of {total.nodes:,}" if total.nodes else ""), MIXED)
    if share.nodes == total.nodes:
        return Headline(
            f"{name} takes every node: {share.nodes:,} in {partitions}", BAD if outcome.failures else GOOD
        )
    tone = BAD if outcome.failures else MIXED if total.cpu.nodes else GOOD
    work = f", {percent(share.macs, total.macs)} of the work" if total.macs else ""
    nodes = f"{share.nodes:,} of {total.nodes:,} nodes ({percent(share.nodes, total.nodes)})"
    return Headline(f"{name} takes {nodes} in {partitions}{work}", tone)


def description(report: Report) -> str:
    subgraphs = len(report.model.subgraphs)
    within = f" in {subgraphs:,} subgraphs" if subgraphs > 1 else ""
    total = report.totals
    return (
        f"{counted(total.nodes, 'node')}{within}, about {magnitude(total.macs)} MACs, "
        f"{byte_size(len(report.model.data))}; {_runtime_needed(report)}"
    )


def _runtime_needed(report: Report) -> str:
    need = oldest_runtime(report.model)
    if need is None:
        return "no builtin ops"
    deciding = f"{need.op} v{need.version}"
    return (
        f"needs runtime {need.release}+ ({deciding})" if need.release else f"no known runtime has {deciding}"
    )


def signature_lines(report: Report) -> list[str]:
    """None for a single signature, whose figures are the model's."""
    signatures = report.signatures if len(report.model.signatures) > 1 else ()
    return [f"{shorten(each.key, NAME_WIDTH)}: {_signature_text(report, each)}" for each in signatures]


def _signature_text(report: Report, signature: SignatureTotals) -> str:
    total = signature.totals
    parts = [
        f"{outcome.delegate.name} {share.nodes:,} in {counted(share.partitions, 'partition')}"
        for outcome, share in zip(report.plan.outcomes, total.delegates, strict=True)
        if share.nodes
    ]
    parts += [f"CPU {total.cpu.nodes:,}"] if total.cpu.nodes else []
    flex = "; needs Flex" if total.flex_nodes else "; no Flex" if report.totals.flex_nodes else ""
    return f"{counted(total.nodes, 'node')}: {', '.join(parts) or 'nothing to run'}{flex}"


def notes(report: Report) -> list[str]:
    """How to read the figures, and what they take for granted."""
    found = []
    crossings = [
        f"{outcome.delegate.name} {byte_size(share.boundary_bytes)}"
        for outcome, share in zip(report.plan.outcomes, report.totals.delegates, strict=True)
        if share.nodes
    ]
    if crossings:
        found.append(f"Crossing partition boundaries: {', '.join(crossings)}.")
    if logged := [line for outcome in report.plan.outcomes if (line := _logged_count(report, outcome))]:
        own = (
            " Flex's own log line does not."
            if any(each.delegate.is_fallback and _logged_count(report, each) for each in report.plan.outcomes)
            else ""
        )
        found.append(
            f'The runtime\'s "yielding N partitions" counts CPU subsets too: {", ".join(logged)}.{own}'
        )
    found += [f"Assumed: {text}" for text in report.assumptions]
    checked = {each.delegate.name: each.delegate.checked_against for each in report.plan.outcomes}
    if versions := [f"{version} ({name})" for name, version in checked.items() if version]:
        found.append(f"Rules checked against {', '.join(versions)}.")
    return found


def _logged_count(report: Report, outcome: Outcome) -> str | None:
    for index, offer in outcome.offers.items():
        if offer.made and offer.yielded != len(offer.made):
            where = f" in subgraph {index}" if len(report.model.subgraphs) > 1 else ""
            return f"{outcome.delegate.name} {offer.yielded:,}{where}"
    return None
