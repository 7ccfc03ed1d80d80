"""Time an Ascend route."""

from typing import Any

from ptokit.backends import sim
from ptokit.lang import Kernel
from ptokit.ops.plans import Job, Plan


def profile_plan(plan: Plan, job: Job, target: str, name: str | None = None, **options: Any) -> sim.Profile:
    """Do a job in the simulator, as it would be exported, and time all of its launches. Options are the simulator's."""
    parts: list[sim.Profile] = []

    def runner(kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        program, values = kernel.bind(*arguments, target=target, as_exported=True, **constants)
        parts.append(sim.timed_run(program, cores, values, step_limit=sim.NO_LIMIT, **options))

    plan.run(runner, job)
    return sim.Profile.of_sequence(name or type(plan).__name__, parts)
