"""The GPU routes that sort."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import I64
from ptokit.lang import Kernel
from ptokit.selection import sort
from ptokit.selection.contract import order_of
from ptokit.selection.plans import NO_INDICES, Best, Job, Problem
from ptokit.selection.records import RECORD_BITS
from ptokit.selection.targets.cuda import block_sort, grid_sort
from ptokit.selection.targets.cuda.sizes import WARP_ROW, capacity_for, cores_for, has_route, tiles_of


def launch_by_rows(device: Device, job: Job, for_best: Kernel, for_rank: Kernel, size: int) -> None:
    """Give each row a block, which runs the kernel for the job's goal on tiles of `size`."""
    goal, arrays, cores = job.goal, (job.values, job.indices, job.x), cores_for(job.x.shape)
    if isinstance(goal, Best):
        device.launch(for_best, cores, *arrays, job.given, descending=goal.descending, tuning=tiles_of(size))
    else:
        device.launch(for_rank, cores, *arrays, job.given.item(), nans=goal.nans, tuning=tiles_of(size))


def _wants_order(problem: Problem) -> bool:
    return has_route(problem) and (not isinstance(problem.goal, Best) or problem.goal.ordered)


class BlockSort(NamedTuple):
    """A block sorts each row in shared memory."""

    capacity: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        capacity = capacity_for(max(problem.n, WARP_ROW + 1), problem.dtype)
        return cls(capacity) if _wants_order(problem) and capacity else None

    def run(self, device: Device, job: Job) -> None:
        launch_by_rows(device, job, sort.sort_rows, block_sort.sort_and_pick, self.capacity)


class WarpSort(BlockSort):
    """A warp sorts each row, by a bitonic network that is mostly shuffles."""

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls(WARP_ROW) if _wants_order(problem) and problem.n <= WARP_ROW else None


class GridSort(NamedTuple):
    """Blocks sort runs of each row, which then merge through global memory, with a launch for each level."""

    block: int = 1024

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        return cls() if _wants_order(problem) and isinstance(problem.goal, Best) else None

    def run(self, device: Device, job: Job, origins: Any = NO_INDICES) -> None:
        """`origins`, if given, are the indices to report in place of the positions in `job.x`."""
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
