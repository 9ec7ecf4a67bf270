"""A convolution as PyTorch computes it."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .torch_convolution import Convolution

# By tilegen's names. Leaky ReLU, which has a parameter, is not here.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": functional.relu,
    "relu6": functional.relu6,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "hard_swish": functional.hardswish,
}


def sums(convolution: Convolution, a: Tensor, b: Tensor) -> Tensor:
    """The result before the epilogue, in any layout."""
    stride, begin, end, dilation, groups = convolution.geometry
    padding = tuple(map(min, begin, end))
    # What PyTorch's even padding leaves over, from the last axis as `pad` wants it.
    rest = [pad - even for *pads, even in zip(begin[::-1], end[::-1], padding[::-1], strict=True) for pad in pads]
    settings = stride, padding, dilation, False, (0,) * len(stride), groups

    def padded(x: Tensor) -> Tensor:
        return functional.pad(x, rest) if any(rest) else x

    if convolution.kind == "fprop":
        return torch.convolution(padded(a), b, None, *settings)
    backward, unread = torch.ops.aten.convolution_backward.default, convolution.operands[2]._replace(dtype=a.dtype)
    if convolution.kind == "wgrad":
        return backward(a, padded(b), unread.empty(a.device), None, *settings, (False, True, False))[1]
    dx: Tensor = backward(a, padded(unread.empty(a.device)), b, None, *settings, (True, False, False))[0]
    return functional.pad(dx, [-pad for pad in rest]) if any(rest) else dx


def fused(convolution: Convolution, a: Tensor, b: Tensor, result: Tensor, *vectors: Tensor | None) -> None:
    """Does what `Plan.launch` does."""
    epilogue, values = convolution.epilogue, sums(convolution, a, b).float()
    if convolution.kind == "wgrad":
        result.copy_(values)
        if (gradient := vectors[0]) is not None:
            gradient.copy_(a.sum((0, *range(2, a.dim())), dtype=torch.float))
        return
    bias, scale = (each if each is None else each.view(-1, *[1] * (values.dim() - 2)) for each in vectors)
    if scale is not None:
        values *= scale
    if bias is not None:
        values += bias
    if epilogue.residual:
        values += result
    if epilogue.activation == "leaky_relu":
        result.copy_(functional.leaky_relu(values, epilogue.negative_slope))
    else:
        result.copy_(ACTIVATIONS[epilogue.activation](values))
