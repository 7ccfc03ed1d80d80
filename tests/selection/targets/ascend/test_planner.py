"""The Ascend planner's choices compile for their chips, and are the quickest that the profiler finds."""

import itertools

import numpy as np
import pytest
from support.selection import DTYPES, assert_same, expected_best

from ptokit import ir
from ptokit.backends.device import CPU
from ptokit.isa.targets import TARGETS
from ptokit.ops.profiling import profile_plan
from ptokit.ops.workloads import random_job
from ptokit.passes.scheduling.schedule import schedule
from ptokit.selection.contract import Nans
from ptokit.selection.planner import choose
from ptokit.selection.plans import Best, Problem, Ranks
from ptokit.selection.targets.ascend.planner import ROUTES, candidates

F32 = np.dtype(np.float32)


def grid(target, dtypes):
    cores = TARGETS[target].vector_cores
    for dtype, rows, n in itertools.product(dtypes, (1, 7, 3000), (1, 30, 100, 400, 3000, 20000, 1 << 22)):
        goals = [Best(min(k, n), True) for k in (8, 2048, n)]
        goals += [Best(-(-n // 2), False, False), Ranks(1, Nans.MEDIAN_OF_REST), Ranks(40, Nans.ORDERED, False)]
        for goal, side_by_side in itertools.product(goals, (False, True) if rows > 1 else (False,)):
            yield Problem(goal, 1, rows, n, np.dtype(dtype), cores, target, side_by_side)


def exported_launches(plan, problem):
    """Shapes compile nothing, so a one-element job gives the same program as the problem's own."""
    goal = problem.goal._replace(k=1) if isinstance(problem.goal, Best) else problem.goal
    recording = CPU.record(launching=False)
    plan.run(recording, random_job(problem._replace(goal=goal, inner=1, n=1)))
    return [(launch.for_chip(problem.target)[0], launch.cores) for launch in recording.launches]


def check_compiles(target, problems):
    programs = set()
    for problem in problems:
        [(program, cores)] = exported_launches(choose(problem).plan, problem)
        assert 1 <= cores <= TARGETS[target].vector_cores
        programs.add(program)
    for program in programs:
        calls = [statement for statement in ir.walk(schedule(program).body) if isinstance(statement, ir.Call)]
        assert not any(call.form.extension for call in calls)
        assert target == "a5" or not any(call.form.name == "THISTOGRAM" for call in calls)
    return len(programs)


def test_every_problem_has_a_plan_and_every_route_is_chosen_somewhere():
    choices = [choose(problem) for problem in (*grid("a5", ["f4", "u8"]), *grid("a2a3", ["i1"]))]
    assert {type(plan) for plan, _ in choices} == set(ROUTES)
    assert all("cycles" in reason for _, reason in choices)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_top_k_plans_are_one_launch_that_fits_the_chip(target):
    problems = [p for p in grid(target, [F32]) if p.goal in (Best(8, True), Best(2048, True)) and p.inner == 7]
    assert check_compiles(target, problems) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_plans_of_every_type_are_one_launch_that_fits_the_chip(target):
    assert check_compiles(target, list(grid(target, DTYPES))[::89]) >= 20


def test_an_axis_too_long_for_32_bit_positions_is_refused():
    with pytest.raises(ValueError, match=r"a2a3 .* not 2147483648"):
        choose(Problem(Best(5), 1, 1, 1 << 31, F32, 48, "a2a3"))


def test_the_published_top_k_tiling_is_a_merge_sort_on_every_core():
    plan = choose(Problem(Best(1000, True), 1, 4800, 1024, F32, 48, "a2a3")).plan
    assert (type(plan).__name__, plan.cores) == ("MergeSort", 48)


def check_choice(target, goal, rows, n, dtype, cores, side_by_side=False):
    """Routes whose estimate is over twice the best are not profiled."""
    problem = Problem(goal, 1, rows, n, np.dtype(dtype), cores, target, side_by_side)
    ranked, job = candidates(problem), random_job(problem)
    rivals = [(cycles, plan) for cycles, plan in ranked if cycles <= 2 * ranked[0][0]]
    profiled = [profile_plan(plan, job, target, checks=False).cycles for _, plan in rivals]
    assert choose(problem).plan == rivals[0][1] and profiled[0] <= 1.2 * min(profiled), (rivals, profiled)
    assert all(0.7 < cycles / real < 1.4 for (cycles, _), real in zip(rivals, profiled, strict=True)), (
        rivals,
        profiled,
    )
    if isinstance(goal, Best):
        assert_same(job[1:3], expected_best(job.x, goal))


@pytest.mark.sampled
@pytest.mark.parametrize(
    "case",
    [
        ("a2a3", Best(1000, True), 4, 1024, "f4", 2),
        ("a5", Best(2048, True), 1, 16384, "f4", 1),
        ("a2a3", Best(8, True), 1, 30000, "f4", 8),
    ],
    ids=str,
)
def test_the_choice_is_the_quickest_in_the_profiler(case):
    check_choice(*case)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "case",
    [
        (Best(3, True), 300, 20, "f4", 2),
        (Best(5, True), 100, 90, "f4", 2, True),
        (Best(100, True), 32, 400, "f4", 2),
        (Best(50, True), 2, 30000, "f4", 2),
        (Best(2048, True), 1, 65536, "f4", 16),
        (Best(30000, True), 1, 30000, "f4", 8),
        (Ranks(1), 4, 3000, "f4", 2),
        (Ranks(1), 1, 100000, "f4", 16),
        (Ranks(30), 2, 9000, "f4", 4),
    ],
    ids=str,
)
def test_the_choice_is_near_the_quickest_on_a_spread_of_shapes(target, case):
    check_choice(target, *case)
