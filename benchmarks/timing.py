"""How a call is timed."""

import statistics
import time
from collections.abc import Callable


def seconds(call: Callable[[], object], budget: float = 0.3) -> float:
    """The median of as many calls as fit the budget, at least three, after one that is not counted.

    A call that takes several budgets by itself is timed only once more.
    """
    time.sleep(min(budget, 0.02))  # Let the last contestant's threads stop spinning.
    times: list[float] = []
    while len(times) < (2 if times and times[0] > 3 * budget else 4) or sum(times[1:]) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def table(headings: list[str], rows: list[list[object]]) -> str:
    """In Markdown, so that it can go into the docs as it is."""
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (headings, ["---"] * len(headings), *rows))
