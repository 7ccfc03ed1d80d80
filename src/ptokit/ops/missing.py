"""Selection among the valid elements of rows, by packing them at the front of a copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import BOOL, I64, Array, is_float
from ptokit.selection import calls
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Ranks
from ptokit.selection.rows import as_rows
from ptokit.selection.targets.cpu import nans


def _greatest(x: Array) -> Any:
    return np.nan if is_float(x.dtype) else True if x.dtype == BOOL else np.iinfo(x.dtype).max


def _packed(rows: Array, valid: Array) -> tuple[Array, Array, Array]:
    """The rows with the greatest value after their valid elements, how many those are, and where each came from."""
    counts, everywhere = np.count_nonzero(valid, 2), np.broadcast_to(np.arange(rows.shape[2]), rows.shape)
    front, packed, origins = everywhere < counts[..., None], np.empty(rows.shape, rows.dtype), np.empty(rows.shape, I64)
    packed[front], packed[~front] = rows[valid], _greatest(rows)
    origins[front], origins[~front] = everywhere[valid], everywhere[~valid]
    return packed, counts, origins


def _ranked(device: Device, goal: Ranks, rows: Array, ranks: Array, valid: Array) -> tuple[Array, Array]:
    packed, counts, origins = _packed(rows, valid)
    numbers, counts = (counts - count_nans(device, rows, 1, valid))[..., None], counts[..., None]
    if goal.nans is Nans.MEDIAN_OF_REST:
        ranks = np.maximum(numbers - 1, 0) // 2
    elif goal.nans is Nans.PROPAGATE:
        ranks = np.where(numbers < counts, numbers, ranks)
    values, indices = calls.along(device, Ranks(goal.count), packed, 2, goal.count, ranks)
    return values, np.where(indices < counts, np.take_along_axis(origins, indices, 2), -1)


def along(
    device: Device, goal: Any, x: Array, axis: int, count: int, given: Array, valid: Array | None, missing_last: bool
) -> tuple[Array, Array]:
    if valid is None:
        return calls.along(device, goal, x, axis, count, given)
    rows, valid = as_rows(x, axis), as_rows(valid, axis)
    if isinstance(goal, Best):
        valid = valid & (np.arange(rows.shape[2]) < given[..., None]) if given.size else valid
        packed, counts, origins = _packed(rows, valid)
        values, picked = calls.along(device, goal, packed, 2, count, counts)
        indices = np.where(picked < 0, origins if missing_last else -1, np.take_along_axis(origins, picked, 2))
    else:
        values, indices = _ranked(device, goal, rows, given, valid)
    shape = (*x.shape[:axis], *x.shape[axis + 1 :], count)
    values, indices = (np.ascontiguousarray(np.moveaxis(a.reshape(shape), -1, axis)) for a in (values, indices))
    return values, indices


def order_statistics(device: Device, rows: Array, ranks: Array, goal: Ranks, valid: Array | None) -> Array:
    if valid is None:
        return calls.order_statistics(device, rows, ranks, goal)
    return _ranked(device, goal, rows, ranks, valid)[0].transpose(2, 0, 1)


def count_nans(device: Device, rows: Array, threads: int, valid: Array | None) -> Array:
    if valid is None:
        return nans.count_nans(device, rows, threads)
    with np.errstate(invalid="ignore"):
        return np.count_nonzero((rows != rows) & valid, 2)  # type: ignore[no-any-return]
