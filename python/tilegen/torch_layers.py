"""Makes a PyTorch model's convolutions with few input channels run on the library's kernels."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from .torch_eager import differentiable_convolution, is_transformed
from .torch_layouts import Geometry, Ints
from .torch_ops import convolution_op
from .torch_plans import ELEMENTS, has_kernel, plans_for
from .torch_thresholds import NO_THRESHOLDS, LeastInputs, least_inputs

_PLAIN = (Tensor, nn.Parameter)
_is_compiling, _is_autocast = torch.compiler.is_dynamo_compiling, torch.is_autocast_enabled


class _Layer:
    stride: Ints
    padding: str | Ints
    dilation: Ints
    groups: int
    padding_mode: str
    _parameters: dict[str, Tensor | None]
    _reversed_padding_repeated_twice: list[int]
    _stock: Callable[..., Tensor]
    always: bool
    least_inputs: LeastInputs
    # The last kind of input for which the library had no kernel, or a slower one.
    _refused: object = None

    def forward(self, input: Tensor) -> Tensor:
        # The way to PyTorch's convolution must be as short as in its own layer, so it has no call into Python, and it
        # pays for its tests by going round Module.__getattr__.
        try:
            weight, bias = self._parameters["weight"], self._parameters["bias"]
        except KeyError:
            weight, bias = self.weight, self.bias  # type: ignore[attr-defined]
        if type(input) is not Tensor or weight is None or self.padding_mode != "zeros" or self.groups != 1:
            return super().forward(input)  # type: ignore[misc, no-any-return]
        y = None
        if _is_compiling():
            y = self._traced(input, weight, bias)
        elif input.is_cuda:
            # torch.jit.trace would warn of `numel`.
            elements, casts = input.nbytes // input.itemsize, _is_autocast()
            trains = torch.is_grad_enabled() and (
                weight.requires_grad or input.requires_grad or (bias is not None and bias.requires_grad)
            )
            if elements >= (self.least_inputs.training if trains else self.least_inputs.autocast if casts else 0):
                kind = elements, input.stride(), input.dtype, weight.stride(), casts
                if kind != self._refused:
                    y = self._eager(input, weight, bias, trains, kind)
        return self._stock(input, weight, bias, self.stride, self.padding, self.dilation) if y is None else y

    def __prepare_scriptable__(self) -> object:
        """Gives torch.jit.script PyTorch's own layer."""
        stock = copy.copy(self)
        stock.__class__ = type(self).__bases__[1]
        return stock

    def _eager(self, x: Tensor, weight: Tensor, bias: Tensor | None, trains: bool, kind: object) -> Tensor | None:
        if type(weight) not in _PLAIN or is_transformed():
            return None
        x, weight = _autocast(x, weight)
        plans = plans_for(x, weight, bias, geometry, self.always) if (geometry := self._geometry()) else None
        if plans and plans.fprop:
            return differentiable_convolution(x, weight, bias, plans) if trains else plans.fprop.launch(x, weight, bias)
        vars(self)["_refused"] = kind
        return None

    def _traced(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
        trains = torch.is_grad_enabled() and (weight.requires_grad or x.requires_grad)
        least = self.least_inputs.compiled_training if trains else self.least_inputs.compiled
        # The size comes first, since whatever is read here is checked again on every compiled call.
        if not (x.numel() >= least and x.is_cuda and x.dim() == weight.dim() and (geometry := self._geometry())):
            return None
        x, weight = _autocast(x, weight)
        # Branching makes a constant of what may be a symbol.
        channels_last = False if x.is_contiguous() else True  # noqa: SIM211
        if not has_kernel(weight.shape, weight.stride(), weight.dtype, weight.get_device(), channels_last, geometry):
            return None
        return convolution_op(x, weight, bias, *map(list, geometry), self.always)  # type: ignore[no-any-return]

    def _geometry(self) -> Geometry | None:
        """None if someone has put a number or a list in place of one of the layer's tuples."""
        padding = self.padding
        if isinstance(padding, str):
            padding = tuple(self._reversed_padding_repeated_twice[::-2])
        geometry = self.stride, padding, self.dilation
        return geometry if type(self.stride) is type(padding) is type(self.dilation) is tuple else None


def _autocast(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    if _is_autocast() and x.dtype in ELEMENTS and weight.dtype in ELEMENTS:
        dtype = torch.get_autocast_dtype("cuda")
        return x.to(dtype=dtype), weight.to(dtype=dtype)
    return x, weight


class Conv1d(_Layer, nn.Conv1d):
    """What `replace_convolutions` makes of an `nn.Conv1d`."""

    _stock = staticmethod(torch.conv1d)


class Conv2d(_Layer, nn.Conv2d):
    """What `replace_convolutions` makes of an `nn.Conv2d`."""

    _stock = staticmethod(torch.conv2d)


class Conv3d(_Layer, nn.Conv3d):
    """What `replace_convolutions` makes of an `nn.Conv3d`."""

    _stock = staticmethod(torch.conv3d)


_REPLACEMENTS: dict[type, type] = {nn.Conv1d: Conv1d, nn.Conv2d: Conv2d, nn.Conv3d: Conv3d}


def replace_convolutions(model: nn.Module, max_channels: int = 8, always: bool = False) -> list[str]:
    """Changes, in place, each layer with one group, even zero padding and at most `max_channels` input channels.

    The layers keep their parameters, hooks and state-dict keys. Returns their names. Unless `always`, PyTorch still
    computes a call that is too small to gain, and one for which its own kernel proves the faster.
    """
    replaced = []
    for name, layer in model.named_modules():
        if not isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d) or type(layer) not in _REPLACEMENTS:
            continue
        # Each axis's begin and end; they differ for padding="same" around an even filter.
        paddings = layer._reversed_padding_repeated_twice
        is_plain = layer.groups == 1 and layer.padding_mode == "zeros" and paddings[::2] == paddings[1::2]
        if is_plain and layer.in_channels <= max_channels:
            layer.__class__ = _REPLACEMENTS[type(layer)]
            vars(layer).update(always=always, least_inputs=NO_THRESHOLDS if always else least_inputs(layer))
            replaced.append(name)
    return replaced
