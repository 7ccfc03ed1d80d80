"""Every GPU route against a stable sort. They are tile kernels, so the CPU runs them too, and far faster."""

import numpy as np
import pytest
from support.emulator import host
from support.emulator.routes import OnGpu
from support.selection import DTYPES, PATTERNS, check_route, make_rows

import ptokit.lang as pto
from ptokit.backends.device import CPU, Checked
from ptokit.ops import workloads
from ptokit.selection.contract import Nans
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.rows import Row
from ptokit.selection.targets.cuda import reading
from ptokit.selection.targets.cuda.planner import ROUTES
from ptokit.selection.targets.cuda.selecting import Band, BlockSelect, Knockout, SplitSelect, Threshold
from ptokit.selection.targets.cuda.sizes import LONG_ROWS
from ptokit.selection.targets.cuda.sorting import BlockSort, GridSort

slow = pytest.mark.slow
each_route = pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.__name__)
TINY = LONG_ROWS._replace(capacity=128, chunk=512, digit_bits=9)
SMALL = {
    GridSort: GridSort(64),
    Threshold: Threshold(1024, TINY),
    Band: Band(TINY),
    SplitSelect: SplitSelect(1024, TINY),
}
GPU = "gpu"  # As a device: the real one or the emulator, as the test's fixture has it.
SAMPLING = (Threshold, Band, SplitSelect)


class Shrunk:
    """A route with small tiles, so that short rows take many chunks, segments and merges, and overflow the pool."""

    def __init__(self, route):
        self.route = route

    def fit(self, problem):
        plan = self.route.fit(problem)
        return plan if plan is None else SMALL.get(self.route, plan)


def check(route, device, x, goal, given, cores=1):
    return check_route(OnGpu(route) if device == GPU else route, device, x, goal, given, cores, "cuda")


def goals(rng, x, most_k, every=True):
    """Pairs of a goal and what is given with it. The first two use all of a route's kernels."""
    n = x.shape[-1]
    k, middle = int(rng.integers(1, min(n, most_k) + 1)), np.array((n - 1) // 2, ndmin=3)
    lengths = rng.permutation(np.resize([n, 0, k // 2, (n + k) // 2], x.size // n)).reshape(x.shape[:2])
    ranks = np.minimum(rng.integers(0, n, (*x.shape[:2], 2)).repeat(2, -1) + np.arange(4) % 2, n - 1)
    yield Best(k, True), lengths
    yield Ranks(nans=Nans.MEDIAN_OF_REST), middle
    yield from [(Best(min(n, most_k), True), None), (Best(1, True), None), (Best(k, True, ordered=False), lengths)]
    if every:
        yield from [(Best(k), lengths), (Ranks(), np.array(k - 1, ndmin=3)), (Ranks(nans=Nans.PROPAGATE), middle)]
        yield from [(Ranks(4, with_indices=False), ranks), (Ranks(4, Nans.PROPAGATE), ranks[:1, :1])]


def sweep(route, device, dtype, lengths, patterns, rows=(2, 2), every=True, most=None):
    rng, accepted, shrunk = np.random.default_rng(0), 0, isinstance(route, Shrunk)
    most_k = {Knockout: 16, Threshold: 96 if shrunk else 3072}.get(route.route if shrunk else route, 1 << 30)
    for n in lengths:
        for pattern in patterns:
            x = make_rows(rng, pattern, (*rows, n), dtype)
            for goal, given in list(goals(rng, x, most_k, every))[:most]:
                accepted += check(route, device, x, goal, given, cores=16)
    assert accepted


@pytest.mark.sampled
@each_route
def test_float32_on_the_cpu(route):
    sweep(route, CPU, np.float32, (1, 2, 256, 4096, 4097, 50001), PATTERNS, every=False)


def test_padding_stays_last_through_every_pass_over_wide_keys():
    sweep(GridSort, CPU, np.float64, (1500,), ("bits", "special"), most=1)


@slow
@each_route
@pytest.mark.parametrize("dtype", [np.int8, np.bool_, np.uint16, "bfloat16", np.uint64, np.float64, "M8[ns]"], ids=str)
def test_other_types_on_the_cpu(route, dtype):
    sweep(route, CPU, dtype, (1, 257, 50001), PATTERNS, every=dtype is np.float64)


@slow
@each_route
def test_in_the_simulator_which_finds_races_between_cores(route):
    sweep(Shrunk(route), Checked("sim"), np.float32, (200, 2100), ("special",))


def slow_except(quick, routes):
    return pytest.mark.parametrize(
        "route", [pytest.param(route, marks=[slow] * (route not in quick), id=route.__name__) for route in routes]
    )


@pytest.mark.sampled
@slow_except((Knockout, BlockSort, BlockSelect), ROUTES)
def test_generated_code(gpu, route):
    n = 1301 if route in SAMPLING else 150
    sweep(Shrunk(route), GPU, np.float32, (n,), ("special",), rows=(1, 4), most=2)


def sampled_places(n, capacity):
    """Where a row is sampled, found by sampling a row of positions."""
    places = np.empty(reading.sample_size(n, capacity), np.int32)
    copy_sample.run(places, np.arange(n, dtype=np.int32), capacity, backend="cpu")
    return places


@pto.kernel
def copy_sample(sample: pto.Tensor, x: pto.Tensor, capacity: pto.Const[int]):
    pto.store(sample, reading.sample_of(LONG_ROWS.order(x.dtype), Row(x), sample.shape[0], capacity))


def misleading_rows(n, span):
    """Rows whose sample has only their greatest values, or only their least; and one with too many ties for a pool.

    In descending order the first makes every bound too tight and the second too loose. A band misses in both.
    """
    x = np.random.default_rng(0).standard_normal((1, 3, n), np.float32)
    for start in range(0, n, span):
        places = start + sampled_places(min(span, n - start), TINY.capacity)
        x[0, 0, places] += 100
        x[0, 1, places] -= 100
    x[0, 2] = np.sign(x[0, 2])
    return x


@slow_except((Threshold, Band), SAMPLING)
def test_the_sample_misses_and_the_candidates_overflow(gpu, route):
    n = 2001
    x = misleading_rows(n, SMALL[route].span if route is Threshold else n)
    calls = (Best(90, True), None), (Ranks(nans=Nans.MEDIAN_OF_REST), np.array(n // 2, ndmin=3))
    assert sum(check(Shrunk(route), GPU, x, *call) for call in calls)


@slow
@pytest.mark.parametrize(
    ("route", "dtype", "n"),
    [
        (Knockout, np.float64, 1001),
        (BlockSort, np.uint16, 1500),
        (GridSort, np.int64, 2100),
        (BlockSelect, np.int8, 3000),
        (Threshold, np.float16, 40001),
        (Band, "bfloat16", 20001),
        (SplitSelect, np.int8, 17001),
    ],
)
def test_generated_code_with_full_sized_tiles(gpu, route, dtype, n):
    if gpu:  # The host does not mind a wide load at an odd address, but a GPU does.
        gpu.sanitizer = f"{host.THREAD},alignment"
    x = make_rows(np.random.default_rng(0), "normal", (1, 2, n), dtype)[:, 1:]
    calls = (Best(n // 100, True), None), (Ranks(2), np.array([[[n // 3, n // 3 + 1]]]))
    assert sum(check(route, GPU, x, *call, cores=2) for call in calls)


@slow
def test_positions_and_counts_past_2_to_the_31():
    n = (1 << 31) + 1000
    x = np.zeros((1, 1, n), np.int8)  # Untouched pages take no memory.
    x[0, 0, [5, n - 7, n - 500]] = 3, 9, -1
    for route, goal, given, expected in [
        (Threshold, Best(3, True), WHOLE_ROWS, [n - 7, 5, 0]),
        (SplitSelect, Ranks(), np.array(n - 3, ndmin=3), [n - 1]),
    ]:
        values, indices = (np.empty((1, 1, len(expected)), dtype) for dtype in (np.int8, np.int64))
        route.fit(Problem(goal, 1, 1, n, x.dtype, 1, "cuda")).run(CPU, Job(goal, values, indices, x, given))
        assert indices.ravel().tolist() == expected and (values == x[0, 0, expected]).all()


@pytest.mark.gpu
@pytest.mark.parametrize("gpu", ["real"], indirect=True)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_route_type_and_pattern_on_a_real_gpu(gpu, dtype):
    for route in ROUTES:
        sweep(route, GPU, dtype, (256, 1000, 70001), PATTERNS[:4], every=False)


@pytest.mark.parametrize(
    ("operator", "shape", "k", "route"),
    [
        ("topk", "4096x256", 8, Knockout),
        ("median", "5000x700", None, BlockSelect),
        ("topk", "4800x1024", 1000, BlockSort),
        ("kthvalue", "1024x40960", 2048, Band),
        ("topk", "8x128256", 50, Threshold),
        ("topk", "8x128256", 5000, SplitSelect),
        ("quantile", "10000000", 5, SplitSelect),
        ("quantile", "100000", 99, GridSort),
        ("sort", "2x100000", None, GridSort),
    ],
)
def test_the_planner_gives_each_route_some_shape(operator, shape, k, route):
    assert type(workloads.describe(operator, shape, k=k, target="cuda").choice().plan) is route


def test_the_planner_refuses_a_row_that_is_too_long_to_count():
    with pytest.raises(ValueError, match=r"shorter than 2\*\*32"):
        workloads.describe("median", str(1 << 32), target="cuda").choice()
