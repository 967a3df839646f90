"""Running out of memory under `ulimit -v`, early enough to say so.

Python needs memory to raise MemoryError, and tries forever if there is none. So, only under such a limit,
a timer raises the error while some is left.
"""

import mmap
import signal
import sys
from functools import cache
from typing import Any

_MARGIN = 8 << 20  # more than our code allocates in small objects between two looks
_SECONDS_PER_LOOK = 0.002
_NUMPY = 96 << 20  # with less, its OpenBLAS hangs or ends the process as it loads


@cache
def is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def has_room(size: int) -> bool:
    try:
        mmap.mmap(-1, size).close()
    except (OSError, MemoryError):
        return False
    return True


def watch() -> None:
    """Raise MemoryError once, when little is left. A new process has to ask again."""
    if is_limited():
        _guard_numpy()
        signal.signal(signal.SIGVTALRM, _look)
        signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_PER_LOOK, _SECONDS_PER_LOOK)


def stop_watching() -> None:
    if is_limited():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _look(number: int, frame: object) -> None:
    is_watching = signal.getitimer(signal.ITIMER_VIRTUAL)[1]  # a last signal can arrive after the stop
    if is_watching and not has_room(_MARGIN):
        stop_watching()  # so that tidying up is not interrupted
        raise MemoryError


@cache
def _guard_numpy() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import" and arguments[0] == "numpy" and not has_room(_NUMPY):
            raise MemoryError

    sys.addaudithook(on_event)
