"""Long columns, whose chunks, bitmaps and masks the kernels read in place, against a stable sort of what is valid."""

import gc
import tracemalloc

import numpy as np
import pytest
from support.selection import assert_same, expected_best, expected_ranks, make_rows, worst_value

import ptokit
from ptokit.arrays import adapt_in_place
from ptokit.backends.device import CPU, Checked
from ptokit.selection.contract import MIDDLE, Nans
from ptokit.selection.layouts import Layout, layout_of_column
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu.best import SegmentThreshold, Threshold
from ptokit.selection.targets.cpu.long_ranks import SplitBand
from ptokit.selection.targets.cpu.long_sort import RadixSort
from ptokit.selection.targets.cpu.ranks import Band
from ptokit.selection.targets.cpu.samples import sample_of

pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.dependency
slow = pytest.mark.slow


def in_chunks(random, x, valid, count):
    """Each chunk has memory of its own, and starts at any bit of its bitmap. One with no nulls has no bitmap."""
    chunks, cuts = [], np.sort(random.integers(0, x.size + 1, count - 1))
    for elements, present in zip(np.split(x, cuts), np.split(valid, cuts), strict=True):
        spare = int(random.integers(0, 19))
        bits = np.packbits(np.append(random.random(spare) < 0.5, present), bitorder="little")
        buffers = [
            None if present.all() else pa.py_buffer(bits),
            pa.py_buffer(np.pad(elements.view(f"u{x.itemsize}"), (spare, 0))),
        ]
        chunks.append(pa.Array.from_buffers(pa.from_numpy_dtype(x.dtype), elements.size, buffers, offset=spare))
    return pa.chunked_array(chunks)


def presence(random, n):
    """From none to all, scattered or in one stretch."""
    share = random.choice([0, 3 / n, 0.01, 0.5, 0.9, 1 - 3 / n, 1])
    return random.random(n) < share if random.random() < 0.7 else np.roll(np.arange(n) < share * n, random.integers(n))


def expected(x, valid, goal, ranks):
    best, positions = isinstance(goal, Best), np.flatnonzero(valid)
    values = np.full(goal[0], worst_value(x.dtype, best and goal.descending), x.dtype)
    indices, row = np.full(goal[0], -1), x[positions]
    if best:
        found, columns = expected_best(row, goal._replace(k=min(goal.k, row.size)))
    else:
        asked = [(row.size - 1) // 2 if rank == MIDDLE else rank for rank in ranks]
        asked = [rank for rank in asked if 0 <= rank < row.size]
        found, columns = expected_ranks(row, asked, goal.nans) if asked else (row[:0], [])
    values[: found.size], indices[: found.size] = found, positions[columns]
    return values, indices


def check_route(route, device, x, valid, stored, layout, goal, ranks=None):
    values, indices = np.zeros((1, 1, goal[0]), x.dtype), np.full((1, 1, goal[0]), -7)
    job = Job(goal, values, indices, stored[None, None], WHOLE_ROWS if ranks is None else np.array([[ranks]]))
    route.fit(Problem(goal, 1, 1, x.size, x.dtype, 3)).run(device, job, layout=layout)
    assert_same((values[0, 0], indices[0, 0]), expected(x, valid, goal, ranks), (route, goal, ranks, valid.sum()))


def check_routes(random, device, x, valid, stored, layout):
    k = int(random.choice([1, 10, x.size // 20]))
    for route in (Threshold, SegmentThreshold, RadixSort):
        check_route(route, device, x, valid, stored, layout, Best(k, True))
    check_route(RadixSort, device, x, valid, stored, layout, Best(x.size, True))
    ranks = np.sort(random.integers(0, min(valid.sum() * 5 // 4 + 1, x.size), 3)).tolist()
    for route in (Band, SplitBand):
        check_route(route, device, x, valid, stored, layout, Ranks(3), ranks)
        check_route(route, device, x, valid, stored, layout, Ranks(1, Nans.MEDIAN_OF_REST), [MIDDLE])


@slow
@pytest.mark.parametrize(("dtype", "kind"), [("f8", "bitmap"), ("m8[ns]", "mask"), ("i2", "chunks")])
def test_every_route_that_reads_in_place(dtype, kind):
    for seed in range(40):
        random = np.random.default_rng(seed)
        n = int(random.choice([2100, 9000, 60_000]))
        x = make_rows(random, random.choice(["bits", "ties", "special", "ascending", "normal"]), (n,), dtype)
        valid = np.ones(n, bool) if kind == "chunks" else presence(random, n)
        given = (
            np.ma.array(x, mask=~valid) if kind == "mask" else in_chunks(random, x, valid, random.choice([1, 4, 90]))
        )
        if not isinstance(column := adapt_in_place(given).array, np.ndarray):
            check_routes(random, CPU, x, valid, column.elements, layout_of_column(column))


@slow
def test_the_simulator_sees_no_read_outside_the_fragments():
    random = np.random.default_rng(0)
    x, valid = make_rows(random, "special", (301,), "f4"), random.random(301) < 0.8
    bitmap = np.packbits(np.concatenate([[0, 1, 0], valid[100:], valid[:100]]), bitorder="little")
    layout = Layout(bitmap[None, None], np.array([[0, 100, 301], [201, 0, 0], [204, 3, 0]]))
    check_route(Threshold, Checked("sim"), x, valid, np.roll(x, -100), layout, Best(9, True))
    for route in (Band, SplitBand):
        check_route(route, Checked("sim"), x, valid, np.roll(x, -100), layout, Ranks(1, Nans.PROPAGATE), [MIDDLE])


@slow
@pytest.mark.parametrize("misled", ["missing", "nan"])
def test_when_the_sample_misjudges_the_counts(misled):
    n = 400_000
    x, valid = np.random.default_rng(1).standard_normal(n), np.arange(n) % 9 > 0
    sampled = sample_of(CPU, np.arange(n), SplitBand.fit(Problem(Ranks(), 1, 1, n, x.dtype, 3)).sample, 1)
    valid[sampled], x[sampled] = misled == "nan", np.nan
    column = adapt_in_place(in_chunks(np.random.default_rng(2), x, valid, 5)).array
    goal = Ranks(1, Nans.MEDIAN_OF_REST)
    check_route(SplitBand, CPU, x, valid, column.elements, layout_of_column(column), goal, [MIDDLE])


@slow
def test_a_long_column_is_not_copied_and_agrees_with_pandas():
    pd, random, n = pytest.importorskip("pandas"), np.random.default_rng(3), 3_000_000
    x, valid = random.standard_normal(n), random.random(n) < 0.9
    x[::1001] = np.nan
    numbers, q = pd.Series(x).where(valid), [0.1, 0.5, 0.99]
    wanted = numbers.quantile(q).to_numpy(), numbers.fillna(np.inf).nsmallest(20).index.to_numpy()
    for column in (in_chunks(random, x, valid, 50), pd.Series(pd.arrays.FloatingArray(x, ~valid))):
        for is_compiled in (False, True):
            if is_compiled:
                tracemalloc.start()
            found = ptokit.nanquantile(column, q), ptokit.topk(column, 20, largest=False).indices
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < x.nbytes / 4
        np.testing.assert_allclose(found[0], wanted[0], rtol=1e-15)
        np.testing.assert_array_equal(found[1], wanted[1])


@slow
def test_long_rows_count_their_nans_on_the_way():
    x = np.random.default_rng(4).standard_normal((3, 2_700_001))
    x[1, 1::3], x[2] = np.nan, np.nan
    x[2, [5, 2_000_000]] = 1, 2
    np.testing.assert_array_equal(ptokit.nanquantile(x, [0, 0.5]), np.nanquantile(x, [0, 0.5], 1))


@slow
@pytest.mark.parametrize("n", [5000, 1_100_000])
def test_a_sort_ends_with_the_nulls(n):
    random = np.random.default_rng(n)
    x, valid = make_rows(random, "ties", (n,), "f8"), random.random(n) < 0.9
    values, indices = expected(x, valid, Best(n, True), None)
    indices[valid.sum() :] = np.flatnonzero(~valid)
    assert_same(ptokit.sort(in_chunks(random, x, valid, 7), descending=True), (values, indices))


def test_a_column_keeps_its_chunks_alive():
    random, x = np.random.default_rng(5), np.arange(5000)
    column = adapt_in_place(in_chunks(random, x, x % 3 > 0, 9)).array
    gc.collect()
    others = [np.full(size, -1) for size in range(1, 2000, 7)]  # They would take memory that had been freed.
    array, valid = column.joined()
    assert others and np.array_equal(array, x) and np.array_equal(valid, x % 3 > 0)


def test_chunks_that_are_not_aligned_are_copied():
    x = np.arange(9.0)
    unaligned = pa.Array.from_buffers(pa.float64(), 9, [None, pa.py_buffer(b"\0" + x.tobytes())[1:]])
    assert ptokit.median(pa.chunked_array([unaligned, pa.array([20.0, 30.0])])) == (5, 5)
