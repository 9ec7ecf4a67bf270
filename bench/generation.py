#!/usr/bin/env python3
"""Times tilegen beside CUTLASS's generator.py, checks that both select the same names, and prints a Markdown table."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from process import Cost, run_once

ROOT = Path(__file__).resolve().parent.parent
ORACLE = "nvidia-cutlass==4.2.0.0"


@dataclass(frozen=True)
class Case:
    title: str
    writes: bool
    flags: str


CASES = [
    Case("write fixed + few channels, 80", True, "--architectures 80 --kernels fixed_channels,few_channels"),
    Case("write the default set, 90a", True, "--architectures 90a"),
    Case("write all convolutions, 80", True, "--architectures 80 --kernels all --operations conv2d,conv3d"),
    Case("write everything, 90a", True, "--architectures 90a --kernels all"),
    Case("write everything, 100a", True, "--architectures 100a --kernels all"),
    Case("list all convolutions, 80", False, "--architectures 80 --kernels all --operations conv2d,conv3d"),
    Case("list everything, 100a", False, "--architectures 100a --kernels all"),
    Case(
        "list a narrow filter at level max, 90a",
        False,
        "--architectures 90a --instantiation-level max --kernels gemm_f16_f16_f32_void_f16_128x128x64*tnn",
    ),
]


def measure(command: list[str], runs: int, inspect: Callable[[Path], object] = lambda _: None) -> Cost:
    """The median time and the highest peak memory, each run in an empty folder that `inspect` then sees."""
    costs = []
    # Nothing is deleted between runs, since a file system is slow to reuse what was just freed.
    with tempfile.TemporaryDirectory() as parent:
        for _ in range(runs):
            folder = Path(tempfile.mkdtemp(dir=parent))
            os.sync()
            costs.append(run_once(command, folder))
        inspect(folder)
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.mebibytes for cost in costs))


def names_in(path: Path) -> set[str]:
    return set(path.read_text().split())


def row(case: Case, binary: str, runs: int, peer_runs: int, cutlass: str) -> list[str]:
    flags = [*case.flags.split(), "--cuda-version", "13.0.0"]
    target = ["--generator-target", "library" if case.writes else "none", "--selected-kernel-list", "names"]
    names = []
    peer_command = [sys.executable, "-m", "cutlass_library.generator", *flags, *target, "--log-level", "error"]
    peer = measure(peer_command, peer_runs, lambda folder: names.append(names_in(folder / "names")))
    flags += ["--cutlass", cutlass]
    measure(
        [binary, "list", "--backend", "cutlass", *flags], 1, lambda folder: names.append(names_in(folder / "stdout"))
    )
    if names[0] != names[1]:
        sys.exit(f"{case.title}: generator.py and tilegen select different names")

    def cell(command: list[str]) -> tuple[str, float]:
        cost = measure(command, runs)
        return f"{cost.seconds * 1000:.0f} ms ({peer.seconds / cost.seconds:.0f}x)", cost.mebibytes

    arguments = ["generate" if case.writes else "list", "--backend", "cutlass", *flags]
    own, own_memory = cell([binary, *arguments])
    cargo, _ = cell(["cargo", "run", "--quiet", "--manifest-path", str(ROOT / "Cargo.toml"), "--", *arguments])
    drop_in, drop_in_memory = cell([binary, *flags, *target]) if case.writes else ("", 0.0)
    memory = f"{max(own_memory, drop_in_memory):.1f} / {peer.mebibytes:.1f}"
    return [case.title, f"{len(names[0]):,}", f"{peer.seconds:.2f} s", own, cargo, drop_in, memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run only the cases whose title holds this text")
    parser.add_argument("--runs", type=int, default=5, help="runs of tilegen a case")
    parser.add_argument("--peer-runs", type=int, default=1, help="runs of generator.py a case")
    parser.add_argument("--binary", type=Path, help="the tilegen to time; default: a fresh release build")
    parser.add_argument("--cutlass", type=Path, help=f"the checkout to compare with; default: pip installs {ORACLE}")
    options = parser.parse_args()

    for profile in ["dev"] if options.binary else ["dev", "release"]:
        subprocess.run(["cargo", "build", "--quiet", "--profile", profile], cwd=ROOT, check=True)
    binary = str((options.binary or ROOT / "target/release/tilegen").resolve())
    cutlass = options.cutlass and options.cutlass.resolve()
    oracle = cutlass / "python" if cutlass else ROOT / "target/oracle"
    if not cutlass and not oracle.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(oracle), ORACLE]
        subprocess.run(pip, check=True)
    os.environ["PYTHONPATH"] = str(oracle)
    # So that no timed run pays for compiling the peer to bytecode.
    subprocess.run([sys.executable, "-c", "import cutlass_library.generator"], check=True)

    titles = ["Job", "Kernels", "generator.py", "tilegen", "`cargo run`", "As drop-in", "Peak MiB, ours / theirs"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for case in CASES:
        if options.only in case.title:
            cells = row(case, binary, options.runs, options.peer_runs, str(cutlass or "pinned"))
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
