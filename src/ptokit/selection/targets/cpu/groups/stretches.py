"""Selection from groups that are each one stretch of a row.

Tiny groups share a vector, short ones are sorted, and longer ones take the threshold or the band. One that is too
much for a core is planned as a row of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import Array
from ptokit.lang import Kernel
from ptokit.selection import band, calls, threshold
from ptokit.selection.contract import Nans, is_nan, keys_of, order_of, rank_among, values_of, worst_value
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Ranks
from ptokit.selection.rows import Results, Row, share
from ptokit.selection.targets.cpu import sizes
from ptokit.selection.targets.cpu.groups import lanes
from ptokit.selection.targets.cpu.groups.arranging import Arranged
from ptokit.selection.targets.cpu.nans import count_nans
from ptokit.selection.targets.cpu.origins import trace_back
from ptokit.selection.targets.cpu.sizes import BAND, CHUNK, GRAIN, LONGEST_ROW, SORT_COST, cores_for
from ptokit.selection.tuning import Tuning

GROUP_COST = 8  # Of a group however small, in elements.
LEAST_LANES = 512  # Groups, below which few have the same size.
MOST_BANDS = 20  # Ranks of a group, each of which may take a read. More are left to a sort.
SHARED_FROM = 1 << 20  # Elements of a group that may be worth all cores.
SORTED_FOR_RANKS = 128  # Times the square of the number of ranks: the longest group that is sorted.


def _group_at(bounds: pto.Tensor, work: int) -> int:
    """The first group that has at least so much work before it."""
    low, high = 0, bounds.shape[0] - 1
    while low < high:
        middle = (low + high) >> 1
        if bounds[middle] - bounds[0] + GROUP_COST * middle < work:
            low = middle + 1
        else:
            high = middle
    return low


def my_groups(x: pto.Tensor, bounds: pto.Tensor, least: int, most: int) -> Iterator[tuple[int, Row]]:
    """The groups of `least` to `most` elements in this core's share, which is of the work and not of their number."""
    groups = bounds.shape[0] - 1
    first, stop = share(bounds[groups] - bounds[0] + GROUP_COST * groups)
    for group in range(_group_at(bounds, first), _group_at(bounds, stop)):
        if least <= bounds[group + 1] - bounds[group] <= most:
            yield group, Row(x).part(bounds[group], bounds[group + 1])


@pto.kernel
def best_by_sort(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    bounds: pto.Tensor,
    least: int,
    most: int,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """The outputs have a row for each group. Indices are positions in x."""
    order = tuning.order(x.dtype, descending)
    for group, row in my_groups(x, bounds, least, most):
        results, count = Results(values[group], indices[group]), min(row.length, values.shape[1])
        if count:
            results.take(0, row, tuning.stable_order(order, keys_of(order, row.values(tuning.capacity)), count))
        results.pad(order, count, tuning.chunk)


@pto.kernel
def best_by_threshold(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    bounds: pto.Tensor,
    least: int,
    most: int,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """The same, for groups of at least k elements."""
    order, k = tuning.order(x.dtype, descending), values.shape[1]
    for group, row in my_groups(x, bounds, least, most):
        columns = threshold.best_columns(order, row, k, threshold.sample_for(row.length, k), group, 1, tuning)
        Results(values[group], indices[group]).take(0, row, columns)


def _fill_absent(values: pto.Tensor, indices: pto.Tensor, group: int) -> None:
    Results(values[group], None).pad(order_of(values.dtype), 0, CHUNK)
    if indices.shape[0]:
        for slot in range(indices.shape[1]):
            indices[group, slot] = -1


@pto.kernel
def ranks_by_sort(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    bounds: pto.Tensor,
    ranks: pto.Tensor,
    least: int,
    most: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    """`ranks` has a row for each group, which lacks either all of them or none. `indices` may be empty."""
    order = tuning.order(x.dtype)
    for group, row in my_groups(x, bounds, least, most):
        if ranks[group, 0] >= row.length:
            _fill_absent(values, indices, group)
            continue
        elements = row.values(tuning.capacity)
        columns = tuning.stable_order(order, keys_of(order, elements), row.length)
        numbers = row.length - (is_nan(order, elements).sum(axis=1)[0, 0] if order.counts_nans(nans) else 0)
        for slot in range(ranks.shape[1]):
            column = columns[0, rank_among(nans, ranks[group, slot], row.length, numbers)]
            pto.store(values[group, slot : slot + 1], row.load(column, 1, 1))
            if indices.shape[0]:
                indices[group, slot] = row.start + column


@pto.kernel
def ranks_by_band(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    bounds: pto.Tensor,
    ranks: pto.Tensor,
    least: int,
    most: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    """The same, for longer groups."""
    order = tuning.order(x.dtype)
    for group, row in my_groups(x, bounds, least, most):
        if ranks[group, 0] >= row.length:
            _fill_absent(values, indices, group)
            continue
        spots = band.sample_spots(row.length, band.sample_size_for(row.length, tuning.chunk), tuning)
        for slot, key, column in band.found_ranks(row, ranks[group], spots, indices.shape[0] > 0, nans, tuning):
            if indices.shape[0]:
                Results(values[group], indices[group]).take_one(slot, row, column)
            else:
                pto.store(values[group, slot : slot + 1], values_of(order, pto.full(1, key, order.key_type)))


@pto.kernel
def count_group_nans(counts: pto.Tensor, x: pto.Tensor, bounds: pto.Tensor, most: int) -> None:
    for group, row in my_groups(x, bounds, 0, most):
        counts[group] = row.count_nans(order_of(x.dtype), CHUNK)


def traced(device: Device, indices: Array, origins: Array | None, threads: int) -> None:
    """Turn dense indices into an array into those that its elements came from."""
    if origins is not None and origins.size and indices.size:
        trace_back(device, indices.reshape(1, 1, -1), origins[None, None], threads)


class Stretches:
    """The groups of a row, to select from. Outputs are dense, and have a row for each group.

    If the row is a small share of `whole` elements, then sorting it takes no time beside them, and compiles less.
    """

    def __init__(self, device: Device, row: Arranged, threads: int, whole: int = 0) -> None:
        self._sorts_all = SORT_COST * row.x.size <= max(2 * whole, GRAIN)
        self._device, self._threads, (self._x, self._bounds, self._origins) = device, threads, row
        self.sizes: Array = row.bounds[1:] - row.bounds[:-1]
        self._shortest, self.longest = int(self.sizes.min()), int(self.sizes.max())
        self._for_one_core = min(max(row.x.size // (2 * threads), SHARED_FROM), LONGEST_ROW)

    def best(self, goal: Best, values: Array, indices: Array) -> None:
        dtype, k = self._x.dtype, goal.k
        sorts, outputs = sizes.for_sorts(dtype), (values, indices)
        short = sorts.capacity if self._sorts_all or k > sizes.most_k(dtype) else min(2 * k + 96, sorts.capacity)
        most = short if k > sizes.most_k(dtype) else self._for_one_core
        least = self._across_lanes(outputs, np.arange(k)[None], goal.descending, Nans.ORDERED)
        if self._has(least, short):
            self._launch(best_by_sort, SORT_COST, outputs, least, short, descending=goal.descending, tuning=sorts)
        if self._has(short + 1, most):
            tuning = sizes.for_thresholds(sizes.most_k(dtype))
            self._launch(best_by_threshold, 4, outputs, short + 1, most, descending=goal.descending, tuning=tuning)
        for group, start, row in self._longer_than(most):
            count = min(k, row.size)
            found = values[None, None, group, :count], indices[None, None, group, :count]
            calls.run(self._device, Job(goal._replace(k=count), *found, row, WHOLE_ROWS))
            indices[group, :count] += start
            values[group, count:], indices[group, count:] = worst_value(order_of(dtype, goal.descending)), -1
        traced(self._device, indices, self._origins, self._threads)

    def ranks(self, goal: Ranks, ranks: Array, values: Array, indices: Array) -> None:
        """`ranks` is int64, of the values' shape. Without indices, those are empty."""
        sorts, outputs, most = sizes.for_sorts(self._x.dtype), (values, indices), self._for_one_core
        short = sorts.capacity if self._sorts_all else min(SORTED_FOR_RANKS * goal.count**2, sorts.capacity)
        if goal.count > MOST_BANDS:
            short = most = sorts.capacity
        least = self._across_lanes(outputs, ranks, False, goal.nans)
        if self._has(least, short):
            self._launch(ranks_by_sort, SORT_COST, outputs, ranks, least, short, nans=goal.nans, tuning=sorts)
        if self._has(short + 1, most):
            self._launch(ranks_by_band, 4 * goal.count, outputs, ranks, short + 1, most, nans=goal.nans, tuning=BAND)
        for group, start, row in self._longer_than(most):
            at = (None, None, group)
            if ranks[group, 0] >= row.size:
                values[group], indices[group : group + 1] = worst_value(order_of(row.dtype)), -1
                continue
            found = indices[at] if indices.size else NO_INDICES
            calls.run(self._device, Job(goal, values[at], found, row, ranks[at]))
            found += start
        traced(self._device, indices, self._origins, self._threads)

    def nans(self) -> Array:
        """How many NaNs each group has."""
        counts = np.empty_like(self.sizes)
        self._launch(count_group_nans, 1, (counts,), self._for_one_core)
        for group, _, row in self._longer_than(self._for_one_core):
            counts[group] = count_nans(self._device, row, self._threads).item()
        return counts

    def _has(self, least: int, most: int) -> bool:
        """Whether some group may have a size in this range."""
        return max(self._shortest, least) <= min(self.longest, most)

    def _across_lanes(self, outputs: tuple[Array, Array], ranks: Array, descending: bool, nans: Nans) -> int:
        """Do the tiny groups if they are many, and return the least size that is left."""
        if self.sizes.size < LEAST_LANES or ranks.shape[1] > lanes.LONGEST or not self._has(0, lanes.LONGEST):
            return 0
        self._launch(
            lanes.pick_across, 8, outputs, np.broadcast_to(ranks, outputs[0].shape), descending=descending, nans=nans
        )
        return lanes.LONGEST + 1

    def _launch(self, kernel: Kernel, cost: int, outputs: tuple[Array, ...], *rest: Any, **constants: Any) -> None:
        groups = self.sizes.size
        cores = cores_for(cost * (self._x.size + GROUP_COST * groups), groups, self._threads)
        self._device.launch(kernel, cores, *outputs, self._x, self._bounds, *rest, **constants)

    def _longer_than(self, most: int) -> Iterator[tuple[int, int, Array]]:
        """Each such group, its start, and its elements with the axes (outer, inner, along the row)."""
        for group in np.flatnonzero(self.sizes > most).tolist() if self.longest > most else ():
            start, stop = self._bounds[group : group + 2].tolist()
            yield group, start, self._x[None, None, start:stop]
