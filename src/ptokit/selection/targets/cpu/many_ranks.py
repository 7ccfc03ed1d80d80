"""More ranks than are worth selecting one by one."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, U8, Array
from ptokit.selection.contract import Nans, canonical, keys_of, order_of, rank_among, values_of
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.rows import Row, my_rows
from ptokit.selection.targets.cpu import distribution, sizes
from ptokit.selection.targets.cpu.batches import batches
from ptokit.selection.targets.cpu.histograms import NO_ORIGINS, Histogram, span_of_sample
from ptokit.selection.targets.cpu.long_ranks import sample_of
from ptokit.selection.targets.cpu.nans import count_nans
from ptokit.selection.targets.cpu.outputs import Outputs
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for
from ptokit.selection.targets.cpu.sliced_sort import sort_plan
from ptokit.selection.targets.cpu.tile_sort import TileSort, sorted_columns, sorted_keys, sorts_bare_keys
from ptokit.selection.tuning import Tuning

_AT_ONCE = 1024  # Ranks.
_SAMPLED = 1024


@pto.kernel
def sort_and_pick(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    nans: pto.Const[Nans],
    bare: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """`ranks` may have one row for all, and an empty `indices` asks for values alone."""
    order, n = order_of(x.dtype), x.shape[2]
    for at in my_rows(x):
        row, outputs = Row(x[at]), Outputs(values, indices, at)
        read = row.values(tuning.capacity)
        keys = sorted_keys(order, read) if bare else keys_of(order, read)
        numbers = (keys != order.last).sum(axis=1)[0, 0] if order.counts_nans(nans) else n
        columns = None if bare else sorted_columns(order, keys, n, tuning)
        for slot, asked in Row(ranks[min(at[0], ranks.shape[0] - 1), min(at[1], ranks.shape[1] - 1)]).chunks(_AT_ONCE):
            wanted = asked.astype(I32)
            wanted = rank_among(nans, wanted, n, pto.full_like(wanted, numbers), pto.where)
            picks = wanted if columns is None else columns[wanted]
            if not bare and indices.shape[2]:
                outputs.take(slot, row, picks)
            else:
                outputs.put_values(slot, values_of(order, keys[picks]))


@pto.kernel
def keep_bins(kept: pto.Tensor, x: pto.Tensor, wanted: pto.Tensor, bounds: pto.Tensor, fields: pto.Tensor) -> None:
    """Copy each segment's elements that are in the `wanted` bins, to fill the slots between two `bounds`."""
    order, bins, slot = order_of(x.dtype), distribution.bins_from(fields), bounds[pto.core_id()]
    table = distribution.table_of(wanted)
    for elements, _, _ in distribution.my_elements(order, x, order.first, order.last):
        found = elements[table[bins.of(order, elements)] != 0]
        pto.store(kept[slot : slot + found.valid_cols], found)
        slot += found.valid_cols
    assert slot == bounds[pto.core_id() + 1], "two counts of one segment differ"


def _ranks_among_numbers(device: Device, job: Job, cores: int) -> Array:
    if job.goal.nans is Nans.ORDERED:
        return job.given
    n = job.x.shape[2]
    numbers = n - count_nans(device, job.x, cores)[..., None]
    return rank_among(job.goal.nans, job.given, n, numbers, np.where)  # type: ignore[no-any-return]


def _sort_problem(problem: Problem) -> Problem:
    return problem._replace(goal=Best(problem.n, with_indices=problem.goal.with_indices))


class SortThenPick(NamedTuple):
    """Sort each row and read the ranks off it, which bounds the cost however many there are."""

    cores: int
    on_chip: bool

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Ranks):
            return None
        if isinstance(sort_plan(_sort_problem(problem)), TileSort):
            return cls(cores_for(problem.rows * problem.n * SORT_COST, problem.rows, problem.cores), True)
        return cls(problem.cores, False)

    def run(self, device: Device, job: Job) -> None:
        goal, dtype = job.goal, job.x.dtype
        if self.on_chip:
            bare, tuning = sorts_bare_keys(goal.with_indices, dtype), sizes.for_sorts(dtype)
            device.launch(sort_and_pick, self.cores, *job[1:], nans=goal.nans, bare=bare, tuning=tuning)
            return
        for at in batches(job, self.cores):
            part = job.of_rows(at)
            problem = _sort_problem(Problem(goal, *part.x.shape, dtype, self.cores))  # type: ignore[call-arg,arg-type]
            values = device.allocate(part.x.shape, dtype)
            indices = device.allocate(part.x.shape, I64) if goal.with_indices else NO_INDICES
            sort_plan(problem).run(device, Job(problem.goal, values, indices, part.x, WHOLE_ROWS))
            ranks = _ranks_among_numbers(device, part, self.cores)
            picked = np.take_along_axis(values, ranks, 2)
            part.values[...] = picked if goal.with_indices else canonical(picked)
            if goal.with_indices:
                part.indices[...] = np.take_along_axis(indices, ranks, 2)


class CountThenPick(NamedTuple):
    """Count a long row's keys in fine bins, copy out the few bins that hold a rank, and sort only those."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(problem.cores) if isinstance(problem.goal, Ranks) and not problem.goal.with_indices else None

    def run(self, device: Device, job: Job) -> None:
        ranks = np.broadcast_to(_ranks_among_numbers(device, job, self.cores), job.values.shape)
        for at in np.ndindex(job.x.shape[:2]):
            self._pick(device, job.values[at], job.x[at], ranks[at])

    def _pick(self, device: Device, values: Array, x: Array, ranks: Array) -> None:
        order = order_of(x.dtype)
        span = span_of_sample(order, sample_of(device, x, min(_SAMPLED + (x.size >> 12), x.size), self.cores), x.size)
        histogram = Histogram.of(device, order, x, NO_ORIGINS, span, self.cores, max(x.size // (128 * ranks.size), 8))
        bins, ends = histogram.bins, histogram.ends
        holding = ends.searchsorted(ranks, "right")
        if histogram.has_a_bin_for_each_key and all(
            histogram.span_of(at).is_one_key for at in (int(holding.min()), int(holding.max()))
        ):
            device.launch(look_up, 1, values, (holding + bins.low).astype(order.key_type))
            return
        wanted = np.zeros(ends.size, U8)
        wanted[holding] = 1
        (chosen,) = wanted.nonzero()
        counts = histogram.counts[:, chosen]
        kept_ends, bounds = counts.sum(0).cumsum(), np.append(0, counts.sum(1).cumsum())
        if 2 * bounds[-1] <= x.size:
            kept = device.allocate((int(bounds[-1]),), x.dtype)
            device.launch(keep_bins, len(counts), kept, x, wanted, bounds, np.array(bins, I64))
            x, ranks = kept, ranks - ends[holding] + kept_ends[chosen.searchsorted(holding)]
        goal = Ranks(ranks.size, with_indices=False)
        plan = SortThenPick.fit(Problem(goal, 1, 1, x.size, x.dtype, self.cores))
        assert plan is not None
        plan.run(device, Job(goal, values[None, None], NO_INDICES, x[None, None], ranks[None, None]))


@pto.kernel
def look_up(values: pto.Tensor, keys: pto.Tensor) -> None:
    for start, read in Row(keys).chunks(_AT_ONCE):
        pto.store(values[start : start + read.valid_cols], values_of(order_of(values.dtype), read))
