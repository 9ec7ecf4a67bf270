"""Prints a problem file of seeded, realistic layers with at most 32 channels on one side, to hunt for slow cases.

Rows differ in their pass, type and layout, so time them with the variant `as_given` of bench/kernels.
"""

import argparse
import csv
import math
import random
import sys

FEW = [1, 1, 2, 3, 3, 3, 3, 4, 4, 5, 6, 8, 9, 12, 13, 16]
NARROW = [8, 12, 16, 16, 18, 20, 24, 32, 32]
MANY = [24, 32, 32, 40, 48, 64, 64, 64, 80, 96, 128, 192, 256, 320, 512]
EMBEDDINGS = [96, 128, 192, 384, 768, 1024, 1152, 1280]

# By rank: filter sizes, and the sizes of the input's last axes.
FILTERS = {1: [3, 5, 7, 10, 11, 15, 31, 64], 2: [1, 3, 3, 3, 3, 4, 5, 5, 7, 7, 9, 11], 3: [1, 3, 3, 3, 5]}
SIZES = {
    1: [(1, 1, length) for length in (1000, 4096, 5000, 16000, 22050, 44100, 65536, 160000)],
    2: [(1, side, side) for side in (28, 32, 56, 64, 84, 112, 128, 224, 224, 227, 256, 299, 384, 512, 513, 640)]
    + [(1, 128, 1001), (1, 375, 1242), (1, 480, 640), (1, 540, 960), (1, 800, 1333), (1, 1001, 80)],
    3: [(16, 112, 112), (8, 224, 224), (32, 32, 32), (64, 64, 64), (91, 109, 91), (96, 96, 96), (128, 128, 128)],
}

GROUPS = [1] * 12 + [2, 4, 8, 8, 16, 24, 32]
GROUPED_CHANNELS = [3, 24, 32, 40, 58, 64, 72, 96, 116, 128, 144, 192, 256, 320, 480, 512, 672, 960, 1024]
GROUPED_FILTERS = {1: [3, 4, 7, 15, 31, 65], 2: [3, 3, 3, 3, 5, 5, 7, 7, 9, 13], 3: [3, 3, 5]}
GROUPED_SIZES = {
    1: [(1, 1, length) for length in (197, 500, 1024, 1500, 4096, 16000)],
    2: [(1, side, side) for side in (7, 8, 10, 14, 16, 19, 20, 28, 32, 38, 56, 64, 75, 112, 150, 256)] + [(1, 48, 156)],
    3: [(16, 14, 14), (13, 40, 40), (32, 32, 32), (16, 56, 56)],
}


def layer(draw: random.Random) -> dict[str, int | str]:
    kind = draw.choices(["first", "last", "narrow", "patches"], [9, 4, 5, 2])[0]
    rank = 2 if kind == "patches" else draw.choices([1, 2, 3], [2, 7, 1])[0]
    size, taps, dilation = draw.choice(SIZES[rank]), draw.choice(FILTERS[rank]), 1
    if kind == "patches":
        c, k = draw.choice([1, 3, 3, 3, 4]), draw.choice(EMBEDDINGS)
        taps = stride = draw.choice([2, 4, 8, 14, 14, 16, 16, 28])
    elif kind == "first":
        c, k, stride = draw.choice(FEW), draw.choice(MANY), min(draw.choice([1, 1, 2, 2, 2, 4]), taps)
    elif kind == "last":
        c, k, stride = draw.choice(MANY), draw.choice(FEW), 1
        taps = min(taps, 7)
    else:
        c, k, stride = draw.choice(NARROW), draw.choice(NARROW + MANY[:8]), min(draw.choice([1, 1, 1, 2]), taps)
        taps = min(taps, {1: 11, 2: 5, 3: 3}[rank])
        dilation = draw.choice([1, 1, 1, 2, 4]) if stride == 1 and taps > 1 else 1
    reach = (taps - 1) * dilation
    pad = 0 if kind == "patches" or (draw.random() < 0.2 and reach < min(size[-rank:])) else reach // 2
    return row(draw, kind, rank, size, c, k, taps, stride, pad, dilation)


def row(
    draw: random.Random,
    kind: str,
    rank: int,
    size: tuple[int, ...],
    c: int,
    k: int,
    taps: int,
    stride: int,
    pad: int,
    dilation: int,
) -> dict[str, int | str]:
    image_elements = math.prod(size) * (c + k / stride**rank)
    n = 2 ** max(0, round(math.log2(draw.choice([4e6, 2e7, 4e7, 8e7]) / image_elements)))
    t, r, s = (taps if axis >= 3 - rank else 1 for axis in range(3))
    return {
        "name": f"{kind}_{rank}d",
        "conv_kind": draw.choice(["fprop", "fprop", "dgrad", "wgrad"]),
        "dtype": draw.choices(["f16", "bf16", "tf32", "f32"], [4, 2, 3, 1])[0],
        "layout": draw.choice(["channels_last", "channels_first"]),
        **dict(zip("ndhwcktrs", (n, *size, c, k, t, r, s), strict=True)),
        "stride": stride,
        "pad": pad,
        "dilation": dilation,
    }


def grouped_layer(draw: random.Random) -> dict[str, int | str]:
    rank, group = draw.choices([1, 2, 3], [2, 9, 1])[0], draw.choice(GROUPS)
    taps = draw.choice(GROUPED_FILTERS[rank] if group == 1 else [3, 3, 3, 5][: 3 if rank == 3 else 4])
    stride = draw.choice([1, 1, 1, 2]) if taps < 10 else 1
    dilation = draw.choice([1] * 8 + [2, 6]) if stride == 1 and taps < 10 and rank < 3 else 1
    size = draw.choice(GROUPED_SIZES[rank])
    groups = max(2, draw.choice([count for count in GROUPED_CHANNELS if count * math.prod(size) < 2e7]) // group)
    c, k = groups * group, groups * group * (draw.choice([1] * 9 + [2]) if group == 1 else 1)
    shape = (c, k, taps, stride, (taps - 1) * dilation // 2, dilation)
    return {**row(draw, "depthwise" if group == 1 else "grouped", rank, size, *shape), "groups": groups}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--grouped", action="store_true", help="depthwise and grouped layers instead")
    settings = parser.parse_args()
    draw = random.Random(settings.seed)
    rows = [(grouped_layer if settings.grouped else layer)(draw) for _ in range(settings.count)]
    writer = csv.DictWriter(sys.stdout, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows({**each, "name": f"{each['name']}_{index}"} for index, each in enumerate(rows))


main()
