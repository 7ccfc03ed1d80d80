"""Inputs on which other libraries have gone wrong."""

import numpy as np
import pytest
from support.selection import assert_same, expected_best

import ptokit
import ptokit.numpy as pnp
from ptokit.backends.device import Cpu
from ptokit.selection import planner
from ptokit.selection.plans import Best, Problem, Ranks


def random(seed=0):
    return np.random.default_rng(seed)


def launches(monkeypatch, call):
    """A call's result, and how many kernels it launched."""
    kernels, launch = [], Cpu.launch
    monkeypatch.setattr(Cpu, "launch", lambda *given, **constants: kernels.append(launch(*given, **constants)))
    return call(), len(kernels)


TOPK = {
    "more candidates than a buffer holds": lambda: (random().standard_normal((2, 262144), np.float32), 2048),
    "only the last ten bits differ": lambda: (
        (random().integers(0, 1024, (2, 32768), np.uint32) + 0x40200000).view("f4"),
        2048,
    ),
    "many ties at the boundary": lambda: (random().standard_normal((4, 65536)).round(1).astype("f4"), 512),
    "rows of nothing but NaN": lambda: (np.full((4, 256), np.nan, "f4"), 8),
    "k reaches into padding": lambda: (np.float32([at % 3 if at < 300 else -np.inf for at in range(4096)]), 512),
}


@pytest.mark.parametrize("name", TOPK)
def test_topk_is_the_stable_sorts_every_time(name):
    x, k = TOPK[name]()
    expected = expected_best(x, Best(k, True))
    for _ in range(3):
        assert_same(ptokit.topk(x, k), expected)


def test_the_earlier_of_two_zeros_wins():
    assert ptokit.topk(np.float32([-1, -0.0, 4, 0.0]), 2).indices.tolist() == [2, 1]


@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_back_ends_agree_on_ties(backend):
    assert_same(ptokit.topk(np.int64([1, 7, 4, 7, 7, 0]), 3, backend=backend), (np.int64([7, 7, 7]), [1, 3, 4]))


def test_a_nan_does_not_hide_the_smallest():
    assert ptokit.topk(np.float32([np.nan, np.inf, np.inf, -2, np.inf]), 1, largest=False) == (-2, 3)


def test_unsigned_zero_is_smallest():
    assert_same(ptokit.topk(np.uint8([9, 0, 255, 3]), 2, largest=False), (np.uint8([0, 3]), [1, 3]))


def test_a_quantile_of_more_than_2_to_the_24():
    assert pnp.quantile(np.resize(np.arange(1001, dtype="f4"), 2**24 + 1), 0.9) == 900


def test_a_low_rank_of_a_long_row_is_not_found_by_sorting():
    x = random().permutation(2**20).astype("f4")
    assert ptokit.kthvalue(x, 2) == (1, np.flatnonzero(x == 1)[0])
    assert "Sort" not in type(planner.choose(Problem(Ranks(), 1, 1, x.size, x.dtype, 2)).plan).__name__


def test_the_median_across_a_short_leading_axis():
    x = random().random((11, 200, 400), np.float32)
    np.testing.assert_array_equal(ptokit.median(x, axis=0).values, np.sort(x, axis=0)[5])


def test_no_integers_have_no_median():
    with pytest.raises(ValueError, match="empty"):
        ptokit.median(np.zeros(0, np.int32))
    with pytest.warns(RuntimeWarning):
        assert np.isnan(pnp.median(np.zeros(0, np.int32)))


def test_an_infinite_neighbour_without_weight():
    assert pnp.quantile(np.float64([7, np.inf, 2]), 0.5) == 7


def test_integer_neighbours_too_far_apart_for_their_type():
    assert pnp.quantile(np.int16([-30000, 30000]), 0.5) == 0


def test_gappy_columns_are_one_selection(monkeypatch):
    x = np.where(random().random((27, 10000)) < 0.1, np.nan, random(1).random((27, 10000)))
    result, count = launches(monkeypatch, lambda: pnp.nanquantile(x, 0.8, axis=0))
    np.testing.assert_array_equal(result[::10], np.nanquantile(x[:, ::10], 0.8, axis=0))
    assert count == 1


def test_thousands_of_quantiles_cost_one_sort():
    x = random().permutation(20001).astype(np.float64)
    np.testing.assert_allclose(pnp.quantile(x, np.linspace(0, 1, 7001)), np.linspace(0, 20000, 7001), atol=1e-9)
    assert "Sort" in type(planner.choose(Problem(Ranks(14002), 1, 1, x.size, x.dtype, 2)).plan).__name__


def test_a_nan_reaches_the_median():
    x = np.float64([8, np.nan, 5, 6, 9])
    assert np.isnan(pnp.median(x)) and ptokit.median(x).indices == 1
