"""Decides which of a graph's convolutions go to a kernel: first by their shapes, and then by timing."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch._inductor.codecache import write_atomic

from .. import torch_device, torch_race
from ..registry import Registry
from ..torch_plans import Plan, plan_for
from . import building
from .matching import Match

# Above so many products for each element of input and output, a layer is bound by arithmetic, at which cuDNN is best.
_MOST_PRODUCTS = 450
# With more channels on both sides, cuDNN's tiles are full, and only a saved pass can gain.
_FEW_CHANNELS = 48


class Choice(NamedTuple):
    # None if PyTorch keeps the convolution.
    plan: Plan | None
    note: str
    # False if the reason may pass, as a lack of memory or of a compiler does.
    is_final: bool = True


def choose(matches: Sequence[Match], gpu: int, always: bool) -> list[Choice]:
    """For each match. If `always`, every one that gets a kernel is taken untimed."""
    obstacle = torch_race.obstacle()
    reasons = [None if always else _hopeless(match) or obstacle for match in matches]
    wanted = dict.fromkeys(match.convolution for match, reason in zip(matches, reasons, strict=True) if not reason)
    if not wanted:
        return [Choice(None, reason or "", not obstacle) for reason in reasons]
    library = building.build(wanted, gpu)
    registry = Registry(library)
    plans = {convolution: plan_for(registry, convolution, gpu) for convolution in wanted}
    timings = _Timings(library.parents[2], gpu)

    def decide(match: Match, plan: Plan | str) -> Choice:
        if isinstance(plan, str):
            return Choice(None, plan)
        notes = [f"with {absorbed}"] if (absorbed := str(match.convolution.epilogue)) else []
        if always:
            return Choice(plan, "".join(notes))
        if isinstance(times := timings.of(match, plan), str):
            return Choice(None, times, is_final=False)
        # There is no margin: where the GPU's times are equal, a kernel still takes less of the host's.
        if times.ours < times.theirs:
            return Choice(plan, "; ".join([*notes, str(times)]))
        return Choice(None, f"no faster: {times}")

    choices = [
        decide(match, reason or plans[match.convolution]) for match, reason in zip(matches, reasons, strict=True)
    ]
    timings.save()
    return choices


def _hopeless(match: Match) -> str | None:
    """Why it is not worth building a kernel to time."""
    x, weight, y = match.convolution.input.shape, match.convolution.filter.shape, match.convolution.output.shape
    if min(weight[1], weight[0] // match.convolution.geometry.groups) <= _FEW_CHANNELS:
        return None
    if math.prod(y) * math.prod(weight[1:]) > _MOST_PRODUCTS * (math.prod(x) + math.prod(y)):
        return "it has many channels, and is bound by arithmetic"
    return None if match.saves_pass else "it has many channels, and no epilogue that would save a pass"


class _Timings:
    """Kept beside the library, so that a warm start makes the same graph, which Inductor then finds in its cache."""

    def __init__(self, folder: Path, gpu: int) -> None:
        peer = torch_device.name(gpu), torch.__version__, torch_device.has_cudnn(), torch.backends.cudnn.benchmark
        self._path = folder / f"timings-{building.digest(peer)}.json"
        self._times: dict[str, list[float]] = json.loads(self._path.read_text()) if self._path.exists() else {}
        self._saved = len(self._times)

    def of(self, match: Match, plan: Plan) -> torch_race.Times | str:
        terms = match.saves_pass, match.is_linear
        key = building.digest(match.convolution, terms)
        if key not in self._times:
            if isinstance(times := torch_race.race(plan, *terms), str):
                return times
            self._times[key] = list(times)
        return torch_race.Times(*self._times[key])

    def save(self) -> None:
        if len(self._times) > self._saved:
            write_atomic(str(self._path), json.dumps(self._times))
