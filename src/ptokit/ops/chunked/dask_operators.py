"""The operators on Dask arrays whose arguments have been checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.backends.device import Device
from ptokit.ops.chunked.dask_engine import answer, restored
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
        return tuple(np.moveaxis(array, 0, request.axis or 0) for array in answer(BestOf(device, goal), x, axes))
    question, keepdims = RankOf(device, request.n, request.given().item(), goal.nans), len(request.shape) == x.ndim
    return tuple(restored(array[0], x.ndim, axes, keepdims) for array in answer(question, x, axes))
