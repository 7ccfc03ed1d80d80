"""Every CPU route, forced on awkward rows with one to five cores, gives what a stable sort gives."""

import functools
import itertools
import tracemalloc

import numpy as np
import pytest
from support.selection import DTYPES, PATTERNS, assert_same, check_route, expected_best, expected_ranks, make_rows

import ptokit
import ptokit.numpy
from ptokit.backends.device import CPU, Checked
from ptokit.selection import planner, threshold
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Problem, Ranks
from ptokit.selection.targets.cpu import (
    best,
    long_ranks,
    long_sort,
    many_ranks,
    panels,
    ranks,
    samples,
    short_rows,
    sides,
    sizes,
    sliding,
    split_band,
    tile_sort,
)
from ptokit.selection.targets.cpu.planner import ROUTES
from ptokit.selection.tuning import Tuning

DEVICES = {"cpu": CPU, "sim": Checked("sim", step_limit=1 << 62)}
FOR_ANY_ROWS = [route for route in ROUTES if route is not sliding.Sliding]
# Each dtype, order and treatment of NaNs is another compilation, so the quick run takes a few of them.
QUICK = [np.dtype(np.float32), np.dtype(np.int64)]


def random_problem(rng, longest, dtype):
    n = int(np.exp(rng.uniform(0, np.log(longest))))
    shape = (int(rng.integers(1, 3)), int(rng.integers(1, max(2, min(150, longest // n)))), n)
    x = make_rows(rng, rng.choice(PATTERNS), shape, dtype)
    return np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2) if rng.random() < 0.3 else x


def force(route, backend, dtype, trials, longest, orders, treatments):
    rng, accepted = np.random.default_rng(len(route.__name__) + dtype.num), 0
    few_rows = backend == "sim" or route in (long_ranks.SplitBand, sides.Extract, long_sort.RadixSort)
    while accepted < trials:
        x = random_problem(rng, {short_rows.Network: 1000, short_rows.Tournament: 3000}.get(route, longest), dtype)[
            :, : 3 if few_rows else None
        ]
        n, cores, count = x.shape[2], 1 + accepted % 5, int(rng.integers(1, 4))
        goal = Best(int(np.exp(rng.uniform(0, np.log(n + 1)))), bool(rng.choice(orders)), rng.random() < 0.7)
        goal = goal._replace(k=1) if route is best.Extreme else goal
        lengths = rng.integers(0, n + 1, x.shape[:2]) if rng.random() < 0.3 else None
        accepted += check_route(route, DEVICES[backend], x, goal, lengths, cores)
        wanted = rng.integers(0, n, (*(x.shape[:2] if rng.random() < 0.5 else (1, 1)), count))
        if rng.random() < 0.3:
            wanted[..., 0] = rng.choice([0, n - 1, n // 2])
            wanted[..., -1] = np.minimum(wanted[..., 0] + 1, n - 1)
        goal = Ranks(count, rng.choice(treatments), rng.random() < 0.6)
        accepted += check_route(route, DEVICES[backend], x, goal, wanted, cores)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", QUICK, ids=str)
@pytest.mark.parametrize("route", FOR_ANY_ROWS)
def test_routes_on_the_cpu(route, dtype):
    floating = dtype.kind == "f"
    force(route, "cpu", dtype, 40, 100_000, [True, False][: 1 + floating], list(Nans)[: 1 + 2 * floating])


@pytest.mark.sampled
@pytest.mark.parametrize("route", FOR_ANY_ROWS)
def test_routes_in_the_simulator(route):
    force(route, "sim", QUICK[0], 5, 3000, [True], [Nans.PROPAGATE])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [dtype for dtype in (*DTYPES, np.dtype("M8[us]")) if dtype not in QUICK], ids=str)
def test_routes_on_every_other_dtype(dtype):
    for route in FOR_ANY_ROWS:
        force(route, "cpu", dtype, 20, 100_000, [True, False], list(Nans)[: 1 if dtype.kind in "iub" else 3])


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_keys_of_every_dtype(dtype):
    rng = np.random.default_rng(dtype.num)
    x = np.stack([make_rows(rng, pattern, (700,), dtype) for pattern in ("bits", "special")])
    assert_same(ptokit.topk(x, 100, backend="sim"), expected_best(x, Best(100, True)))
    assert_same(ptokit.kthvalue(x, 333, keepdims=True, backend="sim"), expected_ranks(x, [332]))


@pytest.mark.parametrize(
    "dtype", [d if d in QUICK else pytest.param(d, marks=pytest.mark.slow) for d in DTYPES], ids=str
)
def test_the_best_one(dtype):
    rng = np.random.default_rng(dtype.num)
    for pattern, n, largest in itertools.product(PATTERNS, (70, 1024, 9000), (False, True)):
        x = make_rows(rng, pattern, (3, n), dtype)
        assert_same(ptokit.topk(x, 1, largest=largest), expected_best(x, Best(1, largest)))


@pytest.mark.sampled
@pytest.mark.parametrize("pattern", PATTERNS)
def test_long_rows_through_the_operators(pattern):
    x = make_rows(np.random.default_rng(5), pattern, (long_ranks.SHARED_FROM + 77,), np.float32)
    values, indices = expected_best(x, Best(x.size))
    assert_same(ptokit.sort(x), (values, indices))
    for k in (60, sizes.most_k(x.dtype) + 1, x.size // 2):
        assert_same(ptokit.topk(x, k, largest=False), (values[:k], indices[:k]))
    for k in (1, x.size // 3, x.size):
        assert_same(ptokit.kthvalue(x, k), (values[k - 1], indices[k - 1]))


def test_keys_that_differ_only_below_the_bits_of_a_record():
    x = np.random.default_rng(0).integers(0, 50, (3, 900)) + np.array([-(2**62), 2**62] * 450)
    assert_same(ptokit.sort(x, descending=True), expected_best(x, Best(900, True)))


@pytest.mark.sampled
@pytest.mark.parametrize("backend", ["cpu", "sim"])
@pytest.mark.parametrize(("n", "k"), [(5, 5), (33, 20), (131, 9)])
def test_short_rows_whose_values_tie_with_the_padding(n, k, backend):
    rng = np.random.default_rng(n)
    x, lengths = rng.choice(np.float32([-np.inf, -np.inf, -0.0, 0]), (1, 35, n)), rng.integers(0, n + 1, (1, 35))
    assert check_route(short_rows.Tournament, DEVICES[backend], x, Best(k, True), lengths, cores=2)
    assert check_route(short_rows.Tournament, DEVICES[backend], np.asfortranarray(x), Best(k, True, False))


@pytest.mark.parametrize("backend", ["cpu", pytest.param("sim", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("n", "k", "ordered"), [(12, 12, True), (70, 3, False), (40, 9, True)])
def test_short_rows_whose_keys_differ_only_below_the_bits_of_a_record(n, k, ordered, backend):
    rng = np.random.default_rng(n)
    x = rng.choice([-(2**62), 5, 2**62], (1, 35, n)) + rng.integers(0, 6, (1, 35, n))
    for lengths in (None, rng.integers(0, n + 1, (1, 35))):
        assert check_route(short_rows.Tournament, DEVICES[backend], x, Best(k, True, ordered), lengths)


@pytest.mark.parametrize(
    "dtype",
    ["f8", *(pytest.param(name, marks=pytest.mark.slow) for name in ("f4", "f2", "u8", "i1", "bool", "m8[s]"))],
)
def test_many_short_rows_are_sorted_with_their_own_bits(dtype):
    rng = np.random.default_rng(np.dtype(dtype).num)
    for n, pattern in zip((1, 2, 3, 7, 8, 9, 20, 33, 50, 64), PATTERNS, strict=True):
        x = make_rows(rng, pattern, (150, n), dtype)
        values, indices = expected_best(x, Best(n))
        assert_same((ptokit.numpy.sort(x), indices), (values, indices))
        assert_same((ptokit.numpy.sort(x.T.copy(), 0).T, indices), (values, indices))
        if n <= 8:
            np.testing.assert_array_equal(ptokit.numpy.argsort(x), indices)


def misleading(rng, n, sampled, value):
    x = rng.standard_normal(n, np.float32)
    x[sampled] = value + np.arange(len(sampled))
    return x


@pytest.mark.parametrize("backend", ["cpu", "sim"])
@pytest.mark.parametrize("rank", [0, 10**6])
def test_top_k_when_the_sample_misses_or_is_useless(rank, backend):
    """A rank of 0 lets almost nothing past the first bound, and a huge one everything, on an ascending row."""
    n, k = 150_000, 200
    x = np.arange(n, dtype=np.float32)[None, None] // 3

    class Misled:
        fit = staticmethod(lambda problem: best.Threshold(1, threshold.sample_for(n, k)._replace(rank=rank)))

    assert check_route(Misled, DEVICES[backend], x[..., ::-1], Best(k, True))
    assert check_route(Misled, DEVICES[backend], x, Best(k, True))


@pytest.mark.sampled
@pytest.mark.parametrize("backend", ["cpu", "sim"])
@pytest.mark.parametrize("route", [ranks.Band, long_ranks.SplitBand])
def test_ranks_when_the_sample_misses(route, backend):
    """Every sampled element is made huge, so that only the radix rounds can find the rank."""
    n = 400_000
    size = route.fit(Problem(Ranks(), 1, 1, n, np.dtype(np.float32), 2)).sample
    sampled = np.empty(size, np.int32)
    CPU.launch(samples.sample_keys, 1, sampled, None, np.arange(n, dtype=np.int32), None, None)
    x = misleading(np.random.default_rng(0), n, sampled, 1000)[None, None]

    device = DEVICES[backend].record()
    assert n - size > sizes.BAND.capacity
    assert check_route(route, device, x, Ranks(), np.array([[[n // 2]]]), cores=2)
    assert (split_band.radix_round in [launch.kernel for launch in device.launches]) == (route is long_ranks.SplitBand)


@pytest.mark.parametrize("refines", [False, True])
@pytest.mark.parametrize("keys", ["dozens", "thousands", "every magnitude"])
def test_bands_in_which_interpolation_misses(keys, refines):
    """A small sample makes the band too wide for the chip, and its keys lie in clumps."""
    rng, n = np.random.default_rng(0), 1_000_000
    if keys == "every magnitude":
        x = rng.choice([-1, 1], n) * 2 ** rng.uniform(-100, 100, n)
    else:
        x = rng.integers(-20, 20, n) if keys == "dozens" else rng.integers(-2000, 2000, n) ** 3
    x, ranks_asked = x.astype(np.float32)[None, None], np.array([[[n // 2 - 1, n // 2, n // 3, n // 3 + 1]]])

    class Wide:
        fit = staticmethod(lambda problem: long_ranks.SplitBand(2, 3, 64, refines))

    assert check_route(Wide, CPU, x, Ranks(4), ranks_asked)
    assert check_route(ranks.Band, CPU, x[..., :30_000], Ranks(4), ranks_asked * 3 // 100)


def nested_clusters(rng, n, dtype):
    """Most keys lie in a cluster too tight for one split, and most of those in a tighter one still."""
    spreads = 2.0 ** rng.choice(np.linspace(2, np.iinfo(dtype).bits - 2, 4), n, p=[0.5, 0.3, 0.15, 0.05])
    return (rng.uniform(-1, 1, n) * spreads).astype(dtype)


@pytest.mark.sampled
@pytest.mark.parametrize(("backend", "n", "capacity"), [("cpu", 300_000, 1024), ("sim", 1500, 128)])
@pytest.mark.parametrize("share", [0.002, 0.5, 1])
def test_sorts_whose_parts_outgrow_the_chip_and_the_workspace(share, backend, n, capacity, monkeypatch):
    monkeypatch.setattr(long_sort, "for_sorts", lambda dtype: Tuning(capacity))
    monkeypatch.setattr(long_sort, "LEAST_WORKSPACE", 0)
    x = nested_clusters(np.random.default_rng(2), n, np.int64)[None, None]
    assert check_route(long_sort.RadixSort, DEVICES[backend], x, Best(int(share * n), True), cores=3)


@pytest.mark.parametrize("value", [-1e6, 1000])
@pytest.mark.parametrize("k", [5000, 200_000, 400_000])
def test_sorts_when_the_sample_misses(k, value):
    n = 400_000
    sampled = samples.sample_of(CPU, np.arange(n, dtype=np.int32), samples.sample_size(n), 1)
    x = misleading(np.random.default_rng(0), n, sampled, value)[None, None]
    assert check_route(long_sort.RadixSort, CPU, x, Best(k), cores=2)


def extra_bytes(call):
    call()
    tracemalloc.start()
    results = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - sum(result.nbytes for result in results)


@pytest.mark.sampled
@pytest.mark.parametrize("pattern", ["bits", "two", "ascending", "special"])
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_long_rows_need_at_most_a_quarter_of_their_size(dtype, pattern, threads):
    threads(8)
    row = make_rows(np.random.default_rng(1), pattern, (1 << 20,), dtype)
    x = np.repeat(row, 8)
    for call in (lambda: ptokit.kthvalue(x, x.size // 2), lambda: ptokit.topk(x, 1000)):
        assert extra_bytes(call) <= x.nbytes / 4
    x = np.repeat(row, 32 // row.itemsize)  # A large k has a least workspace, which only so long a row outgrows.
    for k in (x.size // 100, x.size // 10, x.size // 2 + 1000):
        assert extra_bytes(functools.partial(ptokit.topk, x, k)) <= x.nbytes / 4, k


@pytest.mark.slow
@pytest.mark.parametrize(("count", "ties", "share"), [(9, False, 9 / 6), (99, False, 1 / 4), (99, True, 5 / 4)])
def test_several_quantiles_need_the_memory_that_the_manual_says(count, ties, share, threads):
    threads(8)
    x, q = np.random.default_rng(1).standard_normal(1 << 22, np.float32), np.linspace(0.01, 0.99, count)
    x = np.maximum(x, 0) if ties else x
    assert extra_bytes(lambda: [ptokit.quantile(x, q)]) <= share * x.nbytes


def test_rows_side_by_side_need_at_most_a_quarter_of_their_size():
    x = np.random.default_rng(1).integers(0, 100, (200_000, 160), np.int8)
    assert extra_bytes(lambda: ptokit.topk(x, 50_000, axis=0)) <= x.nbytes / 4


@pytest.mark.parametrize(
    ("goal", "rows", "n", "side_by_side", "route"),
    [
        (Best(1000), 100, 1024, False, tile_sort.TileSort),
        (Best(50), 8, 128_000, False, best.Threshold),
        (Best(1), 8, 128_000, False, best.Extreme),
        (Best(50), 1, 2**33, False, best.SegmentThreshold),
        (Best(10**5), 1, 10**7, False, long_sort.RadixSort),
        (Best(10**5, ordered=False), 1, 10**7, False, sides.Extract),
        (Best(10**7), 1, 10**7, False, long_sort.RadixSort),
        (Ranks(), 10**6, 11, True, short_rows.Network),
        (Best(8), 4096, 256, False, short_rows.Tournament),
        (Ranks(), 1000, 4096, False, ranks.Band),
        (Ranks(), 1000, 4096, True, panels.Panels),
        (Ranks(10), 1, 2**33, False, long_ranks.SplitBand),
        (Ranks(7000), 1, 20_000, False, many_ranks.SortThenPick),
    ],
)
def test_the_planner_picks_the_fitting_route(goal, rows, n, side_by_side, route):
    choice = planner.choose(Problem(goal, 1, rows, n, np.dtype(np.float32), 2, None, side_by_side))
    assert type(choice.plan) is route and choice.reason
