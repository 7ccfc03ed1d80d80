"""Arrays in the host's memory that come by DLPack, such as JAX's."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ptokit.arrays import ndarrays
from ptokit.arrays.adapted import Adapted, is_instance, read_only, would_lose
from ptokit.device_arrays import DECLINED, device_type
from ptokit.dtypes import Array

_HOST_DEVICES = (1, 3)  # DLPack's codes for plain and for pinned memory.


def adapt(x: Any, name: str) -> Adapted:
    device = device_type(x)
    if device is not None and device not in _HOST_DEVICES:
        raise TypeError(f"this {type(x).__name__} is on DLPack device type {device}; move it to the CPU")
    try:
        adapted = Adapted(np.from_dlpack(x))
    except DECLINED as error:  # For a type such as bfloat16, or memory that is read-only or in several pieces.
        if not hasattr(x, "__array__"):
            raise TypeError(f"{name}, a {type(x).__name__}, cannot be read through DLPack: {error}") from error
        adapted = ndarrays.adapt(np.asanyarray(x), name)
        adapted = replace(adapted, array=read_only(adapted.array))
    if adapted.valid is None and ndarrays.has_mask(x):
        raise would_lose(name, "a mask", "pass a numpy.ma array")
    return replace(adapted, to_library=_to_library_of(x, on_one_device=device is not None))


def _to_library_of(x: Any, on_one_device: bool) -> Callable[[Array], Any] | None:
    if is_instance(x, "jax", "Array"):  # Given a device, its asarray takes ten times as long as device_put.
        jax = sys.modules["jax"]
        return (
            functools.partial(jax.device_put, device=x.device) if on_one_device and x.committed else jax.numpy.asarray
        )
    if hasattr(x, "__array_namespace__"):
        device = getattr(x, "device", None) if on_one_device else None
        return functools.partial(x.__array_namespace__().asarray, device=device)
    return getattr(sys.modules.get(type(x).__module__.partition(".")[0]), "from_dlpack", None)
