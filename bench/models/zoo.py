"""The models, with random weights, and the shapes of their inputs."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import torch
import torchvision
from torch import Tensor, nn


class Case(NamedTuple):
    model: str
    # inference or training
    mode: str
    # f16 is channels last, and trains under autocast; f32 is channels first.
    dtype: str


def _twice(c: int, k: int) -> nn.Module:
    layers = ([nn.Conv2d(each, k, 3, padding=1, bias=False), nn.BatchNorm2d(k), nn.ReLU()] for each in (c, k))
    return nn.Sequential(*itertools.chain(*layers))


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128, 256), classes: int = 2) -> None:
        super().__init__()
        self.down = nn.ModuleList(itertools.starmap(_twice, itertools.pairwise((3, *widths))))
        self.up = nn.ModuleList(nn.ConvTranspose2d(c, k, 2, 2) for c, k in itertools.pairwise(widths[::-1]))
        self.merge = nn.ModuleList(itertools.starmap(_twice, itertools.pairwise(widths[::-1])))
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def srcnn() -> nn.Module:
    convolutions = [nn.Conv2d(c, k, taps, padding="same") for c, k, taps in ((1, 64, 9), (64, 32, 5), (32, 1, 5))]
    return nn.Sequential(convolutions[0], nn.ReLU(), convolutions[1], nn.ReLU(), convolutions[2])


def _normed(c: int, k: int, taps: int = 1, stride: int | tuple[int, int, int] = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv3d(c, k, taps, stride, taps // 2, groups=groups, bias=False), nn.BatchNorm3d(k))


class _Bottleneck3d(nn.Module):
    def __init__(self, c: int, k: int) -> None:
        super().__init__()
        inner, stride = k * 9 // 4, (1, 1, 1) if c == k else (1, 2, 2)
        depthwise = _normed(inner, inner, 3, stride, inner)
        self.body = nn.Sequential(_normed(c, inner), nn.ReLU(), depthwise, nn.SiLU(), _normed(inner, k))
        self.shortcut = nn.Identity() if c == k else _normed(c, k, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def depthwise_3d() -> nn.Module:
    """A video network after X3D, whose blocks widen by 2.25 around a depthwise 3 x 3 x 3 layer."""
    widths = (16, 24, 24, 48, 48, 96, 96, 192, 192)
    blocks = itertools.starmap(_Bottleneck3d, itertools.pairwise(widths))
    head = nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(widths[-1], 400)
    return nn.Sequential(_normed(3, widths[0], 3, (1, 2, 2)), nn.ReLU(), *blocks, *head)


def _torchvision(name: str) -> tuple[Callable[[], nn.Module], tuple[int, ...]]:
    return lambda: torchvision.models.get_model(name), (64, 3, 224, 224)


# The geometric mean is over these.
HEADLINE = {
    **{name: _torchvision(name) for name in ("mobilenet_v2", "efficientnet_b0", "regnet_y_800mf", "convnext_tiny")},
    "unet": (UNet, (16, 3, 256, 256)),
    "srcnn": (srcnn, (16, 1, 256, 256)),
    "depthwise_3d": (depthwise_3d, (8, 3, 16, 224, 224)),
}
MODELS = HEADLINE | {name: _torchvision(name) for name in ("resnet50", "vit_b_16")}


def model_and_input(name: str) -> tuple[nn.Module, Tensor]:
    """In floats on the GPU. Every layer counts in the result, and nothing is dropped at random."""
    torch.manual_seed(0)
    make, shape = MODELS[name]
    with torch.device("cuda"):
        model, x = make(), torch.randn(shape)
    with torch.no_grad():
        for parameter in model.parameters():
            # Some start at or near zero, such as a head or a layer's scale.
            if parameter.abs().max() < 1e-4:
                parameter.normal_(std=0.1)
        for module in model.modules():
            if type(module).__name__ in ("Dropout", "StochasticDepth"):
                module.p = 0.0
            elif isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
                module.momentum = 1.0
        # This gives the batch norms their statistics.
        model(x[:8])
    return model, x
