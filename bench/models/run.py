"""Times whole models under `backend="tilegen"` beside `torch.compile`'s own, and checks them against the stock model.

Needs a GPU, torchvision, psutil and the installed package:

  python bench/models/run.py inference,f16 training,f16 inference,f32 training,f32 > TABLE.csv

f16 is channels last, and trains under autocast; f32 is channels first. A training step is the forward and the backward
pass. Each is timed as a CUDA graph and without one, beside the faster of Inductor with and without freezing. Models are
compiled side by side, and all others are stopped while one is timed. `added_s` is a first compile's only with
`--jobs 1` and empty caches.
"""

import argparse
import collections
import functools
import os
import statistics
import sys
from pathlib import Path

# Otherwise importing PyTorch's compiler starts CUDA's driver, which a forked process then cannot use.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

import side_by_side
from contest import Figures, contest
from zoo import HEADLINE, MODELS, Case

VARIANTS = [f"{mode},{dtype}" for dtype in ("f16", "f32") for mode in ("inference", "training")]


def is_right(figures: Figures) -> bool:
    """Whether it is about as near to the stock model in exact floats as the stock model in its own type is."""
    pairs = zip(figures.errors["tilegen"], figures.errors["eager"], strict=True)
    return all(ours <= 2 * eager + 5e-3 for ours, eager in pairs)


def print_table(table: dict[Case, Figures]) -> None:
    print("case,tilegen_us,inductor_us,speed,tilegen_us_no_graph,inductor_us_no_graph,speed_no_graph,added_s,check")
    speeds = collections.defaultdict(list)
    for case, figures in table.items():
        cells = []
        for graphs, times in ("with", figures.graph_us), ("without", figures.plain_us):
            ours, theirs = times["tilegen"], min(time for name, time in times.items() if name != "tilegen")
            cells += [f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}"]
            if case.model in HEADLINE:
                speeds[f"{case.mode}, {case.dtype}, {graphs} CUDA graphs"].append(theirs / ours)
        print(" ".join(case), *cells, f"{figures.added_s:.0f}", "ok" if is_right(figures) else "WRONG", sep=",")
    for title, each in speeds.items():
        print(f"{title}: {statistics.geometric_mean(each):.2f}x over {len(each)} models", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("variants", nargs="+", choices=VARIANTS, metavar="VARIANT", help=", ".join(VARIANTS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the most models to compile at once")
    parser.add_argument("--timeout", type=float, default=3600, help="the seconds after which to print what there is")
    parser.add_argument("--details", type=Path, help="a folder for each model's report and kernel times")
    options = parser.parse_args()
    if options.details:
        options.details.mkdir(parents=True, exist_ok=True)
    cases = [Case(model, *variant.split(",")) for variant in options.variants for model in options.models]
    job, found = functools.partial(contest, details=options.details), {}
    for case, figures in side_by_side.results(job, cases, options.jobs, options.timeout):
        print(*case, figures or "failed", file=sys.stderr)
        found[case] = figures
    table = {case: found[case] for case in cases if found.get(case)}
    print_table(table)
    sys.exit(len(table) < len(cases) or not all(map(is_right, table.values())))


if __name__ == "__main__":
    main()
