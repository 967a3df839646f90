"""A progress bar on standard error, drawn only on a terminal and only for several files."""

import sys

_CELLS = 24


class ProgressBar:
    """Plain text without a thread of its own, so that the process can fork while it shows."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._shown = total, 0, ""
        self._is_wanted = total > 1 and sys.stderr is not None and sys.stderr.isatty()
        self._draw()

    def advance(self) -> None:
        self._done += 1
        self._draw()

    def erase(self) -> None:
        if self._shown:
            _write(f"\r{' ' * len(self._shown)}\r")
            self._shown = ""

    def close(self) -> None:
        self.erase()

    def _draw(self) -> None:
        if self._is_wanted:
            filled = "#" * (_CELLS * self._done // self._total)
            self._shown = f"[{filled:-<{_CELLS}}] {self._done}/{self._total} files"
            _write("\r" + self._shown)


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
