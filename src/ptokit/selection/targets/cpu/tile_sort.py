"""Sorts of rows that fit on chip, which carry positions only if they are wanted."""

from __future__ import annotations

from typing import NamedTuple, Self

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, DType, signed
from ptokit.selection.contract import Order, keys_of, values_of
from ptokit.selection.plans import Best, Job, Problem
from ptokit.selection.rows import Results, Row, my_rows, row_at
from ptokit.selection.targets.cpu import sizes
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for
from ptokit.selection.tuning import Tuning


def sorts_bare_keys(goal: Best, dtype: DType) -> bool:
    """Whether the keys are sorted with no columns. 64-bit ones are quicker as 32-bit records even so."""
    return not goal.with_indices and dtype.itemsize <= 4


def sorted_values(order: Order, values: pto.Tile) -> pto.Tile:
    """A row of up to 32 bits in the stable order."""
    keys = keys_of(order, values).astype(I32)
    if order.infinity:
        negative_zeros = (values.view(signed(order.dtype)) == order.sign).sum(axis=1)
    pto.TROWSORT(keys, keys)
    result = values_of(order, keys)
    if order.infinity:  # The zeros share a key, as do the NaNs, so these are copied in the row's order.
        nan = order.first if order.descending else order.last
        has_nans = keys[0, 0 if order.descending else keys.valid_cols - 1] == nan
        for which in range(int(negative_zeros[0, 0] == 0), 1 + int(has_nans)):
            key, again = nan if which else -int(order.descending), keys_of(order, values)
            before, tied = (again < key).sum(axis=1), values[again == key]
            result[:, before[0, 0] : before[0, 0] + tied.valid_cols] = tied
    return result


@pto.kernel
def sort_values(values: pto.Tensor, x: pto.Tensor, descending: pto.Const[bool], tuning: pto.Const[Tuning]) -> None:
    order = tuning.order(x.dtype, descending)
    for at in my_rows(x):
        pto.store(values[at], sorted_values(order, Row(x[at]).values(tuning.capacity)))


@pto.kernel
def sort_with_columns(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Write as many of each row's first elements as the outputs hold. Either output may be empty."""
    order, k = tuning.order(x.dtype, descending), max(values.shape[2], indices.shape[2])
    for at in my_rows(x):
        row = row_at(x, at, lengths)
        count = min(row.length, k)
        if count:
            columns = tuning.stable_order(order, keys_of(order, row.values(tuning.capacity)), count)
            if values.shape[2]:
                pto.store(values[at][:count], row.gather(columns))
            if indices.shape[2]:
                pto.store(indices[at][:count], columns.astype(I64))
        if count < k:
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
        goal, values, indices, x, lengths = job
        constants = {"descending": goal.descending, "tuning": sizes.for_sorts(x.dtype)}
        if sorts_bare_keys(goal, x.dtype):
            device.launch(sort_values, self.cores, values, x, **constants)
        else:
            device.launch(sort_with_columns, self.cores, values, indices, x, lengths, **constants)
