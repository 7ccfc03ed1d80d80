"""Choose the Ascend route, and its number of cores, that the timing model's costs make the quickest."""

from typing import Protocol

from ptokit.selection.plans import Choice, Plan, Problem
from ptokit.selection.targets.ascend import estimates, selecting, sorting
from ptokit.selection.targets.ascend.launch import cores_of

LONGEST_ROW = 1 << 30  # Positions are 32-bit.


class TimedPlan(Plan, Protocol):
    def steps(self, problem: Problem) -> estimates.Steps:
        """How often its slowest core does each kind of step."""


_ALONG = (sorting.Rows32, sorting.Rows128, sorting.Rows512, sorting.RepeatedArgmax)
_ACROSS = (sorting.Axis32, sorting.Axis128)
ROUTES: tuple[type[TimedPlan], ...] = (
    *(*_ALONG, *_ACROSS, sorting.MergeSort, sorting.BlockMerge),
    *(selecting.ResidentRadix, selecting.StreamingRadix, selecting.SplitResidentRadix, selecting.SplitStreamingRadix),
    *(selecting.DirectRadix, selecting.RunningThreshold, selecting.SplitThreshold),
)


def candidates(problem: Problem) -> list[tuple[float, TimedPlan]]:
    """The best plan of each route that takes the problem, with its cycles, quickest first.

    A larger team is not always quicker, so each route is also offered half the cores, a quarter and so on.
    """
    cores, found = cores_of(problem), []
    offers = [problem._replace(cores=cores >> halvings) for halvings in reversed(range(cores.bit_length()))]
    # These would move their tiles an element at a time.
    unsuited = _ALONG if problem.side_by_side else _ACROSS
    for route in ROUTES:
        if route in unsuited:
            continue
        if plans := dict.fromkeys(filter(None, map(route.fit, offers))):
            timed = ((estimates.cycles(route.__name__, problem, plan.steps(problem)), plan) for plan in plans)
            found.append(min(timed, key=lambda pair: pair[0]))
    return sorted(found, key=lambda pair: pair[0])


def choose(problem: Problem) -> Choice:
    if problem.n > LONGEST_ROW:
        raise ValueError(f"on {problem.target} an axis may have at most {LONGEST_ROW} elements, not {problem.n}")
    (cycles, plan), *others = candidates(problem)
    reason = f"an estimated {cycles:,.0f} cycles"
    if not others:
        return Choice(plan, f"{reason}, and no other route takes this")
    return Choice(plan, f"{reason}, against {others[0][0]:,.0f} for {type(others[0][1]).__name__}, the next quickest")
