"""A call's signature: bytes that are equal only if two calls differ in nothing but the elements of their input."""

import ctypes

from ptokit.backends.cpu.runtime.building import (
    NULL,
    Record,
    negated,
    new_none,
    process,
    return_if,
    return_if_raised,
    routine,
)
from ptokit.backends.cpu.runtime.layout import ArrayObject, DLTensor
from ptokit.backends.cpu.writer import Function, Value, i64

_ROOM = 1 << 14  # Bytes.
_MOST_DEPTH = 4


def _word(code: Function, value: Value) -> Value:
    return code.cast("ptrtoint" if value.element == "ptr" else "zext", value, "i64")


@routine("ptr", "ptr", "ptr", "i64", result="ptr")
def append(code: Function, cursor: Value, end: Value, source: Value, size: Value) -> Value:
    """Copy some bytes after their number. Like the next routine, it gives the new cursor, or null if it cannot."""
    return_if(code, code.op("icmp eq", cursor, NULL), NULL)
    first = code.offset(cursor, "i64", 1)
    after = code.offset(first, "i8", size)
    return_if(code, code.op("icmp ugt", after, end), NULL)
    code.store(cursor, size)
    code.call("memcpy", [first, source, size], "ptr")
    return after


@routine("ptr", "ptr", "ptr", "i64", result="ptr")
def append_option(code: Function, cursor: Value, end: Value, option: Value, depth: Value) -> Value:
    """Its type comes first, since 1, 1.0 and True are not the same option."""
    known, after = process(code), code.offset(cursor, "i64", 2)
    return_if(code, code.op("or", code.op("icmp eq", cursor, NULL), code.op("icmp ugt", after, end)), NULL)
    kind, value = Record(code, ArrayObject, option).type.get(), code.offset(cursor, "i64", 1)
    code.store(cursor, kind)
    code.store(value, option)
    for constant in (known.none, known.true, known.false, known.no_value):
        return_if(code, code.op("icmp eq", option, constant.get()), after)
    with code.when(code.op("icmp eq", kind, known.int_type.get())):
        code.store(value, code.call("PyLong_AsLongLong", [option], "i64"))
        return_if_raised(code)
        code.finish(after)
    with code.when(code.op("icmp eq", kind, known.float_type.get())):
        code.store(value, code.call("PyFloat_AsDouble", [option], "double"))
        code.finish(after)
    with code.when(code.op("icmp eq", kind, known.str_type.get())):
        text = code.call("PyUnicode_AsUTF8AndSize", [option, value], "ptr")
        return_if_raised(code)
        code.finish(append(code, value, end, text, code.load(value, "i64")))
    is_tuple, is_list = (code.op("icmp eq", kind, field.get()) for field in (known.tuple_type, known.list_type))
    with code.when(code.op("or", is_tuple, is_list)):
        return_if(code, code.op("icmp eq", depth, _MOST_DEPTH), NULL)
        items = code.call("PySequence_Tuple", [option], "ptr")  # Another thread may change a list.
        return_if(code, code.op("icmp eq", items, NULL), NULL)
        count, place = code.call("PyTuple_Size", [items], "i64"), code.slot_with(after)
        code.store(value, count)
        with code.count(0, count) as index:
            item = code.call("PyTuple_GetItem", [items, index], "ptr")
            place.set(code.let("ptr", 1, _recursion(place.get(), end, item, code.op("add", depth, 1))))
        code.call("Py_DecRef", [items])
        code.finish(place.get())
    contents = code.call("PyObject_CallOneArg", [known.contents_of.get(), option], "ptr")
    place = code.slot_with(NULL)
    with code.when(code.op("and", *(code.op("icmp ne", contents, other) for other in (NULL, known.none.get())))):
        size = code.call("PyBytes_Size", [contents], "i64")
        place.set(append(code, value, end, code.call("PyBytes_AsString", [contents], "ptr"), size))
    code.call("Py_DecRef", [contents])
    return place.get()


def _recursion(*arguments: Value) -> str:
    return f"call ptr @append_option({', '.join(map(str, arguments))})"


@routine("ptr", "ptr", result="i1")
def read_input(code: Function, x: Value, into: Value) -> Value:
    """Describe an array or a tensor as a DLTensor, and say whether that could be done."""
    tensor, array = Record(code, DLTensor, into), Record(code, ArrayObject, x)
    with code.when(code.op("icmp eq", array.type.get(), process(code).array_type.get())):
        for name in ("data", "rank", "shape", "strides"):
            getattr(tensor, name).set(getattr(array, name).get())
        tensor.device.set(code.call("PyObject_Hash", [array.dtype.get()], "i64"))  # Where there is room for it.
        tensor.dtype.set(0)
        code.finish(code.op("icmp ne", tensor.device.get(), -1))
    status = code.let("i32", 1, f"call i32 {process(code).read_tensor.get().name}({x}, {into})")
    return_if(code, code.op("icmp ne", status, 0), code.op("icmp eq", status, 0))
    tensor.data.set(code.offset(tensor.data.get(), "i8", tensor.byte_offset.get()))
    return code.op("icmp ne", tensor.data.get(), NULL)


def none_unless_interrupted(code: Function) -> Value:
    """What to return from a call that has to take the long way, which will report any error in its own words."""
    with code.when(code.op("icmp ne", code.call("PyErr_Occurred", [], "ptr"), NULL)):
        ordinary = code.call("PyErr_ExceptionMatches", [process(code).argument_errors.get()], "i32")
        return_if(code, code.op("icmp eq", ordinary, 0), NULL)
        code.call("PyErr_Clear", [])
    return new_none(code)


@routine("ptr", DLTensor, result="ptr")
def signature_of(code: Function, arguments: Value, tensor: Record) -> Value:
    """New bytes for the Python objects (function, x, options), or null. It also describes x in `tensor`."""
    function, x, options = (code.load(code.offset(arguments, "ptr", index), "ptr") for index in range(3))
    return_if(code, negated(code, read_input(code, x, tensor)), NULL)
    start, misalignment = code.buffer(_ROOM), code.op("and", _word(code, tensor.data.get()), 7)
    words = (function, misalignment, tensor.device.get(), _word(code, tensor.dtype.get()))
    for at, word in enumerate(words):
        code.store(code.offset(start, "i64", at), word)
    cursor, end = code.offset(start, "i64", len(words)), code.offset(start, "i8", _ROOM)
    size = code.op("mul", _word(code, tensor.rank.get()), 8)
    for axes in (tensor.shape, tensor.strides):
        cursor = append(code, cursor, end, axes.get(), size)
    cursor = append_option(code, cursor, end, options, i64(0))
    return_if(code, code.op("icmp eq", cursor, NULL), NULL)
    length = code.op("sub", _word(code, cursor), _word(code, start))
    return code.call("PyBytes_FromStringAndSize", [start, length], "ptr")


@routine("ptr", "ptr", "i64", result="ptr")
def signature(code: Function, _: Value, arguments: Value, __: Value) -> Value:
    """A METH_FASTCALL function: signature(function, x, options) gives bytes, or None."""
    found = signature_of(code, arguments, code.buffer(ctypes.sizeof(DLTensor)))
    return_if(code, code.op("icmp ne", found, NULL), found)
    return none_unless_interrupted(code)
