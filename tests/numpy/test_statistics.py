import inspect
import subprocess
import sys
import warnings
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.numpy_versions import needs_recent_numpy

import ptokit.numpy as pnp
from ptokit.selection.methods import METHODS

pytestmark = pytest.mark.dependency

slow = pytest.mark.slow
OTHER_TYPES = [pytest.param(name, marks=slow) for name in ("f2", "f8", "i1", "u1", "i4", "u8", "i8")]
AXES = [None, 0, 1, -1, (0, 2), (2, 1), (0, 1, 2), ()]


def data(shape, dtype="f4", nans=0.0):
    random = np.random.default_rng(0)
    x = random.uniform(0, 100, shape).astype(dtype)
    if nans:
        x[random.random(shape) < nans] = np.nan
    return x


def assert_as_numpy(name, *arguments, **keywords):
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (getattr(library, name)(*arguments, **keywords) for library in (pnp, np))
    assert type(ours) is type(theirs)
    np.testing.assert_array_equal(ours, theirs, strict=True, err_msg=f"{name} {arguments[1:]} {keywords}")


def test_plain_import_reaches_the_package_only_on_use():
    code = "import ptokit, sys; assert 'ptokit.numpy' not in sys.modules; ptokit.numpy.median; ptokit.other"
    assert "no attribute 'other'" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize("name", pnp.__all__)
def test_signatures(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(getattr(library, name)).parameters.values()]
        for library in (pnp, np)
    )
    assert ours == [parameter for parameter in theirs if parameter[0] != "interpolation"]


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["f4", "i2", *OTHER_TYPES])
@pytest.mark.parametrize("method", METHODS)
@needs_recent_numpy
def test_every_method_has_numpys_bits_and_types(method, dtype):
    spread = np.linspace(0, 1, 9)
    for n in (1, 2, 10, 11, 300):
        for q in (0, 1, 0.3, 0.5, np.float32(0.7), [0, 1], spread, spread.astype("f4"), [[0.1], [0.95]], []):
            assert_as_numpy("quantile", data((3, n), dtype), q, axis=1, method=method)
        assert_as_numpy("percentile", data(n, dtype), 35, method=method)


@pytest.mark.sampled
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(9, 40), (300, 3)])
@needs_recent_numpy
def test_each_row_has_ranks_of_its_own_without_its_nans(method, shape):
    x = data(shape, nans=0.3)
    x[:, 1] = np.nan
    for q in (0.3, 1, [0, 0.25, 0.5, 0.99]):
        assert_as_numpy("nanquantile", x, q, axis=0, method=method)
        assert_as_numpy("quantile", x, q, axis=0, method=method)


@pytest.mark.sampled
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", AXES)
def test_axes_and_layouts(axis, keepdims):
    x = data((4, 5, 6), nans=0.05)
    for view in (x, np.asfortranarray(x), x[::-1, :, ::2], x.transpose(1, 2, 0), np.broadcast_to(x[0], x.shape)):
        assert_as_numpy("median", view, axis, keepdims=keepdims)
        assert_as_numpy("nanmedian", view, axis, keepdims=keepdims)
        assert_as_numpy("nanpercentile", view, [10, 50], axis, keepdims=keepdims)


def test_a_transposed_array_is_flattened_without_a_copy():
    from ptokit.selection.rows import rows_along

    x = data((4, 5, 6)).transpose(2, 0, 1)[::-1]
    assert np.shares_memory(rows_along(x, (0, 1, 2), in_order=False), x)


@pytest.mark.parametrize("dtype", ["f4", "i2", *OTHER_TYPES, pytest.param("?", marks=slow)])
def test_medians(dtype):
    for shape in ((), (1,), (6,), (1001,)):
        assert_as_numpy("median", data(shape, dtype))
        assert_as_numpy("nanmedian", data(shape, dtype))


@slow
def test_bfloat16_is_interpolated_in_float32():
    x = data(100, ml_dtypes.bfloat16)
    for result, wanted in (
        (pnp.median(x), np.median(x.astype("f4"))),
        (pnp.quantile(x, 0.3), np.quantile(x.astype("f4"), 0.3)),
    ):
        assert result.dtype == x.dtype and result == wanted.astype(x.dtype)
    np.testing.assert_array_equal(pnp.quantile(x, [0.3]), np.quantile(x.astype("f4"), [0.3]), strict=True)


INF = np.inf


@pytest.mark.parametrize(
    ("values", "q", "expected"),
    [
        ([-3e38, 3e38], 0.5, 0),
        ([-3e38, 3e38], 0.75, 1.5e38),
        ([1, 2, INF], 0.5, 2),
        ([1, 2, INF], 0.6, INF),
        ([1, 2, INF], 0.9, INF),
        ([1, 2, INF], 1.0, INF),
        ([-INF, 1], 0.2, -INF),
        ([-INF, INF], 0.0, -INF),
        ([INF, INF], 0.5, INF),
        ([1, INF], 1e-60, INF),
    ],
)
def test_large_and_infinite_neighbours(values, q, expected):
    with warnings.catch_warnings(action="error"):
        assert pnp.quantile(np.float32(values), q) == np.float32(expected)
        assert pnp.nanquantile(np.float32([*values, np.nan]), [q, 0.0])[0] == pytest.approx(expected)


def test_the_median_does_not_overflow():
    assert pnp.median(np.float32([3e38, 3e38])) == np.float32(3e38)
    assert pnp.nanmedian(np.float32([[-3e38, np.nan], [INF, 1]]), 1).tolist() == [np.float32(-3e38), INF]
    assert np.isnan(pnp.median(np.float32([-INF, INF])))


@pytest.mark.parametrize("dtype", ["i2", *(pytest.param(name, marks=slow) for name in ("i1", "i4", "i8", "u8"))])
def test_integers_do_not_wrap(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    exact = [float(low + (high - low) * Fraction(quarters, 4)) for quarters in range(5)]
    np.testing.assert_allclose(
        pnp.quantile(np.array([high, low], dtype), np.arange(5) / 4), exact, 1e-15, 0.5 * (high > 2**53)
    )


def test_a_narrow_q_still_reaches_every_rank():
    assert pnp.quantile(np.arange(70001, dtype="f4"), np.float16(0.5)) == 35000


def test_warnings_name_the_callers_line():
    x = np.full((3, 4), np.nan, "f4")
    with pytest.warns(RuntimeWarning, match="All-NaN slice") as caught:
        pnp.nanmedian(x, axis=1)
    assert [warning.filename for warning in caught] == [__file__] * 3
    with pytest.warns(RuntimeWarning) as caught:
        assert np.isnan(pnp.median(x[:0]))
    assert "empty slice" in str(caught[0].message)


@needs_recent_numpy
def test_out_may_be_part_of_the_input():
    x = data((5, 4))
    wanted, out = np.quantile(x, 0.3, axis=0, keepdims=True), x[:1]
    assert pnp.quantile(x, 0.3, axis=0, keepdims=True, out=out) is out
    np.testing.assert_array_equal(out, wanted)


def test_the_input_is_never_overwritten():
    x = data(50)
    pnp.median(x, overwrite_input=True)
    np.testing.assert_array_equal(x, data(50))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: pnp.quantile(x, 1.5), ValueError, r"range \[0, 1\]"),
        (lambda x: pnp.quantile(x, [0.5, np.nan]), ValueError, r"range \[0, 1\]"),
        (lambda x: pnp.nanpercentile(x, -1), ValueError, r"range \[0, 100\]"),
        (lambda x: pnp.quantile(x, 0.5, method="best"), ValueError, "'best' is not a valid method"),
        (lambda x: pnp.quantile(x, np.zeros((1, 1, 1))), ValueError, "at most two axes"),
        (lambda x: pnp.median(x, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: pnp.median(x, axis=(0, -2)), ValueError, "repeated axis"),
        (lambda x: pnp.median(x, axis=0, out=np.empty((2, 3))), ValueError, "out has the shape"),
        (lambda x: pnp.median(x, out=[0]), TypeError, "out must be"),
        (lambda x: pnp.quantile(x, 0.5, out=np.empty((), int)), TypeError, "Cannot cast"),
        (lambda x: pnp.quantile(x > 1, 0.5), TypeError, "between bools"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call(data((2, 3)))


def test_what_tiles_cannot_hold_gets_numpys_answer():
    x = np.arange(6)
    for other in (x.astype(object), x * 1j, x.astype(np.longdouble)):
        assert_as_numpy("median", other)
    assert_as_numpy("quantile", x, Fraction(1, 3))
    assert_as_numpy("quantile", x, 0.5, method="inverted_cdf", weights=x)
    assert_as_numpy("partition", np.array(["b", "c", "a"]), 1)

    class Metres:
        def __array_function__(self, function, types, arguments, keywords):
            return f"{function.__name__} in metres"

    assert pnp.nanmedian(Metres()) == "nanmedian in metres"


def test_keepdims_leaves_an_array_with_no_axes_an_array():
    assert_as_numpy("median", np.float32(2), keepdims=True)
    assert_as_numpy("nanquantile", np.array(2, "f4"), 0.3, keepdims=True)
