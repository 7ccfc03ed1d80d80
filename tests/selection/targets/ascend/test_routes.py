"""Every Ascend route, forced, gives what a stable sort gives, within each chip's limits."""

import itertools
import zlib

import numpy as np
import pytest
from support.selection import DTYPES, PATTERNS, check_route, make_rows, special_values

from ptokit.backends.device import Checked
from ptokit.isa.targets import TARGETS
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Problem, Ranks
from ptokit.selection.targets.ascend import direct, picks, selecting, sorting
from ptokit.selection.targets.ascend.launch import spec_for
from ptokit.selection.targets.ascend.planner import ROUTES

F32 = np.dtype(np.float32)
SORTS_ANY_TYPE = (sorting.MergeSort, sorting.BlockMerge)
both_targets = pytest.mark.parametrize("target", TARGETS)
every_route = pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.__name__)
every_route_on_its_targets = pytest.mark.parametrize(
    ("route", "target"),
    [pair for pair in itertools.product(ROUTES, TARGETS) if pair != (selecting.DirectRadix, "a2a3")],
    ids=lambda part: getattr(part, "__name__", part),
)


def seeded(*parts):
    return np.random.default_rng(zlib.crc32(repr(parts).encode()))


def types_of(route, target):
    return [dtype for dtype in DTYPES if route.fit(Problem(Best(1), 1, 1, 1, dtype, 2, target))]


def shape_for(rng, route, dtype, longest):
    """Its longest row, or any; and rows enough for a ragged last tile or a last round with idle cores."""
    if issubclass(route, sorting.Rows32):
        rows, top = (2, int(rng.integers(1, max(6000 // route.width, 20)))), route.width
    else:
        rows, top = (
            (1, int(rng.integers(1, 4))),
            4096 // -(-dtype.itemsize // 4) if route is sorting.MergeSort else 9000,
        )
    return *(rows if longest or rng.random() < 0.7 else rows[::-1]), top if longest else int(top ** rng.random() ** 0.5)


def hold_to_a_stable_sort(rng, route, target, dtype, ranks, backend, patterns, **options):
    """One compiled kernel, on a new shape, k and number of cores for each pattern."""
    first, second, ragged = (rng.random(3) < (0.5, 0.7, 0.4)).tolist()
    nans, device = rng.choice(list(Nans)), Checked(backend, target=target, **options)
    for turn, pattern in enumerate(patterns):
        shape = shape_for(rng, route, dtype, longest=turn == 0)
        x, n = make_rows(rng, pattern, shape, dtype), shape[2]
        if ranks:
            goal = Ranks(2, nans, second)
            given = rng.choice([0, n - 1, *rng.integers(0, n, 4)], (*shape[:2], 2) if first else (1, 1, 2))
        else:
            most = n if issubclass(route, (*SORTS_ANY_TYPE, sorting.Rows32)) else min(n, 1024)
            if route is sorting.RepeatedArgmax:
                most, second = min(n, picks.MOST), True
            goal = Best(int(rng.choice([1, most, *rng.integers(1, most + 1, 3)])), first, second)
            given = rng.choice([0, n, *rng.integers(0, n + 1, 4)], shape[:2]) if ragged else None
        assert check_route(route, device, x, goal, given, int(rng.integers(1, 6)), target)


def goals_of(route):
    return (False, True) if route.fit(Problem(Ranks(), 1, 1, 1, F32, 2, "a5")) else (False,)


@pytest.mark.sampled
@every_route_on_its_targets
def test_each_route_runs_clean_in_the_simulator(route, target):
    """A route's two targets get one goal each here, and both where it is run as exported."""
    rng, turn = seeded(route.__name__, target), ROUTES.index(route)
    ranks = goals_of(route)[-((turn + (target == "a5")) % 2)]
    dtypes = types_of(route, target)
    dtype = dtypes[rng.integers(len(dtypes))] if rng.random() < 0.5 else F32
    hold_to_a_stable_sort(rng, route, target, dtype, ranks, "sim", ["special", "bits", "ties"])


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_type_keeps_its_order_and_its_bits(dtype):
    for target, ranks in zip(TARGETS, seeded(dtype).permutation([False, True]), strict=True):
        rng = seeded(dtype, target)
        hold_to_a_stable_sort(rng, sorting.MergeSort, target, dtype, ranks, "sim", ["special", "bits", "clustered"])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("route", "target"),
    [(sorting.Axis32, "a2a3"), (sorting.BlockMerge, "a2a3"), (selecting.SplitResidentRadix, "a5")],
)
def test_routes_run_natively(route, target):
    hold_to_a_stable_sort(seeded(route.__name__), route, target, F32, False, "cpu", PATTERNS * 2)


@pytest.mark.slow
@every_route
def test_each_route_natively_on_every_pattern(route):
    for target, ranks in zip(TARGETS, itertools.cycle(goals_of(route))):
        rng, dtypes = seeded(route.__name__, target, "cpu"), types_of(route, target)
        if dtypes:
            hold_to_a_stable_sort(rng, route, target, dtypes[rng.integers(len(dtypes))], ranks, "cpu", PATTERNS * 3)


@pytest.mark.slow
@every_route_on_its_targets
def test_each_route_as_it_is_exported(route, target):
    for ranks in goals_of(route):
        rng = seeded(route.__name__, target, ranks, "exported")
        hold_to_a_stable_sort(rng, route, target, F32, ranks, "sim", ["special"], as_exported=True)


@pytest.mark.sampled
@pytest.mark.parametrize(("dtype", "target"), [("f8", "a2a3"), ("i8", "a5"), ("u4", "a2a3")])
def test_wide_keys_merge_across_cores_in_several_passes(dtype, target):
    rng, device = seeded(dtype), Checked("sim", target=target)
    # The rows need different numbers of passes, and one team has no row in the second round.
    x = np.stack([make_rows(rng, pattern, (1, 4200), dtype) for pattern in ("special", "clustered", "bits")], 1)
    assert check_route(sorting.BlockMerge, device, x, Best(2500, True, dtype != "i8"), None, 2, target)


@pytest.mark.parametrize("pattern", ["normal", "two", "ascending"])
def test_several_cores_share_one_merge(pattern):
    x = make_rows(seeded(pattern), pattern, (1, 1, 21000), np.int16)
    assert check_route(sorting.BlockMerge, Checked("sim", target="a5"), x, Best(20000), None, 5, "a5")


def check_resident_limit(target, dtype, goal):
    spec, device = spec_for(Problem(goal, 1, 1, 1, np.dtype(dtype), 1, target)), Checked("sim", target=target)
    x = make_rows(seeded(target), "bits", (1, 1, spec.resident + 1), dtype)
    given = None if isinstance(goal, Best) else np.array([[[spec.resident // 3]]])
    assert check_route(selecting.ResidentRadix, device, x[..., :-1], goal, given, 1, target)
    assert not check_route(selecting.ResidentRadix, device, x, goal, given, 1, target)


@both_targets
@pytest.mark.parametrize("dtype", ["f4", pytest.param("u4", marks=pytest.mark.slow)])
def test_resident_keys_fill_the_buffer_and_no_more(target, dtype):
    check_resident_limit(target, dtype, Best(4096, True))


@pytest.mark.slow
@both_targets
@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "u8", "f8"])
def test_resident_keys_of_every_width_fit(target, dtype):
    check_resident_limit(target, dtype, Best(2048, True))


def long_keys(rng, highs, lows, dtype, n=5000):
    """Two rows whose words are drawn from so many values each, the least and the greatest among them."""
    choices = (
        np.array([0, 2**32 - 1, 2**31, *rng.integers(0, 2**32, most)][:most], np.uint64) for most in (highs, lows)
    )
    high, low = (rng.choice(words, (1, 2, n)) for words in choices)
    return (high << np.uint64(32) | low).view(dtype)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "target", "dtype", "goal", "backend"),
    [
        (selecting.ResidentRadix, "a5", "i8", Ranks(2), "sim"),
        (selecting.SplitStreamingRadix, "a5", "f8", Best(700, True), "sim"),
        pytest.param(selecting.StreamingRadix, "a2a3", "u8", Best(3000, False, False), "sim", marks=pytest.mark.slow),
        pytest.param(
            selecting.SplitResidentRadix, "a2a3", "f8", Ranks(2, Nans.MEDIAN_OF_REST), "sim", marks=pytest.mark.slow
        ),
        pytest.param(selecting.StreamingRadix, "a5", "f8", Ranks(2, Nans.PROPAGATE), "cpu", marks=pytest.mark.slow),
    ],
)
def test_long_keys_that_share_a_word(route, target, dtype, goal, backend):
    rng, device = seeded(dtype, target), Checked(backend, target=target)
    for highs, lows in ((1, 5000), (2, 2), (40, 9), (50000, 1)):
        given = None if isinstance(goal, Best) else rng.integers(0, 5000, (1, 2, 2))
        assert check_route(route, device, long_keys(rng, highs, lows, dtype), goal, given, 3, target)


@pytest.mark.sampled
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("ordered", [False, True])
def test_floats_without_keys_keep_the_order_whatever_is_at_the_cut(descending, ordered):
    """Each special value stands among numbers of one sign or both, on either side of the cut."""
    rng, device = seeded(descending, ordered), Checked("sim", target="a5")
    x = rng.standard_normal((len(special_values(F32)), 90), F32) + rng.choice([-9, 0, 9], (len(special_values(F32)), 1))
    x = x.astype(F32)
    x[:, ::7] = special_values(F32)[:, None]
    x[::2, 3] = -x[::2, 0]
    for k in (5, 50, 85):
        assert check_route(selecting.DirectRadix, device, x[None], Best(k, descending, ordered), None, 1, "a5")
    for pattern in ("special", "two"):
        x = make_rows(rng, pattern, (1, 1, direct.WIDTH + 77), F32)
        assert check_route(selecting.DirectRadix, device, x, Best(300, descending, ordered), None, 1, "a5")


@pytest.mark.parametrize("descending", [False, True])
def test_int16_is_merged_as_float32(descending):
    x, device = make_rows(seeded(), "special", (1, 2, 700), np.int16), Checked("sim", target="a2a3")
    assert check_route(sorting.MergeSort, device, x, Best(600, descending), None, 1, "a2a3")


def test_floats_are_sorted_in_any_number_of_runs():
    rng, device = seeded("runs"), Checked("sim", target="a5")
    x = np.round(rng.standard_normal((1, 1, 5000)) * 300).astype(F32) + 2000.5  # With ties, and no need of keys.
    for k in (33, 65, 129, 161, 193, 257, 513, 700, 1025, 2049, 2560, 2561, 3073):
        assert check_route(selecting.DirectRadix, device, x, Best(k, descending=True), None, 1, "a5")


@pytest.mark.slow
@pytest.mark.parametrize("descending", [False, True])
def test_a2a3_makes_the_high_words_of_float64_from_its_halves(descending):
    highs = np.array([0, 1, 0x7FEFFFFF, 0x7FF00000, 0x7FF00001, 0x7FFFFFFF], np.uint64) << 32
    magnitudes = (highs[:, None] | np.array([0, 1, 1 << 31, (1 << 32) - 1], np.uint64)).ravel()
    x = seeded("halves").permutation(np.concatenate([magnitudes, magnitudes | 1 << 63])).view(np.float64)[None, None]
    device = Checked("sim", target="a2a3")
    jobs = [(Best(k, descending), None) for k in range(1, x.size, 3)]
    for goal, given in jobs if descending else [(Ranks(2, Nans.MEDIAN_OF_REST), np.zeros((1, 1, 2), int)), *jobs]:
        assert check_route(selecting.StreamingRadix, device, x, goal, given, 1, "a2a3")


@pytest.mark.slow
def test_a_team_may_be_the_whole_chip():
    x, device = make_rows(seeded(), "ties", (1, 1, 5000), np.uint16), Checked("sim", target="a5")
    assert check_route(selecting.SplitResidentRadix, device, x, Best(2048, True), None, 1000, "a5")


def test_a_row_that_keeps_improving_cuts_the_pool_again_and_again():
    x, device = np.arange(-9000, 0, dtype=np.int32)[None, None], Checked("sim", target="a2a3")
    assert check_route(selecting.RunningThreshold, device, x, Best(7, True), None, 1, "a2a3")


def test_strided_rows_are_read_where_they_lie():
    x, device = make_rows(seeded(), "bits", (2, 30, 300), F32), Checked("sim", target="a5")
    assert check_route(sorting.Axis32, device, x.transpose(0, 2, 1), Best(3), None, 3, "a5")
    assert check_route(sorting.MergeSort, device, x[:, ::-15, ::-2], Best(3), None, 3, "a5")


@pytest.mark.parametrize("route", [sorting.Rows32, sorting.MergeSort, sorting.BlockMerge, selecting.DirectRadix])
def test_the_sort_instructions_see_no_nan_zero_or_subnormal(route, monkeypatch):
    """ptokit defines what TSORT32 does with those, but the chips' manuals do not."""
    from ptokit.isa.families import records

    seen, order = [], records._descending
    monkeypatch.setattr(records, "_descending", lambda scores, ties: seen.append(scores) or order(scores, ties))
    x = np.resize(special_values(F32), (1, 1, 28))
    assert check_route(route, Checked("sim", target="a5"), x, Best(28), None, 1, "a5")
    assert seen and all((abs(scores) >= np.finfo(F32).tiny).all() for scores in seen)
