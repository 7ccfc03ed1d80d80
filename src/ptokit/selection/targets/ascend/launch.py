"""From a problem to a launch's cores and constants, and from a job to a kernel's first four arguments."""

import numpy as np

from ptokit.dtypes import I32, Array, DType, is_float, signed
from ptokit.isa.targets import TARGETS
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Job, Problem, Ranks
from ptokit.selection.targets.ascend.sizes import TUNINGS, Spec


def target_of(problem: Problem) -> str:
    if problem.target is None or problem.target not in TARGETS:
        raise ValueError(f"an Ascend route needs the target 'a5' or 'a2a3', not {problem.target!r}")
    return problem.target


def cores_of(problem: Problem) -> int:
    return min(problem.cores, TARGETS[target_of(problem)].vector_cores)


def teams_for(problem: Problem, smallest: int = 1) -> tuple[int, int]:
    """How many teams there are, and their size. Teams have `smallest` cores or more, if there are that many."""
    cores = cores_of(problem)
    size = min(max(cores // problem.rows, smallest), cores)
    return min(cores // size, problem.rows), size


def _spec(target: str, goal: Best | Ranks, dtype: DType, ragged: bool) -> Spec:
    if isinstance(goal, Best):
        return Spec(target, TUNINGS[target].order(dtype, goal.descending), not goal.ordered, ragged)
    nans = Nans.ORDERED if goal.nans is Nans.PROPAGATE and not is_float(dtype) else goal.nans
    return Spec(target, TUNINGS[target].order(dtype), nans=nans, with_indices=goal.with_indices)


def spec_for(problem: Problem) -> Spec:
    """All but whether the rows have lengths, which only a job knows."""
    return _spec(target_of(problem), problem.goal, problem.dtype, ragged=False)


def spec_of(target: str, job: Job) -> Spec:
    return _spec(target, job.goal, job.x.dtype, job.given.size > 0)


def arrays_of(job: Job) -> tuple[Array, Array, Array, Array]:
    """Values, indices, the input, and each row's int32 ranks or length. Elements are passed as their bits."""
    bits = signed(job.x.dtype)
    given = job.given[..., None] if isinstance(job.goal, Best) else np.broadcast_to(job.given, job.values.shape)
    return job.values.view(bits), job.indices, job.x.view(bits), np.ascontiguousarray(given, I32)
