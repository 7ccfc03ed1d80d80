"""A call's launches with their arguments packed, ready to be repeated on any arrays of the same layouts."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ptokit import forks
from ptokit.backends.cuda import driver
from ptokit.backends.cuda.device import device_arguments
from ptokit.backends.cuda.errors import bindings
from ptokit.backends.cuda.launch import Function, Parameters, words_of
from ptokit.backends.device import Device, loaded
from ptokit.device_arrays import DeviceArray, dense_strides
from ptokit.dtypes import DType
from ptokit.lang import Kernel

_ALIGNMENT = 256  # Of each workspace, as the libraries' allocators align the whole.


class Form(NamedTuple):
    """All of an array but where it is."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def dense(cls, shape: tuple[int, ...], dtype: DType) -> Form:
        return cls(dtype, shape, dense_strides(shape, dtype))


class Work(Protocol):
    """Launches that follow from this hashable value and from their arrays' forms alone."""

    def __hash__(self) -> int: ...

    def results(self, x: Form) -> Sequence[Form]:
        """Dense arrays, given the first input."""

    def launch(self, device: Device, cores: int, *arrays: DeviceArray) -> None:
        """The arrays are the inputs and then the results. The GPU has `cores` multiprocessors."""


class _Step(NamedTuple):
    head: tuple[Any, ...]  # What cuLaunchKernel takes before the stream.
    words: list[int | float]
    pointers: list[tuple[int, int, int]]  # Which word, into which of the call's allocations, and how far.


class _Writer(Device):
    """An array's owner is the number of its allocation, and its address counts from the start of that."""

    def __init__(self, gpu: driver.Device, workspace: int) -> None:
        self._gpu, self._workspace = gpu, workspace
        self.workspace_bytes = 0
        self.steps: list[_Step] = []

    def allocate(self, shape: tuple[int, ...], dtype: DType, name: str = "workspace") -> DeviceArray:
        array = DeviceArray(self.workspace_bytes, *Form.dense(shape, dtype), owner=self._workspace)
        self.workspace_bytes += math.prod(shape) * dtype.itemsize + _ALIGNMENT - 1 & -_ALIGNMENT
        return array

    def launch(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        binary, handle = loaded(Function, kernel, arguments, constants).on(self._gpu)
        assert not binary.synchronises
        words: list[int | float] = []
        pointers = []
        for argument in device_arguments(arguments):
            if isinstance(argument, DeviceArray) and argument.size:
                pointers.append((len(words), argument.owner, argument.address))
            words += words_of([argument])
        self.steps.append(_Step((handle, *binary.grid(cores)), [*words, 0, 0], pointers))  # No report, no barrier.


class Script:
    """It holds no memory of the device, so threads, streams and captured graphs can all share it."""

    def __init__(self, work: Work, inputs: tuple[Form, ...], ordinal: int) -> None:
        self.results = tuple(work.results(inputs[0]))
        arrays = [DeviceArray(0, *form, owner=number) for number, form in enumerate((*inputs, *self.results))]
        with driver.opened(ordinal) as queue:
            writer = _Writer(queue.device, len(arrays))
            work.launch(writer, queue.device.processors, *arrays)
        self.workspace_bytes, self._steps = writer.workspace_bytes, writer.steps
        self._context, self._api = queue.device.context, bindings("driver")
        # The driver reads parameters while other threads run, so a call takes a set of them for itself.
        self._idle: list[list[tuple[Any, ...]]] = []

    def _packed(self) -> list[tuple[Any, ...]]:
        packed = [(step, Parameters(step.words)) for step in self._steps]
        return [(step.head, step.pointers, given.words, ctypes.addressof(given.table), given) for step, given in packed]

    def run(self, stream: int, addresses: Sequence[int]) -> None:
        """The addresses are the inputs', the results' and, if it has any bytes, the workspace's. Nothing waits."""
        api = self._api
        try:
            steps = self._idle.pop()
        except IndexError:
            steps = self._packed()
        if status := api.cuCtxPushCurrent(self._context)[0]:
            raise driver.failure("cuCtxPushCurrent", status)
        try:
            for head, pointers, words, table, _ in steps:
                for at, allocation, offset in pointers:
                    words[at] = addresses[allocation] + offset
                if status := api.cuLaunchKernel(*head, stream, table, 0)[0]:
                    raise driver.failure("cuLaunchKernel", status)
        finally:
            status = api.cuCtxPopCurrent()[0]
        if status:
            raise driver.failure("cuCtxPopCurrent", status)
        self._idle.append(steps)


script_for = functools.lru_cache(maxsize=1024)(Script)
forks.in_child(script_for.cache_clear)  # So that the child is refused the GPU.
