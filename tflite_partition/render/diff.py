"""`diff`: text, JSON, and Markdown that serves as a pull-request comment."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from tflite_partition.analysis.diff.placement import DelegateChange, LossCause, ModelDifference
from tflite_partition.analysis.report import Report
from tflite_partition.formatting import byte_size, counted, magnitude, percent, shorten
from tflite_partition.render import labels
from tflite_partition.render.document import MIXED, DataTable, Document, Header, Headline, Listing
from tflite_partition.render.formats import View
from tflite_partition.render.markdown import as_markdown
from tflite_partition.render.text import as_text

SCHEMA_VERSION = 1
_MOST_LINES, _MOST_NAMES = 12, 4  # GitHub refuses a comment of over 65,536 characters
_LINE_WIDTH = 400


def difference_document(found: ModelDifference, format: str, view: View) -> str:
    if format == "json":
        return json.dumps(_entry(found)) + "\n"
    document: Document = [
        Header(
            f"{found.old.model.path} → {found.new.model.path}",
            [Headline(text, MIXED) for text in _headlines(found)],
            level=3,
        ),
        DataTable(("", "Old", "New"), _figures(found), "<<<"),
        *_sections(found, view),
    ]
    return as_markdown(document, view) if format == "markdown" else as_text(document, view)


def _headlines(found: ModelDifference) -> list[str]:
    old, new = found.old.totals, found.new.totals
    lines = [f"the new model fails at {counted(len(found.new.failures), 'node')}"] * bool(found.new.failures)
    if old.flex_nodes != new.flex_nodes:
        lines.append(f"Flex nodes: {old.flex_nodes:,} → {new.flex_nodes:,}")
    for change, outcome in zip(found.delegates, found.new.plan.outcomes, strict=True):
        before, after = percent(change.before.macs, old.macs), percent(change.after.macs, new.macs)
        left = old.nodes - change.before.nodes, new.nodes - change.after.nodes
        if any(cause.kind == "refusal" for cause in change.causes):
            lines.append(f"{change.name} now refuses the model; it had {before} of the work")
        elif not change.is_fallback and (before != after or left[0] != left[1]):
            caveat = "" if outcome.delegate.accuracy == "checked" else f" ({outcome.delegate.accuracy})"
            nodes = f"it leaves {counted(left[1], 'node')} where it left {left[0]:,}"
            lines.append(f"{change.name}: {before} → {after} of the work; {nodes}{caveat}")
    if not (lines or found.nodes or found.inputs):
        return ["no change in ops, shapes or placement (weights are not compared)"]
    return lines or ["the delegates take as much as before"]


def _figures(found: ModelDifference) -> list[tuple[str, str, str]]:
    old, new = found.old, found.new
    rows = [
        ("Nodes", f"{old.totals.nodes:,}", f"{new.totals.nodes:,}"),
        ("MACs", magnitude(old.totals.macs), magnitude(new.totals.macs)),
        ("File", byte_size(len(old.model.data)), byte_size(len(new.model.data))),
    ]
    return rows + [
        (change.name, _coverage(old, place), _coverage(new, place))
        for place, change in enumerate(found.delegates)
        if not change.is_fallback or change.before.nodes or change.after.nodes
    ]


def _coverage(report: Report, place: int) -> str:
    outcome, taken = report.plan.outcomes[place], report.totals.delegates[place]
    if outcome.failures or outcome.refused:
        return "fails" if outcome.failures else "refused"
    nodes = f"{counted(taken.nodes, 'node')} in {counted(taken.partitions, 'partition')}"
    return f"{percent(taken.macs, report.totals.macs)}, {nodes}" if taken.nodes else "-"


def _sections(found: ModelDifference, view: View) -> Iterator[Listing]:
    sections = [
        (
            f"Why {change.name} {'is needed' if change.is_fallback else 'is worse off'}",
            [_cause(c, found) for c in change.causes],
        )
        for change in found.delegates
    ]
    sections += [
        ("Inputs", found.inputs),
        ("Ops", [f"{op} {was:,} → {now:,}" for op, (was, now) in found.ops.items()]),
        ("Layers", _layer_lines(found)),
        ("Placement", [text for change in found.delegates for text in _moves(change, found.new)]),
    ]
    for place, (title, texts) in enumerate(sections):
        shown = texts if view.verbose else [shorten(text, _LINE_WIDTH) for text in texts[:_MOST_LINES]]
        if more := len(texts) - len(shown):
            shown.append(f"and {more:,} more, which -v shows")
        yield Listing(title, shown, is_folded=place >= len(found.delegates))


def _cause(cause: LossCause, found: ModelDifference) -> str:
    origin = {"": "", "added": " (new)"}.get(cause.origin, f" ({cause.origin})")
    where = f" in {_names(cause.layers)}" if cause.layers else ""
    subject = f"{labels.op_counts(cause.ops, _MOST_NAMES)}{origin}{where}: " if cause.ops else ""
    work = percent(cause.macs_at_stake, found.new.totals.macs)
    stake = f" It costs {counted(cause.nodes_at_stake, 'node')} and {work} of the work." * bool(
        cause.nodes_at_stake
    )
    return f"{subject}{cause.message.rstrip('.')}.{stake}"


def _names(layers: Sequence[str]) -> str:
    return labels.listed([shorten(layer, labels.NAME_WIDTH) for layer in layers], _MOST_NAMES)


def _layer_lines(found: ModelDifference) -> list[str]:
    """One line for each kind of change, with the layers that share it."""
    by_layer: dict[tuple[str, str, str], list[str]] = {}
    for change in found.nodes:
        by_layer.setdefault((change.kind, change.layer, change.detail), []).append(change.op)
    alike: dict[tuple[str, str, str], list[str]] = {}
    for (kind, layer, detail), ops in by_layer.items():
        alike.setdefault((kind, labels.op_counts(ops, _MOST_NAMES), detail), []).append(layer or "(unnamed)")
    order = ("added", "removed", "changed")
    return [
        f"{kind} {ops} in {_names(layers)}{f': {detail}' if detail else ''}"
        for (kind, ops, detail), layers in sorted(alike.items(), key=lambda item: order.index(item[0][0]))
    ]


def _moves(change: DelegateChange, report: Report) -> Iterator[str]:
    for verb, places in (("loses", change.lost), ("gains", change.gained)):
        if places:
            ops = labels.op_counts((report.model.subgraphs[g].nodes[n].name for g, n in places), _MOST_NAMES)
            yield f"{change.name} {verb} {counted(len(places), 'node')} that both models have: {ops}"


def _entry(found: ModelDifference) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "old": _side(found.old),
        "new": _side(found.new),
        "inputs": found.inputs,
        "ops": [{"op": op, "old": was, "new": now} for op, (was, now) in found.ops.items()],
        "nodes": [change._asdict() for change in found.nodes],
        "delegates": [
            {
                "name": change.name,
                "old": change.before.to_dict(),
                "new": change.after.to_dict(),
                "lost": change.lost,
                "gained": change.gained,
                "causes": [cause._asdict() for cause in change.causes],
            }
            for change in found.delegates
        ],
    }


def _side(report: Report) -> dict[str, Any]:
    totals = report.totals
    return {
        "path": report.model.path,
        "bytes": len(report.model.data),
        "nodes": totals.nodes,
        "macs": totals.macs,
        "flex_nodes": totals.flex_nodes,
        "failures": len(report.failures),
    }
