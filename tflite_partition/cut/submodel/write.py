"""Saving a submodel, and saying what of the original no file of a result has."""

from collections.abc import Sequence
from typing import BinaryIO

from tflite_partition.cut.submodel.build import Submodel
from tflite_partition.cut.submodel.metadata import dropped_metadata, kept_metadata
from tflite_partition.cut.submodel.original import Original
from tflite_partition.cut.submodel.section import tensors_of
from tflite_partition.format.save import Saved
from tflite_partition.format.save.labels import zip_start


def write_submodel(original: Original, part: Submodel, file: BinaryIO, takes_extras: bool = True) -> Saved:
    """Extras are what one file of a result should have: the labels, and metadata that no runtime reads."""
    part.draft.metadata = kept_metadata(original, part, takes_extras)
    return original.saver.save(
        part.draft, file, "copy", takes_extras and _gives_a_main_output(original, part)
    )


def _gives_a_main_output(original: Original, part: Submodel) -> bool:
    outputs = set(original.model.subgraphs[0].outputs)
    return any(
        each.subgraph == 0 and outputs.intersection(tensors_of(each.outputs)) for each in part.sections
    )


def losses(original: Original, files: Sequence[Saved]) -> list[str]:
    """A warning for all that the original has and none of these files does."""
    warnings = dropped_metadata(original, {name for file in files for name in file.metadata})
    if not any(file.has_labels for file in files) and zip_start(original.model.data) is not None:
        warnings.append("dropped the appended ZIP of labels: the outputs that it names are gone")
    return warnings
