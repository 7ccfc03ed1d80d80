"""How many NaNs each row has."""

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import Array, is_float
from ptokit.selection.targets.cpu import counting
from ptokit.selection.targets.cpu.sharing import cores_for, segments_for


def count_nans(device: Device, x: Array, threads: int) -> Array:
    """int64 counts with the axes (outer, inner), for rows with the axes (outer, inner, along the row)."""
    outer, inner, n = x.shape
    if not is_float(x.dtype) or not x.size:
        return np.zeros((outer, inner), np.int64)
    if inner >= 16 and (n < 16 or abs(x.strides[1]) < abs(x.strides[2])):
        counts = np.empty((outer, inner), np.int64)
        device.launch(
            counting.count_nans_across_rows, cores_for(x.size, outer * inner // 256, threads), counts, x, width=1024
        )
        return counts
    parts = np.empty((outer, inner, segments_for(outer * inner, n, threads)), np.int64)
    device.launch(counting.count_nans_along_rows, cores_for(x.size, parts.size, threads), parts, x, chunk=8192)
    return parts[..., 0] if parts.shape[2] == 1 else parts.sum(2)
