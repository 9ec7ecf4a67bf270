"""Gives a module another `forward` and leaves its class alone, since much of PyTorch goes by a layer's exact type."""

import copy
import types
from collections.abc import Callable
from typing import Any

from torch import nn

STATE = "_tilegen"
# A second name for our `forward`, which someone else may wrap.
_OURS = "_tilegen_forward"


def attach(layer: nn.Module, forward: Callable[..., Any], state: object) -> None:
    """`forward` finds `state` as the attribute `STATE`.

    A deep copy or a replica is attached too. A pickle, a shallow copy and a scripted module hold PyTorch's own layer.
    """
    methods = _METHODS | {"forward": forward, _OURS: forward}
    vars(layer).update({name: types.MethodType(method, layer) for name, method in methods.items()}, **{STATE: state})


def _stock_state(layer: nn.Module) -> dict[str, Any]:
    ours = vars(layer)[_OURS]
    hidden = {*_METHODS, STATE, _OURS, *(["forward"] if layer.forward == ours else [])}
    return {name: each for name, each in nn.Module.__getstate__(layer).items() if name not in hidden}


def _attach_like(layer: Any, twin: nn.Module) -> nn.Module:
    attach(twin, getattr(layer, _OURS).__func__, copy.copy(vars(layer)[STATE]))
    return twin


def _deep_copy(layer: nn.Module, memo: dict[int, Any]) -> nn.Module:
    twin = memo[id(layer)] = object.__new__(type(layer))
    twin.__setstate__(copy.deepcopy(_stock_state(layer), memo))
    wrapper = {"forward": twin.forward} if "forward" in vars(twin) else {}
    vars(_attach_like(layer, twin)).update(wrapper)
    return twin


_METHODS: dict[str, Callable[..., Any]] = {
    "__getstate__": _stock_state,
    "__deepcopy__": _deep_copy,
    "__prepare_scriptable__": copy.copy,
    "_replicate_for_data_parallel": lambda layer: _attach_like(layer, type(layer)._replicate_for_data_parallel(layer)),
}
