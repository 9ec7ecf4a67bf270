"""ONNX's convolutions, and the ops that a kernel may absorb, as PyTorch's.

Each takes a node's inputs, of which small constants are Python's numbers and lists, and its attributes by name.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _padded(x: Tensor, pads: Sequence[int]) -> Tensor:
    """ONNX has all the beginnings first, and PyTorch has pairs from the last axis."""
    pairs = zip(pads[: len(pads) // 2][::-1], pads[len(pads) // 2 :][::-1], strict=True)
    return functional.pad(x, [pad for pair in pairs for pad in pair]) if any(pads) else x


def _split(totals: Sequence[int], auto_pad: bytes) -> list[int]:
    begins = [total // 2 if auto_pad == b"SAME_UPPER" else total - total // 2 for total in totals]
    return begins + [total - begin for total, begin in zip(totals, begins, strict=True)]


def _convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, attributes: dict[str, Any]
) -> Tensor:
    rank, auto_pad = weight.dim() - 2, attributes.get("auto_pad", b"NOTSET")
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads, extra = attributes.get("pads", [0] * 2 * rank), attributes.get("output_padding", [0] * rank)
    windows = [(taps - 1) * gap + 1 for taps, gap in zip(weight.shape[2:], dilations, strict=True)]
    axes, is_same = list(zip(x.shape[2:], strides, windows, extra, strict=True)), auto_pad.startswith(b"SAME")
    if transposed and (is_same or "output_shape" in attributes):
        wanted = attributes.get("output_shape", [size * stride for size, stride, _, _ in axes])[-rank:]
        full = [(size - 1) * stride + window + more for size, stride, window, more in axes]
        pads = _split(list(map(operator.sub, full, wanted)), auto_pad)
    elif is_same:
        pads = _split(
            [max((size - 1) // stride * stride + window - size, 0) for size, stride, window, _ in axes], auto_pad
        )
    settings = strides, [0] * rank, dilations, transposed, extra, attributes.get("group", 1)
    if transposed:
        return _padded(torch.convolution(x, weight, bias, *settings), [-pad for pad in pads])
    return torch.convolution(_padded(x, pads), weight, bias, *settings)


def _pad(
    x: Tensor, pads: Any = None, fill: Any = 0, axes: Any = None, *, mode: bytes = b"constant", value: float = 0
) -> Any:
    if mode != b"constant" or not isinstance(pads, list) or isinstance(fill, Tensor) or fill or value:
        return None
    rank = x.dim()
    if axes:
        places = [axis % rank + side for side in (0, rank) for axis in axes]
        pads = [pads[places.index(place)] if place in places else 0 for place in range(2 * rank)]
    is_spatial = not any(pads[:2] + pads[rank : rank + 2])
    return _padded(x, pads[2:rank] + pads[rank + 2 :] if is_spatial else pads)


def _batch_norm(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, **attributes: Any) -> Any:
    return None if attributes.get("training_mode") else functional.batch_norm(x, mean, variance, scale, bias)


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Any:
    is_known = {type(min), type(max)} <= {float, int, type(None)} and (min, max) != (None, None)
    return x.clamp(min, max) if is_known else None


# One that gives None, as for a mode that it lacks, counts as an unknown op.
OPS: dict[str, Callable[..., Any]] = {
    "Conv": lambda x, weight, bias=None, **attributes: _convolution(x, weight, bias, False, attributes),
    "ConvTranspose": lambda x, weight, bias=None, **attributes: _convolution(x, weight, bias, True, attributes),
    "Pad": _pad,
    "BatchNormalization": _batch_norm,
    "Identity": lambda x: x,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Relu": torch.relu,
    "Clip": _clip,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "Sigmoid": torch.sigmoid,
    "Swish": lambda x, alpha=1.0: x * torch.sigmoid(alpha * x),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha + beta).clamp(0, 1),
    "HardSwish": functional.hardswish,
    "Erf": torch.erf,
    "Gelu": lambda x, approximate=b"none": functional.gelu(x, approximate=approximate.decode()),
}
