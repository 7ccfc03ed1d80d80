"""topk, kthvalue, median, nanmedian and sort: their arguments and their results."""

from __future__ import annotations

import operator
import sys
from typing import Any, NamedTuple

import numpy as np

from ptokit.backends.device import CPU, Checked, Device
from ptokit.device_arrays import is_on_gpu
from ptokit.dtypes import I64, Array
from ptokit.ops import arrays, shortcuts
from ptokit.selection import calls, rows
from ptokit.selection.contract import Nans
from ptokit.selection.plans import WHOLE_ROWS, Best, Ranks

_modules = sys.modules
_new = tuple.__new__  # Makes a named tuple in half the time that its own constructor takes.


class Selection(NamedTuple):
    """Values, with the input's own bits, and their int64 positions along the axis."""

    values: Any
    indices: Any


def device_for(backend: str | None) -> Device:
    if backend is None or backend == "cpu":
        return CPU
    if backend == "sim":
        from ptokit.backends.sim import NO_LIMIT

        return Checked("sim", step_limit=NO_LIMIT)
    if backend == "cuda":  # Other arrays have gone to the GPU before they come here.
        raise ValueError("a Dask array is selected from on the CPU; leave out backend, or pass x.compute()")
    raise ValueError(f"backend must be 'cpu', 'cuda', 'sim' or None, not {backend!r}")


def _along(backend: str | None, goal: Any, array: Array, axis: int, count: int, given: Array) -> tuple[Array, Array]:
    if type(array) is not np.ndarray or backend == "cuda":
        from ptokit.ops import gpu

        return gpu.along(backend, goal, array, axis, count, given)
    if backend is None or backend == "cpu":
        return shortcuts.along(goal, array, axis, count, given)
    return calls.along(device_for(backend), goal, array, axis, count, given)


def _integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def _prepared(x: Any, axis: Any) -> tuple[Array, int, Any]:
    """The array with at least one axis, the axis counted from 0, and the way back to the caller's library."""
    export: arrays.Export
    if type(x) is np.ndarray and x.dtype in arrays.OPERATOR_TYPES and x.flags.aligned:
        array, export = x, None
    elif (shared := arrays.of_plain_tensor(x)) is not None:
        array, export = arrays.addressable(shared), _modules["torch"].from_numpy
    elif is_on_gpu(x):  # It stays an array of its own library, and so do the results.
        from ptokit.ops import gpu

        array, export = gpu.plain(x), _as_it_is
    elif hasattr(x, "dask") and arrays.is_dask(x):
        array, export = _on_dask().stand_in(x), _still_lazy
    else:
        array, export = arrays.imported(x)
    rank = array.ndim
    if axis is None:
        return array.reshape(-1), 0, export
    if type(axis) is not int:
        axis = _integer("axis", axis)
    if not -(rank or 1) <= axis < (rank or 1):
        raise np.exceptions.AxisError(axis, rank)
    return (array, axis % rank, export) if rank else (array[None], 0, export)


def _on_dask() -> Any:
    from ptokit.ops.chunked import dask_operators

    return dask_operators


def _as_it_is(array: Any) -> Any:
    return array


def _still_lazy(array: Any) -> Any:
    """The way back for a Dask array, by which the operators know one."""
    return array


def _lengths(lengths: Any, array: Array, axis: int) -> Any:
    if type(array) is not np.ndarray and is_on_gpu(lengths):
        from ptokit.ops import gpu

        return gpu.lengths_on_gpu(lengths, array.shape, axis)
    given, n = arrays.imported(lengths)[0], array.shape[axis]
    if given.dtype.kind not in "iu" and given.size:
        raise TypeError(f"lengths must be integers, not {given.dtype}")
    shape = array.shape[:axis] + array.shape[axis + 1 :]
    try:
        given = np.broadcast_to(given, shape)
    except ValueError:
        raise ValueError(f"lengths has shape {given.shape}, but the rows have shape {shape}") from None
    if given.size and not 0 <= given.min() <= given.max() <= n:
        raise ValueError(f"lengths must be from 0 to {n}, not {given.min() if given.min() < 0 else given.max()}")
    return rows.as_rows(np.expand_dims(given.astype(I64), axis), axis)[..., 0]


def _result(x: Any, axis: Any, export: Any, values: Array, indices: Array, shape: Any = None) -> Selection:
    """`values` and `indices` still have the axis. `shape` is the result's, where that differs."""
    if export is not None and getattr(x, "requires_grad", False):
        values, indices, export = export(values), export(indices), _as_it_is
        values = _with_gradient(x.reshape(-1) if axis is None or not x.ndim else x, int(axis or 0), values, indices)
    if shape is not None:
        values, indices = values.reshape(shape), indices.reshape(shape)
    if export is not None:
        values, indices = export(values), export(indices)
    elif shape == ():
        values, indices = values[()], indices[()]
    return _new(Selection, (values, indices))


def _with_gradient(x: Any, axis: int, values: Any, indices: Any) -> Any:
    return x.gather(axis, indices.clamp(min=0)).where(indices >= 0, values)


def topk(
    x: Any,
    k: int,
    axis: int | None = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    lengths: Any = None,
    backend: str | None = None,
) -> Selection:
    """The k largest or smallest elements along an axis, best first.

    NaN is the greatest value, and among ties the lower index comes first. With `sorted=False` the same elements
    come in an unspecified order. `lengths` gives each row's valid prefix; slots past it get index -1 and the
    dtype's worst value.
    """
    if lengths is backend is None and type(k) is type(axis) is int and axis == -1:
        # A small call that repeats an earlier one would spend half of its time on the checks below.
        plain = x if type(x) is np.ndarray else arrays.of_plain_tensor(x)
        if (
            plain is not None
            and plain.flags.aligned
            and (found := shortcuts.again((k, bool(largest), bool(sorted)), plain, WHOLE_ROWS))
        ):
            return _new(Selection, found if plain is x else map(_modules["torch"].from_numpy, found))
    array, along, export = _prepared(x, axis)
    if type(k) is not int:
        k = _integer("k", k)
    if not 0 <= k <= array.shape[along]:
        raise ValueError(f"k must be from 0 to {array.shape[along]}, the length of the axis, not {k}")
    goal = _new(Best, (k, bool(largest), bool(sorted)))
    if export is _still_lazy:
        values, indices = _on_dask().best(device_for(backend), goal, x, axis, lengths)
    elif lengths is None:
        values, indices = _along(backend, goal, array, along, k, WHOLE_ROWS)
    elif type(array) is np.ndarray and backend != "cuda":
        values, indices = calls.along(device_for(backend), goal, array, along, k, _lengths(lengths, array, along))
    else:
        values, indices = _along(backend, goal, array, along, k, _lengths(lengths, array, along))
    return _result(x, axis, export, values, indices)


def sort(x: Any, axis: int | None = -1, *, descending: bool = False, backend: str | None = None) -> Selection:
    """A stable sort along an axis. NaN is the greatest value."""
    array, along, export = _prepared(x, axis)
    if export is _still_lazy:
        raise TypeError("sort would move a whole Dask array; use topk or the quantiles, or pass x.compute()")
    n = array.shape[along]
    values, indices = _along(backend, Best(n, bool(descending)), array, along, n, WHOLE_ROWS)
    return _result(x, axis, export, values, indices, () if n == 1 and axis is not None and not np.ndim(x) else None)


def _one_rank(name: str, x: Any, k: int | None, nans: Nans, axis: Any, keepdims: bool, backend: Any) -> Selection:
    array, along, export = _prepared(x, axis)
    n = array.shape[along]
    if n == 0:
        raise ValueError(f"{name} needs at least one element, but axis {axis} of shape {tuple(np.shape(x))} is empty")
    if k is not None and not 1 <= k <= n:
        raise ValueError(f"k counts from 1 and must be at most {n}, the length of the axis, not {k}")
    rank = (n - 1) // 2 if k is None else k - 1
    if export is _still_lazy:
        return Selection(*_on_dask().one_rank(device_for(backend), n, rank, nans, x, axis, keepdims))
    values, indices = _along(backend, Ranks(1, nans), array, along, 1, np.array(rank, I64, ndmin=3))
    if not keepdims:
        return _result(x, axis, export, values, indices, array.shape[:along] + array.shape[along + 1 :])
    return _result(x, axis, export, values, indices, (1,) * np.ndim(x) if array.ndim == 1 else None)


def kthvalue(x: Any, k: int, axis: int | None = -1, *, keepdims: bool = False, backend: str | None = None) -> Selection:
    """The k-th smallest element along an axis, counting from 1, as a stable sort would place it."""
    return _one_rank("kthvalue", x, _integer("k", k), Nans.ORDERED, axis, keepdims, backend)


def median(x: Any, axis: int | None = -1, *, keepdims: bool = False, backend: str | None = None) -> Selection:
    """The lower middle element along an axis. For a row with a NaN, its first NaN."""
    return _one_rank("median", x, None, Nans.PROPAGATE, axis, keepdims, backend)


def nanmedian(x: Any, axis: int | None = -1, *, keepdims: bool = False, backend: str | None = None) -> Selection:
    """The lower middle of the elements along an axis that are not NaN. For a row of NaNs, the one at index 0."""
    return _one_rank("nanmedian", x, None, Nans.MEDIAN_OF_REST, axis, keepdims, backend)
