"""The ops that stand for a kernel in a graph, and what the compiled code calls for them."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import torch_stock
from ..torch_convolution import Convolution, Ints, rounds_to_tf32
from ..torch_plans import Plan, plan_for
from .building import digest

# Graphs and Inductor's cached code name a plan by its key.
_plans: dict[str, Plan] = {}


def register(plan: Plan) -> str:
    key = digest(plan.convolution, plan.kernel.name, plan.gpu)
    _plans.setdefault(key, plan)
    return key


def convolution_of(key: str) -> Convolution:
    return _plans[key].convolution


def launch(key: str, a: Tensor, b: Tensor, bias: Tensor | None, scale: Tensor | None, out: Tensor) -> None:
    """The operands must lie as the key's convolution says, but may have other sizes."""
    convolution, plan = _resized(key, a.shape, b.shape, out.shape)
    # Dynamo does not compile again when cuDNN's precision is changed.
    if plan and (not convolution.tf32 or rounds_to_tf32(a.dtype, (), 1, plan.gpu)):
        plan.launch(a, b, out, bias, scale)
    else:
        torch_stock.fused(convolution, a, b, out, bias, scale)


@functools.lru_cache(maxsize=1 << 16)
def _resized(key: str, *shapes: Ints) -> tuple[Convolution, Plan | None]:
    first = _plans[key]
    convolution = first.convolution.resized(shapes)
    plan = plan_for(first.registry, convolution, first.gpu)
    return convolution, plan if isinstance(plan, Plan) else None


def _result_shape(key: str, a: Sequence[int], like: Sequence[int] | None) -> Sequence[int]:
    if like is not None:
        return like
    convolution = convolution_of(key)
    geometry, weight = convolution.geometry, convolution.filter.shape
    if convolution.kind == "fprop":
        return geometry.output_shape(a, weight)
    least = geometry.input_shape(convolution.output.shape, weight, [0] * len(geometry.stride))
    return geometry.input_shape(a, weight, [x - y for x, y in zip(convolution.input.shape, least, strict=True)][2:])


def _empty_result(a: Tensor, like: Tensor | None, order: list[int], key: str) -> Tensor:
    shape = _result_shape(key, a.shape, None if like is None else like.shape)
    return torch.empty_permuted(shape, order, dtype=convolution_of(key).operands[2].dtype, device=a.device)


@torch.library.custom_op("tilegen::fused_convolution", mutates_args=())
def fused_convolution(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    scale: Tensor | None,
    residual: Tensor | None,
    like: Tensor | None,
    order: list[int],
    key: str,
) -> Tensor:
    """A gradient has the shape of `like`. To the graph, the result's axes lie in `order`, whatever the kernel's is.

    Inductor does not call this, but lowers it to `launch`.
    """
    result = _empty_result(a, like, order, key)
    first, second, third = convolution_of(key).resized([a.shape, b.shape, result.shape]).operands
    out = third.empty(a.device) if residual is None else third.empty(a.device).copy_(residual)
    bias, scale = (each if each is None else each.contiguous() for each in (bias, scale))
    launch(key, first.arrange(a), second.arrange(b), bias, scale, out)
    return result.copy_(out)


fused_convolution.register_fake(lambda a, *others: _empty_result(a, *others[-3:]))
OP = torch.ops.tilegen.fused_convolution.default


def _empty_bias(weight: Tensor, key: str) -> Tensor:
    return weight.new_empty(weight.shape[0], dtype=convolution_of(key).epilogue.bias)


@torch.library.custom_op("tilegen::parameter_gradients", mutates_args=())
def parameter_gradients(dy: Tensor, x: Tensor, weight: Tensor, order: list[int], key: str) -> tuple[Tensor, Tensor]:
    """A wgrad that gives the bias's gradient too."""
    bias = _empty_bias(weight, key)
    return OP(dy, x, bias, None, None, weight, order, key), bias


parameter_gradients.register_fake(
    lambda dy, x, weight, order, key: (_empty_result(dy, weight, order, key), _empty_bias(weight, key))
)
GRADIENTS_OP = torch.ops.tilegen.parameter_gradients.default
