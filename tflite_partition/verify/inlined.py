"""A copy of a model that holds its external weights itself, because the interpreter loads no other file."""

from typing import BinaryIO

from tflite_partition.errors import ModelError
from tflite_partition.graph.model import Model
from tflite_partition.transforms.edition import Edition, old_tables
from tflite_partition.transforms.excerpt.original import Original
from tflite_partition.transforms.excerpt.weights import OtherFiles

_MAX_BYTES = 1 << 30  # the copy is built in memory


def write_inlined(model: Model, file: BinaryIO) -> None:
    edition, other_files = Edition(model), OtherFiles(Original(model))
    prefix, buffers, size = edition.prefix, {}, 0
    for subgraph, table in zip(model.subgraphs, prefix.root["subgraphs"], strict=True):
        tensors, tables = old_tables(table, "tensors"), table.columns("tensors")
        for tensor in (each for each in subgraph.tensors if each.external_buffer):
            if tensor.external_buffer not in buffers:
                data = other_files.data(tensor)
                if data is None:
                    raise ModelError("could not verify: its weights in other files are missing or packed")
                if (size := size + len(data)) > _MAX_BYTES:
                    raise ModelError("could not verify: its weights in other files are over 1 GiB")
                buffers[tensor.external_buffer] = edition.add_buffer(bytes(data))
            buffer = buffers[tensor.external_buffer]
            tensors[tensor.index] = prefix.rebuilt(tables[tensor.index], buffer=buffer, external_buffer=0)
        edition.entries("subgraphs")[subgraph.index] = prefix.rebuilt(table, tensors=prefix.tables(tensors))
    edition.write(file)
