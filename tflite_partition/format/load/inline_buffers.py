"""Which of a model's buffers lie inside the flatbuffer, and which are appended to it."""

from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.load.stores import Buffers
from tflite_partition.graph.model import Model


def inline_buffers(model: Model) -> list[bool]:
    return Buffers(Table.root(model.data)).inline
