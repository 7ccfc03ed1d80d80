"""sort and argsort."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ptokit import arrays
from ptokit.arrays import Adapted, Place, tensors
from ptokit.arrays.adapted import is_operator_type, would_lose
from ptokit.arrays.jax_arrays import is_traced
from ptokit.backends.device import CPU
from ptokit.backends.notes import repeatable
from ptokit.dtypes import I64, Array
from ptokit.float_mode import in_default_float_mode
from ptokit.numpy import handover
from ptokit.ops import operators
from ptokit.selection import calls
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job
from ptokit.selection.rows import as_rows


def in_order(a: Any, name: str, axis: Any, kind: Any, order: Any, stable: Any) -> Any:
    """NumPy's function of that name. Every kind of sort is the stable one."""
    if stable is not None or kind not in (None, "stable"):
        np.empty(0).sort(kind=kind, stable=stable)  # For NumPy's checks of these two.
    if order is None and tensors.needs_custom_op(a, None):
        if (a.ndim == 0) is True:  # Under symbolic_trace even the rank is unknown.
            if name == "sort" and axis is not None:
                raise np.exceptions.AxisError(axis, 0)
            a = a[None]
        values, indices = operators.sort(a, axis)
        return indices if name == "argsort" else values
    if tensors.in_compiled_region():
        from ptokit.arrays import uncompiled

        return uncompiled.call(in_order, a, name, axis, kind, order, stable)
    if order is None and is_traced(a):
        from ptokit.numpy import argsort, sort
        from ptokit.ops.jax.operators import rearrange

        return rearrange((sort, argsort), name == "argsort", a, axis)
    if handover.has_own_rules(a):
        return handover.whole(name, a, axis=axis, kind=kind, order=order, stable=stable)
    return _in_order(name, arrays.adapt(a, "a"), axis, order)


def _check_axis(name: str, axis: Any, rank: int) -> int | None:
    """The axis counted from 0. Only argsort takes an array with no axes for one with one."""
    return None if axis is None else normalize_axis_index(axis, max(rank, name == "argsort"))


def in_memory(name: str, source: Adapted) -> Array:
    if source.place is Place.DASK:
        raise TypeError(
            f"{name} would move a whole Dask array; use ptokit.topk or ptokit.kthvalue, or pass a.compute()"
        )
    return source.on_host("a").array  # type: ignore[no-any-return]


@in_default_float_mode
def _in_order(name: str, source: Adapted, axis: Any, order: Any) -> Any:
    array, wants_indices = in_memory(name, source), name == "argsort"
    if order is None and is_operator_type(array.dtype):
        along = _check_axis(name, axis, array.ndim)
        result = of_adapted(source, along if array.ndim else None, wants_indices)
    elif source.valid is None:
        result = getattr(np, name)(array, axis=axis, order=order, stable=True)
    else:
        raise would_lose("a", f"a mask or nulls among {array.dtype} elements", "drop or fill them first")
    return source.as_indices(result) if wants_indices else source.as_values(result.astype(array.dtype, copy=False))


def of_adapted(source: Adapted, axis: int | None, wants_indices: bool, descending: bool = False) -> Array:
    """Only the values of a sort, or only its indices, which is quicker than both."""
    if source.valid is not None:
        bare = Adapted(source.array, valid=source.valid)
        return operators.select(("sort", axis, descending), bare, None, None)[wants_indices]  # type: ignore[no-any-return]
    x = arrays.addressable(source.array)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    result = np.empty(x.shape, I64 if wants_indices else x.dtype)
    rows = as_rows(result, axis)
    values, indices = (np.empty((0, 0, 0), x.dtype), rows) if wants_indices else (rows, NO_INDICES)
    goal = Best(x.shape[axis], descending, with_values=not wants_indices, with_indices=wants_indices)
    calls.run(CPU, Job(goal, values, indices, as_rows(x, axis), WHOLE_ROWS))
    repeatable(1, (result,), ())
    return result
