"""Sorts of rows that are too few for the cores, or a few times too long for one tile's sort."""

from __future__ import annotations

from typing import NamedTuple, Self

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.backends.notes import one_step
from ptokit.dtypes import I32, I64, DType
from ptokit.selection import band
from ptokit.selection.contract import Order, keys_of, sieve
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.rows import Row, equal_part, place_of, share, undefined
from ptokit.selection.targets.cpu import sizes
from ptokit.selection.targets.cpu.batches import each_prefix
from ptokit.selection.targets.cpu.long_sort import RadixSort
from ptokit.selection.targets.cpu.outputs import Outputs
from ptokit.selection.targets.cpu.tile_sort import (
    TileSort,
    sort_if_patterned,
    sorted_columns,
    sorted_values,
    sorts_bare_keys,
)
from ptokit.selection.tuning import Tuning

_SHARED_FROM = 10_000
_LEAST_SLICE = 4096  # Keys that are worth another core.
_MOST_SLICES = 64
_MOST_READS = 12  # Of a row, above which a split through memory is quicker, unless each has a core to itself.
_SPLIT_FROM = 1 << 20
_COUNTED_FROM = 1 << 18  # 16-bit values.
_SAMPLED = 128  # For each slice.


def _collect(order: Order, row: Row, low: int, high: int, found: pto.Tile, bare: bool) -> tuple[int, int]:
    """How many keys are below a range, and in it. `found` gets the columns or values of those, if they fit."""
    test, before, count = sieve(order, low, high), 0, 0
    found.set_valid(1, found.shape[1])
    for start, read in row.chunks(sizes.CHUNK):
        below, inside = test.sides(read)
        lower, kept = below.sum(axis=1), (read if bare else pto.arange_like(read, start))[inside]
        if count + kept.valid_cols <= found.shape[1]:
            found[:, count : count + kept.valid_cols] = kept
        before, count = before + lower[0, 0], count + kept.valid_cols
    return before, count


@pto.kernel
def sort_slices(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    filled: pto.Tensor,
    descending: pto.Const[bool],
    with_indices: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """filled[row, slice] gets the slice's first slot, and the one after its last. One too long is not written."""
    order, k = tuning.order(x.dtype, descending), max(values.shape[2], indices.shape[2])
    n, slices, bare = x.shape[2], filled.shape[1], sorts_bare_keys(with_indices, x.dtype)
    size, is_done, (first_task, last_task) = min(_SAMPLED * slices, n), False, share(filled.shape[0] * slices)
    sample = undefined(order.wide_type, _SAMPLED * _MOST_SLICES, size)
    for task in range(first_task, last_task):
        number, which = divmod(task, slices)
        at = place_of(number, x.shape[1])
        row, outputs = Row(x[at]), Outputs(values, indices, at)
        if which == 0 or task == first_task:
            mine = n * which // slices, min(n * min(which + last_task - task, slices) // slices, k)
            is_done = sort_if_patterned(order, outputs, row, *mine, with_indices)
            if not is_done:
                spots = band.jittered(0, size, n // size, _SAMPLED * _MOST_SLICES, I32)
                sample = tuning.sorted_keys(order, keys_of(order, row.gather(spots)).astype(order.wide_type))
        start, stop = equal_part(n, which, slices)
        if not is_done:
            after = int(sample[0, which * size // slices])
            high = order.last if which + 1 == slices else int(sample[0, (which + 1) * size // slices])
            start, stop = 0, 0
            if which == 0 or after < high:
                found = pto.Tile(x.dtype if bare else I32, (1, tuning.capacity))
                start, count = _collect(order, row, after + 1 if which else order.first, high, found, bare)
                stop = start + count
                if start < min(stop, k) and count <= tuning.capacity:
                    found.set_valid(1, count)
                    if bare:
                        outputs.put_values(start, sorted_values(order, found))
                    else:
                        keys = keys_of(order, row.gather(found))
                        outputs.take(start, row, found[sorted_columns(order, keys, min(stop, k) - start, tuning)])
        filled[number, which, 0], filled[number, which, 1] = start, stop


@pto.kernel
def check_slices(unwritten: pto.Tensor, filled: pto.Tensor, n: int, capacity: int) -> None:
    """Slices that read the same row fill it between them, but for those that are too long."""
    unwritten[0] = 0
    for number in range(filled.shape[0]):
        done = 0
        for which in range(filled.shape[1]):
            start, stop = filled[number, which, 0], filled[number, which, 1]
            assert start in (done, stop), "two reads of one row differ"
            done += stop - start
            unwritten[0] += int(stop - start > capacity)
        assert done == n, "two reads of one row differ"


class SlicedSort(NamedTuple):
    """A sample cuts a row's keys into slices. A core reads the row for one slice, and sorts it into its place."""

    cores: int
    slices: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal = problem.goal
        if not isinstance(goal, Best) or not goal.ordered or (slices := useful_slices(problem)) > _MOST_SLICES:
            return None
        slices = max(slices, 2)
        if slices > _MOST_READS and problem.rows * slices > problem.cores:
            return None
        return cls(min(problem.rows * slices, problem.cores), slices)

    def run(self, device: Device, job: Job) -> None:
        goal, dtype = job.goal, job.x.dtype
        bare = sorts_bare_keys(goal.with_indices, dtype)
        tuning = sizes.for_sorts(dtype)._replace(capacity=_capacity(bare, dtype))
        for part in each_prefix(job):
            outer, inner, n = part.x.shape
            filled, unwritten = device.allocate((outer * inner, self.slices, 2), I64), device.allocate((1,), I64)
            device.launch(
                sort_slices,
                self.cores,
                *part[1:4],
                filled,
                descending=goal.descending,
                with_indices=goal.with_indices,
                tuning=tuning,
            )
            device.launch(check_slices, 1, unwritten, filled, n, tuning.capacity)
            if unwritten[0]:  # A key is common.
                RadixSort(self.cores).run(device, part)
            else:
                one_step(2, (filled, unwritten), unwritten)


def _capacity(bare: bool, dtype: DType) -> int:
    return 1 << 19 if bare else 1 << 17 if dtype.itemsize == 8 else 1 << 18


def useful_slices(problem: Problem) -> int:
    assert isinstance(problem.goal, Best)
    n, dtype = problem.n, problem.dtype
    bare = sorts_bare_keys(problem.goal.with_indices, dtype)
    if bare or dtype.itemsize <= 2:
        whole, each = sizes.for_sorts(dtype).capacity, _capacity(bare, dtype) * 2 // 3
    else:
        whole, each = sizes.SHORT_RECORDS * 3 // 2, sizes.SHORT_RECORDS
    least = 1 if n <= whole else max(-(-n // each), 2)
    shared = sizes.segments_for(problem.rows, n, min(problem.cores, _MOST_SLICES), _LEAST_SLICE)
    return -(-least // shared) * shared if n >= _SHARED_FROM else least


def sort_plan(problem: Problem) -> TileSort | SlicedSort | RadixSort:
    """The best of the sorting routes."""
    assert isinstance(problem.goal, Best)
    n, itemsize = problem.n, problem.dtype.itemsize
    if itemsize == 1:  # Counting costs little more than the read that each slice would take.
        return TileSort.fit(problem) or RadixSort(problem.cores)
    if itemsize == 2 and not problem.goal.with_indices and n >= _COUNTED_FROM:
        return RadixSort(problem.cores)
    if n >= _SPLIT_FROM and problem.cores > 16 * problem.rows:  # So many would all read the whole row.
        return RadixSort(problem.cores)
    sliced = SlicedSort.fit(problem) if useful_slices(problem) > 1 else TileSort.fit(problem)
    return sliced or RadixSort(problem.cores)
