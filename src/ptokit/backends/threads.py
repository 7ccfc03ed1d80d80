"""How many threads native code may use."""

import contextlib
import contextvars
import math
import operator
import os
from collections.abc import Iterator
from pathlib import Path

MAX_THREADS = 1024


def quota(root: Path = Path("/")) -> float:
    """How many processors' worth of time Linux's control groups allow this process, which may be infinite."""
    least = math.inf
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # Version 2.
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # Every group above binds too. In a container, the mount itself is often the only one to be seen.
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            match [word for name in files for word in _text(mount / folder / name).split()]:
                case [allowed, period] if allowed.isdecimal():  # No limit is "max" or -1.
                    least = min(least, int(allowed) / int(period))
    return least


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _processors() -> int:
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(present, quota()))


# Counted at import, since OpenMP may later pin this thread to a single processor.
_PROCESSORS = _processors()
_count = 0  # Not yet chosen.
_alone = contextvars.ContextVar("alone", default=False)


def get_num_threads() -> int:
    """The most threads that one call uses.

    The default is $PTOKIT_NUM_THREADS, or else $OMP_NUM_THREADS, or else the number of processors that the process's
    affinity and its container's quota allow.
    """
    global _count
    if not _count:
        _count = _default_count()
    return 1 if _alone.get() else _count


def _default_count() -> int:
    if own := os.environ.get("PTOKIT_NUM_THREADS", "").strip():
        if not own.isdecimal() or not 1 <= int(own) <= MAX_THREADS:
            raise ValueError(f"PTOKIT_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {own!r}")
        return int(own)
    # OpenMP lists a count for each level of nesting, and ignores a setting that it cannot read.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min((outermost.isdecimal() and int(outermost)) or _PROCESSORS, MAX_THREADS)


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
