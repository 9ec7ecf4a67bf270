"""Times a kernel beside PyTorch's own convolution, since no rule knows every shape on which cuDNN is the faster."""

from typing import NamedTuple

import torch

from . import torch_device, torch_stock
from .torch_plans import Plan

# A kernel must win by this much, which is more than the noise of the timing.
_MARGIN = 1.05


class Times(NamedTuple):
    """In microseconds."""

    ours: float
    theirs: float

    @property
    def is_won(self) -> bool:
        return self.ours * _MARGIN < self.theirs

    def __str__(self) -> str:
        return f"{self.ours:.1f} us, and PyTorch {self.theirs:.1f} us"


def obstacle() -> str | None:
    """Why nothing may be timed now."""
    # Timing could pick another kernel in another run, and with it other roundings.
    if torch.backends.cudnn.deterministic or torch.are_deterministic_algorithms_enabled():
        return "nothing is timed while PyTorch is set to be deterministic"
    return "nothing is timed while a CUDA graph is captured" if torch_device.is_capturing() else None


def race(plan: Plan, saves_pass: bool, is_linear: bool = False) -> Times | str:
    """Times both on tensors of their own. If the epilogue `saves_pass`, PyTorch is charged one over the result."""
    convolution, device = plan.convolution, torch_device.device(plan.gpu)
    epilogue = convolution.epilogue

    def theirs() -> None:
        sums = a[0, :, 0].T @ b.flatten(1).T if is_linear else torch_stock.sums(convolution, a, b)
        if saves_pass and convolution.kind == "wgrad":
            a.sum((0, *range(2, a.dim())))
        elif saves_pass:
            sums.add_(result) if epilogue.residual else sums.relu_()

    try:
        with torch_device.selected(plan.gpu), torch.no_grad(), torch.autocast(device.type, enabled=False):
            a, b, result = (operand.empty(device).zero_() for operand in convolution.operands)
            channels = result.shape[0 if convolution.kind == "wgrad" else 1]
            bias, scale = (dtype and a.new_zeros(channels, dtype=dtype) for dtype in (epilogue.bias, epilogue.scale))
            ours = torch_device.microseconds(lambda: plan.launch(a, b, result, bias, scale))
            return Times(ours, torch_device.microseconds(theirs))
    except torch.OutOfMemoryError:
        return "there was no memory to time it"
