"""The launcher and its thread pool, in LLVM IR so that a launch costs well under a microsecond.

A worker's mailbox holds SPINNING, ASLEEP, BUSY or the address of a job on offer. A launch offers its job to idle
workers, runs cores itself, and takes back the offers that nobody picked up. Cores are handed out by a counter,
so any number of them run on any number of threads. Only a kernel with a barrier needs a thread for each core.
"""

import re

from ptokit.backends.cpu.machine import Machine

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

# Another library may have left this thread flushing subnormals or rounding another way.
_X86_FLOAT_MODE = """
define internal i64 @swap_float_mode(i64 %mode) {
  %cell = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %cell)
  %old = load i32, ptr %cell
  %narrow = trunc i64 %mode to i32
  %new = xor i32 %narrow, 8064
  store i32 %new, ptr %cell
  call void @llvm.x86.sse.ldmxcsr(ptr %cell)
  %relative = xor i32 %old, 8064
  %wide = zext i32 %relative to i64
  ret i64 %wide
}
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)"""

_ARM_FLOAT_MODE = """
define internal i64 @swap_float_mode(i64 %mode) {
  %old = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret i64 %old
}
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)"""

# Linux often wakes a thread on the waker's own processor, above all in a virtual machine, and the two then take
# turns. So a worker is woken with the caller's processors less the one that the caller is on.
_LINUX_STEERING = """
define internal void @steer_away(ptr %worker) {
entry:
  FIELDS worker thread
  %allowed = alloca [128 x i8], align 8
  %status = call i32 @sched_getaffinity(i32 0, i64 128, ptr %allowed)
  %here = call i32 @sched_getcpu()
  %known = icmp eq i32 %status, 0
  %listed = icmp ult i32 %here, 1024
  %possible = and i1 %known, %listed
  br i1 %possible, label %steer, label %done
steer:
  %index = lshr i32 %here, 5
  %place = and i32 %here, 31
  %cell = getelementptr i32, ptr %allowed, i32 %index
  %word = load i32, ptr %cell
  %bit = shl i32 1, %place
  %others = xor i32 %bit, -1
  %cleared = and i32 %word, %others
  store i32 %cleared, ptr %cell
  %thread = load i64, ptr %worker.thread
  %id = trunc i64 %thread to i32
  call i32 @sched_setaffinity(i32 %id, i64 128, ptr %allowed)
  br label %done
done:
  ret void
}
declare i32 @sched_getcpu()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sched_setaffinity(i32, i64, ptr)"""

_NO_STEERING = "define internal void @steer_away(ptr %worker) { ret void }"

_POOL = """
; Entry 0 holds only an arena, which the calling threads share.
@pool = global [$POOL_BYTES x i8] zeroinitializer, align 128
@worker_count = global i64 0
declare i32 @sched_yield()
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal void @run_cores(ptr %job, ptr %worker) {
entry:
  FIELDS job descriptor arguments cores next_core finished fault values
  FIELDS worker arena
  %descriptor = load ptr, ptr %job.descriptor
  %kernel = load ptr, ptr %descriptor
  %size_field = getelementptr i64, ptr %descriptor, i64 1
  %size = load i64, ptr %size_field
  %arguments = load ptr, ptr %job.arguments
  %cores = load i64, ptr %job.cores
  %kept = atomicrmw xchg ptr %worker.arena, ptr null seq_cst
  %none = icmp eq ptr %kept, null
  br i1 %none, label %allocate, label %measure
measure:
  %capacity = load i64, ptr %kept
  %fits = icmp uge i64 %capacity, %size
  br i1 %fits, label %ready, label %allocate
allocate:
  call void @free(ptr %kept)
  %padded = add i64 %size, 128
  %new = call ptr @malloc(i64 %padded)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %starve, label %label
starve:
  store atomic i64 $NO_MEMORY, ptr %job.fault seq_cst, align 8
  %gone = atomicrmw add ptr %job.finished, i64 1 seq_cst
  ret void
label:
  store i64 %size, ptr %new
  br label %ready
ready:
  %block = phi ptr [%kept, %measure], [%new, %label]
  %address = ptrtoint ptr %block to i64
  %misalignment = and i64 %address, 63
  %skip = sub i64 128, %misalignment
  %arena = getelementptr i8, ptr %block, i64 %skip
  %mode = call i64 @swap_float_mode(i64 0)
  br label %next
next:
  %core = atomicrmw add ptr %job.next_core, i64 1 seq_cst
  %fault = load atomic i64, ptr %job.fault seq_cst, align 8
  %exists = icmp slt i64 %core, %cores
  br i1 %exists, label %consider, label %done
consider:
  %sound = icmp eq i64 %fault, 0
  br i1 %sound, label %run, label %finish
run:
  %site = call i32 %kernel(ptr %arguments, i64 %core, i64 %cores, ptr %arena, ptr %job)
  %failed = icmp ne i32 %site, 0
  br i1 %failed, label %claim, label %finish
claim:
  %wide_site = zext i32 %site to i64
  %outcome = cmpxchg ptr %job.fault, i64 0, i64 %wide_site seq_cst seq_cst
  %first = extractvalue { i64, i1 } %outcome, 1
  br i1 %first, label %report, label %finish
report:
  call void @llvm.memcpy.p0.p0.i64(ptr %job.values, ptr %arena, i64 $VALUE_BYTES, i1 false)
  br label %finish
finish:
  %ended = atomicrmw add ptr %job.finished, i64 1 seq_cst
  br label %next
done:
  call i64 @swap_float_mode(i64 %mode)
  %displaced = atomicrmw xchg ptr %worker.arena, ptr %block seq_cst
  call void @free(ptr %displaced)
  ret void
}

declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @PyThread_get_thread_native_id()

define void @work(ptr %worker) {
entry:
  FIELDS worker mailbox semaphore thread
  %semaphore = load ptr, ptr %worker.semaphore
  %thread = call i64 @PyThread_get_thread_native_id()
  store i64 %thread, ptr %worker.thread
  br label %look
look:
  %spins = phi i64 [0, %entry], [%more, %yield], [0, %doze], [0, %sleep], [0, %accept], [0, %run]
  %mail = load atomic i64, ptr %worker.mailbox seq_cst, align 8
  %offered = icmp ugt i64 %mail, $BUSY
  br i1 %offered, label %accept, label %idle
idle:
  %tired = icmp uge i64 %spins, $SPINS
  br i1 %tired, label %doze, label %yield
yield:
  call i32 @sched_yield()
  %more = add i64 %spins, 1
  br label %look
doze:
  %dozing = cmpxchg ptr %worker.mailbox, i64 $SPINNING, i64 $ASLEEP seq_cst seq_cst
  %undisturbed = extractvalue { i64, i1 } %dozing, 1
  br i1 %undisturbed, label %sleep, label %look
sleep:
  call i32 @PyThread_acquire_lock(ptr %semaphore, i32 1)
  br label %look
accept:
  %taking = cmpxchg ptr %worker.mailbox, i64 %mail, i64 $BUSY seq_cst seq_cst
  %taken = extractvalue { i64, i1 } %taking, 1
  br i1 %taken, label %run, label %look
run:
  %job = inttoptr i64 %mail to ptr
  FIELDS job helpers
  call void @run_cores(ptr %job, ptr %worker)
  store atomic i64 $SPINNING, ptr %worker.mailbox seq_cst, align 8
  %left = atomicrmw sub ptr %job.helpers, i64 1 seq_cst
  br label %look
}

; Offer the job to up to %wanted idle workers, and return how many were idle.
define internal i64 @offer(ptr %job, i64 %wanted) {
entry:
  FIELDS job helpers
  %mail = ptrtoint ptr %job to i64
  %workers = load atomic i64, ptr @worker_count seq_cst, align 8
  br label %next
next:
  %index = phi i64 [1, %entry], [%following, %look], [%following, %post], [%following, %posted], [%following, %wake]
  %found = phi i64 [0, %entry], [%found, %look], [%found, %post], [%more, %posted], [%more, %wake]
  %following = add i64 %index, 1
  %more = add i64 %found, 1
  %exists = icmp sle i64 %index, %workers
  %short = icmp slt i64 %found, %wanted
  %continue = and i1 %exists, %short
  br i1 %continue, label %look, label %done
look:
  %worker = getelementptr [$WORKER_BYTES x i8], ptr @pool, i64 %index
  FIELDS worker mailbox semaphore
  %state = load atomic i64, ptr %worker.mailbox seq_cst, align 8
  %idle = icmp ult i64 %state, $BUSY
  br i1 %idle, label %post, label %next
post:
  %posting = cmpxchg ptr %worker.mailbox, i64 %state, i64 %mail seq_cst seq_cst
  %won = extractvalue { i64, i1 } %posting, 1
  br i1 %won, label %posted, label %next
posted:
  %helpers = atomicrmw add ptr %job.helpers, i64 1 seq_cst
  %asleep = icmp eq i64 %state, $ASLEEP
  br i1 %asleep, label %wake, label %next
wake:
  call void @steer_away(ptr %worker)
  %semaphore = load ptr, ptr %worker.semaphore
  call void @PyThread_release_lock(ptr %semaphore)
  br label %next
done:
  ret i64 %found
}

; Take back the offers that were not picked up, and wait for the workers that did.
define internal void @dismiss(ptr %job) {
entry:
  FIELDS job helpers
  %mail = ptrtoint ptr %job to i64
  %workers = load atomic i64, ptr @worker_count seq_cst, align 8
  br label %next
next:
  %index = phi i64 [1, %entry], [%following, %look], [%following, %withdrawn], [%index, %yield]
  %following = add i64 %index, 1
  %helpers = load atomic i64, ptr %job.helpers seq_cst, align 8
  %alone = icmp eq i64 %helpers, 0
  br i1 %alone, label %done, label %choose
choose:
  %exists = icmp sle i64 %index, %workers
  br i1 %exists, label %look, label %yield
look:
  %worker = getelementptr [$WORKER_BYTES x i8], ptr @pool, i64 %index
  FIELDS worker mailbox
  %taking = cmpxchg ptr %worker.mailbox, i64 %mail, i64 $SPINNING seq_cst seq_cst
  %taken = extractvalue { i64, i1 } %taking, 1
  br i1 %taken, label %withdrawn, label %next
withdrawn:
  %left = atomicrmw sub ptr %job.helpers, i64 1 seq_cst
  br label %next
yield:
  call i32 @sched_yield()
  br label %next
done:
  ret void
}

define internal void @run_job(ptr %job, i64 %threads, i1 %needs_all) {
entry:
  %helpers = sub i64 %threads, 1
  br label %gather
gather:
  %wanted = phi i64 [%helpers, %entry], [%missing, %yield]
  %found = call i64 @offer(ptr %job, i64 %wanted)
  %missing = sub i64 %wanted, %found
  %short = icmp sgt i64 %missing, 0
  %again = and i1 %short, %needs_all
  br i1 %again, label %yield, label %run
yield:
  call i32 @sched_yield()
  br label %gather
run:
  call void @run_cores(ptr %job, ptr @pool)
  call void @dismiss(ptr %job)
  ret void
}
"""

_LAUNCH = """
@array_type = global ptr null
@float_type = global ptr null
@none = global ptr null
declare i64 @PyLong_AsLongLong(ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare void @Py_IncRef(ptr)

; Write one argument's words, and return the address after them. NumPy's C API fixes an array's first fields.
define internal ptr @pack(ptr %object, ptr %words) {
entry:
  %after = getelementptr i64, ptr %words, i64 1
  %type_field = getelementptr i8, ptr %object, i64 $TYPE_OFFSET
  %type = load ptr, ptr %type_field
  %array_type = load ptr, ptr @array_type
  %is_array = icmp eq ptr %type, %array_type
  br i1 %is_array, label %array, label %number
array:
  %fields = getelementptr i8, ptr %object, i64 $HEADER
  %header = load { ptr, i32, ptr, ptr }, ptr %fields
  %data = extractvalue { ptr, i32, ptr, ptr } %header, 0
  %narrow_rank = extractvalue { ptr, i32, ptr, ptr } %header, 1
  %extents = extractvalue { ptr, i32, ptr, ptr } %header, 2
  %strides = extractvalue { ptr, i32, ptr, ptr } %header, 3
  %rank = zext i32 %narrow_rank to i64
  %bytes = mul i64 %rank, 8
  %middle = getelementptr i64, ptr %after, i64 %rank
  %end = getelementptr i64, ptr %middle, i64 %rank
  store ptr %data, ptr %words
  call void @llvm.memcpy.p0.p0.i64(ptr %after, ptr %extents, i64 %bytes, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %middle, ptr %strides, i64 %bytes, i1 false)
  ret ptr %end
number:
  %float_type = load ptr, ptr @float_type
  %is_float = icmp eq ptr %type, %float_type
  br i1 %is_float, label %float, label %integer
float:
  %real = call double @PyFloat_AsDouble(ptr %object)
  store double %real, ptr %words
  ret ptr %after
integer:
  %whole = call i64 @PyLong_AsLongLong(ptr %object)
  store i64 %whole, ptr %words
  ret ptr %after
}

; A METH_FASTCALL function: launch(descriptor, cores, threads, *arguments) gives None, or a fault's report.
define ptr @launch(ptr %self, ptr %objects, i64 %count) {
entry:
  %job = alloca [$JOB_WORDS x i64], align 64
  %most = mul i64 %count, 129
  %words = alloca i64, i64 %most
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %next]
  %cursor = phi ptr [%words, %entry], [%advanced, %next]
  %place = getelementptr ptr, ptr %objects, i64 %index
  %object = load ptr, ptr %place
  %advanced = call ptr @pack(ptr %object, ptr %cursor)
  %following = add i64 %index, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next, label %packed
packed:
  %error = call ptr @PyErr_Occurred()
  %sound = icmp eq ptr %error, null
  br i1 %sound, label %run, label %refuse
refuse:
  ret ptr null
run:
  FIELDS job descriptor arguments cores fault
  store [$JOB_WORDS x i64] zeroinitializer, ptr %job
  %head = load { ptr, i64, i64 }, ptr %words
  %descriptor = extractvalue { ptr, i64, i64 } %head, 0
  %cores = extractvalue { ptr, i64, i64 } %head, 1
  %threads = extractvalue { ptr, i64, i64 } %head, 2
  %arguments = getelementptr i64, ptr %words, i64 3
  %barrier_field = getelementptr i64, ptr %descriptor, i64 2
  %barrier = load i64, ptr %barrier_field
  %needs_all = icmp ne i64 %barrier, 0
  store ptr %descriptor, ptr %job.descriptor
  store ptr %arguments, ptr %job.arguments
  store i64 %cores, ptr %job.cores
  %state = call ptr @PyEval_SaveThread()
  call void @run_job(ptr %job, i64 %threads, i1 %needs_all)
  call void @PyEval_RestoreThread(ptr %state)
  %fault = load i64, ptr %job.fault
  %succeeded = icmp eq i64 %fault, 0
  br i1 %succeeded, label %succeed, label %fail
succeed:
  %nothing = load ptr, ptr @none
  call void @Py_IncRef(ptr %nothing)
  ret ptr %nothing
fail:
  %report = call ptr @PyBytes_FromStringAndSize(ptr %job.fault, i64 $REPORT_BYTES)
  ret ptr %report
}
"""


def runtime(machine: Machine) -> str:
    steering = _LINUX_STEERING if "linux" in machine.triple else _NO_STEERING
    return _expanded(_POOL + _LAUNCH + steering) + (_X86_FLOAT_MODE if machine.is_x86 else _ARM_FLOAT_MODE)


def worker_field(index: int, name: str) -> int:
    """A field's offset from the start of the pool. Workers count from 1."""
    return index * _WORKER_BYTES + 8 * _WORKER_FIELDS.index(name)
