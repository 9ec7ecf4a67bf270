"""The registry's C ABI through ctypes. It needs no other package."""

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_float, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

# The values of the C enums, in order, as the manifest spells them.
TYPES = (None, "f16", "bf16", "tf32", "f32", "f64", "s8", "u8", "s32", "s4", "u4", "e4m3", "e5m2", "cf32")
LAYOUTS = ("channels_last", "channels_first", "interleaved32", "interleaved64")
CONV_KINDS = ("fprop", "dgrad", "wgrad")
ACTIVATIONS = ("none", "relu", "relu6", "leaky_relu", "silu", "gelu", "hard_swish")
BACKENDS = ("native", "cutlass", "reference")

TRIPLES = ("input_size", "filter_size", "stride", "dilation", "pad_begin", "pad_end")
CURRENT_GPU = 0
REFUSED, WRONG_GPU = 3, 5


class Tensor(ctypes.Structure):
    """`tilegen_tensor`."""

    _fields_ = (("element", c_int32), ("layout", c_int32), ("row_pitch", c_int64))


class Problem(ctypes.Structure):
    """`tilegen_problem`."""

    _fields_ = (
        *((name, c_int32) for name in ("conv_kind", "n", "c", "k", "groups")),
        *((name, c_int32 * 3) for name in TRIPLES),
        ("accumulator", c_int32),
        *((name, Tensor) for name in ("input", "filter", "output")),
        *((name, c_int32) for name in ("bias", "scale", "activation")),
    )

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Problem":
        """Takes a problem as `tilegen problems` prints it."""
        tensors = [fields[name] for name in ("input", "filter", "output")]
        sizes = [fields[name] for name in ("n", "c", "k", "groups")]
        triples = [tuple(fields[name]) for name in TRIPLES]
        if max(*sizes, *(max(triple) for triple in triples)) >= 2**31:
            raise OverflowError("every size of a problem must be below 2^31")
        return cls(
            CONV_KINDS.index(fields["conv_kind"]),
            *sizes,
            *triples,
            TYPES.index(fields["accumulator"]),
            *(Tensor(TYPES.index(t["element"]), LAYOUTS.index(t["layout"]), t["row_pitch"]) for t in tensors),
            TYPES.index(fields["epilogue"]["bias"]),
            TYPES.index(fields["epilogue"]["scale"]),
            ACTIVATIONS.index(fields["epilogue"]["activation"]),
        )


class Arguments(ctypes.Structure):
    """`tilegen_arguments`."""

    _fields_ = (
        *((name, c_void_p) for name in ("a", "b", "result", "bias", "scale", "input_scale", "input_offset")),
        ("workspace", c_void_p),
        ("workspace_bytes", c_uint64),
        *((name, c_float) for name in ("alpha", "beta", "negative_slope")),
        ("pass", c_int32),
    )


class Description(ctypes.Structure):
    """`tilegen_description`."""

    _fields_ = (("name", c_char_p), ("backend", c_int32), ("conv_kind", c_int32))


class Kernel(NamedTuple):
    number: int
    name: str
    backend: str


class RegistryError(RuntimeError):
    """A failed call, with its `tilegen_status`."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Registry:
    """A library, by default the one built with this package. Its functions act on the calling thread's current GPU."""

    def __init__(self, path: Path | None = None) -> None:
        package = Path(__file__).resolve().parent
        path = path or package.parents[1] / "lib" / f"lib{package.name}.so"
        prefix = path.stem.removeprefix("lib")
        if not path.is_file():
            raise FileNotFoundError(f"there is no {path}; make it with `tilegen build`")
        library = ctypes.CDLL(str(path))

        def function(name: str, result: Any, *parameters: Any) -> Any:
            return ctypes.CFUNCTYPE(result, *parameters)((f"{prefix}_{name}", library))

        problem, arguments = POINTER(Problem), POINTER(Arguments)
        self._takes = function("takes", c_int32, c_int32, problem, arguments, c_int32)
        self._select = function("select", c_int32, problem, arguments, c_int32, POINTER(c_int32))
        self._workspace_size = function("workspace_size", c_int32, c_int32, problem, POINTER(c_uint64))
        self._run = function("run", c_int32, c_int32, problem, arguments, c_void_p)
        self._reason = function("reason", c_char_p)
        describe = function("describe", POINTER(Description), c_int32)
        descriptions = (describe(number).contents for number in range(function("count", c_int32)()))
        self.kernels = [Kernel(i, each.name.decode(), BACKENDS[each.backend]) for i, each in enumerate(descriptions)]

    def takes(self, kernel: Kernel, problem: Problem) -> bool:
        """Whether the kernel takes the problem, given aligned buffers. If not, `reason` says why."""
        return self._accepts(self._takes(kernel.number, problem, None, CURRENT_GPU))

    def select(self, problem: Problem) -> Kernel | None:
        """The best kernel for the problem. If there is none, `reason` says why."""
        number = c_int32()
        return self.kernels[number.value] if self._accepts(self._select(problem, None, CURRENT_GPU, number)) else None

    def workspace_size(self, kernel: Kernel, problem: Problem) -> int:
        size = c_uint64()
        if status := self._workspace_size(kernel.number, problem, size):
            raise RegistryError(status, self.reason())
        return size.value

    def run(self, kernel: Kernel, problem: Problem, arguments: Arguments, stream: int) -> None:
        """Queues the kernel. Nothing checks that the buffers are as large as the problem says."""
        if status := self._run(kernel.number, problem, arguments, stream):
            raise RegistryError(status, self.reason())

    def reason(self) -> str:
        """Why this thread's last refusal or failure happened."""
        return str(self._reason().decode())

    def _accepts(self, status: int) -> bool:
        if status not in (0, REFUSED, WRONG_GPU):
            raise RegistryError(status, self.reason())
        return status == 0
