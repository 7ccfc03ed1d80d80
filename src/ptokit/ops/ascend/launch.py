"""From a problem to a kernel's constants, and from a job to its first four arguments."""

import numpy as np

from ptokit.dtypes import I32, Array, signed
from ptokit.isa.targets import TARGETS
from ptokit.kernels.ascend.spec import Spec
from ptokit.ops.plans import Best, Job, Problem

LONGEST_ROW = 1 << 30  # Positions are 32-bit.


def target_of(problem: Problem) -> str:
    if problem.target not in TARGETS:
        raise ValueError(f"an Ascend route needs the target 'a5' or 'a2a3', not {problem.target!r}")
    return problem.target


def cores_of(problem: Problem) -> int:
    return min(problem.cores, TARGETS[target_of(problem)].vector_cores)


def spec_of(target: str, job: Job) -> Spec:
    goal, dtype = job.goal, job.x.dtype
    if isinstance(goal, Best):
        return Spec(target, dtype, goal.descending, by_position=not goal.ordered, ragged=bool(job.given.size))
    return Spec(target, dtype, nans=goal.nans, with_indices=goal.with_indices)


def arrays_of(job: Job) -> tuple[Array, Array, Array, Array]:
    """Values, indices, the input, and each row's int32 ranks or length. Elements are passed as their bits."""
    bits, rows = signed(job.x.dtype), job.x.shape[:2]
    if isinstance(job.goal, Best):
        given = job.given[..., None]
    else:
        given = np.broadcast_to(job.given, (*rows, job.goal.count))
    return job.values.view(bits), job.indices, job.x.view(bits), np.ascontiguousarray(given, I32)
