"""torch, CuPy and JAX arrays on an NVIDIA GPU. They stay arrays of their own library, and so do the results."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np

from ptokit.arrays.adapted import Adapted, Place
from ptokit.device_arrays import (
    LEGACY_STREAM,
    DeviceArray,
    check_alignment,
    from_dlpack,
    is_on_gpu,
    library_of,
    on_own_device,
)
from ptokit.dtypes import FROM_TORCH, DType

_OLDEST_JAX = (0, 8)  # The first with jax.enable_x64.


def adapt(x: Any) -> Adapted:
    return Adapted(x, Place.GPU)


def check_library(x: Any) -> None:
    """Any array can be read, but results can only be made by a library that is known here."""
    if library_of(x) is None:
        raise TypeError(
            f"on a GPU ptokit takes torch, CuPy and JAX arrays, not {type(x).__name__}; use their from_dlpack"
        )
    if library_of(x) == "jax" and sys.modules["jax"].__version_info__ < _OLDEST_JAX:
        raise TypeError(f"a JAX array on a GPU needs JAX 0.8 or later, not {sys.modules['jax'].__version__}")


def module_of(x: Any) -> Any:
    """The one with NumPy's functions for x."""
    library = library_of(x)
    return sys.modules["jax.numpy" if library == "jax" else str(library)]


def described(x: Any, name: str) -> DeviceArray:
    """As `from_dlpack`, but torch is asked directly, which is much quicker."""
    if library_of(x) != "torch":
        return from_dlpack(x, name)
    torch = sys.modules["torch"]
    if x.layout is not torch.strided or x.is_nested or (x.numel() and not x.data_ptr()):
        raise TypeError(f"{name} is a sparse, nested or wrapped tensor, which cannot be read; pass a plain one")
    dtype = FROM_TORCH.get(str(x.dtype), None) or np.dtype(str(x.dtype).removeprefix("torch."))
    address, ordinal, strides = x.data_ptr(), x.get_device(), tuple(step * dtype.itemsize for step in x.stride())
    check_alignment(address, dtype, name)
    stream = torch._C._cuda_getCurrentRawStream(ordinal) or LEGACY_STREAM
    return DeviceArray(address, dtype, tuple(x.shape), strides, ordinal, stream, owner=x)


def fetched(small: Any) -> Any:
    """An argument in the host's memory, for which the call waits if it is on a GPU."""
    library = library_of(small)
    if library is None or not is_on_gpu(small):
        return small
    return small.cpu() if library == "torch" else small.get() if library == "cupy" else np.asarray(small)


def working_beside(x: Any) -> contextlib.AbstractContextManager[Any]:
    """While x's library makes arrays on x's device, those of int64 among them."""
    library = library_of(x)
    if library == "jax":
        return sys.modules["jax"].enable_x64(True)  # type: ignore[no-any-return]
    return on_own_device(x) if library == "cupy" else contextlib.nullcontext()


def empty_beside(x: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    """JAX's cannot be written to."""
    library = library_of(x)
    if library == "torch":
        return x.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    if library == "cupy":
        return sys.modules["cupy"].empty(shape, dtype)
    return sys.modules["jax"].numpy.zeros(shape, dtype, device=x.device)


def nans_beside(x: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    with working_beside(x):
        return module_of(x).full_like(empty_beside(x, shape, dtype), np.nan)


def as_default_floats(result: Any) -> Any:
    """JAX has no use for float64 unless it is set up for it."""
    if library_of(result) != "jax":
        return result
    return result.astype(sys.modules["jax"].dtypes.canonicalize_dtype(result.dtype))


def as_default_integers(indices: Any) -> Any:
    """JAX has no use for int64 unless it is set up for it."""
    return indices.astype(int) if library_of(indices) == "jax" else indices
