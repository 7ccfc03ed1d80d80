"""A program as a function on each device that it runs on."""

from __future__ import annotations

import ctypes
import functools
import json
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptokit import forks, ir
from ptokit.backends import cache
from ptokit.backends.cuda import driver, nvrtc, staging
from ptokit.backends.cuda.codegen import Generated, generate
from ptokit.backends.cuda.errors import bindings
from ptokit.backends.cuda.prelude import prelude
from ptokit.backends.print_log import PrintLog
from ptokit.device_arrays import DeviceArray, address_of
from ptokit.dtypes import I64
from ptokit.float_mode import in_default_float_mode

_REPORT_WORDS = 7  # As in include/core.cuh.


class _Binary(NamedTuple):
    entry: str
    threads: int
    shared_bytes: int
    synchronises: bool
    cubin: bytes

    def grid(self, cores: int) -> tuple[int, ...]:
        return cores, 1, 1, self.threads, 1, 1, self.shared_bytes


def words_of(arguments: Sequence[Any]) -> list[int | float]:
    """A kernel's parameters: an array is its address, its extents, and its strides in elements."""
    words: list[int | float] = []
    for argument in arguments:
        if isinstance(argument, DeviceArray):
            words += [
                argument.address,
                *argument.shape,
                *(step // argument.dtype.itemsize for step in argument.strides),
            ]
        else:
            words.append(argument)
    return words


class Parameters:
    """Words as the driver takes them: by a table of their addresses."""

    def __init__(self, words: Sequence[int | float]) -> None:
        layout = "".join("d" if isinstance(word, float) else "q" for word in words)
        self.words = (ctypes.c_int64 * len(words)).from_buffer_copy(struct.pack(layout, *words))
        first = ctypes.addressof(self.words)
        self.table = (ctypes.c_void_p * len(words))(*range(first, first + 8 * len(words), 8))


class Function:
    """`key` identifies the program, which is not even translated if its code is in the cache.

    The library's own kernels are never waited for, so they have no code that `reports` a fault.
    """

    def __init__(
        self, key: str, program: Callable[[], ir.Program], threads: int | None = None, reports: bool = False
    ) -> None:
        self._key, self._program, self._threads, self._reports = key, program, threads, reports
        self._loaded: dict[int, tuple[_Binary, Any]] = {}

    @in_default_float_mode
    def generated(self) -> Generated:
        return generate(self._program(), self._threads, reports=self._reports)

    def _build(self, gpu: driver.Device) -> bytes:
        code = self.generated()
        code.require_room(gpu.shared_bytes, "this GPU", self._program().location)
        heading = json.dumps([code.entry, code.threads, code.shared_bytes, code.synchronises])
        return heading.encode() + b"\n" + nvrtc.compile_source(code.source, gpu.architecture).cubin

    def _load(self, gpu: driver.Device) -> tuple[_Binary, Any]:
        compiler = (cache.compiler_fingerprint("cuda"), prelude(), nvrtc.version(), gpu.architecture, gpu.shared_bytes)
        key = repr((*compiler, self._threads, self._reports, self._key))
        entry = cache.cached(key, functools.partial(self._build, gpu))
        heading, _, cubin = entry.partition(b"\n")
        binary = _Binary._make([*json.loads(heading), cubin])
        # The module is never unloaded, since a captured graph may outlive everything here.
        handle = driver.call("cuModuleGetFunction", driver.call("cuModuleLoadData", cubin), binary.entry.encode())
        limit = bindings("driver").CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.call("cuFuncSetAttribute", handle, limit, binary.shared_bytes)
        return binary, handle

    def on(self, gpu: driver.Device) -> tuple[_Binary, Any]:
        """Its code and its handle on a device whose context is current."""
        if gpu.ordinal not in self._loaded:
            with forks.compiling:
                self._loaded[gpu.ordinal] = self._loaded.get(gpu.ordinal) or self._load(gpu)
        return self._loaded[gpu.ordinal]

    def enqueue(self, queue: driver.Queue, cores: int, arguments: Sequence[Any], report: int = 0) -> None:
        """Launch without waiting. With no address to `report` to, a fault aborts the launch."""
        gpu = queue.device
        binary, handle = self.on(gpu)
        if binary.synchronises:
            query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
            resident = gpu.processors * driver.call(query, handle, binary.threads, binary.shared_bytes)
            if cores > resident:
                raise ValueError(
                    f"a kernel with SYNCALL needs all its cores on the GPU at once; {resident} fit, not {cores}"
                )
        parameters = Parameters([*words_of(arguments), report, queue.zeros(8) if binary.synchronises else 0])
        given = handle, *binary.grid(cores), queue.stream, ctypes.addressof(parameters.table)
        if binary.synchronises:
            driver.call("cuLaunchCooperativeKernel", *given)
        else:
            driver.call("cuLaunchKernel", *given, 0)


class Launch:
    """Runs a user's kernel on device arrays in place, and on host arrays by copying there and back."""

    def __init__(self, program: ir.Program, threads: int | None, check: bool) -> None:
        self._function = Function(ir.format_program(program), lambda: program, threads, reports=True)
        self._log = PrintLog(program) if program.prints else None
        if log := self._log:  # A launch that nobody waits for prints with the device's own printf instead.
            self._logging = Function(ir.format_program(log.program), lambda: log.program, threads, reports=True)
        self._check, written = check, ir.written_tensors(program)
        tensors = {at: tensor for at, tensor in enumerate(program.parameters) if isinstance(tensor, ir.Tensor)}
        self._memory = {at: tensor.memory for at, tensor in tensors.items()}
        self._written = [at for at, tensor in tensors.items() if tensor in written]

    def __call__(self, cores: int, /, *arguments: Any) -> None:
        on_host = [at for at in self._memory if isinstance(arguments[at], np.ndarray)]
        must_wait = bool(on_host) or any(arguments[at].foreign for at in self._memory)
        with staging.queue_for(arguments) as queue:
            placed = dict(enumerate(arguments))
            for memory in dict.fromkeys(self._memory[at] for at in on_host):
                group = [at for at in on_host if self._memory[at] == memory]
                placed.update(zip(group, staging.uploaded(queue, [arguments[at] for at in group]), strict=True))
            if not must_wait and (not self._check or queue.capturing):
                self._function.enqueue(queue, cores, arguments)
                return
            report = np.empty(_REPORT_WORDS, np.int64)
            address = queue.zeros(report.nbytes)
            function = self._logging if self._log else self._function
            if self._log:
                words = np.empty(self._log.shape(cores), I64)
                placed[len(placed)] = log = DeviceArray(queue.zeros(words.nbytes), I64, words.shape, words.strides)
            function.enqueue(queue, cores, list(placed.values()), address)
            queue.download(address_of(report), address, report.nbytes)
            if self._log:
                queue.download(address_of(words), log.address, words.nbytes)
                self._log.replay(words)
            if report[0]:
                raise function.generated().sites.error(int(report[0]), report[1:].tolist())
            for at in self._written:
                if at in on_host:
                    staging.download(queue, arguments[at], placed[at])
