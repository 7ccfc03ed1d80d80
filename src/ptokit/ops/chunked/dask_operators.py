"""The operators on Dask arrays whose arguments have been checked."""

from __future__ import annotations

from typing import Any

from ptokit.backends.device import Device
from ptokit.ops.chunked.dask_engine import answer
from ptokit.ops.chunked.questions import question_for
from ptokit.ops.requests import Request
from ptokit.selection.plans import Best


def select(device: Device, request: Request, x: Any, lengths: object) -> tuple[Any, ...]:
    """Lazy values and indices."""
    if request.missing_last:
        raise TypeError("sort would move a whole Dask array; use topk or the quantiles, or pass x.compute()")
    if lengths is not None:
        raise TypeError("topk of a Dask array takes no lengths; fill the rest of each row with dask.array.where")
    question, axes = question_for(device, request), tuple(range(x.ndim)) if request.axis is None else (request.axis,)
    if isinstance(request.goal, Best):
        return answer(question, x, axes, (request.width,), request.axis or 0)
    return answer(question, x, axes, (), keepdims=len(request.shape) == x.ndim)
