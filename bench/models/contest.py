"""Compiles one case with each compiler, checks them against the stock model, and times them in turns."""

import collections
import contextlib
import functools
import math
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import tilegen
import torch
from side_by_side import Alone
from tilegen.compiler import backend, building, choosing
from torch import Tensor, nn
from zoo import Case, model_and_input

Step = Callable[[], list[Tensor]]

COMPILERS: dict[str, dict[str, Any]] = {
    "tilegen": {"backend": "tilegen"},
    "inductor": {},
    "freezing": {"options": {"freezing": True}},
}
TURNS, TURN_MICROSECONDS = 4, 25e3
# Such a step takes up to 10 GB.
_EAGER_TRAINING = multiprocessing.Semaphore(3)


class Figures(NamedTuple):
    # By compiler.
    graph_us: dict[str, float]
    plain_us: dict[str, float]
    # By compiler, and for `eager`.
    errors: dict[str, list[float]]
    # What building kernels and timing them added to the first compile.
    added_s: float


def step_of(model: nn.Module, forward: Callable[[Tensor], Tensor], x: Tensor, case: Case) -> Step:
    """Gives the output, and in training the parameters' gradients."""
    parameters = list(model.parameters())
    upstream: list[Tensor] = []

    def infer() -> list[Tensor]:
        with torch.no_grad():
            return [forward(x)]

    def train() -> list[Tensor]:
        with torch.autocast("cuda", torch.half, enabled=case.dtype == "f16", cache_enabled=False):
            y = forward(x)
        if not upstream:
            noise = torch.randn(y.shape, device="cuda", generator=torch.Generator("cuda").manual_seed(1))
            upstream.append(torch.empty_like(y).copy_(noise / y.numel() ** 0.5))
        return [y.detach(), *torch.autograd.grad(y, parameters, upstream)]

    return train if case.mode == "training" else infer


def errors(results: list[Tensor], exact: list[Tensor]) -> list[float]:
    """Of the output, and of all gradients together, relative to their norm."""
    found = []
    for part in slice(1), slice(1, None):
        if results[part]:
            ours, theirs = (
                torch.cat([each.cuda().flatten().float() for each in side[part]]) for side in (results, exact)
            )
            found.append(float((ours - theirs).norm() / theirs.norm()))
    return found


def microseconds(step: Callable[[], object], steps: int) -> float:
    """The time between steps that follow each other without a pause, whether the GPU or the host sets it."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    step()
    start.record()
    for _ in range(steps):
        step()
    stop.record()
    stop.synchronize()
    return 1e3 * start.elapsed_time(stop) / steps


def least_times(steps: dict[str, Any]) -> dict[str, float]:
    counts = {name: math.ceil(TURN_MICROSECONDS / microseconds(step, 1)) for name, step in steps.items()}
    turns = [{name: microseconds(step, counts[name]) for name, step in steps.items()} for _ in range(TURNS)]
    return {name: min(turn[name] for turn in turns) for name in steps}


def captured(step: Step, pool: object) -> Callable[[], None]:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool, stream=torch.cuda.current_stream()):
        step()
    return graph.replay


def profile(step: Callable[[], object]) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        step()
        torch.cuda.synchronize()
    kernels = collections.defaultdict(list)
    for event in profiler.events():
        if event.device_type.name == "CUDA":
            kernels[event.name[:100]].append(event.device_time)
    ranked = sorted(kernels.items(), key=lambda item: -sum(item[1]))
    return "\n".join(f"{sum(each):8.1f} us {len(each):3} x {name}" for name, each in ranked)


def prepared(case: Case) -> tuple[nn.Module, Tensor, list[Tensor], list[float]]:
    """The model and its input in the case's type and layout, a step's results in exact floats, and eager's errors."""
    model, x = model_and_input(case.model)
    model.train(case.mode == "training")
    with _EAGER_TRAINING if model.training else contextlib.nullcontext():
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            exact = step_of(model, model, x, case._replace(dtype="f32"))()
        if case.dtype == "f16":
            layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
            dtype = torch.half if case.mode == "inference" else torch.float
            model, x = (each.to(dtype, memory_format=layout) for each in (model, x))
        # On the GPU, each would keep the whole block of memory that it was cut from.
        exact = [each.cpu() for each in exact]
        eager = errors(step_of(model, model, x, case)(), exact)
        torch.cuda.empty_cache()
    return model, x, exact, eager


def choose(alone: Alone, seconds: list[float], *arguments: Any) -> object:
    """The backend's choice, with its kernels raced on an idle GPU. Adds the time that it took to `seconds`."""
    start, build = time.perf_counter(), building.build

    def build_and_wait(*arguments: Any) -> Path:
        library = build(*arguments)
        races.enter_context(alone())
        return library

    with contextlib.ExitStack() as races, mock.patch.object(building, "build", build_and_wait):
        choices = choosing.choose(*arguments)
    seconds.append(time.perf_counter() - start)
    return choices


def contest(case: Case, alone: Alone, details: Path | None) -> Figures:
    torch.cuda.set_stream(torch.cuda.Stream())
    model, x, exact, eager = prepared(case)
    found = {"eager": eager}
    added: list[float] = []
    steps = {}
    for name in [name for name in COMPILERS if (name, case.mode) != ("freezing", "training")]:
        steps[name] = step_of(model, torch.compile(model, **COMPILERS[name]), x, case)
        # Dynamo reads only the global setting.
        with torch._inductor.config.patch(freezing=name == "freezing"):
            with mock.patch.object(backend, "choose", functools.partial(choose, alone, added)):
                steps[name]()
            found[name] = errors(steps[name](), exact)
        # Other cases need the memory while this one compiles.
        torch.cuda.empty_cache()
    pool = torch.cuda.graph_pool_handle()
    graphs = {name: captured(step, pool) for name, step in steps.items()}
    with alone():
        graph_us, plain_us = least_times(graphs), least_times(steps)
    if details:
        graphs.clear()
        torch.cuda.empty_cache()
        parts = [str(tilegen.report()), *(f"{name}\n{profile(step)}" for name, step in steps.items())]
        (details / f"{'-'.join(case)}.txt").write_text("\n\n".join(parts) + "\n")
    return Figures(graph_us, plain_us, found, sum(added))
