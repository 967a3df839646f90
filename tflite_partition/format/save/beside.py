"""Copying the files that hold a model's weights to the folder of a model that is made from it."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from tflite_partition.atomic import atomic_file, is_same_file
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.save.external import weight_file
from tflite_partition.graph.model import Model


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
