"""Where a quantile lies in a sorted row, for each of NumPy's methods.

The arithmetic is in q's own type and in NumPy's order, since a last bit can decide which element is taken.
"""

import numpy as np

from ptokit.dtypes import F64, I64, Array

# The α and β of Hyndman and Fan's continuous definitions.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
METHODS = (
    *("linear", "midpoint", *_ROUNDINGS),
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", *_PLOTTING_POSITIONS),
)


def neighbours(method: str, q: Array, numbers: Array, n: int) -> tuple[Array, Array | None]:
    """The rank at or below each quantile of `numbers` values, at most n, and the next rank's weight.

    There are no weights if the method takes an element as it is.
    """
    given = q.dtype
    too_coarse = given.kind == "f" and n > 2 << np.finfo(given).nmant
    q = q.astype(F64 if too_coarse else given if given.kind == "f" else I64, copy=False)
    count = numbers.astype(q.dtype)
    position, last = _element(method, q, count), np.maximum(numbers - 1, 0)
    if position is not None:
        return _clipped(position, last), None
    position = _between(method, q, count)
    lower = np.floor(position).astype(position.dtype, copy=False)
    weight = position - lower
    if method == "averaged_inverted_cdf":
        weight = np.where(weight == 0, 0.5, 1).astype(weight.dtype)
    weight[(position < 0) | (position >= last)] = 0
    return _clipped(lower, last), weight.astype(given) if too_coarse else weight


def slope(method: str, numbers: Array) -> Array:
    """How fast q moves a quantile of `numbers` values from rank to rank. Most methods only jump."""
    if method in _PLOTTING_POSITIONS:
        return numbers + (1 - sum(_PLOTTING_POSITIONS[method]))
    return numbers - 1 if method == "linear" else np.zeros_like(numbers)


def _clipped(position: Array, last: Array) -> Array:
    return np.minimum(np.maximum(position.astype(I64), 0), last)  # type: ignore[no-any-return]


def _element(method: str, q: Array, count: Array) -> Array | None:
    position: Array | None = None
    if method in _ROUNDINGS:
        position = _ROUNDINGS[method]((count - 1) * q)
    elif method == "linear" and q.dtype == I64:
        position = (count - 1) * q
    elif method == "inverted_cdf":
        position = np.ceil(count * q - 1)
    elif method == "closest_observation":  # Halfway between two, the even one, counting from 1.
        halfway = count * q - 1 - 0.5
        position = np.where(halfway % 2 == 1, halfway, np.floor(halfway) + 1)
    return position


def _between(method: str, q: Array, count: Array) -> Array:
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = count * q + (alpha + q * (1 - alpha - beta)) - 1
    elif method == "averaged_inverted_cdf":
        position = count * q - 1
    else:
        position = (count - 1) * q
    if method == "midpoint":
        position = 0.5 * (np.floor(position) + np.ceil(position))
    return np.asarray(position)
