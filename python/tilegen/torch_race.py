"""Times a kernel beside PyTorch's own convolution, since no rule knows every shape on which cuDNN is the faster."""

import collections
import time
from collections.abc import Callable, Hashable

import torch

# So that inputs of ever new sizes are not each timed.
_MOST_RACES = 8

# A kernel must win by this much, which also pays for the Python around it.
_MARGIN = 1.1

_wins: dict[Hashable, list[bool]] = collections.defaultdict(list)

Call = Callable[[], object]


def is_faster(layer: Hashable, contenders: Callable[[], tuple[Call, Call]]) -> bool:
    """Whether the first of the contenders, on the current GPU, is faster. False wherever they cannot be timed."""
    wins = _wins[layer]
    # Timing could pick another kernel in another run, and with it other roundings.
    if torch.backends.cudnn.deterministic or torch.are_deterministic_algorithms_enabled():
        return False
    if len(wins) >= _MOST_RACES:
        return all(wins)
    if torch.cuda.is_current_stream_capturing():
        return False
    try:
        with torch.autocast("cuda", enabled=False):
            ours, theirs = map(_seconds, contenders())
    except torch.OutOfMemoryError:
        return False
    wins.append(ours * _MARGIN < theirs)
    return wins[-1]


def _seconds(call: Call) -> float:
    def several(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        torch.cuda.current_stream().synchronize()
        return (time.perf_counter() - start) / count

    # The first loads the kernel, and waits for earlier work.
    several(1)
    once = several(1)
    return once if once > 1e-3 else min(several(8), several(8))
