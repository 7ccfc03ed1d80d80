import numpy as np
import pytest
from support.selection import DTYPES, bits, make_rows

import ptokit.numpy as pnp

pytestmark = pytest.mark.dependency


def assert_partitioned(x, kth, axis):
    values, indices = pnp.partition(x, kth, axis), pnp.argpartition(x, kth, axis)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    assert (values.dtype, indices.dtype) == (x.dtype, np.intp)
    np.testing.assert_array_equal(bits(values), bits(np.take_along_axis(x, indices, axis)))
    assert (np.moveaxis(np.sort(indices, axis), axis, -1) == np.arange(x.shape[axis])).all()
    with np.errstate(invalid="ignore"):
        rows = np.moveaxis(values.astype(float) if x.dtype.kind not in "iu" else values, axis, -1)
    ordered = np.sort(rows)
    for rank in np.ravel(kth) % x.shape[axis]:
        np.testing.assert_array_equal(rows[..., rank], ordered[..., rank])
        np.testing.assert_array_equal(np.sort(rows[..., :rank]), ordered[..., :rank])


@pytest.mark.sampled
@pytest.mark.parametrize(
    "dtype",
    [t if t == "f4" else pytest.param(t, marks=pytest.mark.slow) for t in DTYPES[2::3]],
    ids=str,
)
@pytest.mark.parametrize("pattern", ["bits", "ties", "special"])
def test_partitions(dtype, pattern):
    random = np.random.default_rng(0)
    for n in (1, 7, 3000):
        x = make_rows(random, pattern, (2, 3, n), dtype)
        for kth in (0, -1, n // 2, [n // 3, -1, 0, n // 2, n // 3], random.integers(0, n, 30)):
            assert_partitioned(x, kth, -1)
            assert_partitioned(x.T, kth, 0)
        assert_partitioned(x[:, ::-1], [1, 2 * n], None)


@pytest.mark.parametrize("function", [pnp.partition, pnp.argpartition])
@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((3,), ValueError, r"kth\(=3\) out of bounds \(3\)"),
        (([0, -4],), ValueError, "out of bounds"),
        ((1.0,), TypeError, "must be integer"),
        ((True,), ValueError, "Booleans"),
        (([[1]],), ValueError, "shape"),
        ((0, 1), np.exceptions.AxisError, "axis 1"),
        ((0, 0, "quicksort"), ValueError, "introselect"),
    ],
)
def test_errors(function, arguments, error, words):
    with pytest.raises(error, match=words):
        function(np.float32([3, 1, 2]), *arguments)


def test_long_rows_side_by_side():
    assert_partitioned(make_rows(np.random.default_rng(1), "normal", (2, 2000, 12), np.float32), 700, 1)


def test_empty_and_big_endian_arrays():
    assert pnp.partition(np.zeros((0, 3)), 1).shape == (0, 3)
    result = pnp.partition(np.array([3, 1, 2], ">f4"), 1)
    assert result.dtype == ">f4" and result.tolist() == [1, 2, 3]
