"""The operators, as questions that any source of chunks can answer."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from ptokit.arrays.adapted import count_valid
from ptokit.backends.device import Device
from ptokit.dtypes import BOOL, I64, Array, DType, has_nans
from ptokit.ops import requests
from ptokit.ops.chunked import digits, ties
from ptokit.ops.chunked.strips import Chunk, Engine
from ptokit.ops.requests import Request
from ptokit.selection import calls
from ptokit.selection.contract import Nans, lower_middle, rank_among
from ptokit.selection.plans import WHOLE_ROWS, Best, Ranks
from ptokit.selection.rows import rows_along


class _Candidates(NamedTuple):
    """Of some chunks, with a row for each of the strip's. They are in the order of positions, which settles ties."""

    values: Array
    positions: Array
    valid: Array | None
    length: int  # How much of a row the chunks have.
    relative: bool  # Whether the positions count from the first of these chunks.


class BestOf(NamedTuple):
    """topk in one read: the best k of every chunk, then the best k of those."""

    device: Device
    goal: Best
    missing_last: bool = False  # For a sort, which drops nothing.
    skips_nans: bool = False  # Whether NaNs count as missing.

    def layout(self, dtype: DType) -> tuple[int, tuple[DType, ...]]:
        return self.goal.k, (dtype, I64)

    def reads(self, dtype: DType) -> int:
        return 1

    def of_chunk(self, chunk: Chunk) -> tuple[Array, ...]:
        self._check(chunk.length)
        x, valid = _rows(self._masked(chunk))
        found = calls.along(self.device, self.goal, x, 2, self.goal.k, WHOLE_ROWS, valid, self.missing_last)
        return tuple(array.transpose(2, 0, 1) for array in found)

    def of_strip(self, engine: Engine) -> Any:
        return engine.call(self._finished, engine.fold(self._merged, engine.read(self._candidates)))

    def _check(self, n: int) -> None:
        """A row's length may not have been known when the call was made."""
        requests.topk((n,), self.goal.k, 0, True, True)

    def _masked(self, chunk: Chunk) -> Chunk:
        if not self.skips_nans or not has_nans(chunk.block.dtype):
            return chunk
        with np.errstate(invalid="ignore"):
            numbers = chunk.block == chunk.block
        if numbers.all():
            return chunk
        return chunk._replace(valid=numbers if chunk.valid is None else numbers & chunk.valid)

    def _best(self, x: Array, valid: Array | None) -> tuple[Array, Array, Array | None]:
        """At most k of each row, with their columns and their mask. One that is not valid may have any column."""
        if x.shape[1] <= self.goal.k:
            return x.copy(), np.broadcast_to(np.arange(x.shape[1]), x.shape), valid
        unordered = Best(self.goal.k, self.goal.descending, False)
        values, columns = calls.along(self.device, unordered, x, 1, self.goal.k, WHOLE_ROWS, valid)
        return values, columns, None if valid is None or columns.min() >= 0 else columns >= 0

    def _candidates(self, chunk: Chunk) -> _Candidates:
        values, offsets, valid = self._best(*self._masked(chunk).matrices(in_order=True))
        return _Candidates(values, chunk.box.positions(offsets), valid, chunk.length, chunk.number is not None)

    def _merged(self, *parts: _Candidates) -> _Candidates:
        values, positions, valid, length, relative = _joined(parts)
        if (positions[:, 1:] < positions[:, :-1]).any():
            count = positions.shape[1]
            positions, order = calls.along(self.device, Best(count), positions, 1, count, WHOLE_ROWS)
            values = np.take_along_axis(values, order, 1)
            valid = None if valid is None else np.take_along_axis(valid, order, 1)
        if values.shape[1] > self.goal.k:
            values, picked, valid = self._best(values, valid)
            positions = np.take_along_axis(positions, picked, 1)
        return _Candidates(values, positions, valid, length, relative)

    def _finished(self, best: _Candidates) -> tuple[Array, Array]:
        self._check(best.length)
        how = self.goal.k, WHOLE_ROWS, best.valid, self.missing_last
        values, picked = calls.along(self.device, self.goal, best.values, 1, *how)
        positions = np.take_along_axis(best.positions, picked, 1)
        positions[picked < 0] = -1
        return values.T, positions.T


def _joined(parts: tuple[_Candidates, ...]) -> _Candidates:
    values, positions, masks, lengths, relative = zip(*parts, strict=True)
    if relative[0]:
        positions = tuple(map(np.add, positions, itertools.accumulate(lengths, initial=0)))
    valid = None
    if any(mask is not None for mask in masks):
        valid = np.hstack([np.ones(part.values.shape, BOOL) if part.valid is None else part.valid for part in parts])
    return _Candidates(np.hstack(values), np.hstack(positions), valid, sum(lengths), relative[0])


class RankOf(NamedTuple):
    """kthvalue and the medians: radix select, then one more read for the position."""

    device: Device
    rank: int | None  # None for the lower middle.
    nans: Nans

    def layout(self, dtype: DType) -> tuple[int, tuple[DType, ...]]:
        return 1, (dtype, I64)

    def reads(self, dtype: DType) -> int:
        return digits.reads(dtype) + 1

    def of_chunk(self, chunk: Chunk) -> tuple[Array, ...]:
        x, valid = _rows(chunk)
        sizes = np.array(chunk.length, I64, ndmin=3) if valid is None else count_valid(valid)[..., None]
        return calls.along(self.device, Ranks(1, self.nans), x, 2, 1, self._asked(chunk.length, sizes), valid)

    def of_strip(self, engine: Engine) -> Any:
        return ties.locate(engine, self.device, digits.find_keys(engine, self.device, self._ranks))

    def _asked(self, n: int, sizes: Array) -> Array:
        """The rank in rows of n elements, of which `sizes` take part. n may not have been known at the call."""
        if self.rank is None:
            requests.median((n,), 0, False)
            return np.asarray(lower_middle(sizes))
        requests.kthvalue((n,), self.rank + 1, 0, False)
        return np.full_like(sizes, self.rank)

    def _ranks(self, census: digits.Census) -> Array:
        asked = self._asked(census.n, census.sizes)
        return np.asarray(rank_among(self.nans, asked, census.sizes, census.numbers, np.where))[None]


def _rows(chunk: Chunk) -> tuple[Array, Array | None]:
    valid = None if chunk.valid is None else rows_along(chunk.valid, chunk.axes, in_order=True)
    return rows_along(chunk.block, chunk.axes, in_order=True), valid


def question_for(device: Device, request: Request, skips_nans: bool = False) -> BestOf | RankOf:
    """`skips_nans` is for topk."""
    if isinstance(request.goal, Best):
        return BestOf(device, request.goal, request.missing_last, skips_nans)
    return RankOf(device, request.rank, request.goal.nans)
