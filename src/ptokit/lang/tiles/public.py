"""The tile functions as editors and `help` see them. Inside a kernel the compiler stands in for each."""

from __future__ import annotations

from typing import Any, NoReturn, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

from ptokit.errors import OutsideKernel
from ptokit.lang.types import Mask, Tensor, Tile

_Shape: TypeAlias = int | tuple[int] | tuple[int, int]


def _outside(name: str) -> NoReturn:
    raise OutsideKernel(f"pto.{name} can only be used inside a @pto.kernel function")


def target() -> str | None:
    """The chip that the kernel is being compiled for, or None. It is known when compiling."""
    _outside("target")


def load(view: Tensor, shape: _Shape) -> Tile:
    """A new tile with a view's elements. `shape` is its capacity, and its valid region is the view's shape."""
    _outside("load")


def store(view: Tensor, tile: Tile | Mask) -> None:
    """Copy a tile's valid region into a view of the same shape and type."""
    _outside("store")


def full(shape: _Shape, value: SupportsFloat, dtype: Any) -> Tile:
    """A new tile, fully valid, with one value everywhere."""
    _outside("full")


def full_like(tile: Tile | Mask, value: SupportsFloat, dtype: Any = None) -> Tile:
    """A new tile with the capacity and valid region of another, and one value everywhere."""
    _outside("full_like")


def arange(n: int, dtype: Any = np.int32) -> Tile:
    """A new tile of one row, with 0 to n - 1."""
    _outside("arange")


def arange_like(tile: Tile | Mask, start: SupportsIndex = 0, dtype: Any = np.int32) -> Tile:
    """A new tile with the capacity and valid region of another, each of whose rows counts up from `start`."""
    _outside("arange_like")


def where(mask: Mask | Tile, a: Tile | SupportsFloat, b: Tile | SupportsFloat) -> Tile:
    """`a` where the mask holds, and `b` elsewhere."""
    _outside("where")


def exp(tile: Tile) -> Tile:
    """e to the power of each element, as TEXP."""
    _outside("exp")


def log(tile: Tile) -> Tile:
    """The natural logarithm of each element, as TLOG."""
    _outside("log")


def sqrt(tile: Tile) -> Tile:
    """The square root of each element, as TSQRT."""
    _outside("sqrt")


def rsqrt(tile: Tile) -> Tile:
    """One over the square root of each element, as TRSQRT."""
    _outside("rsqrt")


def maximum(a: Tile | SupportsFloat, b: Tile | SupportsFloat) -> Tile:
    """The greater at each position, as TMAX: a number beats a NaN."""
    _outside("maximum")


def minimum(a: Tile | SupportsFloat, b: Tile | SupportsFloat) -> Tile:
    """The lesser at each position, as TMIN: a number beats a NaN."""
    _outside("minimum")


__all__ = [
    "arange",
    "arange_like",
    "exp",
    "full",
    "full_like",
    "load",
    "log",
    "maximum",
    "minimum",
    "rsqrt",
    "sqrt",
    "store",
    "target",
    "where",
]
