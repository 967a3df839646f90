"""The weights that a model keeps in other files. The runtime looks for those beside the model."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PureWindowsPath

from tflite_partition.atomic import atomic_file, is_same_file
from tflite_partition.draft.graph import Draft, Value
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.load.files import map_file
from tflite_partition.format.load.sources import split_member
from tflite_partition.graph.model import Model

_PLAIN_PACKINGS = (None, "", "unpacked")


def weight_file(model: Model, name: str) -> str | None:
    """The path of a file that may be read as the model's weights: one in or below its folder.

    A link may also lead into the folder where the model's own file really lies, as in a model cache.
    """
    named = PureWindowsPath(name)  # it takes both kinds of slash
    folder = os.path.dirname(model.path)
    path = os.path.join(folder, name)
    if named.anchor or os.pardir in named.parts or not os.path.isfile(path):
        return None
    target, real_folder = Path(path).resolve(), Path(split_member(model.path)[0]).resolve().parent
    if not (target.is_relative_to(real_folder) or target.is_relative_to(Path(folder).resolve())):
        raise ModelError(
            f"its weights {name!r} are a link to {target}, which is outside the model's folder; "
            "put a copy of that file in the link's place"
        )
    return path


def embed_weights(draft: Draft) -> list[Value]:
    """Give values their bytes from other files. Return those whose bytes are missing or packed."""
    files, left = _WeightFiles(draft.source), []
    for value in (each for graph in draft.graphs for each in graph.listed if each.external_buffer):
        if value.data is None:
            value.data = files.data(value)
        if value.data is None:
            left.append(value)
        else:
            value.external_buffer = 0
    return left


class _WeightFiles:
    def __init__(self, model: Model) -> None:
        self._model, root = model, Table.root(model.data)
        self._names = [group["name"] or "" for group in root["external_buffer_groups"] or ()]
        self._entries: dict[int, Table] = {each["id"]: each for each in root["external_buffers"] or ()}
        self._files: dict[str, memoryview] = {}
        self._views: dict[int, memoryview] = {}  # values with the same view share a buffer

    def data(self, value: Value) -> memoryview | None:
        entry = self._entries.get(value.external_buffer)
        if entry is None or entry["group"] >= len(self._names) or entry["packing"] not in _PLAIN_PACKINGS:
            return None
        start, size = entry["offset"], entry["length"]
        if value.origin is None or size != value.origin.dense_bytes:
            return None
        data = self._file(self._names[entry["group"]])[start : start + size]
        return self._views.setdefault(value.external_buffer, data) if 0 < len(data) == size else None

    def _file(self, name: str) -> memoryview:
        if name not in self._files:
            path = weight_file(self._model, name) if os.path.isfile(self._model.path) else None
            self._files[name] = map_file(path) if path else memoryview(b"")
        return self._files[name]


# Copying the files that hold a model's weights to the folder of a model that is made from it.


@contextmanager
def weight_files_beside(model: Model, names: Iterable[str], output: str) -> Iterator[list[str]]:
    """Copy them to the output's folder if the block ends without an error. Yields what to tell the user."""
    notes = []
    with ExitStack() as copies:
        for name in dict.fromkeys(names):
            source = os.path.join(os.path.dirname(model.path), name)
            target = os.path.join(os.path.dirname(output), name)
            if is_same_file(source, output) or os.path.normpath(target) == os.path.normpath(output):
                raise ConfigError(f"{output} is the name of a file that holds the model's weights")
            if is_same_file(source, target):
                continue
            # A name from a model makes no folder.
            if not (weight_file(model, name) and os.path.isdir(os.path.dirname(target) or os.curdir)):
                notes.append(f"Its weights are in {name!r}, which was not copied: it must be at {target}.")
            elif not os.path.lexists(target):
                with open(source, "rb") as weights:
                    shutil.copyfileobj(weights, copies.enter_context(atomic_file(target)))
                notes.append(f"Copied its weights to {target}.")
            elif not (os.path.isfile(target) and filecmp.cmp(source, target, shallow=False)):
                raise ModelError(f"the result would read its weights from {target}, which holds other data")
        yield notes
