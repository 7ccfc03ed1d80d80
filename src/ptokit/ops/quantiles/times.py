"""Times between two order statistics. Only a step between them is ever a float, so no tick is lost to their size.

They have NumPy's ticks wherever its arithmetic does not wrap round.
"""

import numpy as np

from ptokit.dtypes import F64, I64, U64, Array


def mean(low: Array, high: Array) -> Array:
    """Rounded towards zero."""
    a, b = low.view(I64), high.view(I64)
    floor = (a & b) + ((a ^ b) >> 1)
    return _unless_nat(floor + ((a ^ b) & (floor < 0)), high)


def interpolated(low: Array, high: Array, weights: Array) -> Array:
    """A whole number of ticks from the nearer end."""
    a, b, from_high = low.view(U64), high.view(U64), weights >= 0.5
    steps = np.multiply(b - a, np.where(from_high, 1 - weights, weights), dtype=F64).astype(U64)
    return _unless_nat(np.where(from_high, b - steps, a + steps), high)


def _unless_nat(ticks: Array, high: Array) -> Array:
    return np.where(np.isnat(high), high, ticks.view(high.dtype))
