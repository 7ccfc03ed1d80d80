"""How many threads native code may use."""

import operator
import os

MAX_THREADS = 1024
_count = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)


def get_num_threads() -> int:
    """The most threads that one call uses. The default is the number of processors that the process may use."""
    return _count


def set_num_threads(count: int) -> None:
    """Set the most threads that one call uses, for the whole process. Results never depend on it."""
    global _count
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    _count = operator.index(count)
