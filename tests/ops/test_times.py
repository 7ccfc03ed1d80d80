"""datetime64 and timedelta64, against a stable sort, NumPy's quantiles and pandas'."""

import datetime

import numpy as np
import pytest
from support.numpy_versions import needs_recent_numpy
from support.selection import assert_same, expected_best, expected_ranks, make_rows

import ptokit
import ptokit.numpy as pnp
from ptokit.selection.contract import Nans
from ptokit.selection.methods import METHODS
from ptokit.selection.plans import Best

slow = pytest.mark.slow


def check_operators(x, **options):
    n = x.shape[-1]
    assert_same(ptokit.topk(x, 5, **options), expected_best(x, Best(5, True)))
    assert_same(ptokit.sort(x, **options), expected_best(x, Best(n)))
    assert_same(ptokit.median(x, keepdims=True, **options), expected_ranks(x, [(n - 1) // 2], Nans.PROPAGATE))
    assert_same(ptokit.nanmedian(x, keepdims=True, **options), expected_ranks(x, [0], Nans.MEDIAN_OF_REST))


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[s]", "M8[D]", "m8[M]", "m8[25us]"])
@pytest.mark.parametrize("pattern", ["special", "bits"])
def test_every_unit(dtype, pattern):
    check_operators(make_rows(np.random.default_rng(0), pattern, (2, 300), dtype))


@slow
@pytest.mark.parametrize(("shape", "backend"), [((2, 30), "sim"), ((50, 9), "cpu"), ((1_400_000,), "cpu")])
def test_other_sizes_and_the_simulator(shape, backend):
    x = make_rows(np.random.default_rng(1), "bits", shape, "M8[ns]")
    x.reshape(-1)[5::17] = "NaT"
    check_operators(x, backend=backend)


def test_the_other_byte_order_and_slots_that_nothing_fills():
    x = np.array([5, "NaT", 2, 9, 1, 0], "m8[s]")
    assert_same(ptokit.topk(x.astype(">m8[s]"), 5, lengths=3), expected_best(x, Best(5, True), np.array(3)))


def stamps(dtype):
    """Too large for float64 to tell neighbours apart."""
    x = (2**60 + np.random.default_rng(2).integers(0, 1000, (4, 300))).view(dtype)
    x[1, ::7] = "NaT"
    return x


@needs_recent_numpy
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ms]"])
def test_quantiles_have_numpys_ticks(dtype, method):
    x = stamps(dtype)
    for name in ("quantile", "nanquantile"):
        for q in (0.37, [0, 0.5, 0.999], np.float32([0.3, 0.8])):
            wanted = getattr(np, name)(x, q, 1, method=method)
            np.testing.assert_array_equal(getattr(ptokit, name)(x, q, method=method), wanted, strict=True)


def test_the_mean_of_the_middle_two():
    for x in (stamps("m8[ns]"), -stamps("m8[ns]")):
        np.testing.assert_array_equal(pnp.median(x, 1), np.median(x, 1), strict=True)
        np.testing.assert_array_equal(pnp.nanmedian(x, 1), [np.median(row[row == row]) for row in x], strict=True)
    assert pnp.median(np.array(["2020-01-01", "2020-01-05"], "M8[D]")) == np.datetime64("2020-01-03")


def test_nothing_wraps_round():
    ends = np.array([1 - 2**63, 2**63 - 1]).view("m8[ns]")
    assert pnp.median(ends[[1, 1]]) == ends[1]
    assert ptokit.quantile(ends, [0, 0.25, 1]).view(np.int64).tolist() == [1 - 2**63, 1 - 2**62, 2**63 - 1]


def test_a_row_of_nats_gets_nat():
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        assert np.isnat(ptokit.nanquantile(np.array(["NaT"] * 3, "M8[s]"), 0.4))


@pytest.mark.dependency
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_as_pandas(zone):
    pd = pytest.importorskip("pandas")
    column = pd.Series(stamps("M8[us]")[1] - np.timedelta64(2**60, "us")).dt.tz_localize(zone)
    assert ptokit.sort(column).indices.tolist() == column.sort_values(kind="stable").index.tolist()
    assert ptokit.nanquantile(column, 0.9, method="lower") == column.quantile(0.9, "lower").to_datetime64()
    assert np.shares_memory(ptokit.arrays.adapt(column).array, column.array.asi8)


@pytest.mark.dependency
def test_arrows_times_get_numpys_types():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    kinds = {
        **{"M8[ms]": pa.timestamp("ms", "UTC"), "M8[D]": pa.date32(), "m8[us]": pa.duration("us")},
        **{"m8[s]": pa.time32("s"), "m8[ns]": pa.time64("ns")},
    }
    for dtype, kind in kinds.items():
        found = ptokit.arrays.adapt(pa.array([7, 3, 5], kind)).array
        np.testing.assert_array_equal(found, np.array([7, 3, 5]).view(dtype), strict=True)
    assert ptokit.median(pl.Series([datetime.time(9), datetime.time(1), datetime.time(5)])) == (
        np.timedelta64(5, "h"),
        2,
    )


@pytest.mark.dependency
def test_a_table_needs_one_type_that_holds_every_time():
    pd, far = pytest.importorskip("pandas"), np.array(["3000-01-01"], "M8[s]")
    with pytest.raises(TypeError, match="cannot hold"):
        ptokit.sort(pd.DataFrame({"a": far, "b": np.zeros(1, "M8[ns]")}))
    with pytest.raises(TypeError, match="no common order"):
        ptokit.sort(pd.DataFrame({"a": far, "b": np.zeros(1, "m8[s]")}))
