"""False alarms are faults too, and so are needless events."""

import itertools
import re
import runpy

import numpy as np
import pytest
from support import ROOT
from support.mutation import mutate
from support.random_kernels import FORMS, random_kernel
from support.selection import check_route, make_rows

from ptokit import ir
from ptokit.backends.device import Checked
from ptokit.kernels import hash_table, indexer
from ptokit.lang import Kernel
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Ranks
from ptokit.selection.targets.ascend import planner as ascend
from ptokit.selection.targets.cpu import nans
from ptokit.selection.targets.cpu.partitions import partition
from ptokit.selection.targets.cpu.planner import ROUTES


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a5", "a2a3"])
def test_random_kernels_run_clean_on_the_chips(target):
    forms = [form for form in FORMS if all(operand.locations != (ir.TileType.Acc,) for operand in form.operands[1:])]
    forms = [form for form in forms if form.name != "MGATHER_CAS"]  # A chip runs it on one core only.
    for seed in range(20):  # A chip takes few of the scales with which values may leave Acc.
        case = random_kernel(seed, target, forms)
        assert not case.differences(case.run("sim"), case.run("sim", checks=False, double_buffer=False)), case.source


@pytest.fixture
def launches(monkeypatch):
    """The cores and arguments of every run of every program that the test starts."""
    found, run = {}, Kernel.run

    def recording(kernel, *args, backend, target=None, cores=1, **constants):
        program, values = kernel.bind(*args, target=target, **constants)
        found.setdefault(program, []).append((cores, [v.copy() if isinstance(v, np.ndarray) else v for v in values]))
        run(kernel, *args, backend=backend, target=target, cores=cores, **constants)

    monkeypatch.setattr(Kernel, "run", recording)
    return found


def unmissed_events(launches, every=1):
    """How many events were deleted, and the lines of those that no run missed."""
    deleted, lines = 0, []
    for program, runs in launches.items():
        count, needless = mutate(program, runs, every)
        deleted += count
        lines += [f"{event[0]}\n{event[0].location.describe()}" for event in needless]
    return deleted, lines


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))[name]


@pytest.mark.parametrize("target", ["a5", "a2a3"])
def test_the_examples_need_each_event(launches, target):
    gemm, softmax = example("gemm"), example("softmax")
    softmax(np.ones((4, 100), np.float32), cores=1, backend="sim", target=target)
    for shape, depth in (((1, 260), 1), ((1, 260), 260), ((260, 1), 65)):
        gemm(np.ones((shape[0], depth), np.int8), np.ones((depth, shape[1]), np.int8), backend="sim", target=target)
    deleted, lines = unmissed_events(launches)
    assert deleted > 10 and not lines, "\n".join(lines)


@pytest.mark.slow
def test_the_hash_table_and_the_indexer_need_each_event(launches):
    launch, random = {"backend": "sim", "target": "a5"}, np.random.default_rng(0)
    keys = random.integers(0, 1 << 60, 5000)
    table = hash_table.build(keys[:5], np.arange(5), 8, **launch)
    hash_table.hashes(keys, **launch)
    hash_table.lookup(table, keys, **launch)
    for tokens in (0, 3):
        shapes = (tokens, 16, 32), (600, 32), (tokens, 16), (tokens, 16), 600
        arrays = (np.ones(shape, "i1" if at < 2 else "f4") for at, shape in enumerate(shapes))
        indexer.score_kernel.run(*indexer.arguments(*arrays), **launch)
    deleted, lines = unmissed_events(launches)
    assert deleted > 15 and not lines, "\n".join(lines)


@pytest.mark.slow
def test_the_operators_need_most_of_their_events(launches):
    """The rest guard paths that these rows do not take, or stores at offsets that come from the data."""
    random, device = np.random.default_rng(0), Checked("sim")
    for pattern, shape in (("bits", (2, 2, 20)), ("ties", (1, 2, 300)), ("bits", (1, 1, 8300))):
        x = make_rows(random, pattern, shape, np.float32)
        jobs = [(Best(5), None), (Ranks(2, Nans.ORDERED), np.array([[[3, shape[2] // 2]]]))]
        jobs += [(Best(5), np.array([[0, 0], [7, 7]]))] * (shape[0] == 2)
        for route, (goal, given) in itertools.product(ROUTES, jobs):
            check_route(route, device, x, goal, given, cores=2)
        for view in (x, x.transpose(0, 2, 1)[:, :600]):
            nans.count_nans(device, view, 2)
        partition(device, np.empty_like(x), np.empty(x.shape, np.int64), x, [9], 2)
    deleted, lines = unmissed_events(launches)
    assert deleted > 150 and len(lines) < deleted // 5, "\n".join(lines)


def run_on_a_chip(route, target, dtype):
    """Rows that fill several rounds of a core's loops, and that take the guarded paths as well as the usual one."""
    random, device, name = np.random.default_rng(0), Checked("sim", target=target), route.__name__
    width, cores = getattr(route, "width", None), 2 if "Split" in name else 1

    def run(pattern, shape, k, cores=cores):
        x = make_rows(random, pattern, shape, dtype)
        check_route(route, device, x, Best(min(k, shape[2]), descending=True), None, cores, target)

    if width:
        for pattern, k in (("normal", 1000), ("normal", 5), ("ties", 5), ("bits", 1000)):
            run(pattern, (1, 700, 64) if "Argmax" in name else (1, 13000 // width, width - 2), k)
        return
    if "Threshold" not in name:  # They need a k-th best.
        run("normal", (1, 2, 20), 0)
    for pattern, k in (("normal", 300), ("ties", 5), ("bits", 300), ("constant", 5)):
        run(pattern, (1, 2, 300), k)
    run("normal", (1, 1, 20), 5, cores=33)  # Most cores get no elements, and a team's board fills three tiles.
    for pattern, k in (("normal", 1000), ("ties", 5), ("clustered", 4000)):
        run(pattern, (1, 2, 8300 * cores), k)
    if name == "BlockMerge":  # Two cores share a merge.
        run("ties", (1, 1, 12000), 9000, cores=2)
    for pattern in ("normal", "ties", "clustered", "bits") if name == "DirectRadix" else ():  # Three chunks.
        run(pattern, (1, 2, 33000), 1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "target", "dtype", "every"),
    [
        *((route, "a5", "float32", 1) for route in ascend.ROUTES),
        *((route, "a2a3", "int16", 3) for route in ascend.ROUTES if not re.match("Direct|Split", route.__name__)),
    ],
    ids=lambda part: getattr(part, "__name__", None),
)
def test_the_ascend_routes_need_their_events(launches, route, target, dtype, every):
    """Sorts of short rows need every one. The others have a few for paths that only the data rules out, such as a first
    histogram of the lowest byte after a packing. a2a3 has a barrier for most instructions, so it is sampled."""
    is_straight = hasattr(route, "width") or route.__name__ == "MergeSort"
    run_on_a_chip(route, target, dtype)
    deleted, lines = unmissed_events(launches, every)
    assert deleted > 3 and len(lines) <= (0 if is_straight else -(-deleted // 6)), "\n".join(lines)
