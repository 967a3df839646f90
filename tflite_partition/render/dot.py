"""The plan for Graphviz: a digraph for each model, with a cluster for each subset."""

from collections.abc import Iterable, Iterator

from tflite_partition.analysis.report import Report
from tflite_partition.format.load.sources import Failure
from tflite_partition.formatting import counted, shorten
from tflite_partition.graph.dataflow import producers
from tflite_partition.graph.model import OPTIONAL, Subgraph
from tflite_partition.render import labels, verdict
from tflite_partition.render.escape import dot as escape
from tflite_partition.render.formats import View
from tflite_partition.render.labels import FILLS, roles, runs_on

_MAX_TEXT = 1000  # Graphviz refuses strings of 16 KiB
_MOST_HEADING_LINES = 12
_DEFAULTS = (
    'graph [fontname="sans-serif", labeljust=l, labelloc=t];',
    'node [fontname="sans-serif", fontsize=11, shape=box, style="rounded,filled", fillcolor=white];',
    'edge [fontname="sans-serif", fontsize=9, color="#666666"];',
)


def section(report: Report, view: View) -> str:
    heading = [report.model.path, *(text for text, _ in verdict.opening(report))]
    label = "".join(f"{escape(shorten(text, _MAX_TEXT))}\\l" for text in heading[:_MOST_HEADING_LINES])
    lines = [*_DEFAULTS, f'label="{label}";']
    for subgraph in report.model.subgraphs:
        lines += [
            f"subgraph cluster_{subgraph.index} {{",
            f"  label={_quoted(labels.subgraph_label(subgraph))};",
        ]
        lines += [f"  {line}" for part in (_clusters, _edges) for line in part(report, subgraph)]
        lines.append("}")
    return "digraph plan {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def document(sections: Iterable[str | Failure], view: View) -> Iterator[str]:
    return (each for each in sections if isinstance(each, str))


def _quoted(text: str) -> str:
    return f'"{escape(shorten(text, _MAX_TEXT))}"'


def _clusters(report: Report, subgraph: Subgraph) -> Iterator[str]:
    role = roles(report.plan)
    for place, subset in enumerate(report.plan.subsets[subgraph.index]):
        label = f"{place}: {runs_on(report.plan, subgraph, subset)}, {counted(len(subset.nodes), 'node')}"
        yield f"subgraph cluster_{subgraph.index}_{place} {{"
        yield f'  label={_quoted(label)}; style="rounded,filled"; color="{FILLS[role[subset.delegate]]}";'
        for index, reasons in report.telling_reasons(subgraph.index, subset.nodes).items():
            why = " ".join(labels.reason_text(name, reason) for name, reason in reasons)
            label = _quoted(f"{index} {shorten(subgraph.nodes[index].name, labels.NAME_WIDTH)}")
            yield f"  n{subgraph.index}_{index} [label={label}{f', tooltip={_tooltip(why)}' if why else ''}];"
        yield "}"


def _tooltip(text: str) -> str:
    return _quoted(text.replace("\\", "/"))  # Graphviz expands escapes twice here


def _edges(report: Report, subgraph: Subgraph) -> Iterator[str]:
    """An edge is labelled where its tensor crosses between subsets."""
    prefix, tensors = subgraph.index, subgraph.tensors
    subset_of = {n: place for place, subset in enumerate(report.plan.subsets[prefix]) for n in subset.nodes}
    writers = producers(subgraph.nodes)
    sources = {tensor: f"n{prefix}_{node.index}" for tensor, node in writers.items()}
    for kind, indices in (("in", subgraph.inputs), ("out", subgraph.outputs)):
        for index in dict.fromkeys(index for index in indices if index != OPTIONAL):
            name = f"{kind}{prefix}_{index}"
            yield f"{name} [label={_quoted(labels.tensor_label(tensors[index], 30))}, shape=plaintext];"
            if kind == "in":
                sources.setdefault(index, name)
            elif index in sources:
                yield f"{sources[index]} -> {name};"
    for node in subgraph.nodes:
        for index in dict.fromkeys(index for index in node.inputs if index in sources):
            crosses = index in writers and subset_of[writers[index].index] != subset_of[node.index]
            label = f" [label={_quoted(f' T#{index} {labels.tensor_type(tensors[index])}')}, penwidth=2]"
            yield f"{sources[index]} -> n{prefix}_{node.index}{label if crosses else ''};"
