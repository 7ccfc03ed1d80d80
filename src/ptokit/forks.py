"""Keep a forked child from waiting for a lock that another thread held at the fork, since that thread is gone.

A fork first waits until no other thread is compiling, inside LLVM, or importing a library that ptokit may import.
Locks that stay held for as long as a kernel runs cannot be waited for, and are replaced through `in_child`.
"""

import _imp
import contextlib
import functools
import importlib._bootstrap
import os
import sys
import threading
import time
from collections.abc import Callable

# Held while code is compiled or loaded, so that one thread does it at a time and no fork cuts it short.
compiling = threading.RLock()

# A program's own modules are left out, because importing one of them may take for ever.
_LIBRARIES = sys.stdlib_module_names | {
    *("ptokit", "numpy", "ml_dtypes", "llvmlite", "platformdirs", "rich", "cuda", "dask", "distributed", "torch")
}
_RETRY_SECONDS = 0.01
_IMPORT_PATIENCE_SECONDS = 30  # In case the import is itself waiting for the thread that forks.
_forking = threading.local()


def in_child(callback: Callable[[], object]) -> None:
    """Have a function called in the child of every fork."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=callback)


def _wait_for_other_threads() -> None:
    """Take every lock or none, and try again: the holder of one may need another before it can let go."""
    _forking.locks, deadline = contextlib.ExitStack(), time.monotonic() + _IMPORT_PATIENCE_SECONDS
    while True:
        with contextlib.ExitStack() as locks:
            if _take(compiling, locks):
                _imp.acquire_lock()  # No import can begin while this is held.
                locks.callback(_imp.release_lock)
                if (not _another_thread_is_importing() or time.monotonic() > deadline) and _take_llvm(locks):
                    _forking.locks = locks.pop_all()
                    return
        time.sleep(_RETRY_SECONDS)


def _take(lock: "threading.RLock", locks: contextlib.ExitStack) -> bool:
    taken = lock.acquire(timeout=_RETRY_SECONDS)
    if taken:
        locks.callback(lock.release)
    return taken


def _take_llvm(locks: contextlib.ExitStack) -> bool:
    """llvmlite has one lock for all of its callers, among them numba and the garbage collector of any thread."""
    library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    return library is None or _take(library._lock._lock, locks)


def _another_thread_is_importing() -> bool:
    """Python keeps a lock for each module that is being imported, and leaves it locked in a child."""
    in_progress = importlib._bootstrap._module_locks.copy()  # type: ignore[attr-defined]
    locks = [reference() for name, reference in in_progress.items() if name.partition(".")[0] in _LIBRARIES]
    return any(lock and lock.owner != threading.get_ident() for lock in locks)


def _release() -> None:
    _forking.locks.close()


def _renew_property_locks() -> None:
    """In Python 3.11 a `cached_property` has one lock for all instances, which is held while a value is computed."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("ptokit.")]
    for owner in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
        for attribute in vars(owner).values():
            if type(attribute) is functools.cached_property:
                vars(attribute)["lock"] = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(before=_wait_for_other_threads, after_in_parent=_release, after_in_child=_release)
if sys.version_info < (3, 12):
    in_child(_renew_property_locks)
