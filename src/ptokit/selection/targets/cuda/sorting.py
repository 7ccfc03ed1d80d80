"""The GPU routes that sort."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import I64, DType
from ptokit.selection.contract import order_of
from ptokit.selection.plans import NO_INDICES, Best, Job, Problem
from ptokit.selection.targets.cuda import long_sort, sorts, tile_sort
from ptokit.selection.targets.cuda.launching import WARP_ROW, cores_for, has_route


def capacity_for(n: int, dtype: DType) -> int | None:
    """The tile that sorts n elements. Wide keys take more tiles to sort, so they get smaller ones."""
    capacities = (WARP_ROW, 1024) if dtype.itemsize == 8 else (WARP_ROW, 1024, 4096)
    return next((capacity for capacity in capacities if n <= capacity), None)


def _wants_order(problem: Problem) -> bool:
    return has_route(problem) and (not isinstance(problem.goal, Best) or problem.goal.ordered)


def _sort_on_chip(device: Device, job: Job, capacity: int) -> None:
    goal, arrays, cores = job.goal, (job.values, job.indices, job.x), cores_for(job.x.shape[0] * job.x.shape[1])
    if isinstance(goal, Best):
        device.launch(tile_sort.sort_rows, cores, *arrays, job.given, descending=goal.descending, capacity=capacity)
    else:
        device.launch(sorts.sort_and_pick, cores, *arrays, job.given.item(), nans=goal.nans, capacity=capacity)


class WarpSort(NamedTuple):
    """A warp sorts each row, by a bitonic network that is mostly shuffles."""

    capacity: int = WARP_ROW

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if _wants_order(problem) and problem.n <= WARP_ROW else None

    def run(self, device: Device, job: Job) -> None:
        _sort_on_chip(device, job, self.capacity)


class BlockSort(NamedTuple):
    """A block sorts each row in shared memory."""

    capacity: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        capacity = capacity_for(max(problem.n, WARP_ROW + 1), problem.dtype)
        return cls(capacity) if _wants_order(problem) and capacity else None

    def run(self, device: Device, job: Job) -> None:
        _sort_on_chip(device, job, self.capacity)


class MergeSort(NamedTuple):
    """Blocks sort runs of each row, which then merge through global memory, with a launch for each level."""

    block: int = 1024

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if _wants_order(problem) and isinstance(problem.goal, Best) else None

    def run(self, device: Device, job: Job, origins: Any = NO_INDICES) -> None:
        """`origins`, if given, are the indices to report in place of the positions in `job.x`."""
        x, lengths, (outer, inner, n) = job.x, job.given, job.x.shape
        constants = {"descending": job.goal.descending, "block": self.block}
        order, column_bits = order_of(x.dtype), (n - 1).bit_length()
        records, spare = (device.allocate((outer * inner, n), I64, "records") for _ in range(2))
        cores = cores_for(outer * inner * -(-n // self.block))
        # A key that is too wide for a record takes a pass for each digit, from the lowest.
        shifts = range(0, (order.last - order.first).bit_length(), tile_sort.RECORD_BITS - column_bits)
        for shift in shifts:
            device.launch(sorts.sort_runs, cores, records, x, lengths, shift, column_bits, **constants)
            for level in range(((n - 1) // self.block).bit_length()):
                device.launch(long_sort.merge_runs, cores, spare, records, self.block << level, block=self.block)
                records, spare = spare, records
            outputs = job.values, job.indices
            if shift != shifts[-1]:
                outputs = device.allocate(x.shape, x.dtype, "values"), device.allocate(x.shape, I64, "indices")
            device.launch(sorts.arrange, cores, *outputs, records, x, origins, lengths, column_bits, **constants)
            x, origins = outputs
