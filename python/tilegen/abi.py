"""The C ABI. Do not edit: `UPDATE_BINDINGS=1 cargo test --workspace --test bindings` derives it."""

# fmt: off
import ctypes
from ctypes import CFUNCTYPE, POINTER

ABI_VERSION = 1
SELECT = -1
CURRENT_GPU = 0
CONV_KINDS = ["fprop", "dgrad", "wgrad"]
TYPES = ["no_type", "f16", "bf16", "tf32", "f32", "f64", "s8", "u8", "s32", "s4", "u4", "e4m3", "e5m2", "cf32"]
LAYOUTS = ["channels_last", "channels_first", "interleaved32", "interleaved64"]
ACTIVATIONS = ["none", "relu", "relu6", "leaky_relu", "silu", "gelu", "hard_swish"]
STATUSES = ["success", "invalid_argument", "invalid_problem", "refused", "short_workspace", "wrong_gpu", "no_gpu", "cuda_error"]
BACKENDS = ["native", "cutlass", "reference"]


class Tensor(ctypes.Structure):
    _fields_ = (
        ("element", ctypes.c_int32),
        ("layout", ctypes.c_int32),
        ("row_pitch", ctypes.c_int64),
    )


class Problem(ctypes.Structure):
    _fields_ = (
        ("conv_kind", ctypes.c_int32),
        ("n", ctypes.c_int32),
        ("c", ctypes.c_int32),
        ("k", ctypes.c_int32),
        ("groups", ctypes.c_int32),
        ("input_size", ctypes.c_int32 * 3),
        ("filter_size", ctypes.c_int32 * 3),
        ("stride", ctypes.c_int32 * 3),
        ("dilation", ctypes.c_int32 * 3),
        ("pad_begin", ctypes.c_int32 * 3),
        ("pad_end", ctypes.c_int32 * 3),
        ("accumulator", ctypes.c_int32),
        ("input", Tensor),
        ("filter", Tensor),
        ("output", Tensor),
        ("bias", ctypes.c_int32),
        ("scale", ctypes.c_int32),
        ("activation", ctypes.c_int32),
    )


class Arguments(ctypes.Structure):
    _fields_ = (
        ("a", ctypes.c_void_p),
        ("b", ctypes.c_void_p),
        ("result", ctypes.c_void_p),
        ("bias", ctypes.c_void_p),
        ("scale", ctypes.c_void_p),
        ("input_scale", ctypes.c_void_p),
        ("input_offset", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_uint64),
        ("alpha", ctypes.c_float),
        ("beta", ctypes.c_float),
        ("negative_slope", ctypes.c_float),
        ("pass", ctypes.c_int32),
    )


class Description(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("backend", ctypes.c_int32),
        ("conv_kind", ctypes.c_int32),
    )


class FunctionTable(ctypes.Structure):
    _fields_ = (
        ("abi_version", ctypes.c_int32),
        ("count", CFUNCTYPE(ctypes.c_int32)),
        ("describe", CFUNCTYPE(POINTER(Description), ctypes.c_int32)),
        ("takes", CFUNCTYPE(ctypes.c_int32, ctypes.c_int32, POINTER(Problem), POINTER(Arguments), ctypes.c_int32)),
        ("select", CFUNCTYPE(ctypes.c_int32, POINTER(Problem), POINTER(Arguments), ctypes.c_int32, POINTER(ctypes.c_int32))),
        ("workspace_size", CFUNCTYPE(ctypes.c_int32, ctypes.c_int32, POINTER(Problem), POINTER(ctypes.c_uint64))),
        ("run", CFUNCTYPE(ctypes.c_int32, ctypes.c_int32, POINTER(Problem), POINTER(Arguments), ctypes.c_void_p)),
        ("reason", CFUNCTYPE(ctypes.c_char_p)),
        ("select_next", CFUNCTYPE(ctypes.c_int32, POINTER(Problem), POINTER(Arguments), ctypes.c_int32, POINTER(ctypes.c_int32))),
    )
