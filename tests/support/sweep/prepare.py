"""Comparing our account of Prepare with the real kernels': shapes, types, known values, dynamic tensors."""

from tests.support.oracles.prepared import Prepared, Seen
from tests.support.sweep.describe import describe_node
from tests.support.sweep.differences import Difference
from tflite_partition.facts.prepare import PreparedSubgraph, Preparer
from tflite_partition.graph.model import OPTIONAL, Model, Subgraph


def prepare_difference(model: Model, truth: Prepared) -> Difference | None:
    preparer = Preparer(model)
    for index, seen in truth.subgraphs.items():
        subgraph, ours = model.subgraphs[index], preparer.subgraph(index)
        if difference := _node_difference(subgraph, ours, seen):
            return difference
        why = preparer.why_dynamic(index)
        if bool(why) != (index == truth.refused):
            return Difference(
                f"we call a subgraph {'dynamic' if why else 'static'}", why or f"subgraph {index}"
            )
    return None


def _node_difference(subgraph: Subgraph, ours: PreparedSubgraph, seen: list[Seen]) -> Difference | None:
    """As far as the runtime goes: up to the first node with a dynamic output."""
    dynamic = {each.tensor for each in ours.dynamic}
    as_prepared = subgraph._replace(tensors=tuple(ours.tensors))
    for node in subgraph.nodes:
        # WHILE drops the outputs that nothing reads, and RESHAPE stops Prepare without marking its output.
        outputs = [i for i in node.outputs if i != OPTIONAL and (node.op != "WHILE" or _is_read(subgraph, i))]
        stops = not dynamic.isdisjoint(outputs)
        for index in outputs:
            tensor, theirs = ours.tensors[index], seen[index]
            mine = Seen(tensor.type, tensor.shape, index in ours.known, index in dynamic)
            if stops:
                theirs = theirs._replace(
                    shape=mine.shape, is_dynamic=theirs.is_dynamic or node.op == "RESHAPE"
                )
            if mine != theirs:
                field = next(name for name in Seen._fields if getattr(mine, name) != getattr(theirs, name))
                where = f"subgraph {subgraph.index}: {describe_node(as_prepared, node)}"
                detail = f"{where}\nours: {mine}\ntheirs: {theirs}"
                return Difference(f"{node.name}: {field}", detail)
        if stops:
            break
    return None


def _is_read(subgraph: Subgraph, tensor: int) -> bool:
    return tensor in subgraph.outputs or any(tensor in node.inputs for node in subgraph.nodes)
