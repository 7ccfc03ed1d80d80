"""The GPU's sizes: of tiles, which set a block's threads and shared memory, and of what its routes can count."""

from __future__ import annotations

from ptokit.dtypes import DType
from ptokit.lang.kernel import MAX_CORES
from ptokit.selection.plans import Best, Problem
from ptokit.selection.tuning import Tuning

WARP_ROW = 256  # A tile of this size gets a block of one warp.
CHUNK = 4096
MOST_SEGMENTS = 1024


def tiles_of(size: int) -> Tuning:
    return Tuning(capacity=size, chunk=size)


def capacity_for(n: int, dtype: DType) -> int | None:
    """The tile that sorts n elements. Wide keys take more tiles to sort, so they get smaller ones."""
    capacities = (WARP_ROW, 1024) if dtype.itemsize == 8 else (WARP_ROW, 1024, 4096)
    return next((capacity for capacity in capacities if n <= capacity), None)


def cores_for(shape: tuple[int, ...], parts: int = 1) -> int:
    """The GPU deals out blocks by itself, so each of the `parts` of each row may as well have one."""
    return min(shape[0] * shape[1] * parts, MAX_CORES)


def has_route(problem: Problem) -> bool:
    """Counts are 32 bits wide, and a row gives one rank, with its index."""
    goal = problem.goal
    return problem.n < 1 << 32 and (isinstance(goal, Best) or (goal.count == 1 and goal.with_indices))
