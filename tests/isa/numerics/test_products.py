"""The reference's short cuts, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from support.rational import to_float
from support.staging import assert_bits

from ptokit.dtypes import BF16, F16, F32
from ptokit.isa.numerics.products import add_products


def in_fractions(start, a, b):
    total = start.astype(float)
    for r, c, k in np.ndindex(*start.shape, len(b)):
        if np.isfinite(total[r, c]):
            total[r, c] = to_float(Fraction(total[r, c]) + Fraction(float(a[r, k])) * Fraction(float(b[k, c])), F32)
    return total


@pytest.mark.parametrize(
    ("dtype", "exponent"), [(F16, 0), (F16, -18), *((dtype, e) for dtype in (BF16, F32) for e in (0, -52, -70, 63))]
)
def test_each_term_is_rounded_once(dtype, exponent):
    random = np.random.default_rng(0)
    a, b = ((random.normal(size=shape) * 2.0**exponent).astype(dtype) for shape in ((6, 12), (12, 7)))
    start = (random.uniform(-1, 1, (6, 7)) * 4.0**exponent).astype(F32)
    assert_bits(add_products(start, a, b), in_fractions(start, a, b))


@pytest.mark.parametrize("scale", [1.0, 2.0**-63])
def test_a_sum_that_float64_would_round_to_a_tie(scale):
    last_place = max(2.0**-23 * scale**2, 2.0**-149)
    start = np.array([[scale**2 / 4 + last_place, scale**2 + last_place]], F32)
    a, b = np.array([[(1 + 2.0**-23) * scale]], F32), np.full((1, 2), (1 - 2.0**-23) * last_place / scale / 2, F32)
    expected = in_fractions(start, a, b)
    assert (expected != (start + a.astype(float) * b).astype(F32)).any()
    assert_bits(add_products(start, a, b), expected)
