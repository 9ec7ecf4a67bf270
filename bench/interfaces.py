#!/usr/bin/env python3
"""Times each command and API on a small input, a usual one and one ten times larger, and prints a Markdown table.

cargo build --bins --examples && python3 bench/interfaces.py

It needs GNU time; CMake and nvcc on PATH; `pip install '.[onnx]'`; and a GPU of architecture 90. See --needs.
"""

import argparse
import itertools
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from process import Cost, run_once

ROOT = Path(__file__).resolve().parent.parent
Sizes = tuple[int, ...]

# Rows of a problem file, where a job compiles a kernel for each and where it does not.
FEW, MANY = (1, 3, 30), (1, 100, 1000)
NAMES = (1, 1000, 10_000)
# The last is the most that a problem file may have.
MOST = (1000, 10_000, 100_000)


@dataclass(frozen=True)
class Job:
    """The jobs of one size run in order in one folder, so a job may use what an earlier one left."""

    title: str
    unit: str
    sizes: Sizes
    command: str
    needs: str = "nothing"
    # Not timed.
    before: str = ""


BUILD = "tilegen build --problems layers.csv --architectures 90"
FILTER = "--kernel-filter-file names.txt --architectures 80"
CUTLASS = "--backend cutlass --out cutlass"
EMPTY_CACHE = "tilegen cache clean"
PYTHON = shlex.quote(sys.executable)
API = f"{PYTHON} {shlex.quote(str(ROOT / 'bench/api.py'))}"
CMAKE = "sh -c 'cmake -S kernels -B cmake && cmake --build cmake -j $(nproc)'"
GENERATE = "tilegen --problems layers.csv --architectures 90 --out kernels"

JOBS = [
    Job("`problems`", "rows", MANY, "tilegen problems --problems layers.csv"),
    Job("`list --problems`", "rows", MANY, "tilegen list --problems layers.csv"),
    Job("`generate --problems`", "rows", MANY, "tilegen --problems layers.csv"),
    Job("`generate` again", "rows", MANY, "tilegen --problems layers.csv"),
    Job("`list --problems`, a huge file", "rows", MOST, "tilegen list --problems layers.csv"),
    Job("`generate --problems`, a huge file", "rows", MOST, "tilegen --problems layers.csv"),
    Job("`list --problems`, in groups", "grouped rows", NAMES, "tilegen list --problems layers.csv"),
    Job("`generate --problems`, in groups", "grouped rows", NAMES, "tilegen --problems layers.csv --out grouped"),
    Job("`generate --problems --backend cutlass`", "rows", MANY, f"tilegen --problems layers.csv {CUTLASS}"),
    Job("`explain --problems`", "rows", (1, 10, 100), "tilegen explain --problems layers.csv", "cuda", EMPTY_CACHE),
    Job("`list` by a filter file", "names", NAMES, f"tilegen list {FILTER}"),
    Job("`list --json`", "names", NAMES, f"tilegen list --json {FILTER}"),
    Job("`generate` by a filter file", "names", NAMES, f"tilegen {FILTER}"),
    Job("`Manifest::from_json`", "kernels", NAMES, "api manifest emitted/manifest.json"),
    Job("`generate` as a drop-in", "names", NAMES, f"tilegen --generator-target library {FILTER}"),
    Job("`list --families`", "families", (1, 10, 100), "tilegen list --families families.toml --architectures 80"),
    Job("`explain NAME...`", "names", (1, 5, 50), "xargs -a names.txt tilegen explain --architectures 80"),
    Job("`Reference::result`, 64x64x3 to 32", "images", (1, 16, 160), "api reference {size}"),
    Job("`write_problems`", "layers", FEW, f"{API} write_problems {{size}}", "torch"),
    Job(
        "`python -m tilegen.readers`",
        "layers",
        FEW,
        f"{PYTHON} -m tilegen.readers model.onnx --out model.csv",
        "torch",
        f"{API} export {{size}}",
    ),
    Job("`build`, empty cache", "rows", FEW, BUILD, "cuda", EMPTY_CACHE),
    Job("`build` again", "rows", FEW, BUILD, "cuda"),
    Job("`build --shard 1/1`, cached", "rows", FEW, f"{BUILD} --shard 1/1 --out parts", "cuda"),
    Job("`build --link`, cached", "rows", FEW, f"{BUILD} --link --out parts", "cuda"),
    Job("`Builder::compile`, cached", "rows", FEW, "env OUT_DIR=script api builder layers.csv", "cuda"),
    Job("`Registry::open` and `select`", "rows", FEW, "api select layers.csv", "cuda"),
    Job("CMake on a generated folder", "rows", FEW, CMAKE, "cuda", GENERATE),
    Job(
        "`verify --problems`, cached",
        "rows",
        FEW,
        "tilegen verify --problems layers.csv --architectures 90",
        "gpu",
        BUILD,
    ),
    Job(
        "`Registry` and `select` in Python",
        "rows",
        FEW,
        f"{API} select rows.json",
        "gpu",
        "tilegen problems --problems layers.csv > rows.json",
    ),
    Job("`verify --random`", "cases", (1, 100, 1000), "tilegen verify --library emitted --random {size}", "gpu", BUILD),
    Job("`Registry::run`, no launch", "calls", (1, 10**5, 10**6), "api run layers.csv {size}", "gpu", BUILD),
    Job("`tune`, empty cache", "rows", FEW, "tilegen tune --problems layers.csv --backend native", "gpu", EMPTY_CACHE),
    Job("`build --tuning`, cached", "rows", FEW, "tilegen build --tuning tuning.json --out tuned", "gpu"),
    Job("`doctor`", "rows", FEW, "tilegen doctor", "cuda"),
    Job("`cache`", "rows", FEW, "tilegen cache", "cuda"),
    Job("`cache clean`", "rows", FEW, EMPTY_CACHE, "cuda"),
    Job("`torch.compile`, Inductor alone", "layers", FEW, f"{API} inductor {{size}}", "gpu", "rm -rf inductor"),
    Job(
        "`torch.compile`, empty caches",
        "layers",
        FEW,
        f"{API} tilegen {{size}}",
        "gpu",
        f"rm -rf inductor; {EMPTY_CACHE}",
    ),
    Job("`torch.compile` again", "layers", FEW, f"{API} tilegen {{size}}", "gpu"),
    Job("`completions bash`", "", (1,), "tilegen completions bash"),
]
NEEDS = ("nothing", "torch", "cuda", "gpu")


def layers(count: int) -> str:
    """Seeded at random, so that nothing was tuned to them."""
    draw, rows = random.Random(count), ["n,h,w,c,k,r,s,stride,pad"]
    for _ in range(count):
        n, h, w = draw.choice([1, 8, 32]), draw.randint(32, 320), draw.randint(32, 320)
        taps = draw.choice([3, 3, 4, 5, 7])
        c, k, stride = draw.randint(1, 8), 8 * draw.randint(1, 16), draw.choice([1, 2])
        rows.append(f"{n},{h},{w},{c},{k},{taps},{taps},{stride},{taps // 2}")
    return "\n".join(rows)


def grouped_layers(count: int) -> str:
    command = [sys.executable, str(ROOT / "bench/draw_layers.py"), "--grouped", "--count", str(count)]
    return subprocess.check_output(command, text=True)


def names(count: int) -> str:
    command = ["tilegen", "list", "--backend", "cutlass", "--kernels", "all", "--architectures", "80"]
    return "\n".join(random.Random(count).sample(subprocess.check_output(command, text=True).split(), count))


def families(count: int) -> str:
    kinds = ("fixed_channels", "few_channels", "conv2d", "conv3d", "gemm")
    choices = itertools.islice(itertools.product(kinds, (64, 128), (64, 128), range(3, 8)), count)
    tile = "{{ shape = [{}, {}, 32], stages = {}, warps = [2, 2, 1] }}".format
    return "".join(f'[[family]]\nkind = "{kind}"\ninput = "f16"\ntiles = [{tile(*rest)}]\n' for kind, *rest in choices)


def write_input(unit: str, size: int, folder: Path) -> None:
    rows = grouped_layers(size) if unit == "grouped rows" else layers(size if unit == "rows" else 1)
    (folder / "layers.csv").write_text(rows)
    if unit == "names":
        (folder / "names.txt").write_text(names(size))
    if unit == "families":
        (folder / "families.toml").write_text(families(size))


def measure(job: Job, size: int, scratch: Path) -> Cost:
    folder = scratch / f"{size}_of_{'_'.join(map(str, job.sizes))}"
    folder.mkdir(exist_ok=True)
    write_input(job.unit, size, folder)
    # Each problem file has a cache of its own, which a job may empty. With CUDA installed, nothing is fetched into it.
    os.environ["TILEGEN_CACHE"] = str(scratch / f"cache_{size if job.unit in ('rows', 'layers') else 1}")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    before, command = (line.replace("{size}", str(size)) for line in (job.before, job.command))
    subprocess.run(before, shell=True, cwd=folder, check=True, capture_output=True)
    return run_once(shlex.split(command), folder)


def cell(cost: Cost) -> str:
    time = f"{cost.seconds * 1000:.0f} ms" if cost.seconds < 1 else f"{cost.seconds:.1f} s"
    return f"{time}, {cost.mebibytes:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", type=Path, default=ROOT / "target/debug", help="holds tilegen and examples/api")
    parser.add_argument("--needs", choices=NEEDS, nargs="+", default=NEEDS, help="run only the jobs that need these")
    parser.add_argument("--only", default="", help="a regular expression that the titles of the jobs must hold")
    options = parser.parse_args()
    target = options.target.resolve()
    os.environ["PATH"] = os.pathsep.join([str(target), str(target / "examples"), os.environ["PATH"]])

    print("| Job | Sizes | Small | Usual | Ten times larger |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for job in JOBS:
            if job.needs in options.needs and re.search(options.only, job.title):
                cells = [cell(measure(job, size, Path(scratch))) for size in job.sizes]
                sizes = f"{' / '.join(f'{size:,}' for size in job.sizes)} {job.unit}" if job.unit else ""
                print("|", " | ".join([job.title, sizes, *cells, *[""] * (3 - len(cells))]), "|", flush=True)


if __name__ == "__main__":
    main()
