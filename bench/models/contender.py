"""Compiles, checks and times one model with one compiler, in a process of its own."""

import collections
import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import tilegen
import torch
from gpu_lock import ALONE, RELEASED, GpuLock
from tilegen.compiler import backend, building, choosing
from torch import Tensor, nn
from zoo import Case, model_and_input

Step = Callable[[], list[Tensor]]

TURN_SECONDS = 0.02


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
            ours, theirs = (torch.cat([each.flatten().float() for each in side[part]]) for side in (results, exact))
            found.append(float((ours - theirs).norm() / theirs.norm()))
    return found


def microseconds(step: Callable[[], object]) -> float:
    def turn(steps: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    steps = max(2, round(TURN_SECONDS / turn(2)))
    return 1e6 * min(turn(steps) for _ in range(5))


def profile(step: Callable[[], object]) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        step()
        torch.cuda.synchronize()
    times = collections.defaultdict(list)
    for event in profiler.events():
        if event.device_type.name == "CUDA":
            times[event.name[:100]].append(event.device_time)
    ranked = sorted(times.items(), key=lambda item: -sum(item[1]))
    return "\n".join(f"{sum(each):8.1f} us {len(each):3} x {name}" for name, each in ranked)


def contend(case: Case, compiler: str, lock_file: Path, details: Path | None, parent: Any) -> None:
    """Sends its first figures, waits until all have compiled, and sends the times that count."""
    torch.cuda.set_stream(torch.cuda.Stream())
    lock = GpuLock(lock_file)
    model, x = model_and_input(case.model)
    model.train(case.mode == "training")
    exact = step_of(model, model, x, case._replace(dtype="f32"))() if compiler == "tilegen" else None
    if case.dtype == "f16":
        layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        dtype = torch.half if case.mode == "inference" else torch.float
        model, x = copy.deepcopy(model).to(dtype, memory_format=layout), x.to(dtype, memory_format=layout)

    figures: dict[str, Any] = {"build_s": 0.0}
    if exact:
        figures["eager_errors"] = errors(step_of(model, model, x, case)(), exact)
    build, choose = building.build, choosing.choose

    def build_and_lock(*arguments: Any) -> Path:
        start = time.perf_counter()
        library = build(*arguments)
        figures["build_s"] += time.perf_counter() - start
        # The backend times its kernels next.
        lock.set(ALONE)
        return library

    def choose_and_release(*arguments: Any) -> Any:
        choices = choose(*arguments)
        lock.set(RELEASED)
        return choices

    mock.patch.object(building, "build", build_and_lock).start()
    mock.patch.object(backend, "choose", choose_and_release).start()
    torch._inductor.config.freezing = compiler == "freezing"
    step = step_of(model, torch.compile(model, backend="tilegen" if compiler == "tilegen" else "inductor"), x, case)
    step()
    if exact:
        figures["errors"] = errors(step(), exact)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
        step()
    with lock.alone():
        parent.send(figures | {"graph_us": microseconds(graph.replay)})
        if details:
            text = f"{tilegen.report()}\n\n{profile(graph.replay)}\n"
            (details / f"{'-'.join(case)}-{compiler}.txt").write_text(text)
    parent.recv()
    with lock.alone():
        parent.send({"graph_us": microseconds(graph.replay), "plain_us": microseconds(step)})
    # Shutting CUDA down would disturb the next one's turn.
    parent.recv()
