"""What a running kernel calls: the poll that can stop it, SYNCALL's barrier, and the lock for atomics and signals.

Each of them that can wait returns false once the job has a fault, and the kernel then returns.
"""

from ptokit.backends.cpu.runtime import layout, system
from ptokit.backends.cpu.runtime.building import FALSE, TRUE, Record, forever, negated, process, return_if, routine
from ptokit.backends.cpu.runtime.layout import Job, Request
from ptokit.backends.cpu.writer import Function, Value, constant

# Taking the GIL from a busy thread costs about 5 ms, so it must be rare.
_MILLISECONDS_BETWEEN_SIGNAL_CHECKS = 100


def request_of(code: Function, job: Record) -> Record:
    return Record(code, Request, job.request.get())


def is_sound(code: Function, job: Record) -> Value:
    return code.op("icmp eq", job.fault.get("monotonic"), 0)


def claim_fault(job: Record, fault: Value | int) -> Value:
    """Returns whether it is the first. It orders nothing: the caller reads the report after every helper has left."""
    return job.fault.replace(0, fault, "monotonic")


@routine("ptr", result="i32")
def note_main_thread(code: Function, _: Value) -> Value:
    """For Py_AddPendingCall, which runs it on the thread that handles signals."""
    process(code).main_thread.set(system.this_thread(code), "monotonic")
    return constant("i32", 0)


@routine(Job, result="i1", name=layout.POLL)
def poll(code: Function, job: Record) -> Value:
    """Whether to go on. Now and then the main thread also runs Python's signal handlers here."""
    return_if(code, negated(code, is_sound(code, job)), FALSE)
    return_if(code, code.op("icmp ne", system.this_thread(code), process(code).main_thread.get("monotonic")), TRUE)
    now, due = system.milliseconds(code), job.next_signal_check.get()
    return_if(code, code.op("icmp slt", now, due), TRUE)
    with code.when(code.op("icmp ne", due, 0)):
        _handle_signals(code, job)
    job.next_signal_check.set(code.op("add", system.milliseconds(code), _MILLISECONDS_BETWEEN_SIGNAL_CHECKS))
    return is_sound(code, job)


def _handle_signals(code: Function, job: Record) -> None:
    forks = process(code).forks.get()
    code.call("PyEval_RestoreThread", [job.thread_state.get()])
    with code.when(code.op("icmp ne", code.call("PyErr_CheckSignals", [], "i32"), 0)):
        claim_fault(job, layout.INTERRUPTED)
    code.call("PyEval_SaveThread", [], "ptr")
    shared = code.op("icmp sgt", request_of(code, job).threads.get(), 1)
    with code.when(code.op("and", shared, code.op("icmp ne", process(code).forks.get(), forks))):
        claim_fault(job, layout.FORKED)
        job.helpers.set(0, "monotonic")  # They stayed in the parent.


@routine(Job, result="i1", name=layout.YIELD)
def wait_a_moment(code: Function, job: Record) -> Value:
    """One turn of a loop that waits for another thread. Returns whether the job is still sound."""
    system.yield_processor(code)
    return poll(code, job)


@routine(Job, result="i1", name=layout.BARRIER)
def barrier(code: Function, job: Record) -> None:
    """Returns false too if a core has finished, since that one will never arrive.

    Each arrival releases its core's writes. The last one acquires them all, and passes them on through
    `barriers_passed`, as it does the count's return to 0.
    """
    passed = job.barriers_passed.get("monotonic")
    arrivals = code.op("add", job.arrivals.add(1, "acq_rel"), 1)
    with code.when(code.op("icmp eq", arrivals, request_of(code, job).cores.get())):
        job.arrivals.set(0, "monotonic")
        job.barriers_passed.set(code.op("add", passed, 1), "release")
        code.finish(TRUE)
    with forever(code):
        # In this order, so that a core that went through the barrier and then finished is not taken for absent.
        finished = job.finished_cores.get("acquire")
        return_if(code, code.op("icmp ne", job.barriers_passed.get("acquire"), passed), TRUE)
        return_if(code, code.op("icmp ne", finished, 0), FALSE)
        return_if(code, negated(code, wait_a_moment(code, job)), FALSE)


@routine(Job, result="i1", name=layout.LOCK)
def lock(code: Function, job: Record) -> None:
    with forever(code):
        return_if(code, code.op("icmp eq", job.locked.exchange(1, "acquire"), 0), TRUE)
        return_if(code, negated(code, wait_a_moment(code, job)), FALSE)


@routine(Job, name=layout.UNLOCK)
def unlock(code: Function, job: Record) -> None:
    job.locked.set(0, "release")


@routine(Job, name=layout.PUBLISH)
def publish(code: Function, job: Record) -> None:
    """Unlock, and have every sleeper look at its signal again."""
    job.changes.set(code.op("add", job.changes.get("monotonic"), 1), "monotonic")
    job.sleepers.set(0, "release")
    unlock(code, job)


@routine(Job, result="i1", name=layout.SLEEP)
def sleep(code: Function, job: Record) -> None:
    """Unlock, and wait for the next `publish`. Returns false too if every core has finished or sleeps.

    What was published is acquired with the lock, which the caller takes again.
    """
    changes = job.changes.get("monotonic")
    job.sleepers.add(1, "release")
    unlock(code, job)
    with forever(code):
        # `changes` is read last. If it is as it was, none of these sleepers has woken, or is among the finished.
        idle = code.op("add", job.finished_cores.get("acquire"), job.sleepers.get("acquire"))
        return_if(code, code.op("icmp ne", job.changes.get("monotonic"), changes), TRUE)
        return_if(code, code.op("icmp eq", idle, request_of(code, job).cores.get()), FALSE)
        return_if(code, negated(code, wait_a_moment(code, job)), FALSE)
