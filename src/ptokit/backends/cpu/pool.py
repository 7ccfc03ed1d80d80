"""Load the launcher into the interpreter, and start its worker threads as they are needed."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from ptokit import forks
from ptokit.backends.cpu import jit
from ptokit.backends.cpu.machine import Machine, host
from ptokit.backends.cpu.runtime import layout

_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("function", c_void_p), ("flags", c_int), ("doc", c_char_p))


# Prototypes of our own, since those on ctypes.pythonapi are shared with every other library.
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, *[c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
_call_on_main_thread = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p)(("Py_AddPendingCall", ctypes.pythonapi))
_keep_forever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def runtime_code(machine: Machine) -> bytes:
    def build() -> bytes:
        from ptokit.backends.cpu.runtime import launcher

        # Its time goes on atomics and calls. More effort would treble the compile, which a first call waits for.
        return jit.object_code(launcher.module_text(machine), machine, effort=0)

    # Pythons with and without a GIL share the cache, and the headers of their objects differ in size.
    return jit.cached(f"runtime {layout.ArrayObject.data.offset}", machine, build)


class Pool:
    def __init__(self) -> None:
        layout.check_objects()
        self._symbol = jit.link([runtime_code(host("native"))])
        _keep_forever(self)  # Workers may still be running its code while the interpreter shuts down.
        for name in layout.SERVICES:
            jit.provide(name, self._symbol(name))
        self.process = process = layout.Process.from_address(self._symbol("process"))
        process.array_type, process.float_type, process.none = id(np.ndarray), id(float), id(None)
        self.launch: Callable[..., bytes | None] = self.function("launch")
        self._grow = ctypes.PYFUNCTYPE(None, c_int64)(self._symbol("grow"))
        self._note_main_thread = self._symbol("note_main_thread")
        self._start_afresh()
        forks.in_child(self._start_afresh)

    def function(self, name: str) -> Any:
        """One of the runtime's functions, for Python to call."""
        _keep_forever(method := _MethodDef(name.encode(), self._symbol(name), _METH_FASTCALL, None))
        return _new_function(ctypes.addressof(method), None, None)

    def _start_afresh(self) -> None:
        """The child of a fork has only the thread that forked, which has become the main one."""
        self.process.worker_count = 0
        self.process.forks += 1
        self._reserving, self._reserved = threading.RLock(), 0
        _call_on_main_thread(self._note_main_thread, None)

    def grow(self, workers: int) -> None:
        """Start workers until there are this many, or the system refuses one."""
        with forks.compiling:
            self._grow(min(workers, layout.MAX_WORKERS))

    @contextlib.contextmanager
    def thread_for_each(self, cores: int) -> Iterator[None]:
        """One thread's kernels at a time, since two that each waited for more workers could hold half of them each.

        A signal's handler may start such a kernel in the middle of another, and then gets workers of its own.
        """
        with self._reserving:
            before, needed = self._reserved, self._reserved + cores - 1
            if needed > layout.MAX_WORKERS:
                raise ValueError(f"a kernel with SYNCALL needs a thread for each core, and {cores} are too many")
            if needed > self.process.worker_count:
                self.grow(needed)
            if needed > self.process.worker_count:
                raise MemoryError(f"the system will not start the {cores} threads that this kernel's SYNCALL needs")
            try:
                self._reserved = needed
                yield
            finally:
                self._reserved = before


@functools.cache
def shared_pool() -> Pool:
    """The process's one pool. Hold `forks.compiling`, or two threads may each make one."""
    return Pool()
