"""The short path, for a call on the CPU that repeats an earlier one but for the elements of its input.

Every public function hands its arguments to `shortest`, with the function that does all the work. The second call
with a signature takes notes. If it promised that it was nothing but launches (`backends.notes.repeatable`), later
ones are neither checked nor planned: native code makes their results and launches.
"""

from __future__ import annotations

import ctypes
import functools
import marshal
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ptokit import forks
from ptokit.arrays import is_list_of_numbers, tensors
from ptokit.arrays.tensors import is_plain
from ptokit.backends.notes import NOTES, Notes
from ptokit.backends.threads import get_num_threads

Result = TypeVar("Result")

_SMALL = 1 << 13  # Elements. Up to here no plan depends on the number of threads.
_MOST_IN_AN_OPTION = 512
_MOST_REMEMBERED = 4096


class _Shortcut(NamedTuple):
    address: int  # Of the script.
    threads: int  # That it was planned for, or 0 for any number.
    pack: Callable[[tuple[Any, ...]], Any] | None  # Makes the tuple that is returned, if there is one.
    script: Any


_SEEN_ONCE, _NO_SHORTCUT = 0, ()  # Both are false.
_remembered: dict[tuple[Any, ...], Any] = {}
forks.in_child(_remembered.clear)  # The long way starts the child's own threads.

# Looking these up would be a measurable part of a call.
_modules, _ndarray, _taking_notes = sys.modules, np.ndarray, NOTES.get
_signature: Any = None  # These three are set once the CPU back end is in use.
_replay: Any = None
_tensor: Any = None


def shortest(long_way: Callable[..., Result], x: Any, *options: Any) -> Result:
    """What long_way(x, *options) gives."""
    if "torch._dynamo" in _modules and _modules["torch"].compiler.is_dynamo_compiling():  # `is_compiling`, inlined.
        return long_way(x, *options)
    kind = type(x)
    if kind is _ndarray and _signature:
        key = long_way, _signature(x, options), x.dtype
    elif kind is _tensor and is_plain(x) and not x.is_neg():
        key = long_way, _signature(x, options), None
    elif kind is list and len(x) <= _SMALL and is_list_of_numbers(x):
        return shortest(long_way, np.asarray(x), *options)
    else:
        result = long_way(x, *options)
        if not _tensor:
            _prepare(kind)
        return result
    if (shortcut := _remembered.get(key)) and not _taking_notes():
        address, threads, pack, _ = shortcut
        if threads and threads != get_num_threads():
            return _noted(key, long_way, x, options)
        if results := _replay(address, x):
            return pack(results) if pack else results[0]  # type: ignore[no-any-return]
    elif shortcut is None and key[1]:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = _SEEN_ONCE
    elif shortcut == _SEEN_ONCE and not _taking_notes():
        return _noted(key, long_way, x, options)
    return long_way(x, *options)


@tensors.outside_graphs
def _prepare(kind: type) -> None:
    global _signature, _replay, _tensor
    pools = _modules.get("ptokit.backends.cpu.pool")
    if hasattr(pools, "shared_pool") and pools.shared_pool.cache_info().currsize:  # type: ignore[union-attr]
        from ptokit.backends.cpu import scripts

        natives = scripts.natives(_contents_of)
        _replay, _signature = natives.replay, natives.signature
        if kind is getattr(_modules.get("torch"), "Tensor", None) and scripts.admit_tensors(kind):
            _tensor = kind


def _contents_of(option: Any) -> bytes | None:
    """For a NumPy number, or a short array or tensor of them."""
    if type(option) is _tensor:
        short = option.is_cpu and option.ndim < 2 and option.numel() <= _MOST_IN_AN_OPTION and is_plain(option)
        return marshal.dumps((id(option.dtype), option.tolist()), 2) if short else None
    if type(option) is not _ndarray and not isinstance(option, np.generic):
        return None
    if option.size > _MOST_IN_AN_OPTION or option.ndim > 1 or option.dtype.kind not in "biuf":
        return None
    return bytes((option.dtype.num, option.dtype.isnative, option.ndim)) + option.tobytes()


@tensors.outside_graphs
def _noted(key: tuple[Any, ...], long_way: Callable[..., Result], x: Any, options: tuple[Any, ...]) -> Result:
    token = NOTES.set(notes := Notes())
    try:
        returned = long_way(x, *options)
    finally:
        NOTES.reset(token)
    _remembered[key] = (notes.promise and _shortcut(notes, x, options, returned)) or _NO_SHORTCUT
    return returned


def _is_among(result: Any, option: Any) -> bool:
    return any(_is_among(result, item) for item in option) if type(option) in (tuple, list) else result is option


def _shortcut(notes: Notes, x: Any, options: tuple[Any, ...], returned: Any) -> tuple[Any, ...] | None:
    from ptokit.backends.cpu import scripts

    results = tuple(returned) if isinstance(returned, tuple) else (returned,)
    plain = all(type(result) in (_ndarray, _tensor) or isinstance(result, np.generic) for result in results)
    if not plain or any(_is_among(result, options) for result in results):  # As when they are `out`.
        return None
    array = x if type(x) is _ndarray else tensors.adapt(x, "x").array
    if (script := scripts.write(notes, array, results)) is None:
        return None
    pack: Any = type(returned) if isinstance(returned, tuple) else None
    if hasattr(pack, "_fields"):  # This makes a named tuple in half the time that its own constructor takes.
        pack = functools.partial(tuple.__new__, pack)
    threads = get_num_threads() if array.size > _SMALL else 0
    return tuple(_Shortcut(ctypes.addressof(script), threads, pack, script))  # A plain tuple unpacks faster.
