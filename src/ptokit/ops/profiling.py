"""Time an Ascend route."""

from typing import Any

from ptokit.backends import sim
from ptokit.backends.device import CPU
from ptokit.selection.plans import Job, Plan


def profile_plan(plan: Plan, job: Job, target: str, name: str | None = None, **options: Any) -> sim.Profile:
    """Do a job in the simulator, as it would be exported, and time all of its launches. Options are the simulator's."""
    recording, parts = CPU.record(launching=False), []
    plan.run(recording, job)
    for launch in recording.launches:
        program, values = launch.for_chip(target)
        parts.append(sim.timed_run(program, launch.cores, values, step_limit=sim.NO_LIMIT, **options))
    return sim.Profile.of_sequence(name or type(plan).__name__, parts)
