"""Writing an excerpt as a model file."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

from tflite_partition.format.flatbuffer.copy import Copier, Overlapping, Tail, byte_limit, require_known
from tflite_partition.transforms.excerpt.compiled import CompiledCode
from tflite_partition.transforms.excerpt.contents import Contents, Graph
from tflite_partition.transforms.excerpt.labels import append_zip, zip_start
from tflite_partition.transforms.excerpt.metadata import (
    BUFFER_LOCATION,
    DEBUG,
    dropped_metadata,
    kept_metadata,
)
from tflite_partition.transforms.excerpt.original import Original
from tflite_partition.transforms.excerpt.section import Ports, Section
from tflite_partition.transforms.excerpt.subgraph import SubgraphCopy, Target
from tflite_partition.transforms.excerpt.weights import Weights

MAX_FLATBUFFER = (1 << 31) - (1 << 24)  # runtimes verify the whole file, so a ZIP needs room too
_ANY_START = 64  # a head's size does not depend on the offsets in it


class Written(NamedTuple):
    size: int
    metadata: Sequence[str]
    has_labels: bool
    needed_files: Sequence[str]  # other files that hold its weights


def write_excerpt(
    original: Original, contents: Contents, file: BinaryIO, takes_extras: bool = True
) -> Written:
    """Extras are what one file of a result should have: the labels, and metadata that no runtime reads."""
    layout = _Layout(original, contents, takes_extras, _ANY_START, False)
    is_large = layout.size > MAX_FLATBUFFER
    if is_large:
        layout = _Layout(original, contents, takes_extras, _ANY_START, True)
    if is_large or layout.compiled.is_used:
        layout = _Layout(original, contents, takes_extras, len(layout.head), is_large)
    data = original.model.data
    if layout.tail.size > byte_limit(data) + layout.weights.bytes_taken_in:
        raise Overlapping
    file.write(layout.head)
    layout.tail.write(file)
    labels = zip_start(data) if takes_extras and _gives_a_main_output(contents) else None
    if labels is not None:
        append_zip(data, labels, file, layout.size)
    size = layout.size + (0 if labels is None else len(data) - labels)
    return Written(size, layout.metadata, labels is not None, layout.weights.needed_files())


def _gives_a_main_output(contents: Contents) -> bool:
    return any(g.source.index == 0 and set(g.outputs) & set(g.source.outputs) for g in contents.graphs)


def losses(original: Original, files: Sequence[Written]) -> list[str]:
    """A warning for all that the original held and none of these files does."""
    warnings = dropped_metadata(original, {name for file in files for name in file.metadata})
    if not any(file.has_labels for file in files) and zip_start(original.model.data) is not None:
        warnings.append("dropped the appended ZIP of labels: the outputs that it names are gone")
    return warnings + [
        f"some weights stay in the file {name!r}, which must lie beside the result"
        for name in sorted({name for file in files for name in file.needed_files})
    ]


class _Layout:
    """The file's tables (its head) in memory, and the data that will follow them."""

    def __init__(
        self, original: Original, contents: Contents, takes_extras: bool, tail_start: int, is_large: bool
    ) -> None:
        self._root, self._copier, self.tail = original.root, Copier(original.model.data), Tail()
        copier, outside_from = self._copier, tail_start if is_large else None
        self.weights = Weights(original, copier, self.tail, outside_from)
        self.compiled = CompiledCode(original, self.tail, tail_start)
        metadata = list(kept_metadata(original, contents, self.compiled, takes_extras))
        metadata += [(BUFFER_LOCATION, 0, b"outside flatbuffers")] if is_large else []
        self.metadata = [name for name, _, _ in metadata]
        codes: dict[int, int] = {}
        target = Target(
            original, copier, self.tail, outside_from, self.weights, self.compiled, contents.called, codes,
            has_debug_metadata=DEBUG in self.metadata,
        )  # fmt: skip
        root = copier.copy(
            original.root,
            subgraphs=copier.tables([SubgraphCopy(target, graph).write() for graph in contents.graphs]),
            operator_codes=copier.tables([copier.copy(original.operator_codes[code]) for code in codes]),
            signature_defs=self._signatures(contents),
            **self._metadata_fields(metadata),
            **self.weights.model_fields(),
        )
        self.head = copier.head(root)
        self.size = len(self.head) + self.tail.size

    def _metadata_fields(self, metadata: Iterable[tuple[str, int, bytes]]) -> dict[str, int | None]:
        copier, entries, numbers = self._copier, [], {}
        for name, old_buffer, content in metadata:
            numbers[old_buffer] = self.weights.inline(content)
            entries.append(
                copier.table("Metadata", {"name": copier.string(name), "buffer": numbers[old_buffer]})
            )
        listed = [numbers[buffer] for buffer in self._root["metadata_buffer"] or () if buffer in numbers]
        return {
            "metadata": copier.tables(entries) if entries else None,
            "metadata_buffer": copier.vector("i", listed) if listed else None,
        }

    def _signatures(self, contents: Contents) -> int:
        for signature in self._root["signature_defs"] or ():
            for table in (signature, *(signature["inputs"] or ()), *(signature["outputs"] or ())):
                require_known(table)
        sections = enumerate(contents.sections)
        return self._copier.tables([self._signature(at, each, contents.graphs[at]) for at, each in sections])

    def _signature(self, subgraph: int, section: Section, graph: Graph) -> int:
        fields = {
            "signature_key": self._copier.string(section.key),
            "subgraph_index": subgraph,
            "inputs": self._tensor_maps(section.inputs, graph),
            "outputs": self._tensor_maps(section.outputs, graph),
        }
        return self._copier.table("SignatureDef", fields)

    def _tensor_maps(self, ports: Ports, graph: Graph) -> int:
        copier = self._copier
        return copier.tables([
            copier.table("TensorMap", {"name": copier.string(name), "tensor_index": graph.tensors[tensor]})
            for name, tensor in ports
        ])  # fmt: skip
