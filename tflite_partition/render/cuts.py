"""What `split` and `extract` wrote, as text."""

from collections.abc import Sequence

from tflite_partition.cut.extract import Extract
from tflite_partition.cut.split.parts import Part, Split
from tflite_partition.cut.split.write import FILE_NAME
from tflite_partition.format.save import Saved
from tflite_partition.formatting import byte_size, counted, shorten
from tflite_partition.render.formats import View
from tflite_partition.render.labels import op_counts, tensor_type
from tflite_partition.render.terminal import Line, Span, paint, paragraph, table

_MOST_ROWS, _MOST_NOTES, _MOST_OPS, _NAME_WIDTH = 40, 12, 3, 44


def split_text(split: Split, written: Sequence[Saved], folder: str, view: View) -> str:
    sizes = f"{byte_size(sum(each.size for each in written))}; the original has {_size(split)}"
    lines = paragraph(
        f"Wrote {counted(len(written), 'part')} and {FILE_NAME} to {folder} ({sizes}).", view, "bold"
    )
    header = [(title, "dim") for title in ("part", "nodes", "size", "outputs", "ops")]
    rows = [
        _part_row(split, part, each) for part, each in zip(split.parts[:_MOST_ROWS], written, strict=False)
    ]
    lines += [line for row in table([header, *rows], "<>>><", view, "  ") for line in row]
    if more := len(written) - len(rows):
        lines += paragraph(f"and {counted(more, 'more part')}", view, "dim", "  ")
    return paint(lines + _notes(split.notes, view), view)


def _size(result: Split | Extract) -> str:
    return byte_size(len(result.original.model.data))


def _part_row(split: Split, part: Part, written: Saved) -> list[Span]:
    sections, subgraphs = part.model.sections, split.original.model.subgraphs
    names = [subgraphs[each.subgraph].nodes[index].name for each in sections for index in each.nodes]
    prepared = split.original.preparer.subgraph
    handed_on = sum(
        prepared(each.subgraph).tensors[t].dense_bytes for each in sections for _, t in each.outputs
    )
    cells = (
        part.file,
        f"{len(names):,}",
        byte_size(written.size),
        byte_size(handed_on),
        op_counts(names, _MOST_OPS),
    )
    return [(cell, "") for cell in cells]


def extract_text(extract: Extract, written: Saved, output: str, view: View) -> str:
    model, section = extract.original.model, extract.section
    kept = sum(1 for _ in extract.model.nodes())
    nodes = f"{kept:,} of {counted(sum(len(subgraph.nodes) for subgraph in model.subgraphs), 'node')}"
    had_flex = any(node.is_flex for subgraph in model.subgraphs for node in subgraph.nodes)
    flex = " It needs Flex." if extract.model.needs_flex else " It needs no Flex." if had_flex else ""
    summary = f"Wrote {output}: {nodes}, {byte_size(written.size)} of {_size(extract)}."
    lines = paragraph(summary + flex, view, "bold") + paragraph(f"Signature {section.key!r}:", view)
    tensors = extract.original.preparer.subgraph(section.subgraph).tensors
    rows = [
        [
            (side, "dim"),
            (shorten(name, _NAME_WIDTH), ""),
            (f"{tensor_type(tensors[tensor])}, was T#{tensor}", ""),
        ]
        for side, ports in (("input", section.inputs), ("output", section.outputs))
        for name, tensor in ports
    ]
    lines += [line for row in table(rows, "<<<", view, "  ") for line in row] if rows else []
    return paint(lines + _notes(extract.notes, view), view)


def _notes(notes: Sequence[str], view: View) -> list[Line]:
    more = len(notes) - _MOST_NOTES
    shown = [*notes[:_MOST_NOTES], f"and {more:,} more"] if more > 1 else notes
    return [line for note in shown for line in paragraph(note, view, lead="note: ")]
