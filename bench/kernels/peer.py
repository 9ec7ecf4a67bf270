"""cuDNN, through PyTorch, on the user's tensors and on rearranged ones."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from layer import DTYPES, OPERANDS, Layer
from timing import Call, time_us

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "none": lambda y: y,
    "relu": torch.relu_,
    "relu6": functools.partial(F.relu6, inplace=True),
    "leaky_relu": F.leaky_relu_,
    "silu": functools.partial(F.silu, inplace=True),
    "gelu": F.gelu,
    "hard_swish": functools.partial(F.hardswish, inplace=True),
}


def can_run(layer: Layer) -> bool:
    """PyTorch has no integer convolution on the GPU, and fuses nothing into dgrad."""
    is_plain = layer.conv_kind != "dgrad" or (not layer.bias and layer.activation == "none")
    return bool(DTYPES[layer.elements[1]].is_floating_point) and is_plain


def calls(layer: Layer, channels_last: bool) -> list[Callable[[], torch.Tensor]]:
    """The layer as a PyTorch user would run it, once for each copy of its tensors."""
    dtype = DTYPES[layer.elements[1]]
    torch.backends.cudnn.allow_tf32 = layer.elements[1] == "tf32"
    rank = len(layer.size)
    bias, scale, offset = (None if vector is None else vector.to(dtype) for vector in layer.vectors())
    geometry = layer.stride, layer.pad, layer.dilation, False, (0,) * rank, layer.groups

    def normalised(x: torch.Tensor) -> torch.Tensor:
        if scale is None or offset is None:
            return x
        return torch.addcmul(offset.view(-1, *[1] * rank), x.to(dtype), scale.view(-1, *[1] * rank))

    def forward(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return ACTIVATIONS[layer.activation](torch.convolution(normalised(x), w, bias, *geometry))

    def backward(x: torch.Tensor, w: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
        is_wgrad = layer.conv_kind == "wgrad"
        wanted = not is_wgrad, is_wgrad, is_wgrad and bias is not None
        gradients = torch.ops.aten.convolution_backward(dy, normalised(x), w, (layer.k,), *geometry, wanted)
        gradient: torch.Tensor = gradients[is_wgrad]
        return gradient

    function: Callable[..., torch.Tensor] = forward if layer.conv_kind == "fprop" else backward
    tensors = [layer.tensors(role, channels_last) for role in range(2 if layer.conv_kind == "fprop" else 3)]
    return [functools.partial(function, *copy) for copy in zip(*tensors, strict=True)]


@functools.cache
def cudnn_us(layer: Layer, channels_last: bool) -> float:
    return time_us(calls(layer, channels_last))


def as_is_us(layer: Layer) -> float:
    return min(cudnn_us(layer, True), cudnn_us(layer, False))


def prepared_us(layer: Layer) -> float:
    """The best that cuDNN or cuBLAS does if rearranging the tensors costs nothing."""
    return min([as_is_us(layer), *prepared_times(layer)])


def prepared_times(layer: Layer) -> Iterator[float]:
    if layer.groups > 1:
        return
    for channels in {round_up(layer.c, 4), round_up(layer.c, 8)} - {layer.c}:
        yield cudnn_us(replace(layer, c=channels), True)
    if max(layer.stride) > 1 and max(layer.dilation) == 1:
        yield cudnn_us(space_to_depth(layer), True)
    if is_product(layer):
        yield matrix_product_us(space_to_depth(layer))


def is_product(layer: Layer) -> bool:
    """Whether the layer is a plain matrix product of rearranged tensors, as a patch embedding is."""
    has_patches = max(layer.stride) > 1 and max(layer.dilation) == 1 and max(space_to_depth(layer).taps) == 1
    is_plain = len(set(layer.elements)) == 1 and not layer.bias and layer.activation == "none"
    return has_patches and is_plain and layer.groups == 1


def round_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def space_to_depth(layer: Layer) -> Layer:
    """The same outputs at stride 1, from an input whose blocks of stride pixels have become channels."""
    taps = tuple(math.ceil(taps / stride) for taps, stride in zip(layer.taps, layer.stride, strict=True))
    size = tuple(outputs + taps - 1 for outputs, taps in zip(layer.output_size, taps, strict=True))
    channels = round_up(layer.c * math.prod(layer.stride), 8)
    return replace(layer, c=channels, size=size, taps=taps, stride=(1,) * len(size), pad=(0,) * len(size))


@functools.cache
def matrix_product_us(layer: Layer) -> float:
    """A convolution whose filter is one pixel."""
    torch.backends.cuda.matmul.allow_tf32 = layer.elements[1] == "tf32"

    def product(a: torch.Tensor, b: torch.Tensor) -> Call:
        a, b = (tensor.movedim(1, -1).flatten(0, -2) for tensor in (a, b))
        left, right = {"fprop": (a, b.T), "dgrad": (a, b), "wgrad": (a.T, b)}[layer.conv_kind]
        return lambda: left @ right

    first, second = (layer.tensors(role, True) for role in OPERANDS[layer.conv_kind][:2])
    return time_us([product(a, b) for a, b in zip(first, second, strict=True)])
