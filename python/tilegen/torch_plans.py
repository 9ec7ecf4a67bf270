"""Asks a registry for a convolution's kernel, and launches it on PyTorch's tensors."""

from torch import Tensor, uint8

from . import torch_device
from .abi import CURRENT_GPU
from .registry import Arguments, Kernel, Problem, Registry, RegistryError
from .torch_convolution import Convolution

_ALIGNMENT = 16
# These take any grouped layer, and are slower than PyTorch.
_PLAIN = "_grouped_plain"


class Plan:
    """A convolution, ready to launch."""

    def __init__(
        self, registry: Registry, kernel: Kernel, problem: Problem, convolution: Convolution, gpu: int
    ) -> None:
        self.kernel, self.convolution, self.gpu = kernel, convolution, gpu
        self.registry, self._problem = registry, problem
        self._workspace_bytes = registry.workspace_size(kernel, problem)
        result, epilogue = convolution.operands[2], convolution.epilogue
        self._result = result.shape, result.strides
        self._arguments = Arguments(
            alpha=1,
            beta=epilogue.residual,
            negative_slope=epilogue.negative_slope,
            workspace_bytes=self._workspace_bytes,
        )

    def launch(
        self, a: Tensor, b: Tensor, result: Tensor, bias: Tensor | None = None, scale: Tensor | None = None
    ) -> None:
        """Queues the kernel on the current stream. A residual is what `result` holds."""
        if self.gpu != torch_device.current():
            with torch_device.selected(self.gpu):
                return self.launch(a, b, result, bias, scale)
        # A copy, since threads share the plan.
        arguments = Arguments.from_buffer_copy(self._arguments)
        arguments.a, arguments.b, arguments.result = a.data_ptr(), b.data_ptr(), result.data_ptr()
        if bias is not None:
            arguments.bias = bias.data_ptr()
        if scale is not None:
            arguments.scale = scale.data_ptr()
        if self._workspace_bytes:
            # The allocator gives it out again only to later work on this stream.
            workspace = a.new_empty(self._workspace_bytes, dtype=uint8)
            arguments.workspace = workspace.data_ptr()
        try:
            self.registry.run(self.kernel, self._problem, arguments, torch_device.stream(self.gpu))
        except RegistryError:
            # Grouped kernels refuse a view that starts just anywhere.
            if (a.data_ptr() | b.data_ptr()) % _ALIGNMENT == 0:
                raise
            self.launch(a.clone(), b.clone(), result, bias, scale)

    def compute(self, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
        """Launches into a new tensor of `a`'s type."""
        result = a.new_empty_strided(*self._result)
        self.launch(a, b, result, bias)
        return result


def kernel_for(
    registry: Registry, convolution: Convolution, architecture: int = CURRENT_GPU
) -> tuple[Kernel, Problem] | str:
    """The native kernel that the registry picks, or else the reason why there is none."""
    if not convolution.has_valid_sizes:
        return "a size is 0, or 2^31 or more"
    x, weight, y = convolution.input.shape, convolution.filter.shape, convolution.output.shape
    if convolution.geometry.output_shape(x, weight) != y:
        return "its output padding is as large as its stride"
    reasons = []
    for problem in map(Problem.from_json, convolution.problems()):
        kernel = registry.select(problem, architecture)
        if kernel and kernel.backend == "native" and _PLAIN not in kernel.name:
            return kernel, problem
        reasons.append("no fast native kernel takes the problem" if kernel else registry.reason())
    return reasons[0]


def plan_for(registry: Registry, convolution: Convolution, gpu: int) -> Plan | str:
    with torch_device.selected(gpu):
        found = kernel_for(registry, convolution)
        return found if isinstance(found, str) else Plan(registry, *found, convolution, gpu)
