import torch

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"


def lay_out(tensor, channels_last):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else tensor


def images(*shape, dtype=torch.half, channels_last=True):
    return lay_out(torch.randn(shape, device=DEVICE, dtype=dtype), channels_last).requires_grad_()


def on_device(model, dtype=torch.half, channels_last=True):
    for parameter in model.to(DEVICE, dtype).parameters():
        parameter.data = lay_out(parameter.data, channels_last and parameter.dim() > 3)
    return model


def results(model, x, forward=None):
    """The output, and the gradients of the input and the parameters."""
    y = (model if forward is None else forward)(x)
    dy = torch.empty_like(y).copy_(torch.randn(y.shape, generator=torch.Generator().manual_seed(1)))
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], dy)]


def assert_close(ours, theirs, tolerance=1e-2):
    for own, other in zip(ours, theirs, strict=True):
        assert other.any()
        torch.testing.assert_close(own, other, rtol=0, atol=tolerance * other.abs().max().item())
