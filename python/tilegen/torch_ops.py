"""The convolution as a custom op with autograd. What the library has no kernel for, PyTorch computes."""

from typing import Any

import torch
from torch import Tensor

from .torch_eager import gradients, in_layout
from .torch_layouts import Geometry, Layout, result_layout
from .torch_plans import plans_for
from .torch_stock import stock_forward


def _layout(conv_kind: str, x: Tensor, weight: Tensor, geometry: Geometry) -> Layout:
    """A compiled graph counts on an op's results having the strides that its fake gave."""
    return result_layout(conv_kind, Layout(x.shape, x.stride()), Layout(weight.shape, weight.stride()), geometry)


def _geometry(stride: list[int], padding: list[int], dilation: list[int]) -> Geometry:
    return tuple(stride), tuple(padding), tuple(dilation)


@torch.library.custom_op(f"{__package__}::convolution", mutates_args=())
def convolution_op(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    always: bool = True,
) -> Tensor:
    geometry = _geometry(stride, padding, dilation)
    if (plans := plans_for(x, weight, bias, geometry, always)) and plans.fprop:
        return plans.fprop.launch(x, weight, bias)
    # The kernels read a bias of any type, so autocast has left it alone.
    bias = None if bias is None else bias.to(x.dtype)
    return in_layout(stock_forward(x, weight, bias, geometry), _layout("fprop", x, weight, geometry))


@convolution_op.register_fake
def _(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    always: bool = True,
) -> Tensor:
    return x.new_empty_strided(*_layout("fprop", x, weight, _geometry(stride, padding, dilation)))


def _gradient_layouts(x: Tensor, weight: Tensor, geometry: Geometry) -> list[Layout]:
    return [*(_layout(kind, x, weight, geometry) for kind in ("dgrad", "wgrad")), Layout((weight.shape[0],), (1,))]


@torch.library.custom_op(f"{__package__}::convolution_backward", mutates_args=())
def convolution_backward_op(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    always: bool,
    wanted: list[bool],
) -> list[Tensor]:
    """The wanted ones among the gradients of the input, the weight and the bias."""
    geometry = _geometry(stride, padding, dilation)
    plans = plans_for(x, weight, None, geometry, always)
    if plans and (dy.shape, dy.dtype, dy.device) != (plans.y.shape, x.dtype, x.device):
        plans = None
    pairs = zip(gradients(dy, x, weight, geometry, plans, wanted), _gradient_layouts(x, weight, geometry), strict=True)
    return [in_layout(gradient, layout) for gradient, layout in pairs if gradient is not None]


@convolution_backward_op.register_fake
def _(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    always: bool,
    wanted: list[bool],
) -> list[Tensor]:
    layouts = _gradient_layouts(x, weight, _geometry(stride, padding, dilation))
    return [dy.new_empty_strided(*layout) for layout, want in zip(layouts, wanted, strict=True) if want]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.settings = inputs[3:]


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    wanted = list(ctx.needs_input_grad[:3])
    found = iter(convolution_backward_op(dy, *ctx.saved_tensors, *ctx.settings, wanted))
    return *(next(found) if want else None for want in wanted), None, None, None, None


convolution_op.register_autograd(_differentiate, setup_context=_save)
