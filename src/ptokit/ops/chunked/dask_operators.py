"""The operators on Dask arrays whose arguments have been checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.backends.device import Device
from ptokit.ops.chunked.dask_engine import answer, restored, stand_in
from ptokit.ops.chunked.questions import BestOf, RankOf
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best

__all__ = ["best", "one_rank", "stand_in"]


def best(device: Device, goal: Best, x: Any, axis: int | None, lengths: Any) -> tuple[Any, ...]:
    if lengths is not None:
        raise TypeError("topk of a Dask array takes no lengths; fill the rest of each row with dask.array.where")
    return tuple(np.moveaxis(array, 0, axis or 0) for array in answer(BestOf(device, goal), x, _axes(x, axis)))


def one_rank(
    device: Device, n: int, rank: int, nans: Nans, x: Any, axis: int | None, keepdims: bool
) -> tuple[Any, ...]:
    axes = _axes(x, axis)
    return tuple(restored(array[0], x.ndim, axes, keepdims) for array in answer(RankOf(device, n, rank, nans), x, axes))


def _axes(x: Any, axis: int | None) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None or not x.ndim else (int(axis) % x.ndim,)
