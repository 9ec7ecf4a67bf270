"""Measures the CPU time that compiling takes, beside the plain ways to compile the same kernels.

cargo build && python3 bench/compile_cost.py
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu: float
    wall: float


def measure(*command: str | Path, cache: Path) -> Cost:
    def children_cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu, wall = children_cpu(), time.perf_counter()
    run = subprocess.run(command, env={**os.environ, "TILEGEN_CACHE": str(cache)}, capture_output=True, check=False)
    if run.returncode:
        raise SystemExit(run.stderr.decode())
    return Cost(children_cpu() - cpu, time.perf_counter() - wall)


class Bench:
    def __init__(self, tilegen: Path, architecture: str, scratch: Path) -> None:
        self.tilegen, self.architecture, self.scratch = tilegen, architecture, scratch
        self.cache, self.out = scratch / "cache", scratch / "out"
        # Fetches and probes the tools, which is paid once.
        self.build(self.sample("cutlass", "fixed_channels", 1), "--shard", "1/1")
        report = subprocess.check_output([tilegen, "doctor"], env={**os.environ, "TILEGEN_CACHE": str(self.cache)})
        cuda = next(line for line in report.decode().splitlines() if line.startswith("CUDA "))
        self.nvcc = cuda.removeprefix("CUDA").split(", version")[0].strip()

    def names(self, backend: str, kernels: str) -> list[str]:
        command = ["list", "--backend", backend, "--kernels", kernels, "--architectures", self.architecture]
        return subprocess.check_output([self.tilegen, *command], text=True).split()

    def sample(self, backend: str, kernels: str, count: int) -> list[str]:
        """Evenly spread over what the filter selects."""
        names = self.names(backend, kernels)
        return names[:: max(1, len(names) // count)][:count]

    def build(self, names: list[str], *flags: str, cold: bool = True) -> Cost:
        if cold:
            measure(self.tilegen, "cache", "clean", cache=self.cache)
        chosen = self.scratch / "filter.txt"
        chosen.write_text("".join(f"^{name}$\n" for name in names))
        selection = ["--kernel-filter-file", str(chosen), "--architectures", self.architecture, "--out", str(self.out)]
        return measure(self.tilegen, "build", *selection, *flags, cache=self.cache)

    def plain_nvcc(self) -> float:
        """The CPU time of `nvcc -c` on each source of the last build."""
        kernels = json.loads((self.out / "manifest.json").read_text())["kernels"]
        flags = ["-c", "-std=c++17", "--expt-relaxed-constexpr", f"-I{self.out}/include", f"-o={self.scratch}/plain.o"]
        return sum(
            measure(self.nvcc, *flags, f"-arch=sm_{arch}", self.out / kernel["source"], cache=self.cache).cpu
            for kernel in kernels
            for arch in kernel["architectures"]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tilegen", type=Path, default=Path(__file__).parent.parent / "target/debug/tilegen")
    parser.add_argument("--architecture", default="80")
    parser.add_argument("--kernels", default="fixed_channels", help="the filter to draw kernels from")
    parser.add_argument("--count", type=int, default=8, help="how many kernels of each backend")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.tilegen, arguments.architecture, Path(scratch))
        print("| Kernels | tilegen, CPU s each | Plain way | CPU s each | Ratio |\n|---|---|---|---|---|")

        def row(title: str, count: int, ours: float, way: str, plain: float) -> None:
            print(f"| {count} {title} | {ours / count:.2f} | {way} | {plain / count:.2f} | {plain / ours:.1f} |")

        # A single shard compiles the kernels and nothing else.
        cutlass = bench.sample("cutlass", arguments.kernels, arguments.count)
        alone = sum(bench.build([name], "--shard", "1/1").cpu for name in cutlass)
        row("CUTLASS", len(cutlass), bench.build(cutlass, "--shard", "1/1").cpu, "one file each", alone)
        native = bench.sample("native", arguments.kernels, arguments.count)
        row("native", len(native), bench.build(native, "--shard", "1/1").cpu, "`nvcc -c`", bench.plain_nvcc())

        first, second = bench.build(native), bench.build(native, cold=False)
        fewer = bench.build(native[1:], cold=False)
        print("\n| The native kernels' library | CPU s | Wall s |\n|---|---|---|")
        for title, cost in (("From an empty cache", first), ("Again", second), ("With one kernel fewer", fewer)):
            print(f"| {title} | {cost.cpu:.2f} | {cost.wall:.2f} |")


if __name__ == "__main__":
    main()
