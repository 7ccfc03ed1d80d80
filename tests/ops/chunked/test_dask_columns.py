"""Dask Series, and arrays with masks, times or chunks of unknown size."""

import numpy as np
import pytest
from support.selection import assert_same, is_nan, make_rows, stable_order, worst_value

import ptokit
import ptokit.numpy as pnp

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
pytestmark = [pytest.mark.dependency, pytest.mark.filterwarnings("ignore:All-NaN")]
slow = pytest.mark.slow
Q = [0, 0.3, 0.5, 0.99]


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


def series_of(*parts):
    dd = pytest.importorskip("dask.dataframe")
    return dd.from_map(parts.__getitem__, range(len(parts)), meta=parts[0].iloc[:0])


def at_slots(row, order, slots, descending=False):
    indices = np.array([order[slot] if slot < len(order) else -1 for slot in slots])
    return np.where(indices < 0, worst_value(row.dtype, descending), row[indices]), indices


def assert_exact(x, lazy, axis=-1):
    """Each row's valid elements against a stable sort, and NumPy's quantiles of them."""
    n = x.size if axis is None else x.shape[axis]
    k = min(n, 40)
    found = dask.compute(
        ptokit.topk(lazy, k, axis),
        ptokit.kthvalue(lazy, n // 2 + 1, axis, keepdims=True),
        ptokit.median(lazy, axis, keepdims=True),
        ptokit.nanmedian(lazy, axis, keepdims=True),
        [ptokit.quantile(lazy, Q, axis, method="lower"), ptokit.nanquantile(lazy, Q, axis, method="higher")],
    )

    def rows(array):
        return array.reshape(1, -1) if axis is None else np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])

    for at, (row, missing) in enumerate(zip(rows(np.ma.getdata(x)), rows(np.ma.getmaskarray(x)), strict=True)):
        present = np.flatnonzero(~missing)
        up, down = (present[stable_order(row[present], descending)] for descending in (False, True))
        numbers = np.count_nonzero(~is_nan(row[present]))
        middle = max(numbers - 1, 0) // 2
        slots = [n // 2], [numbers if numbers < up.size else middle], [middle]
        expected = [at_slots(row, down, range(k), True), *(at_slots(row, up, slot) for slot in slots)]
        for result, wanted in zip(found, expected, strict=False):
            assert_same([rows(array)[at] for array in result], wanted)
        for result, some, method in zip(found[4], (up, up[:numbers]), ("lower", "higher"), strict=True):
            result = result.reshape(len(Q), -1)[:, at]
            if some.size and not is_nan(row[some]).any():
                np.testing.assert_array_equal(result, row[some][np.quantile(np.arange(some.size), Q, method=method)])
            else:
                assert is_nan(result).all()


def masked_rows(dtype, n=300):
    random = np.random.default_rng(0)
    x = np.stack([make_rows(random, pattern, (n,), dtype) for pattern in ("normal", "special", "ties", "bits", "two")])
    return np.ma.array(x, mask=random.random(x.shape) < np.array([0.1, 0.3, 0.95, 1, 0])[:, None])


@pytest.mark.parametrize("dtype", ["f4", pytest.param("m8[us]", marks=slow)])
@pytest.mark.parametrize(("short", "axis"), [(0, 1), (0, None), (1000, 1)], ids=["long", "flat", "joined"])
def test_masked_chunks(monkeypatch, dtype, short, axis):
    monkeypatch.setattr("ptokit.ops.chunked.dask_chunks.SHORT_ROW", short)
    x = masked_rows(dtype)
    assert_exact(x, da.from_array(x, (3, (100, 0, 1, 199)), asarray=False), axis)


@slow
def test_a_mask_that_the_array_does_not_declare():
    masked = pytest.importorskip("astropy.utils.masked").Masked
    x = np.arange(12, dtype="f4")
    lazy = da.from_array(x, 5).map_blocks(lambda chunk: masked(chunk, chunk < 3), meta=x[:0])
    assert_exact(np.ma.masked_less(x, 3), lazy)


@slow
def test_nat_is_counted_apart_from_the_latest_times(monkeypatch):
    monkeypatch.setattr("ptokit.ops.chunked.dask_chunks.SHORT_ROW", 0)
    x = np.int64([2**63 - 1, -(2**63), 5, 2**63 - 2, -(2**63), 2**63 - 1, -(2**63) + 1]).view("M8[ns]")
    assert_exact(x, da.from_array(x, 3))


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("chunks", [(10, 2), (50, 3)], ids=["several", "one"])
def test_chunks_of_unknown_size(axis, chunks):
    random = np.random.default_rng(0)
    x, wanted = make_rows(random, "ties", (50, 3), "f4"), random.random(50) < 0.6
    wanted[:10] = wanted[30:40] = False
    assert_exact(x[wanted], da.from_array(x, chunks)[da.from_array(wanted, chunks[0])], axis)


@pytest.mark.parametrize("chunks", [3, 9])
def test_what_the_length_rules_out_is_found_when_it_is_known(chunks):
    x = da.arange(9, dtype="f4", chunks=chunks)
    for lazy, words in (
        (ptokit.topk(x[x > 5], 4), "from 0 to 3"),
        (ptokit.kthvalue(x[x > 5], 4), "at most 3"),
        (ptokit.median(x[x > 9]), "at least one element"),
    ):
        with pytest.raises(ValueError, match=words):
            lazy.values.compute()
    assert np.isnan(pnp.median(x[x > 9]).compute())


@slow
def test_an_integer_result_cannot_stand_for_an_empty_row():
    x = da.arange(9, dtype="i2", chunks=3)
    assert np.isnan(ptokit.quantile(x[x > 9], 0.5).compute())
    with pytest.raises(ValueError, match="int16, has no NaN"):
        ptokit.quantile(x[x > 9], 0.5, method="lower").compute()


@pytest.mark.parametrize(
    "dtype",
    [
        "Float32",
        *(
            pytest.param(t, marks=slow)
            for t in ("Int64", "int64[pyarrow]", "m8[us]", "M8[us]", "duration[us][pyarrow]")
        ),
    ],
)
def test_a_series_with_nulls_and_empty_partitions_agrees_with_pandas(dtype):
    pd, random = pytest.importorskip("pandas"), np.random.default_rng(0)
    pytest.importorskip("pyarrow")
    whole = pd.Series(random.integers(0, 99, 400) * 1000).astype(dtype).mask(random.random(400) < 0.2)
    whole[100:150] = None
    lazy = series_of(*(whole.iloc[a:b] for a, b in ((0, 0), (0, 100), (100, 150), (150, 150), (150, 400))))
    q = [0, 0.25, 0.5, 1]
    quantiles, middle, least = dask.compute(
        ptokit.nanquantile(lazy, q), pnp.nanmedian(lazy), ptokit.topk(lazy, 30, largest=False)
    )
    assert pd.Series(quantiles).tolist() == whole.quantile(q).tolist() and middle == whole.median()
    expected = whole.sort_values(kind="stable").iloc[:30]
    assert (pd.Series(least.values).tolist(), least.indices.tolist()) == (expected.tolist(), expected.index.tolist())


def test_a_table_or_text_is_refused_and_nothing_is_computed():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    frame = dd.from_map(lambda _: pytest.fail(), [0, 1], meta=pd.DataFrame({"x": [1.0], "text": ["a"]}).iloc[:0])
    with pytest.raises(TypeError, match="one column"):
        ptokit.median(frame)
    with pytest.raises(TypeError, match="selects among"):
        ptokit.median(frame.text)
    assert ptokit.topk(frame.x, 3).values.shape == (3,)
