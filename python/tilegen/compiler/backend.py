"""The backend: Inductor, with a pass that gives convolutions to kernels built for them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.graph import GraphLowering
from torch.fx import Graph, GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from .. import reports, torch_device
from ..registry import RegistryError
from . import launching, lowering
from .building import BuildError
from .choosing import Choice, choose
from .graphs import aten, value
from .matching import Match, find_convolutions
from .rewriting import rewrite


class Backend:
    """What `torch.compile` finds under the name `tilegen`."""

    __name__ = "tilegen"

    def __call__(
        self, module: GraphModule, inputs: Sequence[Any], mode: str | None = None, options: dict[str, Any] | None = None
    ) -> Any:
        patches = list_mode_options(mode or "default") | (options or {})
        always = bool(patches.pop("tilegen.always", False))
        users_pass = patches.get("joint_custom_post_pass", config.joint_custom_post_pass)
        patches["joint_custom_post_pass"] = _Pass(always, users_pass)
        # The pass may change these two. It must also run on a warm start, to load the kernels, which AOTAutograd's
        # cache would skip. Inductor's own cache comes after it.
        layouts = {name: getattr(config, name) for name in ("layout_optimization", "force_layout_optimization")}
        with config.patch(layouts), torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_fx(module, inputs, config_patches=patches)

    def reset(self) -> None:
        reports.compiled.clear()
        if torch.cuda.is_initialized():
            from torch._inductor.cudagraph_trees import reset_cudagraph_trees

            reset_cudagraph_trees()


backend = Backend()


class _Pass(CustomGraphPass):
    """Sees the forward and the backward graph as one, so it absorbs only what no gradient needs."""

    def __init__(self, always: bool, users_pass: Callable[[Graph], None] | None) -> None:
        self._always, self._users_pass = always, users_pass

    def uuid(self) -> object:
        # What the passes make of a graph is in the cache's key by itself.
        return get_hash_for_files((lowering.__file__,))

    def __call__(self, graph: Graph) -> None:
        if self._users_pass:
            self._users_pass(graph)
        trains = bool(graph.find_nodes(op="call_function", target=aten.convolution_backward.default))
        lays_out = GraphLowering.decide_layout_opt(graph.owning_module, is_inference=not trains)
        if take_convolutions(graph, lays_out, self._always):
            # Inductor would decide again from the convolutions that are left, and then copy between theirs and ours.
            config.layout_optimization = config.force_layout_optimization = lays_out


def take_convolutions(graph: Graph, lays_out: bool, always: bool) -> bool:
    """Rewrites the graph and adds to the report. Says whether any convolution was taken."""
    # Matching and timing compute on real tensors.
    with _disable_current_modes():
        found = find_convolutions(graph, lays_out)
        by_gpu = defaultdict(list)
        for match in found:
            if isinstance(match, Match):
                by_gpu[torch_device.index_of(value(match.a))].append(match)
        choices: dict[Node, Choice] = {}
        for gpu, matches in by_gpu.items():
            choices.update(zip((match.tail.end for match in matches), _choices(matches, gpu, always), strict=True))
    taken = []
    for each in found:
        if isinstance(each, Match):
            plan, note = choices[each.tail.end]
            taken += [(each, launching.register(plan))] if plan else []
            each = each.entry(plan.kernel.name if plan else None, note)
        reports.compiled.append(each)
    if taken:
        rewrite(graph, taken)
    return bool(taken)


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
    return [Choice(None, reason.splitlines()[-1])] * len(matches)
