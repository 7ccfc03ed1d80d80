"""torch, CuPy and JAX arrays on an NVIDIA GPU. They stay arrays of their own library, and so do the results."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ptokit.arrays.adapted import Adapted, Place
from ptokit.device_arrays import library_of, on_own_device
from ptokit.dtypes import I64, DType


def adapt(x: Any) -> Adapted:
    return Adapted(x, Place.GPU)


def check_library(x: Any) -> None:
    """Any array can be read, but results can only be made by a library that is known here."""
    if library_of(x) is None:
        raise TypeError(
            f"on a GPU ptokit takes torch, CuPy and JAX arrays, not {type(x).__name__}; use their from_dlpack"
        )


@contextlib.contextmanager
def working_beside(x: Any) -> Iterator[None]:
    """While x's library makes arrays on x's device, those of int64 among them."""
    wide = sys.modules["jax"].enable_x64(True) if library_of(x) == "jax" else contextlib.nullcontext()
    with on_own_device(x), wide:
        yield


def empty_beside(x: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    library = library_of(x)
    if library == "torch":
        return x.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    if library == "cupy":
        return sys.modules["cupy"].empty(shape, dtype)
    return sys.modules["jax"].numpy.zeros(shape, dtype, device=x.device)


def clamped(integers: Any, most: int, shape: tuple[int, ...]) -> Any:
    """The integers as int64 from 0 to `most`, broadcast to a shape."""
    library = library_of(integers)
    wide = integers.long() if library == "torch" else integers.astype(I64)
    return sys.modules["jax.numpy" if library == "jax" else str(library)].broadcast_to(wide.clip(0, most), shape)


def as_default_integers(indices: Any) -> Any:
    """JAX has no use for int64 unless it is set up for it."""
    return indices.astype(int) if library_of(indices) == "jax" else indices
