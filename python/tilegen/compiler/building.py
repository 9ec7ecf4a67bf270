"""Runs the `tilegen` program to build a library for a graph's convolutions."""

import hashlib
import importlib.metadata
import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from torch._inductor.codecache import write_atomic
from torch._inductor.runtime.runtime_utils import cache_dir

from .. import torch_device
from ..torch_convolution import Convolution
from .problem_files import problem_file


class BuildError(RuntimeError):
    pass


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def program() -> Path:
    """The one that was installed with this package, or else the one on the path."""
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("tilegen") or ():
            if file.name == "tilegen":
                return Path(str(file.locate()))
    if found := shutil.which("tilegen"):
        return Path(found)
    raise BuildError("there is no `tilegen` program; install the package with pip")


def program_stamp() -> tuple[int, int]:
    """It changes when another program is installed."""
    status = program().stat()
    return status.st_size, status.st_mtime_ns


def cache() -> Path:
    return Path(cache_dir(), "tilegen")


def build(convolutions: Collection[Convolution], gpu: int) -> Path:
    """Gives the library's path. It is kept in Inductor's cache, in a folder for these convolutions and this program."""
    rows = problem_file({convolution: f"row_{number}" for number, convolution in enumerate(convolutions, 1)})
    tilegen, version = program(), torch_device.architecture(gpu)
    # Plain 90 would compile each kernel a second time, for newer GPUs.
    architecture = "90a" if version == 90 else str(version)
    folder = cache() / digest(rows, architecture, program_stamp())
    library, finished = folder / "emitted/lib/libtilegen_kernels.so", folder / "finished"
    if not (finished.exists() and library.exists()):
        write_atomic(str(folder / "problems.csv"), rows, make_dirs=True)
        flags = ["--problems", "problems.csv", "--architectures", architecture, "--allow-unserved", "--allow-empty"]
        _run([tilegen, "build", *flags, "--out", "emitted"], folder, len(convolutions))
        finished.touch()
    return library


def _run(command: list[str | os.PathLike[str]], folder: Path, count: int) -> None:
    line, is_live = f"tilegen: building kernels for {count} convolutions", sys.stderr.isatty()
    print(line, end="" if is_live else "\n", file=sys.stderr, flush=True)
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for seconds in itertools.count(1):
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=1)
                break
            if is_live:
                print(f"\r{line}, {seconds} s", end="", file=sys.stderr, flush=True)
    if is_live:
        print(file=sys.stderr)
    if process.returncode:
        raise BuildError(f"`tilegen build` failed:\n{output.strip()}")
