"""Writes the problem file of an ONNX model, with each convolution's epilogue.

python -m tilegen.readers model.onnx --out layers.csv --batch 64 --dtype f16 --layout channels_last
"""

import argparse
import sys
from pathlib import Path

from google.protobuf.message import DecodeError

from ..torch_convolution import ELEMENTS
from . import write_rows
from .onnx_model import trace_onnx


def named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    return name, [int(size) for size in sizes.split(",")]


def main(arguments: list[str] | None = None) -> None:
    dtypes = {name: dtype for dtype, name in ELEMENTS.items()}
    parser = argparse.ArgumentParser(
        "python -m tilegen.readers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the problem file to write")
    parser.add_argument("--batch", type=int, default=1, help="for inputs that leave their first size open [default: 1]")
    parser.add_argument("--input", type=named_shape, action="append", default=[], metavar="NAME=N,C,H,W")
    parser.add_argument("--dtype", choices=dtypes, help="[default: the model's]")
    parser.add_argument("--layout", choices=("channels_first", "channels_last"), default="channels_first")
    options = parser.parse_args(arguments)
    try:
        if options.out.exists() and options.out.samefile(options.model):
            raise ValueError("--out is the model itself; name another file")
        graph = trace_onnx(options.model, dict(options.input), options.batch, dtypes.get(options.dtype))
        for entry in write_rows(options.out, graph, options.layout == "channels_last"):
            print(f"warning: {entry.layer} is left out: {entry.note}", file=sys.stderr)
    except (DecodeError, OSError, RuntimeError, ValueError) as error:
        parser.exit(2, f"error: {options.model}: {error}\n")


if __name__ == "__main__":
    main()
