"""How many NaNs or NaTs each row has."""

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I64, Array, has_nans
from ptokit.selection.contract import is_nan, order_of
from ptokit.selection.rows import my_blocks, my_segments
from ptokit.selection.targets.cpu.sizes import CHUNK, cores_for, segments_for

_LANES = 1024


@pto.kernel
def count_along_rows(counts: pto.Tensor, x: pto.Tensor, valid: pto.Tensor | None) -> None:
    for at, number, segment in my_segments(x, counts.shape[2], valid):
        counts[at][number] = segment.count_nans(order_of(x.dtype), CHUNK)


@pto.kernel
def count_across_rows(counts: pto.Tensor, x: pto.Tensor) -> None:
    """For rows that lie side by side in memory: each lane takes a row."""
    for outer, lanes in my_blocks(x, _LANES):
        totals = pto.full(_LANES, 0, I64)
        totals.set_valid(1, lanes.stop - lanes.start)
        for position in range(x.shape[2]):
            totals += is_nan(order_of(x.dtype), pto.load(x[outer, lanes, position], _LANES)).astype(I64)
        pto.store(counts[outer, lanes], totals)


def count_nans(device: Device, x: Array, threads: int, valid: Array | None = None) -> Array:
    """int64 counts with the axes (outer, inner), of the NaNs that are `valid`."""
    outer, inner, n = x.shape
    if not has_nans(x.dtype) or not x.size:
        return np.zeros((outer, inner), I64)
    if valid is None and inner >= 16 and (n < 16 or abs(x.strides[1]) < abs(x.strides[2])):
        counts: Array = device.allocate((outer, inner), I64)
        device.launch(count_across_rows, cores_for(x.size, outer * inner // 256, threads), counts, x)
        return counts
    parts: Array = device.allocate((outer, inner, segments_for(outer * inner, n, threads)), I64)
    device.launch(count_along_rows, cores_for(x.size, parts.size, threads), parts, x, valid)
    return parts[..., 0] if parts.shape[2] == 1 else parts.sum(2)
