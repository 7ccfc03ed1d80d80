"""The GPU routes that sort."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I64
from ptokit.lang import Kernel
from ptokit.selection import sort
from ptokit.selection.contract import order_of
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem
from ptokit.selection.records import RECORD_BITS
from ptokit.selection.targets.cuda import grid_sort, ranks
from ptokit.selection.targets.cuda.sizes import WARP_ROW, Sizes, capacity_for, cores_for, has_route, tiles_of


def asked_of(job: Job) -> tuple[Any, int]:
    """The fields of `ranks.Asked`. One rank for all rows may be in host memory, and any others are on the device."""
    is_one = isinstance(job.given, np.ndarray) and job.given.size == 1
    return (NO_INDICES, job.given.item()) if is_one else (job.given, 0)


def launch_for_ranks(device: Device, job: Job, kernel: Kernel, tuning: Sizes, *inputs: Any) -> None:
    arguments = job.values, job.indices, *inputs, *asked_of(job)
    device.launch(kernel, cores_for(job.x.shape), *arguments, nans=job.goal.nans, tuning=tuning)


def _wants_order(problem: Problem) -> bool:
    return has_route(problem) and (not isinstance(problem.goal, Best) or problem.goal.ordered)


class BlockSort(NamedTuple):
    """A block sorts each row in shared memory, by a bitonic network that is mostly shuffles."""

    capacity: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        capacity = capacity_for(problem.n)
        return cls(capacity) if _wants_order(problem) and capacity else None

    def run(self, device: Device, job: Job) -> None:
        if not isinstance(job.goal, Best):
            launch_for_ranks(device, job, ranks.sort_and_pick, tiles_of(self.capacity), job.x)
            return
        constants = {"descending": job.goal.descending, "tuning": tiles_of(self.capacity)}
        device.launch(sort.sort_rows, cores_for(job.x.shape), job.values, job.indices, job.x, job.given, **constants)


class GridSort(NamedTuple):
    """Blocks sort runs of each row, which then merge through global memory, with a launch for each level."""

    block: int = 1024

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if _wants_order(problem) else None

    def run(self, device: Device, job: Job, origins: Any = NO_INDICES) -> None:
        """`origins`, if given, are the indices to report in place of the positions in `job.x`."""
        if not isinstance(job.goal, Best):
            ascending = device.allocate(job.x.shape, job.x.dtype, "ascending")
            origins = device.allocate(job.x.shape, I64, "origins")
            self.run(device, Job(Best(job.x.shape[2]), ascending, origins, job.x, WHOLE_ROWS))
            launch_for_ranks(device, job, ranks.pick, tiles_of(WARP_ROW), ascending, origins)
            return
        x, lengths, n = job.x, job.given, job.x.shape[2]
        constants = {"descending": job.goal.descending, "block": self.block}
        order, column_bits, cores = order_of(x.dtype), (n - 1).bit_length(), cores_for(x.shape, -(-n // self.block))
        records, spare = (device.allocate(x.shape, I64, "records") for _ in range(2))
        # A key that is too wide for a record takes a pass for each digit, from the lowest.
        shifts = range(0, (order.last - order.first).bit_length(), RECORD_BITS - column_bits)
        for shift in shifts:
            device.launch(grid_sort.sort_runs, cores, records, x, lengths, shift, column_bits, **constants)
            for level in range(((n - 1) // self.block).bit_length()):
                device.launch(grid_sort.merge_runs, cores, spare, records, self.block << level, block=self.block)
                records, spare = spare, records
            outputs = job.values, job.indices
            if shift != shifts[-1]:
                outputs = device.allocate(x.shape, x.dtype, "values"), device.allocate(x.shape, I64, "indices")
            device.launch(grid_sort.arrange, cores, *outputs, records, x, origins, lengths, column_bits, **constants)
            x, origins = outputs
