"""Swaps a ResNet's stem for tilegen's kernels, checks it against the original, and trains it. Needs torchvision.

tilegen build --problems examples/pytorch/stem.csv --conv-kinds all
PYTHONPATH=emitted/python python examples/pytorch/resnet_stem.py
"""

import copy

import torch
import torchvision
from tilegen_kernels.torch_layers import replace_convolutions
from torch import nn


def output_and_gradients(stem: nn.Module, images: torch.Tensor, upstream: torch.Tensor) -> list[torch.Tensor]:
    images = images.clone().requires_grad_()
    with torch.autocast("cuda", torch.half):
        output = stem(images)
    return [output, *torch.autograd.grad(output, [images, *stem.parameters()], upstream)]


def main() -> None:
    torch.manual_seed(0)
    original = torchvision.models.resnet18(num_classes=10).to("cuda", memory_format=torch.channels_last)
    model = copy.deepcopy(original)
    # `always`, so that it is the kernels that are checked here, even on a GPU where PyTorch's are faster.
    print("replaced", replace_convolutions(model, always=True))
    assert model.state_dict().keys() == original.state_dict().keys()

    images = torch.randn(64, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    upstream = torch.randn(64, 64, 112, 112, device="cuda", dtype=torch.half).to(memory_format=torch.channels_last)
    results = (output_and_gradients(each.conv1, images, upstream) for each in (model, original))
    for name, ours, theirs in zip(("output", "input gradient", "weight gradient"), *results, strict=True):
        error = ((ours - theirs).abs().max() / theirs.abs().max()).item()
        print(f"{name}: differs by {error:.1e} of its largest value")
        assert error < 5e-3

    labels = torch.randint(10, (64,), device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    scaler = torch.amp.GradScaler(init_scale=1024)
    losses = []
    for _ in range(30):
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.half):
            loss = nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    print(f"loss: from {losses[0]:.3f} to {losses[-1]:.3f}")
    assert losses[-1] < losses[0] / 2
    assert not torch.equal(model.conv1.weight, original.conv1.weight)


if __name__ == "__main__":
    main()
