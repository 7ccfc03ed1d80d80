import numpy as np
import pytest
from support.selection import DTYPES, PATTERNS, bits, make_rows, stable_order

import ptokit.numpy as pnp

pytestmark = pytest.mark.dependency


def assert_sorted(x, axis=-1):
    rows = x.reshape(-1) if axis is None else np.moveaxis(x, axis, -1)
    order = stable_order(rows)
    values, indices = pnp.sort(x, axis), pnp.argsort(x, axis)
    assert (values.dtype, indices.dtype) == (x.dtype, np.intp)
    np.testing.assert_array_equal(np.moveaxis(indices, axis or 0, -1), order)
    np.testing.assert_array_equal(bits(np.moveaxis(values, axis or 0, -1)), bits(np.take_along_axis(rows, order, -1)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype", [t if t == "f4" else pytest.param(t, marks=pytest.mark.slow) for t in DTYPES], ids=str
)
def test_sorts(dtype):
    random = np.random.default_rng(0)
    for pattern in PATTERNS:
        for n in (1, 2, 7, 100, 3000):
            x = make_rows(random, pattern, (2, 3, n), dtype)
            assert_sorted(x)
            assert_sorted(x.T, 0)
            assert_sorted(x[:, ::-1], None)


@pytest.mark.parametrize("name", ["sort", "argsort"])
@pytest.mark.parametrize(
    "keywords", [{"kind": "x"}, {"kind": 3}, {"kind": "stable", "stable": True}, {"axis": 1}, {"order": "a"}], ids=str
)
def test_errors_are_numpys(name, keywords):
    with pytest.raises((TypeError, ValueError)) as theirs:
        getattr(np, name)(np.float32([3, 1, 2]), **keywords)
    with pytest.raises(theirs.type):
        getattr(pnp, name)(np.float32([3, 1, 2]), **keywords)


@pytest.mark.parametrize("name", ["sort", "argsort"])
@pytest.mark.parametrize(
    ("x", "axis"),
    [
        (np.zeros((0, 3), np.float32), 1),
        (np.zeros((3, 0), np.float32), 1),
        (np.float32(3), None),
        (np.array([3, 1, 2], ">f4"), 0),
        (np.array(["b", "a", "b"]), 0),
        (np.array([2j, 1, 1j]), 0),
    ],
)
def test_unusual_arrays(name, x, axis):
    np.testing.assert_array_equal(getattr(pnp, name)(x, axis), getattr(np, name)(x, axis, stable=True), strict=True)


def test_missing_elements_come_last():
    x = np.ma.array(np.float32([3, 0, np.nan, 1]), mask=[False, True, False, False])
    assert pnp.argsort(x).tolist() == [3, 0, 2, 1]
    np.testing.assert_array_equal(pnp.sort(x), [1, 3, np.nan, np.nan])
