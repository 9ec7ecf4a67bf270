"""The backend: Inductor, with a pass that gives convolutions to kernels built for them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.graph import GraphLowering
from torch.fx import Graph, GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from .. import reports, torch_device
from ..registry import RegistryError
from ..reports import Entry
from . import launching, lowering  # noqa: F401 (registers the lowering)
from .building import BuildError
from .choosing import Choice, choose
from .graphs import aten, value
from .matching import Match, find_convolutions
from .rewriting import is_small_sum, rewrite
from .warm_start import Outcome, Record, source_hash

_SUMMED = "its images are one pixel, so Inductor sums it together with its neighbours"


class Backend:
    """What `torch.compile` finds under the name `tilegen`."""

    __name__ = "tilegen"

    def __call__(
        self, module: GraphModule, inputs: Sequence[Any], mode: str | None = None, options: dict[str, Any] | None = None
    ) -> Any:
        patches = list_mode_options(mode or "default") | (options or {})
        always = bool(patches.pop("tilegen.always", False))
        users_pass = patches.pop("joint_custom_post_pass", config.joint_custom_post_pass)
        record = Record(module, patches | {"always": always})
        patches["joint_custom_post_pass"] = ours = _Pass(always, users_pass, record)
        # The pass may change these two.
        layouts = {name: getattr(config, name) for name in ("layout_optimization", "force_layout_optimization")}
        # No key says what a user's pass does.
        uncached = {"enable_autograd_cache": False} if users_pass else {}
        with config.patch(layouts), torch._functorch.config.patch(uncached):
            compiled = compile_fx(module, inputs, config_patches=patches)
        ours.finish()
        return compiled

    def reset(self) -> None:
        reports.compiled.clear()
        if torch.cuda.is_initialized():
            from torch._inductor.cudagraph_trees import reset_cudagraph_trees

            reset_cudagraph_trees()


backend = Backend()


class _Pass(CustomGraphPass):
    """Sees the forward and the backward graph as one, so it absorbs only what no gradient needs."""

    def __init__(self, always: bool, users_pass: Callable[[Graph], None] | None, record: Record) -> None:
        self._always, self._users_pass, self._record = always, users_pass, record
        self._outcome, self._has_run, self._is_final = Outcome([], []), False, not users_pass

    def uuid(self) -> object:
        # Inductor's own cache comes after the pass, so what that makes of a graph is in its key by itself.
        return source_hash(), None if self._has_run else self._record.token

    def __call__(self, graph: Graph) -> None:
        self._has_run = True
        self._record.forget()
        if self._users_pass:
            self._users_pass(graph)
        trains = bool(graph.find_nodes(op="call_function", target=aten.convolution_backward.default))
        lays_out = GraphLowering.decide_layout_opt(graph.owning_module, is_inference=not trains)
        convolutions = _count_convolutions(graph)
        for entry, (plan, _, is_final) in take_convolutions(graph, lays_out, self._always):
            self._is_final &= is_final
            self._outcome.entries.append(entry)
            if plan:
                self._outcome.plans.append((plan.convolution, plan.registry.path, plan.gpu))
        if _count_convolutions(graph) < convolutions:
            # Inductor would decide again from the convolutions that are left, and then copy between theirs and ours.
            config.layout_optimization = config.force_layout_optimization = lays_out

    def finish(self) -> None:
        if not self._has_run and self._record.outcome:
            reports.compiled.extend(self._record.outcome.entries)
        elif self._has_run and self._is_final:
            self._record.keep(self._outcome)


def _count_convolutions(graph: Graph) -> int:
    return len(graph.find_nodes(op="call_function", target=aten.convolution.default))


def take_convolutions(graph: Graph, lays_out: bool, always: bool) -> list[tuple[Entry, Choice]]:
    """Rewrites the graph and adds to the report."""
    # Matching and timing compute on real tensors.
    with _disable_current_modes():
        found = find_convolutions(graph, lays_out)
        by_gpu: dict[int | None, list[Match]] = defaultdict(list)
        summed: list[Match] = []
        for match in found:
            if isinstance(match, Match):
                gpu = torch_device.index_of(value(match.a))
                (summed if gpu is not None and not always and is_small_sum(match) else by_gpu[gpu]).append(match)
        choices = {match.tail.end: Choice(None, _SUMMED) for match in summed}
        for gpu, matches in by_gpu.items():
            choices.update(zip((match.tail.end for match in matches), _choices(matches, gpu, always), strict=True))
    taken, decided = [], []
    for each in found:
        if isinstance(each, Entry):
            decided.append((each, Choice(None, each.note)))
            continue
        plan, note, _ = choice = choices[each.tail.end]
        taken += [(each, launching.register(plan))] if plan else []
        decided.append((each.entry(plan.kernel.name if plan else None, note), choice))
    reports.compiled.extend(entry for entry, _ in decided)
    if taken or summed:
        rewrite(graph, taken, summed)
    return decided


def _choices(matches: list[Match], gpu: int | None, always: bool) -> list[Choice]:
    if gpu is None:
        reason = "the tensors are not on an NVIDIA GPU"
    elif config.cpp_wrapper:
        reason = "Inductor's C++ wrapper cannot call the kernels"
    else:
        try:
            return choose(matches, gpu, always)
        except (BuildError, RegistryError, OSError) as error:
            reason = str(error)
    reports.warn_once(reason)
    return [Choice(None, reason.splitlines()[-1], is_final=False)] * len(matches)
