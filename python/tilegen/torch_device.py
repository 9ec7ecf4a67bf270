"""All that the package asks of PyTorch's CUDA device."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

TYPE = "cuda"
_IS_NVIDIA = torch.version.hip is None

# The GPU idles for so many cycles while the host queues a turn's calls, and longer if it then had to wait for the host.
_HEAD_START, _LONGEST_HEAD_START = 500_000, 32_000_000
_TURNS, _CALLS = 4, 4


def index_of(tensor: Tensor) -> int | None:
    """Which NVIDIA GPU holds the tensor, if any does."""
    return tensor.get_device() if tensor.is_cuda and _IS_NVIDIA else None


def is_present() -> bool:
    # Unlike `is_available`, this leaves the process free to fork.
    return _IS_NVIDIA and torch.cuda.device_count() > 0


def device(index: int) -> torch.device:
    return torch.device(TYPE, index)


def current() -> int:
    return torch._C._cuda_getDevice()


def selected(index: int) -> AbstractContextManager[object]:
    return torch.cuda.device(index)


def stream(index: int) -> int:
    # The public torch.cuda.current_stream takes longer than all the rest of a launch.
    return torch._C._cuda_getCurrentRawStream(index)


def name(index: int) -> str:
    return torch.cuda.get_device_name(index)


@functools.cache
def architecture(index: int) -> int:
    major, minor = torch.cuda.get_device_capability(index)
    return 10 * major + minor


def is_capturing() -> bool:
    return torch.cuda.is_current_stream_capturing()


def microseconds(call: Callable[[], object]) -> float:
    """The time that a call takes on the current GPU, without the host's."""
    call()
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    head_start = _HEAD_START
    while len(times) < _TURNS:
        torch.cuda._sleep(head_start)
        start.record()
        for _ in range(_CALLS):
            call()
        stop.record()
        has_waited = start.query()
        stop.synchronize()
        if has_waited and head_start < _LONGEST_HEAD_START:
            head_start *= 2
        else:
            times.append(start.elapsed_time(stop) * 1e3 / _CALLS)
    return min(times)


def has_cudnn() -> bool:
    return bool(torch.backends.cudnn.enabled and torch.backends.cudnn.is_available())
