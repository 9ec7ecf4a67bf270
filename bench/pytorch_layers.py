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
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from tilegen_kernels.torch_layers import replace_convolutions
from torch import nn

MODES = ("inference", "training", "autocast_inference", "autocast_training", "compiled_inference", "compiled_training")
TURNS, TURN_SECONDS = 9, 1e-3


def layer_and_input(row: dict[str, str], batch: int, channels_last: bool) -> tuple[nn.Module, torch.Tensor]:
    rank = 3 if row["d"] != "1" else 2 if row["h"] != "1" else 1
    size, taps = ([int(row[axis]) for axis in axes[-rank:]] for axes in ("dhw", "trs"))
    c, k, stride, pad = (int(row[column]) for column in ("c", "k", "stride", "pad"))
    layer = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[rank - 1](c, k, taps, stride, pad, bias=row["bias"] == "yes").cuda()
    x = torch.randn(batch, c, *size, device="cuda")
    if not channels_last or rank == 1:
        return layer, x
    memory_format = torch.channels_last if rank == 2 else torch.channels_last_3d
    return layer.to(memory_format=memory_format), x.to(memory_format=memory_format)


def timer(layer: nn.Module, x: torch.Tensor, mode: str) -> Callable[[int], float]:
    """A function that gives the seconds a step, over so many steps."""
    trains, casts = mode.endswith("training"), mode.startswith("autocast")
    if not casts:
        layer, x = layer.half(), x.half()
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


def compare(layer: nn.Module, x: torch.Tensor, mode: str) -> list[float]:
    """The seconds a step of the layer, of a copy of it, of its replacement, and of that with no threshold."""
    torch.compiler.reset()
    layers = [layer, *(copy.deepcopy(layer) for _ in range(3))]
    replace_convolutions(layers[2])
    replace_convolutions(layers[3], least_elements=0)
    timers = [timer(each, x, mode) for each in layers]
    for measure in timers:
        measure(2)
    steps = max(4, round(TURN_SECONDS / timers[0](4)))
    # In turns, so that all meet the same noise.
    turns = [[measure(steps) for measure in timers] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--problems", type=Path, default=Path(__file__).parent / "problems/pytorch-layers.csv")
    parser.add_argument("--layers", nargs="+", help="the names of some rows")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16, 128])
    parser.add_argument("--modes", choices=MODES, nargs="+", default=MODES[:4])
    parser.add_argument("--layout", choices=("channels_last", "channels_first"), default="channels_last")
    parser.add_argument("--cudnn-benchmark", action="store_true", help="let cuDNN time its engines first")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = options.cudnn_benchmark
    rows = list(csv.DictReader(options.problems.read_text().splitlines()))
    rows = [row for row in rows if not options.layers or row["name"] in options.layers]

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, f16, {options.layout}")
    print("mode,layer,batch,pytorch_us,speed_of_a_copy,speed_replaced,speed_with_no_threshold")
    speeds = collections.defaultdict(list)
    for mode, row, batch in itertools.product(options.modes, rows, options.batches):
        theirs, *others = compare(*layer_and_input(row, batch, options.layout == "channels_last"), mode)
        ratios = [theirs / other for other in others]
        speeds[mode, batch].append(ratios)
        print(mode, row["name"], batch, f"{theirs * 1e6:.1f}", *(f"{ratio:.2f}" for ratio in ratios), sep=",")
    for (mode, batch), ratios_by_row in speeds.items():
        copies, ours, _ = zip(*ratios_by_row, strict=True)
        summary = f"geometric mean {statistics.geometric_mean(ours):.2f}x, least {min(ours):.2f}x"
        print(f"{mode}, batch {batch}: {summary} (a copy of PyTorch's layer: least {min(copies):.2f}x)")


if __name__ == "__main__":
    main()
