"""Prepares all layers' scales, biases and filters in one foreach op. Inductor would launch a kernel for each."""

import operator

from torch.fx import Graph, Node

from .graphs import CAST, Inserter, aten, constants, hints, is_pointwise, is_tensor, is_view, value
from .launching import OP, convolution_of


def gather_parameters(graph: Graph) -> None:
    """For a graph with no backward pass."""
    early: dict[Node, None] = {}
    for node in graph.nodes:
        if _is_light(node) and set(node.all_input_nodes) <= early.keys():
            early[node] = None
    layers = graph.find_nodes(op="call_function", target=OP)
    vectors = [each for layer in layers for each in layer.args[2:4] if each in early and is_pointwise(each)]
    filters = [layer.args[1] for layer in layers if layer.args[1] in early and _is_copied(layer)]
    parameters = list(dict.fromkeys(vectors + filters))
    if len(parameters) < 2:
        return
    first = next(node for node in graph.nodes if node.op != "placeholder" and node not in early)
    needed = set(parameters)
    for node in reversed(early):
        if node in needed:
            needed.update(node.all_input_nodes)
    for node in sorted(needed):
        if node > first:
            first.prepend(node)
    with graph.inserting_before(first):
        call = Inserter(layers[0], value(layers[0]))
        together = call(aten._foreach_mul.Scalar, parameters, 1)
        for index, parameter in enumerate(parameters):
            parameter.replace_all_uses_with(call(operator.getitem, together, index), lambda user: user.target is OP)


def _is_light(node: Node) -> bool:
    """Whether the node is given, or else is a cast or a vector that fuses into the kernel that reads it."""
    shape = constants(value(node).shape) if is_tensor(node) else None
    if shape is None:
        return False
    if node.op in ("placeholder", "get_attr") or node.target is CAST or is_view(node):
        return True
    return sum(size > 1 for size in shape) <= 1 and (node.target is aten.full.default or is_pointwise(node))


def _is_copied(layer: Node) -> bool:
    """Whether the layer's filter is cast, as by autocast, or does not lie as the kernel wants it."""
    weight, convolution = layer.args[1], convolution_of(layer.args[-1])
    lies_right = convolution.filter.lies_as(hints(value(weight).stride()))
    while is_view(weight):
        weight = weight.all_input_nodes[0]
    return convolution.kind != "wgrad" and (weight.target is CAST or not lies_right)
