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
from typing import Any, TypeVar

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


_SEEN_ONCE, _NO_SHORTCUT = "seen once", "no shortcut"
_remembered: dict[bytes, Any] = {}  # For each signature one of those two, or else its script, after its address.
forks.in_child(_remembered.clear)  # The long way starts the child's own threads.

# Looking these up would be a measurable part of a call.
_modules, _taking_notes = sys.modules, NOTES.get
# These are set once the CPU back end is in use. The last two are the types that it can read.
_signature: Any = None
_replay: Any = None
_array: Any = None
_tensor: Any = None
# These are set once a CUDA tensor has been selected from: its type, and the short path for it.
_cuda_tensor: Any = None
_on_gpu: Any = None


def shortest(long_way: Callable[..., Result], x: Any, *options: Any) -> Result:
    """What long_way(x, *options) gives. That function is known by its address, so it must live for ever."""
    if "torch._dynamo" in _modules and _modules["torch"].compiler.is_dynamo_compiling():  # `is_compiling`, inlined.
        return long_way(x, *options)
    kind = type(x)
    if kind is _cuda_tensor and x.is_cuda and is_plain(x) and not x.is_neg():
        return _on_gpu(long_way, x, options)  # type: ignore[no-any-return]
    if (kind is _array or (kind is _tensor and is_plain(x) and not x.is_neg())) and not _taking_notes():
        returned = _replay(long_way, x, options)
        return _learning(long_way, x, options) if returned is None else returned  # type: ignore[no-any-return]
    if kind is list and len(x) <= _SMALL and is_list_of_numbers(x):
        return shortest(long_way, np.asarray(x), *options)
    returned = long_way(x, *options)
    if not _tensor:
        _prepare(kind)
    return returned


def admit_cuda(kind: type, path: Callable[..., Any]) -> None:
    global _cuda_tensor, _on_gpu
    _on_gpu = path
    _cuda_tensor = kind


@tensors.outside_graphs
def _prepare(kind: type) -> None:
    global _signature, _replay, _array, _tensor
    pools = _modules.get("ptokit.backends.cpu.pool")
    if hasattr(pools, "shared_pool") and pools.shared_pool.cache_info().currsize:  # type: ignore[union-attr]
        from ptokit.backends.cpu import scripts

        if not _array:
            _signature, _replay = scripts.natives(_remembered, _contents_of)
            _array = np.ndarray
        if kind is getattr(_modules.get("torch"), "Tensor", None) and scripts.admit_tensors(kind):
            _tensor = kind


def _contents_of(option: Any) -> bytes | None:
    """For a NumPy number, or a short array or tensor of them."""
    if type(option) is _tensor:
        short = option.is_cpu and option.ndim < 2 and option.numel() <= _MOST_IN_AN_OPTION and is_plain(option)
        return marshal.dumps((id(option.dtype), option.tolist()), 2) if short else None
    if type(option) is not _array and not isinstance(option, np.generic):
        return None
    if option.size > _MOST_IN_AN_OPTION or option.ndim > 1 or option.dtype.kind not in "biuf":
        return None
    return bytes((option.dtype.num, option.dtype.isnative, option.ndim)) + bytes(option.tobytes())


@tensors.outside_graphs
def _learning(long_way: Callable[..., Result], x: Any, options: tuple[Any, ...]) -> Result:
    """The long way, with notes if they may give a new script."""
    key = _signature(long_way, x, options)
    known = _remembered.get(key)
    if key is None or known is _NO_SHORTCUT:
        return long_way(x, *options)
    if known is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = _SEEN_ONCE
        return long_way(x, *options)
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
    plain = all(type(result) in (_array, _tensor) or isinstance(result, np.generic) for result in results)
    if not plain or any(_is_among(result, options) for result in results):  # As when they are `out`.
        return None
    pack: Any = type(returned) if isinstance(returned, tuple) else None
    if hasattr(pack, "_fields"):  # This makes a named tuple in half the time that its own constructor takes.
        pack = functools.partial(tuple.__new__, pack)
    array, dtype = (x, x.dtype) if type(x) is _array else (tensors.adapt(x, "x").array, None)
    script = scripts.write(notes, array, results, pack, dtype, get_num_threads() if array.size > _SMALL else 0)
    return script and (ctypes.addressof(script), script)
