"""Infers an ONNX model's shapes, and works out the small tensors that it computes from constants and shapes.

Exporters spell a padding or a bound in many ways: as an initializer, as any kind of Constant, or as a chain of ops.
"""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# Enough for any padding or shape.
_MOST_ELEMENTS = 64


class TensorType(NamedTuple):
    element: int
    shape: tuple[int, ...]


def fold_constants(model: onnx.ModelProto, folder: Path) -> dict[str, TensorType]:
    """Leaves the small constants, and nothing else, as initializers. Gives the type of each tensor of known shape."""
    graph = model.graph
    _drop_weights(graph, folder)
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    opsets = {each.domain: each.version for each in model.opset_import}
    while True:
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        types = _types((*inferred.input, *inferred.value_info, *inferred.output))
        types |= {each.name: TensorType(each.data_type, tuple(each.dims)) for each in graph.initializer}
        left = []
        for node in graph.node:
            if results := _evaluate(node, constants, types, opsets):
                constants |= results
                graph.initializer.extend(numpy_helper.from_array(each, name) for name, each in results.items())
            else:
                left.append(node)
        if len(left) == len(graph.node):
            return types
        graph.ClearField("node")
        graph.node.extend(left)


def _drop_weights(graph: onnx.GraphProto, folder: Path) -> None:
    """Makes inputs of them, since only their shapes count."""
    small, inputs = [], {each.name for each in graph.input}
    for tensor in graph.initializer:
        is_small = math.prod(tensor.dims) <= _MOST_ELEMENTS
        if is_small and external_data_helper.uses_external_data(tensor):
            with suppress(OSError, onnx.checker.ValidationError):
                tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor, str(folder)), tensor.name))
        if is_small and not external_data_helper.uses_external_data(tensor):
            small.append(tensor)
        elif tensor.name not in inputs:
            graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    graph.ClearField("initializer")
    graph.initializer.extend(small)


def _types(values: tuple[onnx.ValueInfoProto, ...]) -> dict[str, TensorType]:
    tensors = {each.name: each.type.tensor_type for each in values}
    return {
        name: TensorType(tensor.elem_type, tuple(axis.dim_value for axis in tensor.shape.dim))
        for name, tensor in tensors.items()
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in tensor.shape.dim)
    }


def _evaluate(
    node: onnx.NodeProto, constants: dict[str, Any], types: dict[str, TensorType], opsets: dict[str, int]
) -> dict[str, Any]:
    """The node's results by name, or nothing unless they are small and constant."""
    is_small = all(name in types and math.prod(types[name].shape) <= _MOST_ELEMENTS for name in node.output)
    if not is_small or any(each.type == onnx.AttributeProto.GRAPH for each in node.attribute):
        return {}
    if node.op_type in ("Shape", "Size") and (source := node.input[0]) in types:
        constants = {source: np.broadcast_to(0, types[source].shape)}
    if not all(name in constants for name in node.input if name):
        return {}
    # The evaluator has no one error for what it cannot do.
    with suppress(Exception):
        inputs = {name: constants[name] for name in node.input if name}
        ends = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, node.output))
        results = ReferenceEvaluator(helper.make_graph([node], "node", *ends), opsets).run(None, inputs)
        dtypes = (helper.tensor_dtype_to_np_dtype(types[name].element) for name in node.output)
        return dict(zip(node.output, map(np.asarray, results, dtypes), strict=True))
    return {}
