"""Load the launcher into the interpreter, and start its worker threads as they are needed."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ptokit.backends.cpu import jit, runtime
from ptokit.backends.cpu.machine import host

_METH_FASTCALL = 0x80
_ADDRESS = ctypes.c_void_p


def _python_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("function", _ADDRESS), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Pool:
    def __init__(self) -> None:
        machine = host("native")
        code = jit.cached("runtime", machine, lambda: jit.object_code(runtime.module_text(machine), machine))
        self._symbol = jit.link([code])
        for name, value in (("array_type", np.ndarray), ("float_type", float), ("none", None)):
            _ADDRESS.from_address(self._symbol(name)).value = id(value)
        self._method = _MethodDef(b"launch", self._symbol("launch"), _METH_FASTCALL, None)
        new_function = _python_api("PyCFunction_NewEx", ctypes.py_object, _ADDRESS, _ADDRESS, _ADDRESS)
        self.launch: Callable[..., bytes | None] = new_function(ctypes.addressof(self._method), None, None)
        self.workers = ctypes.c_int64.from_address(self._symbol("worker_count"))
        self._start, self._work = self._symbol("pool"), self._symbol("work")
        jit.keep_forever(self)
        os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        self.workers.value = 0

    def grow(self, workers: int) -> None:
        """Start workers until there are this many, or the system refuses one."""
        new_lock = _python_api("PyThread_allocate_lock", _ADDRESS)
        acquire = _python_api("PyThread_acquire_lock", ctypes.c_int, _ADDRESS, ctypes.c_int)
        start = _python_api("PyThread_start_new_thread", ctypes.c_long, _ADDRESS, _ADDRESS)
        with jit.lock:
            for index in range(self.workers.value + 1, min(workers, runtime.MAX_WORKERS) + 1):
                mailbox, semaphore = (self._start + runtime.worker_field(index, n) for n in ("mailbox", "semaphore"))
                lock = new_lock()
                acquire(lock, 0)
                _ADDRESS.from_address(semaphore).value = lock
                _ADDRESS.from_address(mailbox).value = 0
                # Counted first, so that an interrupt between the two steps cannot leave two threads on one mailbox.
                self.workers.value = index
                if start(self._work, mailbox) == -1:
                    self.workers.value = index - 1
                    return


_pool: list[Pool] = []


def pool() -> Pool:
    with jit.lock:
        if not _pool:
            _pool.append(Pool())
        return _pool[0]
