"""What the planner is asked, what a route is given to do, and what every plan offers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from ptokit.dtypes import Array, DType
from ptokit.selection.contract import Nans

if TYPE_CHECKING:
    from ptokit.backends.device import Device


class Selection(NamedTuple):
    """Values, with the input's own bits, and their positions along the axis."""

    values: Any
    indices: Any


class Best(NamedTuple):
    """The first k of each row in the stable order: topk, and sort with k = n. Unless `ordered`, by position.

    A sort of whole rows on the CPU may go without one of its outputs, whose place an empty array takes.
    """

    k: int
    descending: bool = False
    ordered: bool = True
    with_values: bool = True
    with_indices: bool = True


class Ranks(NamedTuple):
    """`count` ranks of each row in the ascending order: kthvalue, the medians and the quantiles.

    Without indices, a zero comes back as +0.0 and a NaN as the quiet one.
    """

    count: int = 1  # type: ignore[assignment]  # It hides tuple.count.
    nans: Nans = Nans.ORDERED
    with_indices: bool = True


class Slide(NamedTuple):
    """Rows that are overlapping windows on a series: along `axis`, each starts `step` elements after the last."""

    axis: int
    step: int


class Problem(NamedTuple):
    """All that a plan may depend on. The input is `outer` × `inner` rows of n elements."""

    goal: Best | Ranks
    outer: int
    inner: int
    n: int
    dtype: DType
    cores: int
    target: str | None = None
    side_by_side: bool = False  # Neighbouring rows are closer in memory than a row's own elements.
    slide: Slide | None = None  # If the rows overlap so far that they should share their work.

    @property
    def rows(self) -> int:
        return self.outer * self.inner

    @property
    def results(self) -> int:
        """In each row."""
        return self.goal.k if isinstance(self.goal, Best) else self.goal.count


class Job(NamedTuple):
    """The arrays of one call, each with the axes (outer, inner, along the row), and any strides.

    `indices` is NO_INDICES when they are not wanted. `given` is, for Best, each row's valid length as int64
    (outer, inner), or WHOLE_ROWS; for Ranks, the int64 ranks from 0, where outer and inner may each be 1.
    """

    goal: Any
    values: Array
    indices: Array
    x: Array
    given: Array

    def of_rows(self, at: tuple[slice, slice]) -> Job:
        """The job on a block of its rows. An array that is empty, or has one row for all, stays so."""
        outer, inner = at
        arrays = (
            a[outer if a.shape[0] > 1 else slice(None), inner if a.shape[1] > 1 else slice(None)] for a in self[1:]
        )
        return Job(self.goal, *arrays)


class Plan(Protocol):
    """A route, as a small named tuple of only the parameters that it needs. Its docstring says how it works."""

    @classmethod
    def fit(cls, problem: Problem) -> Self | None:
        """The plan for a problem with at least one row and one result, or None if this route cannot do it."""

    def run(self, device: Device, job: Job) -> None: ...


class Choice(NamedTuple):
    plan: Plan
    reason: str


NO_INDICES: Array = np.empty((0, 0, 0), np.int64)
WHOLE_ROWS: Array = np.empty((0, 0), np.int64)
