"""Recognises an activation by its values, however the model spells it and PyTorch decomposes it."""

import functools
from collections.abc import Collection
from typing import NamedTuple

import torch
from torch.fx import Node, map_arg

from ..torch_stock import ACTIVATIONS
from .graphs import CAST, aten, is_pointwise, value

_MOST_NODES = 16
_CONSTANTS = (aten.full.default, aten.scalar_tensor.default)
# These could differ from an activation at one point, which no probe would hit.
_EXACT_TESTS = (aten.eq, aten.ne)


class Activation(NamedTuple):
    name: str
    negative_slope: float
    end: Node


def activation_after(start: Node, dtype: torch.dtype) -> Activation | None:
    """The longest run of nodes that is an activation of `start` with a result of `dtype`, and that nothing else reads."""
    probes, known = _probes()
    values = _evaluate(start, probes, (dtype, torch.float32))
    for end in reversed(values):
        if end is start or value(end).dtype != dtype or not _is_sealed(start, end, values):
            continue
        slope = -float(values[end][0])
        for name, expected in (known | {"leaky_relu": torch.nn.functional.leaky_relu(probes, slope)}).items():
            if torch.allclose(values[end], expected, rtol=1e-6, atol=1e-6, equal_nan=True):
                return Activation(name, slope if name == "leaky_relu" else 0.0, end)
    return None


@functools.cache
def _probes() -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """Points, and each activation's values there. -1 comes first, for a leaky ReLU's slope."""
    large = torch.logspace(-6, 38, 89, dtype=torch.double, device="cpu")
    near = torch.linspace(-8, 8, 1025, dtype=torch.double, device="cpu")
    probes = torch.cat([near.new_tensor([-1, torch.nan]), near, large, -large])
    return probes, {name: function(probes) for name, function in ACTIVATIONS.items()}


def _evaluate(start: Node, probes: torch.Tensor, dtypes: Collection[torch.dtype]) -> dict[Node, torch.Tensor]:
    """The nodes that are pointwise functions of `start` alone, in order, with their values at the probes."""
    values = {start: probes}

    def known(node: Node) -> torch.Tensor | None:
        if node.target in _CONSTANTS and value(node).dim() == 0 and isinstance(node.args[-1], int | float):
            return probes.new_tensor(node.args[-1])
        return values.get(node)

    def is_ready(node: Node) -> bool:
        return (
            node not in values
            and is_pointwise(node)
            and getattr(node.target, "overloadpacket", None) not in _EXACT_TESTS
            and all(known(each) is not None for each in node.all_input_nodes)
            and getattr(node.meta.get("val"), "dtype", None) in (*dtypes, torch.bool)
            and (node.target is not CAST or node.args[1] in dtypes)
        )

    while len(values) < _MOST_NODES and (ready := [user for node in values for user in node.users if is_ready(user)]):
        node = min(ready)
        args, kwargs = map_arg((node.args, node.kwargs), known)
        values[node] = args[0].double() if node.target is CAST else node.target(*args, **kwargs)
    return values


def _is_sealed(start: Node, end: Node, among: Collection[Node]) -> bool:
    """Whether the values on the way from `start` to `end` serve nothing but `end`."""
    way = {end}
    for node in sorted(among, reverse=True):
        if node in way:
            way.update(each for each in node.all_input_nodes if each in among)
    return all(user in way for node in way - {end} for user in node.users)
