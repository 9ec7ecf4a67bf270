"""Runs jobs in forked processes, any of which can have the machine to itself for a moment."""

import collections
import contextlib
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import wait
from typing import Any, TypeVar

import psutil

Item = TypeVar("Item")
# While a job is in this context, all others are stopped.
Alone = Callable[[], contextlib.AbstractContextManager[None]]

_FORK = multiprocessing.get_context("fork")
_PAUSE = "pause"
# A job that is alone for longer is taken to hang.
_LONGEST_PAUSE_SECONDS = 20


def _work(job: Callable[[Item, Alone], Any], item: Item, niceness: int, parent: Any) -> None:
    @contextlib.contextmanager
    def alone() -> Iterator[None]:
        parent.send(_PAUSE)
        parent.recv()
        try:
            yield
        finally:
            parent.send(None)

    os.nice(niceness)
    parent.send(job(item, alone))


class _Worker:
    def __init__(self, job: Callable[[Item, Alone], Any], item: Item, niceness: int) -> None:
        self.item: Any = item
        self.pipe, theirs = _FORK.Pipe()
        self.process = _FORK.Process(target=_work, args=(job, item, niceness, theirs))
        self.process.start()
        theirs.close()

    def family(self) -> set[psutil.Process]:
        """It and its compilers."""
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.process.pid)
            return {process, *process.children(recursive=True)}
        return set()

    def receive(self) -> Any:
        """None if it has died."""
        with contextlib.suppress(EOFError):
            return self.pipe.recv() if self.pipe.poll() else None

    def end(self) -> None:
        if self.process.is_alive():
            _signal(self.family(), signal.SIGKILL)
        self.process.join()


def results(
    job: Callable[[Item, Alone], Any], items: Iterable[Item], width: int, seconds: float
) -> Iterator[tuple[Item, Any]]:
    """Each item with its result, or None if it failed, as they come, from `width` processes and for `seconds`."""
    waiting, deadline = collections.deque(enumerate(items)), time.monotonic() + seconds
    running: list[_Worker] = []
    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < width:
                place, item = waiting.popleft()
                # Earlier items get more of the processor, so that a run that is cut short has finished those.
                running.append(_Worker(job, item, place // 2))
            answered = wait([worker.pipe for worker in running], timeout=1)
            # A dead worker's pipe stays open while any process that it forked is left.
            for worker in [each for each in running if each.pipe in answered or not each.process.is_alive()]:
                if (result := worker.receive()) == _PAUSE:
                    _leave_alone(worker)
                else:
                    running.remove(worker)
                    worker.end()
                    yield worker.item, result
    finally:
        for worker in running:
            worker.end()


def _leave_alone(worker: _Worker) -> None:
    spared = worker.family()
    stopped: set[psutil.Process] = set()
    # One may start another just before it stops.
    while others := set(psutil.Process().children(recursive=True)) - spared - stopped:
        _signal(others, signal.SIGSTOP)
        stopped |= others
    with contextlib.suppress(BrokenPipeError):
        worker.pipe.send(None)
    if worker.pipe.poll(_LONGEST_PAUSE_SECONDS):
        worker.receive()
    else:
        worker.end()
    _signal(stopped, signal.SIGCONT)


def _signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
