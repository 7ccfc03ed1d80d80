"""The routes of kthvalue, the medians and the quantiles for rows that one core takes."""

from __future__ import annotations

from typing import NamedTuple, Self

from ptokit.kernels.host import band, networks
from ptokit.ops.host.sharing import cores_for
from ptokit.ops.plans import Job, Problem, Ranks, Runner

SIZES = band.Sizes(capacity=131072, chunk=8192, sample=8192)
LONGEST_ROW = 1 << 30  # Positions are 32-bit.
NETWORK_ROWS = 256
NETWORK_BYTES = 512  # Of one position, across the lanes.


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

    def run(self, runner: Runner, job: Job) -> None:
        goal, values, indices, x, ranks = job
        runner(band.select_ranks, self.cores, values, indices, x, ranks, self.sample, nans=goal.nans, sizes=SIZES)


class Network(NamedTuple):
    """Sort many short rows at once with a min/max network, a row to each lane, reading them where they lie."""

    cores: int
    lanes_on_outer: bool

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Ranks) or problem.n > NETWORK_ROWS:
            return None
        cores = cores_for(8 * problem.rows * problem.n, problem.rows // 64, problem.cores)
        return cls(cores, problem.inner < min(problem.outer, 16))

    def run(self, runner: Runner, job: Job) -> None:
        arrays = [array.transpose(1, 0, 2) for array in job[1:]] if self.lanes_on_outer else job[1:]
        shape = (NETWORK_ROWS + 1, NETWORK_BYTES // max(job.x.itemsize, 2))
        steps = networks.merge_steps(job.x.shape[2])
        runner(networks.select_across, self.cores, *arrays, steps, nans=job.goal.nans, shape=shape)
