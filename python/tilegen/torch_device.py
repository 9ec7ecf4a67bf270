"""All that the package asks of PyTorch's CUDA device."""

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

TYPE = "cuda"
_IS_NVIDIA = torch.version.hip is None

# Long enough for the host to queue a turn's calls meanwhile, in clock cycles.
_HEAD_START = 1_000_000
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
    least = math.inf
    for _ in range(_TURNS):
        torch.cuda._sleep(_HEAD_START)
        start.record()
        for _ in range(_CALLS):
            call()
        stop.record()
        stop.synchronize()
        least = min(least, start.elapsed_time(stop) * 1e3 / _CALLS)
    return least


def has_cudnn() -> bool:
    return bool(torch.backends.cudnn.enabled and torch.backends.cudnn.is_available())
