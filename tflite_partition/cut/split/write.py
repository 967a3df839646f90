"""Writing a split's parts and manifest."""

import os

from tflite_partition.cut.split.manifest import FILE_NAME, manifest_text
from tflite_partition.cut.split.parts import Part, Split
from tflite_partition.cut.submodel.write import write_submodel
from tflite_partition.format.save import Saved


def file_names(split: Split) -> list[str]:
    return [*(part.file for part in split.parts), FILE_NAME]


def write_split(split: Split, folder: str) -> list[Saved]:
    """Return what was written for each part."""
    written, carrier = [], _carrier(split)
    for part in split.parts:
        with open(os.path.join(folder, part.file), "xb") as file:
            written.append(write_submodel(split.original, part.model, file, takes_extras=part is carrier))
    with open(os.path.join(folder, FILE_NAME), "x", encoding="ascii", newline="\n") as text:
        text.write(manifest_text(split))
    return written


def _carrier(split: Split) -> Part:
    """Labels go to the last part that gives one of the model's outputs."""
    outputs, links = set(split.original.model.subgraphs[0].outputs), split.chains[0].links
    giving = [link for link in links if not outputs.isdisjoint(link.step.stretch.outputs)]
    return (giving or links)[-1].part
