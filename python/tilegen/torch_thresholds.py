"""How large a call must be for a faster kernel to win back the time that the call spends in Python.

PyTorch's own layer does its casts, autograd and dispatch in C++. Ours is the faster only once PyTorch's kernels take longer
than our Python does. A plain eager call needs none of the three, and is faster at any size.
"""

import math
from typing import NamedTuple

from torch import nn

# cuDNN at its best does about this many multiplications of such a layer in the time that it moves one element.
_PRODUCTS_PER_ELEMENT = 200


class LeastInputs(NamedTuple):
    """In elements of the input."""

    autocast: float
    training: float
    compiled: float
    compiled_training: float


NO_THRESHOLDS = LeastInputs(0, 0, 0, 0)


def least_inputs(layer: nn.modules.conv._ConvNd) -> LeastInputs:
    stride = layer.stride if isinstance(layer.stride, tuple | list) else [layer.stride] * len(layer.kernel_size)
    # All for one element of the input.
    windows = 1 if layer.transposed else 1 / math.prod(stride)
    outputs = layer.out_channels / layer.in_channels * (math.prod(stride) if layer.transposed else windows)
    products = windows * layer.out_channels / layer.groups * math.prod(layer.kernel_size)
    compiled = 1 + outputs + products / _PRODUCTS_PER_ELEMENT
    # Eager mode reads and writes the output again to add a bias.
    eager = compiled + (0 if layer.bias is None else 2 * outputs)
    # On an H100, cuDNN at its best takes somewhat longer over so many elements than our call does on the host: about 45,
    # 350, 135 and 1,200 microseconds in bench/pytorch_layers.py.
    return LeastInputs(40e6 / eager, 80e6 / eager, 130e6 / compiled, 350e6 / compiled)
