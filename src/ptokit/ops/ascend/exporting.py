"""An operator's kernel for one call, written as PTO C++."""

from __future__ import annotations

import dataclasses
import inspect
import os
from pathlib import Path
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends import ascend, sim
from ptokit.lang import Kernel
from ptokit.ops.plans import Plan, Ranks
from ptokit.ops.workloads import Workload


def _route(workload: Workload, plan: Plan) -> ascend.Route:
    sentences = [
        f"The plan for {workload} is {plan!r}.",
        inspect.getdoc(plan) or "",
        f"`x` and `values` hold {workload.dtype}, passed as its bits.",
        "A tensor that is written, other than `values` and `indices`, is a workspace.",
    ]
    if isinstance(workload.goal, Ranks):
        sentences.append(f"The int32 input has each row's ranks, from 0: here {workload.ranks().ravel().tolist()}.")
    return ascend.Route(type(plan).__name__, " ".join(sentences))


def export(workload: Workload, directory: str | os.PathLike[str]) -> list[Path]:
    job, plan, launches = workload.job(), workload.choice().plan, []

    def record(kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        launches.append((cores, *kernel.bind(*arguments, target=workload.target, as_exported=True, **constants)))

    plan.run(record, job)
    ((cores, program, values),) = launches
    if any(np.may_share_memory(value, job.x) and not value.flags.c_contiguous for value in values):
        raise ValueError(f"on a chip, {type(plan).__name__} needs contiguous rows; export with that axis last")
    # A workspace holds whatever this process last kept there, which does not belong in a file.
    written, pairs = ir.written_tensors(program), zip(program.parameters, values, strict=True)
    values = [np.zeros_like(value) if part in written else value for part, value in pairs]
    program = dataclasses.replace(program, name=workload.operator)
    return ascend.export(program, directory, cores, values, _route(workload, plan), step_limit=sim.NO_LIMIT)
