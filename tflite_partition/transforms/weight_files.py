"""The other files that hold a model's weights. The runtime looks for them beside the model."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePath

from tflite_partition.atomic import atomic_file, is_same_file
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.graph.model import Model


@contextmanager
def weight_files_beside(model: Model, output: str) -> Iterator[list[str]]:
    """Copy them to the output's folder if the block ends without an error. Yields what to tell the user."""
    notes = []
    with ExitStack() as copies:
        for name in dict.fromkeys(model.external_files):
            source = os.path.join(os.path.dirname(model.path), name)
            target = os.path.join(os.path.dirname(output), name)
            if is_same_file(source, output) or os.path.normpath(target) == os.path.normpath(output):
                raise ConfigError(f"{output} is the name of a file that holds the model's weights")
            if is_same_file(source, target):
                continue
            if not (os.path.isfile(source) and _stays_in_folder(name, output)):
                notes.append(f"Its weights are in {name!r}, which was not copied: it must be at {target}.")
            elif not os.path.lexists(target):
                with open(source, "rb") as weights:
                    shutil.copyfileobj(weights, copies.enter_context(atomic_file(target)))
                notes.append(f"Copied its weights to {target}.")
            elif not (os.path.isfile(target) and filecmp.cmp(source, target, shallow=False)):
                raise ModelError(f"the result would read its weights from {target}, which holds other data")
        yield notes


def _stays_in_folder(name: str, output: str) -> bool:
    """A name from a model makes no folder, and writes nothing above the output's."""
    path = PurePath(name)
    parent = os.path.join(os.path.dirname(output), path.parent)
    return not path.anchor and ".." not in path.parts and os.path.isdir(parent)
