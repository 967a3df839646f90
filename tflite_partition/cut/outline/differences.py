"""Where an outline differs from the reported partition, in sentences."""

from collections.abc import Iterator, Sequence

from tflite_partition.cut.outline.layout import Layout
from tflite_partition.formatting import counted, ranges
from tflite_partition.graph.model import Subgraph
from tflite_partition.partitioner.subsets import NodeSubset

_MOST_RANGES = 8


def differences(layout: Layout, subsets: Sequence[NodeSubset]) -> Iterator[str]:
    where, bodies = f"subgraph {layout.subgraph.index}", layout.bodies
    in_bodies = {node for body in bodies for node in body.nodes}
    groups: dict[tuple[bool, str], list[int]] = {}
    for node, why in sorted(layout.outside.items()):
        groups.setdefault((node in in_bodies, why), []).append(node)
    for (is_inside_too, why), nodes in groups.items():
        what = "repeated outside the composite" if is_inside_too else "kept outside"
        yield f"{where}: {_named(layout.subgraph, nodes)} {what}, because {why}"

    owner = {node: place for place, subset in enumerate(subsets) for node in subset.nodes}
    cloned = {node for body in bodies for node in body.nodes if owner[node] != owner[body.nodes[-1]]}
    if cloned:
        named = _named(layout.subgraph, sorted(cloned))
        yield f"{where}: {named} copied into each body that reads their weights"

    planned = sum(subset.delegate is not None for subset in subsets)
    if len(bodies) > planned:
        why = "state needs the file's order" if layout.is_in_file_order else "nodes outside lie between them"
        yield f"{where}: {counted(planned, 'partition')} became {len(bodies):,} composites, because {why}"


def stored_unpacked(subgraph: Subgraph, nodes: Sequence[int]) -> str:
    why = "XNNPACK in TensorFlow 2.18 would read other weights in their place"
    return (
        f"subgraph {subgraph.index}: {_named(subgraph, nodes)} replaced by float32 constants, because {why}"
    )


def _named(subgraph: Subgraph, nodes: Sequence[int]) -> str:
    ops = list(dict.fromkeys(subgraph.nodes[node].name for node in nodes))
    shown = ", ".join(ops[:3]) + (", ..." if len(ops) > 3 else "")
    noun, verb = ("node", "is") if len(nodes) == 1 else ("nodes", "are")
    return f"{noun} {ranges(nodes, _MOST_RANGES)} ({shown}) {verb}"
