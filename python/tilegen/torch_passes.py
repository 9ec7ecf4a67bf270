"""A layer's passes on one shape of input, each with the kernel of the library beside this package, or with none."""

import collections
import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import torch_device, torch_race, torch_stock
from .registry import Registry, RegistryError
from .reports import warn_once
from .torch_convolution import (
    ELEMENTS,
    Convolution,
    Epilogue,
    Geometry,
    Ints,
    Operand,
    is_channels_last,
    rounds_to_tf32,
)
from .torch_plans import Plan, plan_for

# So that inputs of ever new sizes are not each timed.
_MOST_RACES = 8

library = functools.cache(Registry)
_wins: dict[Hashable, list[bool]] = collections.defaultdict(list)

Gradients = tuple[Tensor | None, Tensor | None, Tensor | None]
# The fields of a `Geometry`, and a transposed layer's output padding. A plain tuple, since one is made for every call.
Settings = tuple[tuple[Ints, Ints, Ints, Ints, int], Ints | None]


class Facts(NamedTuple):
    shape: Ints
    strides: Ints
    dtype: torch.dtype


def forward_pass(x: Facts, weight: Facts, settings: Settings, gpu: int | None) -> Convolution:
    """As in PyTorch, the result is channels last if the input or the weight is."""
    geometry, output_padding = Geometry(*settings[0]), settings[1]
    channels_last = is_channels_last(x.shape, x.strides) or is_channels_last(weight.shape, weight.strides)
    a, b = (Operand(tuple(each.shape), each.dtype, each.strides[1] == 1) for each in (x, weight))
    tf32 = rounds_to_tf32(x.dtype, weight.shape, geometry.groups, gpu)
    if output_padding is None:
        y = Operand(geometry.output_shape(x.shape, weight.shape), x.dtype, channels_last)
        return Convolution("fprop", a, b, y, geometry, tf32)
    y = Operand(geometry.input_shape(x.shape, weight.shape, output_padding), x.dtype, channels_last)
    return Convolution("dgrad", y, b, a, geometry, tf32)


def backward_passes(forward: Convolution) -> tuple[Convolution, Convolution]:
    """Those that give the gradients of the layer's input and weight, in the layout of its result."""
    x, weight, y = forward.operands
    dx, dw = (each._replace(channels_last=y.channels_last) for each in (x, weight))
    plain = forward._replace(epilogue=Epilogue())
    to_input = (
        plain._replace(kind="dgrad", input=dx) if forward.kind == "fprop" else plain._replace(kind="fprop", output=dx)
    )
    return to_input, plain._replace(kind="wgrad", filter=dw)


def gradient_operands(forward: Convolution) -> list[Operand | None]:
    """Those of the input and the weight, and None for the bias's."""
    return [*(each.operands[2] for each in backward_passes(forward)), None]


class Passes:
    """Each plan is made at its first use, and is None if PyTorch has to do the work."""

    def __init__(self, convolution: Convolution, gpu: int, always: bool) -> None:
        self.convolution, self._gpu, self._always = convolution, gpu, always
        self.to_input, self.to_weight = backward_passes(convolution)
        self.gradient_operands = gradient_operands(convolution)
        # The kernel's name and a note, for each conv kind that has been asked for.
        self.outcomes: dict[str, tuple[str | None, str]] = {}

    @functools.cached_property
    def forward(self) -> Plan | None:
        return self._plan(self.convolution)

    @functools.cached_property
    def input_gradient(self) -> Plan | None:
        return self._plan(self.to_input)

    @functools.cached_property
    def weight_gradient(self) -> Plan | None:
        return self._plan(self.to_weight)

    @functools.cached_property
    def weight_and_bias_gradient(self) -> Plan | None:
        return self._plan(self.to_weight._replace(epilogue=Epilogue(bias=self.to_weight.filter.dtype)))

    def _plan(self, convolution: Convolution) -> Plan | None:
        try:
            plan = plan_for(library(), convolution, self._gpu)
        except RegistryError as error:
            warn_once(plan := str(error))
        is_used, note = (False, plan) if isinstance(plan, str) else (True, "") if self._always else _judge(plan)
        used = plan if is_used and isinstance(plan, Plan) else None
        self.outcomes[convolution.kind] = used.kernel.name if used else None, note
        return used


def _judge(plan: Plan) -> tuple[bool, str]:
    convolution = plan.convolution
    wins = _wins[convolution.kind, convolution.filter, convolution.geometry, convolution.epilogue, plan.gpu]
    if obstacle := torch_race.obstacle():
        return False, obstacle
    if len(wins) >= _MOST_RACES:
        return all(wins), f"it won on {sum(wins)} of {len(wins)} other shapes"
    if isinstance(times := torch_race.race(plan, saves_pass=convolution.epilogue.bias is not None), str):
        return False, times
    wins.append(times.is_won)
    return times.is_won, str(times)


def gradients(
    dy: Tensor, x: Tensor, weight: Tensor, forward: Convolution, passes: Passes | None, wanted: Sequence[bool]
) -> Gradients:
    """Those of the input, the weight and the bias. What `passes` has no kernel for, PyTorch computes."""
    wants_dx, wants_dw, wants_db = wanted[:3]
    to_input, to_weight = (passes.to_input, passes.to_weight) if passes else backward_passes(forward)
    dx = dw = db = None
    if passes:
        # A saved-tensor hook may hand back other strides.
        x, weight, dy = map(Operand.arrange, forward.operands, (x, weight, dy))
    if wants_dx:
        plan = passes.input_gradient if passes else None
        dx = plan.compute(dy, weight) if plan else torch_stock.sums(to_input, dy, weight)
    if wants_dw:
        a, b = (dy, x) if forward.kind == "fprop" else (x, dy)
        sums_bias = wants_db and forward.kind == "fprop"
        plan = (passes.weight_and_bias_gradient if sums_bias else passes.weight_gradient) if passes else None
        db = dy.new_empty(dy.shape[1]) if plan and sums_bias else None
        dw = plan.compute(a, b, db) if plan else torch_stock.sums(to_weight, a, b)
    if wants_db and db is None:
        db = dy.sum((0, *range(2, dy.dim())))
    return dx, dw, db


def passes_for(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings, always: bool) -> Passes | None:
    """None for tensors that no kernel could take, or that do not make a convolution."""
    gpu, dtype = torch_device.index_of(x), x.dtype
    if gpu is None or torch_device.index_of(weight) != gpu or (bias is not None and torch_device.index_of(bias) != gpu):
        return None
    return _passes(
        (x.shape, x.stride(), dtype),
        (weight.shape, weight.stride(), weight.dtype),
        None if bias is None else (bias.shape, bias.stride(), bias.dtype),
        settings,
        gpu,
        always,
        dtype is torch.float32 and rounds_to_tf32(dtype, (), 1, gpu),
    )


_Facts = tuple[Ints, Ints, torch.dtype]


@functools.lru_cache(maxsize=4096)
def _passes(
    x: _Facts, weight: _Facts, bias: _Facts | None, settings: Settings, gpu: int, always: bool, _tf32: bool
) -> Passes | None:
    """`_tf32` is there for the cache, which must not outlast a change of PyTorch's setting."""
    (x_shape, x_strides, dtype), (w_shape, w_strides, w_dtype) = x, weight
    geometry, output_padding = Geometry(*settings[0]), settings[1]
    ranks = {len(x_shape) - 2, len(w_shape) - 2, *map(len, geometry[:4]), len(output_padding or geometry.stride)}
    if (
        dtype not in ELEMENTS
        or w_dtype != dtype
        or ranks not in ({1}, {2}, {3})
        or min(*geometry.stride, geometry.groups) < 1
    ):
        return None
    convolution = forward_pass(Facts(*x), Facts(*weight), settings, gpu)
    a, b, y = convolution.operands
    channels = convolution.input.shape[1], convolution.output.shape[1]
    expected = w_shape[1] * geometry.groups, w_shape[0]
    if channels != expected or w_shape[0] % geometry.groups or not (a.lies_as(x_strides) and b.lies_as(w_strides)):
        return None
    if bias and (bias[:2] != (y.shape[1:2], (1,)) or bias[2] not in ELEMENTS):
        return None
    return Passes(convolution._replace(epilogue=Epilogue(bias=bias[2] if bias else None)), gpu, always)
