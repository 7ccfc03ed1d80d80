"""Medians and quantiles of an array on a GPU: count the numbers, place the ranks, select them and blend."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptokit.arrays import element_type
from ptokit.arrays.gpu import as_default_floats, check_library, described, module_of, nans_beside, working_beside
from ptokit.backends.cuda.scripts import Form
from ptokit.backends.device import Device
from ptokit.device_arrays import DeviceArray
from ptokit.dtypes import F64, I64, DType, has_nans
from ptokit.ops.gpu import running
from ptokit.ops.gpu.operators import check_backend, launch_job
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.ops.requests import Shape, in_place_of
from ptokit.selection import blending, methods, rows
from ptokit.selection.contract import Nans
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Problem, Ranks
from ptokit.selection.targets.cuda import places, sizes

_MOST_SEGMENTS = 128  # One thread adds up a row's counts.


@dataclass(frozen=True)
class _Quantiles:
    """Of x, and of q if `fractions` does not hold it. The result has an axis for q, and then those of the rows.

    For `sources` it gives instead the elements and their indices, which have the axes (q, one or two, row), the
    second's weights and each row's count of numbers.
    """

    axis: int
    count: int
    fractions: tuple[float, ...]
    q_type: DType
    method: str
    is_median: bool
    skips_nans: bool
    dtype: DType
    sources: bool

    @property
    def _ends(self) -> int:
        return 2 if methods.interpolates(self.method) else 1

    def results(self, x: Form) -> tuple[Form, ...]:
        kept = in_place_of(x.shape, self.axis)
        if not self.sources:
            return (Form.dense((self.count, *kept), self.dtype),)
        ends, each = (self.count, self._ends, math.prod(kept)), (self.count, math.prod(kept))
        return (
            Form.dense(ends, x.dtype),
            Form.dense(ends, I64),
            Form.dense(each, self.q_type),
            Form.dense(each[1:], I64),
        )

    def launch(self, device: Device, cores: int, *arrays: DeviceArray) -> None:
        x = rows.device_rows(arrays[0], self.axis)
        assert x
        q, results = (np.empty(0), arrays[1:]) if self.fractions else (arrays[1], arrays[2:])
        each = (self.count, x.shape[0] * x.shape[1])
        if self.sources:
            self._select(device, cores, x, q, *results)
            return
        result, shape = results[0].reshape(each), (self.count, self._ends, each[1])
        is_final = self._ends == 1 and self.dtype == x.dtype
        values = result.reshape(shape) if is_final else device.allocate(shape, x.dtype, "ends")
        weights = device.allocate(each, self.q_type, "weights") if self._ends == 2 else None
        self._select(device, cores, x, q, values, NO_INDICES, weights, np.empty(0, I64))
        if not is_final:
            low, high = values.transpose(1, 0, 2).item(0), values.transpose(1, 0, 2).item(1) if weights else None
            arguments = result, low, high, None if self.is_median else weights
            device.launch(blending.blend, sizes.cores_for_lanes(each, blending.WIDTH), *arguments)

    def _select(self, device: Device, cores: int, x: DeviceArray, q: Any, *outputs: Any) -> None:
        (values, indices, weights, totals), (outer, inner, n) = outputs, x.shape
        nans = Nans.ORDERED if self.skips_nans else Nans.PROPAGATE
        goal, ranks = Ranks(self.count * self._ends, nans, self.sources), device.allocate(values.shape, I64, "ranks")
        counts: Any = WHOLE_ROWS
        if self.skips_nans and has_nans(x.dtype):
            segments = sizes.most_segments(Problem(goal, outer, inner, n, x.dtype, cores), outer * inner)
            parts = device.allocate((outer, inner, min(segments, _MOST_SEGMENTS)), I64, "counts")
            chunk = sizes.capacity_for(n) or sizes.LONG_ROWS.chunk
            device.launch(places.count_numbers, sizes.cores_for(x.shape, parts.shape[2]), parts, x, chunk=chunk)
            counts = parts.reshape((outer * inner, parts.shape[2]))
        spelled = (*self.fractions, *(0.0,) * places.IN_ARGUMENTS)[: places.IN_ARGUMENTS]
        arguments = ranks.transpose(0, 2, 1), weights if self._ends == 2 else None, totals, counts, n, q, *spelled
        constants = {"method": self.method, "dtype": methods.working_type(self.q_type, n)}
        device.launch(
            places.place, sizes.cores_for_lanes((self.count, outer * inner), places.LANES), *arguments, **constants
        )
        values, indices, ranks = (
            array.reshape((goal.count, outer, inner)).transpose(1, 2, 0) if array.size else array
            for array in (values, indices, ranks)
        )
        launch_job(device, cores, goal, values, indices, x, ranks)


def _run(statistic: Statistic, x: Any, axes: tuple[int, ...], dtype: DType, sources: bool) -> list[Any]:
    if len(axes) == 1:
        (axis,) = axes
    else:
        kept = [x.shape[axis] for axis in rows.other_axes(x.ndim, axes)]
        axis, n = len(kept), math.prod(x.shape[axis] for axis in axes)
        with working_beside(x):
            x = module_of(x).moveaxis(x, axes, tuple(range(axis, x.ndim))).reshape((*kept, n))
    q, method = np.array([0.5]) if statistic.q is None else statistic.q, statistic.method
    if q.dtype.kind != "f":  # Each is 0 or 1, for which every method takes an end of the row.
        q, method = q.astype(F64), "lower"
    is_short = q.size <= places.IN_ARGUMENTS
    fractions, others = (tuple(q.tolist()), ()) if is_short else ((), (q.astype(F64),))
    work = _Quantiles(
        axis, q.size, fractions, q.dtype, method, statistic.q is None, statistic.skips_nans, dtype, sources
    )
    return running.run(work, x, axis, *others)


def reduced(statistic: Statistic, x: Any, axes: tuple[int, ...], shape: Shape, backend: str | None) -> Any:
    """The statistic in that shape, as an array of x's library. Nothing waits, so no row of NaNs is warned of."""
    check_backend(backend)
    check_library(x)
    _, (dtype,) = statistic.layout(element_type(described(x, "x").dtype))
    if not math.prod(x.shape[axis] for axis in axes):
        return as_default_floats(nans_beside(x, shape, dtype if has_nans(dtype) else F64))
    return as_default_floats(_run(statistic, x, axes, dtype, False)[0].reshape(shape))


def sources(statistic: Statistic, x: Any, axes: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """`Statistic.sources` of a torch tensor whose rows have elements, with one axis for all rows."""
    torch = module_of(x)
    values, indices, weights, numbers = _run(statistic, x, axes, F64, True)
    second = (weights.double() if values.shape[1] == 2 else torch.zeros_like(weights, dtype=torch.float64)).T
    shares, lower = torch.stack((1 - second, second), -1), values[:, 0].T
    slopes = torch.where((second > 0) & (lower == lower), methods.slope(statistic.method, numbers.double())[:, None], 0)
    return torch.where(shares == 0, -1, indices.permute(2, 0, 1)), shares, slopes
