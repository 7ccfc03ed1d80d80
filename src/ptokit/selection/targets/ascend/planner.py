"""Choose the Ascend route, and its number of cores, that the timing model's costs make the quickest."""

from typing import Protocol

from ptokit.selection.plans import Choice, Plan, Problem
from ptokit.selection.targets.ascend.launch import LONGEST_ROW, cores_of
from ptokit.selection.targets.ascend.selecting import (
    ResidentRadix,
    RunningThreshold,
    SplitResidentRadix,
    SplitStreamingRadix,
    SplitThreshold,
    StreamingRadix,
)
from ptokit.selection.targets.ascend.sorting import Axis32, Axis128, BlockMerge, MergeSort, Rows32, Rows128, Rows512


class TimedPlan(Plan, Protocol):
    def cycles(self, problem: Problem) -> float:
        """A closed-form estimate of what the profiler would report."""


ROUTES: tuple[type[TimedPlan], ...] = (
    *(Rows32, Rows128, Rows512, Axis32, Axis128, MergeSort, BlockMerge),
    *(ResidentRadix, StreamingRadix, SplitResidentRadix, SplitStreamingRadix, RunningThreshold, SplitThreshold),
)


def candidates(problem: Problem) -> list[tuple[float, TimedPlan]]:
    """The best plan of each route that takes the problem, with its cycles, quickest first.

    A larger team is not always quicker, so each route is also offered half the cores, a quarter and so on.
    """
    cores, found = cores_of(problem), []
    offers = [problem._replace(cores=cores >> halvings) for halvings in reversed(range(cores.bit_length()))]
    # These would move their tiles an element at a time.
    unsuited = (Rows32, Rows128, Rows512) if problem.side_by_side else (Axis32, Axis128)
    for route in ROUTES:
        if route in unsuited:
            continue
        if plans := dict.fromkeys(filter(None, map(route.fit, offers))):
            found.append(min(((plan.cycles(problem), plan) for plan in plans), key=lambda pair: pair[0]))
    return sorted(found, key=lambda pair: pair[0])


def choose(problem: Problem) -> Choice:
    if problem.n > LONGEST_ROW:
        raise ValueError(f"on {problem.target} an axis may have at most {LONGEST_ROW} elements, not {problem.n}")
    (cycles, plan), *others = candidates(problem)
    reason = f"an estimated {cycles:,.0f} cycles"
    if not others:
        return Choice(plan, f"{reason}, and no other route takes this")
    return Choice(plan, f"{reason}, against {others[0][0]:,.0f} for {type(others[0][1]).__name__}, the next quickest")
