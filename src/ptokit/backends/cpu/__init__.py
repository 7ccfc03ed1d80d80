"""The CPU back end: explicit LLVM vector code, run on a lasting pool of threads."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from ptokit import forks, ir
from ptokit.backends.cpu import jit
from ptokit.backends.cpu.machine import Machine, host
from ptokit.backends.cpu.pool import shared_pool
from ptokit.backends.cpu.runtime import layout
from ptokit.backends.threads import get_num_threads
from ptokit.float_mode import in_default_float_mode


@in_default_float_mode
def load(program: ir.Program, isa: str | Machine | None = None) -> ir.Launch:
    """`isa` holds the code to "avx512", "avx2" or "sse4". The default is $PTOKIT_ISA, or else all that the host has."""
    from ptokit.isa.devices import spans_devices  # An operator whose code is in the cache needs no declarations.

    if program.prints:
        from ptokit.backends.print_log import PrintLog

        log = PrintLog(program)
        return log.around(load(log.program, isa))
    launch = load_keyed(ir.format_program(program), lambda: program, isa)
    return _on_devices(launch, program.devices or 1) if spans_devices(program) else launch


def _on_devices(launch: ir.Launch, devices: int) -> ir.Launch:
    """With the cores and the counters that `passes.native.devices` expects."""

    def launch_all(cores: int, /, *arguments: Any) -> None:
        launch(devices * cores, *arguments, np.zeros(devices, np.int64))

    return launch_all


@in_default_float_mode
def load_keyed(key: str, program: Callable[[], ir.Program], isa: str | Machine | None = None) -> ir.Launch:
    """Load a program that `key` identifies, without even translating it if its code is in the cache."""
    with forks.compiling, _collector_paused():
        return _NativeKernel(key, program, isa if isinstance(isa, Machine) else host(isa)).__call__


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects that all live to its end. Looking for garbage among them is a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@in_default_float_mode
def assembly(program: ir.Program, machine: Machine | None = None) -> str:
    """The kernel's machine code as text, for this processor or another."""
    from ptokit.backends.cpu import codegen

    machine = machine or host()
    return jit.assembly(codegen.generate(program, machine).text, machine)


def _routine(name: str, machine: Machine) -> bytes:
    def build() -> bytes:
        from ptokit.backends.cpu import routines

        return jit.object_code(routines.generate(name, machine), machine)

    return jit.cached(f"routine {name}", machine, build)


class _NativeKernel:
    def __init__(self, key: str, program: Callable[[], ir.Program], machine: Machine) -> None:
        self._program, self._machine, self._pool = program, machine, shared_pool()
        names, _, code = jit.cached(key, machine, self._build).partition(b"\n")
        self._symbol = jit.link([code, *(_routine(name, machine) for name in names.decode().split())])
        self._descriptor = self._symbol("descriptor")
        self._synchronises = bool(layout.Descriptor.from_address(self._descriptor).synchronises)

    def _build(self) -> bytes:
        from ptokit.backends.cpu import codegen  # A process that finds its code in the cache never imports it.

        generated = codegen.generate(self._program(), self._machine)
        return " ".join(generated.routines).encode() + b"\n" + jit.object_code(generated.text, self._machine)

    def request(self, cores: int) -> tuple[int, int, int] | None:
        """The `layout.Request` of a launch, unless Python has to reserve threads for it."""
        return None if self._synchronises and cores > 1 else (self._descriptor, cores, min(cores, get_num_threads()))

    def __call__(self, cores: int, /, *arguments: Any) -> None:
        if cores == 1:
            report = self._pool.launch(self._descriptor, 1, 1, *arguments)
        elif self._synchronises:
            with self._pool.thread_for_each(cores):
                report = self._pool.launch(self._descriptor, cores, cores, *arguments)
        else:
            threads = min(cores, get_num_threads())
            if threads > self._pool.process.worker_count + 1:
                self._pool.grow(threads - 1)
            report = self._pool.launch(self._descriptor, cores, threads, *arguments)
        if report is not None:
            self._raise(report)

    @in_default_float_mode
    def _raise(self, report: bytes) -> NoReturn:
        number, *values = np.frombuffer(report, np.int64).tolist()
        if number == layout.NO_MEMORY:
            size = layout.Descriptor.from_address(self._descriptor).arena_bytes
            raise MemoryError(f"there is not enough memory for a kernel's tiles, which take {size:,} bytes a thread")
        if number == layout.FORKED:
            raise RuntimeError("a signal's handler forked while this kernel ran, and its threads stayed in the parent")
        from ptokit.backends.cpu import codegen

        raise codegen.generate(self._program(), self._machine).sites.error(number, values)
