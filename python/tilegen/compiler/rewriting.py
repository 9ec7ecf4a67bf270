"""Puts the op in place of matched convolutions and all that they absorb."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from ..torch_convolution import axis_order
from .epilogues import SCALING
from .gathering import gather_parameters
from .graphs import CAST, Inserter, aten, constants, erase_unused, hints, value
from .launching import GRADIENTS_OP, OP
from .matching import Match

# Up to so many products, multiplying takes less time than starting a matrix product and then a kernel for its epilogue.
_MOST_SUMMED_PRODUCTS = 1 << 22


def is_small_sum(match: Match) -> bool:
    """Whether it is a small layer on images of one pixel, as in a squeeze-and-excite block."""
    convolution, geometry = match.convolution, match.convolution.geometry
    ones = (1,) * len(geometry.stride)
    return (
        not match.is_linear
        and all(constants(value(each).shape[2:]) == ones for each in (match.a, match.b, match.tail.end))
        and (geometry.groups, *geometry.pad_begin, *geometry.pad_end) == (1, *[0] * 2 * len(ones))
        and convolution.input.shape[0] * math.prod(convolution.filter.shape) <= _MOST_SUMMED_PRODUCTS
    )


def rewrite(graph: Graph, taken: Iterable[tuple[Match, str]], summed: Iterable[Match]) -> None:
    """Each match that is `taken` comes with its plan's key. Those that are `summed` become reductions."""
    rewriter = _Rewriter(graph)
    for match in summed:
        rewriter.sum(match)
    for match, key in taken:
        rewriter.replace(match, key)
    rewriter.finish()


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._replaced: dict[Node, Node] = {}
        self._inserter: Inserter

    def replace(self, match: Match, key: str) -> None:
        end, result = match.tail.end, match.convolution.operands[2]
        self._inserter = Inserter(match.node, value(match.a))
        with self._graph.inserting_before(end):
            vectors = self._bias_and_scale(match)
            if match.is_linear:
                x = self._call(aten.permute.default, self._unsqueezed(match.a, 0, 0), [0, 3, 1, 2])
                weight = self._unsqueezed(self._call(aten.permute.default, match.b, [1, 0]), 2, 3)
                y = self._call(OP, x, weight, *vectors, None, None, [0, 2, 3, 1], key)
                new = self._reshaped(self._call(aten.permute.default, y, [0, 2, 3, 1]), match)
            else:
                # The model may count on the strides of what it computes, but nothing counts on a gradient's.
                order = list(axis_order(len(result.shape), result.channels_last)) if match.like else _order(end)
                if bias_gradient := match.tail.bias_gradient:
                    both = self._call(GRADIENTS_OP, match.a, match.b, match.like, order, key)
                    new = self._call(operator.getitem, both, 0)
                    self._swap(bias_gradient, self._call(operator.getitem, both, 1))
                else:
                    new = self._call(OP, match.a, match.b, *vectors, match.tail.residual, match.like, order, key)
        self._swap(end, new)

    def sum(self, match: Match) -> None:
        """Inductor fuses a reduction with the casts, the bias and the activation around it."""
        end, kind, bias = match.tail.end if match.like else match.node, match.convolution.kind, match.tail.bias
        self._inserter = Inserter(match.node, value(match.a))
        with self._graph.inserting_before(end):
            a, b = (self._floats(each) for each in (match.a, match.b))
            # The products' axes are the batch, K and C.
            a, b = self._unsqueezed(a, 1 if kind == "fprop" else 2), self._unsqueezed(b, 1 if kind == "wgrad" else 0)
            axis = ("wgrad", "dgrad", "fprop").index(kind)
            sums = self._call(aten.sum.dim_IntList, self._call(aten.mul.Tensor, a, b), [axis])
            if bias:
                bias = self._unsqueezed(self._floats(bias), *[1] * (value(end).dim() - 2))
                sums = self._call(aten.add.Tensor, sums, bias)
            new = sums if value(end).dtype is torch.float32 else self._call(CAST, sums, value(end).dtype)
        self._swap(end, new)

    def finish(self) -> None:
        for end in sorted(self._replaced, reverse=True):
            erase_unused(end)
        for node in self._graph.find_nodes(op="call_function", target=aten.convolution_backward.default):
            used = {user.args[1] for user in node.users}
            node.update_arg(len(node.args) - 1, [index in used for index in range(3)])
        if not any(node.meta.get("partitioner_tag") == "is_backward" for node in self._graph.nodes):
            gather_parameters(self._graph)

    def _swap(self, old: Node, new: Node) -> None:
        old.replace_all_uses_with(new)
        self._replaced[old] = new

    def _bias_and_scale(self, match: Match) -> tuple[Node | None, Node | None]:
        tail, epilogue = match.tail, match.convolution.epilogue
        if not tail.steps:
            return tail.bias, None
        settings = {"dtype": torch.float32, "device": value(match.a).device}
        channels = match.convolution.operands[2].shape[1]
        bias = scale = None
        if epilogue.bias:
            bias = self._vector(tail.bias) if tail.bias else self._call(aten.full.default, [channels], 0, **settings)
        if epilogue.scale:
            scale = self._call(aten.full.default, [channels], 1, **settings)
        for op, operand in tail.steps:
            operand = self._vector(operand) if isinstance(operand, Node) else operand
            bias = bias and self._call(op, bias, operand)
            scale = self._call(op, scale, operand) if op in SCALING else scale
        return bias, scale

    def _vector(self, node: Node) -> Node:
        return self._floats(self._call(aten.reshape.default, node, [-1]))

    def _floats(self, node: Node) -> Node:
        return node if value(node).dtype is torch.float32 else self._call(CAST, node, torch.float32)

    def _unsqueezed(self, node: Node, *axes: int) -> Node:
        for axis in axes:
            node = self._call(aten.unsqueeze.default, node, axis)
        return node

    def _reshaped(self, node: Node, match: Match) -> Node:
        """In the shape of the tail's end, which is that of the last reshape on the way there."""
        last = match.tail.reshape
        return self._call(aten.reshape.default, node, last.args[1] if last else [-1, value(node).shape[-1]])

    def _call(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        return self._inserter(op, *map_arg(args, lambda node: self._replaced.get(node, node)), **kwargs)


def _order(node: Node) -> list[int]:
    """The axes of a node's result, from the outermost in memory."""
    shape, strides = hints(value(node).shape), hints(value(node).stride())
    return sorted(range(len(shape)), key=lambda axis: (-strides[axis], -shape[axis]))
