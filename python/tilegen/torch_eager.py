"""The convolution and its gradients in eager mode, where dispatching a custom op would outlast a small kernel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .torch_layouts import Geometry, Layout
from .torch_plans import Plans
from .torch_stock import Gradients, stock_backward


def is_transformed() -> bool:
    """Whether a transform, tracer or dispatch mode is at work that must see PyTorch's own op."""
    return (  # type: ignore[no-any-return]
        torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch.autograd.forward_ad._current_level >= 0
    )


def in_layout(tensor: Tensor, layout: Layout) -> Tensor:
    strides = tensor.stride()
    if strides == layout.strides:
        return tensor
    if all(size == 1 or actual == wanted for size, wanted, actual in zip(*layout, strides, strict=True)):
        return tensor.as_strided(*layout)
    return tensor.new_empty_strided(*layout).copy_(tensor)


def gradients(
    dy: Tensor, x: Tensor, weight: Tensor, geometry: Geometry, plans: Plans | None, wanted: Sequence[bool]
) -> Gradients:
    """Those of the input, the weight and the bias. What `plans` has no kernel for, PyTorch computes."""
    wants_dx, wants_dw, wants_db = wanted[:3]
    dx = dw = db = None
    if plans:
        dy = in_layout(dy, plans.y)
        if wants_dx and (plan := plans.dgrad):
            dx, wants_dx = plan.launch(dy, weight, None), False
        if wants_dw and (plan := plans.wgrad_with_bias if wants_db else plans.wgrad):
            db = dy.new_empty(plans.weight.shape[0]) if wants_db else None
            dw, wants_dw, wants_db = plan.launch(dy, x, db), False, False
    if not (wants_dx or wants_dw or wants_db):
        return dx, dw, db
    missing = wants_dx, wants_dw, wants_db
    stock = stock_backward(dy, x, weight, geometry, missing)
    dx, dw, db = (theirs if miss else own for own, theirs, miss in zip((dx, dw, db), stock, missing, strict=True))
    return dx, dw, db


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, plans: Plans) -> Tensor:
        assert plans.fprop
        ctx.save_for_backward(x, weight)
        ctx.plans = plans
        return plans.fprop.launch(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), plans = ctx.saved_tensors, ctx.plans
        geometry = plans.geometry
        # With gradients on, this is itself being differentiated, which only PyTorch's op can be.
        if torch.is_grad_enabled() or type(dy) is not Tensor or is_transformed() or not torch._C._has_storage(dy):
            plans = None
        else:
            # A saved-tensor hook may hand back other strides.
            x, weight = in_layout(x, plans.x), in_layout(weight, plans.weight)
        return *gradients(dy, x, weight, geometry, plans, ctx.needs_input_grad), None


# Function.apply is Python that serves torch.func, around this.
differentiable_convolution = super(torch.autograd.Function, _Convolution).apply
