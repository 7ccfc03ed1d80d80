"""A slice of the operators that is small enough to run under emulation, and reaches each native routine."""

import ml_dtypes
import numpy as np
import pytest
from support.selection import bits, make_rows, stable_order

import ptokit

pytestmark = pytest.mark.portable


@pytest.mark.parametrize(
    ("dtype", "shape", "k"),
    [
        (np.float32, (6, 40_000), 300),
        (ml_dtypes.bfloat16, (3, 5000), 50),
        (np.int64, (2, 3000), 3000),
        (np.uint8, (700, 40), 4),
    ],
)
def test_topk(dtype, shape, k):
    for pattern in ("bits", "special", "ties"):
        x = make_rows(np.random.default_rng(0), pattern, shape, dtype)
        values, indices = ptokit.topk(x, k)
        np.testing.assert_array_equal(indices, stable_order(x, True)[:, :k])
        np.testing.assert_array_equal(bits(values), bits(np.take_along_axis(x, indices, -1)))


@pytest.mark.parametrize(("dtype", "shape", "axis"), [(np.float64, (5, 20_001), 1), (np.float16, (11, 3000), 0)])
def test_median(dtype, shape, axis):
    x = make_rows(np.random.default_rng(0), "normal", shape, dtype)
    np.testing.assert_array_equal(ptokit.median(x, axis).values, np.median(x, axis))
