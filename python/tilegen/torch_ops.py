"""The convolution as a custom op with autograd. What the library has no kernel for, PyTorch computes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .torch_convolution import Convolution
from .torch_passes import Facts, Settings, forward_pass, gradient_operands, gradients, passes_for

_NAME = f"{__package__}::convolution"
torch.library.define(
    _NAME,
    "(Tensor x, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation,"
    " bool always=True, int groups=1) -> Tensor",
)
convolution_op = getattr(torch.ops, str(__package__)).convolution.default


# A custom op has no forward-mode rule, and its tangent would be zero. So the public one is only this choice, which
# is made below any compiler, when the transforms are really at work.
@torch.library.impl(_NAME, ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"))
def _(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    always: bool = True,
    groups: int = 1,
) -> Tensor:
    if _is_transformed(x, weight, bias):
        return _stock(x, weight, bias, stride, padding, dilation, groups)
    return _forward(x, weight, bias, [*stride, *padding, *dilation, groups], always)


def _is_transformed(*tensors: Tensor | None) -> bool:
    if torch._C._are_functorch_transforms_active():
        return True
    duals = (torch.autograd.forward_ad.unpack_dual(each, level=0) for each in tensors if each is not None)
    return not torch.is_inference_mode_enabled() and any(dual.tangent is not None for dual in duals)


def _stock(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    stride, padding, dilation, groups = settings
    # The kernels read a bias of any type, so autocast has left it alone.
    bias = None if bias is None else bias.to(x.dtype)
    return torch.convolution(x, weight, bias, stride, padding, dilation, False, [0] * len(stride), groups)


def _settings(numbers: Sequence[int]) -> Settings:
    """From the strides, paddings and dilations, and last the groups."""
    rank = len(numbers) // 3
    stride, padding, dilation = (tuple(numbers[start : start + rank]) for start in (0, rank, 2 * rank))
    return (stride, padding, padding, dilation, numbers[-1]), None


def _described(x: Tensor, weight: Tensor, numbers: Sequence[int]) -> Convolution:
    """A compiled graph counts on an op's results having the strides that this gave its fake."""
    x_facts, weight_facts = (Facts(each.shape, each.stride(), each.dtype) for each in (x, weight))
    return forward_pass(x_facts, weight_facts, _settings(numbers), None)


@torch.library.custom_op(f"{_NAME}_forward", mutates_args=())
def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, numbers: list[int], always: bool) -> Tensor:
    settings = _settings(numbers)
    if (passes := passes_for(x, weight, bias, settings, always)) and passes.forward:
        return passes.forward.compute(x, weight, bias)
    stride, padding, _, dilation, groups = settings[0]
    y = _stock(x, weight, bias, stride, padding, dilation, groups)
    return _described(x, weight, numbers).output.arrange(y)


@_forward.register_fake
def _(x: Tensor, weight: Tensor, bias: Tensor | None, numbers: list[int], always: bool) -> Tensor:
    return _described(x, weight, numbers).output.empty(x.device)


@torch.library.custom_op(f"{_NAME}_backward", mutates_args=())
def _backward(
    dy: Tensor, x: Tensor, weight: Tensor, numbers: list[int], always: bool, wanted: list[bool]
) -> list[Tensor]:
    """The wanted ones among the gradients of the input, the weight and the bias."""
    passes = passes_for(x, weight, None, _settings(numbers), always)
    forward = passes.convolution if passes else _described(x, weight, numbers)
    if (dy.shape, dy.dtype, dy.device) != (forward.output.shape, x.dtype, x.device):
        passes = None
    operands = passes.gradient_operands if passes else gradient_operands(forward)
    pairs = zip(gradients(dy, x, weight, forward, passes, wanted), operands, strict=True)
    return [operand.arrange(each) if operand else each for each, operand in pairs if each is not None]


@_backward.register_fake
def _(dy: Tensor, x: Tensor, weight: Tensor, numbers: list[int], always: bool, wanted: list[bool]) -> list[Tensor]:
    pairs = zip(gradient_operands(_described(x, weight, numbers)), wanted, strict=True)
    return [operand.empty(x.device) if operand else dy.new_empty(dy.shape[1]) for operand, want in pairs if want]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.settings = inputs[3:]


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    (x, weight), (numbers, always), wanted = ctx.saved_tensors, ctx.settings, list(ctx.needs_input_grad[:3])
    # With gradients on, this is itself being differentiated, which only PyTorch's op can be.
    if torch.is_grad_enabled() or not torch._C._has_storage(dy) or _is_transformed(dy):
        return *gradients(dy, x, weight, _described(x, weight, numbers), None, wanted), None, None
    found = iter(_backward(dy, x, weight, numbers, always, wanted))
    return *(next(found) if want else None for want in wanted), None, None


_forward.register_autograd(_differentiate, setup_context=_save)
