"""Questions about the nodes of a graph of ATen ops, none of which adds a guard on a dynamic size, and edits."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node, map_arg

from ..torch_convolution import Ints

aten, prims = torch.ops.aten, torch.ops.prims

CAST = prims.convert_element_type.default
RESHAPES = (aten.view.default, aten.reshape.default, aten._unsafe_view.default)
# What says where a node came from and, to the partitioner, whether it is saved or computed again.
_INHERITED = ("nn_module_stack", "stack_trace", "seq_nr", "partitioner_tag", "recompute", "ac_graph_id", "custom")


def value(node: Node) -> torch.Tensor:
    """The fake tensor that stands for a node's result."""
    return node.meta["val"]


def is_tensor(argument: object) -> bool:
    return isinstance(argument, Node) and isinstance(argument.meta.get("val"), torch.Tensor)


def hints(sizes: Iterable[Any]) -> Ints:
    """Sizes as they were in the call that is being compiled. One that depends on data counts as 0."""
    return tuple(int(size.node.hint or 0) if isinstance(size, torch.SymInt) else size for size in sizes)


def constants(sizes: Iterable[Any]) -> Ints | None:
    """None if any may change from call to call."""
    found = [size.node.maybe_as_int() if isinstance(size, torch.SymInt) else size for size in sizes]
    return tuple(found) if all(isinstance(size, int) for size in found) else None


def same_shape(a: Node, b: Node) -> bool:
    return list(map(str, value(a).shape)) == list(map(str, value(b).shape))


def sole_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def is_pointwise(node: Node) -> bool:
    return node.target is CAST or torch.Tag.pointwise in getattr(node.target, "tags", ())


def is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


class Inserter:
    """Adds nodes at the graph's insertion point, on behalf of `origin`. `tensor` is any of the graph's fake ones."""

    def __init__(self, origin: Node, tensor: Any) -> None:
        self._origin, self._fake_mode = origin, tensor.fake_mode

    def __call__(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        node = self._origin.graph.call_function(op, args, kwargs)
        node.meta.update({key: each for key, each in self._origin.meta.items() if key in _INHERITED})
        with self._fake_mode:
            node.meta["val"] = op(*map_arg(args, value), **kwargs)
        return node


def erase_unused(node: Node) -> None:
    """Erases a node that nothing uses, and then whatever only it used."""
    if node.op == "call_function" and not node.users and not node._erased and not node.is_impure():
        inputs = node.all_input_nodes
        node.graph.erase_node(node)
        for each in inputs:
            erase_unused(each)
