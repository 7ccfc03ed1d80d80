"""The planner: a pure function from a problem to a route."""

import functools
import importlib
from typing import Any

from ptokit.selection.plans import Choice, Problem

_PLANNERS = {None: "cpu", "a5": "ascend", "a2a3": "ascend", "cuda": "cuda"}


def planner_for(target: str | None) -> Any:
    """The module with a target's `ROUTES` and its `choose`. Only the one in use is imported."""
    if target not in _PLANNERS:
        raise ValueError(f"target must be one of {', '.join(map(repr, _PLANNERS))}, not {target!r}")
    return importlib.import_module(f"ptokit.selection.targets.{_PLANNERS[target]}.planner")


@functools.lru_cache(maxsize=1024)
def choose(problem: Problem) -> Choice:
    choice: Choice = planner_for(problem.target).choose(problem)
    return choice
