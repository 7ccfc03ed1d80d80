"""Every GPU route against a stable sort. They are tile kernels, so the CPU runs them too, and far faster."""

import numpy as np
import pytest
from support.selection import DTYPES, PATTERNS, check_route, make_rows

from ptokit.backends.device import CPU, Checked
from ptokit.ops import workloads
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Ranks
from ptokit.selection.targets.cuda.planner import ROUTES
from ptokit.selection.targets.cuda.selecting import BlockSelect, SplitSelect, WarpSelect
from ptokit.selection.targets.cuda.sorting import BlockSort, GridSort, WarpSort

slow = pytest.mark.slow
each_route = pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.__name__)
SMALL = {GridSort: GridSort(64), BlockSelect: BlockSelect(256), SplitSelect: SplitSelect(512, 256)}


class Shrunk:
    """A route with small tiles, so that short rows take many chunks, segments and merges."""

    def __init__(self, route):
        self.route = route

    def fit(self, problem):
        plan = self.route.fit(problem)
        return plan if plan is None else SMALL.get(self.route, plan)


def goals(rng, x, every=True):
    """Pairs of a goal and what is given with it. The first two use all of a route's kernels."""
    n = x.shape[-1]
    k, middle = int(rng.integers(1, n + 1)), np.array((n - 1) // 2, ndmin=3)
    lengths = rng.permutation(np.resize([n, 0, k // 2, (n + k) // 2], x.size // n)).reshape(x.shape[:2])
    yield Best(k, True), lengths
    yield Ranks(nans=Nans.MEDIAN_OF_REST), middle
    yield from [(Best(n, True), None), (Best(1, True), None), (Best(k, True, ordered=False), lengths)]
    if every:
        yield from [(Best(k), lengths), (Ranks(), np.array(k - 1, ndmin=3)), (Ranks(nans=Nans.PROPAGATE), middle)]


def sweep(route, device, dtype, lengths, patterns, rows=(2, 2), every=True, most=None):
    rng, accepted = np.random.default_rng(0), 0
    for n in lengths:
        for pattern in patterns:
            x = make_rows(rng, pattern, (*rows, n), dtype)
            for goal, given in list(goals(rng, x, every))[:most]:
                accepted += check_route(route, device, x, goal, given, cores=4, target="cuda")
    assert accepted


@each_route
def test_float32_on_the_cpu(route):
    sweep(route, CPU, np.float32, (1, 2, 255, 256, 257, 4096, 4097, 17000), PATTERNS, every=False)


def test_padding_stays_last_through_every_pass_over_wide_keys():
    sweep(GridSort, CPU, np.float64, (1500,), ("bits", "special"), most=1)


@slow
@each_route
@pytest.mark.parametrize("dtype", [np.int8, np.bool_, np.uint16, "bfloat16", np.uint64, np.float64], ids=str)
def test_other_types_on_the_cpu(route, dtype):
    sweep(route, CPU, dtype, (1, 256, 1025, 17000), PATTERNS, every=dtype is np.float64)


@slow
@each_route
def test_in_the_simulator_which_finds_races_between_cores(route):
    sweep(Shrunk(route), Checked("sim"), np.float32, (200, 1100), ("special",))


@each_route
def test_generated_code(gpu, route):
    n = 100 if route is WarpSort else 700 if route is SplitSelect else 300
    sweep(Shrunk(route), Checked("cuda"), np.float32, (n,), ("special",), rows=(1, 4), most=2)


@slow
@pytest.mark.parametrize(
    ("route", "dtype", "n"),
    [
        (WarpSort, np.float64, 256),
        (BlockSort, np.uint16, 1500),
        (GridSort, np.int64, 2100),
        (WarpSelect, np.int8, 600),
        (BlockSelect, "bfloat16", 4200),
        (SplitSelect, np.float32, 17000),
    ],
)
def test_generated_code_with_full_sized_tiles(gpu, route, dtype, n):
    x = make_rows(np.random.default_rng(0), "ties", (1, 1, n), dtype)
    assert check_route(route, Checked("cuda"), x, Best(n // 100, True), None, cores=4, target="cuda")
    check_route(route, Checked("cuda"), x, Ranks(), np.array(n // 3, ndmin=3), cores=4, target="cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("gpu", ["real"], indirect=True)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_route_type_and_pattern_on_a_real_gpu(gpu, dtype):
    for route in ROUTES:
        sweep(route, Checked("cuda"), dtype, (256, 1000, 70001), PATTERNS[:4], every=False)


@pytest.mark.parametrize(
    ("operator", "shape", "k", "route"),
    [
        ("topk", "4096x256", 8, WarpSort),
        ("median", "5000x700", None, WarpSelect),
        ("topk", "4800x1024", 1000, BlockSort),
        ("kthvalue", "1024x4096", 2048, BlockSelect),
        ("topk", "8x128256", 50, SplitSelect),
        ("sort", "2x100000", None, GridSort),
    ],
)
def test_the_planner_gives_each_route_some_shape(operator, shape, k, route):
    assert type(workloads.describe(operator, shape, k=k, target="cuda").choice().plan) is route


@pytest.mark.parametrize(("operator", "shape"), [("quantile", "100"), ("median", str(1 << 32))])
def test_the_planner_refuses_what_has_no_route(operator, shape):
    with pytest.raises(ValueError, match="a GPU runs topk"):
        workloads.describe(operator, shape, target="cuda").choice()
