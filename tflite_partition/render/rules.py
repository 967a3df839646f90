"""What delegates take, as `tflite-partition delegates` and the docs' tables show it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.registry import BUILT_IN
from tflite_partition.formatting import counted
from tflite_partition.render import escape
from tflite_partition.render.formats import View
from tflite_partition.render.terminal import Line, paint, paragraph, table

SCHEMA_VERSION = 1
_BLANK: Line = []
_MORE = "`tflite-partition delegates NAME` prints a delegate's ops and rules."
_OWN_DELEGATES = (
    ("ops:CONV_2D,ADD", "Takes the listed ops, in every subgraph"),
    ("nodes:0-5,9", "Takes the listed nodes of subgraph 0"),
    ("my-npu.toml", "Your own delegate: its ops, rules and limits in a file"),
)


class _Row(NamedTuple):
    id: str
    sentence: str
    ops: list[str]  # none for a reason that no single node's check gives


def overview(delegates: Sequence[Delegate], format: str, view: View) -> str:
    if format == "json":
        own = [{"example": example, "summary": summary} for example, summary in _OWN_DELEGATES]
        return _json(delegates=[_heading_entry(each) for each in delegates], own_delegates=own)
    rows = [(each.full_name, " ".join(_facts(each))) for each in delegates]
    rows += [(example, f"{summary}.") for example, summary in _OWN_DELEGATES]
    if format == "markdown":
        return escape.markdown_table(("Delegate", "What it is"), rows) + "\n"
    laid_out = table([[(name, "bold"), (text, "")] for name, text in rows], "<<", view)
    return paint([*(line for row in laid_out for line in row), _BLANK, *paragraph(_MORE, view)], view)


def details(delegate: Delegate, format: str, view: View) -> str:
    if format == "json":
        rules = [row._asdict() for row in _rows(delegate)]
        return _json(
            delegates=[{**_heading_entry(delegate), "ops": sorted(delegate.rules.ops), "rules": rules}]
        )
    return "\n".join(_markdown(delegate)) if format == "markdown" else paint(_text(delegate, view), view)


def _rows(delegate: Delegate) -> list[_Row]:
    """Each rule once, those for the most ops first."""
    book = delegate.rules
    ops_by_rule: dict[tuple[str, str], dict[str, None]] = {}
    for op in sorted(book.ops):
        for rule in (*book.ops[op], *book.every_op):
            ops_by_rule.setdefault((rule.id, rule.sentence), {})[op] = None
    rows = [_Row(*rule, list(ops)) for rule, ops in ops_by_rule.items()]
    return sorted(rows, key=lambda row: -len(row.ops)) + [_Row(*reason, []) for reason in book.afterwards]


def _facts(delegate: Delegate) -> Iterator[str]:
    yield f"{delegate.summary.removesuffix('.')}."
    if delegate.rules.ops:
        yield f"Knows {counted(len(delegate.rules.ops), 'op')}."
    if (most := delegate.limits.max_partitions) is not None:
        yield f"Keeps the largest {'partition' if most == 1 else f'{most} partitions'} of each subgraph."
    if delegate.limits.min_nodes > 1:
        yield f"Drops partitions of fewer than {delegate.limits.min_nodes} nodes."
    if delegate.grouping == "runs":
        yield "Makes a partition of each run of consecutive nodes."
    if delegate.static_only:
        yield "Needs static shapes."
    if delegate.checked_against and delegate.accuracy == "upper-bound":
        yield f"An upper bound, compared with {delegate.checked_against}."
    elif delegate.checked_against:
        yield f"Checked against {delegate.checked_against}."
    elif delegate.full_name in BUILT_IN and not delegate.caveat:
        start = "An upper bound, not" if delegate.accuracy == "upper-bound" else "Not"
        yield f"{start} checked against the real one."
    if delegate.caveat:
        yield delegate.caveat


def _applies_to(row: _Row, delegate: Delegate) -> str:
    others = sorted(delegate.rules.ops.keys() - row.ops)
    if len(others) >= len(row.ops) or len(row.ops) == 1:
        return ", ".join(row.ops)
    return f"every op but {', '.join(others)}" if others else "every op"


def _fate(delegate: Delegate) -> str:
    return "stops the model" if delegate.is_last_resort else "stays on the CPU"


def _text(delegate: Delegate, view: View) -> Iterator[Line]:
    yield from paragraph(delegate.full_name, view, "bold")
    yield from paragraph(" ".join(_facts(delegate)), view, lead="  ")
    if delegate.rules.ops:
        yield from (_BLANK, [("Ops", "bold")])
        yield from paragraph(", ".join(sorted(delegate.rules.ops)), view, lead="  ")
    if rows := _rows(delegate):
        yield from (_BLANK, [("Rules", "bold"), (f" (a node that breaks one {_fate(delegate)})", "")])
    for row in rows:
        yield from paragraph(row.id, view, "cyan", lead="  ")
        yield from paragraph(row.sentence, view, lead="      ")
        if row.ops:
            yield from paragraph(_applies_to(row, delegate), view, "dim", lead="      For: ")


def _markdown(delegate: Delegate) -> Iterator[str]:
    yield f"# {escape.markdown(delegate.full_name)}\n"
    yield f"{escape.markdown(' '.join(_facts(delegate)))}\n"
    if delegate.rules.ops:
        yield f"## Ops\n\n{escape.markdown(', '.join(sorted(delegate.rules.ops)))}\n"
    if rows := _rows(delegate):
        yield f"## Rules\n\nA node that breaks one {_fate(delegate)}.\n"
        cells = [(row.id, row.sentence, _applies_to(row, delegate)) for row in rows]
        yield escape.markdown_table(("Rule", "Requirement", "For"), cells) + "\n"


def _heading_entry(delegate: Delegate) -> dict[str, Any]:
    return {
        "name": delegate.full_name,
        "summary": delegate.summary,
        "checked_against": delegate.checked_against,
        "accuracy": delegate.accuracy,
        "caveat": delegate.caveat,
        "max_partitions": delegate.limits.max_partitions,
        "min_nodes": delegate.limits.min_nodes,
        "static_only": delegate.static_only,
    }


def _json(**entries: object) -> str:
    return json.dumps({"schema_version": SCHEMA_VERSION, **entries}, indent=2) + "\n"
