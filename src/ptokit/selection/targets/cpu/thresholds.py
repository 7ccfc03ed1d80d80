"""Split rows at the value of a rank: an unsorted top-k that does not fit on chip, and partition."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import Array
from ptokit.selection import threshold
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu import counting
from ptokit.selection.targets.cpu.batches import each_prefix
from ptokit.selection.targets.cpu.best import LONGEST_SEGMENT
from ptokit.selection.targets.cpu.long_ranks import rank_plan
from ptokit.selection.targets.cpu.sharing import cores_for, places, segments_for

CHUNK = 8192
ROOMY = threshold.Sizes(most=1 << 20, chunk=CHUNK)  # Only as much of these tiles as k needs is ever touched.
_BYTES_PER_RESULT = 80  # Of candidates and workspace, when they are collected in one read.


def _sides(device: Device, x: Array, rank: int, descending: bool, cores: int) -> tuple[Array, Array]:
    """Each row's value at a rank, and for each of its segments how many come before it, tie, and come after."""
    outer, inner, n = x.shape
    goal, thresholds = Ranks(with_indices=False), np.empty((outer, inner, 1), x.dtype)
    ranks = np.array([[[n - 1 - rank if descending else rank]]], np.int64)
    rank_plan(Problem(goal, outer, inner, n, x.dtype, cores)).run(device, Job(goal, thresholds, NO_INDICES, x, ranks))
    counts = np.empty((outer, inner, segments_for(outer * inner, n, cores), 3), np.int64)
    launched = cores_for(x.size, counts.size // 3, cores)
    device.launch(counting.count_sides, launched, counts, x, thresholds[..., 0], descending=descending, chunk=CHUNK)
    return thresholds[..., 0], counts


class Extract(NamedTuple):
    """Gather the best k in the row's order: against a sampled bound if they are few, or else against the k-th value."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Best) and not problem.goal.ordered else None

    def run(self, device: Device, job: Job) -> None:
        for part in each_prefix(job) if job.given.size else (job,):
            k, n = part.goal.k, part.x.shape[2]
            few = k <= ROOMY.most and _BYTES_PER_RESULT * k <= n * part.x.itemsize // 4
            (self._collect if few and n <= LONGEST_SEGMENT else self._extract)(device, part)

    def _collect(self, device: Device, job: Job) -> None:
        goal, best, origins, x, _ = job
        arguments = (best, origins, x, WHOLE_ROWS, goal.k, *threshold.sample_plan(x.shape[2], goal.k), False)
        cores = cores_for(x.size, x.shape[0] * x.shape[1], self.cores)
        device.launch(threshold.top_k, cores, *arguments, descending=goal.descending, sizes=ROOMY)

    def _extract(self, device: Device, job: Job) -> None:
        """Three reads, but no memory for candidates."""
        goal, best, origins, x, _ = job
        thresholds, counts = _sides(device, x, goal.k - 1, goal.descending, self.cores)
        better, ties = counts[..., 0], counts[..., 1]
        quotas = np.clip(goal.k - better.sum(2, keepdims=True) - (ties.cumsum(2) - ties), 0, ties)
        starts = (better + quotas).cumsum(2) - (better + quotas)
        cores = cores_for(2 * x.size, starts.size, self.cores)
        arguments = (best, origins, x, thresholds, starts, quotas)
        device.launch(counting.extract_best, cores, *arguments, descending=goal.descending, chunk=CHUNK)


def partition(device: Device, rows: Array, rank: int, values: Array, indices: Array) -> None:
    """Write each row's lesser values, then those that tie with the rank's, then the greater, each in row order."""
    threads = get_num_threads()
    thresholds, counts = _sides(device, rows, rank, False, threads)
    cores = cores_for(4 * rows.size, counts.size // 3, threads)
    device.launch(counting.partition_sides, cores, values, indices, rows, thresholds, places(counts), chunk=CHUNK)
