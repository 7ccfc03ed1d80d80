"""topk, sort, kthvalue and the medians of an array on a GPU."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptokit.arrays import element_type
from ptokit.arrays.gpu import as_default_integers, check_library, described, module_of, working_beside
from ptokit.backends.cuda.scripts import Form
from ptokit.backends.device import Device
from ptokit.device_arrays import DeviceArray
from ptokit.dtypes import I64
from ptokit.ops.gpu import running
from ptokit.ops.requests import Request, Shape, in_place_of
from ptokit.selection import planner, rows
from ptokit.selection.plans import Best, Job, Problem, Ranks
from ptokit.selection.targets.cuda.lengths import LANES, clamp
from ptokit.selection.targets.cuda.sizes import cores_for_lanes


def check_backend(backend: str | None) -> None:
    if backend not in (None, "cuda"):
        raise ValueError(f"an array on a GPU needs backend='cuda' or None, not {backend!r}; or copy it to the host")


def launch_job(device: Device, cores: int, goal: Best | Ranks, values: Any, indices: Any, x: Any, given: Any) -> None:
    outer, inner, n = x.shape
    plan = planner.choose(Problem(goal, outer, inner, n, x.dtype, cores, "cuda")).plan
    plan.run(device, Job(goal, values, indices, x, given))


@dataclass(frozen=True)
class _Select:
    """Of x and maybe lengths. To refuse one that is on the GPU would take a wait, so it `clamps` those."""

    request: Request
    clamps: bool

    def results(self, x: Form) -> tuple[Form, Form]:
        return Form.dense(self.request.shape, element_type(x.dtype)), Form.dense(self.request.shape, I64)

    def launch(self, device: Device, cores: int, *arrays: DeviceArray) -> None:
        (x, *lengths, values, indices), request, axis = arrays, self.request, self.request.axis or 0
        given = lengths[0] if lengths else request.given()
        if self.clamps:
            given, cores_for_rows = device.allocate(given.shape, I64, "lengths"), cores_for_lanes(given.shape, LANES)
            device.launch(clamp, cores_for_rows, given, lengths[0], request.n)
        shape = in_place_of(x.shape, axis, request.width)
        views = [rows.device_rows(array, axis) for array in (values.reshape(shape), indices.reshape(shape), x)]
        launch_job(device, cores, request.goal, views[0], views[1], views[2], given)


def select(backend: str | None, request: Request, x: Any, lengths: Any) -> tuple[Any, Any]:
    """Values and indices, as arrays of x's own library."""
    check_backend(backend)
    on_host = type(lengths) is np.ndarray
    others = () if lengths is None else (np.ascontiguousarray(lengths) if on_host else lengths,)
    x = x.reshape(-1) if request.axis is None else x
    values, indices = running.run(_Select(request, bool(others) and not on_host), x, request.axis or 0, *others)
    return values, as_default_integers(indices)


def spread_lengths(lengths: Any, shape: Shape, request: Request) -> Any:
    """Lengths for rows of a shape, with the axes (outer, inner)."""
    split = rows.outer_axes(len(shape) + 1, request.axis or 0)
    check_library(lengths)
    with working_beside(lengths):
        if described(lengths, "lengths").dtype.kind not in "iu":
            raise TypeError(f"lengths must be integers, not {lengths.dtype}")
        spread = module_of(lengths).broadcast_to(lengths, shape)
        return spread.reshape(math.prod(shape[:split]), math.prod(shape[split:]))
