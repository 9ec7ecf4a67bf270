"""Finds the convolutions in a functional graph of ATen ops. The backend and both readers go through here."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from .. import torch_device
from ..reports import Entry
from ..torch_convolution import (
    ELEMENTS,
    ROLES,
    Convolution,
    Geometry,
    Ints,
    Operand,
    describe,
    is_channels_last,
    rounds_to_tf32,
)
from .epilogues import Tail, tail_of
from .graphs import CAST, aten, constants, hints, sole_user, value


class Match(NamedTuple):
    """One pass of one layer."""

    layer: str
    convolution: Convolution
    # The convolution, its backward op or a linear layer's product.
    node: Node
    a: Node
    b: Node
    tail: Tail
    # For a gradient, the tensor whose shape it has.
    like: Node | None = None
    # Whether Inductor would need a kernel of its own for the epilogue, and not do it on the way to something else.
    saves_pass: bool = False

    @property
    def is_linear(self) -> bool:
        return self.node.target in _LINEAR

    def entry(self, kernel: str | None, note: str) -> Entry:
        geometry = self.convolution.geometry
        shape = describe(self.convolution.filter.shape, geometry.stride, geometry.groups)
        return Entry(self.layer, self.convolution.kind, shape, kernel, note)


_LINEAR = (aten.addmm.default, aten.mm.default)


def find_convolutions(graph: Graph, lays_out: bool = False) -> list[Match | Entry]:
    """In the graph's order, with an entry for each that no kernel could take.

    If Inductor `lays_out` the graph's images in channels last, whatever the model's layout, so do the matches.
    """
    found: list[Match | Entry] = []
    # A backward op has its forward op's weight, but not always its name.
    names: dict[object, str] = {}
    for node in graph.nodes:
        if node.target is aten.convolution.default:
            x, weight, bias, *settings = node.args
            layer = _Layer(names.setdefault(weight, _name(node, weight)), node, x, weight, settings, lays_out)
            found += layer.refusals() or [layer.forward(bias)]
        elif node.target is aten.convolution_backward.default:
            dy, x, weight, _, *settings, _ = node.args
            layer = _Layer(names.get(weight) or _name(node, weight), node, x, weight, settings, lays_out)
            found += layer.refusals() or layer.backward(dy)
        elif node.target in _LINEAR and not node.kwargs and (match := _linear(node)):
            found.append(match)
    residuals = {each.tail.residual for each in found if isinstance(each, Match)}
    return [
        each._replace(saves_pass=each.tail.saves_pass(residuals)) if isinstance(each, Match) else each for each in found
    ]


class _Layer:
    def __init__(self, name: str, node: Node, x: Node, weight: Node, settings: list[Any], lays_out: bool) -> None:
        self.name, self.node, self.x, self.weight = name, node, x, weight
        self.rank = value(weight).dim() - 2
        stride, padding, dilation, self.transposed, self.output_padding, groups = settings
        # One value may stand for all axes.
        self.settings = [
            constants(each * self.rank if len(each) == 1 else each) for each in (stride, padding, dilation)
        ]
        self.groups = groups
        # A sequence that was transposed for the layer counts too, and so do images of one pixel, which have both layouts.
        is_last = _lies_last(x, hints(value(x).shape)[1] > 1 or is_channels_last(*_layout(x)))
        self.channels_last = is_last or (lays_out and self.rank == 2) or is_channels_last(*_layout(weight))

    def refusals(self) -> list[Entry]:
        weight = value(self.weight)
        if weight.dtype not in ELEMENTS:
            reason = f"no kernel computes in {weight.dtype}"
        elif None in (constants([*weight.shape, *self.output_padding, self.groups]), *self.settings):
            reason = "its filter, stride or padding changes from call to call"
        elif 0 in hints(value(self.x).shape):
            reason = "its input is empty, or has a size that depends on data"
        else:
            return []
        kind = "fprop" if self.node.target is aten.convolution.default else "backward"
        return [Entry(self.name, kind, describe(hints(weight.shape), (), 1), None, reason)]

    def forward(self, bias: Node | None) -> Match:
        if not self.transposed:
            x, pads = self._unpadded()
            return self._match("fprop", x, self.weight, tail_of(self.node, bias, -1 - self.rank), pads)
        # Cropping a transposed convolution's result is padding the other way.
        crop = sole_user(self.node)
        pads = self._spatial([-pad for pad in (crop and _pads(crop)) or ()])
        return self._match(
            "dgrad", self.x, self.weight, tail_of(crop if pads else self.node, bias, -1 - self.rank), pads
        )

    def backward(self, dy: Node) -> Iterator[Match]:
        gradients = {user.args[1]: user for user in self.node.users if user.target is operator.getitem and user.users}
        x, pads = self._unpadded()
        if dx := gradients.get(0):
            crop = sole_user(dx)
            if self.transposed:
                yield self._match("fprop", dy, self.weight, Tail(dx), like=x)
            elif crop and pads and _pads(crop) == tuple(-pad for pad in _pads(self.x) or ()) and x in self.x.args:
                yield self._match("dgrad", dy, self.weight, Tail(crop), pads, like=x)
            else:
                yield self._match("dgrad", dy, self.weight, Tail(dx), like=self.x)
        if dw := gradients.get(1):
            end = _as_floats(dw)
            a, b = (x, dy) if self.transposed else (dy, x)
            yield self._match(
                "wgrad", a, b, Tail(end, bias_gradient=self._bias_gradient(dy, gradients, end)), pads, like=self.weight
            )

    def _bias_gradient(self, dy: Node, gradients: dict[Any, Node], weight_gradient: Node) -> Node | None:
        """Unless it is read before the weight's is computed."""
        # On a GPU, Inductor has taken it out of the backward op.
        before, axes = self.node.prev, [0, *range(2, 2 + self.rank)]
        is_sum = before.target is aten.sum.dim_IntList and before.args == (dy, axes) and not before.kwargs
        if self.transposed or not (sums := before if is_sum else gradients.get(2)):
            return None
        end = _as_floats(sums)
        return end if all(user > weight_gradient for user in end.users) else None

    def _unpadded(self) -> tuple[Node, Ints]:
        """The input before any zero padding of its own, and that padding as `pad` takes it."""
        x, total = self.x, [0] * 2 * self.rank
        while not self.transposed and (pads := self._spatial(_pads(x) or ())):
            x, total = x.all_input_nodes[0], list(map(sum, itertools.zip_longest(total, pads, fillvalue=0)))
        return x, tuple(total) if any(total) else ()

    def _spatial(self, pads: Sequence[int]) -> Ints:
        """Empty unless a convolution could pad so."""
        return tuple(pads) if len(pads) <= 2 * self.rank and min(pads, default=0) >= 0 else ()

    def _match(self, kind: str, a: Node, b: Node, tail: Tail, pads: Ints = (), like: Node | None = None) -> Match:
        stride, padding, dilation = (each or () for each in self.settings)
        pads += (0,) * (2 * self.rank - len(pads))
        begin, end = (tuple(map(operator.add, padding, pads[side::2][::-1])) for side in (0, 1))
        first = self._operand(a)
        # Kernels load a filter fastest in the layout of what it multiplies.
        second = self._operand(b) if kind == "wgrad" else _operand(b, first.channels_last)
        result = self._operand(tail.end)
        if kind == "wgrad":
            result = result._replace(channels_last=_lies_last(tail.end, first.channels_last))
        weight = value(self.weight)
        convolution = Convolution(
            kind,
            **dict(zip(ROLES[kind], (first, second, result), strict=True)),
            geometry=Geometry(stride, begin, end, dilation, self.groups),
            tf32=rounds_to_tf32(weight.dtype, hints(weight.shape), self.groups, torch_device.index_of(weight)),
            epilogue=tail.epilogue(),
        )
        return Match(self.name, convolution, self.node, a, b, tail, like)

    def _operand(self, node: Node) -> Operand:
        """What enters or leaves the graph lies as the model has it. Inductor writes the rest as it is asked to."""
        is_fixed = node.op == "placeholder" or any(user.op == "output" for user in node.users)
        return _operand(node, (self.channels_last and not is_fixed) or _lies_last(node, self.channels_last))


def _linear(node: Node) -> Match | None:
    """A linear layer with an activation, as a 1 x 1 convolution over one row of pixels."""
    *biases, x, weight = node.args
    bias, dtype = next(iter(biases), None), value(node).dtype
    (rows, _), shape = hints(value(x).shape), constants(value(weight).shape)
    if dtype not in ELEMENTS or not rows or not shape or (bias and constants(value(bias).shape) != shape[1:]):
        return None
    tail = tail_of(node, bias, -1)
    if tail.activation == "none":
        return None
    (c, k), gpu = shape, torch_device.index_of(value(node))
    a, b, y = (Operand(each, dtype, True) for each in ((1, c, 1, rows), (k, c, 1, 1), (1, k, 1, rows)))
    tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32" and rounds_to_tf32(dtype, (k, c), 1, gpu)
    convolution = Convolution("fprop", a, b, y, Geometry((1, 1), (0, 0), (0, 0), (1, 1)), tf32, tail.epilogue())
    return Match(_name(node, weight), convolution, node, x, weight, tail)


def _as_floats(gradient: Node) -> Node:
    """Autocast's gradients end as floats."""
    cast = sole_user(gradient)
    return cast if cast and cast.target is CAST and cast.args[1] is torch.float32 else gradient


def _layout(node: Node) -> tuple[Ints, Ints]:
    return hints(value(node).shape), hints(value(node).stride())


def _operand(node: Node, channels_last: bool) -> Operand:
    return Operand(hints(value(node).shape), value(node).dtype, channels_last)


def _lies_last(node: Node, if_both: bool) -> bool:
    return if_both if _operand(node, True).has_both_layouts else _layout(node)[1][1] == 1


def _pads(node: Node) -> Ints | None:
    """Those of a node that pads with zeros."""
    is_zero_pad = node.target is aten.constant_pad_nd.default and node.args[2:] in ((), (0,)) and not node.kwargs
    return constants(node.args[1]) if is_zero_pad else None


def _name(node: Node, weight: Node) -> str:
    """The path of the module that made the node, or else the name of its weight."""
    if modules := node.meta.get("nn_module_stack"):
        path, _ = next(reversed(modules.values()))
        return ".".join(word for word in re.findall(r"\w+", path) if word not in ("L", "G", "self", "fn", "_modules"))
    while weight.all_input_nodes:
        weight = weight.all_input_nodes[0]
    return str(weight.meta.get("layer", node.name))
