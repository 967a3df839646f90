"""Progress on standard error. It is drawn only on a terminal, and erased at the end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

from tflite_partition.formatting import printable
from tflite_partition.render.terminal import open_console

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_PER_FRAME = 0.1
_QUIET: dict[str, Any] = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
_shown: list["Progress"] = []


@contextmanager
def steps(first: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner, the current step and the time so far. Yields the function that names the next step.

    with steps("Rewriting") as step:
        ...
        step("Verifying")
    """
    if not _is_wanted():
        yield lambda text: None
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    display = Progress(*columns, console=open_console(stderr=True), **_QUIET)
    task = display.add_task(printable(first), total=None)
    with _showing(display):
        yield lambda text: display.update(task, description=printable(text), refresh=True)


@contextmanager
def file_count(total: int) -> Iterator[Callable[[], None]]:
    """Show a bar for several files. Yields the function that counts one as done."""
    if total < 2 or not _is_wanted():
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # No thread draws it, so that the process can fork while it shows.
    columns = BarColumn(), MofNCompleteColumn(), "files"
    display = Progress(*columns, console=open_console(stderr=True), auto_refresh=False, **_QUIET)
    task, drawn = display.add_task("", total=total), 0.0

    def advance() -> None:
        nonlocal drawn
        display.advance(task)
        if _shown and monotonic() - drawn > _SECONDS_PER_FRAME:
            display.refresh()
            drawn = monotonic()

    with _showing(display):
        yield advance


@contextmanager
def paused() -> Iterator[None]:
    """Erase what is shown while the block prints whole lines."""
    for display in _shown:
        display.stop()
    yield
    for display in _shown:
        display.start()


def hide() -> None:
    """For output that may end within a line, and so cannot share the terminal."""
    while _shown:
        _shown.pop().stop()


def _is_wanted() -> bool:
    return not _shown and sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def _showing(display: "Progress") -> Iterator[None]:
    _shown.append(display)
    try:
        display.start()
        yield
    finally:
        hide()
