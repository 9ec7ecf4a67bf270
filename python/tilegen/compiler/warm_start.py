"""Keeps what the pass did to a graph, so that a warm start can use AOTAutograd's cache, which skips the pass.

Each record has a random token, which is part of that cache's key. So cached code is found only by a process that has
loaded the record, and with it the kernels that the code calls.
"""

import functools
import pickle
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch._inductor.codecache import write_atomic
from torch._inductor.custom_graph_pass import get_hash_for_files
from torch.fx import GraphModule

from ..registry import Registry, RegistryError
from ..reports import Entry
from ..torch_convolution import Convolution
from ..torch_plans import Plan, plan_for
from . import building, launching


class Outcome(NamedTuple):
    # Each convolution that was taken, with its library and its GPU.
    plans: list[tuple[Convolution, Path, int]]
    entries: list[Entry]


class Record:
    def __init__(self, module: GraphModule, options: dict[str, Any]) -> None:
        self._path = building.cache() / f"graph-{building.digest(_circumstances(module), options)}.pickle"
        self.outcome: Outcome | None
        self.token, self.outcome = self._load() or (secrets.token_hex(), None)

    def forget(self) -> None:
        """To be called before any code is cached under the token."""
        self._path.unlink(missing_ok=True)

    def keep(self, outcome: Outcome) -> None:
        """Unless the token already stands for another outcome."""
        if self.outcome in (None, outcome):
            write_atomic(str(self._path), pickle.dumps((self.token, outcome)), make_dirs=True)

    def _load(self) -> tuple[str, Outcome] | None:
        registry = functools.cache(Registry)
        with suppress(OSError, RegistryError):
            token, outcome = pickle.loads(self._path.read_bytes())
            for convolution, library, gpu in outcome.plans:
                if not isinstance(plan := plan_for(registry(library), convolution, gpu), Plan):
                    return None
                launching.register(plan)
            return token, outcome
        return None


def source_hash() -> bytes:
    return get_hash_for_files(tuple(sorted(map(str, Path(__file__).parents[1].rglob("*.py")))))


def _circumstances(module: GraphModule) -> list[object]:
    """What tells graphs apart, and what the pass heeds that the cache's own key lacks."""
    cudnn = torch.backends.cudnn
    found = [
        module.print_readable(print_output=False, include_stride=True, include_device=True),
        (torch.is_grad_enabled(), torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")),
        (cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision),
        (torch.__version__, source_hash()),
    ]
    with suppress(building.BuildError, OSError):
        found.append(building.program_stamp())
    return found
