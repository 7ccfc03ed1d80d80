"""How many threads native code may use."""

import contextlib
import contextvars
import operator
import os
from collections.abc import Iterator

MAX_THREADS = 1024
_count = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)
_alone = contextvars.ContextVar("alone", default=False)


def get_num_threads() -> int:
    """The most threads that one call uses. The default is the number of processors that the process may use."""
    return 1 if _alone.get() else _count


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep this thread's calls to itself, for when another scheduler already fills the processors."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def set_num_threads(count: int) -> None:
    """Set the most threads that one call uses, for the whole process. Results never depend on it."""
    global _count
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    _count = operator.index(count)
