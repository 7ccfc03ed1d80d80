"""The operators on Dask arrays whose arguments have been checked. The results keep their axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.kernels.band import Nans
from ptokit.ops.chunked.dask_engine import answer, stand_in
from ptokit.ops.chunked.model import Question
from ptokit.ops.chunked.questions import BestOf, RankOf
from ptokit.ops.plans import Best, Runner

__all__ = ["best", "one_rank", "stand_in"]


def best(runner: Runner, goal: Best, x: Any, axis: int | None, lengths: Any) -> tuple[Any, ...]:
    if lengths is not None:
        raise TypeError("topk of a Dask array takes no lengths; fill the rest of each row with dask.array.where")
    return _along(BestOf(runner, goal), x, axis)


def one_rank(runner: Runner, n: int, rank: int, nans: Nans, x: Any, axis: int | None) -> tuple[Any, ...]:
    return _along(RankOf(runner, n, rank, nans), x, axis)


def _along(question: Question, x: Any, axis: int | None) -> tuple[Any, ...]:
    if axis is None or not x.ndim:
        return answer(question, x, tuple(range(x.ndim)))
    along = int(axis) % x.ndim
    return tuple(np.moveaxis(array, 0, along) for array in answer(question, x, (along,)))
