"""Ranks and top-k divide their work evenly among 64 threads, and wake no more of them than they can use."""

import heapq

import numpy as np
import pytest

from ptokit.backends.device import CPU
from ptokit.selection import planner
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu import sizes
from ptokit.selection.targets.cpu.split_band import BELOW, BETWEEN, REFINED

THREADS = 64
SHAPES = [(1, 1 << 24), (3, 1 << 23), (65, 1 << 20), (100, 1 << 20)]


def launches(goal, x):
    plan, device = planner.choose(Problem(goal, *x.shape, x.dtype, THREADS)).plan, CPU.record()
    shape, given = (*x.shape[:2], goal[0]), WHOLE_ROWS if isinstance(goal, Best) else np.array([[[x.shape[2] // 2]]])
    plan.run(device, Job(goal, np.empty(shape, x.dtype), np.empty(shape, np.int64), x, given))
    return device.launches


def busiest(works):
    """Each thread takes the next core when it is free."""
    threads = [0] * THREADS
    for work in works:
        heapq.heapreplace(threads, threads[0] + work)
    return max(threads)


def copies(row, rows):
    return np.broadcast_to(row, (1, rows, row.size))


@pytest.mark.parametrize(("rows", "n"), SHAPES)
def test_medians(rows, n):
    x = copies(np.random.default_rng(0).random(n, np.float32), rows)
    propose, sift, *refines, select = launches(Ranks(), x)
    tallies, share = sift.arguments[1], x.size / THREADS
    read, banded, left = (
        tallies[:, :, -1, BELOW],
        tallies[:, :, BETWEEN, -1],
        tallies[:, :, REFINED if refines else BETWEEN, -1],
    )
    assert read.sum() == x.size and all(launch.cores == read.size for launch in (sift, *refines))
    assert busiest((read + banded).ravel()) < 1.25 * share
    assert propose.cores >= min(rows, THREADS) and select.cores == rows  # These two take whole rows.
    assert 0 < busiest(propose.arguments[-1] + left.sum(1)) < share / 3


@pytest.mark.parametrize(("rows", "n"), SHAPES)
def test_top_k(rows, n):
    """In a falling row, each core's best are the first that it read."""
    k, x = 100, copies(np.arange(n, 0, -1, np.float32), rows)
    first, second, _ = launches(Best(k, True), x)
    read, share = np.diff(first.arguments[1][0, :, ::k], append=n), x.size / THREADS
    assert read.sum() == x.size and first.cores == read.size
    assert busiest(read.ravel()) < 1.15 * share
    assert busiest([second.arguments[2].size / second.cores] * second.cores) < share / 10


@pytest.mark.parametrize("goal", [Ranks(), Best(1, True), Best(50, True)])
@pytest.mark.parametrize(
    ("rows", "n"), [(1, 1000), (1, 100_000), (10, 3000), (1, 1_000_000), (3, 200_000), (200, 5000)]
)
def test_each_thread_that_is_woken_has_enough_to_do(goal, rows, n):
    x = copies(np.random.default_rng(0).random(n, np.float32), rows)
    most = max(launch.cores for launch in launches(goal, x))
    assert most == 1 if x.size <= 100_000 else 1 < most <= 3 * x.size // sizes.GRAIN
