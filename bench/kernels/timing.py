"""Times GPU work, and finds what the card can deliver."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence

import torch

Call = Callable[[], object]

# Four times an H100's L2 cache, so that no launch finds its data there.
ROTATED_BYTES = 200e6


def copies_for(size: int) -> int:
    """How many sets of buffers of `size` bytes to take turns with."""
    return 1 if size > 10 * ROTATED_BYTES else min(64, max(2, int(ROTATED_BYTES / size) + 1))


def elapsed_us(call: Call) -> float:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    call()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e3


def time_us(calls: Sequence[Call]) -> float:
    """The median time of one call, from replays of a CUDA graph of them all. The current stream must be a side stream."""
    calls[0]()
    is_long = elapsed_us(calls[0]) > 5000
    laps = 1 if is_long else max(1, 8 // len(calls))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for _ in range(laps):
            # Results stay alive through a lap, so that each call writes memory of its own.
            results = [call() for call in calls]
            del results
    finally:
        graph.capture_end()
    times = [elapsed_us(graph.replay) for _ in range(3 if is_long else 9)]
    return statistics.median(times[len(times) // 4 :]) / (laps * len(calls))


@functools.cache
def bytes_per_us() -> float:
    """The better of copying and filling."""
    source = torch.empty(1 << 28, device="cuda", dtype=torch.half).uniform_()
    target = torch.empty_like(source)
    copying = 2 * source.nbytes / time_us([lambda: torch.neg(source, out=target)])
    return float(max(copying, target.nbytes / time_us([lambda: target.fill_(1.5)])))


@functools.cache
def flops_per_us(element: str) -> float:
    """The rate of a large matrix product. Eight-bit integers are taken to be twice as fast as f16."""
    if element in ("s8", "u8"):
        return 2 * flops_per_us("f16")
    torch.backends.cuda.matmul.allow_tf32 = element == "tf32"
    dtype = {"f16": torch.half, "bf16": torch.bfloat16}.get(element, torch.float)
    size = 4096 if element == "f32" else 8192
    matrix = torch.randn(size, size, device="cuda", dtype=dtype)
    rate = 2.0 * size**3 / time_us([lambda: matrix @ matrix])
    # A row that is timed straight after this load comes out slow.
    time.sleep(0.3)
    return rate
