"""Ordered results from a process pool, which is replaced when a worker dies."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from tflite_partition.cli import memory

Item = TypeVar("Item")
Result = TypeVar("Result")
Run = Callable[[Sequence[Item]], list[Result]]  # gives one result for each item

_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_MOST_WORKERS = 60  # Windows cannot wait for many more
_LARGEST_CHUNK = 48  # items in one task
_LARGE_WEIGHT = 12  # the small items that a large one counts for
_MOST_AHEAD = 32  # tasks that may pile up behind a slow one, beyond one for each worker
_HEAD_START = 256  # places by which a large item is sent before its turn
_THREAD_BYTES = 256 << 20  # stacks and arenas; a thread that runs out as it starts is waited for forever
_KEPT_HEAP_BYTES = 8 << 20  # more than a task's results, which otherwise get fresh pages at every copy
_run: Run[Any, Any]  # in a worker; it may hold a large baseline, so it is sent once


class Died(NamedTuple):
    how: str  # "was killed by SIGKILL"


class _NoPool(Exception):
    """The system allows no more processes or threads."""


def in_order(
    run: Run[Item, Result], items: Sequence[Item], size: int, is_large: Callable[[Item], bool]
) -> Generator[Result | Died, None, None]:
    """A death fails every pending task, so the items that were being worked on are tried again alone."""
    left, size = deque(items), min(size, _MOST_WORKERS)
    try:
        while left:
            with closing(_Pool(run, size)) as pool:
                yield from pool.drain(left, is_large)
            goal = max(len(left) - size * _LARGEST_CHUNK, 0)
            while len(left) > goal:
                yield from _alone(run, left, goal)
    except _NoPool:
        for item in left:
            yield from run([item])


def _alone(run: Run[Item, Result], left: deque[Item], goal: int) -> Iterator[Result | Died]:
    """Take items until `goal` are left, or one kills the process."""
    with closing(_Pool(run, 1)) as pool, suppress(BrokenExecutor):
        while len(left) > goal:
            (result,) = pool.result(pool.submit([left[0]]))
            left.popleft()
            yield result
        return
    left.popleft()
    yield _death(pool.workers[0].exitcode or 0)


class _Pool:
    def __init__(self, run: Run[Any, Any], size: int) -> None:
        self._size, self._threads = size, set[threading.Thread]()
        self.workers: list[multiprocessing.process.BaseProcess] = []
        if memory.is_limited() and not memory.has_room(_THREAD_BYTES):
            raise _NoPool
        bytes(_KEPT_HEAP_BYTES)  # once glibc has freed a block this large, it reuses memory for smaller ones
        try:
            self._executor = ProcessPoolExecutor(size, _CONTEXT, _set_up_worker, (run,))
        except (OSError, NotImplementedError):
            raise _NoPool from None

    def drain(self, left: deque[Any], is_large: Callable[[Any], bool]) -> Iterator[Any]:
        """Yield the results of `left`, and remove their items from it, until a worker dies."""
        items = list(left)
        unsent = _chunks([is_large(item) for item in items], self._size)
        tasks: deque[tuple[list[int], Future[list[Any]]]] = deque()
        results: dict[int, Any] = {}
        with suppress(BrokenExecutor):
            for place in range(len(items)):
                while place not in results:
                    for chunk in islice(unsent, _MOST_AHEAD + self._size - len(tasks)):
                        tasks.append((chunk, self.submit([items[each] for each in chunk])))
                    chunk, task = tasks.popleft()
                    results.update(zip(chunk, self.result(task), strict=True))
                left.popleft()
                yield results.pop(place)

    def submit(self, chunk: Sequence[object]) -> Future[list[Any]]:
        threads = set(threading.enumerate())
        with _interrupts_blocked():
            try:
                return self._executor.submit(_run_chunk, chunk)
            except BrokenExecutor:
                raise
            except (OSError, RuntimeError):
                raise _NoPool from None
            finally:  # the executor tells nobody what it has started
                started: Any = self._executor._processes
                self.workers = list(started.values())
                self._threads |= set(threading.enumerate()) - threads

    def result(self, task: Future[list[Any]]) -> list[Any]:
        """The executor itself waits forever if a worker dies within a message, or if its own thread does."""
        while not (task.done() or wait([task], timeout=1).done):
            if not all(worker.is_alive() for worker in self.workers):
                raise BrokenExecutor
            if not any(thread.is_alive() for thread in self._threads) and not task.done():
                raise _NoPool
        return task.result()

    def close(self) -> None:
        for worker in self.workers:  # shutting down would wait for their tasks
            worker.kill()
        results: Any = self._executor._result_queue
        results._writer.close()  # ends the wait for the rest of a message
        self._executor.shutdown(wait=bool(self._threads))
        for worker in self.workers:
            worker.join()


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


def _set_up_worker(run: Run[Any, Any]) -> None:
    global _run
    _run = run
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and stops its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(RuntimeError):
        threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_chunk(chunk: Sequence[object]) -> list[Any]:
    try:
        return _run(chunk)
    finally:
        memory.stop_watching()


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
