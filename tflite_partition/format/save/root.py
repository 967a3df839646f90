"""A frozen draft as a Model table, with its subgraphs and signatures."""

from collections.abc import Sequence
from typing import Any

from tflite_partition.draft.freeze import Frozen
from tflite_partition.draft.graph import Draft, Graph
from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer.prefix import old
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import require_known
from tflite_partition.format.save.metadata import DEBUG, Metadata, metadata_fields
from tflite_partition.format.save.operators import OperatorCodes, write_operator
from tflite_partition.format.save.storage import InPlace, Storage
from tflite_partition.format.save.tensors import write_tensor
from tflite_partition.graph.model import Signature, Subgraph


def write_root(storage: Storage, draft: Draft, frozen: Frozen, metadata: Metadata) -> int:
    writer, codes = storage.writer, OperatorCodes(storage, frozen.model.operator_codes)
    has_debug = DEBUG in metadata or DEBUG not in draft.source.metadata
    subgraphs = []
    for graph, subgraph, nodes, values in zip(
        draft.graphs, frozen.model.subgraphs, frozen.nodes, frozen.values, strict=True
    ):
        tensors = [write_tensor(storage, *pair) for pair in zip(values, subgraph.tensors, strict=True)]
        operators = [
            write_operator(storage, codes, node, numbered, has_debug)
            for node, numbered in zip(nodes, subgraph.nodes, strict=True)
        ]
        subgraphs.append(_subgraph(storage, graph, subgraph, tensors, operators, has_debug))
    return writer.rebuilt(
        storage.source.root,
        subgraphs=writer.tables(subgraphs),
        **codes.model_fields(),
        **_signatures(storage, frozen.model.signatures),
        **metadata_fields(storage, metadata),
        **storage.model_fields(),
    )


def _subgraph(
    storage: Storage,
    graph: Graph,
    subgraph: Subgraph,
    tensors: list[int],
    operators: list[int],
    has_debug: bool,
) -> int:
    writer, origin, table = storage.writer, graph.origin, storage.source.subgraph(graph.origin)
    changes: dict[str, Any] = {}
    for field, references in (("tensors", tensors), ("operators", operators)):
        if not (table and isinstance(storage, InPlace) and references == _listed(table, field, subgraph)):
            changes[field] = writer.tables(references)
    for field in ("inputs", "outputs"):
        if not table or getattr(subgraph, field) != getattr(origin, field):
            changes[field] = writer.vector("i", getattr(subgraph, field))
    if not (table and origin) or graph.name != origin.name:
        changes["name"] = writer.string(graph.name)
    if changes and origin and origin.left_out:
        raise ModelError(
            f"subgraph {origin.index} cannot run: the runtime rejects its operator {origin.left_out[0]}"
        )
    if table is None:
        return writer.table("SubGraph", changes)
    if not has_debug and table["debug_metadata_index"] != -1:
        changes["debug_metadata_index"] = None
    return writer.rebuilt(table, **changes) if changes else writer.kept(table)


def _listed(table: Table, field: str, subgraph: Subgraph) -> list[int]:
    """The references of a list that has not changed."""
    gone = set(subgraph.left_out if field == "operators" else ())
    return [old(at) for index, at in enumerate(table.columns(field).positions) if index not in gone]


def _signatures(storage: Storage, signatures: Sequence[Signature]) -> dict[str, int | None]:
    if list(signatures) == storage.source.signatures:
        return {}
    written = [_signature(storage, signature) for signature in signatures]
    return {"signature_defs": storage.writer.tables(written) if written else None}


def _signature(storage: Storage, signature: Signature) -> int:
    if found := storage.source.signatures_by_key.get(signature.key):
        before, table = found
        if before == signature:
            return storage.writer.kept(table)
        for each in (table, *(table["inputs"] or ()), *(table["outputs"] or ())):
            require_known(each)
    inputs, outputs = (
        [{"name": name, "tensor_index": tensor} for name, tensor in side]
        for side in (signature.inputs, signature.outputs)
    )
    values = {"signature_key": signature.key, "subgraph_index": signature.subgraph}
    return storage.writer.plain("SignatureDef", values | {"inputs": inputs, "outputs": outputs})
