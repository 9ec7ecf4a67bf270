"""Teaches Inductor the ops. Its code then calls `launch` with no dispatcher between, on buffers that it has planned."""

from typing import Any

from torch import Tensor
from torch._inductor import ir, lowering
from torch._inductor.select_algorithm import extern_kernels
from torch._inductor.virtualized import V

from ..torch_convolution import packed_strides
from .epilogues import may_overwrite
from .launching import GRADIENTS_OP, OP, convolution_of, launch


def _call(a: Tensor, b: Tensor, *vectors: Tensor, key: str, has_bias: bool, has_scale: bool, out: Tensor) -> None:
    launch(key, a, b, vectors[0] if has_bias else None, vectors[-1] if has_scale else None, out)


def _call_in_place(out: Tensor, *tensors: Tensor, key: str, has_bias: bool, has_scale: bool) -> None:
    _call(*tensors, key=key, has_bias=has_bias, has_scale=has_scale, out=out)


extern_kernels.tilegen, extern_kernels.tilegen_ = _call, _call_in_place


def _packed(tensor: Any, channels_last: bool = False) -> Any:
    tensor.realize()
    return ir.ExternKernel.require_exact_strides(tensor, packed_strides(tensor.get_size(), channels_last))


def _arguments(a: Any, b: Any, bias: Any, scale: Any, key: str) -> tuple[list[Any], dict[str, Any]]:
    first, second, _ = convolution_of(key).operands
    inputs = [_packed(a, first.channels_last), _packed(b, second.channels_last)]
    inputs += [_packed(vector) for vector in (bias, scale) if vector is not None]
    return inputs, {"key": key, "has_bias": bias is not None, "has_scale": scale is not None}


def _kernel(inputs: list[Any], settings: dict[str, Any], fake_result: Tensor) -> Any:
    result, shape = convolution_of(settings["key"]).operands[2], ir.convert_shape_to_inductor(fake_result.shape)
    layout = ir.FixedLayout(fake_result.device, result.dtype, shape, packed_strides(shape, result.channels_last))
    return ir.ExternKernelOut(layout, inputs, kwargs=settings, python_kernel_name="extern_kernels.tilegen")


def _overwrites(kernel: Any, buffer: Any) -> None:
    kernel.mutation_outputs = [ir.MutationOutput(ir.NoneLayout(device=buffer.get_device()), buffer, kernel)]


@lowering.register_lowering(OP, type_promotion_kind=None)
def _lower(a: Any, b: Any, bias: Any, scale: Any, residual: Any, like: Any, order: list[int], key: str) -> Any:
    node, (inputs, settings) = V.graph.current_node, _arguments(a, b, bias, scale, key)
    if residual is None:
        return ir.TensorBox.create(_kernel(inputs, settings, node.meta["val"]))
    # The kernel adds what its result holds.
    is_free = node.args.count(node.args[4]) == 1 and may_overwrite(node.args[4], node, (OP,))
    out = _packed(residual if is_free else lowering.clone(residual), convolution_of(key).operands[2].channels_last)
    inputs, nothing = ir.ExternKernel.unwrap_storage([out, *inputs]), ir.NoneLayout(device=a.get_device())
    writer = ir.ExternKernelAlloc(nothing, inputs, kwargs=settings, python_kernel_name="extern_kernels.tilegen_")
    _overwrites(writer, inputs[0])
    return out


@lowering.register_lowering(GRADIENTS_OP, type_promotion_kind=None)
def _lower_gradients(dy: Any, x: Any, weight: Any, order: list[int], key: str) -> tuple[Any, Any]:
    fake_weight, fake_bias = V.graph.current_node.meta["val"]
    bias = lowering.empty_strided(weight.get_size()[:1], [1], dtype=fake_bias.dtype, device=fake_bias.device)
    kernel = _kernel(*_arguments(dy, x, bias, None, key), fake_weight)
    _overwrites(kernel, kernel.inputs[2])
    return ir.TensorBox.create(kernel), bias
