"""The routes for many short rows, which take a row in each vector lane."""

from __future__ import annotations

from typing import NamedTuple, Self

from ptokit.backends.device import Device
from ptokit.dtypes import Array
from ptokit.selection import network
from ptokit.selection.plans import Best, Job, Problem, Ranks
from ptokit.selection.targets.cpu import tournament
from ptokit.selection.targets.cpu.sizes import cores_for

LEAST_LANES = 16
NETWORK_ROWS = 256
NETWORK_BYTES = 512  # Of one position, across the lanes.
TOURNAMENT_ROWS = 1040  # Not a power of two, which would put neighbouring rows in the same cache set.
TOURNAMENT_BYTES = 128


def _lanes_on_outer(problem: Problem) -> bool:
    return problem.inner < min(problem.outer, LEAST_LANES)


def _arrays(job: Job, lanes_on_outer: bool) -> list[Array]:
    return [array.swapaxes(0, 1) if lanes_on_outer else array for array in job[1:]]


class Network(NamedTuple):
    """Sort many short rows at once with a min/max network, a row to each lane, reading them where they lie."""

    cores: int
    lanes_on_outer: bool

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        if not isinstance(problem.goal, Ranks) or problem.n > NETWORK_ROWS:
            return None
        return cls(cores_for(8 * problem.rows * problem.n, problem.rows // 64, problem.cores), _lanes_on_outer(problem))

    def run(self, device: Device, job: Job) -> None:
        shape = (NETWORK_ROWS + 1, NETWORK_BYTES // max(job.x.itemsize, 2))
        arguments = (*_arrays(job, self.lanes_on_outer), network.merge_steps(job.x.shape[2]))
        device.launch(network.select_across, self.cores, *arguments, nans=job.goal.nans, shape=shape)


class Tournament(NamedTuple):
    """Keep the best few of many short rows at once with min/max networks, a row to each lane."""

    cores: int
    lanes_on_outer: bool
    grouped: bool

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        goal, n = problem.goal, problem.n
        if (
            not isinstance(goal, Best)
            or goal.k > tournament.MOST_K
            or n > TOURNAMENT_ROWS
            or problem.dtype.itemsize > 4
        ):
            return None
        cores = cores_for(4 * problem.rows * (n + 8 * goal.k), problem.rows // 64, problem.cores)
        return cls(cores, _lanes_on_outer(problem), n >= 3 * tournament.GROUP * goal.k)

    def merges(self, n: int, k: int) -> int:
        """How often a record meets a bank, for one row. The route's time goes with it."""
        return (n // tournament.GROUP + tournament.GROUP * k if self.grouped else n) * -(-k // network.WAYS)

    def run(self, device: Device, job: Job) -> None:
        values, indices, x, lengths = _arrays(job, self.lanes_on_outer)
        flags = (abs(x.strides[1]) < abs(x.strides[2]), self.grouped, job.goal.ordered)
        shape = (TOURNAMENT_ROWS, TOURNAMENT_BYTES // max(x.itemsize, 2))
        arguments = (values, indices, x, lengths, *flags)
        device.launch(tournament.top_k_across, self.cores, *arguments, descending=job.goal.descending, shape=shape)
