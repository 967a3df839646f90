"""Which metadata is still true of an excerpt."""

from collections.abc import Collection, Iterator

from tflite_partition.format.flatbuffer.copy import require_known
from tflite_partition.format.load import control_edges
from tflite_partition.graph import memory_plan
from tflite_partition.transforms.edition import encode_control_edges
from tflite_partition.transforms.excerpt.addresses import renumbered_plan
from tflite_partition.transforms.excerpt.compiled import DISPATCH_OP, CompiledCode
from tflite_partition.transforms.excerpt.contents import Contents
from tflite_partition.transforms.excerpt.ordering import kept_edges
from tflite_partition.transforms.excerpt.original import Original

BUFFER_LOCATION = "buffer_location"  # marks a file whose weights follow the flatbuffer
DEBUG = "debug_metadata"  # operators and subgraphs hold indices into it

_FOR_THE_RUNTIME = frozenset({
    "min_runtime_version", "reduced_precision_support", "keep_stablehlo_constant", "vela_version",
})  # fmt: skip
_FOR_COMPILED_CODE = frozenset({"LiteRtStamp", "NPU_BYTE_CODE"})
_OF_THE_INTERFACE = frozenset({"TFLITE_METADATA", "signature_defs_metadata"})
_REMADE = frozenset({BUFFER_LOCATION, control_edges.METADATA_NAME})  # where the excerpt needs them


def _entries(original: Original) -> dict[str, int]:
    """Each name's buffer. The last entry of a name wins, as in the runtime."""
    entries = {}
    for table in original.root["metadata"] or ():
        require_known(table)
        if table["buffer"] < len(original.buffers) and original.buffers.sizes[table["buffer"]]:
            entries[table["name"] or ""] = table["buffer"]
    return entries


def kept_metadata(
    original: Original, contents: Contents, compiled: CompiledCode, takes_extras: bool
) -> Iterator[tuple[str, int, bytes]]:
    """Yield (name, old buffer, content). Extras are the entries that no runtime reads, such as a licence."""
    for name, buffer in _entries(original).items():
        old = original.buffers.view(buffer)
        new: bytes | memoryview | None = None
        if name == control_edges.METADATA_NAME:
            edges = [kept_edges(graph) for graph in contents.graphs]
            new = encode_control_edges(edges) if any(edges) else None
        elif name == memory_plan.METADATA_NAME:
            new = renumbered_plan(original.model, contents)
        elif name in _FOR_COMPILED_CODE:
            if any(node.name == DISPATCH_OP for node in contents.nodes()):
                new = compiled.metadata(original.buffers.starts[buffer], old)
        elif name in _OF_THE_INTERFACE:
            new = old if _has_same_interface(contents) else None
        elif name in _FOR_THE_RUNTIME or (takes_extras and name != BUFFER_LOCATION):
            new = old
        if new is not None:
            yield name, buffer, bytes(new)


def _has_same_interface(contents: Contents) -> bool:
    main = contents.graphs[0]
    return main.source.index == 0 and (main.inputs, main.outputs) == (main.source.inputs, main.source.outputs)


def dropped_metadata(original: Original, kept: Collection[str]) -> list[str]:
    """A warning for each entry that no file of the result has."""
    return [
        f"dropped the metadata {name!r}: "
        + ("it describes other inputs and outputs" if name in _OF_THE_INTERFACE else "it no longer holds")
        for name in _entries(original)
        if name not in kept and name not in _REMADE
    ]
