"""Choose a CPU route. The limits are where the measured costs of two routes meet."""

from ptokit.selection.plans import Best, Choice, Plan, Problem, Ranks
from ptokit.selection.targets.cpu.best import Extreme, SegmentThreshold, Threshold, useful_segments
from ptokit.selection.targets.cpu.long_ranks import SplitBand, rank_plan
from ptokit.selection.targets.cpu.long_sort import RadixSort
from ptokit.selection.targets.cpu.many_ranks import CountThenPick, SortThenPick
from ptokit.selection.targets.cpu.panels import Panels
from ptokit.selection.targets.cpu.ranks import Band
from ptokit.selection.targets.cpu.short_rows import Network, Tournament
from ptokit.selection.targets.cpu.sides import Extract
from ptokit.selection.targets.cpu.sizes import for_sorts
from ptokit.selection.targets.cpu.sliced_sort import SlicedSort, sort_plan
from ptokit.selection.targets.cpu.sliding import Sliding
from ptokit.selection.targets.cpu.tile_sort import TileSort

ROUTES: tuple[type[Plan], ...] = (
    *(Tournament, TileSort, SlicedSort, Extreme, Threshold, SegmentThreshold, RadixSort, Extract),
    *(Network, Sliding, Band, SplitBand, SortThenPick, CountThenPick, Panels),
)


def choose(problem: Problem) -> Choice:
    goal = problem.goal
    choice = _best(problem, goal) if isinstance(goal, Best) else _ranks(problem, goal)
    in_lanes = isinstance(choice.plan, Network | Tournament | Sliding)
    if not in_lanes and Panels.pays(problem) and (panels := Panels.fit(problem)):
        return Choice(panels, "a row's elements are far apart, but next to those of its neighbours")
    return choice


def _best(problem: Problem, goal: Best) -> Choice:
    if Network.pays(problem) and (network := Network.fit(problem)):
        return Choice(network, "the rows are short and many, and only their values are wanted")
    if (lanes := Tournament.fit(problem)) and lanes.pays(problem):
        return Choice(lanes, "the rows are short and many, and k is small")
    if not (goal.with_values and goal.with_indices):
        return Choice(sort_plan(problem), "it is a whole sort with one output")
    if goal.ordered and (problem.n <= 32 or 2 * goal.k + 128 * goal.k // problem.n > problem.n):
        plan = sort_plan(problem)
        where = "are long" if isinstance(plan, RadixSort) else "fit on chip"
        return Choice(plan, f"selecting first would save little sorting, and the rows {where}")
    if goal.ordered and goal.k > 1 << 15 and problem.n >= 1 << 20 and 2 * problem.rows <= problem.cores:
        return Choice(RadixSort(problem.cores), "the rows are few, and k is large enough for all cores to sort")
    segments = useful_segments(problem)
    if segments > 1 and (split := SegmentThreshold.fit(problem, segments)):
        return Choice(split, "k fits on chip, and the rows are too few or too long for one core each")
    if only := Extreme.fit(problem):
        return Choice(only, "only the best element is wanted")
    if whole := Threshold.fit(problem):
        return Choice(whole, "k fits on chip, so one read of each row is enough")
    return Choice((RadixSort if goal.ordered else Extract)(problem.cores), "k does not fit on chip")


def _ranks(problem: Problem, goal: Ranks) -> Choice:
    if sliding := Sliding.fit(problem):
        return Choice(sliding, "the rows are long windows that overlap")
    if Network.pays(problem) and (network := Network.fit(problem)):
        return Choice(network, "the rows are short and many")
    if goal.count > 6 and (thinned := SortThenPick.fit(problem)) and thinned.thins:
        return Choice(thinned, "so many ranks would cost more than one tally of a row that fits on chip")
    if goal.count > max(problem.n.bit_length() ** 2 // 14, 2):
        is_long = problem.n > max(for_sorts(problem.dtype).capacity, 128 * goal.count)
        if is_long and (counted := CountThenPick.fit(problem)):
            return Choice(counted, "so many ranks would cost more than counting all keys")
        if whole := SortThenPick.fit(problem):
            return Choice(whole, "so many ranks would cost more than a sort")
    plan = rank_plan(problem)
    if isinstance(plan, Band):
        return Choice(plan, "the band around a rank fits on chip")
    return Choice(plan, "the rows are long enough for all cores to share each one")
