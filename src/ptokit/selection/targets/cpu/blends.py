"""The step that turns order statistics into medians and quantiles."""

from ptokit.backends.device import Device
from ptokit.dtypes import Array, DType
from ptokit.selection import blending
from ptokit.selection.targets.cpu.sizes import cores_for


def blended(device: Device, low: Array, high: Array | None, weights: Array | None, dtype: DType, threads: int) -> Array:
    """`blending.blend` of arrays with the axes (result, *the rows'). The weights may be the same for all rows."""
    result: Array = device.allocate(low.shape, dtype)
    if result.size:
        count = len(low)
        flat = [None if part is None else part.reshape(count, -1) for part in (result, low, high, weights)]
        if result.size < min(count, 16) * count:  # Few rows: the lanes take a row's results.
            flat = [None if part is None else part.T for part in flat]
        device.launch(blending.blend, cores_for(4 * result.size, result.size, threads), *flat)
    return result
