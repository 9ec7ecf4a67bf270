"""What became of each convolution: the kernel that computes it, or the reason why PyTorch does."""

import functools
import warnings
from typing import NamedTuple


class Entry(NamedTuple):
    layer: str
    conv_kind: str
    # Channels, filter and stride, in words.
    shape: str
    # None if it was left to PyTorch.
    kernel: str | None
    # Why it was left, or what the kernel absorbed and gained.
    note: str


class Report(list[Entry]):
    """Prints as a table."""

    def __str__(self) -> str:
        rows = [("layer", "pass", "shape", "kernel", "note")]
        rows += [(layer, kind, shape, kernel or "PyTorch", note) for layer, kind, shape, kernel, note in self]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


compiled = Report()


def report() -> Report:
    """The convolutions of every graph that this process has compiled with `backend="tilegen"`."""
    return Report(compiled)


@functools.cache
def warn_once(reason: str) -> None:
    warnings.warn(f"tilegen leaves the convolutions to PyTorch: {reason}", stacklevel=1)
