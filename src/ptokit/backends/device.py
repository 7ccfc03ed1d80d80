"""Where the library's kernels run. A route only allocates and launches, so it can be run, checked or recorded."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ptokit import ir
from ptokit.backends import cache
from ptokit.backends.notes import NOTES
from ptokit.device_arrays import DeviceArray, dense_strides
from ptokit.dtypes import DType
from ptokit.errors import KernelError
from ptokit.lang import Kernel
from ptokit.lang.arguments import Role, TensorType

Code = TypeVar("Code")
# Makes code that can be launched from a key for the compile cache, and the way to the IR for when that misses.
Loader = Callable[[str, Callable[[], ir.Program]], Code]

_loaded: dict[tuple[Any, ...], Any] = {}
_ARRAYS = frozenset((np.ndarray, DeviceArray))


class InputChanged(RuntimeError):
    """Two reads of an input disagreed. That is the only way for one of the library's kernels to fault."""

    def __str__(self) -> str:
        return "the input changed while it was being read; let no other thread write to it during the call"


class Device(abc.ABC):
    def allocate(self, shape: tuple[int, ...], dtype: DType, name: str = "workspace") -> Any:
        """An uninitialised array that kernels can use. An export calls it by its name."""
        return np.empty(shape, dtype)

    @abc.abstractmethod
    def launch(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        """Start a kernel, given its run-time arguments in order and its constants by name.

        No array that it writes may overlap another of its arguments.
        """

    def record(self, launching: bool = True) -> Recording:
        """This device, with a list of what it is asked to do. Unless `launching`, no kernel is started."""
        return Recording(self, launching)


class RecordedLaunch(NamedTuple):
    kernel: Kernel
    cores: int
    arguments: tuple[Any, ...]
    constants: dict[str, Any]

    def for_chip(self, target: str | None) -> tuple[ir.Program, list[Any]]:
        """The IR as it is exported to an Ascend chip, and the values of its parameters."""
        return self.kernel.bind(*self.arguments, target=target, as_exported=True, **self.constants)


class Recording(Device):
    def __init__(self, device: Device, launching: bool) -> None:
        self._device, self._launching = device, launching
        self.buffers: list[Any] = []
        self.launches: list[RecordedLaunch] = []

    def allocate(self, shape: tuple[int, ...], dtype: DType, name: str = "workspace") -> Any:
        self.buffers.append(self._device.allocate(shape, dtype, name))
        return self.buffers[-1]

    def launch(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        self.launches.append(RecordedLaunch(kernel, cores, arguments, constants))
        if self._launching:
            self._device.launch(kernel, cores, *arguments, **constants)


class Cpu(Device):
    """Skips the checks of `Kernel.run`, which would be most of a small call."""

    def launch(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        start = loaded(load_on_cpu, kernel, arguments, constants)
        given = [argument for argument in arguments if argument is not None]
        if (notes := NOTES.get()) is not None:
            notes.launched(start, cores, given)
        try:
            start(cores, *given)
        except KernelError as fault:
            raise InputChanged from fault


class Checked(Device):
    """Any back end, through `Kernel.run` on host arrays. The options are those of `run`, such as `target`."""

    def __init__(self, backend: str, **options: Any) -> None:
        self._options = {"backend": backend, **options}

    def launch(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        kernel.run(*arguments, cores=cores, **constants, **self._options)


class Unplaced(Device):
    """A GPU that is only described, to be recorded for an export. Its arrays have names in place of addresses."""

    def __init__(self) -> None:
        self._names: list[str] = []

    def allocate(self, shape: tuple[int, ...], dtype: DType, name: str = "workspace") -> DeviceArray:
        self._names.append(f"{name}_{len(self._names)}" if name in self._names else name)
        return DeviceArray(0, dtype, shape, dense_strides(shape, dtype), owner=self._names[-1])

    def launch(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        raise TypeError("arrays without addresses cannot be computed on; use record(launching=False)")


CPU = Cpu()


def loaded(load: Loader[Code], kernel: Kernel, arguments: tuple[Any, ...], constants: dict[str, Any]) -> Code:
    """One of the library's kernels for these types and constants, which `load` makes only once."""
    types = [(a.dtype, a.ndim) if type(a) in _ARRAYS else a is None for a in arguments]
    key = (load, kernel, *constants.values(), *types)
    code: Code | None = _loaded.get(key)
    if code is None:
        code = _loaded[key] = load(*_keyed_program(kernel, arguments, constants))
    return code


def load_on_cpu(key: str, program: Callable[[], ir.Program]) -> ir.Launch:
    from ptokit.backends import cpu

    return cpu.load_keyed(key, program)


def _keyed_program(
    kernel: Kernel, arguments: tuple[Any, ...], constants: dict[str, Any]
) -> tuple[str, Callable[[], ir.Program]]:
    names = [name for name, role in kernel.roles.items() if role is not Role.CONST]
    known = constants | {
        name: None if value is None else TensorType.of(value, number)
        for number, (name, value) in enumerate(zip(names, arguments, strict=True))
        if kernel.roles[name] is Role.TENSOR
    }
    # All that these kernels inline or capture is in ptokit's source, so that stands in for their IR.
    source = cache.fingerprint("lang", "selection", "ops/chunked")
    key = f"{source} {kernel.function.__module__}.{kernel.function.__qualname__} {known}"
    return key, lambda: kernel.translate(known, None)
