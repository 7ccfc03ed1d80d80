"""The route of kthvalue, the medians and the quantiles for rows that one core takes."""

from __future__ import annotations

from typing import NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.selection import band
from ptokit.selection.plans import Job, Problem, Ranks
from ptokit.selection.targets.cpu.sharing import cores_for

SIZES = band.Sizes(capacity=131072, chunk=8192, sample=8192)
LONGEST_ROW = 1 << 30  # Positions are 32-bit.


class Band(NamedTuple):
    """Read each row once, keeping a band of keys around the rank that a sample picks; radix select in the band."""

    cores: int
    sample: int

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Ranks) or problem.n > LONGEST_ROW:
            return None
        # Sorting the sample balances selecting in the band at about n^(2/3) keys.
        sample = min(1 << (2 * problem.n.bit_length() // 3 - 1), SIZES.sample) if problem.n > 192 else 0
        work = problem.rows * (3 * problem.n + 2048) * problem.goal.count
        return cls(cores_for(work, problem.rows, problem.cores), sample)

    def run(self, device: Device, job: Job) -> None:
        goal, values, indices, x, ranks = job
        device.launch(
            band.select_ranks, self.cores, values, indices, x, ranks, self.sample, nans=goal.nans, sizes=SIZES
        )
