"""The shapes and strides of a convolution's tensors, by PyTorch's rules."""

from collections.abc import Sequence
from typing import NamedTuple

Ints = tuple[int, ...]

# Stride, padding and dilation.
Geometry = tuple[Ints, Ints, Ints]


class Layout(NamedTuple):
    shape: Ints
    strides: Ints


def is_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether PyTorch would take a tensor for channels last, which it never does in one dimension."""
    return len(shape) > 3 and strides[1] == 1 and strides[-1] == shape[1] and strides[0] != strides[-1]


def packed(shape: Sequence[int], channels_last: bool) -> Layout:
    order = (1, *range(len(shape) - 1, 1, -1), 0) if channels_last else range(len(shape) - 1, -1, -1)
    strides, stride = [0] * len(shape), 1
    for axis in order:
        strides[axis], stride = stride, stride * shape[axis]
    return Layout(tuple(shape), tuple(strides))


def result_layout(conv_kind: str, x: Layout, w: Layout, geometry: Geometry) -> Layout:
    """As in PyTorch, a result is channels last if the input or the filter is."""
    channels_last = is_channels_last(*x) or is_channels_last(*w)
    if conv_kind != "fprop":
        return packed(x.shape if conv_kind == "dgrad" else w.shape, channels_last)
    axes = zip(x.shape[2:], w.shape[2:], *geometry, strict=True)
    size = [(size + 2 * pad - dilation * (taps - 1) - 1) // stride + 1 for size, taps, stride, pad, dilation in axes]
    return packed((x.shape[0], w.shape[0], *size), channels_last)


def names_for(layout: Layout) -> list[str]:
    """The registry's layouts that describe a tensor: both if it has one channel, and none if it is a strided view."""

    def matches(channels_last: bool) -> bool:
        axes = zip(*layout, packed(layout.shape, channels_last).strides, strict=True)
        return all(size == 1 or actual == expected for size, actual, expected in axes)

    return [name for name, last in (("channels_last", True), ("channels_first", False)) if matches(last)]
