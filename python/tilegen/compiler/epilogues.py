"""Finds the work after a convolution that a kernel's epilogue can do."""

from collections.abc import Collection
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from ..torch_convolution import Epilogue
from .activations import activation_after
from .graphs import CAST, RESHAPES, aten, constants, is_pointwise, is_tensor, is_view, same_shape, sole_user, value

SCALING = (aten.mul.Tensor, aten.div.Tensor)
SHIFTING = (aten.add.Tensor, aten.sub.Tensor)
_COMMUTING = (aten.mul.Tensor, aten.add.Tensor)
# These read their operands from memory, so Inductor cannot fuse what comes before into them.
_OPAQUE = (aten.convolution.default, aten.convolution_backward.default, aten.mm.default, aten.addmm.default)


class Step(NamedTuple):
    """Arithmetic with a number or with one value for each channel, such as a part of a batch norm."""

    op: Any
    operand: Node | float


class Tail(NamedTuple):
    """All from a convolution's sums to the node `end`."""

    end: Node
    bias: Node | None = None
    steps: tuple[Step, ...] = ()
    residual: Node | None = None
    activation: str = "none"
    negative_slope: float = 0.0
    # The last one after a linear layer, whose product is a matrix.
    reshape: Node | None = None
    # What a wgrad sums beside its result.
    bias_gradient: Node | None = None

    def epilogue(self) -> Epilogue:
        if self.bias_gradient:
            return Epilogue(bias=value(self.bias_gradient).dtype)
        scales = any(step.op in SCALING for step in self.steps)
        shifts = self.bias or any(step.op in SHIFTING for step in self.steps)
        bias = value(self.bias).dtype if self.bias and not self.steps else torch.float32 if shifts else None
        scale = torch.float32 if scales else None
        return Epilogue(scale, bias, self.residual is not None, self.activation, self.negative_slope)

    def saves_pass(self, residuals: Collection[Node | None]) -> bool:
        """Whether it does anything, and its result must be in memory, as another layer's residual must."""
        return self.epilogue() != Epilogue() and (self.end in residuals or _is_stored(self.end))


def tail_of(layer: Node, bias: Node | None, channel_axis: int) -> Tail:
    """`channel_axis` counts from the end, as broadcasting does."""
    dtype, channels = value(layer).dtype, constants([value(layer).shape[channel_axis]])
    # The tail so far, and the longest one that ended in the layer's own type.
    tail = whole = Tail(layer, bias)
    while user := sole_user(tail.end):
        if user.target is CAST and user.args[1] in (dtype, torch.float32):
            tail = tail._replace(end=user)
        elif channel_axis == -1 and user.target in RESHAPES and constants(value(user).shape[-1:]) == channels:
            tail = tail._replace(end=user, reshape=user)
        elif tail.residual or (other := _other_operand(user, tail.end, dtype)) is None:
            break
        elif _is_per_channel(other, channel_axis):
            tail = tail._replace(end=user, steps=(*tail.steps, Step(user.target, other)))
        elif channel_axis != -1 and user.target is aten.add.Tensor and _is_residual(other, layer, user):
            tail = tail._replace(end=user, residual=other)
        else:
            break
        if value(tail.end).dtype == dtype:
            whole = tail
    if activation := activation_after(tail.end, dtype):
        return tail._replace(end=activation.end, activation=activation.name, negative_slope=activation.negative_slope)
    return whole


def may_overwrite(tensor: Node, writer: Node, readers: tuple[object, ...] = ()) -> bool:
    """Whether the tensor has memory of its own that only earlier convolutions, or `readers`, read beside `writer`."""
    readers = (aten.convolution.default, *readers)
    others = (user for user in tensor.users if user is not writer)
    is_own = is_pointwise(tensor) or tensor.target in readers
    return is_own and all(user.target in readers and user < writer for user in others)


def _other_operand(user: Node, node: Node, dtype: torch.dtype) -> Any:
    """What `user` adds to the node or multiplies it by, if that keeps its shape."""
    if user.target not in SCALING + SHIFTING or user.kwargs or len(user.args) != 2:
        return None
    if not same_shape(user, node) or value(user).dtype not in (dtype, torch.float32):
        return None
    first, second = user.args
    other = second if first is node else first if user.target in _COMMUTING else None
    if is_tensor(other):
        return other if other is not node and value(other).device == value(node).device else None
    return other if isinstance(other, int | float) else None


def _is_per_channel(operand: Node | float, channel_axis: int) -> bool:
    shape = constants(value(operand).shape) if isinstance(operand, Node) else ()
    return shape is not None and all(size == 1 for axis, size in enumerate(shape, -len(shape)) if axis != channel_axis)


def _is_residual(other: Node, layer: Node, addition: Node) -> bool:
    # Where two layers' results are added, only the later one takes the other's.
    is_alike = same_shape(other, layer) and value(other).dtype == value(layer).dtype
    return is_alike and other < layer and other not in layer.args and may_overwrite(other, addition)


def _is_stored(node: Node) -> bool:
    return any(
        user.op == "output" or user.target in _OPAQUE or (is_view(user) and _is_stored(user)) for user in node.users
    )
