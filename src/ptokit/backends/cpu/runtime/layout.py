"""The records that Python, the launcher, the pool and the kernels share. Every offset comes from here."""

import ctypes
from ctypes import Structure, c_byte, c_int32, c_int64, c_void_p

import numpy as np

MAX_WORKERS = 4096
MAX_AXES = 64  # NumPy's limit.
REPORT_VALUES = 6
ALIGNMENT = 64
DLPACK_MAJOR = 1

# A positive fault is the number of a site in the kernel. These are the others.
NO_MEMORY = -1
INTERRUPTED = -2  # A signal's handler raised an exception.
FORKED = -3  # A signal's handler forked, and this is the child.

# What a kernel may call. `services` defines them.
SERVICES = tuple(f"ptokit_{name}" for name in ("poll", "barrier", "lock", "unlock", "publish", "sleep", "yield"))
POLL, BARRIER, LOCK, UNLOCK, PUBLISH, SLEEP, YIELD = SERVICES


class Descriptor(Structure):
    """What a kernel's object code says about itself."""

    _fields_ = (("function", c_void_p), ("arena_bytes", c_int64), ("synchronises", c_int64))


class Request(Structure):
    """The launcher's first arguments, once packed. The kernel's follow them."""

    _fields_ = (("descriptor", c_void_p), ("cores", c_int64), ("threads", c_int64))


class Job(Structure):
    """One launch. It lives on the stack of the thread that called."""

    _fields_ = (
        ("request", c_void_p),
        ("next_core", c_int64),
        ("finished_cores", c_int64),
        ("helpers", c_int64),  # Workers that have been offered the job, and have not left it.
        ("arrivals", c_int64),  # Cores that wait at the current barrier.
        ("barriers_passed", c_int64),
        ("locked", c_int64),
        ("changes", c_int64),  # How often a signal may have changed.
        ("sleepers", c_int64),  # Cores that have waited for a signal since the last change.
        ("thread_state", c_void_p),  # The caller's, with which it takes the GIL back.
        ("next_signal_check", c_int64),  # In milliseconds, or 0 before the first poll.
        ("fault", c_int64),  # The first one, or 0.
        ("values", c_int64 * REPORT_VALUES),  # For the fault's message. Python gets these and `fault` together.
    )


class Worker(Structure):
    _fields_ = (
        ("mailbox", c_int64),
        ("alarm", c_void_p),  # A held lock. The worker sleeps by acquiring it, and a caller wakes it by releasing it.
        ("arena", c_void_p),  # Memory for tiles, kept from one launch to the next.
        ("thread_id", c_int64),
        ("padding", c_byte * 96),  # Mailboxes lie 128 bytes apart, so no two share a cache line.
    )


class Process(Structure):
    """The runtime's one global variable."""

    _fields_ = (
        ("workers", Worker * MAX_WORKERS),
        ("worker_count", c_int64),
        ("main_thread", c_int64),
        ("forks", c_int64),
        ("callers_arena", c_void_p),
        *((name, c_void_p) for name in ("array_type", "float_type", "int_type", "tuple_type", "list_type", "str_type")),
        *((name, c_void_p) for name in ("none", "true", "false", "no_value", "empty_tuple", "new_array")),
        ("argument_errors", c_void_p),  # The exceptions which only mean that a call has no signature.
        ("contents_of", c_void_p),  # A Python function that gives any other option as bytes, or else None.
        ("thread_count", c_void_p),  # A Python function.
        ("scripts", c_void_p),  # A dict. For a signature with a script, it has a tuple that starts with the address.
        ("read_tensor", c_void_p),  # DLPack's dltensor_from_py_object_no_sync.
        ("wrap_tensor", c_void_p),  # Its managed_tensor_to_py_object_no_sync.
    )


class DLTensor(Structure):
    _fields_ = (
        *(("data", c_void_p), ("device", c_int64), ("rank", c_int32), ("dtype", c_int32)),
        *(("shape", c_void_p), ("strides", c_void_p), ("byte_offset", c_int64)),
    )


class DLManagedTensor(Structure):
    """DLPack's DLManagedTensorVersioned."""

    _fields_ = (
        *(("major", c_int32), ("minor", c_int32), ("context", c_void_p), ("deleter", c_void_p), ("flags", c_int64)),
        ("tensor", DLTensor),
    )


class DLPackExchange(Structure):
    """DLPack's table of C functions."""

    _fields_ = (
        *(("major", c_int32), ("minor", c_int32), ("earlier_version", c_void_p)),
        *((name, c_void_p) for name in ("allocate", "borrow_tensor", "wrap_tensor", "read_tensor")),
    )


# What a word of a script counts from. The results follow.
ABSOLUTE, INPUT, SCRATCH, FIRST_RESULT = range(4)


class ScriptResult(Structure):
    """An array, unless it is a scalar or a tensor."""

    _fields_ = (
        ("shape_and_dtype", c_void_p),  # A Python tuple.
        ("is_scalar", c_int64),
        ("tensor_bytes", c_int64),
        ("managed", DLManagedTensor),
    )


class Script(Structure):
    """Launches that can be run again on another input, and the results to make for them."""

    _fields_ = (
        ("dtype", c_void_p),  # An array's, whose hash in the signature leaves out the unit of a time. Or null.
        ("threads", c_int64),  # That it was planned for, or 0 for any number.
        ("pack", c_void_p),  # A Python function that takes the tuple of results, or null if there is only one.
        ("results", c_void_p),
        ("result_count", c_int64),
        ("words", c_void_p),  # Pairs: what the word counts from, and how far. Each launch's begin with a Request.
        ("word_count", c_int64),
        ("starts", c_void_p),  # Where each launch's words begin.
        ("launch_count", c_int64),
        ("scratch_bytes", c_int64),
        ("objection", c_int64),  # Where in the scratch a word says that the results will not do, or -1.
    )


class ArrayObject(Structure):
    """The start of a NumPy array. Every other Python object has the same fields up to `type`."""

    _fields_ = (
        ("reference_counts", c_byte * (object.__basicsize__ - ctypes.sizeof(c_void_p))),  # Longer without a GIL.
        ("type", c_void_p),
        ("data", c_void_p),
        ("rank", c_int32),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("base", c_void_p),
        ("dtype", c_void_p),
    )


def check_objects() -> None:
    """Raise unless this Python and this NumPy lay their objects out as the launcher reads them."""
    if not (ctypes.sizeof(c_void_p) == 8 and _reads_an_array() and _limits_axes()):
        raise RuntimeError(
            f"the CPU back end cannot read the arrays of NumPy {np.__version__} on this Python; it needs a 64-bit "
            'CPython. The simulator still works: pass backend="sim"'
        )


def _reads_an_array() -> bool:
    array = np.empty((3, 5, 14), np.int16)[1:, :, ::-2]
    seen = ArrayObject.from_address(id(array))
    # Pointers are followed only once the plain fields have shown that they are where they should be.
    if (seen.type, seen.data, seen.rank, seen.dtype) != (
        id(np.ndarray),
        array.ctypes.data,
        array.ndim,
        id(array.dtype),
    ):
        return False
    shape, strides = (tuple((c_int64 * array.ndim).from_address(at)) for at in (seen.shape, seen.strides))
    return (shape, strides) == (array.shape, array.strides)


def _limits_axes() -> bool:
    try:
        np.empty((1,) * (MAX_AXES + 1))
    except ValueError:
        return True
    return False
