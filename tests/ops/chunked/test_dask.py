import collections
import pickle
import weakref

import numpy as np
import pytest
from support.selection import DTYPES, PATTERNS, assert_same, expected_best, expected_ranks, make_rows

import ptokit
import ptokit.numpy as pnp
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
slow = pytest.mark.slow
LONG = 70_000  # Too long for a row to be gathered.


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def no_row_is_short(monkeypatch):
    monkeypatch.setattr("ptokit.ops.chunked.dask_chunks.SHORT_ROW", 0)


def assert_exact(x, lazy, axis):
    """All operators in one graph, against a stable sort."""
    rows, along = (x.reshape(-1), 0) if axis is None else (np.moveaxis(x, axis, -1), axis)
    n = rows.shape[-1]
    results = dask.compute(
        ptokit.topk(lazy, min(n, 9), axis),
        ptokit.kthvalue(lazy, n // 3 + 1, axis),
        ptokit.kthvalue(lazy, n, axis),
        ptokit.median(lazy, axis),
        ptokit.nanmedian(lazy, axis),
    )
    assert_same(results[0], [np.moveaxis(array, -1, along) for array in expected_best(rows, Best(min(n, 9), True))])
    wanted = ((n // 3, Nans.ORDERED), (n - 1, Nans.ORDERED), ((n - 1) // 2, Nans.PROPAGATE), (0, Nans.MEDIAN_OF_REST))
    for result, (rank, nans) in zip(results[1:], wanted, strict=True):
        assert_same(result, [array[..., 0] for array in expected_ranks(rows, [rank], nans)], (rank, nans))


@pytest.mark.usefixtures("no_row_is_short")
@pytest.mark.parametrize("dtype", [t if t == "f4" else pytest.param(t, marks=slow) for t in DTYPES], ids=str)
def test_every_pattern_in_uneven_and_empty_chunks(dtype):
    random = np.random.default_rng(0)
    x = np.stack([make_rows(random, pattern, (5000,), dtype) for pattern in PATTERNS])
    assert_exact(x, da.from_array(x, ((4, 0, 6), (0, 1, 4200, 0, 799))), 1)


@pytest.mark.usefixtures("no_row_is_short")
@pytest.mark.parametrize("axis", [0, -1, None])
def test_ties_and_their_bits_across_interleaved_chunks(axis):
    x = np.random.default_rng(0).choice(np.float32([-1, -0.0, 0.0, 0.0, np.nan, -np.nan]), (5, 3, 8))
    assert_exact(x, da.from_array(np.asfortranarray(x), (3, 2, 5)), axis)


@pytest.mark.parametrize(("shape", "chunks"), [((40, 300), ((7, 0, 33), (0, 200, 100))), ((40, 6), (40, 4)), ((), ())])
def test_short_and_whole_rows(shape, chunks):
    x = make_rows(np.random.default_rng(0), "ties", (int(np.prod(shape)),), "f4").reshape(shape)
    assert_exact(x, da.from_array(x, chunks), 0 if shape else None)


@pytest.mark.usefixtures("no_row_is_short")
def test_strips_of_many_rows_are_split(monkeypatch):
    monkeypatch.setattr("ptokit.ops.chunked.dask_chunks.MOST_ROWS", 4)
    monkeypatch.setattr("ptokit.ops.chunked.dask_chunks._SHORT_PIECE", 20)
    x = make_rows(np.random.default_rng(0), "normal", (50, 9), "f4")
    result = pnp.median(da.from_array(x, (10, 9)), 0)
    assert result.chunks == ((3, 3, 3),)
    np.testing.assert_array_equal(result.compute(), np.median(x, 0))


@pytest.mark.usefixtures("no_row_is_short")
@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("axis", [None, 1, (0, 2), ()])
def test_quantiles_have_the_bits_that_they_have_in_memory(axis):
    x = make_rows(np.random.default_rng(0), "normal", (3, 4, 6), "f4")
    x[0, :, 0], x[1, 2, 3] = np.nan, np.inf
    for call in (
        lambda a: pnp.median(a, axis),
        lambda a: pnp.nanmedian(a, axis, keepdims=True),
        lambda a: pnp.quantile(a[1:], [[0, 0.3], [0.5, 1]], axis, keepdims=True),
        lambda a: pnp.nanpercentile(a, 70, axis, method="nearest"),
        lambda a: pnp.nanquantile(a, np.linspace(0, 1, 19), axis, method="hazen"),
    ):
        lazy, expected = call(da.from_array(x, (2, 3, 4))), call(x)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(lazy.compute(), expected, strict=True)


class Source:
    """Counts its reads, and how many of its chunks are alive at once."""

    def __init__(self, x):
        self.x, self.shape, self.dtype, self.ndim = x, x.shape, x.dtype, x.ndim
        self.reads, self.alive, self.most_alive = collections.Counter(), 0, 0

    def __getitem__(self, box):
        chunk = self.x[box].copy()
        if chunk.size:
            self.reads[str(box)] += 1
            self.alive += 1
            self.most_alive = max(self.most_alive, self.alive)
            weakref.finalize(chunk, lambda: setattr(self, "alive", self.alive - 1))
        return chunk


@pytest.mark.parametrize(("dtype", "digits"), [("f4", 2), ("f8", 4), pytest.param("i2", 1, marks=slow)])
@pytest.mark.parametrize("pattern", ["normal", "constant"])
def test_reads_are_few_and_chunks_are_not_pinned(dtype, digits, pattern):
    x = make_rows(np.random.default_rng(0), pattern, (2, LONG), dtype)
    for call, reads in (
        (lambda a: ptokit.nanmedian(a, 1), digits + 1),
        (lambda a: ptokit.kthvalue(a, 5, None), digits + 1),
        (lambda a: pnp.nanquantile(a, [0.01, 0.25, 0.5, 0.75, 0.99], 1), digits),
    ):
        source = Source(x)
        result = call(da.from_array(source, (2, LONG // 12), name=False, fancy=False))
        assert not source.reads
        dask.compute(result)
        assert set(source.reads.values()) == {reads}
        assert source.most_alive <= 2


def test_questions_that_are_computed_together_share_reads():
    source = Source(np.arange(LONG, dtype="f4"))
    x = da.from_array(source, LONG // 10, name=False, fancy=False)
    assert dask.compute(pnp.median(x), pnp.quantile(x, 1.0), pnp.quantile(x, 0.0)) == ((LONG - 1) / 2, LONG - 1, 0)
    assert set(source.reads.values()) == {2} and source.most_alive <= 2


def test_only_small_results_leave_the_chunks():
    sizes = []

    class Watch(dask.callbacks.Callback):
        def _posttask(self, key, result, *_):
            if getattr(result, "shape", None) != x.chunksize:
                sizes.append(len(pickle.dumps(result)))

    x = da.random.default_rng(0).standard_normal((2000, 1000), dtype="f4", chunks=(2000, 250))
    with Watch():
        result = ptokit.median(x, None).indices.compute()
    assert result == ptokit.median(x.compute(), None).indices
    assert max(sizes) < x.nbytes / x.npartitions / 50


def test_tasks_use_one_thread(monkeypatch):
    counts = []
    monkeypatch.setattr("ptokit.selection.calls.run", lambda *_: counts.append(ptokit.get_num_threads()))
    monkeypatch.setattr("ptokit.backends.threads._count", 4)
    ptokit.topk(da.zeros((4, 9), dtype="f4", chunks=(2, 9)), 1).values.compute(scheduler="threads")
    assert counts == [1, 1] and ptokit.get_num_threads() == 4


def test_data_that_changes_between_reads_is_an_error():
    random = np.random.default_rng(0)
    x = da.zeros(LONG, dtype="f4", chunks=LONG // 2).map_blocks(lambda chunk: random.random(chunk.size, "f4"))
    with pytest.raises(ValueError, match="changed between two reads"):
        pnp.quantile(x, [0.1, 0.5, 0.9]).compute()


def test_results_have_the_shapes_and_kinds_that_they_have_in_memory():
    x = np.arange(24, dtype="f4").reshape(4, 6)
    for options in ({"axis": None}, {"axis": None, "keepdims": True}, {"axis": 0, "keepdims": True}):
        (result,), expected = dask.compute(ptokit.median(da.from_array(x, 3), **options)), ptokit.median(x, **options)
        assert [(type(part), part.shape) for part in result] == [(type(part), part.shape) for part in expected]


def test_empty_results():
    x = da.zeros((4, 6), dtype="f4", chunks=2)
    assert ptokit.topk(x, 0).indices.compute().shape == (4, 0)
    assert ptokit.median(x[:0]).values.compute().shape == (0,)
    assert pnp.quantile(x, [], axis=0).compute().shape == (0, 6)
    with pytest.warns(RuntimeWarning):
        assert np.isnan(pnp.median(x[:0]).compute())


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (ptokit.sort, TypeError, "whole Dask array"),
        (lambda x: pnp.partition(x, 1), TypeError, "whole Dask array"),
        (lambda x: ptokit.topk(x, 1, lengths=2), TypeError, "no lengths"),
        (lambda x: ptokit.topk(x, 7), ValueError, "not 7"),
        (lambda x: ptokit.median(x[x > 0]), ValueError, "compute_chunk_sizes"),
        (lambda x: pnp.median(x[x > 0]), ValueError, "compute_chunk_sizes"),
        (lambda x: pnp.median(x, out=np.empty(())), TypeError, "no out"),
        (lambda x: pnp.quantile(x, 0.5, method="inverted_cdf", weights=np.ones(6)), TypeError, "no weights"),
        (lambda x: pnp.quantile(np.ones(x.shape), 0.5, method="inverted_cdf", weights=x), TypeError, "lazy Dask array"),
        (lambda x: pnp.median(x.astype(complex)), TypeError, "complex128"),
        (lambda x: pnp.median(da.ma.masked_equal(x, 0)), TypeError, "mask"),
        (lambda x: pnp.median([x, x]), TypeError, "lazy Dask array"),
        (lambda x: pnp.quantile(np.ones(3), x), TypeError, "lazy Dask array"),
    ],
)
def test_what_is_not_supported_says_so_and_computes_nothing(call, error, words):
    source = Source(np.zeros(6, "f4"))
    with pytest.raises(error, match=words):
        call(da.from_array(source, 2, name=False))
    assert not source.reads


def test_a_chunk_that_is_not_as_declared():
    x = da.zeros(6, chunks=3).map_blocks(lambda chunk: chunk, dtype="f4")
    with pytest.raises(ValueError, match=r"declares a chunk as float32"):
        pnp.median(x).compute()
