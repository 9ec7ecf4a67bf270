"""Convolution kernels that tilegen built. `torch_layers` uses them from PyTorch, and `registry` is their C ABI."""
