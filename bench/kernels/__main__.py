"""Checks a built library's kernels on a problem file, and times them beside cuDNN, CUTLASS and the card's floor.

A variant is words joined by commas; the default is fprop,f16,channels_last:
  fprop, dgrad, wgrad              the conv kind
  f16, bf16, tf32, f32, s8         the type
  channels_last, channels_first    the layout
  u8                               bytes in, with bias and SiLU; PyTorch casts, normalises, convolves and activates
  few                              the best few_channels kernel, in place of the registry's choice
  as_given                         each row in its own conv kind, type and layout
  FLAG=VALUE                       any of tilegen's flags for all rows, such as bias=yes,activation=relu
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peer
import torch
from layer import ROLES, Layer
from ours import Buffers, Library
from report import Row, summary, write_csv
from timing import bytes_per_us, flops_per_us

WORDS = {
    **{kind: [f"--conv-kinds={kind}"] for kind in ("fprop", "dgrad", "wgrad")},
    **{dtype: [f"--dtype={dtype}"] for dtype in ("f16", "bf16", "tf32", "f32", "s8")},
    **{layout: [f"--layout={layout}"] for layout in ("channels_last", "channels_first")},
    "u8": ["--input-type=u8", "--bias=yes", "--activation=silu"],
    "few": [],
    "as_given": [],
}

# Of the largest value. The exact check is `tilegen verify`; this one shows that both sides did the same job.
PEER_TOLERANCE = 0.02


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/kernels", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("problems", type=Path, help="a problem file")
    parser.add_argument("variants", nargs="*", default=["fprop"], help="each is a table of its own")
    parser.add_argument("--library", type=Path, default=Path("emitted"), help="an output folder of `tilegen build`")
    parser.add_argument("--tilegen", default="tilegen", help="the tilegen program")
    parser.add_argument("--out", type=Path, help="a folder for each variant's table (CSV)")
    parser.add_argument("--rows", default="", help="a regular expression that the rows' names must hold")
    parser.add_argument("--peers", default="as_is,same_layout,prepared,product,cutlass", help="any of these, or none")
    parser.add_argument("--over-floor", type=float, default=0, help="time cuDNN only where ours is so many floors")
    parser.add_argument("--autotune", type=int, default=0, help="cuDNN engines to try: 0 for all, -1 for its heuristic")
    parser.add_argument("--each-kernel", action="store_true", help="also print the time of every native kernel")
    parser.add_argument("--no-verify", action="store_true", help="skip `tilegen verify`, if it has just been run")
    return parser.parse_intermixed_args()


@contextlib.contextmanager
def surviving(row: Row) -> Iterator[None]:
    """Makes a failure the row's, so that the other rows are still measured."""
    try:
        yield
    except (RuntimeError, LookupError, ValueError) as error:
        row.errors.append(str(error).partition("\n")[0])


class Variant:
    def __init__(self, settings: argparse.Namespace, library: Library, words: str) -> None:
        self.settings, self.library = settings, library
        self.only_few = "few" in words.split(",")
        flags = [flag for word in words.split(",") for flag in WORDS.get(word, [f"--{word}"])]
        self.flags = [f"--problems={settings.problems}", *flags]

    def tilegen(self, *arguments: str, check: bool) -> list[Any]:
        command = [self.settings.tilegen, *arguments, *self.flags]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=check).stdout
        return [json.loads(line) for line in output.splitlines()]

    def unverified(self, chosen: list[tuple[Row, str]]) -> list[tuple[Row, str]]:
        """The rows on which their kernel does not pass, each with the reason."""
        if self.settings.no_verify or not chosen:
            return []
        kernels = ",".join({kernel for _, kernel in chosen})
        lines = self.tilegen(
            "verify", "--json", f"--library={self.settings.library}", f"--kernels={kernels}", check=False
        )
        outcomes = {(line["case"], line["kernel"]): line.get("reason") for line in lines}
        reasons = [(row, kernel, outcomes.get((row.name, kernel), "it was not verified")) for row, kernel in chosen]
        return [(row, f"{kernel}: {reason}") for row, kernel, reason in reasons if reason]

    def candidates(self, problem: Any) -> list[Any]:
        if not self.only_few:
            return [self.library.selected(problem)]
        if few := [kernel for kernel in self.library.takers(problem, "native") if "few_channels" in kernel.name]:
            return few
        raise LookupError("no few_channels kernel takes the problem")

    def run(self) -> list[Row]:
        lines = [line for line in self.tilegen("problems", check=True) if re.search(self.settings.rows, line["name"])]
        rows = [Row(line["name"]) for line in lines]
        jobs = []
        for row, line in zip(rows, lines, strict=True):
            with surviving(row):
                jobs.append((row, line["problem"], self.candidates(line["problem"])))
        # In a process of its own, so that a kernel that faults is never launched in this one.
        for row, reason in self.unverified([(row, kernel.name) for row, _, kernels in jobs for kernel in kernels]):
            row.errors.append(reason)
        for row in rows:
            if row.errors:
                print(row, flush=True)
        for row, problem, kernels in jobs:
            if not row.errors:
                with surviving(row):
                    self.measure(row, problem, kernels)
                print(row, flush=True)
                torch.cuda.empty_cache()
        for row, reason in self.unverified([(row, row.cutlass_kernel) for row in rows if row.cutlass_kernel]):
            del row.times["cutlass"]
            row.errors.append(reason)
            print(row, flush=True)
        return rows

    def measure(self, row: Row, problem: Any, kernels: list[Any]) -> None:
        layer, peers = Layer.of(problem), self.settings.peers.split(",")
        buffers = Buffers(self.library, problem)
        time, kernel = buffers.fastest(kernels, finalists=3)[0]
        row.kernel, row.times = kernel.name, {"tilegen": time, "floor": layer.floor_us()}
        if self.settings.each_kernel:
            for time, other in buffers.fastest(self.library.takers(problem, "native"), finalists=sys.maxsize):
                print(f"    {time:9.1f} us  {other.name}")
        if "cutlass" in peers and (instances := self.library.takers(problem, "cutlass")):
            with surviving(row):
                row.times["cutlass"], best = buffers.fastest(instances, finalists=4)[0]
                row.cutlass_kernel = best.name
        wants_cudnn = {"as_is", "same_layout", "prepared", "product"}.intersection(peers) and peer.can_run(layer)
        if not wants_cudnn or row.times["tilegen"] < self.settings.over_floor * row.times["floor"]:
            return
        channels_last = problem["input"]["layout"] == "channels_last"
        # Only tensors that lie alike in memory are given the same random values.
        if all(
            (problem[role]["layout"], problem[role]["row_pitch"]) == (problem["input"]["layout"], 0) for role in ROLES
        ):
            theirs = peer.calls(layer, channels_last)[0]()
            largest = max(-theirs.min().item(), theirs.max().item())
            difference = theirs.sub_(buffers.result(kernel)).abs_().max().item()
            if not difference <= PEER_TOLERANCE * largest:
                row.errors.append(f"it differs from PyTorch's result by {difference:.3g}, of at most {largest:.3g}")
            del theirs
        del buffers
        if "as_is" in peers:
            row.times["cudnn_as_is"] = peer.as_is_us(layer)
        if "same_layout" in peers:
            row.times["cudnn_same_layout"] = peer.cudnn_us(layer, channels_last)
        if "prepared" in peers:
            row.times["cudnn_prepared"] = peer.prepared_us(layer)
        if "product" in peers and peer.is_product(layer):
            row.times["product"] = peer.matrix_product_us(peer.space_to_depth(layer))


def main() -> int:
    settings = options()
    library = Library(settings.library)
    torch.backends.cudnn.benchmark = settings.autotune >= 0
    torch.backends.cudnn.benchmark_limit = max(settings.autotune, 0)
    torch.cuda.set_stream(torch.cuda.Stream())
    machine = f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{machine}, {bytes_per_us() / 1e6:.2f} TB/s, {flops_per_us('f16') / 1e6:.0f} TFLOP/s in f16")
    failed = False
    for words in settings.variants:
        print(f"\n== {settings.problems.name}: {words}", flush=True)
        rows = Variant(settings, library, words).run()
        print(summary(rows), flush=True)
        failed |= not rows or any(row.errors for row in rows)
        if settings.out:
            settings.out.mkdir(parents=True, exist_ok=True)
            stem = re.sub(r"\W", "-", f"{settings.problems.stem}-{words}")
            write_csv(rows, settings.out / f"{stem}.csv")
    return int(failed)


sys.exit(main())
