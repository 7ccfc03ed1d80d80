"""What the GPU routes share. They only start kernels, and never look at what a kernel wrote."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

from ptokit.device_arrays import DeviceArray
from ptokit.dtypes import DType
from ptokit.lang import Kernel
from ptokit.lang.kernel import MAX_CORES
from ptokit.ops.plans import Best, Problem, Runner

WARP_ROW = 256  # A tile of this size gets a block of one warp.


class DeviceRunner(abc.ABC):
    """A runner whose arrays are not on the host."""

    @abc.abstractmethod
    def __call__(self, kernel: Kernel, cores: int, /, *arguments: Any, **constants: Any) -> None: ...

    @abc.abstractmethod
    def empty(self, name: str, shape: tuple[int, ...], dtype: DType) -> DeviceArray: ...


def workspace(runner: Runner, name: str, shape: tuple[int, ...], dtype: DType) -> Any:
    return runner.empty(name, shape, dtype) if isinstance(runner, DeviceRunner) else np.empty(shape, dtype)


def cores_for(tasks: int) -> int:
    """The GPU deals out blocks by itself, so each task may as well have one."""
    return min(tasks, MAX_CORES)


def has_route(problem: Problem) -> bool:
    """Counts are 32 bits wide, and a row gives one rank, with its index."""
    goal = problem.goal
    return problem.n < 1 << 32 and (isinstance(goal, Best) or (goal.count == 1 and goal.with_indices))


def signature(kernel: Kernel, arguments: tuple[Any, ...], constants: dict[str, Any]) -> tuple[Any, ...]:
    """All that a kernel's code depends on."""
    return (kernel, *constants.items(), *[(a.dtype, a.ndim) for a in arguments if not isinstance(a, int)])


def device_arguments(arguments: tuple[Any, ...]) -> list[Any]:
    """Routes pass an empty host array for a tensor that they do without."""
    assert not any(isinstance(a, np.ndarray) and a.size for a in arguments)
    return [DeviceArray(0, a.dtype, a.shape, a.strides) if isinstance(a, np.ndarray) else a for a in arguments]
