"""Makes a PyTorch model's convolutions with few channels run on the library's kernels."""

import dataclasses
import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import torch_device
from .reports import Entry, Report, warn_once
from .torch_attachment import STATE, attach
from .torch_convolution import ELEMENTS, Geometry, Ints, describe, packed_strides
from .torch_eager import differentiable_convolution, is_transformed
from .torch_ops import convolution_op
from .torch_passes import Facts, Passes, Settings, forward_pass, library, passes_for
from .torch_plans import kernel_for
from .torch_thresholds import NO_THRESHOLDS, LeastInputs, least_inputs

_STOCK = {nn.Conv1d: torch.conv1d, nn.Conv2d: torch.conv2d, nn.Conv3d: torch.conv3d}
_LAYERS = (*_STOCK, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
# Those that are asked about for a model that is not yet on a GPU.
_ARCHITECTURES = (70, 75, 80, 86, 89, 90, 100, 103, 110, 120, 121)
_PLAIN = (Tensor, nn.Parameter)
_is_compiling, _is_autocast = torch.compiler.is_dynamo_compiling, torch.is_autocast_enabled


@dataclasses.dataclass(slots=True)
class _State:
    always: bool
    least_inputs: LeastInputs
    # The last kind of input for which the library had no kernel, or a slower one.
    refused: object = None
    # Those of the last call that asked for a kernel.
    passes: Passes | None = None


def replace_convolutions(model: nn.Module, max_channels: int = 8, always: bool = False) -> list[str]:
    """Changes, in place, each zero-padded layer whose groups have at most `max_channels` input or output channels.

    The layers keep their class, parameters, hooks and state-dict keys. Returns their names. Unless `always`, PyTorch
    still computes a call that is too small to gain, and one for which its own kernel proves the faster.
    """
    replaced = {name: layer for name, layer in _convolutions(model) if not _refusal(layer, max_channels)}
    for layer in replaced.values():
        attach(layer, _forward, _State(always, NO_THRESHOLDS if always else least_inputs(layer)))
    if not torch_device.is_present():
        warn_once("there is no NVIDIA GPU")
    elif not any(_any_kernel(layer)[0] for layer in replaced.values()):
        warn_once("the library has no kernel for any layer of the model; `torch_layers.report(model)` says why")
    return list(replaced)


def report(model: nn.Module) -> Report:
    """Each convolution with its kernel or the reason why it has none: for its last call, or else for any."""
    entries = Report()
    for name, layer in _convolutions(model):
        kind, state = "dgrad" if layer.transposed else "fprop", vars(layer).get(STATE)
        outcomes: dict[str, tuple[str | None, str]]
        if not state:
            outcomes = {
                kind: (None, _refusal(layer, layer.in_channels) or "it has too many channels, or was not replaced")
            }
        else:
            outcomes = state.passes.outcomes if state.passes else {kind: _any_kernel(layer)}
        shape = describe(_weight_shape(layer), layer.stride, layer.groups)
        entries += (Entry(name, kind, shape, *outcome) for kind, outcome in outcomes.items())
    return entries


def _convolutions(model: nn.Module) -> list[tuple[str, Any]]:
    return [(name, layer) for name, layer in model.named_modules() if isinstance(layer, _LAYERS)]


def _refusal(layer: Any, max_channels: int) -> str | None:
    if type(layer) not in _LAYERS or ("forward" in vars(layer) and STATE not in vars(layer)):
        return "it is a subclass, or has a `forward` of its own"
    if layer.padding_mode != "zeros":
        return f"its padding is {layer.padding_mode}"
    return (
        "it has too many channels" if min(layer.in_channels, layer.out_channels) > max_channels * layer.groups else None
    )


def _forward(layer: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    # The way to PyTorch's convolution must be as short as in its own layer, so it pays for its tests by going round
    # Module.__getattr__.
    try:
        weight, bias = layer._parameters["weight"], layer._parameters["bias"]
    except KeyError:
        weight, bias = layer.weight, layer.bias
    if type(input) is not Tensor or weight is None or layer.padding_mode != "zeros" or args or kwargs:
        return type(layer).forward(layer, input, *args, **kwargs)
    y, state = None, layer._tilegen
    if _is_compiling():
        y = _traced(layer, input, weight, bias)
    elif torch_device.index_of(input) is not None:
        # torch.jit.trace would warn of `numel`.
        elements, casts, least = input.nbytes // input.itemsize, _is_autocast(torch_device.TYPE), state.least_inputs
        trains = torch.is_grad_enabled() and (
            weight.requires_grad or input.requires_grad or (bias is not None and bias.requires_grad)
        )
        if elements >= (least.training if trains else least.autocast if casts else 0):
            kind = elements, input.stride(), input.dtype, weight.stride(), casts
            if kind != state.refused:
                y = _eager(layer, input, weight, bias, trains, kind)
    if y is not None:
        return y
    if stock := _STOCK.get(type(layer)):
        return stock(input, weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups)
    return type(layer).forward(layer, input)


def _eager(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None, trains: bool, kind: object) -> Tensor | None:
    if type(weight) not in _PLAIN or (bias is not None and type(bias) not in _PLAIN) or is_transformed():
        return None
    state, (x, weight) = layer._tilegen, _autocast(x, weight)
    passes = state.passes = (
        passes_for(x, weight, bias, settings, state.always) if (settings := _settings(layer)) else None
    )
    if passes and (plan := passes.forward):
        return differentiable_convolution(x, weight, bias, passes) if trains else plan.compute(x, weight, bias)
    state.refused = kind
    return None


def _traced(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    state, trains = layer._tilegen, torch.is_grad_enabled() and (weight.requires_grad or x.requires_grad)
    least = state.least_inputs.compiled_training if trains else state.least_inputs.compiled
    # A plain comparison would be a guard, which breaks the bounds that the user gave a dynamic size.
    if _is_exporting() or not statically_known_true(x.numel() >= int(least)):
        return None
    gpu, settings = torch_device.index_of(x), _settings(layer)
    if gpu is None or x.dim() != weight.dim() or layer.transposed or not settings:
        return None
    (stride, padding, pad_end, dilation, groups), (x, weight) = settings[0], _autocast(x, weight)
    if padding != pad_end or not _has_kernel(tuple(weight.shape), weight.dtype, stride, padding, dilation, groups, gpu):
        return None
    return convolution_op(x, weight, bias, stride, padding, dilation, state.always, groups)


@torch.compiler.assume_constant_result
def _is_exporting() -> bool:
    # Where Dynamo traces the call itself, PyTorch 2.11 says yes to any compilation.
    return bool(torch.compiler.is_exporting())


def _settings(layer: Any) -> Settings | None:
    """None if someone has put a number or a list in place of one of the layer's tuples."""
    begin = end = layer.padding
    if isinstance(begin, str):
        begin, end = (tuple(layer._reversed_padding_repeated_twice[side::2][::-1]) for side in (0, 1))
    stride, dilation, extra = layer.stride, layer.dilation, layer.output_padding
    if type(stride) is type(begin) is type(dilation) is type(extra) is tuple:
        return (stride, begin, end, dilation, layer.groups), extra if layer.transposed else None
    return None


def _autocast(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    if _is_autocast(torch_device.TYPE) and x.dtype in ELEMENTS and weight.dtype in ELEMENTS:
        dtype = torch.get_autocast_dtype(torch_device.TYPE)
        return x.to(dtype=dtype), weight.to(dtype=dtype)
    return x, weight


def _weight_shape(layer: Any) -> Ints:
    first, second = (layer.in_channels, layer.out_channels)[:: 1 if layer.transposed else -1]
    return first, second // layer.groups, *layer.kernel_size


def _any_kernel(layer: Any) -> tuple[str | None, str]:
    """A forward kernel for the layer in any type, since it may yet be cast or moved, and a note."""
    if not (settings := _settings(layer)):
        return None, "its stride, padding or dilation is not a tuple"
    gpu = next((torch_device.index_of(parameter) for parameter in layer.parameters()), None)
    return _probe(_weight_shape(layer), tuple(ELEMENTS), settings, gpu)


@torch.compiler.assume_constant_result
def _has_kernel(
    weight: Ints, dtype: torch.dtype, stride: Ints, padding: Ints, dilation: Ints, groups: int, gpu: int
) -> bool:
    settings = (stride, padding, padding, dilation, groups), None
    return dtype in ELEMENTS and _probe(weight, (dtype,), settings, gpu)[0] is not None


def _probe(
    weight: Ints, dtypes: tuple[torch.dtype, ...], settings: Settings, gpu: int | None
) -> tuple[str | None, str]:
    """Asks the library about inputs whose size and layout are not yet known. With no GPU given, it starts none."""
    geometry, is_plain = Geometry(*settings[0]), settings[1] is None
    sizes = (
        2 * (taps * gap + pad) for taps, gap, pad in zip(weight[2:], geometry.dilation, geometry.pad_end, strict=True)
    )
    shape, reasons = (2, weight[1] * geometry.groups if is_plain else weight[0], *sizes), []
    architectures = _ARCHITECTURES if gpu is None else [torch_device.architecture(gpu)]
    for dtype, channels_last, architecture in itertools.product(dtypes, (True, False), architectures):
        x_facts, weight_facts = (Facts(each, packed_strides(each, channels_last), dtype) for each in (shape, weight))
        found = kernel_for(library(), forward_pass(x_facts, weight_facts, settings, gpu), architecture)
        if not isinstance(found, str):
            return found[0].name, f"for {ELEMENTS[dtype]}; no call has asked for a kernel yet"
        reasons.append(found)
    return None, reasons[0]
