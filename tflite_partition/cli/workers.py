"""A process pool that keeps its results in order, and outlives a worker.

The standard library's pools hang or fail every pending task when one worker dies.
"""

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_MOST_WORKERS = 60  # Windows cannot wait for many more
_QUEUED = 4  # items that a worker holds, so that it need not wait for the next
_MOST_AHEAD = 512  # results that may pile up behind a slow item


class Died(NamedTuple):
    how: str  # "was killed by SIGKILL"


class Pool(Generic[Item, Result]):
    def __init__(self, run: Callable[[Item], Result], items: Sequence[Item], size: int) -> None:
        self._run, self._items, self._size = run, items, min(size, _MOST_WORKERS)
        self._waiting = deque(range(len(items)))
        self._workers: dict[Any, _Worker] = {}  # by connection
        self._results: dict[int, Result | Died] = {}
        self._next = 0

    def next_result(self) -> Result | Died:
        while self._next not in self._results:
            self._start_workers()
            if self._workers:
                self._hand_out()
                for connection in wait(self._workers):
                    self._collect(self._workers[connection])
            else:
                index = self._waiting.popleft()
                self._results[index] = self._run(self._items[index])
        self._next += 1
        return self._results.pop(self._next - 1)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.stop()

    def _start_workers(self) -> None:
        while self._waiting and len(self._workers) < self._size:
            try:
                with _interrupts_held():
                    worker = _Worker(self._run, self._items)
                    self._workers[worker.connection] = worker
            except OSError:  # the system allows no more processes
                self._size = len(self._workers)

    def _hand_out(self) -> None:
        # Near the end, a queue behind one slow item would leave other workers idle.
        depth = _QUEUED if len(self._waiting) > 2 * _QUEUED * self._size else 1
        for worker in self._workers.values():
            while len(worker.held) < depth and self._waiting and self._waiting[0] < self._next + _MOST_AHEAD:
                worker.give(self._waiting.popleft())

    def _collect(self, worker: "_Worker") -> None:
        try:
            result = worker.connection.recv()
        except (EOFError, OSError):
            del self._workers[worker.connection]
            death = _death(worker.stop())
            if worker.held:
                self._results[worker.held.popleft()] = death
                self._waiting = deque(sorted([*worker.held, *self._waiting]))
        else:
            self._results[worker.held.popleft()] = result


class _Worker:
    def __init__(self, run: Callable[[Any], object], items: Sequence[object]) -> None:
        self.held: deque[int] = deque()  # the first is the one that it is working on
        self.connection, theirs = _CONTEXT.Pipe()
        with theirs:
            self._process = _CONTEXT.Process(
                target=_serve, args=(run, items, theirs, self.connection), daemon=True
            )
            self._process.start()

    def give(self, index: int) -> None:
        self.held.append(index)
        with suppress(OSError):  # it has died, which the next read shows
            self.connection.send(index)

    def stop(self) -> int:
        """Return its exit code."""
        self._process.kill()
        self._process.join()
        self.connection.close()
        return int(self._process.exitcode)


def _serve(
    run: Callable[[Item], object], items: Sequence[Item], own: Connection, parents: Connection
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and stops its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parents.close()  # or this process would not notice that the parent has gone
    with suppress(EOFError, OSError):
        while True:
            own.send(run(items[own.recv()]))


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Keep Ctrl-C from a new process until it can ignore it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _death(exit_code: int) -> Died:
    if exit_code >= 0:
        return Died(f"ended with status {exit_code}")
    names = {each.value: each.name for each in signal.Signals}
    return Died(f"was killed by {names.get(-exit_code, 'a signal')}")
