"""Times whole models under `backend="tilegen"` beside `torch.compile`'s own, and checks them against the stock model.

Needs a GPU, torchvision and the installed package:

  python bench/models/run.py --modes inference training --dtypes f16 f32

Models are compiled side by side and timed one at a time, as a CUDA graph of the whole step and without one. The peer
is the faster of Inductor with and without freezing. A training step is the forward and the backward pass. A time is
the least of five turns of 20 ms.
"""

import argparse
import collections
import contextlib
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from zoo import HEADLINE, MODELS, Case

COMPILERS = ("tilegen", "inductor", "freezing")
Figures = dict[Case, dict[str, dict[str, Any]]]


def contend(*arguments: Any) -> None:
    # Importing PyTorch's compiler starts CUDA's driver, after which a process cannot be forked.
    import contender

    contender.contend(*arguments)


def measure(options: argparse.Namespace) -> Figures:
    """A contender that failed, or was not compiled in time, has no figures."""
    cases = itertools.starmap(Case, itertools.product(options.models, options.modes, options.dtypes))
    figures: Figures = {
        case: {compiler: {} for compiler in options.compilers if (case.mode, compiler) != ("training", "freezing")}
        for case in cases
    }
    waiting = collections.deque((case, compiler) for case in figures for compiler in figures[case])
    compiling: dict[Any, tuple[Case, str, Any]] = {}
    ready: dict[Connection, tuple[Case, str]] = {}
    deadline = time.monotonic() + options.timeout
    while (waiting or compiling) and time.monotonic() < deadline:
        while waiting and len(compiling) < options.jobs:
            (case, compiler), (ours, theirs) = waiting.popleft(), multiprocessing.Pipe()
            arguments = case, compiler, options.lock, options.details, theirs
            process = multiprocessing.get_context("fork").Process(target=contend, args=arguments)
            process.start()
            theirs.close()
            compiling[ours] = case, compiler, process
        answered: list[Any] = wait(compiling, timeout=1)
        for pipe in answered:
            case, compiler, _ = compiling.pop(pipe)
            with contextlib.suppress(EOFError):
                figures[case][compiler] = pipe.recv()
                ready[pipe] = case, compiler
            print(*case, compiler, figures[case][compiler] or "failed", file=sys.stderr)
    for case, compiler, process in compiling.values():
        print(*case, compiler, "timed out", file=sys.stderr)
        process.kill()
    for pipe, (case, compiler) in ready.items():
        pipe.send(None)
        figures[case][compiler] |= pipe.recv()
    for pipe in ready:
        pipe.send(None)
    return figures


def is_right(figures: dict[str, Any]) -> bool:
    """Whether it is about as near to the stock model in floats as the stock model in its own type is."""
    return all(ours <= 2 * eager + 5e-3 for ours, eager in zip(figures["errors"], figures["eager_errors"], strict=True))


def report(figures: Figures) -> bool:
    print("model,mode,dtype,peer_us,tilegen_us,speed,peer_us_no_graph,tilegen_us_no_graph,speed_no_graph,build_s,check")
    speeds, is_sound = collections.defaultdict(list), True
    for case, by_compiler in sorted(figures.items()):
        ours = by_compiler.get("tilegen")
        peers = [each for compiler, each in by_compiler.items() if compiler != "tilegen" and each]
        is_sound &= all(by_compiler.values()) and (not ours or is_right(ours))
        if not ours or not peers:
            continue
        cells = []
        for timing in "graph_us", "plain_us":
            theirs = min(peer[timing] for peer in peers)
            cells += [f"{theirs:.0f}", f"{ours[timing]:.0f}", f"{theirs / ours[timing]:.2f}"]
            if case.model in HEADLINE:
                speeds[case.mode, case.dtype, timing].append(theirs / ours[timing])
        print(*case, *cells, f"{ours['build_s']:.0f}", "ok" if is_right(ours) else "WRONG", sep=",")
    for (mode, dtype, timing), each in speeds.items():
        graphs = "with" if timing == "graph_us" else "without"
        print(f"{mode}, {dtype}, {graphs} CUDA graphs: {statistics.geometric_mean(each):.2f}x over {len(each)} models")
    return is_sound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--modes", nargs="+", choices=("inference", "training"), default=["inference"])
    parser.add_argument("--dtypes", nargs="+", choices=("f16", "f32"), default=["f16"])
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=COMPILERS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the most models to compile at once")
    parser.add_argument("--timeout", type=float, default=3600, help="the seconds that all compiling may take")
    parser.add_argument("--lock", type=Path, default=Path(tempfile.gettempdir(), "gpu.lock"), help="held while timing")
    parser.add_argument("--details", type=Path, help="a folder for each model's report and kernel times")
    sys.exit(not report(measure(parser.parse_args())))


if __name__ == "__main__":
    main()
