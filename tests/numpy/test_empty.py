"""An empty input gets the shape that the same call gives on any other."""

import itertools
import warnings

import numpy as np
import pytest

import ptokit.numpy as pnp

SHAPES = [(0, 5, 6), (4, 0, 6), (4, 5, 0), (0, 0, 6)]
AXES = [None, 0, 1, (1, 2), (0, 2), (0, 1, 2), ()]
CALLS = [("median",), ("nanmedian",), ("quantile", 0.3), ("nanquantile", [0.1, 0.2, 0.3]), ("nanpercentile", [[5, 6]])]


def with_zeros(shape):
    """The shapes here are never 7."""
    return tuple(0 if extent == 7 else extent for extent in shape)


@pytest.mark.parametrize("dtype", ["f4", "i2", "m8[s]", np.longdouble])
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_statistics(call, dtype):
    name, *q = call
    for shape, axis, keepdims in itertools.product(SHAPES, AXES, (False, True)):
        full = np.ones([extent or 7 for extent in shape], dtype)
        wanted = getattr(np, name.removeprefix("nan"))(full, *q, axis=axis, keepdims=keepdims)
        with warnings.catch_warnings(action="ignore"):
            result = getattr(pnp, name)(np.zeros(shape, dtype), *q, axis=axis, keepdims=keepdims)
        assert (result.shape, result.dtype) == (with_zeros(wanted.shape), wanted.dtype), (shape, axis)
        assert np.isnan(result).all()


@pytest.mark.parametrize("function", [pnp.partition, pnp.argpartition])
def test_partitions(function):
    for shape, axis in itertools.product(SHAPES, (0, 1, -1, None)):
        assert function(np.zeros(shape, "f4"), 0, axis).shape == ((0,) if axis is None else shape)


def test_weights_out_and_dask():
    x = np.zeros((0, 5, 6), np.float32)
    assert pnp.quantile(x, [0.5], (1, 2), method="inverted_cdf", weights=np.ones((5, 6))).shape == (1, 0)
    out = np.zeros((5, 6))
    with pytest.warns(RuntimeWarning):
        assert pnp.quantile(x, 0.5, 0, out) is out and np.isnan(out).all()
    assert pnp.median(pytest.importorskip("dask.array").from_array(x), (1, 2)).compute().shape == (0,)
