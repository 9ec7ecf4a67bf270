"""One pass of a convolution, described in PyTorch's terms and translated into tilegen's."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from . import torch_device

Ints = tuple[int, ...]

ELEMENTS = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}
# The tensors that each pass takes as `a` and `b`, and writes.
ROLES = {
    "fprop": ("input", "filter", "output"),
    "dgrad": ("output", "filter", "input"),
    "wgrad": ("output", "input", "filter"),
}


def axis_order(rank: int, channels_last: bool) -> Ints:
    """A tensor's axes, from the outermost in memory."""
    return (0, *range(2, rank), 1) if channels_last else tuple(range(rank))


def packed_strides(shape: Sequence[int], channels_last: bool) -> Ints:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(axis_order(len(shape), channels_last)):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


# For the shapes of real tensors. Symbolic ones cannot be hashed.
_known_strides = functools.lru_cache(maxsize=4096)(packed_strides)


def is_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether PyTorch would take a tensor for channels last, which it never does in one dimension."""
    return len(shape) > 3 and strides[1] == 1 and strides[-1] == shape[1] and strides[0] != strides[-1]


class Operand(NamedTuple):
    """A packed tensor."""

    shape: Ints
    dtype: torch.dtype
    channels_last: bool

    @property
    def strides(self) -> Ints:
        return packed_strides(self.shape, self.channels_last)

    @property
    def has_both_layouts(self) -> bool:
        return self.shape[1] == 1 or math.prod(self.shape[2:]) == 1

    def lies_as(self, strides: Sequence[int]) -> bool:
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, strides, strict=True))

    def empty(self, device: torch.device) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=device)

    def arrange(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor with these strides, copied if it must be."""
        strides = _known_strides(self.shape, self.channels_last)
        if tensor.stride() == strides:
            return tensor
        if self.lies_as(tensor.stride()):
            return tensor.as_strided(self.shape, strides)
        return tensor.new_empty_strided(self.shape, strides).copy_(tensor)


class Geometry(NamedTuple):
    stride: Ints
    pad_begin: Ints
    pad_end: Ints
    dilation: Ints
    groups: int = 1

    def output_shape(self, x: Sequence[int], weight: Sequence[int]) -> Ints:
        axes = zip(x[2:], self._overhang(weight), self.stride, strict=True)
        return x[0], weight[0], *((size - overhang) // stride + 1 for size, overhang, stride in axes)

    def input_shape(self, y: Sequence[int], weight: Sequence[int], output_padding: Sequence[int]) -> Ints:
        """That of a transposed convolution's result."""
        axes = zip(y[2:], self._overhang(weight), self.stride, output_padding, strict=True)
        sizes = ((size - 1) * stride + overhang + extra for size, overhang, stride, extra in axes)
        return y[0], weight[1] * self.groups, *sizes

    def _overhang(self, weight: Sequence[int]) -> list[int]:
        """The size of an input that makes one output, along each axis."""
        axes = zip(weight[2:], self.dilation, self.pad_begin, self.pad_end, strict=True)
        return [(taps - 1) * dilation + 1 - begin - end for taps, dilation, begin, end in axes]


class Epilogue(NamedTuple):
    """activation(scale * sum + bias + residual). wgrad writes the bias's gradient instead."""

    scale: torch.dtype | None = None
    bias: torch.dtype | None = None
    residual: bool = False
    activation: str = "none"
    negative_slope: float = 0.0

    def __str__(self) -> str:
        parts = [name for name in ("scale", "bias", "residual") if getattr(self, name)]
        return ", ".join(parts if self.activation == "none" else [*parts, self.activation])


class Convolution(NamedTuple):
    """Always in the forward pass's terms. A transposed convolution is a dgrad."""

    kind: str
    input: Operand
    filter: Operand
    output: Operand
    geometry: Geometry
    # Whether floats may be rounded to tf32.
    tf32: bool = False
    epilogue: Epilogue = Epilogue()

    @property
    def operands(self) -> tuple[Operand, Operand, Operand]:
        """`a`, `b` and the result."""
        a, b, result = (getattr(self, role) for role in ROLES[self.kind])
        return a, b, result

    def holding(self, operands: Iterable[Operand]) -> "Convolution":
        """The same with another `a`, `b` and result."""
        roles: dict[str, Any] = dict(zip(ROLES[self.kind], operands, strict=True))
        return self._replace(**roles)

    def resized(self, shapes: Sequence[Ints]) -> "Convolution":
        return self.holding(
            each._replace(shape=tuple(shape)) for each, shape in zip(self.operands, shapes, strict=True)
        )

    @property
    def has_valid_sizes(self) -> bool:
        sizes = itertools.chain(self.geometry.stride, self.geometry.dilation, *(each.shape for each in self.operands))
        pads = self.geometry.pad_begin + self.geometry.pad_end
        return all(0 < size < 2**31 for size in sizes) and all(0 <= pad < 2**31 for pad in pads)

    def problem(self) -> dict[str, Any]:
        """As `tilegen problems` prints it. Where several describe this convolution, the one to build a kernel for."""
        return next(self.problems())

    def problems(self) -> Iterator[dict[str, Any]]:
        def triple(values: Ints, unused: int) -> Ints:
            return (unused,) * (3 - len(values)) + tuple(values)

        scale, bias, _, activation, _ = self.epilogue
        fields = {
            "conv_kind": self.kind,
            "n": self.input.shape[0],
            "c": self.input.shape[1],
            "k": self.output.shape[1],
            "groups": self.geometry.groups,
            "input_size": triple(self.input.shape[2:], 1),
            "filter_size": triple(self.filter.shape[2:], 1),
            "stride": triple(self.geometry.stride, 1),
            "dilation": triple(self.geometry.dilation, 1),
            "pad_begin": triple(self.geometry.pad_begin, 0),
            "pad_end": triple(self.geometry.pad_end, 0),
            "accumulator": "f32",
            "epilogue": {"bias": bias and ELEMENTS[bias], "scale": scale and ELEMENTS[scale], "activation": activation},
        }
        exact = tuple(ELEMENTS[each.dtype] for each in self.operands)
        rounded = [("tf32", "tf32", "f32"), ("tf32", "tf32", "tf32")] if self.tf32 else []
        layouts = [[each.channels_last] + [not each.channels_last] * each.has_both_layouts for each in self.operands]
        for elements, are_last in itertools.product([*rounded, exact], itertools.product(*layouts)):
            yield fields | {
                role: {"element": element, "layout": "channels_last" if last else "channels_first", "row_pitch": 0}
                for role, element, last in zip(ROLES[self.kind], elements, are_last, strict=True)
            }


def describe(weight: Sequence[int], stride: Sequence[int], groups: int) -> str:
    """A layer's shape, for a report."""
    words = [f"{weight[1] * groups} to {weight[0]}", "x".join(map(str, weight[2:]))]
    words += [f"stride {'x'.join(map(str, stride))}"] * any(each != 1 for each in stride)
    return ", ".join(words + [f"{groups} groups"] * (groups > 1))


def rounds_to_tf32(dtype: torch.dtype, weight: Sequence[int], groups: int, gpu: int | None) -> bool:
    """Whether PyTorch's own convolution may. With no GPU given, on one that can."""
    # PyTorch has exact kernels of its own for depthwise layers.
    if dtype is not torch.float32 or (groups > 1 and weight[1] == 1):
        return False
    is_able = gpu is None or (torch_device.architecture(gpu) >= 80 and torch_device.has_cudnn())
    return is_able and torch.backends.cudnn.conv.fp32_precision == "tf32"
