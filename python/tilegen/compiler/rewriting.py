"""Puts the op in place of matched convolutions and all that they absorb."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from ..torch_convolution import axis_order
from .epilogues import SCALING
from .graphs import CAST, aten, constants, erase_unused, hints, is_pointwise, is_tensor, is_view, value
from .launching import OP
from .matching import Match

# What says where a node came from and, to the partitioner, whether it is saved or computed again.
_INHERITED = ("nn_module_stack", "stack_trace", "seq_nr", "partitioner_tag", "recompute", "ac_graph_id", "custom")


def rewrite(graph: Graph, taken: Iterable[tuple[Match, str]]) -> None:
    """Each match comes with its plan's key."""
    rewriter = _Rewriter(graph)
    for match, key in taken:
        rewriter.replace(match, key)
    rewriter.finish()


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._replaced: dict[Node, Node] = {}
        self._vectors: list[Node] = []
        self._match: Match

    def replace(self, match: Match, key: str) -> None:
        end, result = match.tail.end, match.convolution.operands[2]
        self._match = match
        with self._graph.inserting_before(end):
            vectors = self._bias_and_scale(match)
            self._vectors += filter(None, vectors)
            if match.is_linear:
                x = self._call(aten.permute.default, self._unsqueezed(match.a, 0, 0), [0, 3, 1, 2])
                weight = self._unsqueezed(self._call(aten.permute.default, match.b, [1, 0]), 2, 3)
                y = self._call(OP, x, weight, *vectors, None, None, [0, 2, 3, 1], key)
                new = self._reshaped(self._call(aten.permute.default, y, [0, 2, 3, 1]), match)
            else:
                # The model may count on the strides of what it computes, but nothing counts on a gradient's.
                order = list(axis_order(len(result.shape), result.channels_last)) if match.like else _order(end)
                new = self._call(OP, match.a, match.b, *vectors, match.tail.residual, match.like, order, key)
        end.replace_all_uses_with(new)
        self._replaced[end] = new

    def finish(self) -> None:
        for end in reversed(self._replaced):
            erase_unused(end)
        for node in self._graph.find_nodes(op="call_function", target=aten.convolution_backward.default):
            used = {user.args[1] for user in node.users}
            node.update_arg(len(node.args) - 1, [index in used for index in range(3)])
        if not any(node.meta.get("partitioner_tag") == "is_backward" for node in self._graph.nodes):
            self._gather_vectors()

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
        flat = self._call(aten.reshape.default, node, [-1])
        return flat if value(flat).dtype is torch.float32 else self._call(CAST, flat, torch.float32)

    def _gather_vectors(self) -> None:
        """Computes all scales and biases first, as one foreach op. Inductor would launch a kernel for each layer."""
        early: dict[Node, None] = {}
        for node in self._graph.nodes:
            if _is_light_vector(node) and set(node.all_input_nodes) <= early.keys():
                early[node] = None
        vectors = [node for node in dict.fromkeys(self._vectors) if node in early and is_pointwise(node)]
        if len(vectors) < 2:
            return
        first = next(node for node in self._graph.nodes if node.op != "placeholder" and node not in early)
        for node in early:
            if node > first:
                first.prepend(node)
        with self._graph.inserting_before(first):
            together = self._call(aten._foreach_mul.Scalar, vectors, 1)
            for index, vector in enumerate(vectors):
                vector.replace_all_uses_with(
                    self._call(operator.getitem, together, index), lambda user: user.target is OP
                )

    def _unsqueezed(self, node: Node, *axes: int) -> Node:
        for axis in axes:
            node = self._call(aten.unsqueeze.default, node, axis)
        return node

    def _reshaped(self, node: Node, match: Match) -> Node:
        """In the shape of the tail's end, which is that of the last reshape on the way there."""
        last = match.tail.reshape
        return self._call(aten.reshape.default, node, last.args[1] if last else [-1, value(node).shape[-1]])

    def _call(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        args = map_arg(args, lambda node: self._replaced.get(node, node))
        node = self._graph.call_function(op, args, kwargs)
        node.meta.update({key: each for key, each in self._match.node.meta.items() if key in _INHERITED})
        with value(self._match.a).fake_mode:
            node.meta["val"] = op(*map_arg(args, value), **kwargs)
        return node


def _is_light_vector(node: Node) -> bool:
    """Whether the node is a vector that is given, or that fuses into the kernel that reads it."""
    shape = constants(value(node).shape) if is_tensor(node) else None
    is_given = node.op in ("placeholder", "get_attr") or node.target is aten.full.default
    return (
        shape is not None and sum(size > 1 for size in shape) <= 1 and (is_given or is_pointwise(node) or is_view(node))
    )


def _order(node: Node) -> list[int]:
    """The axes of a node's result, from the outermost in memory."""
    shape, strides = hints(value(node).shape), hints(value(node).stride())
    return sorted(range(len(shape)), key=lambda axis: (-strides[axis], -shape[axis]))
