"""Comparing our account of Prepare with the real kernels': shapes, types, known values, dynamic tensors."""

from collections.abc import Iterable, Iterator

from ai_edge_litert import schema_py_generated as schema

from scripts.model_builder import pack_model
from scripts.oracles.prepared import Prepared, Seen
from scripts.sweep.case import Case
from scripts.sweep.describe import describe_node
from scripts.sweep.differences import Difference
from tflite_partition.graph.model import OPTIONAL, Model, Subgraph
from tflite_partition.graph.prepare import PreparedSubgraph, Preparer

_MOST_REPACKED_BYTES = 2**20


def with_stale_copies(cases: Iterable[Case]) -> Iterator[Case]:
    """Each case, and then a copy that gives no shape to any tensor that a node writes."""
    for case in cases:
        yield case
        if len(case.model) <= _MOST_REPACKED_BYTES:
            try:
                yield Case(f"{case.name} without shapes", _without_shapes(case.model))
            except Exception:  # the schema's classes cannot repack every odd file
                continue


def _without_shapes(data: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    for subgraph in model.subgraphs:
        for operator in subgraph.operators or ():
            for index in operator.outputs:
                subgraph.tensors[index].shape = []
    return pack_model(model)


def prepare_difference(model: Model, truth: Prepared) -> Difference | None:
    preparer = Preparer(model)
    for index, seen in truth.subgraphs.items():
        subgraph, ours = model.subgraphs[index], preparer.subgraph(index)
        if difference := _node_difference(subgraph, ours, seen):
            return difference
        if ours.is_dynamic != (index == truth.refused):
            verdict = "dynamic" if ours.is_dynamic else "static"
            return Difference(f"we call a subgraph {verdict}", f"subgraph {index}: {ours.dynamic[:1]}")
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
                detail = f"subgraph {subgraph.index}: {describe_node(as_prepared, node)}\nours: {mine}\ntheirs: {theirs}"
                return Difference(f"{node.name}: {field}", detail)
        if stops:
            break
    return None


def _is_read(subgraph: Subgraph, tensor: int) -> bool:
    return tensor in subgraph.outputs or any(tensor in node.inputs for node in subgraph.nodes)
