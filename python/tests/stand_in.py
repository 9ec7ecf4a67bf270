"""The CPU as a GPU: real registries, linked to the stand-in for CUDA's driver and to kernels that run on the host."""

import contextlib
import json
import re
import subprocess
from pathlib import Path
from unittest import mock

import torch
from tilegen import torch_device
from tilegen.compiler import building

MOCK = Path(__file__).parents[2] / "tests/runtime/mock"


def run(*command, folder=None):
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def timed(call):
    """Each kernel wins: it is timed first, and all that follows takes longer."""
    call()
    timed.clock += 1
    return 2 - timed.clock % 2


timed.clock = 0


class StandIn:
    def __init__(self, folder):
        self.folder, self.objects = folder, None

    def install(self, patches):
        device = {
            "TYPE": "cpu",
            "index_of": lambda tensor: 0,
            "is_present": lambda: True,
            "current": lambda: 0,
            "selected": lambda index: contextlib.nullcontext(),
            "stream": lambda index: 0,
            "name": lambda index: "stand-in",
            "architecture": lambda index: 80,
            "is_capturing": lambda: False,
            "microseconds": timed,
            "has_cudnn": lambda: torch.backends.cudnn.enabled,
        }
        patches.enter_context(mock.patch.multiple(torch_device, **device))
        patches.enter_context(mock.patch.object(building, "_run", self.build))

    def build(self, command, folder, _count):
        """Does for `tilegen build` with the output folder `emitted`."""
        program, _, *flags = command
        run(program, "generate", *flags, folder=folder)
        emitted = folder / "emitted"
        cuda = Path(re.search(r"(/\S+)/bin/nvcc", run(program, "doctor"))[1])
        compiler = "c++", "-std=c++17", "-fPIC", "-Iinclude", "-isystem", cuda / "include", "-I", MOCK
        if not self.objects:
            self.objects = [self.folder / "driver.o", self.folder / "kernel.o"]
            (emitted / "kernel.cpp").write_text('#include "kernels.h"\nMOCK_KERNEL(any_kernel, "")\n')
            for source, target in zip((MOCK / "cuda.cpp", "kernel.cpp"), self.objects, strict=True):
                run(*compiler, "-O1", "-c", source, "-o", target, folder=emitted)
        manifest = json.loads((emitted / "manifest.json").read_text())
        aliases = {f"-Wl,--defsym={kernel['symbol']}=any_kernel" for kernel in manifest["kernels"]}
        (emitted / "lib").mkdir(exist_ok=True)
        sources = [*emitted.glob("src/registry/*.cpp"), *self.objects]
        run(
            *compiler,
            "-shared",
            "-Wl,-Bsymbolic",
            *sources,
            *aliases,
            "-o",
            f"lib/lib{manifest['name']}.so",
            folder=emitted,
        )
