"""Checks a pretrained model's predictions under `backend="tilegen"`, on random crops of your photographs. Needs timm.

python bench/models/pretrained.py cat.jpg coffee.png
"""

import argparse
import copy
import sys

import tilegen
import timm
import torch
from PIL import Image
from torchvision import transforms

CROPS = 128


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photographs", nargs="+")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--checkpoint", help="a file of weights, in place of a download")
    options = parser.parse_args()
    model = timm.create_model(options.model, not options.checkpoint, checkpoint_path=options.checkpoint).cuda().eval()
    settings = model.pretrained_cfg
    crop = transforms.RandomResizedCrop(settings["input_size"][1:], scale=(0.3, 1))
    prepare = transforms.Compose([crop, transforms.ToTensor(), transforms.Normalize(settings["mean"], settings["std"])])
    torch.manual_seed(0)
    photographs = [Image.open(path).convert("RGB") for path in options.photographs]
    x = torch.stack([prepare(photographs[index % len(photographs)]) for index in range(CROPS)]).cuda()

    exact = model(x)
    half, x = (copy.deepcopy(each).to(torch.half, memory_format=torch.channels_last) for each in (model, x))
    ours = torch.compile(half, backend="tilegen", options={"tilegen.always": True})
    errors = {}
    for name, logits in ("eager", half(x)), ("tilegen", ours(x)):
        errors[name] = float((logits - exact).abs().max())
        same = int((logits.argmax(1) == exact.argmax(1)).sum())
        print(f"{name} in half: {same} of {CROPS} classes as in floats; logits differ by {errors[name]:.3f} at most")
    print(f"{sum(bool(entry.kernel) for entry in tilegen.report())} of {len(tilegen.report())} layers ran on kernels")
    print("the first crops' classes:", exact.argmax(1)[: len(photographs)].tolist())
    sys.exit(not errors["tilegen"] <= 2 * errors["eager"])


if __name__ == "__main__":
    main()
