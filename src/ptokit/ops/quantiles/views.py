"""A statistic of any view of a host array, which is read in place or in bounded blocks."""

from __future__ import annotations

import numpy as np

from ptokit.backends.device import Device
from ptokit.backends.notes import repeatable
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import F32, F64, I64, Array, DType, has_nans
from ptokit.ops import running
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.selection import calls, views
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Ranks
from ptokit.selection.rows import rows_along
from ptokit.selection.targets.cpu.blends import blended
from ptokit.selection.targets.cpu.places import MOST_QUANTILES, place_quantiles
from ptokit.selection.targets.cpu.short_rows import Network, in_lanes

_FEW = 1 << 17  # Elements, up to which Python would take a good part of the time to place their quantiles.
_HALF = np.array([0.5])
_RESULT_BYTES = 48  # At most, for one quantile: two ranks, two values, a weight and the result.


def of_view(statistic: Statistic, x: Array, axes: tuple[int, ...], valid: Array | None, backend: str | None) -> Array:
    """What `Statistic.of_block` gives."""
    count, (dtype,) = statistic.layout(x.dtype)
    is_plain = x.size and count and valid is None and backend != "cuda"
    if is_plain and (lanes := in_lanes(x, axes, count, get_num_threads())):
        return _of_short_rows(statistic, running.device_for(backend), x, axes, *lanes)
    if is_plain and x.size <= _FEW and _is_linear_in_numbers(statistic, x.dtype):
        return _of_few_elements(statistic, running.device_for(backend), rows_along(x, axes, in_order=False))
    if not views.needs_blocks(x, axes, in_order=valid is not None):
        return statistic.of_block(x, axes, valid, backend)[0]
    result = np.empty((count, *[1 if at in axes else extent for at, extent in enumerate(x.shape)]), dtype)
    for at in views.blocks(x, axes, _RESULT_BYTES * count):
        part, mask = result[:, *at], None if valid is None else valid[at]
        part[...] = _of_block(statistic, x[at], axes, mask, backend).reshape(part.shape)
    return result


def _of_block(statistic: Statistic, x: Array, axes: tuple[int, ...], valid: Array | None, backend: str | None) -> Array:
    if backend in (None, "cpu") and views.needs_parts(x, axes, in_order=valid is not None):
        from ptokit.ops.chunked import strided

        return strided.answer(statistic, x, valid)[0]
    return statistic.of_block(x, axes, valid, backend)[0]


def _of_short_rows(
    statistic: Statistic, device: Device, x: Array, axes: tuple[int, ...], planes: views.Planes, plan: Network
) -> Array:
    """One kernel counts the NaNs, selects and blends, so that nothing is kept for a row but its results."""
    (count, (dtype,)), n = statistic.layout(x.dtype), planes.n
    skips_nans = statistic.skips_nans and has_nans(x.dtype)
    ranks, weights = statistic.places(np.arange(n, -1 if skips_nans else n - 1, -1), n)
    weights = None if statistic.q is None else weights
    result: Array = device.allocate((count, x.size // n), dtype)
    empties = device.allocate((plan.cores,), I64) if skips_nans else None
    empty_rows = 0
    for rows, slots in planes.of(x, axes, result):
        plan.blend(device, slots, empties, rows, ranks, weights, planes.offsets(x.itemsize))
        empty_rows += 0 if empties is None else int(empties.sum())
    statistic.warn_of(empty_rows)
    if empties is None or plan.cores == 1:
        fixed = (ranks,) if weights is None else (ranks, weights)
        repeatable(1, (result,) if empties is None else (result, empties), fixed, empties)
    return result


def _is_linear_in_numbers(statistic: Statistic, dtype: DType) -> bool:
    q = _HALF if statistic.q is None else statistic.q
    is_linear = statistic.method == "linear" and q.dtype in (F32, F64) and q.size <= MOST_QUANTILES
    return is_linear and statistic.skips_nans and has_nans(dtype)


def _of_few_elements(statistic: Statistic, device: Device, rows: Array) -> Array:
    """Nothing but launches, which the short path can repeat."""
    q, (_, (dtype,)) = _HALF if statistic.q is None else statistic.q, statistic.layout(rows.dtype)
    ranks, empties = device.allocate((*rows.shape[:2], q.size, 2), I64), device.allocate((1,), I64)
    weights = device.allocate((q.size, *rows.shape[:2]), q.dtype)
    device.launch(place_quantiles, 1, ranks, weights.transpose(1, 2, 0), empties, rows, q)
    asked = ranks.reshape(*rows.shape[:2], -1)
    values = calls.order_statistics(device, rows, asked, Ranks(2 * q.size, Nans.ORDERED, False))
    result = blended(device, values[::2], values[1::2], None if statistic.q is None else weights, dtype, 1)
    statistic.warn_of(int(empties[0]))
    repeatable(3, (result, values, ranks, weights, empties), (q,), empties)
    return result
