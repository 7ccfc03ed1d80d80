"""Where a quantile lies in a sorted row, for each of NumPy's methods.

The arithmetic is in q's own type and in NumPy's order, since a last bit can decide which element is taken.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import F64, I64, Array, DType

# The α and β of Hyndman and Fan's continuous definitions.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS, _STEPS = ("lower", "higher", "nearest"), ("inverted_cdf", "closest_observation")
METHODS = (
    *("linear", "midpoint", *_ROUNDINGS),
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", *_PLOTTING_POSITIONS),
)


class Arithmetic(NamedTuple):
    """The functions that arrays and a kernel's tiles spell differently."""

    floor: Callable[..., Any]
    ceil: Callable[..., Any]
    rint: Callable[..., Any]
    where: Callable[..., Any]


def _rounded(x: pto.Tile, mode: pto.RoundMode) -> pto.Tile:
    return x.astype(I64, mode=mode).astype(x.dtype)


def _floor(x: pto.Tile) -> pto.Tile:
    return _rounded(x, pto.RoundMode.CAST_FLOOR)


def _ceil(x: pto.Tile) -> pto.Tile:
    return _rounded(x, pto.RoundMode.CAST_CEIL)


def _rint(x: pto.Tile) -> pto.Tile:
    return _rounded(x, pto.RoundMode.CAST_RINT)


_ARRAYS = Arithmetic(np.floor, np.ceil, np.rint, np.where)
TILES = Arithmetic(_floor, _ceil, _rint, pto.where)


def interpolates(method: str) -> bool:
    return method not in _ROUNDINGS + _STEPS


def working_type(q_type: DType, n: int) -> DType:
    """q's own type, unless that cannot count to n."""
    if q_type.kind != "f":
        return I64
    return F64 if n > 2 << np.finfo(q_type).nmant else q_type


def neighbours(method: str, q: Array, numbers: Array, n: int) -> tuple[Array, Array | None]:
    """The rank at or below each quantile of `numbers` values, at most n, and the next rank's weight.

    There are no weights if the method takes an element as it is.
    """
    dtype, last = working_type(q.dtype, n), np.maximum(numbers - 1, 0)
    method = "lower" if method == "linear" and dtype == I64 else method
    position, weight = located(_ARRAYS, method, q.astype(dtype, copy=False), numbers.astype(dtype), last)
    lower = np.minimum(np.maximum(position.astype(I64), 0), last)
    return lower, weight if weight is None or dtype == I64 else weight.astype(q.dtype, copy=False)


def located(how: Arithmetic, method: str, q: Any, count: Any, last: Any) -> tuple[Any, Any]:
    """`neighbours` for arrays or tiles. The rank is in q's type, and has yet to be kept from 0 to `last`."""
    if not interpolates(method):
        return _element(how, method, q, count), None
    position = _between(how, method, q, count)
    lower = how.floor(position).astype(position.dtype)
    weight = position - lower
    if method == "averaged_inverted_cdf":
        weight = how.where(weight == 0, weight + 0.5, 1).astype(weight.dtype)
    return lower, how.where((position < 0) | (lower.astype(I64) >= last), 0, weight)


def slope(method: str, numbers: Array) -> Array:
    """How fast q moves a quantile of `numbers` values from rank to rank. Most methods only jump."""
    if method in _PLOTTING_POSITIONS:
        return numbers + (1 - sum(_PLOTTING_POSITIONS[method]))
    return numbers - 1 if method == "linear" else numbers * 0


def _element(how: Arithmetic, method: str, q: Any, count: Any) -> Any:
    if method == "inverted_cdf":
        return how.ceil(count * q - 1)
    if method == "closest_observation":  # Halfway between two, the even one, counting from 1.
        halfway = count * q - 1 - 0.5
        return how.where(halfway - 2 * how.floor(halfway * 0.5) == 1, halfway, how.floor(halfway) + 1)
    rounded = how.floor if method == "lower" else how.ceil if method == "higher" else how.rint
    return rounded((count - 1) * q)


def _between(how: Arithmetic, method: str, q: Any, count: Any) -> Any:
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return count * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "averaged_inverted_cdf":
        return count * q - 1
    position = (count - 1) * q
    return 0.5 * (how.floor(position) + how.ceil(position)) if method == "midpoint" else position
