"""Masked and null elements take no part. The answers are those for each row with them taken out."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from support.numpy_versions import needs_recent_numpy
from support.selection import DTYPES, assert_same, expected_best, expected_ranks, make_rows, worst_value

import ptokit
import ptokit.numpy as pnp
from ptokit.selection.contract import Nans
from ptokit.selection.methods import METHODS
from ptokit.selection.plans import Best

pytestmark = pytest.mark.dependency

slow = pytest.mark.slow


def expected(x, valid, width, descending, of_present):
    """Along the last axis. `of_present` answers for a row of the valid elements, of which there is at least one."""
    values = np.full((*x.shape[:-1], width), worst_value(x.dtype, descending), x.dtype)
    indices = np.full(values.shape, -1)
    for at in np.ndindex(x.shape[:-1]):
        if (positions := np.flatnonzero(valid[at])).size:
            found, picked = of_present(x[at][positions])
            values[at][: len(found)], indices[at][: len(found)] = found, positions[picked]
    return values, indices


def best(x, valid, k, largest):
    return expected(x, valid, k, largest, lambda row: expected_best(row, Best(min(k, row.size), largest)))


def check_operators(given, x, valid, axis=-1, **options):
    """`given` is what the operators get, and has the elements x."""
    if axis is None:
        x, valid = x.reshape(-1), valid.reshape(-1)
    x, valid = (np.moveaxis(array, axis or 0, -1) for array in (x, valid))
    n = x.shape[-1]
    k = (n + 2) // 3

    def check(result, wanted):
        assert type(result.values) is np.ndarray
        assert_same([np.moveaxis(array, axis or 0, -1) for array in result], wanted)

    for descending in (False, True):
        check(ptokit.topk(given, k, axis, largest=descending, **options), best(x, valid, k, descending))
        values, indices = best(x, valid, n, descending)
        indices[indices < 0] = np.nonzero(~valid)[-1]
        check(ptokit.sort(given, axis, descending=descending, **options), (values, indices))
    for function, ranks, nans in (
        (lambda x, *a, **o: ptokit.kthvalue(x, k, *a, **o), lambda count: np.arange(count)[k - 1 : k], Nans.ORDERED),
        (ptokit.median, lambda count: [(count - 1) // 2], Nans.PROPAGATE),
        (ptokit.nanmedian, lambda count: [0], Nans.MEDIAN_OF_REST),
    ):
        result = function(given, axis, keepdims=True, **options)
        result = ptokit.Selection(*(array.reshape(-1) for array in result)) if axis is None else result
        check(result, expected(x, valid, 1, False, lambda row, r=ranks, n=nans: expected_ranks(row, r(row.size), n)))


def random_case(seed, shape, dtype, pattern="special"):
    """Rows have anything from no valid elements to all."""
    random = np.random.default_rng(seed)
    share = random.choice([0, 0.1, 0.5, 0.9, 1], (*shape[:-1], 1)) if len(shape) > 1 else 0.7
    return make_rows(random, pattern, shape, dtype), random.random(shape) < share


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [t if t in ("f4", "i8") else pytest.param(t, marks=slow) for t in DTYPES], ids=str)
@pytest.mark.parametrize("axis", [-1, 0, 1, None])
def test_masked_arrays_along_any_axis(dtype, axis):
    x, valid = random_case(0, (3, 4, 11), dtype)
    check_operators(np.ma.array(x, mask=~valid), x, valid, axis)
    check_operators(np.ma.array(x, mask=~valid).T[::-1], x.T[::-1], valid.T[::-1], axis)


@slow
@pytest.mark.parametrize("pattern", ["bits", "ties", "special"])
@pytest.mark.parametrize("shape", [(300, 9), (6, 5000), (400_000,)])
def test_masks_on_every_size_of_row(shape, pattern):
    x, valid = random_case(1, shape, "f4", pattern)
    check_operators(np.ma.array(x, mask=~valid), x, valid)


@slow
def test_masks_in_the_simulator():
    x, valid = random_case(2, (5, 12), "f4")
    check_operators(np.ma.array(x, mask=~valid), x, valid, backend="sim")


def test_a_mask_and_lengths_together():
    x, valid = random_case(3, (8, 10), "f4")
    lengths = np.arange(8) + 2
    wanted = best(x, valid & (np.arange(10) < lengths[:, None]), 4, True)
    assert_same(ptokit.topk(np.ma.array(x, mask=~valid), 4, lengths=lengths), wanted)
    assert_same([a.T for a in ptokit.topk(np.ma.array(x, mask=~valid).T, 4, 0, lengths=lengths)], wanted)


def test_long_rows_are_counted_one_by_one():
    x, valid = random_case(9, (3, 4100), "f4", "normal")
    np.testing.assert_array_equal(pnp.median(np.ma.array(x, mask=~valid), 1), by_numpy("median", x, valid, (1,)))


def test_nothing_is_left_of_a_masked_scalar():
    assert ptokit.median(np.ma.array(np.int64(3), mask=True)) == (np.iinfo(np.int64).max, -1)
    assert np.isnan(pnp.median(np.ma.array(np.float32(3), mask=True)))


def library(name):
    return pytest.importorskip(name)


def arrow(x, valid):
    return library("pyarrow").array(x, mask=~valid)


def sliced(x, valid):
    return arrow(np.concatenate([x[:11], x]), np.concatenate([~valid[:11], valid])).slice(11)


def chunked(x, valid):
    whole = arrow(x, valid)
    return library("pyarrow").chunked_array([whole[:3], whole[:0], whole[3:20], whole[20:]])


def nullable(x, valid):
    kind = {"f": "FloatingArray", "b": "BooleanArray"}.get(x.dtype.kind, "IntegerArray")
    return getattr(library("pandas").arrays, kind)(x, ~valid)


def behind_array_protocol(x, valid):
    return type("Variable", (), {"__array__": lambda self, dtype=None, copy=None: np.ma.array(x, mask=~valid)})()


COLUMNS = {
    "arrow": arrow,
    "sliced": sliced,
    "chunked": chunked,
    "dictionary": lambda x, valid: library("pyarrow").DictionaryArray.from_arrays(arrow(np.arange(x.size), valid), x),
    "polars": lambda x, valid: library("polars").from_arrow(chunked(x, valid), rechunk=False),
    "nullable": nullable,
    "series": lambda x, valid: library("pandas").Series(nullable(x, valid), index=np.arange(x.size)[::-1]),
    "index": lambda x, valid: library("pandas").Index(nullable(x, valid)),
    "arrow in pandas": lambda x, valid: library("pandas").Series(
        library("pandas").arrays.ArrowExtensionArray(chunked(x, valid))
    ),
    "astropy": lambda x, valid: library("astropy.utils.masked").Masked(x, mask=~valid),
    "astropy column": lambda x, valid: library("astropy.table").MaskedColumn(x, name="flux", mask=~valid),
    "__array__": behind_array_protocol,
}


@pytest.mark.parametrize("dtype", ["f4", "i8", pytest.param("?", marks=slow), pytest.param("u8", marks=slow)])
@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_columns(column, dtype):
    x, valid = random_case(4, (37,), dtype)
    for present in (valid, np.ones_like(valid), np.zeros_like(valid)):
        check_operators(column(x, present), x, present)
    x = make_rows(np.random.default_rng(5), "bits" if dtype != "f4" else "normal", (37,), dtype)
    np.testing.assert_array_equal(
        pnp.quantile(column(x, valid), [0, 0.4], method="lower"),
        np.quantile(x[valid], [0, 0.4], method="lower"),
        strict=True,
    )


TABLES = {
    "pandas": lambda x, valid: library("pandas").DataFrame(dict(enumerate(map(nullable, x.T.copy(), valid.T)))),
    "arrow": lambda x, valid: library("pyarrow").table(list(map(chunked, x.T, valid.T)), list("abc")),
    "polars": lambda x, valid: library("polars").from_arrow(TABLES["arrow"](x, valid)),
    "lists of one length": lambda x, valid: library("pyarrow").FixedSizeListArray.from_arrays(
        arrow(np.append(x[0], x), np.append(valid[0], valid)), 3
    )[1:],
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("axis", [0, 1])
def test_tables(table, axis):
    x, valid = random_case(6, (30, 3), "i8")
    check_operators(table(x, valid), x, valid, axis)


def test_columns_without_chunks_are_read_in_place():
    x, valid = random_case(7, (37,), "i8")
    column = sliced(x, valid)
    assert np.shares_memory(ptokit.arrays.adapt(column).array, np.frombuffer(column.buffers()[1], x.dtype))
    assert np.shares_memory(ptokit.arrays.adapt(nullable(x, valid)).array, x)


@pytest.mark.parametrize("seed", range(3))
def test_as_pandas(seed):
    pd, random = library("pandas"), np.random.default_rng(seed)
    valid = random.random(200) < 0.8
    stamps = pd.Series(nullable(1_700_000_000_000_000_000 + random.integers(0, 50, 200), valid))
    assert ptokit.topk(stamps, 9).indices.tolist() == stamps.nlargest(9).index.tolist()
    assert ptokit.sort(stamps).indices.tolist() == stamps.sort_values(kind="stable").index.tolist()
    table = pd.DataFrame({name: nullable(random.normal(size=200), random.permutation(valid)) for name in "abc"})
    np.testing.assert_allclose(pnp.quantile(table, [0.1, 0.99], 0), table.quantile([0.1, 0.99]).astype(float))
    np.testing.assert_allclose(pnp.median(table, 1), table.median(axis=1).to_numpy(float, na_value=np.nan))


def test_nan_in_a_numpy_column_is_a_value():
    assert ptokit.topk(library("pandas").Series([1, np.nan, 3]), 1).indices.tolist() == [1]


def by_numpy(name, x, valid, axes, *q, **options):
    moved = [np.moveaxis(array, axes, range(-len(axes), 0)) for array in (x, valid)]
    grid, nothing = moved[0].shape[: x.ndim - len(axes)], np.full(np.shape(q[0]) if q else (), np.nan)
    rows = [moved[0][at][moved[1][at]] for at in np.ndindex(grid)]
    results = [getattr(np, name)(row, *q, **options) if row.size else nothing for row in rows]
    return np.moveaxis(np.array(results), 0, -1).reshape(nothing.shape + grid)


@pytest.mark.sampled
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("axes", [(2,), (0,), (0, 2), (0, 1, 2)])
@needs_recent_numpy
def test_quantiles(method, axes):
    x, valid = random_case(8, (4, 5, 9), "f4", "normal")
    x[x > 40] = np.nan
    masked = np.ma.array(np.asfortranarray(x), mask=~valid)
    with warnings.catch_warnings(action="ignore"):
        for name, q in (("quantile", 0.3), ("nanquantile", [0, 0.5, 0.9]), ("percentile", [[35]])):
            wanted = by_numpy(name, x, valid, axes, q, method=method)
            np.testing.assert_array_equal(getattr(pnp, name)(masked, q, axes, method=method), wanted)
        for name in ("median", "nanmedian"):
            np.testing.assert_array_equal(getattr(pnp, name)(masked, axes), by_numpy(name, x, valid, axes))


def test_a_row_of_integers_with_nothing_valid_gets_nan_unless_that_would_round_another():
    mask = [[0, 1], [1, 1]]
    result = pnp.quantile(np.ma.array([[4, 5], [6, 7]], mask=mask), 0.5, 1, method="lower", keepdims=True)
    np.testing.assert_array_equal(result, [[4.0], [np.nan]], strict=True)
    with pytest.raises(ValueError, match="float64 would round"):
        pnp.quantile(np.ma.array([[2**53 + 1, 5], [6, 7]], mask=mask), 0.5, 1, method="lower")


def test_what_numpy_computes_heeds_the_mask_too():
    mask = [[0, 1, 0, 0], [1, 1, 1, 1]]
    times = np.ma.array(np.array([[1, 99, 3, 8]] * 2, "m8[s]"), mask=mask)
    np.testing.assert_array_equal(pnp.median(times, 1), np.array([3, "NaT"], "m8[s]"), strict=True)
    assert pnp.median(np.ma.array([Fraction(1, 3), None, Fraction(1)], mask=[0, 1, 0])) == Fraction(2, 3)
    numbers = np.ma.array([[1.0, 99, 3, 8]] * 2, mask=mask)
    result = pnp.quantile(numbers, [0.3, 0.9], 1, method="inverted_cdf", weights=[1, 100, 1, 5])
    np.testing.assert_array_equal(result, [[8, np.nan], [8, np.nan]])


def test_partitions_put_missing_elements_last():
    masked = np.ma.array(np.float32([5, -9, 1, 3]), mask=[0, 1, 0, 0])
    assert pnp.argpartition(masked, 1).tolist() == [2, 3, 0, 1]
    np.testing.assert_array_equal(pnp.partition(masked, 1), [1, 3, 5, np.nan])


def test_masked_chunks_are_heeded_even_if_undeclared():
    da = library("dask.array")
    x = da.arange(8.0, chunks=4)
    for masked in (da.ma.masked_equal(x, 7), x.map_blocks(np.ma.masked_equal, 7, meta=x._meta)):
        assert ptokit.topk(masked, 1).values.compute() == [6]
