"""How many NaNs or NaTs each row has, and how many elements that are not missing."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I64, Array, has_nans
from ptokit.selection.contract import is_nan, order_of
from ptokit.selection.layouts import Layout
from ptokit.selection.rows import my_blocks, my_segments
from ptokit.selection.targets.cpu.sizes import CHUNK, cores_for, segments_for
from ptokit.selection.views import slide_of

_LANES = 1024


@pto.kernel
def count_along_rows(
    counts: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    skips_nans: pto.Const[bool],
) -> None:
    """counts[outer, inner, segment] = the two numbers of `Row.census`."""
    for at, number, segment in my_segments(x, counts.shape[2], marks, fragments):
        counts[at][number, 0], counts[at][number, 1] = segment.census(order_of(x.dtype), CHUNK, skips_nans)


@pto.kernel
def count_across_rows(counts: pto.Tensor, x: pto.Tensor) -> None:
    """For rows that lie side by side in memory: each lane takes a row."""
    for outer, lanes in my_blocks(x, _LANES):
        totals = pto.full(_LANES, 0, I64)
        totals.set_valid(1, lanes.stop - lanes.start)
        for position in range(x.shape[2]):
            totals += is_nan(order_of(x.dtype), pto.load(x[outer, lanes, position], _LANES)).astype(I64)
        pto.store(counts[outer, lanes], totals)


@np.errstate(invalid="ignore")
def _count_sliding(x: Array, step: int) -> Array:
    """For rows that slide along inner, as differences of running counts."""
    counts, (_, inner, n) = np.zeros(x.shape[:2], I64), x.shape
    for rows, found in zip(x, counts, strict=True):
        series = as_strided(rows, ((inner - 1) * step + n,), rows.strides[1:])
        if (nans := series != series).any():
            running = np.concatenate(([False], nans)).cumsum()
            np.subtract(running[n::step], running[:-n:step], out=found)
    return counts


def count_nans(device: Device, x: Array, threads: int, valid: Array | None = None) -> Array:
    """int64 counts with the axes (outer, inner), of the NaNs that are `valid`."""
    outer, inner, n = x.shape
    if not has_nans(x.dtype) or not x.size:
        return np.zeros((outer, inner), I64)
    if valid is None and (slide := slide_of(x.shape, x.strides, 2, x.itemsize)):
        return _count_sliding(x.swapaxes(1, slide.axis), slide.step).swapaxes(1, slide.axis)
    if valid is None and inner >= 16 and (n < 16 or abs(x.strides[1]) < abs(x.strides[2])):
        counts: Array = device.allocate((outer, inner), I64)
        device.launch(count_across_rows, cores_for(x.size, outer * inner // 256, threads), counts, x)
        return counts
    present, numbers = count_present(device, x, threads, Layout(valid), True)
    return present - numbers


def count_present(device: Device, x: Array, threads: int, layout: Layout, skips_nans: bool) -> tuple[Array, Array]:
    """How many elements of each row take part, and how many of those are left if it `skips_nans`."""
    outer, inner, n = layout.shape_of(x)
    segments = segments_for(outer * inner, n, threads)
    parts: Array = device.allocate((outer, inner, segments, 2), I64)
    cores = cores_for(outer * inner * (n if skips_nans else n // 8), parts.size // 2, threads)
    device.launch(count_along_rows, cores, parts, x, *layout, skips_nans=skips_nans and has_nans(x.dtype))
    totals = parts[:, :, 0] if segments == 1 else parts.sum(2)
    return totals[..., 0], totals[..., 1]
