"""The short path, for a call on a CUDA tensor that repeats an earlier one but for where the tensor is.

The first call with a signature notes what it ran. If that was one script on the caller's own tensors, whose results it
returned, later calls only allocate those and run the script.
"""

from __future__ import annotations

import contextvars
import functools
import marshal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ptokit import forks
from ptokit.arrays.tensors import in_compiled_region, is_plain
from ptokit.backends.cuda.scripts import Script
from ptokit.device_arrays import LEGACY_STREAM, DeviceArray, library_of
from ptokit.ops import shortcuts

_MOST_REMEMBERED = 4096
_BUILT_IN = frozenset((int, float, bool, str, type(None)))


class _Run(NamedTuple):
    script: Script
    inputs: Sequence[DeviceArray]
    results: Sequence[Any]


class _Shortcut(NamedTuple):
    run: Callable[[int, list[int]], None]
    current_stream: Callable[[int], int]
    allocations: list[tuple[tuple[int, ...], Any]]  # The shapes and types of the results, and of any workspace.
    returned: int | slice  # Which of them.
    pack: Callable[[Any], Any] | None


_remembered: dict[tuple[Any, ...], _Shortcut] = {}
forks.in_child(_remembered.clear)
_RUNS: contextvars.ContextVar[list[_Run] | None] = contextvars.ContextVar("runs", default=None)


def note(script: Script, inputs: Sequence[DeviceArray], results: Sequence[Any]) -> None:
    if (runs := _RUNS.get()) is not None:
        runs.append(_Run(script, inputs, results))
    elif library_of(results[0]) == "torch":
        shortcuts.admit_cuda(sys.modules["torch"].Tensor, shortest)


def shortest(long_way: Callable[..., Any], x: Any, options: tuple[Any, ...]) -> Any:
    """For a tensor that torch is not watching."""
    if in_compiled_region() or _RUNS.get() is not None:
        return long_way(x, *options)
    try:
        addresses, ordinal, plain = [x.data_ptr()], x.get_device(), options
        if type(x) in map(type, options):
            plain = tuple(_form(option, addresses) if type(option) is type(x) else option for option in options)
        # As bytes, the options 1, 1.0 and True differ.
        key = long_way, marshal.dumps(plain, 2), len(addresses), x.dtype, x.shape, x.stride(), ordinal
    except (RuntimeError, ValueError):  # A tensor has no strides, or marshal does not take an option.
        addresses = [0]
    if not addresses[0] or addresses[0] % x.itemsize:
        return long_way(x, *options)
    shortcut = _remembered.get(key)
    if shortcut is None:
        return _learning(key if _is_built_in(plain) else None, addresses, long_way, x, options)
    run, current_stream, allocations, returned, pack = shortcut
    made = []
    for shape, dtype in allocations:
        made.append(tensor := x.new_empty(size=shape, dtype=dtype))  # By name, it is parsed sooner.
        addresses.append(tensor.data_ptr())
    run(current_stream(ordinal) or LEGACY_STREAM, addresses)
    return made[returned] if pack is None else pack(made[returned])


def _form(tensor: Any, addresses: list[int]) -> Any:
    """What stands for an option such as `lengths` in the signature. Its address joins the others."""
    if not (tensor.is_cuda and is_plain(tensor)) or tensor.is_neg() or tensor.data_ptr() % tensor.itemsize:
        return tensor
    addresses.append(tensor.data_ptr())
    return id(tensor.dtype), tuple(tensor.shape), tensor.stride(), tensor.get_device()


def _learning(key: Any, addresses: list[int], long_way: Callable[..., Any], x: Any, options: tuple[Any, ...]) -> Any:
    runs: list[_Run] = []
    token = _RUNS.set(runs)
    try:
        returned = long_way(x, *options)
    finally:
        _RUNS.reset(token)
    is_direct = len(runs) == 1 and [array.address for array in runs[0].inputs] == addresses
    if key and is_direct and (shortcut := _shortcut(runs[0], returned)):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = shortcut
    return returned


def _is_built_in(option: Any) -> bool:
    """marshal also takes NumPy's arrays and numbers, but as bare bytes, which do not tell them apart."""
    return all(map(_is_built_in, option)) if type(option) in (tuple, list) else type(option) in _BUILT_IN


def _shortcut(run: _Run, returned: Any) -> _Shortcut | None:
    """None unless the call returned one of the script's results, or all of them, in any shapes."""
    torch, is_tuple = sys.modules["torch"], isinstance(returned, tuple)
    given = list(returned) if is_tuple else [returned]
    contents = [[(t.data_ptr(), t.dtype, t.numel(), t.is_contiguous()) for t in some] for some in (given, run.results)]
    if contents[0] != contents[1] and (is_tuple or contents[0][0] not in contents[1]):
        return None
    first = contents[1].index(contents[0][0])
    made = [*run.results[:first], *given, *run.results[first + len(given) :]]
    allocations = [(tuple(tensor.shape), tensor.dtype) for tensor in made]
    if run.script.workspace_bytes:
        allocations.append(((run.script.workspace_bytes,), torch.uint8))
    pack: Any = type(returned) if is_tuple else None
    if hasattr(pack, "_fields"):
        pack = functools.partial(tuple.__new__, pack)
    which = slice(len(given)) if is_tuple else first
    return _Shortcut(run.script.run, torch._C._cuda_getCurrentRawStream, allocations, which, pack)
