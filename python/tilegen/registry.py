"""The registry's C ABI through ctypes. It needs no other package."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import abi

Arguments = abi.Arguments
TRIPLES = ("input_size", "filter_size", "stride", "dilation", "pad_begin", "pad_end")
REFUSALS = (abi.STATUSES.index("refused"), abi.STATUSES.index("wrong_gpu"))


class Problem(abi.Problem):
    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Problem":
        """Takes a problem as `tilegen problems` prints it."""
        sizes = {name: fields[name] for name in ("n", "c", "k", "groups")}
        triples = {name: tuple(fields[name]) for name in TRIPLES}
        if max(*sizes.values(), *map(max, triples.values())) >= 2**31:
            raise OverflowError("every size of a problem must be below 2^31")

        def tensor(element: str, layout: str, row_pitch: int) -> abi.Tensor:
            return abi.Tensor(element=abi.TYPES.index(element), layout=abi.LAYOUTS.index(layout), row_pitch=row_pitch)

        return cls(
            **sizes,
            **triples,
            **{name: tensor(**fields[name]) for name in ("input", "filter", "output")},
            **{name: abi.TYPES.index(fields["epilogue"][name] or "no_type") for name in ("bias", "scale")},
            conv_kind=abi.CONV_KINDS.index(fields["conv_kind"]),
            accumulator=abi.TYPES.index(fields["accumulator"]),
            activation=abi.ACTIVATIONS.index(fields["epilogue"]["activation"]),
        )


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
        self.path, prefix = path, path.stem.removeprefix("lib")
        if not path.is_file():
            raise FileNotFoundError(f"there is no {path}; make it with `tilegen build`")
        functions = ctypes.CFUNCTYPE(ctypes.POINTER(abi.FunctionTable))((f"{prefix}_functions", ctypes.CDLL(str(path))))
        table = functions().contents
        if table.abi_version != abi.ABI_VERSION:
            raise ImportError(
                f"{path} has version {table.abi_version} of the C ABI, not {abi.ABI_VERSION}; build it again"
            )
        self._takes, self._select, self._workspace_size = table.takes, table.select, table.workspace_size
        self._run, self._reason = table.run, table.reason
        descriptions = enumerate(table.describe(number).contents for number in range(table.count()))
        self.kernels = [Kernel(i, each.name.decode(), abi.BACKENDS[each.backend]) for i, each in descriptions]

    def takes(self, kernel: Kernel, problem: Problem) -> bool:
        """Whether the kernel takes the problem, given aligned buffers. If not, `reason` says why."""
        return self._accepts(self._takes(kernel.number, problem, None, abi.CURRENT_GPU))

    def select(self, problem: Problem, architecture: int = abi.CURRENT_GPU) -> Kernel | None:
        """The best kernel for the problem. If there is none, `reason` says why. An architecture is 80, 90 and so on."""
        number = ctypes.c_int32()
        return self.kernels[number.value] if self._accepts(self._select(problem, None, architecture, number)) else None

    def workspace_size(self, kernel: Kernel, problem: Problem) -> int:
        size = ctypes.c_uint64()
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
        if status and status not in REFUSALS:
            raise RegistryError(status, self.reason())
        return status == 0
