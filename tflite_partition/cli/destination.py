"""Where a report goes, in which format, and that it overwrites no input."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from tflite_partition.atomic import atomic_file, is_same_file
from tflite_partition.cli import progress
from tflite_partition.cli.console import discard
from tflite_partition.errors import ConfigError, ModelError
from tflite_partition.format.load.identify import (
    INPUT_SUFFIXES,
    MODEL_SUFFIXES,
)
from tflite_partition.format.load.sources import STDIN, split_member
from tflite_partition.graph.model import Model
from tflite_partition.render.escape import without_commands
from tflite_partition.render.formats import SUFFIXES, View
from tflite_partition.render.terminal import open_console

# No output may be an input: a model, its weights, a delegate file, the configuration or the baseline.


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
    files = (split_member(path)[0] for path in inputs)
    return any(_is_standard_input(output) if file == STDIN else is_same_file(file, output) for file in files)


def _is_standard_input(path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(0), os.stat(path))
    except OSError:
        return False


# Where a report goes, in which format, and what that place can show.


_DEFAULT_WIDTH, _NARROWEST, _WIDEST = 80, 40, 120


class Destination:
    """An empty `report_path` is standard output, and with an empty `model_path` no model is written."""

    def __init__(self, format: str, report_path: str = "", model_path: str = "") -> None:
        self.format, self.report_path, self.model_path = format, report_path, model_path

    def view(self, verbose: bool, one_source: bool) -> View:
        if self.report_path or self.format != "text":
            return View(verbose, one_source)
        console = open_console()
        # In a pipe, rich would take the width of another stream's terminal.
        has_width = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()
        width = min(max((has_width and console.width) or _DEFAULT_WIDTH, _NARROWEST), _WIDEST)
        has_colour = console.color_system is not None and not (console.no_color or console.legacy_windows)
        return View(verbose, one_source, width, console.encoding.startswith("utf"), has_colour)

    def write(self, chunks: Iterable[str]) -> None:
        chunks = (without_commands(chunk, self.format) for chunk in chunks)
        if self.report_path:
            with atomic_file(self.report_path) as file:
                file.writelines(chunk.encode(errors="backslashreplace") for chunk in chunks)
            return
        encoding = sys.stdout.encoding if self.format == "text" else "utf-8"
        is_terminal = sys.stdout.isatty()
        for chunk in chunks:
            if is_terminal:
                progress.hide()
            _print(memoryview(chunk.encode(encoding, "backslashreplace")))


def _print(data: memoryview) -> None:
    """A reader that has gone, as `head` does, changes neither what is done nor the exit status."""
    try:
        while data:  # an unbuffered stream may take only a part
            data = data[sys.stdout.buffer.write(data) :]
        sys.stdout.flush()
    except OSError as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise ModelError(f"cannot write the report: {error.strerror}") from None


def choose_destination(output: str | None, format_name: str | None, inputs: Iterable[str]) -> Destination:
    if output is None or output == "-":
        return Destination(format_name or "text")
    if not os.path.basename(output) or os.path.isdir(output):
        raise ConfigError(f"-o needs the name of a file, not {output!r}")
    protect_files(output, inputs)
    suffix = os.path.splitext(output)[1].lower()
    if suffix in INPUT_SUFFIXES:
        from tflite_partition.format.save.target import check_model_name

        check_model_name(output)
        return Destination(format_name or "text", model_path=output)
    if format_name is None and suffix not in SUFFIXES:
        known = ", ".join(filter(None, [*SUFFIXES, MODEL_SUFFIXES[0]]))
        raise ConfigError(f"the suffix {suffix} names no format; give --format, or use one of {known}")
    return Destination(format_name or SUFFIXES[suffix], report_path=output)


def choose_report_destination(
    output: str | None, format_name: str | None, inputs: Iterable[str], formats: Sequence[str]
) -> Destination:
    """For a command that writes no model, and only some formats."""
    destination = choose_destination(output, format_name, inputs)
    if destination.model_path or destination.format not in formats:
        raise ConfigError(
            f"this command writes {', '.join(formats)}; name a .txt, .json or .md file, not {output}"
        )
    return destination
