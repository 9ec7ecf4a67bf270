"""Traces an ONNX model as PyTorch's ops, so that the backend's matching reads it too."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.fx import Graph

from .onnx_constants import fold_constants
from .onnx_ops import OPS
from .tracing import trace

_FLOATS = {
    onnx.TensorProto.FLOAT16: torch.float16,
    onnx.TensorProto.BFLOAT16: torch.bfloat16,
    onnx.TensorProto.FLOAT: torch.float32,
    onnx.TensorProto.DOUBLE: torch.float64,
}


def trace_onnx(path: Path, shapes: Mapping[str, Sequence[int]], batch: int, dtype: torch.dtype | None) -> Graph:
    """`shapes` and `batch` give the sizes that the file leaves open, and `dtype` replaces its floating-point types."""
    model = onnx.load(path, load_external_data=False)
    _fix_inputs(model.graph, shapes, batch)
    tensors = {
        name: torch.empty(shape, dtype=dtype or _FLOATS[element], device="meta")
        for name, (element, shape) in fold_constants(model, path.parent).items()
        if element in _FLOATS
    }
    constants = filter(_is_number, model.graph.initializer)
    numbers = {each.name: onnx.numpy_helper.to_array(each).tolist() for each in constants}
    return trace(lambda tensors: _run(model.graph, tensors | numbers), tensors)


def _run(graph: onnx.GraphProto, values: dict[str, Any]) -> list[Tensor]:
    """An unknown op's inputs are outputs, so that nothing is absorbed past it. Its results are among `values`."""
    read = [each.name for each in graph.output]
    for node in graph.node:
        inputs, result = [values.get(name) for name in node.input], None
        is_ready = all(name in values for name in node.input if name) and any(isinstance(x, Tensor) for x in inputs)
        if node.op_type in OPS and node.domain in ("", "ai.onnx") and is_ready:
            attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
            result = OPS[node.op_type](*inputs, **attributes)
        if result is not None:
            values[node.output[0]] = result
        elif "Conv" in node.op_type:
            raise ValueError(
                f"cannot read the {node.op_type} node `{node.name}`: only Conv and ConvTranspose are read, "
                "on floating-point inputs whose shapes ONNX can infer"
            )
        else:
            read += node.input
    return [values[name] for name in read if isinstance(values.get(name), Tensor)]


def _fix_inputs(graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int]], batch: int) -> None:
    weights = {each.name for each in graph.initializer}
    inputs = {each.name: each.type.tensor_type.shape.dim for each in graph.input if each.name not in weights}
    if unknown := shapes.keys() - inputs.keys():
        raise ValueError(f"the model has no input `{min(unknown)}`; it has {', '.join(inputs)}")
    for name, axes in inputs.items():
        sizes = shapes.get(name) or [axis.dim_value or (0 if index else batch) for index, axis in enumerate(axes)]
        if len(sizes) != len(axes) or min(sizes, default=1) < 1:
            known = ",".join(str(axis.dim_value or axis.dim_param or "?") for axis in axes)
            raise ValueError(f"the input `{name}` has the shape {known}; give all its sizes, as --input {name}=1,3,...")
        for axis, size in zip(axes, sizes, strict=True):
            axis.dim_value = size
    # They may hold the sizes of another input.
    graph.ClearField("value_info")
    for each in graph.output:
        each.type.tensor_type.ClearField("shape")


def _is_number(tensor: onnx.TensorProto) -> bool:
    """Or a list of whole ones."""
    is_whole = tensor.data_type in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
    return is_whole or (tensor.data_type in _FLOATS and not tensor.dims)
