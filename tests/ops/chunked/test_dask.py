import collections
import operator
import os
import pickle
import subprocess
import sys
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
cloudpickle = pytest.importorskip("cloudpickle")
pytestmark = pytest.mark.dependency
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


@pytest.mark.sampled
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


@pytest.mark.sampled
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


@pytest.mark.sampled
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
        (lambda x: ptokit.median(x.reshape(1, 6)[:, x > 0], None), ValueError, "compute_chunk_sizes"),
        (lambda x: ptokit.median(x[x > 0], groups=[0]), ValueError, "compute_chunk_sizes"),
        (lambda x: pnp.median(x, out=np.empty(())), TypeError, "no out"),
        (lambda x: pnp.quantile(x, 0.5, method="inverted_cdf", weights=np.ones(6)), TypeError, "no weights"),
        (lambda x: pnp.quantile(np.ones(x.shape), 0.5, method="inverted_cdf", weights=x), TypeError, "lazy Dask array"),
        (lambda x: pnp.median(x.astype(complex)), TypeError, "complex128"),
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


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_results_lie_along_the_axis_in_every_strip(axis):
    x = make_rows(np.random.default_rng(0), "normal", (5, 6, 7), "f4")
    lazy = da.from_array(x, (2, (4, 0, 2), 3))
    assert_same(dask.compute(*ptokit.topk(lazy, 2, axis)), ptokit.topk(x, 2, axis))
    kept, dropped = (ptokit.median(lazy, axis, keepdims=keepdims).values for keepdims in (True, False))
    np.testing.assert_array_equal(*dask.compute(kept.squeeze(axis), dropped), strict=True)


def with_astropy_unit(chunk):
    return chunk * pytest.importorskip("astropy.units").m


def with_pint_unit(chunk):
    return pytest.importorskip("pint").Quantity(chunk, "m")


@pytest.mark.sampled
@pytest.mark.parametrize("wrap", [with_astropy_unit, with_pint_unit])
@pytest.mark.parametrize("n", [12, LONG], ids=["joined", "read in place"])
def test_a_chunk_never_loses_its_unit(wrap, n):
    wrap(np.zeros(1))
    x = da.arange(n, chunks=n // 2, dtype="f8").map_blocks(wrap, meta=np.empty(0))
    for call in (pnp.median, lambda x: ptokit.topk(x, 1, largest=False)):
        with pytest.raises(TypeError, match="unit"):
            dask.compute(call(x))


def test_tasks_written_as_tuples_lists_and_keys_are_read_again():
    x, calls = np.arange(2 * LONG, dtype="f4"), []

    def load(half):
        calls.append(half)
        return x[half * LONG :][:LONG]

    graph = {"one": 1.0, "stored": x[:LONG], "renamed": "stored", "loaded": (load, 1), "both": ["loaded", "one"]}
    graph |= {
        ("x", 0): "renamed",
        ("sum", 1): (operator.add, (operator.getitem, "both", 0), "one"),
        ("x", 1): ("sum", 1),
    }
    lazy = da.Array(graph, "x", ((LONG, LONG),), dtype="f4")
    assert pnp.quantile(lazy, [0.25, 0.75], method="lower").compute().tolist() == [LONG // 2 - 1, 3 * LONG // 2]
    assert calls == [1, 1]


def test_a_result_can_be_selected_from_again():
    x = make_rows(np.random.default_rng(0), "normal", (LONG,), "f4")
    lazy = da.from_array(x, LONG // 3)
    assert pnp.median(abs(lazy - pnp.median(lazy))).compute() == np.median(abs(x - np.median(x)))


def annotations_by_task(result):
    """What a cluster would be told of each task, by the first word of its key."""
    with dask.config.set({"optimization.fuse.active": False}):
        graph = result.__dask_optimize__(pickle.loads(cloudpickle.dumps(result.dask)), result.__dask_keys__())
    found = collections.defaultdict(list)
    for layer in graph.layers.values():
        for key in layer:
            said = {kind: value(key) if callable(value) else value for kind, value in (layer.annotations or {}).items()}
            found[dask.utils.key_split(key).partition("-")[0]].append(
                {kind: value for kind, value in said.items() if value is not None}
            )
    return found


def test_every_read_keeps_the_arrays_annotations_and_our_tasks_take_those_in_force():
    loading, ours = {"resources": {"disk": 1}, "retries": 3, "team": "a"}, {"workers": ["w"], "priority": 5}
    with dask.annotate(**loading):
        x = da.arange(LONG, chunks=LONG // 2, dtype="f8")
    with dask.annotate(priority=lambda key: {("negative", 0): 10, ("negative", 1): 11}[key], team="b"):
        x = da.blockwise(np.negative, "i", x, "i", name="negative", dtype="f8")
    with dask.annotate(**ours):
        found = annotations_by_task(pnp.median(x))
    assert found.pop("arange") == [loading] * 8
    assert sorted(said["priority"] for said in found.pop("negative")) == [10] * 4 + [11] * 4
    assert found and all(said == ours for tasks in found.values() for said in tasks)


def test_dask_finds_the_graphs_well_formed():
    x = np.arange(LONG, dtype="f4")
    with dask.annotate(retries=1):
        made = da.arange(LONG, chunks=LONG // 2, dtype="f4")
    for lazy in (da.from_array(x, LONG // 2), made):
        da.assert_eq(pnp.median(lazy) + ptokit.median(lazy).values, np.median(x) + x[LONG // 2 - 1])


def test_the_graph_is_not_made_until_it_is_run():
    x = da.zeros(100_000 * LONG, chunks=LONG, dtype="f8")
    for result in (ptokit.median(x).indices, pnp.quantile(x, [0.1, 0.9]), ptokit.topk(x, 5).values):
        assert len(cloudpickle.dumps(result)) < 4 * len(cloudpickle.dumps(x))
        assert not any(layer.is_materialized() for layer in result.dask.layers.values())


@slow
def test_many_small_chunks_share_tasks(monkeypatch, no_row_is_short):
    monkeypatch.setattr("ptokit.ops.chunked.dask_batches.LEAST_TASKS", 4)
    x = make_rows(np.random.default_rng(0), "ties", (4, 230), "f4")
    source = Source(x)
    lazy = da.from_array(source, (2, 10), name=False, fancy=False)
    for axis in (1, None):
        assert_exact(x, lazy, axis)
    source.reads.clear()
    dask.compute(pnp.median(lazy), pnp.quantile(lazy, 0.1))
    assert set(source.reads.values()) == {2}
    assert len(pnp.median(lazy).dask) < lazy.npartitions


def test_later_reads_take_large_chunks_in_turn(monkeypatch):
    monkeypatch.setattr("ptokit.ops.chunked.dask_batches.LEAST_TASKS", 2)
    monkeypatch.setattr("ptokit.ops.chunked.dask_batches.BATCH_BYTES", 1)
    source = Source(make_rows(np.random.default_rng(0), "ties", (LONG,), "f4"))
    result = ptokit.kthvalue(da.from_array(source, LONG // 20, name=False, fancy=False), 9000)
    assert len(result.indices.dask) < 20 * 7
    assert_same(dask.compute(*result), [array[0] for array in expected_ranks(source.x, [8999])])
    assert set(source.reads.values()) == {3} and source.most_alive == 1


@slow
def test_the_graph_of_many_small_chunks_is_smaller_than_that_of_their_sum():
    x = da.zeros(6000 * LONG, chunks=LONG, dtype="f4")
    assert len(ptokit.median(x).indices.dask) < len(x.sum().dask) / 2


@pytest.mark.slow
def test_query_planning_is_refused_with_the_reason():
    program = """
import dask.array as da, pytest, ptokit
for call in (ptokit.median, ptokit.numpy.median):
    pytest.raises(TypeError, call, da.ones(9, chunks=3)).match("array.query-planning")
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}, check=True)
