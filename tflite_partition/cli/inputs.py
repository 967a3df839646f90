"""No output may be an input: a model, its weights, a delegate file, the configuration or the baseline."""

import os
from collections.abc import Iterable, Iterator

from tflite_partition.errors import ConfigError
from tflite_partition.format.load.sources import STDIN, split_member
from tflite_partition.graph.model import Model


class OutputIsInput(ConfigError):
    """It ends the whole run, where other errors stay with their model."""


def protect_inputs(output: str, model: Model, delegates: Iterable[str] = ()) -> None:
    """For a command that writes from one model. `delegates` are the values of -d."""
    protect_files(output, [model.path, *delegate_files(delegates)])
    protect_weights(output, model)


def is_input(model: Model, path: str, delegates: Iterable[str] = ()) -> bool:
    """The same question, for the files of a folder that is to be replaced."""
    return _is_among(path, [model.path, *delegate_files(delegates), *_weight_files(model)])


def protect_files(output: str, inputs: Iterable[str]) -> None:
    """An input may be `-`, or a bundle's member."""
    if _is_among(output, inputs):
        raise OutputIsInput(f"{output} is an input; write to another file")


def protect_weights(output: str, model: Model) -> None:
    if _is_among(output, _weight_files(model)):
        raise OutputIsInput(f"{output} holds the model's weights; write to another file")


def delegate_files(delegates: Iterable[str]) -> list[str]:
    return [spec for spec in delegates if spec.strip().lower().endswith(".toml")]


def _weight_files(model: Model) -> Iterator[str]:
    """Beside the model as it was named, and beside the file that a link leads to."""
    for name in set(model.external_files):
        file = split_member(model.path)[0]
        yield from (os.path.join(os.path.dirname(each), name) for each in (file, os.path.realpath(file)))


def _is_among(output: str, inputs: Iterable[str]) -> bool:
    if not os.path.isfile(output):  # writing to a new file, a device or a pipe destroys nothing
        return False
    from tflite_partition.atomic import is_same_file

    files = (split_member(path)[0] for path in inputs)
    return any(_is_standard_input(output) if file == STDIN else is_same_file(file, output) for file in files)


def _is_standard_input(path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(0), os.stat(path))
    except OSError:
        return False
