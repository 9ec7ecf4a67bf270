"""Describes PyTorch tensors to the registry, once for each shape, and launches the kernel that it picks."""

import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from . import torch_race
from .registry import Arguments, Kernel, Problem, Registry
from .torch_layouts import Geometry, Ints, Layout, names_for, packed, result_layout
from .torch_stock import stock_backward, stock_forward

ELEMENTS = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}

registry = Registry()


class Plan(NamedTuple):
    """One of the three convolutions of a layer, ready to launch."""

    kernel: Kernel
    problem: Problem
    workspace_bytes: int
    result: Layout
    device: int

    def launch(self, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        """Queues the kernel on the current stream."""
        kernel, problem, workspace_bytes, layout, device = self
        if device != torch._C._cuda_getDevice():
            with torch.cuda.device(device):
                return self.launch(a, b, bias)
        result = a.new_empty_strided(*layout)
        arguments = Arguments(a.data_ptr(), b.data_ptr(), result.data_ptr(), None if bias is None else bias.data_ptr())
        arguments.alpha = 1.0
        if workspace_bytes:
            # The allocator gives it out again only to later work on this stream.
            workspace = a.new_empty(workspace_bytes, dtype=torch.uint8)
            arguments.workspace, arguments.workspace_bytes = workspace.data_ptr(), workspace_bytes
        # The public torch.cuda.current_stream takes longer than all the rest.
        registry.run(kernel, problem, arguments, torch._C._cuda_getCurrentRawStream(device))
        return result


@dataclass(frozen=True)
class Plans:
    """A layer on one shape of input. Each plan is made at its first use, and is None if PyTorch has to do the work."""

    x: Layout
    weight: Layout
    geometry: Geometry
    dtype: torch.dtype
    bias: torch.dtype | None
    allow_tf32: bool
    device: int
    # Whether to use a kernel without timing it.
    always: bool

    @functools.cached_property
    def y(self) -> Layout:
        return result_layout("fprop", self.x, self.weight, self.geometry)

    @functools.cached_property
    def fprop(self) -> Plan | None:
        return self._plan("fprop", "output", self.bias)

    @functools.cached_property
    def dgrad(self) -> Plan | None:
        return self._plan("dgrad", "input", None)

    @functools.cached_property
    def wgrad(self) -> Plan | None:
        return self._plan("wgrad", "filter", None)

    @functools.cached_property
    def wgrad_with_bias(self) -> Plan | None:
        return self._plan("wgrad", "filter", self.dtype)

    def _plan(self, conv_kind: str, written: str, bias: torch.dtype | None) -> Plan | None:
        result = result_layout(conv_kind, self.x, self.weight, self.geometry)
        layouts = {"input": self.x, "filter": self.weight, "output": self.y, written: result}
        fields = self._sizes() | {
            "conv_kind": conv_kind,
            "accumulator": "f32",
            "epilogue": {"bias": ELEMENTS[bias] if bias else None, "scale": None, "activation": "none"},
        }
        exact = (ELEMENTS[self.dtype], ELEMENTS[self.dtype])
        precisions = [("tf32", "f32"), ("tf32", "tf32"), exact] if self.allow_tf32 else [exact]
        for (read, write), *names in itertools.product(precisions, *map(names_for, layouts.values())):
            tensors = {
                role: {"element": write if role == written else read, "layout": name, "row_pitch": 0}
                for role, name in zip(layouts, names, strict=True)
            }
            problem = Problem.from_json(fields | tensors)
            with torch.cuda.device(self.device):
                kernel = registry.select(problem)
                if kernel and kernel.backend == "native":
                    plan = Plan(kernel, problem, registry.workspace_size(kernel, problem), result, self.device)
                    layer = conv_kind, self.weight, self.geometry, self.dtype, bias, self.device
                    contenders = functools.partial(self._contenders, conv_kind, plan, bias is not None)
                    return plan if self.always or torch_race.is_faster(layer, contenders) else None
        return None

    def _contenders(self, conv_kind: str, plan: Plan, has_bias: bool) -> tuple[torch_race.Call, torch_race.Call]:
        """The plan and PyTorch's op for the same work, on tensors of their own."""

        def zeros(layout: Layout, dtype: torch.dtype | None = None) -> Tensor:
            return torch.empty_strided(*layout, dtype=dtype or self.dtype, device=self.device).zero_()

        x, weight, per_channel = zeros(self.x), zeros(self.weight), Layout(self.weight.shape[:1], (1,))
        bias = zeros(per_channel) if has_bias else None
        if conv_kind == "fprop":
            own_bias = zeros(per_channel, self.bias) if has_bias else None
            return lambda: plan.launch(x, weight, own_bias), lambda: stock_forward(x, weight, bias, self.geometry)
        dy, wanted = zeros(self.y), (conv_kind == "dgrad", conv_kind == "wgrad", has_bias)
        other = weight if conv_kind == "dgrad" else x
        return lambda: plan.launch(dy, other, bias), lambda: stock_backward(dy, x, weight, self.geometry, wanted)

    def _sizes(self) -> dict[str, object]:
        def triple(values: Ints, unused: int) -> Ints:
            return (unused,) * (3 - len(values)) + tuple(values)

        stride, padding, dilation = self.geometry
        return {
            "n": self.x.shape[0],
            "c": self.x.shape[1],
            "k": self.weight.shape[0],
            "groups": 1,
            "input_size": triple(self.x.shape[2:], 1),
            "filter_size": triple(self.weight.shape[2:], 1),
            "stride": triple(stride, 1),
            "dilation": triple(dilation, 1),
            "pad_begin": triple(padding, 0),
            "pad_end": triple(padding, 0),
        }


def plans_for(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, always: bool) -> Plans | None:
    """None for tensors that no kernel could take, or that do not make a convolution."""
    dtype = x.dtype
    return _plans(
        (x.shape, x.stride(), dtype, x.get_device()),
        (weight.shape, weight.stride(), weight.dtype, weight.get_device()),
        None if bias is None else (bias.shape, bias.stride(), bias.dtype, bias.get_device()),
        geometry,
        dtype is torch.float32 and _allows_tf32(),
        always,
    )


@torch.compiler.assume_constant_result
def has_kernel(
    shape: Ints, strides: Ints, dtype: torch.dtype, device: int, channels_last: bool, geometry: Geometry
) -> bool:
    """Whether the library has a forward kernel for a layer with such a weight, on inputs of a size not yet known."""
    x = packed(
        (2, shape[1], *(2 * taps * gap for taps, gap in zip(shape[2:], geometry[2], strict=True))), channels_last
    )
    allow_tf32 = dtype is torch.float32 and _allows_tf32()
    plans = _plans((*x, dtype, device), (shape, strides, dtype, device), None, geometry, allow_tf32, True)
    return bool(plans and plans.fprop)


def _allows_tf32() -> bool:
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")


# Shape, strides, type and device. A plain tuple, since one is made for every call.
_Facts = tuple[Ints, Ints, torch.dtype, int]


@functools.lru_cache(maxsize=4096)
def _plans(
    x: _Facts, weight: _Facts, bias: _Facts | None, geometry: Geometry, allow_tf32: bool, always: bool
) -> Plans | None:
    x_shape, x_strides, dtype, device = x
    w_shape, w_strides = weight[:2]
    ranks = {len(x_shape) - 2, len(w_shape) - 2, *map(len, geometry)}
    if device < 0 or dtype not in ELEMENTS or weight[2:] != (dtype, device) or ranks not in ({1}, {2}, {3}):
        return None
    if bias and (bias != (w_shape[:1], (1,), bias[2], device) or bias[2] not in ELEMENTS):
        return None
    if x_shape[1] != w_shape[1] or min(*geometry[0], *geometry[2]) < 1 or min(geometry[1]) < 0:
        return None
    layouts = Layout(x_shape, x_strides), Layout(w_shape, w_strides)
    plans = Plans(*layouts, geometry, dtype, bias[2] if bias else None, allow_tf32, device, always)
    return plans if all(0 < size < 2**31 for size in (*x_shape, *w_shape, *plans.y.shape)) else None
