"""Copying some nodes of a graph, with their values, into another."""

from collections.abc import Iterable, Mapping

from tflite_partition.draft.graph import DraftNode, Graph, Value


def operands_of(nodes: Iterable[DraftNode], others: Iterable[Value | None] = ()) -> list[Value]:
    """All that the nodes read and write, the `others`, and the values that hold the scales of any of them."""
    touched = (value for node in nodes for value in node.inputs + node.outputs + node.intermediates)
    seen = dict.fromkeys([*others, *touched])
    found = list(filter(None, seen))
    for value in found:  # grows
        for scale in value.scale_values.values() if value.scale_values else ():
            if scale not in seen:
                seen[scale] = None
                found.append(scale)
    return found


def copy_values(values: Iterable[Value]) -> dict[Value, Value]:
    """`values` must include those that hold their scales."""
    copies = {value: value.copy() for value in values}
    for copy in copies.values():
        if copy.scale_values:
            copy.scale_values = {field: copies[scale] for field, scale in copy.scale_values.items()}
    return copies


def copy_nodes(
    nodes: Iterable[DraftNode], values: Mapping[Value, Value], graph: Graph
) -> dict[DraftNode, DraftNode]:
    """Append the copies to `graph`, and return each node's."""
    return {node: graph.insert(node.copy(values)) for node in nodes}
