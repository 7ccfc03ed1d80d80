"""Choose a GPU route. The limits come from counting work, and have not been tuned on a GPU."""

from ptokit.selection.plans import Best, Choice, Plan, Problem
from ptokit.selection.targets.cuda.selecting import BlockSelect, SplitSelect, WarpSelect, useful_segments
from ptokit.selection.targets.cuda.sizes import WARP_ROW, has_route
from ptokit.selection.targets.cuda.sorting import BlockSort, GridSort, WarpSort

ROUTES: tuple[type[Plan], ...] = (WarpSort, BlockSort, GridSort, WarpSelect, BlockSelect, SplitSelect)
_SEGMENTS_WORTH_LAUNCHES = 4


def choose(problem: Problem) -> Choice:
    goal = problem.goal
    if not has_route(problem):
        raise ValueError("a GPU runs topk, sort, kthvalue, median and nanmedian, on an axis shorter than 2**32")
    if warp := WarpSort.fit(problem):
        return Choice(warp, "the rows are short")
    if isinstance(goal, Best) and goal.ordered:
        if 4 * goal.k >= problem.n and (block := BlockSort.fit(problem)):
            return Choice(block, "selecting first would save little sorting, and a row fits in shared memory")
        if 2 * goal.k > problem.n:
            return Choice(GridSort(), "selecting first would save little sorting, and the rows are long")
    if problem.n <= 4 * WARP_ROW:
        return Choice(WarpSelect(), "the rows are too short to keep a block busy")
    if useful_segments(problem) >= _SEGMENTS_WORTH_LAUNCHES and (split := SplitSelect.fit(problem)):
        return Choice(split, "the rows are long, and too few to fill the GPU with a block each")
    return Choice(BlockSelect(), "the rows are too many or too short to gain from being cut up")
