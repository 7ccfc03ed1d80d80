"""Choose the Ascend route, and its number of cores, that the timing model's costs make the quickest."""

from typing import Protocol

from ptokit.ops.ascend.launch import LONGEST_ROW, cores_of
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
    for route in ROUTES:
        if issubclass(route, Rows32) and route.across != problem.side_by_side:
            continue  # Its tiles would be moved an element at a time.
        if plans := dict.fromkeys(filter(None, map(route.fit, offers))):
            found.append(min(((plan.cycles(problem), plan) for plan in plans), key=lambda pair: pair[0]))
    return sorted(found, key=lambda pair: pair[0])


def choose(problem: Problem) -> Choice:
    if problem.n > LONGEST_ROW:
        raise ValueError(f"on {problem.target} an axis may have at most {LONGEST_ROW} elements, not {problem.n}")
    (cycles, plan), *others = candidates(problem)
    if not others:
        return Choice(plan, f"it is the only route that takes this, at an estimated {cycles:,.0f} cycles")
    next_cycles, runner_up = others[0]
    return Choice(
        plan,
        f"it takes an estimated {cycles:,.0f} cycles, and {type(runner_up).__name__}, the next, {next_cycles:,.0f}",
    )
