"""What a generated kernel holds for the runtime's sake: its descriptor, and its calls of `services`."""

from collections.abc import Iterator
from contextlib import contextmanager

from ptokit.backends.cpu.runtime import layout
from ptokit.backends.cpu.writer import Function, Value, constant, i64, pointer
from ptokit.ir import LockStep

JOB = pointer("%job")

# Work is counted in elements. This much takes from about 20 microseconds to 50 milliseconds.
_WORK_BETWEEN_POLLS = 1 << 20
_WORK_OF_AN_ITERATION = 16


def descriptor(arena_bytes: int, synchronises: bool) -> str:
    """The definition of the kernel's `layout.Descriptor`. An arena always has room for a fault's values."""
    values = {
        "function": pointer("@kernel"),
        "arena_bytes": i64(max(arena_bytes, layout.Job.values.size)),
        "synchronises": i64(int(synchronises)),
    }
    fields = [values[field[0]] for field in layout.Descriptor._fields_]
    return f"@descriptor = constant {{ {', '.join(f.type for f in fields)} }} {{ {', '.join(map(str, fields))} }}"


def barrier(code: Function) -> Value:
    """Returns whether every core arrived."""
    return code.call(layout.BARRIER, [JOB], "i1")


@contextmanager
def exclusive(code: Function) -> Iterator[None]:
    """One lock for all of a launch's atomic updates lets each of them be ordinary vector code."""
    locking(code, LockStep.TAKE)
    yield
    locking(code, LockStep.PUBLISH)


def locking(code: Function, step: LockStep) -> None:
    """Any step but SLEEP. Signals share the lock of the atomic updates, since one of those may change a signal."""
    if step in (LockStep.TAKE, LockStep.YIELD):
        _stop_unless(code, code.call(layout.LOCK if step is LockStep.TAKE else layout.YIELD, [JOB], "i1"))
    else:
        code.call(layout.PUBLISH if step is LockStep.PUBLISH else layout.UNLOCK, [JOB])


def sleep(code: Function) -> Value:
    """Returns whether a signal may have changed."""
    return code.call(layout.SLEEP, [JOB], "i1")


def _stop_unless(code: Function, sound: Value) -> None:
    """The job has its fault already, so what the kernel returns is never reported."""
    with code.when(code.op("icmp eq", sound, 0)):
        code.finish(constant("i32", layout.INTERRUPTED))


class Polling:
    """Has a kernel ask whether to go on after a set amount of work, which is how Ctrl-C and other cores stop it.

    The work is counted down in a register and tested at the head of the kernel's own loops. The vector loops
    inside an instruction are left as they are.
    """

    def __init__(self, code: Function) -> None:
        self._code, self._left = code, code.slot_with(i64(_WORK_BETWEEN_POLLS))

    def count(self, elements: Value) -> None:
        self._left.set(self._code.op("sub", self._left.get(), elements))

    def begin_iterations(self, count: Value | int = 1) -> None:
        code = self._code
        due, onward = code.label(), code.label()
        self.count(code.op("mul", i64(count), _WORK_OF_AN_ITERATION))
        code.branch(code.op("icmp sge", self._left.get(), 0), onward, due, likely=True)
        code.begin(due)
        _stop_unless(code, code.call(layout.POLL, [JOB], "i1"))
        self._left.set(i64(_WORK_BETWEEN_POLLS))
        code.jump(onward, onward)
