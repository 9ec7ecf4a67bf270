"""Writes the problem file of a model, for building a library ahead of time. It needs no GPU."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph

from ..compiler.matching import Match, find_convolutions
from ..compiler.problem_files import problem_file
from ..reports import Entry
from ..torch_convolution import Convolution
from .tracing import trace_model


def write_problems(
    path: str | os.PathLike[str], model: Callable[..., Any], *inputs: Any, gradients: bool = False
) -> list[Entry]:
    """One row for each different convolution that `model(*inputs)` runs, and with `gradients`, that its backward does.

    The model is neither run nor changed. Returns the convolutions that no row can describe.
    """
    return write_rows(Path(path), trace_model(model, inputs, gradients))


def write_rows(path: Path, graph: Graph, channels_last: bool | None = None) -> list[Entry]:
    """`channels_last`, if given, is the layout of all tensors."""
    with torch.autocast("cpu", enabled=False):
        found = find_convolutions(graph)
    names: dict[Convolution, str] = {}
    for match in found:
        if isinstance(match, Match) and not match.is_linear:
            convolution = match.convolution
            if channels_last is not None:
                convolution = convolution.holding(
                    each._replace(channels_last=channels_last) for each in convolution.operands
                )
            names.setdefault(convolution, match.layer)
    left_out = [entry for entry in found if isinstance(entry, Entry)]
    if not names:
        reason = f"; for {left_out[0].layer}, {left_out[0].note}" if left_out else ""
        raise ValueError(f"the model has no convolution that a kernel could take{reason}")
    path.write_text(problem_file(names), encoding="utf-8")
    return left_out
