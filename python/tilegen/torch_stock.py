"""PyTorch's own convolution, with one group."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .torch_layouts import Geometry

Gradients = tuple[Tensor | None, Tensor | None, Tensor | None]


def stock_forward(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    return torch.convolution(x, weight, bias, *geometry, False, (0,) * len(geometry[0]), 1)


def stock_backward(dy: Tensor, x: Tensor, weight: Tensor, geometry: Geometry, wanted: Sequence[bool]) -> Gradients:
    """The gradients of the input, the weight and the bias. Those that are not wanted may be anything."""
    backward, no_padding = torch.ops.aten.convolution_backward.default, (0,) * len(geometry[0])
    dx, dw, db = backward(dy, x, weight, weight.shape[:1], *geometry, False, no_padding, 1, wanted)
    return dx, dw, db
