"""What the GPU routes share. They only start kernels, and never look at what a kernel wrote."""

from __future__ import annotations

from ptokit.lang.kernel import MAX_CORES
from ptokit.selection.plans import Best, Problem

WARP_ROW = 256  # A tile of this size gets a block of one warp.


def cores_for(tasks: int) -> int:
    """The GPU deals out blocks by itself, so each task may as well have one."""
    return min(tasks, MAX_CORES)


def has_route(problem: Problem) -> bool:
    """Counts are 32 bits wide, and a row gives one rank, with its index."""
    goal = problem.goal
    return problem.n < 1 << 32 and (isinstance(goal, Best) or (goal.count == 1 and goal.with_indices))
