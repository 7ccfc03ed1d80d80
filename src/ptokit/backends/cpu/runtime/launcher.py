"""The function that Python calls, and the module that holds the whole runtime."""

import ctypes

from ptokit.backends.cpu.machine import Machine
from ptokit.backends.cpu.runtime import layout, replays, services, signatures, workers
from ptokit.backends.cpu.runtime.building import Record, new_none, process, return_if_raised, routine
from ptokit.backends.cpu.runtime.layout import ArrayObject, Job
from ptokit.backends.cpu.writer import Function, Module, Slot, Value, i64

_MOST_WORDS_PER_ARGUMENT = 1 + 2 * layout.MAX_AXES


def module_text(machine: Machine) -> str:
    module = Module(machine)
    for_kernels = services.barrier, services.lock, services.publish, services.sleep
    for entry in (launch, signatures.signature, replays.replay, workers.grow, services.note_main_thread, *for_kernels):
        entry.define(module)
    return module.text()


@routine("ptr", "ptr", "i64", result="ptr")
def launch(code: Function, _: Value, objects: Value, count: Value) -> Value:
    """A METH_FASTCALL function: launch(descriptor, cores, threads, *arguments) gives None, or a fault's report."""
    words = code.let("ptr", 1, f"alloca i64, {code.op('mul', count, _MOST_WORDS_PER_ARGUMENT)}")
    cursor = code.slot_with(words)
    with code.count(0, count) as index:
        _pack(code, code.load(code.offset(objects, "ptr", index), "ptr"), cursor)
    return_if_raised(code)

    job = Record(code, Job, code.buffer(ctypes.sizeof(Job)))
    workers.run_job(code, job, words)
    with code.when(services.is_sound(code, job)):
        code.finish(new_none(code))
    return_if_raised(code)  # By a signal's handler.
    return code.call(
        "PyBytes_FromStringAndSize", [job.fault.address, i64(ctypes.sizeof(Job) - Job.fault.offset)], "ptr"
    )


def _pack(code: Function, argument: Value, cursor: Slot) -> None:
    """Append an argument's words: a number's one, or an array's address, extents and strides in bytes."""

    def append(word: Value) -> None:
        code.store(cursor.get(), word)
        cursor.set(code.offset(cursor.get(), "i64", 1))

    array, packed = Record(code, ArrayObject, argument), code.label()
    with code.when(code.op("icmp eq", array.type.get(), process(code).array_type.get())):
        append(array.data.get())
        rank = code.cast("zext", array.rank.get(), "i64")
        for source in (array.shape.get(), array.strides.get()):
            with code.count(0, rank) as axis:
                append(code.load(code.offset(source, "i64", axis), "i64"))
        code.jump(packed)
    with code.when(code.op("icmp eq", array.type.get(), process(code).float_type.get())):
        append(code.call("PyFloat_AsDouble", [argument], "double"))
        code.jump(packed)
    append(code.call("PyLong_AsLongLong", [argument], "i64"))
    code.jump(packed, packed)
