"""Writes convolutions as the rows of a problem file."""

import csv
import io
from collections.abc import Mapping

from ..torch_convolution import Convolution


def problem_file(names: Mapping[Convolution, str]) -> str:
    rows = [{"name": name} | _row(convolution) for convolution, name in names.items()]
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _row(convolution: Convolution) -> dict[str, object]:
    problem = convolution.problem()
    row = {column: problem[column] for column in ("conv_kind", "n", "c", "k", "groups")}
    row.update(zip("dhwtrs", problem["input_size"] + problem["filter_size"], strict=True))
    for column, field in ("stride", "stride"), ("dilation", "dilation"), ("pad", "pad_begin"), ("pad_end", "pad_end"):
        row |= {f"{column}_{axis}": size for axis, size in zip("dhw", problem[field], strict=True)}
    for role in "input", "filter", "output":
        row |= {f"{role}_type": problem[role]["element"], f"{role}_layout": problem[role]["layout"]}
    return row | {column: value or "no" for column, value in problem["epilogue"].items()}
