"""Turns a call's `Notes` into a script, which the runtime replays with no Python between the launches."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ptokit import forks
from ptokit.backends.cpu.pool import shared_pool
from ptokit.backends.cpu.runtime import layout
from ptokit.backends.notes import Notes, Promise
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import F64, I64, Array

_ARGUMENT_ERRORS = (KeyError, OverflowError, UnicodeError, BufferError, RuntimeError, TypeError)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_ReadTensor = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(layout.DLTensor))


def natives(scripts: dict[bytes, Any], contents_of: Callable[[Any], bytes | None]) -> tuple[Any, Any]:
    """The runtime's `signature` and `replay`. `layout.Process` describes the arguments, which must never be freed."""
    with forks.compiling:
        pool = shared_pool()
    known = {f"{kind.__name__}_type": kind for kind in (int, tuple, list, str)} | {
        **{"true": True, "false": False, "no_value": np._NoValue, "empty_tuple": (), "new_array": np.empty},
        **{"argument_errors": _ARGUMENT_ERRORS, "contents_of": contents_of},
        **{"thread_count": get_num_threads, "scripts": scripts},
    }
    for name, value in known.items():
        setattr(pool.process, name, id(value))
    return pool.function("signature"), pool.function("replay")


def admit_tensors(tensor_type: type) -> bool:
    """Let the runtime read and make a library's tensors, if it offers DLPack's C functions."""
    capsule = getattr(tensor_type, "__dlpack_c_exchange_api__", None)
    if type(capsule).__name__ != "PyCapsule":
        return False
    api = layout.DLPackExchange.from_address(_capsule_pointer(capsule, b"dlpack_exchange_api"))
    process = shared_pool().process
    process.wrap_tensor, process.read_tensor = api.wrap_tensor, api.read_tensor
    return bool(api.major == layout.DLPACK_MAJOR and api.read_tensor)


class Region(NamedTuple):
    """Bytes that a launch may use, what a script counts them from, and that base's address in the noted call."""

    start: int
    stop: int
    base: int
    origin: int


def _address(array: Array) -> int:
    return layout.ArrayObject.from_address(id(array)).data or 0


def _region(array: Array, base: int, offset: int | None = 0) -> Region:
    return Region(*byte_bounds(array), base, 0 if offset is None else _address(array) - offset)


def _described(tensor: Any) -> layout.DLTensor:
    _ReadTensor(shared_pool().process.read_tensor)(tensor, description := layout.DLTensor())
    return description


def write(notes: Notes, x: Array, results: tuple[Any, ...], pack: Any, dtype: Any, threads: int) -> Any:
    """The script that makes results like these, from an input like x, or None. `layout.Script` has the rest."""
    promise = notes.promise
    sources = promise and _sources(promise, results)
    if not promise or not sources:
        return None
    regions = [_region(x, layout.INPUT), *(_region(array, layout.ABSOLUTE, None) for array in promise.fixed)]
    scratch_bytes, objection = 0, -1
    for number, array in enumerate(promise.made):
        if number in sources:
            regions.append(_region(array, layout.FIRST_RESULT + sources.index(number)))
        else:
            regions.append(_region(array, layout.SCRATCH, scratch_bytes))
            objection = scratch_bytes if array is promise.objection else objection
            scratch_bytes += array.nbytes + -array.nbytes % layout.ALIGNMENT

    launches = [_words(*launch, regions) for launch in notes.launches]
    if not all(launches):
        return None
    if any(cores > 1 for _, cores, _ in notes.launches):  # However small the call, it must heed a later limit.
        threads = get_num_threads()
    words = np.array([pair for launch in launches for pair in launch], I64)
    starts = np.array([0, *itertools.accumulate(map(len, launches))], I64)
    # Threads that load a kernel at the same time each get a copy, whose code lives only as long as its launch.
    kept: list[Any] = [words, starts, promise.fixed, [start for start, _, _ in notes.launches]]
    recipes = (layout.ScriptResult * len(results))(*(_recipe(result, kept) for result in results))
    script = layout.Script(
        *(None if dtype is None else id(dtype), threads, pack and id(pack)),
        *(ctypes.addressof(recipes), len(results), _address(words), len(words)),
        *(_address(starts), len(launches), scratch_bytes, objection),
    )
    vars(script)["kept"] = recipes, kept, pack, dtype
    return script


def _sources(promise: Promise, results: tuple[Any, ...]) -> list[int]:
    """Which of the arrays that were made each result is, or nothing if one of them is something else."""
    sources: list[int] = []
    for place, result in enumerate(results):
        same = [number for number, array in enumerate(promise.made) if _is_all_of(result, array)]
        if len(results) == len(promise.made):  # Scalars are known by their values, which may be equal.
            same = [number for number in same if number == place]
        if len(same) != 1 or same[0] in sources:
            return []
        sources += same
    return sources


def _is_all_of(result: Any, array: Array) -> bool:
    if isinstance(result, np.generic):
        return array.size == 1 and result.dtype == array.dtype and result.tobytes() == array.tobytes()
    if type(result) is np.ndarray:
        address, dense = _address(result), result.flags.c_contiguous
    else:
        address, dense = result.data_ptr(), result.is_contiguous()
    return bool(dense and address == _address(array) and result.nbytes == array.nbytes > 0)


def _words(start: Any, cores: int, arguments: list[Any], regions: list[Region]) -> list[tuple[int, int]]:
    """A launch as the launcher would pack it, with each word's base; or nothing if it cannot be replayed."""
    request = start.__self__.request(cores)
    if request is None:
        return []
    words = [(layout.ABSOLUTE, word) for word in request]
    for argument in arguments:
        if type(argument) is not np.ndarray:
            words.append((layout.ABSOLUTE, np.array(argument, F64 if type(argument) is float else I64).view(I64)[()]))
            continue
        low, high = byte_bounds(argument)
        within = [region for region in regions if region.start <= low and high <= region.stop]
        if argument.size and not within:
            return []
        words.append((within[0].base, _address(argument) - within[0].origin) if argument.size else (layout.SCRATCH, 0))
        words += [(layout.ABSOLUTE, word) for word in (*argument.shape, *argument.strides)]
    return words


def _recipe(result: Any, kept: list[Any]) -> layout.ScriptResult:
    """What it points to is added to `kept`."""
    if isinstance(result, np.ndarray | np.generic):
        kept.append(arguments := (result.shape, result.dtype))
        return layout.ScriptResult(id(arguments), isinstance(result, np.generic))
    kept.append(axes := np.array([result.shape, result.stride()], I64))  # torch copies them as it makes a tensor.
    tensor = _described(result)
    tensor.shape, tensor.strides, tensor.byte_offset = _address(axes[0]), _address(axes[1]), 0
    return layout.ScriptResult(None, False, result.nbytes, layout.DLManagedTensor(layout.DLPACK_MAJOR, tensor=tensor))
