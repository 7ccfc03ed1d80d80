"""Turns indices into a packed or rearranged copy back into positions in the input."""

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I64, Array
from ptokit.selection.rows import my_segments
from ptokit.selection.targets.cpu.sizes import CHUNK, cores_for, segments_for


@pto.kernel
def look_up_origins(indices: pto.Tensor, origins: pto.Tensor, segments: int) -> None:
    for at, _, segment in my_segments(indices, segments):
        for part in segment.parts(CHUNK):
            found = part.values(CHUNK)
            pto.store(part.x, pto.where(found < 0, found, origins[at][pto.maximum(found, 0)].astype(I64)))


def trace_back(device: Device, indices: Array, origins: Array, threads: int) -> None:
    """Replace each index but -1 by its origin. Both have the axes (outer, inner, along the row)."""
    rows = indices.shape[0] * indices.shape[1]
    segments = segments_for(rows, indices.shape[2], threads)
    device.launch(look_up_origins, cores_for(8 * indices.size, rows * segments, threads), indices, origins, segments)
