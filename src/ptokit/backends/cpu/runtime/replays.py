"""Runs a `layout.Script`: makes its results, points its launches at them and at a new input, and launches."""

import ctypes

from ptokit.backends.cpu.runtime import layout, services, workers
from ptokit.backends.cpu.runtime.building import (
    FALSE,
    NULL,
    TRUE,
    Record,
    negated,
    new_none,
    process,
    return_if,
    return_if_raised,
    routine,
)
from ptokit.backends.cpu.runtime.layout import ArrayObject, DLManagedTensor, DLTensor, Job, Script, ScriptResult
from ptokit.backends.cpu.runtime.signatures import none_unless_interrupted, signature_of
from ptokit.backends.cpu.writer import Function, Value, constant, i64

_PY_EQ = 2


def _aligned(code: Function, address: Value) -> Value:
    shortfall = code.op("mul", code.cast("ptrtoint", address, "i64"), -1)
    return code.offset(address, "i8", code.op("and", shortfall, layout.ALIGNMENT - 1))


def _result(code: Function, script: Record, index: Value) -> Record:
    return Record(code, ScriptResult, code.offset(script.results.get(), f"[{ctypes.sizeof(ScriptResult)} x i8]", index))


@routine("ptr")
def delete_tensor(code: Function, block: Value) -> None:
    """On Windows, code can call `free` at any distance, but cannot take its address."""
    code.call("free", [block])


@routine(ScriptResult, "ptr", result="ptr")
def new_result(code: Function, result: Record, data_goes_to: Value) -> Value:
    """An empty array or tensor, or null. A tensor's elements share one block with its DLPack record."""
    with code.when(code.op("icmp eq", result.tensor_bytes.get(), 0)):
        array = code.call("PyObject_CallObject", [process(code).new_array.get(), result.shape_and_dtype.get()], "ptr")
        with code.when(code.op("icmp ne", array, NULL)):
            code.store(data_goes_to, Record(code, ArrayObject, array).data.get())
        code.finish(array)
    record_bytes = ctypes.sizeof(DLManagedTensor)
    block = code.call("malloc", [code.op("add", result.tensor_bytes.get(), record_bytes + layout.ALIGNMENT)], "ptr")
    return_if(code, code.op("icmp eq", block, NULL), NULL)
    code.store(block, code.load(result.managed.address, "i64", record_bytes // 8))
    managed, data = Record(code, DLManagedTensor, block), _aligned(code, code.offset(block, "i8", record_bytes))
    managed.deleter.set(delete_tensor.define(code.module))
    Record(code, DLTensor, managed.tensor.address).data.set(data)
    code.store(data_goes_to, data)
    tensor = code.buffer(8)
    code.store(tensor, NULL)
    code.let("i32", 1, f"call i32 {process(code).wrap_tensor.get().name}({block}, {tensor})")
    return code.load(tensor, "ptr")


@routine(Script, "ptr", result="i1")
def launch_all(code: Function, script: Record, bases: Value) -> Value:
    """Returns whether the results will do."""
    words = code.let("ptr", 1, f"alloca i64, {script.word_count.get()}")
    with code.count(0, script.word_count.get()) as index:
        pair = code.load(code.offset(script.words.get(), "[2 x i64]", index), "i64", 2)
        base = code.load(code.offset(bases, "i64", code.lane(pair, 0)), "i64")
        code.store(code.offset(words, "i64", index), code.op("add", base, code.lane(pair, 1)))
    job = Record(code, Job, code.buffer(ctypes.sizeof(Job)))
    with code.count(0, script.launch_count.get()) as index:
        start = code.load(code.offset(script.starts.get(), "i64", index), "i64")
        workers.run_job(code, job, code.offset(words, "i64", start))
        return_if(code, negated(code, services.is_sound(code, job)), FALSE)
    return_if(code, code.op("icmp slt", script.objection.get(), 0), TRUE)
    scratch = code.load(code.offset(bases, "ptr", layout.SCRATCH), "ptr")
    return code.op("icmp eq", code.load(code.offset(scratch, "i8", script.objection.get()), "i64"), 0)


@routine(Script, "ptr", "ptr", result="i1")
def fill(code: Function, script: Record, data: Value, results: Value) -> Value:
    """Put the results into a new tuple, and say whether that could be done."""
    count = script.result_count.get()
    bases = code.let("ptr", 1, f"alloca ptr, {code.op('add', count, layout.FIRST_RESULT)}")
    with code.count(0, count) as index:
        base = code.offset(bases, "ptr", code.op("add", index, layout.FIRST_RESULT))
        made = new_result(code, _result(code, script, index), base)
        return_if(code, code.op("icmp eq", made, NULL), FALSE)
        code.call("PyTuple_SetItem", [results, index, made], "i32")
    block = code.call("malloc", [code.op("add", script.scratch_bytes.get(), layout.ALIGNMENT)], "ptr")
    return_if(code, code.op("icmp eq", block, NULL), FALSE)
    places = {layout.ABSOLUTE: NULL, layout.INPUT: data, layout.SCRATCH: _aligned(code, block)}
    for at, address in places.items():
        code.store(code.offset(bases, "ptr", at), address)
    done = launch_all(code, script, bases)
    code.call("free", [block])
    return_if(code, negated(code, done), FALSE)
    with code.count(0, count) as index, code.when(code.op("icmp ne", _result(code, script, index).is_scalar.get(), 0)):
        array = code.call("PyTuple_GetItem", [results, index], "ptr")
        scalar = code.call("PyObject_GetItem", [array, process(code).empty_tuple.get()], "ptr")
        return_if(code, code.op("icmp eq", scalar, NULL), FALSE)
        code.call("PyTuple_SetItem", [results, index, scalar], "i32")
    return done


@routine(Script, "ptr", result="i1")
def applies(code: Function, script: Record, x: Value) -> Value:
    """What a signature does not settle."""
    with code.when(code.op("icmp ne", script.dtype.get(), NULL)):
        dtypes = [script.dtype.get(), Record(code, ArrayObject, x).dtype.get()]
        equal = code.call("PyObject_RichCompareBool", [*dtypes, constant("i32", _PY_EQ)], "i32")
        return_if(code, code.op("icmp ne", equal, 1), FALSE)
    return_if(code, code.op("icmp eq", script.threads.get(), 0), TRUE)
    threads = code.call("PyObject_CallNoArgs", [process(code).thread_count.get()], "ptr")
    return_if(code, code.op("icmp eq", threads, NULL), FALSE)
    count = code.call("PyLong_AsLongLong", [threads], "i64")
    code.call("Py_DecRef", [threads])
    return code.op("icmp eq", count, script.threads.get())


@routine(Script, "ptr", "ptr", result="ptr")
def run_script(code: Function, script: Record, x: Value, data: Value) -> Value:
    """What the call returns, or null."""
    return_if(code, negated(code, applies(code, script, x)), NULL)
    results, returned = code.call("PyTuple_New", [script.result_count.get()], "ptr"), code.slot_with(NULL)
    return_if(code, code.op("icmp eq", results, NULL), NULL)
    with code.when(fill(code, script, data, results)):
        with code.when(code.op("icmp eq", script.pack.get(), NULL)):
            returned.set(code.call("PySequence_GetItem", [results, i64(0)], "ptr"))
        with code.when(code.op("icmp ne", script.pack.get(), NULL)):
            returned.set(code.call("PyObject_CallOneArg", [script.pack.get(), results], "ptr"))
    code.call("Py_DecRef", [results])
    return returned.get()


@routine("ptr", "ptr", "i64", result="ptr")
def replay(code: Function, _: Value, arguments: Value, __: Value) -> Value:
    """A METH_FASTCALL function: replay(function, x, options) gives what function(x, *options) would, or None.

    It gives None after a fault too, and leaves the report to that function.
    """
    tensor = Record(code, DLTensor, code.buffer(ctypes.sizeof(DLTensor)))
    key = signature_of(code, arguments, tensor)
    with code.when(code.op("icmp eq", key, NULL)):
        code.finish(none_unless_interrupted(code))
    entry = code.call("PyObject_GetItem", [process(code).scripts.get(), key], "ptr")  # Held while the script runs.
    code.call("Py_DecRef", [key])
    with code.when(code.op("icmp eq", entry, NULL)):
        code.finish(none_unless_interrupted(code))
    returned = code.slot_with(NULL)
    with code.when(code.op("icmp eq", Record(code, ArrayObject, entry).type.get(), process(code).tuple_type.get())):
        script = code.call("PyLong_AsVoidPtr", [code.call("PyTuple_GetItem", [entry, i64(0)], "ptr")], "ptr")
        returned.set(run_script(code, script, code.load(code.offset(arguments, "ptr", 1), "ptr"), tensor.data.get()))
    code.call("Py_DecRef", [entry])
    return_if(code, code.op("icmp ne", returned.get(), NULL), returned.get())
    return_if_raised(code)
    return new_none(code)
