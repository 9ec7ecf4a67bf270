"""Teaches Inductor the op. Its code then calls `launch` with no dispatcher between, on buffers that it has planned."""

from typing import Any

from torch import Tensor
from torch._inductor import ir, lowering
from torch._inductor.select_algorithm import extern_kernels
from torch._inductor.virtualized import V

from ..torch_convolution import packed_strides
from .epilogues import may_overwrite
from .launching import OP, convolution_of, launch


def _call(a: Tensor, b: Tensor, *vectors: Tensor, key: str, has_bias: bool, has_scale: bool, out: Tensor) -> None:
    launch(key, a, b, vectors[0] if has_bias else None, vectors[-1] if has_scale else None, out)


def _call_in_place(out: Tensor, *tensors: Tensor, key: str, has_bias: bool, has_scale: bool) -> None:
    _call(*tensors, key=key, has_bias=has_bias, has_scale=has_scale, out=out)


extern_kernels.tilegen, extern_kernels.tilegen_ = _call, _call_in_place


def _packed(tensor: Any, channels_last: bool = False) -> Any:
    tensor.realize()
    return ir.ExternKernel.require_exact_strides(tensor, packed_strides(tensor.get_size(), channels_last))


@lowering.register_lowering(OP, type_promotion_kind=None)
def _lower(a: Any, b: Any, bias: Any, scale: Any, residual: Any, like: Any, order: list[int], key: str) -> Any:
    first, second, result = convolution_of(key).operands
    node, device = V.graph.current_node, a.get_device()
    inputs = [_packed(a, first.channels_last), _packed(b, second.channels_last)]
    inputs += [_packed(vector) for vector in (bias, scale) if vector is not None]
    settings = {"key": key, "has_bias": bias is not None, "has_scale": scale is not None}
    if residual is None:
        shape = ir.convert_shape_to_inductor(node.meta["val"].shape)
        layout = ir.FixedLayout(device, result.dtype, shape, packed_strides(shape, result.channels_last))
        kernel = ir.ExternKernelOut(layout, inputs, kwargs=settings, python_kernel_name="extern_kernels.tilegen")
        return ir.TensorBox.create(kernel)
    # The kernel adds what its result holds.
    is_free = node.args.count(node.args[4]) == 1 and may_overwrite(node.args[4], node, (OP,))
    out = _packed(residual if is_free else lowering.clone(residual), result.channels_last)
    inputs = ir.ExternKernel.unwrap_storage([out, *inputs])
    nothing = ir.NoneLayout(device=device)
    writer = ir.ExternKernelAlloc(nothing, inputs, kwargs=settings, python_kernel_name="extern_kernels.tilegen_")
    writer.mutation_outputs = [ir.MutationOutput(nothing, inputs[0], writer)]
    return out
