"""An operator's launches for one call, written as PTO C++ or as CUDA C++."""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ptokit import ir
from ptokit.backends.device import CPU, Recording, Unplaced, loaded
from ptokit.ops.workloads import Workload
from ptokit.selection.plans import Job, Plan, Ranks


def export(workload: Workload, directory: str | os.PathLike[str]) -> list[Path]:
    on_gpu, plan = workload.target == "cuda", workload.choice().plan
    recording = (Unplaced() if on_gpu else CPU).record(launching=False)
    job = workload.job_on(recording) if on_gpu else workload.job()
    plan.run(recording, job)
    return _as_cuda(workload, recording, directory) if on_gpu else _as_pto(workload, plan, job, recording, directory)


def _translated(key: str, program: Callable[[], ir.Program]) -> ir.Program:
    return program()


def _as_cuda(workload: Workload, recording: Recording, directory: str | os.PathLike[str]) -> list[Path]:
    """The exported function takes the values, the indices, the input and then any workspaces, all dense."""
    from ptokit.backends.cuda.device import device_arguments
    from ptokit.backends.cuda.exporting import Step, export_steps

    steps = [
        Step(loaded(_translated, kernel, arguments, constants), cores, device_arguments(arguments))
        for kernel, cores, arguments, constants in recording.launches
    ]
    return export_steps(workload.operator, directory, recording.buffers, steps)


def _as_pto(
    workload: Workload, plan: Plan, job: Job, recording: Recording, directory: str | os.PathLike[str]
) -> list[Path]:
    from ptokit.backends import ascend, sim

    (launch,) = recording.launches
    program, values = launch.for_chip(workload.target)
    if any(np.may_share_memory(value, job.x) and not value.flags.c_contiguous for value in values):
        raise ValueError(f"on a chip, {type(plan).__name__} needs contiguous rows; export with that axis last")
    # A workspace holds whatever this process last kept there, which does not belong in a file.
    written, pairs = ir.written_tensors(program), zip(program.parameters, values, strict=True)
    values = [np.zeros_like(value) if part in written else value for part, value in pairs]
    program = dataclasses.replace(program, name=workload.operator)
    route = ascend.Route(type(plan).__name__, _description(workload, plan))
    return ascend.export(program, directory, launch.cores, values, route, step_limit=sim.NO_LIMIT)


def _description(workload: Workload, plan: Plan) -> str:
    sentences = [
        f"The plan for {workload} is {plan!r}.",
        inspect.getdoc(plan) or "",
        f"`x` and `values` hold {workload.dtype}, passed as its bits.",
        "A tensor that is written, other than `values` and `indices`, is a workspace.",
    ]
    if isinstance(workload.goal, Ranks):
        sentences.append(f"The int32 input has each row's ranks, from 0: here {workload.ranks().ravel().tolist()}.")
    return " ".join(sentences)
