"""Choose the stream for a launch, and give host arrays a copy on its device."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptokit.backends.cuda import driver
from ptokit.device_arrays import LEGACY_STREAM, DeviceArray, address_of, byte_bounds
from ptokit.dtypes import Array

_ALIGNMENT = 16


def queue_for(arguments: Sequence[Any]) -> contextlib.AbstractContextManager[driver.Queue]:
    arrays = [argument for argument in arguments if isinstance(argument, DeviceArray)]
    if len(devices := sorted({array.device for array in arrays})) > 1:
        raise ValueError(f"the arrays are on GPUs {' and '.join(map(str, devices))}; move them to one")
    if len({array.stream for array in arrays}) > 1:
        raise ValueError("the arrays' libraries have different current streams; make one stream current in both")
    if not arrays:
        return driver.opened(driver.current_device(), LEGACY_STREAM)
    return driver.opened(arrays[0].device, arrays[0].stream)


def uploaded(queue: driver.Queue, arrays: Sequence[Array]) -> list[DeviceArray]:
    """Copies with the same strides, which overlap on the device just as the arrays do on the host."""
    if queue.capturing:
        raise ValueError("a CUDA graph cannot capture work on host arrays; pass arrays that are on the GPU")
    spans = [byte_bounds(array) for array in arrays if array.size] or [(0, 0)]
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)
    moved = queue.allocate(high - low + low % _ALIGNMENT) + low % _ALIGNMENT - low
    if high > low:
        queue.upload(low + moved, low, high - low)
    ordinal, stream = queue.device.ordinal, queue.stream
    return [
        DeviceArray(address_of(a) + moved if a.size else 0, a.dtype, a.shape, a.strides, ordinal, stream, owner=a)
        for a in arrays
    ]


def download(queue: driver.Queue, target: Array, source: DeviceArray) -> None:
    """Only the array's own elements are written: what lies between them is not ours."""
    if not target.size:
        return
    low, high = byte_bounds(source)
    if target.flags.c_contiguous and target.strides == source.strides:
        queue.download(address_of(target), low, high - low)
        return
    span = np.empty(high - low, np.uint8)
    queue.download(address_of(span), low, high - low)
    target[...] = np.ndarray(source.shape, source.dtype, span, source.address - low, source.strides)
