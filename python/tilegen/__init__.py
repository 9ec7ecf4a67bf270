"""Convolution kernels that tilegen builds. `torch_layers` uses them from PyTorch, and `registry` is their C ABI."""

from .reports import report

__all__ = ["report"]
