"""The thread pool.

A worker's mailbox holds SPINNING, ASLEEP, BUSY or the address of a job on offer. A launch offers its job to idle
workers, runs cores itself, and takes back the offers that nobody picked up. Cores are handed out by a counter,
so any number of them run on any number of threads. Only a kernel with a barrier needs a thread for each core.

ARM processors let other threads see plain accesses in any order. So whatever passes from one thread to another is
written before a release, and read after an acquire of the same word:

    What passes                                 Word            Released in     Acquired in
    A new worker's mailbox and alarm            worker_count    grow            offer
    The job, and the kernel's inputs            mailbox         offer           work
    A sleeping worker's thread_id               mailbox         work            offer
    The kernel's outputs, a fault's report      helpers         work            dismiss
    An arena that callers take turns with       callers_arena   run_cores       run_cores

Counters and flags that carry nothing but their own value are monotonic. No step needs a store to be seen before a
later load of another word, so nothing is sequentially consistent: going to sleep and being offered a job are
settled by comparing and swapping the one mailbox.
"""

import ctypes

from ptokit.backends.cpu.runtime import layout, system
from ptokit.backends.cpu.runtime.building import NULL, Field, Record, forever, negated, process, return_if, routine
from ptokit.backends.cpu.runtime.layout import Descriptor, Job, Request, Worker
from ptokit.backends.cpu.runtime.services import claim_fault, is_sound, poll, request_of, wait_a_moment
from ptokit.backends.cpu.writer import Function, Value, constant, i64

_SPINNING, _ASLEEP, _BUSY = range(3)
_SPINS_BEFORE_SLEEP = 400
_CORES_BETWEEN_POLLS = 16  # A core that ends soon never polls for itself, but there may be thousands of them.


def _worker(code: Function, index: Value) -> Record:
    return Record(code, Worker, code.offset(process(code).workers.address, f"[{ctypes.sizeof(Worker)} x i8]", index))


def _descriptor(code: Function, job: Record) -> Record:
    return Record(code, Descriptor, request_of(code, job).descriptor.get())


@routine("ptr", "i64", result="ptr")
def with_room(code: Function, block: Value, size: Value) -> Value:
    """The block if it has room for an arena of this size, or else a new one or null. Its first word is its room."""
    with code.when(code.op("icmp ne", block, NULL)):
        return_if(code, code.op("icmp uge", code.load(block, "i64"), size), block)
        code.call("free", [block])
    new = code.call("malloc", [code.op("add", size, 2 * layout.ALIGNMENT)], "ptr")
    with code.when(code.op("icmp ne", new, NULL)):
        code.store(new, size)
    return new


@routine(Job, "ptr")
def run_cores(code: Function, job: Record, arena_home: Value) -> None:
    """Run cores until none is left, or the job has a fault."""
    home = Field(code, arena_home, "ptr")
    block = with_room(code, home.exchange(NULL, "acquire"), _descriptor(code, job).arena_bytes.get())
    with code.when(code.op("icmp eq", block, NULL)):
        claim_fault(job, layout.NO_MEMORY)
        code.finish()
    misalignment = code.op("and", code.cast("ptrtoint", block, "i64"), layout.ALIGNMENT - 1)
    arena = code.offset(block, "i8", code.op("sub", i64(2 * layout.ALIGNMENT), misalignment))

    mode = system.swap_float_mode(code, system.default_float_mode(code))
    request, kernel = request_of(code, job), _descriptor(code, job).function.get()
    arguments, cores = code.offset(request.address, "i8", ctypes.sizeof(Request)), request.cores.get()
    turns = code.slot_with(i64(0))
    with forever(code) as leave_if:
        core = job.next_core.add(1, "monotonic")
        leave_if(code.op("icmp sge", core, cores))
        leave_if(negated(code, is_sound(code, job)))
        site = code.let("i32", 1, f"call i32 {kernel.name}({arguments}, {core}, {cores}, {arena}, {job.address})")
        with code.when(code.op("icmp ne", site, 0)), code.when(claim_fault(job, code.cast("sext", site, "i64"))):
            code.store(job.values.address, code.load(arena, "i64", layout.REPORT_VALUES))
        job.finished_cores.add(1, "release")
        turns.set(code.op("add", turns.get(), 1))
        with code.when(code.op("icmp eq", code.op("urem", turns.get(), _CORES_BETWEEN_POLLS), 0)):
            poll(code, job)
    system.swap_float_mode(code, mode)
    code.call("free", [home.exchange(block, "acq_rel")])  # Another caller may have left its own there meanwhile.


@routine(Worker)
def work(code: Function, worker: Record) -> None:
    """A worker's thread. It has no Python state, and never ends."""
    worker.thread_id.set(code.cast("zext", code.call("PyThread_get_thread_native_id", [], system.c_long(code)), "i64"))
    with forever(code):
        again = code.label()
        with code.count(0, _SPINS_BEFORE_SLEEP):
            mail = worker.mailbox.get("monotonic")
            with code.when(code.op("icmp ugt", mail, _BUSY)):
                _accept(code, worker, mail)
                code.jump(again)
            system.yield_processor(code)
        with code.when(worker.mailbox.replace(_SPINNING, _ASLEEP, "release")):
            code.call("PyThread_acquire_lock", [worker.alarm.get(), constant("i32", 1)], "i32")
        code.jump(again, again)


def _accept(code: Function, worker: Record, mail: Value) -> None:
    with code.when(worker.mailbox.replace(mail, _BUSY, "acquire")):
        job = Record(code, Job, code.cast("inttoptr", mail, "ptr"))
        run_cores(code, job, worker.arena.address)
        worker.mailbox.set(_SPINNING, "monotonic")
        job.helpers.add(-1, "release")  # From here on the job may be gone.


@routine("i64")
def grow(code: Function, wanted: Value) -> None:
    """Start workers until there are this many, or the system refuses one. Only one thread may be in here."""
    count = process(code).worker_count
    with code.count(count.get("monotonic"), wanted) as index:
        worker, alarm = _worker(code, index), code.call("PyThread_allocate_lock", [], "ptr")
        return_if(code, code.op("icmp eq", alarm, NULL))
        code.call("PyThread_acquire_lock", [alarm, constant("i32", 0)], "i32")
        worker.alarm.set(alarm)
        worker.mailbox.set(_SPINNING, "monotonic")
        thread = code.call("PyThread_start_new_thread", [work.define(code.module), worker.address], system.c_long(code))
        with code.when(code.op("icmp eq", thread, -1)):
            code.call("PyThread_release_lock", [alarm])
            code.call("PyThread_free_lock", [alarm])
            code.finish()
        count.set(code.op("add", index, 1), "release")


@routine(Job, "i64", result="i64")
def offer(code: Function, job: Record, wanted: Value) -> Value:
    """Offer the job to up to `wanted` idle workers, and return how many more are wanted."""
    mail, missing = code.cast("ptrtoint", job.address, "i64"), code.slot_with(wanted)
    with code.count(0, process(code).worker_count.get("acquire")) as index:
        return_if(code, code.op("icmp eq", missing.get(), 0), i64(0))
        worker = _worker(code, index)
        state = worker.mailbox.get("monotonic")
        with code.when(code.op("icmp ult", state, _BUSY)), code.when(worker.mailbox.replace(state, mail, "acq_rel")):
            job.helpers.add(1, "monotonic")
            missing.set(code.op("sub", missing.get(), 1))
            with code.when(code.op("icmp eq", state, _ASLEEP)):
                system.steer_away(code, worker)
                code.call("PyThread_release_lock", [worker.alarm.get()])
    return missing.get()


@routine(Job)
def dismiss(code: Function, job: Record) -> None:
    """Take back the offers that were not picked up, and wait for the workers that did pick theirs up."""
    mail = code.cast("ptrtoint", job.address, "i64")

    def return_if_alone() -> None:
        return_if(code, code.op("icmp eq", job.helpers.get("acquire"), 0))

    with code.count(0, process(code).worker_count.get("monotonic")) as index:
        return_if_alone()
        with code.when(_worker(code, index).mailbox.replace(mail, _SPINNING, "monotonic")):
            job.helpers.add(-1, "monotonic")
    with forever(code):
        return_if_alone()
        wait_a_moment(code, job)


@routine(Job, "ptr")
def run_job(code: Function, job: Record, words: Value) -> None:
    """Run the launch whose `Request` and arguments are in `words`, without the GIL."""
    code.store(job.address, constant("i64", 0, ctypes.sizeof(Job) // 8))
    job.request.set(words)
    job.thread_state.set(code.call("PyEval_SaveThread", [], "ptr"))
    missing = code.slot_with(code.op("sub", request_of(code, job).threads.get(), 1))
    with forever(code) as leave_if:
        missing.set(offer(code, job, missing.get()))
        leave_if(code.op("icmp eq", missing.get(), 0))
        leave_if(code.op("icmp eq", _descriptor(code, job).synchronises.get(), 0))
        leave_if(negated(code, wait_a_moment(code, job)))
    run_cores(code, job, process(code).callers_arena.address)
    dismiss(code, job)
    code.call("PyEval_RestoreThread", [job.thread_state.get()])
