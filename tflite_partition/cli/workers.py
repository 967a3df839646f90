"""Ordered results from worker processes. A worker that dies costs only the item that killed it."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, TypeVar

from tflite_partition.cli import memory

Item = TypeVar("Item")
Result = TypeVar("Result")
Run = Callable[[Sequence[Item]], list[Result]]  # gives one result for each item

_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_MOST_WORKERS = 60  # Windows cannot wait for many more
_LARGEST_CHUNK = 48  # items in one task
_LARGE_WEIGHT = 12  # the small items that a large one counts for
_MOST_AHEAD = 1500  # results that may pile up behind a slow item
_SECONDS_TO_END = 5
_HEAD_START = 256  # places by which a large item is sent before its turn


class Died(NamedTuple):
    how: str  # "was killed by SIGKILL"


def in_order(
    run: Run[Item, Result], items: Sequence[Item], size: int, is_large: Callable[[Item], bool]
) -> Generator[Result | Died, None, None]:
    size = min(size, _MOST_WORKERS)
    with closing(_Pool(run, items, size, _chunks([is_large(item) for item in items], size))) as pool:
        for place in range(len(items)):
            while place not in pool.results:
                pool.work()
            yield pool.results.pop(place)


class _Worker:
    def __init__(self, run: Run[Any, Any]) -> None:
        self.connection, its_end = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=_serve, args=(run, its_end), daemon=True)
        self.chunk: list[int] = []  # the places of the items that it is working on
        with closing(its_end):
            self.process.start()

    def stop(self) -> int:
        """Returns its exit code."""
        self.process.kill()
        self.process.join()
        self.connection.close()
        return int(self.process.exitcode)


class _Pool:
    """Unlike the standard pools, it knows which items a dead worker had, and can stop one at work."""

    def __init__(
        self, run: Run[Any, Any], items: Sequence[Any], size: int, chunks: Iterable[list[int]]
    ) -> None:
        self._run, self._items, self._size, self._unsent = run, items, size, deque(chunks)
        self._workers: list[_Worker] = []
        self.results: dict[int, Any] = {}  # by place

    def work(self) -> None:
        """Hand out chunks, and wait until one is done."""
        while (
            self._unsent
            and (len(self.results) < _MOST_AHEAD or not self._busy())
            and (worker := self._idle())
        ):
            worker.chunk = self._unsent.popleft()
            with suppress(OSError):  # it has died, which `_collect` finds too
                worker.connection.send([self._items[place] for place in worker.chunk])
        if busy := self._busy():
            for connection in wait(busy):
                self._collect(busy[connection])
        else:  # the system allows no process
            chunk = self._unsent.popleft()
            self.results.update(zip(chunk, self._run([self._items[place] for place in chunk]), strict=True))

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _busy(self) -> dict[Any, _Worker]:
        return {worker.connection: worker for worker in self._workers if worker.chunk}

    def _idle(self) -> _Worker | None:
        if len(self._workers) < self._size:
            try:
                with _interrupts_blocked():
                    self._workers.append(_Worker(self._run))
            except OSError:
                self._size = len(self._workers)
        return next((worker for worker in self._workers if not worker.chunk), None)

    def _collect(self, worker: _Worker) -> None:
        chunk, worker.chunk = worker.chunk, []
        try:
            found = worker.connection.recv()
        except (EOFError, OSError):
            self._workers.remove(worker)
            worker.process.join(_SECONDS_TO_END)
            death = _death(worker.stop())
            if len(chunk) == 1:
                self.results[chunk[0]] = death
            else:  # try each alone, to find the one that kills
                self._unsent.extendleft([place] for place in reversed(chunk))
            return
        if isinstance(found, Exception):
            raise found
        self.results.update(zip(chunk, found, strict=True))


def _chunks(is_large: Sequence[bool], workers: int) -> Iterator[list[int]]:
    """The places of each task's items.

    Sending a task costs as much as a small model, but a long one would leave other workers idle at the end.
    So tasks shrink as the work runs out, and a large item starts early.
    """
    unsent = deque(sorted(range(len(is_large)), key=lambda place: place - _HEAD_START * is_large[place]))
    weights = [_LARGE_WEIGHT if each else 1 for each in is_large]
    left, least = sum(weights), min(len(weights) // (32 * workers), _LARGE_WEIGHT // 2)
    while unsent:
        goal, chunk = left - min(max(left // (3 * workers), least, 1), _LARGEST_CHUNK), []
        while unsent and left > goal:
            chunk.append(unsent.popleft())
            left -= weights[chunk[-1]]
        yield chunk


def _serve(run: Run[Any, Any], connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and stops its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(RuntimeError):
        threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # the parent has gone
        while True:
            chunk = connection.recv()
            found: list[Any] | Exception
            try:
                found = run(chunk)
            except Exception as error:
                found = error
            memory.stop_watching()
            connection.send(found)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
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
