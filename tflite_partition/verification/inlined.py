"""A copy of a model that holds its external weights itself, because the interpreter loads no other file."""

from typing import BinaryIO

from tflite_partition.draft.read import draft_of
from tflite_partition.errors import ModelError
from tflite_partition.format.save import save
from tflite_partition.format.save.external import embed_weights
from tflite_partition.graph.model import Model


def write_inlined(model: Model, file: BinaryIO) -> None:
    draft = draft_of(model)
    if embed_weights(draft):
        raise ModelError("could not verify: its weights in other files are missing or packed")
    save(draft, file)
