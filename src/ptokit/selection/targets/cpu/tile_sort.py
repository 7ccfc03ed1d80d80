"""Sorts of rows that fit on chip, which carry positions only if they are wanted."""

from __future__ import annotations

from typing import NamedTuple, Self

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, DType, signed
from ptokit.selection.contract import Order, keys_of, values_of
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.rows import Results, Row, my_rows, row_at
from ptokit.selection.targets.cpu import counting, few_values, presorted, sizes
from ptokit.selection.targets.cpu.outputs import Outputs
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for
from ptokit.selection.tuning import Tuning

_GLANCED_FROM = 96  # A shorter row is sorted in little more time than a pattern is found.


def sorts_bare_keys(with_indices: bool, dtype: DType) -> bool:
    """Whether the keys are sorted with no columns. 64-bit ones are quicker as 32-bit records even so."""
    return not with_indices and dtype.itemsize <= 4


def sorted_columns(order: Order, keys: pto.Tile, count: int, tuning: Tuning) -> pto.Tile:
    """`Tuning.stable_order`, by counting where that is quicker."""
    low, counters = counting.countable(order, keys, 3)  # So always, for more 16-bit keys than records have columns.
    if counters:
        columns = counting.counted_order(keys, low, counters)
        columns.set_valid(1, count)
        return columns
    return tuning.stable_order(order, keys, count)


def sorted_keys(order: Order, values: pto.Tile) -> pto.Tile:
    """The int32 keys of a row of up to 32 bits, in order. It is not empty."""
    keys = keys_of(order, values).astype(I32)
    low, counters = counting.countable(order, keys, 1)
    if counters:
        keys = counting.counted_keys(keys, low, counters)
    else:
        pto.TROWSORT(keys, keys)
    return keys


def sorted_values(order: Order, values: pto.Tile) -> pto.Tile:
    """Such a row in the stable order."""
    if not order.infinity:
        return values_of(order, sorted_keys(order, values))
    negative_zeros, keys = (values.view(signed(order.dtype)) == order.sign).sum(axis=1), sorted_keys(order, values)
    result, nan = values_of(order, keys), order.first if order.descending else order.last
    has_nans = keys[0, 0 if order.descending else keys.valid_cols - 1] == nan
    # The zeros share a key, as do the NaNs, so these are copied in the row's order.
    for which in range(int(negative_zeros[0, 0] == 0), 1 + int(has_nans)):
        key, again = nan if which else -int(order.descending), keys_of(order, values)
        before, tied = (again < key).sum(axis=1), values[again == key]
        result[:, before[0, 0] : before[0, 0] + tied.valid_cols] = tied
    return result


def sort_if_patterned(order: Order, outputs: Outputs, row: Row, first: int, stop: int, with_indices: bool) -> bool:
    """Fill some slots of the sorted row, if it is of a kind that needs no sorting."""
    if presorted.sort_if_in_stretches(order, outputs, row, first, stop):
        return True
    return not with_indices and few_values.sort_if_few(order, outputs, row, first, stop)


@pto.kernel
def sort_each_row(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    descending: pto.Const[bool],
    with_indices: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Write as many of each row's first elements as the outputs hold."""
    order, k = tuning.order(x.dtype, descending), max(values.shape[2], indices.shape[2])
    for at in my_rows(x):
        row, outputs = row_at(x, at, lengths), Outputs(values, indices, at)
        count = min(row.length, k)
        if count and not (
            row.length >= _GLANCED_FROM and sort_if_patterned(order, outputs, row, 0, count, with_indices)
        ):
            read = row.values(tuning.capacity)
            if sorts_bare_keys(with_indices, x.dtype):
                outputs.put_values(0, sorted_values(order, read))
            else:
                outputs.take(0, row, sorted_columns(order, keys_of(order, read), count, tuning))
        if with_indices and count < k:
            Results(values[at], indices[at]).pad(order, count, tuning.chunk)


class TileSort(NamedTuple):
    """Sort each row on chip, and keep the first k."""

    cores: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal = problem.goal
        if not isinstance(goal, Best) or not goal.ordered or problem.n > sizes.for_sorts(problem.dtype).capacity:
            return None
        return cls(cores_for(problem.rows * problem.n * SORT_COST, problem.rows, problem.cores))

    def run(self, device: Device, job: Job) -> None:
        constants = {"descending": job.goal.descending, "with_indices": job.goal.with_indices}
        device.launch(sort_each_row, self.cores, *job[1:], **constants, tuning=sizes.for_sorts(job.x.dtype))
