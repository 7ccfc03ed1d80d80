"""The operators, as questions that any source of chunks can answer."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.dtypes import I64, Array, DType
from ptokit.ops.chunked import digits, ties
from ptokit.ops.chunked.strips import Chunk, Engine
from ptokit.ops.requests import Request
from ptokit.selection import calls
from ptokit.selection.contract import Nans, rank_among
from ptokit.selection.plans import WHOLE_ROWS, Best, Ranks
from ptokit.selection.rows import rows_along


class BestOf(NamedTuple):
    """topk in one read: the best k of every chunk, then the best k of those."""

    device: Device
    goal: Best

    def layout(self, dtype: DType) -> tuple[int, tuple[DType, ...]]:
        return self.goal.k, (dtype, I64)

    def reads(self, dtype: DType) -> int:
        return 1

    def of_block(self, block: Array, axes: tuple[int, ...]) -> tuple[Array, ...]:
        x = rows_along(block, axes, in_order=True)
        found = calls.along(self.device, self.goal, x, 2, self.goal.k, WHOLE_ROWS)
        return tuple(array.transpose(2, 0, 1) for array in found)

    def of_strip(self, engine: Engine) -> Any:
        return engine.call(self._finished, engine.fold(self._merged, engine.read(self._candidates)))

    def _best(self, x: Array, ordered: bool) -> tuple[Array, Array]:
        k = min(self.goal.k, x.shape[1])
        return calls.along(self.device, Best(k, self.goal.descending, ordered), x, 1, k, WHOLE_ROWS)

    def _candidates(self, chunk: Chunk) -> tuple[Array, Array]:
        """Candidates are always kept in the order of their positions, which is what settles ties."""
        values, offsets = self._best(chunk.rows(in_order=True), ordered=False)
        return values, chunk.box.positions(offsets)

    def _merged(self, *parts: tuple[Array, Array]) -> tuple[Array, Array]:
        values, positions = (np.concatenate(arrays, 1) for arrays in zip(*parts, strict=True))
        if (positions[:, 1:] < positions[:, :-1]).any():
            count = positions.shape[1]
            positions, order = calls.along(self.device, Best(count), positions, 1, count, WHOLE_ROWS)
            values = np.take_along_axis(values, order, 1)
        if values.shape[1] <= self.goal.k:
            return values, positions
        values, picked = self._best(values, ordered=False)
        return values, np.take_along_axis(positions, picked, 1)

    def _finished(self, best: tuple[Array, Array]) -> tuple[Array, Array]:
        values, picked = self._best(best[0], self.goal.ordered)
        return values.T, np.take_along_axis(best[1], picked, 1).T


class RankOf(NamedTuple):
    """kthvalue and the medians, on rows of n elements: radix select, then one more read for the position."""

    device: Device
    n: int
    rank: int
    nans: Nans

    def layout(self, dtype: DType) -> tuple[int, tuple[DType, ...]]:
        return 1, (dtype, I64)

    def reads(self, dtype: DType) -> int:
        return digits.reads(dtype) + 1

    def of_block(self, block: Array, axes: tuple[int, ...]) -> tuple[Array, ...]:
        x, rank = rows_along(block, axes, in_order=True), np.array(self.rank, I64, ndmin=3)
        return calls.along(self.device, Ranks(1, self.nans), x, 2, 1, rank)

    def of_strip(self, engine: Engine) -> Any:
        return ties.locate(engine, self.device, digits.find_keys(engine, self.device, self._ranks))

    def _ranks(self, numbers: Array) -> Array:
        return np.full((1, numbers.size), rank_among(self.nans, self.rank, self.n, numbers, np.where))


def question_for(device: Device, request: Request) -> BestOf | RankOf:
    if isinstance(request.goal, Best):
        return BestOf(device, request.goal)
    return RankOf(device, request.n, request.given().item(), request.goal.nans)
