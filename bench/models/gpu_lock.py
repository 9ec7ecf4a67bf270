"""Lets processes compile side by side, and gives the GPU to one alone while it times something."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch._dynamo

ALONE, SHARED, RELEASED = fcntl.LOCK_EX, fcntl.LOCK_SH, fcntl.LOCK_UN


class GpuLock:
    """Shared from the start, and released while this process compiles."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a")
        self.set(SHARED)
        torch._dynamo.on_compile_start(lambda _: self.set(RELEASED))
        torch._dynamo.on_compile_end(lambda _: self.set(SHARED))

    def set(self, state: int) -> None:
        torch.cuda.synchronize()
        fcntl.flock(self._file, state)

    @contextmanager
    def alone(self) -> Iterator[None]:
        self.set(ALONE)
        yield
        self.set(RELEASED)
