"""More ranks than are worth selecting one by one."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, U8, U16, Array
from ptokit.selection.contract import Nans, Order, canonical, keys_of, order_of, rank_among, values_of
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.rows import Row, my_rows
from ptokit.selection.targets.cpu import counting, distribution, short_records, sizes
from ptokit.selection.targets.cpu.batches import batches
from ptokit.selection.targets.cpu.histograms import NO_ORIGINS, Histogram, span_of_sample
from ptokit.selection.targets.cpu.nans import count_nans
from ptokit.selection.targets.cpu.outputs import Outputs
from ptokit.selection.targets.cpu.samples import sample_of
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for
from ptokit.selection.targets.cpu.sliced_sort import sort_plan
from ptokit.selection.targets.cpu.tile_sort import sorted_columns, sorted_keys, sorts_bare_keys
from ptokit.selection.tuning import Tuning

_AT_ONCE = 1024  # Ranks.
_SAMPLED = 1024


def _thinned(order: Order, keys: pto.Tile, ranks: pto.Tile) -> tuple[pto.Tile, pto.Tile]:
    """The keys that share their leading bits with one at a rank, and the ranks among those."""
    n = keys.valid_cols
    bits = min(max(n.bit_length() - 3, ranks.valid_cols.bit_length() + 5), n.bit_length(), 16)
    digits = (short_records.digits_of(order, keys, bits)[0] + (1 << bits - 1)).astype(U16)
    tallies, wanted = counting.new_tallies(1 << bits), counting.new_tallies(1 << bits)
    counting.tally(tallies, digits)
    for tile, length in ((digits, n), (tallies, 1 << bits), (wanted, 1 << bits)):
        tile.set_valid(1, length)
    starts, holding = tallies.cumsum(axis=1) - tallies, pto.full_like(ranks, 0)
    for level in range(bits - 1, -1, -1):
        holding = pto.where(starts[holding + (1 << level)] <= ranks, holding + (1 << level), holding)
    for at in range(ranks.valid_cols):
        wanted[0, holding[0, at]] = tallies[0, holding[0, at]]
    dropped = (tallies - wanted).cumsum(axis=1)
    return keys[wanted[digits] != 0], ranks - dropped[holding]


@pto.kernel
def sort_and_pick(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    nans: pto.Const[Nans],
    with_indices: pto.Const[bool],
    thins: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """`ranks` may have one row for all. It `thins` only without indices."""
    order, n, bare = order_of(x.dtype), x.shape[2], sorts_bare_keys(with_indices, x.dtype) and not thins
    for at in my_rows(x):
        row, outputs = Row(x[at]), Outputs(values, indices, at)
        asked = Row(ranks[min(at[0], ranks.shape[0] - 1), min(at[1], ranks.shape[1] - 1)])
        read = row.values(tuning.capacity)
        keys = sorted_keys(order, read) if bare else keys_of(order, read)
        numbers = (keys != order.last).sum(axis=1)[0, 0] if order.counts_nans(nans) else n
        columns = None if bare or thins else sorted_columns(order, keys, n, tuning)
        for slot, given in asked.chunks(_AT_ONCE):
            wanted = given.astype(I32)
            wanted = rank_among(nans, wanted, n, pto.full_like(wanted, numbers), pto.where)
            if thins:
                kept, among = _thinned(order, keys, wanted)
                picked = kept[sorted_columns(order, kept, kept.valid_cols, tuning)[among]]
                outputs.put_values(slot, values_of(order, picked))
            elif columns is not None and with_indices:
                outputs.take(slot, row, columns[wanted])
            else:
                outputs.put_values(slot, values_of(order, keys[wanted if columns is None else columns[wanted]]))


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


class SortThenPick(NamedTuple):
    """Sort each row and read the ranks off it, which bounds the cost however many there are."""

    cores: int
    on_chip: bool
    thins: bool = False  # Only the keys near the ranks are sorted.

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, n, dtype = problem.goal, problem.n, problem.dtype
        if not isinstance(goal, Ranks):
            return None
        bare = sorts_bare_keys(goal.with_indices, dtype)
        thins = (
            dtype.itemsize > 2 and not goal.with_indices and goal.count <= _AT_ONCE and n >= max(12 * goal.count, 4096)
        )
        if n <= (sizes.for_sorts(dtype).capacity if bare or thins else sizes.SHORT_RECORDS):
            return cls(cores_for(problem.rows * n * SORT_COST, problem.rows, problem.cores), True, thins)
        return cls(problem.cores, False)

    def run(self, device: Device, job: Job) -> None:
        goal, dtype = job.goal, job.x.dtype
        if self.on_chip:
            constants = {"nans": goal.nans, "with_indices": goal.with_indices, "thins": self.thins}
            device.launch(sort_and_pick, self.cores, *job[1:], **constants, tuning=sizes.for_sorts(dtype))
            return
        for at in batches(job, self.cores):
            part = job.of_rows(at)
            outer, inner, n = part.x.shape
            problem = Problem(Best(n, with_indices=goal.with_indices), outer, inner, n, dtype, self.cores)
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
