"""`ptokit.quantile` and `ptokit.nanquantile` against NumPy's."""

from fractions import Fraction

import numpy as np
import pytest

import ptokit

X = np.random.default_rng(5).standard_normal((3, 4, 70)).astype(np.float32)


@pytest.mark.parametrize("axis", [-1, 0, None, (0, 2)])
@pytest.mark.parametrize("q", [0.3, [0.1, 0.5, 1.0]])
def test_they_give_numpys_results(q, axis):
    holed = np.where(X > 2, np.nan, X)
    for name, x in (("quantile", X), ("quantile", holed), ("nanquantile", holed)):
        found = getattr(ptokit, name)(x, q, axis, method="hazen", keepdims=True)
        np.testing.assert_array_equal(found, getattr(np, name)(x, q, axis, method="hazen", keepdims=True))


def test_the_default_axis_is_the_last():
    np.testing.assert_array_equal(ptokit.quantile(X, 0.25), np.quantile(X, 0.25, -1), strict=True)
    assert ptokit.quantile(3.0, 0.25) == 3


def test_the_simulator_agrees():
    np.testing.assert_array_equal(ptokit.quantile(X[0, 0], 0.25, backend="sim"), np.quantile(X[0, 0], 0.25))


@pytest.mark.parametrize(
    ("x", "q", "options", "error", "words"),
    [
        (X.astype(complex), 0.5, {}, TypeError, "not complex128"),
        (X, Fraction(1, 2), {}, TypeError, "q must be numbers"),
        (X, 1.5, {}, ValueError, "range"),
        (X, 0.5, {"method": "best"}, ValueError, "not a valid method"),
        (X, 0.5, {"backend": "npu"}, ValueError, "backend"),
        (X, 0.5, {"axis": 3}, np.exceptions.AxisError, "axis 3"),
    ],
)
def test_bad_arguments_are_named(x, q, options, error, words):
    with pytest.raises(error, match=words):
        ptokit.quantile(x, q, **options)
