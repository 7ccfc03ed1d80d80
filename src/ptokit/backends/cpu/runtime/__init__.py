"""The launcher and its thread pool, in LLVM IR so that a launch costs about a microsecond."""

import re

from ptokit.backends.cpu.machine import Machine
from ptokit.backends.cpu.runtime.launcher import LAUNCH
from ptokit.backends.cpu.runtime.platforms import ARM_FLOAT_MODE, LINUX_STEERING, NO_STEERING, X86_FLOAT_MODE
from ptokit.backends.cpu.runtime.workers import POOL

MAX_WORKERS = 4096
REPORT_VALUES = 6
_SPINS_BEFORE_SLEEP = 400

_JOB_FIELDS = (
    *("descriptor", "arguments", "cores", "next_core", "helpers", "finished", "arrived", "generation", "lock"),
    *("fault", "values"),
)
_WORKER_FIELDS = ("mailbox", "semaphore", "arena", "thread")
_WORKER_BYTES = 128
_CONSTANTS = {
    "SPINNING": 0,
    "ASLEEP": 1,
    "BUSY": 2,
    "NO_MEMORY": -1,
    "JOB_WORDS": len(_JOB_FIELDS) + REPORT_VALUES,
    "REPORT_BYTES": 8 * (1 + REPORT_VALUES),
    "VALUE_BYTES": 8 * REPORT_VALUES,
    "WORKER_BYTES": _WORKER_BYTES,
    "POOL_BYTES": _WORKER_BYTES * (MAX_WORKERS + 1),
    "SPINS": _SPINS_BEFORE_SLEEP,
    "TYPE_OFFSET": object.__basicsize__ - 8,
    "HEADER": object.__basicsize__,
}
NO_MEMORY = _CONSTANTS["NO_MEMORY"]


def _expanded(text: str) -> str:
    """Fill in `$CONSTANT`, and turn `FIELDS job a b` into the addresses %job.a and %job.b."""

    def fields(match: re.Match[str]) -> str:
        record, *names = match[1].split()
        layout = _JOB_FIELDS if record == "job" else _WORKER_FIELDS
        return "\n".join(f"  %{record}.{n} = getelementptr i64, ptr %{record}, i64 {layout.index(n)}" for n in names)

    return re.sub(r"\$([A-Z_]+)", lambda match: str(_CONSTANTS[match[1]]), re.sub(r"  FIELDS (.*)", fields, text))


def descriptor(arena_bytes: int, synchronises: bool) -> str:
    fields = f"ptr @kernel, i64 {max(arena_bytes, 8 * REPORT_VALUES)}, i64 {int(synchronises)}"
    return f"@descriptor = constant {{ ptr, i64, i64 }} {{ {fields} }}\ndeclare i32 @sched_yield()"


BARRIER = _expanded("""
define internal i1 @barrier(ptr %job) #0 {
entry:
  FIELDS job cores arrived generation finished
  %cores = load i64, ptr %job.cores
  %round = load atomic i64, ptr %job.generation seq_cst, align 8
  %before = atomicrmw add ptr %job.arrived, i64 1 seq_cst
  %here = add i64 %before, 1
  %last = icmp eq i64 %here, %cores
  br i1 %last, label %open, label %wait
open:
  store atomic i64 0, ptr %job.arrived seq_cst, align 8
  %ignored = atomicrmw add ptr %job.generation, i64 1 seq_cst
  ret i1 true
wait:
  %finished = load atomic i64, ptr %job.finished seq_cst, align 8
  %now = load atomic i64, ptr %job.generation seq_cst, align 8
  %opened = icmp ne i64 %now, %round
  %hopeless = icmp ne i64 %finished, 0
  %over = or i1 %opened, %hopeless
  br i1 %over, label %leave, label %yield
yield:
  call i32 @sched_yield()
  br label %wait
leave:
  ret i1 %opened
}""")

ACQUIRE = _expanded("""
define internal void @acquire(ptr %job) #0 {
entry:
  FIELDS job lock
  br label %try
try:
  %held = atomicrmw xchg ptr %job.lock, i64 1 acquire
  %won = icmp eq i64 %held, 0
  br i1 %won, label %done, label %yield
yield:
  call i32 @sched_yield()
  br label %try
done:
  ret void
}""")

RELEASE = _expanded("""
define internal void @release(ptr %job) #0 {
entry:
  FIELDS job lock
  store atomic i64 0, ptr %job.lock release, align 8
  ret void
}""")


def module_text(machine: Machine) -> str:
    steering = LINUX_STEERING if "linux" in machine.triple else NO_STEERING
    return _expanded(POOL + LAUNCH + steering) + (X86_FLOAT_MODE if machine.is_x86 else ARM_FLOAT_MODE)


def worker_field(index: int, name: str) -> int:
    """A field's offset from the start of the pool. Workers count from 1."""
    return index * _WORKER_BYTES + 8 * _WORKER_FIELDS.index(name)
