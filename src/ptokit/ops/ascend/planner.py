"""Choose an Ascend route."""

from ptokit.ops.ascend.selecting import (
    ResidentRadix,
    RunningThreshold,
    SplitResidentRadix,
    SplitStreamingRadix,
    SplitThreshold,
    StreamingRadix,
)
from ptokit.ops.ascend.sorting import Axis32, Axis128, BlockMerge, MergeSort, Rows32, Rows128, Rows512
from ptokit.ops.plans import Choice, Plan, Problem

ROUTES: tuple[type[Plan], ...] = (
    *(Rows32, Rows128, Rows512, Axis32, Axis128, MergeSort, BlockMerge),
    *(ResidentRadix, StreamingRadix, SplitResidentRadix, SplitStreamingRadix, RunningThreshold, SplitThreshold),
)


def choose(problem: Problem) -> Choice:
    short = (Axis32, Axis128) if problem.side_by_side else (Rows32, Rows128, Rows512)
    split = (SplitResidentRadix, SplitStreamingRadix) if 2 * problem.rows <= problem.cores else ()
    for route in (*short, MergeSort, ResidentRadix, *split, StreamingRadix, BlockMerge):
        if plan := route.fit(problem):
            return Choice(plan, "it is the first route, from short rows to long, that takes these")
    raise ValueError(f"a row on {problem.target} has at most 2^30 elements, not {problem.n}")
