"""Choose a GPU route. The limits come from counting work, and have not been tuned on a GPU."""

from ptokit.selection.plans import Best, Choice, Plan, Problem
from ptokit.selection.targets.cuda.selecting import Band, BlockSelect, Knockout, SplitSelect, Threshold
from ptokit.selection.targets.cuda.sizes import WARP_ROW, has_route, most_segments
from ptokit.selection.targets.cuda.sorting import BlockSort, GridSort

ROUTES: tuple[type[Plan], ...] = (Knockout, BlockSort, BlockSelect, Threshold, Band, SplitSelect, GridSort)
_SEGMENTS_WORTH_LAUNCHES = 16
_RANKS_WORTH_SORTING = 6  # On chip. A long row's sort goes through global memory at every level.
_RANKS_WORTH_LONG_SORTING = 32


def choose(problem: Problem) -> Choice:
    if not has_route(problem):
        raise ValueError("on a GPU the axis must be shorter than 2**32")
    return _best(problem, problem.goal) if isinstance(problem.goal, Best) else _ranks(problem)


def _best(problem: Problem, goal: Best) -> Choice:
    if knockout := Knockout.fit(problem):
        return Choice(knockout, "k is small, and a row fits in registers")
    if (problem.n <= WARP_ROW or 4 * goal.k >= problem.n) and (sort := BlockSort.fit(problem)):
        return Choice(sort, "selecting first would save little sorting, and a row fits in shared memory")
    if select := BlockSelect.fit(problem):
        return Choice(select, "a row fits in shared memory")
    if threshold := Threshold.fit(problem):
        return Choice(threshold, "a row does not fit in shared memory, but its best k do")
    if goal.ordered and 2 * goal.k > problem.n:
        return Choice(GridSort(), "selecting first would save little sorting, and the rows are long")
    return _split(problem, "the best k do not fit in shared memory")


def _ranks(problem: Problem) -> Choice:
    if (problem.n <= WARP_ROW or problem.results > _RANKS_WORTH_SORTING) and (sort := BlockSort.fit(problem)):
        return Choice(sort, "one sort in shared memory costs less than selecting each rank")
    if select := BlockSelect.fit(problem):
        return Choice(select, "a row fits in shared memory")
    if problem.results > _RANKS_WORTH_LONG_SORTING:
        return Choice(GridSort(), "one sort costs less than selecting each rank")
    if most_segments(problem, problem.rows) < _SEGMENTS_WORTH_LAUNCHES and (band := Band.fit(problem)):
        return Choice(band, "the rows are too many or too short to gain from being cut up")
    return _split(problem, "the rows are long, and too few to fill the GPU with a block each")


def _split(problem: Problem, reason: str) -> Choice:
    plan = SplitSelect.fit(problem)
    assert plan
    return Choice(plan, reason)
