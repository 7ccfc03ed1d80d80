"""Fit what each step of the Ascend routes takes to profiles of their kernels, and write it where the planner reads it.

Run it after a change to those kernels, to the compiler or to the timing model's costs:

    python tools/fit_ascend_cycles.py [ROUTE ...]

Each route is profiled on small seeded shapes, and the cycles of its steps are those that give the least
squared relative error, with none below zero. Each route's errors are printed.
"""

import itertools
import json
import math
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ptokit.dtypes import F32, Array
from ptokit.isa.targets import TARGETS
from ptokit.ops.profiling import profile_plan
from ptokit.ops.workloads import random_job
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best, Problem, Ranks
from ptokit.selection.targets.ascend import estimates, planner
from ptokit.selection.targets.ascend.sorting import Axis32, Rows32

TABLE = Path(estimates.__file__).with_name("cycles.json")
GOALS: tuple[Best | Ranks, ...] = (Best(1, descending=True), Ranks(1, Nans.PROPAGATE))
SAMPLES = 14
LONGEST = 1 << 17
SHORT = (30, 100, 400)
MOST_RANKS = 3
MOST_CORES = 16
TALLEST = 128


def spread(random: np.random.Generator, least: int, most: int) -> int:
    """A number that is as likely to fall in one octave as in another."""
    return int(least * ((most + 1) / least) ** random.random())


def samples(route: type[planner.TimedPlan], least: Problem) -> Iterator[tuple[planner.TimedPlan, Problem]]:
    """Problems like `least` that give each core one row or one tile, with lengths spread evenly over seven octaves.

    A few short rows follow, which show the fixed costs.
    """
    random = np.random.default_rng(zlib.crc32(estimates.kind_of(route.__name__, least).encode()))
    longest = max(n for n in (1 << power for power in range(LONGEST.bit_length())) if route.fit(least._replace(n=n)))
    tiled, best = issubclass(route, Rows32), isinstance(least.goal, Best)
    lengths = (math.ceil(longest / 2 ** (7 * (number + random.random()) / SAMPLES)) for number in range(SAMPLES))
    for n in itertools.islice(lengths, SAMPLES // 2) if tiled else itertools.chain(lengths, SHORT):
        plan, problem = None, least
        while plan is None or (isinstance(plan, Rows32) and plan.tiles(problem) > 1):
            count = n if best and random.random() < 0.2 else spread(random, 1, n if best or tiled else MOST_RANKS)
            rows, cores = (spread(random, 1, TALLEST), 1) if tiled else (1, spread(random, 1, MOST_CORES))
            goal, across = type(least.goal)(count, *least.goal[1:]), issubclass(route, Axis32)
            problem = least._replace(goal=goal, inner=rows, n=n, cores=cores, side_by_side=across)
            plan = route.fit(problem)
        yield plan, problem


def least_squares(counts: Array, delays: Array, cycles: Array) -> Array:
    """Steps that come out below zero are dropped, one at a time."""
    relative, kept = counts / cycles[:, None], np.asarray(counts.any(axis=0))
    scale = np.maximum(relative.max(axis=0), np.finfo(float).tiny)
    while True:
        each = np.zeros(len(kept))
        each[kept] = np.linalg.lstsq((relative / scale)[:, kept], 1 - delays / cycles, rcond=1e-6)[0]
        if each.min() >= 0:
            fitted: Array = each / scale
            return fitted
        kept[each.argmin()] = False


def profiled(plan: planner.TimedPlan, problem: Problem) -> float:
    assert problem.target is not None
    return profile_plan(plan, random_job(problem), problem.target, checks=False).cycles


def fit(route: type[planner.TimedPlan], least: Problem) -> tuple[dict[str, float], Array]:
    """The cycles of each step, and each profile's relative error."""
    runs = list(samples(route, least))
    steps, cycles = [plan.steps(problem) for plan, problem in runs], np.array([profiled(*run) for run in runs])
    counts, delays = np.array([list(each.counts.values()) for each in steps], float), np.array([s.delay for s in steps])
    each = least_squares(counts, delays, cycles)
    named = {name: float(f"{value:.3g}") for name, value in zip(steps[0].counts, each, strict=True) if value}
    return named, abs((counts @ each + delays) / cycles - 1)


def least_problems() -> Iterator[Problem]:
    for (name, target), goal in itertools.product(TARGETS.items(), GOALS):
        yield Problem(goal, 1, 1, 1, F32, target.vector_cores, name)


def main(names: list[str]) -> None:
    table = json.loads(TABLE.read_text("utf-8")) if names else {}
    for route in (route for route in planner.ROUTES if not names or route.__name__ in names):
        errors = []
        for least in least_problems():
            if route.fit(least):
                table[estimates.kind_of(route.__name__, least)], error = fit(route, least)
                errors += list(error)
        print(f"{route.__name__}: the median error is {np.median(errors):.0%}, and the worst {max(errors):.0%}")
    lines = (f"  {json.dumps(kind)}: {json.dumps(steps)}" for kind, steps in sorted(table.items()))
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
