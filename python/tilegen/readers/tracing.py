"""Makes a graph like those that the backend sees, on tensors that hold no data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._inductor.decomposition import select_decomp_table
from torch.fx import Graph
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves


def trace(function: Callable[..., Any], named: Mapping[str, Tensor], *inputs: Any) -> Graph:
    """Of `function(named, *inputs)`. A convolution is called after the named tensor that its weight comes from."""

    def traced(function: Callable[..., Any], **settings: Any) -> Any:
        return make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True, **settings)

    # Functionalising cannot see through autograd, so that is traced first.
    mutating = traced(function)(named, *inputs)
    with torch.no_grad():
        graph = traced(torch.func.functionalize(mutating), decomposition_table=select_decomp_table())(
            named, *inputs
        ).graph
    graph.eliminate_dead_code()
    for node, name in zip(graph.find_nodes(op="placeholder"), named, strict=False):
        node.meta["layer"] = name.removesuffix(".weight")
    return graph


def trace_model(model: Callable[..., Any], inputs: Sequence[Any], gradients: bool) -> Graph:
    is_module = isinstance(model, nn.Module)

    def run(state: dict[str, Tensor], *inputs: Any) -> list[Tensor]:
        with torch.set_grad_enabled(gradients):
            result = torch.func.functional_call(model, state, inputs) if is_module else model(*inputs)
        outputs = _tensors(result)
        if not gradients:
            return outputs
        ends, leaves = ([each for each in _tensors(side) if each.requires_grad] for side in (outputs, (state, inputs)))
        return outputs + _tensors(
            torch.autograd.grad(ends, leaves, list(map(torch.ones_like, ends)), allow_unused=True)
        )

    state = dict([*model.named_parameters(), *model.named_buffers()]) if isinstance(model, nn.Module) else {}
    return trace(run, state, *inputs)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
