"""A stream of a GPU, as a device for the library's kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ptokit.backends.cuda import driver
from ptokit.backends.cuda.launch import Function
from ptokit.backends.device import Device, loaded
from ptokit.device_arrays import DeviceArray, dense_strides
from ptokit.dtypes import DType
from ptokit.lang import Kernel


class Gpu(Device):
    """Launches are not waited for. Memory comes from the driver, and lasts as long as the queue is open."""

    def __init__(self, queue: driver.Queue) -> None:
        self.queue = queue

    def allocate(self, shape: tuple[int, ...], dtype: DType, name: str = "workspace") -> DeviceArray:
        address = self.queue.allocate(math.prod(shape) * dtype.itemsize)
        return DeviceArray(address, dtype, shape, dense_strides(shape, dtype))

    def launch(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        loaded(Function, kernel, arguments, constants).enqueue(self.queue, cores, device_arguments(arguments))


def device_arguments(arguments: tuple[Any, ...]) -> list[Any]:
    """Routes pass an empty host array for a tensor that they do without."""
    assert not any(isinstance(a, np.ndarray) and a.size for a in arguments)
    given = (argument for argument in arguments if argument is not None)
    return [DeviceArray(0, a.dtype, a.shape, a.strides) if isinstance(a, np.ndarray) else a for a in given]
