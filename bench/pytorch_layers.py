"""Times replaced layers beside PyTorch's own, as a user meets them: wall time a call, host overhead included.

for layout in channels_last channels_first; do
  tilegen build --problems bench/problems/pytorch-layers.csv --conv-kinds all --layout $layout --out $layout
  PYTHONPATH=$layout/python python bench/pytorch_layers.py --layout $layout
done
"""

import argparse
import collections
import copy
import csv
import itertools
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from tilegen_kernels.torch_layers import replace_convolutions
from tilegen_kernels.torch_thresholds import least_inputs
from torch import nn

MODES = ("inference", "training", "autocast_inference", "autocast_training", "compiled_inference", "compiled_training")
TURN_SECONDS = 1e-3


def layer_and_input(
    row: dict[str, str], batch: str, mode: str, options: argparse.Namespace
) -> tuple[nn.Module, torch.Tensor]:
    rank = 3 if row["d"] != "1" else 2 if row["h"] != "1" else 1
    size, taps = ([int(row[axis]) for axis in axes[-rank:]] for axes in ("dhw", "trs"))
    c, k, stride, pad = (int(row[column]) for column in ("c", "k", "stride", "pad"))
    layer = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[rank - 1](c, k, taps, stride, pad, bias=row["bias"] == "yes").cuda()
    count = edge_batch(layer, c * math.prod(size), mode) if batch == "edge" else int(batch)
    dtype = torch.float if options.float or mode.startswith("autocast") else torch.half
    layer, x = layer.to(dtype), torch.randn(count, c, *size, device="cuda", dtype=dtype)
    if options.layout == "channels_first" or rank == 1:
        return layer, x
    memory_format = torch.channels_last if rank == 2 else torch.channels_last_3d
    return layer.to(memory_format=memory_format), x.to(memory_format=memory_format)


def timer(layer: nn.Module, x: torch.Tensor, mode: str) -> Callable[[int], float]:
    """A function that gives the seconds a step, over so many steps."""
    trains, casts = mode.endswith("training"), mode.startswith("autocast")
    forward = torch.compile(layer, dynamic=False) if mode.startswith("compiled") else layer
    parameters = list(layer.parameters())
    with torch.set_grad_enabled(trains), torch.autocast("cuda", torch.half, enabled=casts):
        dy = torch.randn_like(forward(x))

    def measure(steps: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        with torch.set_grad_enabled(trains), torch.autocast("cuda", torch.half, enabled=casts):
            for _ in range(steps):
                y = forward(x)
                if trains:
                    torch.autograd.grad(y, parameters, dy)
                    # As leaving autocast for the optimizer's step would.
                    torch.clear_autocast_cache()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    return measure


def edge_batch(layer: nn.Module, image_elements: int, mode: str) -> int:
    """The least batch that is not left to PyTorch, where a replaced layer has least to gain."""
    least = least_inputs(layer)
    by_mode = (0, least.training, least.autocast, least.training, least.compiled, least.compiled_training)
    return int(by_mode[MODES.index(mode)] // image_elements) + 1


def compare(layer: nn.Module, x: torch.Tensor, mode: str, always: bool) -> list[float]:
    """The seconds a step of the layer, of a copy of it, and of its replacement."""
    torch.compiler.reset()
    layers = [layer, copy.deepcopy(layer), copy.deepcopy(layer)]
    replace_convolutions(layers[2], always=always)
    timers = [timer(each, x, mode) for each in layers]
    for measure in timers:
        measure(2)
    step = timers[0](3)
    steps = max(2, round(TURN_SECONDS / step))
    times: list[list[float]] = [[] for _ in layers]
    # In every order, so that all meet the same noise and the same predecessors. A slow step is steady.
    for order in [*itertools.permutations(range(3))] * (1 if step > TURN_SECONDS / 2 else 3):
        for index in order:
            timers[index](1)
            times[index].append(timers[index](steps))
    return [statistics.median(each) for each in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--problems", type=Path, default=Path(__file__).parent / "problems/pytorch-layers.csv")
    parser.add_argument("--layers", nargs="+", help="the names of some rows")
    parser.add_argument("--batches", nargs="+", default=["1", "edge", "128"], help="numbers, or `edge`")
    parser.add_argument("--modes", choices=MODES, nargs="+", default=MODES[:4])
    parser.add_argument("--layout", choices=("channels_last", "channels_first"), default="channels_last")
    parser.add_argument("--float", action="store_true", help="float tensors in place of half; build with --dtype tf32")
    parser.add_argument("--always", action="store_true", help="leave no call to PyTorch for being small")
    parser.add_argument("--cudnn-benchmark", action="store_true", help="let cuDNN time its engines first")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = options.cudnn_benchmark
    rows = list(csv.DictReader(options.problems.read_text().splitlines()))
    rows = [row for row in rows if not options.layers or row["name"] in options.layers]

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {options.layout}")
    print("mode,layer,batch,pytorch_us,speed_of_a_copy,speed_replaced")
    speeds = collections.defaultdict(list)
    for mode, row, batch in itertools.product(options.modes, rows, options.batches):
        if (mode, batch) == ("inference", "edge"):
            continue
        layer, x = layer_and_input(row, batch, mode, options)
        theirs, *others = compare(layer, x, mode, options.always)
        ratios = [theirs / other for other in others]
        speeds[mode, batch].append(ratios)
        print(mode, row["name"], len(x), f"{theirs * 1e6:.1f}", *(f"{ratio:.2f}" for ratio in ratios), sep=",")
    for (mode, batch), ratios_by_row in speeds.items():
        copies, ours = zip(*ratios_by_row, strict=True)
        summary = f"geometric mean {statistics.geometric_mean(ours):.2f}x, least {min(ours):.2f}x"
        print(f"{mode}, batch {batch}: {summary} (a copy of PyTorch's layer: least {min(copies):.2f}x)")


if __name__ == "__main__":
    main()
