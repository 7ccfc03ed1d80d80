"""The operators on Dask arrays whose arguments have been checked."""

from __future__ import annotations

from typing import Any

from ptokit.backends.device import Device
from ptokit.ops.chunked.dask_engine import answer
from ptokit.ops.chunked.questions import BestOf, RankOf
from ptokit.ops.requests import Request
from ptokit.selection.plans import Best


def select(device: Device, request: Request, x: Any, lengths: object) -> tuple[Any, ...]:
    """Lazy values and indices."""
    if request.missing_last:
        raise TypeError("sort would move a whole Dask array; use topk or the quantiles, or pass x.compute()")
    if lengths is not None:
        raise TypeError("topk of a Dask array takes no lengths; fill the rest of each row with dask.array.where")
    goal, axes = request.goal, tuple(range(x.ndim)) if request.axis is None else (request.axis,)
    if isinstance(goal, Best):
        return answer(BestOf(device, goal), x, axes, (goal.k,), request.axis or 0)
    question, keepdims = RankOf(device, request.n, request.given().item(), goal.nans), len(request.shape) == x.ndim
    return answer(question, x, axes, (), keepdims=keepdims)
