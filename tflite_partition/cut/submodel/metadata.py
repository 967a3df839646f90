"""Which metadata is still true of a submodel."""

from collections.abc import Collection

from tflite_partition.cut.submodel.addresses import memory_plan_holds
from tflite_partition.cut.submodel.build import Submodel
from tflite_partition.cut.submodel.original import Original
from tflite_partition.cut.submodel.section import tensors_of
from tflite_partition.format.load import control_edges
from tflite_partition.format.save.compiled import DISPATCH_OP
from tflite_partition.format.save.metadata import BUFFER_LOCATION, RUNTIME_VERSION
from tflite_partition.graph import memory_plan

_FOR_THE_RUNTIME = frozenset({
    RUNTIME_VERSION, "reduced_precision_support", "keep_stablehlo_constant", "vela_version",
})  # fmt: skip
_FOR_COMPILED_CODE = frozenset({"LiteRtStamp", "NPU_BYTE_CODE"})
_OF_THE_INTERFACE = frozenset({"TFLITE_METADATA", "signature_defs_metadata"})
_REMADE = frozenset({BUFFER_LOCATION, control_edges.METADATA_NAME})  # `save` writes them where needed


def kept_metadata(original: Original, part: Submodel, takes_extras: bool) -> dict[str, memoryview]:
    """Extras are the entries that no runtime reads, such as a licence."""

    def is_kept(name: str) -> bool:
        if name == memory_plan.METADATA_NAME:
            return memory_plan_holds(original, part)
        if name in _FOR_COMPILED_CODE:
            return any(node.name == DISPATCH_OP for node in part.nodes())
        if name in _OF_THE_INTERFACE:
            return _has_same_interface(original, part)
        return name in _FOR_THE_RUNTIME or (takes_extras and name not in _REMADE)

    return {name: data for name, data in original.model.metadata.items() if is_kept(name)}


def _has_same_interface(original: Original, part: Submodel) -> bool:
    first, main = part.sections[0], original.model.subgraphs[0]
    ports = tensors_of(first.inputs), tensors_of(first.outputs)
    return first.subgraph == 0 and ports == (main.inputs, main.outputs)


def dropped_metadata(original: Original, kept: Collection[str]) -> list[str]:
    """A warning for each entry that no file of the result has."""
    return [
        f"dropped the metadata {name!r}: "
        + ("it describes other inputs and outputs" if name in _OF_THE_INTERFACE else "it no longer holds")
        for name, data in original.model.metadata.items()
        if data and name not in kept and name not in _REMADE
    ]
