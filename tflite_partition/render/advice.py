"""What to do about a model, most useful first, in the words that every readable format shares."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tflite_partition.analysis.actions import Action, is_real_gain, uncertain_fix
from tflite_partition.analysis.invocation import command_line
from tflite_partition.analysis.report import Report
from tflite_partition.formatting import counted, percent, ranges, shorten
from tflite_partition.render import labels

if TYPE_CHECKING:
    from tflite_partition.analysis.fixable import FixPlan
    from tflite_partition.analysis.flex import FlexFinding, FlexPlace

_MOST_OPS = 3
_OPT_INS = {
    "int32-io": "Its int64 inputs and outputs become int32.",
    "float32": "What is float64 is computed in float32.",
    "unroll": "Unrolling its loops makes it larger.",
}


class Item(NamedTuple):
    headline: str
    details: list[str]
    nodes: Sequence[tuple[int, int]] = ()  # (subgraph, node)
    command: str | None = None  # to paste, so no format may wrap it


def items(report: Report, verbose: bool) -> list[Item]:
    """First what stops the model from running, then what the delegates would gain."""
    worthwhile = [each for each in report.actions if each.is_worthwhile(report.totals.macs)]
    rewritten = {node for each in worthwhile if each.fix for node in each.fix.flex_nodes}
    found = [_action(report, each) for each in worthwhile]
    lead = int(bool(worthwhile) and worthwhile[0].makes_it_run)
    found[lead:lead] = [*_unprefixed(report), *_flex(report, verbose, rewritten), *_other_signatures(report)]
    found += _against_warnings(report)
    if not (worthwhile or report.failures):
        found += _without_command(report, is_alone=not found)
    return found


def route(report: Report, verbose: bool) -> tuple[str, list[Item]]:
    """Its title and its steps."""
    if report.route is None:
        return "", []
    from tflite_partition.render.route import steps, title

    return title(report.route), steps(report, report.route, verbose)


def _against_warnings(report: Report) -> Iterator[Item]:
    if report.hazards and (command := uncertain_fix(report)):
        from tflite_partition.analysis.rewritten import table

        if any(each.id in table() for each in report.hazards):
            how = "`fix` has a rewrite for it. That works only if it reaches every such node."
            yield Item("Try to avoid the warning above", [how], command=command)


def _without_command(report: Report, is_alone: bool) -> Iterator[Item]:
    route, total = report.route, report.totals
    if route is None or report.target is None:
        return
    name, today = route.delegate.name, total.delegates[report.target]
    if is_real_gain(today, route.steps[-1].after, total.macs):
        if is_alone and not report.options.what_if.flags:
            command = uncertain_fix(report)
            details = ["Without the source, try `fix`, though no rewrite is sure to help:"] if command else []
            headline = f"Change the source model by the steps below, to give {name} more"
            yield Item(headline, details, command=command)
    elif is_alone and today.nodes:
        has = f"{name} has {percent(today.macs, total.macs)} of the work"
        fix = next((each.command for each in report.actions if each.fix), None)
        details = ["Where every node counts, this delegates more of them:"] if fix else []
        yield Item(f"Nothing worth changing: {has}, and the steps below add little", details, command=fix)


def _action(report: Report, action: Action) -> Item:
    if action.fix:
        return _fix(report, action, action.fix)
    before, after, macs = action.before, action.after, report.totals.macs
    work = f"{percent(before.macs, macs)} → " * (after.macs != before.macs) + percent(after.macs, macs)
    today = f" (now {before.partitions:,})" * (after.partitions != before.partitions)
    gain = f"{action.delegate} {work} of the work, in {counted(after.partitions, 'partition')}{today}"
    if action.kind == "reorder":
        return Item(f"Reorder: {gain}", ["Only the order of the nodes changes."], command=action.command)
    how = "Each partition becomes a subgraph, and limits count for each. More can be slower: measure it."
    return Item(f"Outline: {gain}", [how], command=action.command)


def _fix(report: Report, action: Action, plan: "FixPlan") -> Item:
    flex, total = len(plan.flex_nodes), report.totals.flex_nodes
    aims, targets = [], []
    if flex:
        aims.append("replace Flex ops with builtins")
        targets.append("every Flex node" if plan.removes_flex else f"{flex:,} of the {total:,} Flex nodes")
    if plan.faults:
        aims.append("avoid the fault above")
        targets.append(counted(plan.faults, "faulty node"))
    if plan.steps or plan.versions:
        aims.append(f"give {action.delegate} more")
    if plan.versions:
        targets.append(f"{counted(plan.versions, 'node')} whose op version is too high")
    if plan.steps:
        numbers = ranges(place + 1 for place in plan.steps).replace(",", ", ")
        targets.append(f"step{'s' * (len(plan.steps) > 1)} {numbers} below")
    details = [f"`fix` has rewrites for {' and '.join(targets)}. It prints the new verdict."]
    if "--batch" in plan.flags or "--input-shape" in plan.flags:
        example = " The sizes here are an example: put in your app's." if plan.has_example_sizes else ""
        details.append(f"The new model takes only these input shapes; resizing alone is no cure.{example}")
    allowed = plan.flags[-1].split(",") if "--allow" in plan.flags else []
    details += [_OPT_INS[name] for name in allowed]
    return Item(f"Rewrite the file, to {' and '.join(aims)}", details, command=action.command)


def _other_signatures(report: Report) -> Iterator[Item]:
    for outcome in report.plan.outcomes:
        if (dynamic := outcome.dynamic_subgraph) is not None and (
            others := [each.key for each in report.signatures if dynamic not in each.subgraphs]
        ):
            how = (
                f"Use extract --signature. These do not reach the dynamic tensor: {labels.listed(others, 6)}."
            )
            yield Item(f"Keep only a signature that {outcome.delegate.name} can take", [how])


def _unprefixed(report: Report) -> Iterator[Item]:
    for each in report.unprefixed_ops:
        why = 'It is named like a TensorFlow op but has no "Flex" prefix, so Flex will not take it.'
        headline = f"Resolve the custom op {labels.op_counts([each.op] * len(each.places))}"
        yield Item(headline, [why, each.fix, _where(report, each.places)], each.places)


def _flex(report: Report, verbose: bool, rewritten: set[tuple[int, int]]) -> Iterator[Item]:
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
            details.append(f"{_where(report, nodes)}{_signatures(report, found)}")
        is_rewritten = all(node in rewritten for node in nodes)
        verb = "Or, in the source, remove" if is_rewritten else "Remove" if fix else "Link Flex for"
        if fix or verbose or not is_rewritten:
            yield Item(
                f"{verb} {labels.op_counts(names, 8)}", details, nodes, _extraction(report, findings[0])
            )


def _extraction(report: Report, finding: "FlexFinding") -> str | None:
    key = finding.places[0].evidence.inference_signature if finding.cause == "training" else None
    if key is None:
        return None
    return command_line("extract", report.model.path, ["--signature", key], "inference")


def _where(report: Report, nodes: Sequence[tuple[int, int]]) -> str:
    layers = f", {labels.located(report, nodes)}" if report.layers(nodes[:1]) else ""
    return f"At {labels.places(nodes)}{layers}"


def _signatures(report: Report, places: Sequence["FlexPlace"]) -> str:
    has_choice = len(report.model.signatures) > 1
    keys = list(dict.fromkeys(key for place in places for key in place.signatures)) if has_choice else []
    return f", in signature{'s' if len(keys) > 1 else ''} {labels.listed(keys, _MOST_OPS)}" if keys else ""


def _flex_place(report: Report, place: "FlexPlace") -> str:
    attributes = ", ".join(
        f"{key}={shorten(str(value), 40)}" for key, value in (place.attributes or {}).items()
    )
    where = labels.places([(place.subgraph, place.node)])
    source = f", from {place.source_name}" if place.source_name else ""
    return f"At {where}{_signatures(report, [place])}{source}{': ' if attributes else ''}{attributes}"
