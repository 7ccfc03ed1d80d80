"""The parts of the runtime that differ between processors and operating systems."""

import ctypes

from ptokit.backends.cpu.runtime.building import Record, return_if, routine
from ptokit.backends.cpu.runtime.layout import Worker
from ptokit.backends.cpu.writer import Function, Value, constant, i64

_X86_DEFAULT_MODE = 0x1F80  # MXCSR with every exception masked. AArch64's FPCR is 0 by default.
_MONOTONIC_CLOCK = {"linux": 1, "macos": 6}
_AFFINITY_BYTES = 128  # A cpu_set_t.


def default_float_mode(code: Function) -> Value:
    return constant("i32", _X86_DEFAULT_MODE) if code.machine.is_x86 else i64(0)


def swap_float_mode(code: Function, mode: Value) -> Value:
    """Set how this thread rounds and whether it flushes subnormals, and return the mode that it had."""
    if not code.machine.is_x86:
        before = code.call("llvm.aarch64.get.fpcr", [], "i64")
        code.call("llvm.aarch64.set.fpcr", [mode])
        return before
    cell = code.buffer(4)
    code.call("llvm.x86.sse.stmxcsr", [cell])
    before = code.load(cell, "i32")
    code.store(cell, mode)
    code.call("llvm.x86.sse.ldmxcsr", [cell])
    return before


def yield_processor(code: Function) -> None:
    code.call("SwitchToThread" if code.machine.system == "windows" else "sched_yield", [], "i32")


def this_thread(code: Function) -> Value:
    return code.cast("zext", code.call("PyThread_get_thread_ident", [], c_long(code)), "i64")


def c_long(code: Function) -> str:
    return "i32" if code.machine.system == "windows" else "i64"


class _TimeSpec(ctypes.Structure):
    _fields_ = (("seconds", ctypes.c_int64), ("nanoseconds", ctypes.c_int64))


def milliseconds(code: Function) -> Value:
    """The time on a clock that never goes back."""
    if code.machine.system == "windows":
        return code.call("GetTickCount64", [], "i64")
    now = Record(code, _TimeSpec, code.buffer(ctypes.sizeof(_TimeSpec)))
    code.call("clock_gettime", [constant("i32", _MONOTONIC_CLOCK[code.machine.system]), now.address], "i32")
    return code.op("add", code.op("mul", now.seconds.get(), 1000), code.op("udiv", now.nanoseconds.get(), 1_000_000))


@routine(Worker)
def steer_away(code: Function, worker: Record) -> None:
    """Give a sleeping worker the caller's processors, less the one that the caller is on.

    Linux often wakes a thread on the waker's own processor, above all in a virtual machine, and the two then take
    turns.
    """
    if code.machine.system != "linux":
        return
    allowed, size = code.buffer(_AFFINITY_BYTES), i64(_AFFINITY_BYTES)
    return_if(code, code.op("icmp ne", code.call("sched_getaffinity", [constant("i32", 0), size, allowed], "i32"), 0))
    here = code.cast("zext", code.call("sched_getcpu", [], "i32"), "i64")
    return_if(code, code.op("icmp uge", here, 8 * _AFFINITY_BYTES))
    word, bit = code.offset(allowed, "i64", code.op("udiv", here, 64)), code.op("shl", i64(1), code.op("and", here, 63))
    code.store(word, code.op("and", code.load(word, "i64"), code.op("xor", bit, -1)))
    code.call("sched_setaffinity", [code.cast("trunc", worker.thread_id.get(), "i32"), size, allowed], "i32")
