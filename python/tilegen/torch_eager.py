"""The convolution and its gradients in eager mode, where dispatching a custom op would outlast a small kernel."""

from typing import Any

import torch
from torch import Tensor

from .torch_passes import Passes, gradients


def is_transformed() -> bool:
    """Whether a transform, tracer or dispatch mode is at work that must see PyTorch's own op."""
    return (
        torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch.autograd.forward_ad._current_level >= 0
    )


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, passes: Passes) -> Tensor:
        assert passes.forward
        ctx.save_for_backward(x, weight)
        ctx.passes = passes
        return passes.forward.compute(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), passes = ctx.saved_tensors, ctx.passes
        # With gradients on, this is itself being differentiated, which only PyTorch's op can be.
        is_plain = not torch.is_grad_enabled() and type(dy) is Tensor and torch._C._has_storage(dy)
        usable = passes if is_plain and not is_transformed() else None
        return *gradients(dy, x, weight, passes.convolution, usable, ctx.needs_input_grad), None


# Function.apply is Python that serves torch.func, around this.
differentiable_convolution = super(torch.autograd.Function, _Convolution).apply
