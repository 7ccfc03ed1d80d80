"""An operator's launches for one shape, written as CUDA C++."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ptokit import ir
from ptokit.backends.cuda.exporting import Step, export_steps
from ptokit.device_arrays import DeviceArray, dense_strides
from ptokit.dtypes import I64, DType
from ptokit.lang import Kernel
from ptokit.ops.gpu.calls import as_rows
from ptokit.ops.gpu.launching import DeviceRunner, device_arguments, signature
from ptokit.ops.plans import WHOLE_ROWS, Best, Job
from ptokit.ops.runners import keyed_program
from ptokit.ops.workloads import Workload


class _Recorder(DeviceRunner):
    def __init__(self) -> None:
        self.buffers: list[DeviceArray] = []
        self.steps: list[Step] = []
        self._programs: dict[tuple[Any, ...], ir.Program] = {}

    def __call__(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None:
        key = signature(kernel, arguments, constants)
        if key not in self._programs:
            self._programs[key] = keyed_program(kernel, arguments, constants)[1]()
        self.steps.append(Step(self._programs[key], cores, device_arguments(arguments)))

    def empty(self, name: str, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        taken = any(buffer.owner == name for buffer in self.buffers)
        owner = f"{name}_{len(self.buffers)}" if taken else name
        self.buffers.append(DeviceArray(0, dtype, shape, dense_strides(shape, dtype), owner=owner))
        return self.buffers[-1]


def export(workload: Workload, directory: str | os.PathLike[str]) -> list[Path]:
    """The exported function takes the values, the indices, the input and then any workspaces, all dense."""
    plan, goal, recorder = workload.choice().plan, workload.goal, _Recorder()
    shape, axis = workload.shape, workload.axis
    results = (*shape[:axis], goal.k if isinstance(goal, Best) else 1, *shape[axis + 1 :])
    arrays = (("values", results, workload.dtype), ("indices", results, I64), ("x", shape, workload.dtype))
    views = [as_rows(recorder.empty(*array), axis) for array in arrays]
    given = WHOLE_ROWS if isinstance(goal, Best) else workload.ranks()
    plan.run(recorder, Job._make((goal, *views, given)))
    return export_steps(workload.operator, directory, recorder.buffers, recorder.steps)
