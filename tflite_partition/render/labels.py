"""How ops, tensors, nodes and subgraphs are written for people. `T#n` is the Analyzer's numbering."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tflite_partition.delegates.rule import Finding
from tflite_partition.formatting import ranges, shorten
from tflite_partition.graph.model import Subgraph, Tensor

if TYPE_CHECKING:
    from tflite_partition.analysis.report import Report

NAME_WIDTH = 60
_MOST_RANGES, _MOST_LAYERS = 4, 3
_MOST_NAMED = 500  # nodes whose names are read for one line


def listed(items: Sequence[str], most: int | None) -> str:
    if most is None or len(items) <= most + 1:
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most:,} others"


def op_counts(names: Iterable[str], most: int | None = None) -> str:
    counts = Counter(names).most_common()
    return listed([shorten(name, NAME_WIDTH) + (f" ×{n}" if n > 1 else "") for name, n in counts], most)


def ops_of(subgraph: Subgraph, nodes: Iterable[int], most: int | None = None) -> str:
    return op_counts((subgraph.nodes[index].name for index in nodes), most)


def tensor_type(tensor: Tensor) -> str:
    sizes = ("?" if size < 0 else str(size) for size in tensor.shape_signature[:16])
    return f"{tensor.type.lower()}[{','.join(sizes)}]"


def tensor_label(tensor: Tensor, name_width: int = NAME_WIDTH) -> str:
    name = shorten(tensor.name, name_width)
    return f"T#{tensor.index} {name}{' ' if name else ''}{tensor_type(tensor)}"


def subgraph_label(subgraph: Subgraph) -> str:
    name = f" ({shorten(subgraph.name, NAME_WIDTH)})" if subgraph.name else ""
    return f"subgraph {subgraph.index}{name}"


def places(nodes: Iterable[tuple[int, int]], most: int | None = _MOST_RANGES) -> str:
    """Write (subgraph, node) pairs as `nodes 3,7; node 2 of subgraph 1`."""
    by_subgraph: dict[int, list[int]] = {}
    for subgraph, node in nodes:
        by_subgraph.setdefault(subgraph, []).append(node)
    parts = [
        f"node{'s' if len(found) > 1 else ''} {ranges(found, most)}{f' of subgraph {index}' if index else ''}"
        for index, found in sorted(by_subgraph.items())
    ]
    return "; ".join(parts[:most]) + ("; ..." if len(parts[:most]) < len(parts) else "")


def located(report: "Report", nodes: Sequence[tuple[int, int]], most: int | None = _MOST_LAYERS) -> str:
    """`in dense_1, dense_2`, or else `at nodes 3,7` where the names tell of no layer."""
    layers = [shorten(layer, NAME_WIDTH) for layer in report.layers(nodes[:_MOST_NAMED])]
    if layers and len(nodes) > _MOST_NAMED:
        return f"in {', '.join(layers[:most])} and elsewhere"
    return f"in {listed(layers, most)}" if layers else f"at {places(nodes)}"


def reason_text(delegate: str, reason: Finding) -> str:
    """With the rule's id, for a reader who asked for everything."""
    from tflite_partition.render.reasons import plain

    return f"{plain(delegate, reason)} [{delegate}: {reason.rule}]"
