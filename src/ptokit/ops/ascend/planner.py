"""Choose an Ascend route."""

from ptokit.ops.ascend.selecting import ResidentRadix, SplitRadix, StreamingRadix
from ptokit.ops.ascend.sorting import MergeSort
from ptokit.ops.plans import Choice, Plan, Problem

ROUTES: tuple[type[Plan], ...] = (MergeSort, ResidentRadix, StreamingRadix, SplitRadix)


def choose(problem: Problem) -> Choice:
    if plan := MergeSort.fit(problem) or ResidentRadix.fit(problem):
        return Choice(plan, "the rows fit on chip")
    if long := (SplitRadix if 2 * problem.rows <= problem.cores else StreamingRadix).fit(problem):
        return Choice(long, "the rows do not fit on chip")
    raise ValueError(f"no route on {problem.target} does {problem.goal} for {problem.n} {problem.dtype} elements")
