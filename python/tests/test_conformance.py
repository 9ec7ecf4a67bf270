"""The convolutions in ONNX's and PyTorch's own test suites, each on a kernel that is fitted to it."""

import importlib
from typing import NamedTuple
from unittest import mock

import onnx
import pytest
import torch
from helpers import DEVICE, assert_close
from tilegen import torch_device
from tilegen.compiler import building
from tilegen.registry import Registry
from tilegen.torch_convolution import Convolution, Epilogue, Geometry, Operand
from tilegen.torch_plans import plan_for

pytestmark = pytest.mark.gpu


class Case(NamedTuple):
    name: str
    transposed: bool
    x: torch.Tensor
    weight: torch.Tensor
    bias: torch.Tensor | None
    expected: torch.Tensor
    stride: list[int]
    dilation: list[int]
    groups: int
    # The zeros before each axis, or which end gets the odd one where the shapes decide how many there are.
    padding: list[int] | str

    def convolution(self, dtype, channels_last):
        x, weight, y = (Operand(tuple(t.shape), dtype, channels_last) for t in (self.x, self.weight, self.expected))
        kind, source, target = ("dgrad", y, x) if self.transposed else ("fprop", x, y)
        axes = zip(source.shape[2:], target.shape[2:], weight.shape[2:], self.stride, self.dilation, strict=True)
        totals = [max((out - 1) * step + (taps - 1) * gap + 1 - size, 0) for size, out, taps, step, gap in axes]
        match self.padding:
            case "odd at the end":
                begins = [total // 2 for total in totals]
            case "odd at the start":
                begins = [total - total // 2 for total in totals]
            case begins:
                pass
        ends = [max(total - begin, 0) for total, begin in zip(totals, begins, strict=True)]
        geometry = Geometry(*map(tuple, (self.stride, begins, ends, self.dilation)), self.groups)
        epilogue = Epilogue(bias=None if self.bias is None else dtype)
        return Convolution(kind, source, weight, target, geometry, epilogue=epilogue)


def onnx_cases():
    # A module adds its cases to the list when it is imported. `collect_testcases` would work out every operator's.
    package = "onnx.backend.test.case.node"
    for module in "conv", "convtranspose":
        importlib.import_module(f"{package}.{module}")
    for case in importlib.import_module(package)._NodeTestCases:
        [node], [(inputs, [expected])] = case.model.graph.node, case.data_sets
        x, weight, *bias = map(torch.tensor, inputs)
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        rank, auto_pad = x.dim() - 2, attributes.get("auto_pad")
        if auto_pad == b"SAME_UPPER":
            padding = "odd at the end"
        elif auto_pad == b"SAME_LOWER" or "output_shape" in attributes:
            padding = "odd at the start"
        else:
            padding = attributes.get("pads", [0] * rank)[:rank]
        stride, dilation = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
        tensors = x, weight, bias[0] if bias else None, torch.tensor(expected)
        transposed = node.op_type == "ConvTranspose"
        yield Case(case.name, transposed, *tensors, stride, dilation, attributes.get("group", 1), padding)


def opinfo_cases():
    # The import would forbid the other tests to change PyTorch's flags.
    with mock.patch("torch.backends.disable_global_flags"):
        from torch.testing._internal.common_methods_invocations import op_db
    ops = {op.name.removeprefix("nn.functional."): op for op in op_db}
    for name, rank in ((f"{kind}{rank}d", rank) for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)):
        for number, sample in enumerate(ops[name].sample_inputs("cpu", torch.half)):
            x, weight, bias = (None if each is None else each.double() for each in (sample.input, *sample.args))
            x = x if x.dim() == weight.dim() else x[None]
            tensors = x, weight, bias, ops[name](x, weight, bias, **sample.kwargs)
            settings = {"stride": 1, "dilation": 1, "padding": 0, "groups": 1} | sample.kwargs
            settings["padding"] = {"valid": 0, "same": "odd at the end"}.get(settings["padding"], settings["padding"])
            stride, dilation, padding = (
                [value] * rank if isinstance(value, int) else value
                for value in map(settings.get, ("stride", "dilation", "padding"))
            )
            yield Case(f"{name}_{number}", "transpose" in name, *tensors, stride, dilation, settings["groups"], padding)


def check(case, plan, tolerance):
    assert not isinstance(plan, str), plan
    a, b, result = plan.convolution.operands
    x, weight = (each.arrange(tensor.to(DEVICE, each.dtype)) for each, tensor in ((a, case.x), (b, case.weight)))
    y = result.empty(x.device).fill_(torch.nan)
    plan.launch(x, weight, y, None if case.bias is None else case.bias.to(x))
    assert_close([y.cpu().double()], [case.expected.double()], tolerance)


@pytest.mark.parametrize(
    ("dtype", "channels_last", "tolerance"), [(torch.float, False, 1e-5), (torch.half, True, 1e-3)], ids=["f32", "f16"]
)
def test_every_case_is_right(dtype, channels_last, tolerance, capsys):
    suites = {"ONNX": list(onnx_cases()), "OpInfo": list(opinfo_cases())}
    assert all(suites.values())
    cases = [(case, case.convolution(dtype, channels_last)) for suite in suites.values() for case in suite]
    gpu = torch_device.current()
    registry = Registry(building.build(dict.fromkeys(convolution for _, convolution in cases), gpu))
    faults = []
    for case, convolution in cases:
        try:
            check(case, plan_for(registry, convolution, gpu), tolerance)
        except AssertionError as error:
            faults.append(f"{case.name}: {error}")
    with capsys.disabled():
        counts = " and ".join(f"{len(suite)} of {name}" for name, suite in suites.items())
        print(
            f"\n{len(cases) - len(faults)} of {len(cases)} cases are right ({counts}), on {len(registry.kernels)} kernels"
        )
    assert not faults, "\n".join(faults)
