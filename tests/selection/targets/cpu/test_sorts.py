"""The ways that a sort takes for one kind of row, and how its work is shared."""

import numpy as np
import pytest
from support.selection import PATTERNS, assert_same, bits, check_route, expected_best, expected_ranks, make_rows

from ptokit.backends.device import CPU, Checked
from ptokit.selection import planner
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu import distribution, few_values, many_ranks, nearly_sorted, partitions, presorted
from ptokit.selection.targets.cpu.long_sort import RadixSort
from ptokit.selection.targets.cpu.sliced_sort import SlicedSort, sort_slices
from ptokit.selection.targets.cpu.tile_sort import TileSort

SIM = Checked("sim", step_limit=1 << 62)
DISORDERS = ["few strays", "many strays", "jitter", "appended", "interleaved", "few values", "rounded", "heavy tails"]


def make_row(rng, pattern, n, dtype):
    if pattern in PATTERNS:
        return make_rows(rng, pattern, (n,), dtype)
    x, others = np.repeat(make_rows(rng, "ascending", (n // 2 + 1,), dtype), 2)[:n], make_rows(rng, "bits", (n,), dtype)
    if "strays" in pattern:
        places = rng.integers(0, n, n // (1500 if "few" in pattern else 100) + 2)
        x[places] = x[rng.permutation(places)]
    elif pattern == "jitter":
        x = x[np.argsort(np.arange(n) + rng.uniform(0, 20, n))]
    elif pattern == "appended":
        x[-n // 50 :] = others[-n // 50 :]
    elif pattern == "interleaved":
        x = np.concatenate([x[::2], x[1::2]])
    elif pattern == "few values":
        x = rng.choice(make_rows(rng, "normal", (7,), dtype), n)
    elif pattern == "rounded":
        x = rng.choice(others[:300], n)
    else:
        x = (bits(others) >> rng.integers(0, 8 * x.itemsize, n).astype(bits(x).dtype)).view(x.dtype)
    return x


def check_sort(route, x, goal, device=CPU, cores=3):
    """The launches of a route that is held to a stable sort."""
    rows, recording = x[None, None], device.record()
    values = np.zeros(rows.shape if goal.with_values else (0, 0, 0), x.dtype)
    indices = np.full(rows.shape, -7) if goal.with_indices else NO_INDICES
    plan = route.fit(Problem(goal, *rows.shape, x.dtype, cores))
    plan.run(recording, Job(goal, values, indices, rows, WHOLE_ROWS))
    wanted = expected_best(rows, goal)
    assert_same((values if goal.with_values else wanted[0], indices if goal.with_indices else wanted[1]), wanted, plan)
    return recording.launches


@pytest.mark.slow
@pytest.mark.parametrize(("route", "n"), [(TileSort, 5000), (SlicedSort, 30_000), (RadixSort, 70_000)])
@pytest.mark.parametrize(("dtype", "descending"), [("f8", False), ("f2", True), ("u1", False)])
def test_each_output_alone(route, n, dtype, descending):
    rng = np.random.default_rng(n)
    for pattern in (*PATTERNS, *DISORDERS):
        x = make_row(rng, pattern, n, dtype)
        for with_indices in (False, True):
            check_sort(route, x[:: rng.choice([1, -1])], Best(n, descending, True, not with_indices, with_indices))


@pytest.mark.parametrize("pattern", DISORDERS)
def test_rows_with_some_order(pattern):
    x = make_row(np.random.default_rng(1), pattern, 40_000, np.int64)
    for route, row in ((TileSort, x[:6000]), (TileSort, x), (SlicedSort, x), (RadixSort, x), (RadixSort, x[::-1])):
        check_sort(route, row, Best(row.size, True))


@pytest.mark.parametrize(
    ("pattern", "last"),
    [
        ("descending", presorted.copy_row),
        ("many strays", nearly_sorted.merge_blocks),
        ("few values", few_values.list_positions),
        ("bits", distribution.sort_parts),
    ],
)
def test_a_long_rows_pattern_is_noticed(pattern, last):
    x = make_row(np.random.default_rng(2), pattern, 100_000, np.int64)
    assert check_sort(RadixSort, x, Best(x.size, True))[-1].kernel is last


@pytest.mark.slow
@pytest.mark.parametrize("route", [TileSort, SlicedSort, RadixSort])
@pytest.mark.parametrize("pattern", ["special", "few strays", "few values"])
def test_in_the_simulator(route, pattern):
    x = make_row(np.random.default_rng(3), pattern, 4500 if route is RadixSort else 1100, np.float32)
    check_sort(route, x, Best(x.size, with_indices=False), SIM)


@pytest.mark.slow
def test_a_common_key_that_outgrows_its_slice():
    x = np.random.default_rng(4).standard_normal(190_000)
    x[x > -0.7] = 1.0
    launches = check_sort(SlicedSort, x, Best(x.size, with_values=False))
    assert launches[0].kernel is sort_slices and distribution.distribute in [launch.kernel for launch in launches]


def shares_of(launch):
    """How many elements each of a launch's cores took, from what the kernels counted and were given."""
    if launch.kernel is distribution.count_bins:
        return launch.arguments[0].sum(1)
    if launch.kernel is distribution.distribute:
        (starts,) = [a for a in launch.arguments if isinstance(a, np.ndarray) and a.shape[:1] == (launch.cores + 1,)]
        return np.diff(starts, axis=0).sum(1)
    if launch.kernel is distribution.sort_parts:
        sizes = np.diff(launch.arguments[3])[:, 0]
        return np.array([sizes[core :: launch.cores].sum() for core in range(launch.cores)])
    return np.diff(launch.arguments[3][0])[:, 0] if launch.kernel is sort_slices else None


@pytest.mark.parametrize(("n", "steps"), [(400_000, 1), (1 << 22, 3)])
@pytest.mark.parametrize("data", ["normal", "lognormal"])
def test_one_sort_is_shared_evenly_among_64_threads(n, steps, data):
    x = getattr(np.random.default_rng(5), data)(size=(1, 1, n)).astype(np.float32)
    goal, recording, values, indices = Best(n, True), CPU.record(), np.empty_like(x), np.empty(x.shape, np.int64)
    planner.choose(Problem(goal, *x.shape, x.dtype, 64)).plan.run(recording, Job(goal, values, indices, x, WHOLE_ROWS))
    assert (np.diff(values) <= 0).all() and (x[0, 0, indices] == values).all()
    shares = [found for launch in recording.launches if (found := shares_of(launch)) is not None]
    assert len(shares) == steps
    for tasks in shares:
        threads = np.zeros(64)
        for task in tasks:  # The thread that is free first takes the next.
            threads[threads.argmin()] += task
        assert threads.sum() == n and threads.max() <= 1.3 * n / 64


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "dtype"), [*((many_ranks.CountThenPick, t) for t in ("u1", "i8", "f4")), (many_ranks.SortThenPick, "f8")]
)
def test_many_ranks_of_a_long_row(route, dtype):
    rng, n = np.random.default_rng(6), 90_000
    for pattern in (*PATTERNS, "heavy tails"):
        x, ranks = (
            make_row(rng, pattern, n, dtype)[None, None],
            np.append(rng.integers(0, n, 60), [0, n - 1])[None, None],
        )
        values = np.empty(ranks.shape, x.dtype)
        goal = Ranks(ranks.size, with_indices=False)
        route.fit(Problem(goal, *x.shape, x.dtype, 3)).run(CPU, Job(goal, values, NO_INDICES, x, ranks))
        np.testing.assert_array_equal(values, expected_ranks(x, ranks)[0])


@pytest.mark.parametrize("greatest", [np.inf, np.finfo(np.float64).max])
def test_thinning_doubles_of_every_magnitude(greatest):
    x, ranks = np.random.default_rng(7).standard_normal((1, 1, 5000)) * 1e300, np.arange(0, 5000, 555)[None, None]
    x[..., 0], x[..., 1:600] = 5e-324, greatest
    assert check_route(many_ranks.SortThenPick, CPU, x, Ranks(ranks.size, with_indices=False), ranks)


@pytest.mark.slow
@pytest.mark.parametrize("n", [300_000, partitions.SHARED_FROM + 5])
@pytest.mark.parametrize("pattern", ["bits", "two", "ascending", "special"])
def test_long_partitions(n, pattern):
    x = make_rows(np.random.default_rng(7), pattern, (1, 1, n), np.float32)
    ordered = np.sort(x[0, 0])
    for ranks in ([0], [n // 3, n // 3 + 1], [5, n // 2, n - 1]):
        values, indices, unwanted = np.empty_like(x), np.empty(x.shape, np.int64), np.empty((0, 0, 0), x.dtype)
        partitions.partition(CPU, values, NO_INDICES, x, ranks, 3)
        partitions.partition(CPU, unwanted, indices, x, ranks, 3)
        assert (np.bincount(indices.ravel()) == 1).all() and (bits(values) == bits(x[0, 0, indices])).all()
        for rank in ranks:
            np.testing.assert_array_equal(
                np.append(np.sort(values[0, 0, :rank]), values[0, 0, rank]), ordered[: rank + 1]
            )
