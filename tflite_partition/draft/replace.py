"""Putting new values in the place of old ones."""

from collections.abc import Collection, Mapping

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import remove_unread
from tflite_partition.draft.graph import DraftNode, Graph, Value
from tflite_partition.draft.new_nodes import CannotBuild


def fitted(
    replacement: Mapping[Value, Value], build: Builder, named: Collection[Value | None]
) -> dict[Value, Value]:
    """Check that each new value can stand in for its old one. This only adds nodes.

    A `named` value, such as a subgraph's output, has to stay, so it gets a new node that can write it.
    """
    added, result = set(build.added), {}
    for old, new in replacement.items():
        if new is old:
            continue
        if new.type != old.type or (old.is_quantized and _scale(new) != _scale(old)):
            raise CannotBuild(f"the result would be {new.type} with another scale or type than {old.type}")
        if _sizes_differ(old, new):
            raise CannotBuild(f"the result would have the shape {list(new.shape)}, not {list(old.shape)}")
        if old in named and new.producer not in added:
            new = build.copy(new)
        added.discard(new.producer if new.producer and len(new.producer.outputs) == 1 else None)
        result[old] = new
    return result


def replace_values(
    graph: Graph,
    replacement: Mapping[Value, Value],
    added: Collection[DraftNode],
    named: Collection[Value | None],
) -> None:
    """Apply what `fitted` gave. An old value that one of the `added` nodes can write keeps its identity."""
    fresh = set(added)
    writers = {old.producer: None for old in replacement if old.producer}
    handed: dict[Value, Value] = {}
    for old, new in replacement.items():
        writer = old.producer
        if new.producer in fresh and new not in handed:
            if writer:  # it may live on for its other outputs
                graph.set_outputs(writer, [old.copy() if each is old else each for each in writer.outputs])
            if new.is_static and not old.is_static:
                old.shape = old.signature = new.shape
            graph.hand_over(new, old)
            handed[new] = old
        else:
            graph.replace_uses(old, handed.get(new, new))
    for writer in writers:
        graph.inherit_control_edges(writer, [node for node in added if node.graph])
        if not any(value.uses or value in named for value in writer.results):
            graph.remove(writer)
    sources = [value.producer for writer in writers for value in writer.operands if value.producer]
    remove_unread(graph, [*sources, *added], named)


def _scale(value: Value) -> object:
    return value.quantization and (value.quantization.scales, value.quantization.zero_points)


def _sizes_differ(old: Value, new: Value) -> bool:
    if old.signature is None or new.signature is None:
        return False
    if len(old.signature) != len(new.signature):
        return True
    return any(
        one != other and -1 not in (one, other)
        for one, other in zip(old.signature, new.signature, strict=True)
    )
