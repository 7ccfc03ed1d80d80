"""A call of an operator described without its data, so that it can be planned, profiled or exported."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.backends.threads import MAX_THREADS, get_num_threads
from ptokit.dtypes import BOOL, FLOATS, I32, I64, INTEGERS, Array, DType, is_float
from ptokit.isa.targets import TARGETS
from ptokit.selection import planner, rows
from ptokit.selection.contract import Nans
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Choice, Job, Problem, Ranks

OPERATORS = ("topk", "sort", "kthvalue", "median", "nanmedian", "quantile")
DTYPES = {dtype.name: dtype for dtype in (*INTEGERS, *FLOATS, BOOL)}
_INDEX_DTYPES = {dtype.name: dtype for dtype in (I64, I32)}
MOST_SIMULATED = 1 << 24
_GPU_CORES = 132  # An H100's multiprocessors.


class Workload(NamedTuple):
    """A call on a C-ordered array. Make one with `describe`. For quantile, `k` counts evenly spaced quantiles."""

    operator: str
    shape: tuple[int, ...]
    dtype: DType
    k: int | None
    axis: int
    target: str | None  # None is the CPU.
    cores: int
    smallest: bool = False
    unsorted: bool = False
    descending: bool = False
    index_dtype: DType = I64

    def __str__(self) -> str:
        k = "" if self.k is None else f", k={self.k}"
        chosen = [name for name in ("smallest", "unsorted", "descending") if getattr(self, name)]
        chosen += [f"{self.index_dtype} indices"] * (self.index_dtype != I64)
        array = f"{'x'.join(map(str, self.shape))} {self.dtype}"
        return ", ".join((f"{self.operator} of {array} along axis {self.axis}{k}", *chosen))

    @property
    def goal(self) -> Best | Ranks:
        k = self.k or 1
        return {
            "topk": Best(k, descending=not self.smallest, ordered=not self.unsorted),
            "sort": Best(self.shape[self.axis], self.descending),
            "kthvalue": Ranks(),
            "median": Ranks(nans=Nans.PROPAGATE),
            "nanmedian": Ranks(nans=Nans.MEDIAN_OF_REST),
            "quantile": Ranks(2 * k, Nans.PROPAGATE, with_indices=False),
        }[self.operator]  # type: ignore[return-value]

    def problem(self) -> Problem:
        outer, inner, n = rows.as_rows(np.broadcast_to(False, self.shape), self.axis).shape
        side_by_side = inner > 1 and math.prod(self.shape[self.axis + 1 :]) > 1
        return Problem(self.goal, outer, inner, n, self.dtype, self.cores, self.target, side_by_side)

    def choice(self) -> Choice:
        return planner.choose(self.problem())

    def job(self, seed: int = 0, most: int = MOST_SIMULATED) -> Job:
        """The call on random data: normal floats, or integers spread over their whole type."""
        if math.prod(self.shape) > most:
            raise ValueError(
                f"{math.prod(self.shape):,} elements are too many to simulate; give a shape with at most {most:,}"
            )
        goal, x = self.goal, rows.as_rows(_random(np.random.default_rng(seed), self.shape, self.dtype), self.axis)
        shape = (*x.shape[:2], goal.k if isinstance(goal, Best) else goal.count)
        values = np.zeros(shape, self.dtype)
        if isinstance(goal, Best):
            return Job(goal, values, np.zeros(shape, self.index_dtype), x, WHOLE_ROWS)
        return Job(
            goal, values, np.zeros(shape, self.index_dtype) if goal.with_indices else NO_INDICES, x, self.ranks()
        )

    def job_on(self, gpu: Device) -> Job:
        """The call on dense arrays that a GPU allocates."""
        goal, shape, axis = self.goal, self.shape, self.axis
        results = (*shape[:axis], goal.k if isinstance(goal, Best) else goal.count, *shape[axis + 1 :])
        arrays = ((results, self.dtype, "values"), (results, self.index_dtype, "indices"), (shape, self.dtype, "x"))
        views = [rows.device_rows(gpu.allocate(*array), axis) for array in arrays]
        given = WHOLE_ROWS if isinstance(goal, Best) else self.ranks()
        return Job._make((goal, *views, gpu.allocate(given.shape, I64, "ranks") if given.size > 1 else given))

    def ranks(self) -> Array:
        last = self.shape[self.axis] - 1
        if self.operator == "quantile" and self.k:
            lower = [last * (step + 1) // (self.k + 1) for step in range(self.k)]
            return np.array([min(rank + up, last) for rank in lower for up in (0, 1)], I64, ndmin=3)
        return np.array(last // 2 if self.k is None else self.k - 1, I64, ndmin=3)


def _random(generator: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> Array:
    if is_float(dtype):
        return generator.standard_normal(shape).astype(dtype)
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return generator.integers(low, high, shape, dtype, endpoint=True)


def random_job(problem: Problem, seed: int = 0) -> Job:
    """Any problem on random data, as `Workload.job` makes it, and with random ranks."""
    generator, goal, rows = np.random.default_rng(seed), problem.goal, (problem.outer, problem.inner)
    x = _random(generator, (*rows, problem.n), problem.dtype)
    arrays = [np.zeros((*rows, problem.results), dtype) for dtype in (problem.dtype, I64)] + [x]
    values, indices, x = (a.mT.copy().mT if problem.side_by_side else a for a in arrays)
    if isinstance(goal, Best):
        return Job(goal, values, indices, x, WHOLE_ROWS)
    ranks = generator.integers(0, problem.n, (1, 1, goal.count))
    return Job(goal, values, indices if goal.with_indices else NO_INDICES, x, ranks)


def _parsed_shape(text: str) -> tuple[int, ...]:
    extents = text.lower().replace("×", "x").replace(",", "x").split("x")
    if not all(extent.strip().isdecimal() and int(extent) for extent in extents):
        raise ValueError(f"a shape is positive lengths joined by x, such as 64x65536, not {text!r}")
    shape = tuple(map(int, extents))
    if math.prod(shape) >> 60 or len(shape) > 32:
        raise ValueError(f"no array can have the shape {text!r}")
    return shape


def _checked_k(operator: str, k: int | None, n: int) -> int | None:
    if operator not in ("topk", "kthvalue", "quantile"):
        if k is not None:
            raise ValueError(f"{operator} takes no k")
        return None
    if k is None and operator != "quantile":
        raise ValueError(f"{operator} needs k")
    if k is not None and not 1 <= k <= n:
        raise ValueError(f"k must be from 1 to {n}, the length of the axis, not {k}")
    return k or 1


def _checked_cores(target: str, cores: int | None) -> int:
    if target in TARGETS:
        default = most = TARGETS[target].vector_cores
    else:
        default, most = _GPU_CORES if target == "cuda" else get_num_threads(), MAX_THREADS
    if cores is not None and not 1 <= cores <= most:
        raise ValueError(f"cores must be from 1 to {most} on {target}, not {cores}")
    return cores or default


def _checked_index_dtype(operator: str, name: str, n: int) -> DType:
    dtype = _INDEX_DTYPES[name]
    if dtype != I64 and operator == "quantile":
        raise ValueError("quantile gives no indices")
    if n - 1 > np.iinfo(dtype).max:
        raise ValueError(f"{name} indices cannot count an axis of {n:,} elements")
    return dtype


def describe(
    operator: str,
    shape: str,
    dtype: str = "float32",
    k: int | None = None,
    axis: int = -1,
    target: str = "cpu",
    cores: int | None = None,
    smallest: bool = False,
    unsorted: bool = False,
    descending: bool = False,
    index_dtype: str = "int64",
) -> Workload:
    """Check a description as a user writes it. By default a call has all of its target's cores."""
    for name, given, known in (
        ("operator", operator, OPERATORS),
        ("dtype", dtype, DTYPES),
        ("index dtype", index_dtype, _INDEX_DTYPES),
        ("target", target, ("cpu", *TARGETS, "cuda")),
    ):
        if given not in known:
            raise ValueError(f"the {name} must be one of {', '.join(known)}, not {given!r}")
    for option, is_given, owner in (
        ("smallest", smallest, "topk"),
        ("unsorted", unsorted, "topk"),
        ("descending", descending, "sort"),
    ):
        if is_given and operator != owner:
            raise ValueError(f"{option} is an option of {owner}, not of {operator}")
    extents = _parsed_shape(shape)
    if not -len(extents) <= axis < len(extents):
        raise np.exceptions.AxisError(axis, len(extents))
    k, cores = _checked_k(operator, k, extents[axis]), _checked_cores(target, cores)
    chip = None if target == "cpu" else target
    options = smallest, unsorted, descending, _checked_index_dtype(operator, index_dtype, extents[axis])
    return Workload(operator, extents, DTYPES[dtype], k, axis % len(extents), chip, cores, *options)
