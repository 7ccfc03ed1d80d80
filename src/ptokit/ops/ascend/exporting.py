"""An operator's kernel for one call, written as PTO C++."""

from __future__ import annotations

import dataclasses
import inspect
import os
from pathlib import Path
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends import ascend
from ptokit.lang import Kernel
from ptokit.ops.workloads import Workload


def export(workload: Workload, directory: str | os.PathLike[str]) -> list[Path]:
    """The launcher takes the values, the indices, the input, each row's ranks or length, and then any workspaces."""
    job, (plan, reason), paths = workload.job(), workload.choice(), []
    description = (
        f"For {workload} on {workload.target}, the planner chose {plan!r}: {reason}. {inspect.getdoc(plan)} "
        f"`x` and `values` hold {workload.dtype}, passed as its bits. Ranks count from 0, and any other tensor that is "
        "written, apart from `indices`, is a workspace."
    )

    def record(kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        program, values = kernel.bind(*arguments, target=workload.target, as_exported=True, **constants)
        if any(np.may_share_memory(value, job.x) and not value.flags.c_contiguous for value in values):
            raise ValueError(f"on a chip, {type(plan).__name__} needs contiguous rows; export with that axis last")
        written = ir.written_tensors(program)
        # A workspace holds whatever this process last kept there, which does not belong in a file.
        pairs = zip(program.parameters, values, strict=True)
        values = [np.zeros_like(value) if part in written else value for part, value in pairs]
        program, route = (
            dataclasses.replace(program, name=workload.operator),
            ascend.Route(type(plan).__name__, description),
        )
        paths.extend(ascend.export(program, directory, cores, values, route))

    plan.run(record, job)
    return paths
