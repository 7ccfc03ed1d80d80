"""Answer a question about arrays in files, with one chunk in memory at a time."""

from __future__ import annotations

import contextlib
import itertools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from ptokit.dtypes import Array
from ptokit.ops.chunked.formats.stored import Region, Stored
from ptokit.ops.chunked.strips import MOST_ROWS, Box, Chunk, Question
from ptokit.selection.rows import other_axes

CHUNK_BYTES = 1 << 25
# Told the bytes read so far, and how many will be in all.
Progress = Callable[[int, int], None]
_Span = tuple[int, int]  # A start and an extent.


def answer(question: Question, files: Sequence[Stored], axis: int | None, progress: Progress) -> tuple[Array, ...]:
    """Arrays with the axes (result, *the others), along an axis of one file, or over all files as one flat row."""
    first = files[0]
    kept = () if axis is None else other_axes(len(first.shape), (axis,))
    count, dtypes = question.layout(first.dtype)
    results = tuple(np.empty((count, *(first.shape[at] for at in kept)), dtype) for dtype in dtypes)
    if not results[0].size:
        return results
    files = [file for file in files if file.size]
    extents = _chunk_shape(files[0], axis)
    whole_rows = len(files) == 1 and all(extents[at] >= n for at, n in enumerate(files[0].shape) if at not in kept)
    reads = 1 if whole_rows else question.reads(first.dtype)
    tally = _Tally(sum(file.size for file in files) * first.dtype.itemsize * reads, progress)
    with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as scratch:
        for number, file in enumerate(files):
            scattered = (bool(kept) or file.fortran_order) and file.size > math.prod(_chunk_shape(file, axis))
            files[number] = file.unpacked(scratch, needed=scattered) if scattered or reads > 1 else file
        for spans in itertools.product(*(_spans(first.shape[at], extents[at]) for at in kept)):
            with contextlib.ExitStack() as cleanup:
                strip = _Strip(files, axis, dict(zip(kept, spans, strict=True)), tally, cleanup)
                (found,) = strip.read(question.of_chunk) if whole_rows else (question.of_strip(strip),)
            for result, part in zip(results, found, strict=True):
                place = result[(slice(None), *(slice(start, start + extent) for start, extent in spans))]
                place[...] = part.reshape(place.shape)
    return results


def _spans(length: int, step: int) -> list[_Span]:
    return [(start, min(step, length - start)) for start in range(0, length, step)]


def _chunk_shape(file: Stored, axis: int | None) -> list[int]:
    """A chunk fills from the innermost axis outwards, so that it is read in long runs, and has whole rows if it can."""
    rank, room = len(file.shape), max(CHUNK_BYTES // file.dtype.itemsize, 1)
    order, extents = list(range(rank) if file.fortran_order else reversed(range(rank))), [1] * rank
    if axis is not None:
        side_by_side = math.prod(file.shape[at] for at in order[: order.index(axis)])
        extents[axis] = min(file.shape[axis], max(room // min(side_by_side, MOST_ROWS), 1))
        room = room // extents[axis] if extents[axis] == file.shape[axis] else min(side_by_side, MOST_ROWS)
        order.remove(axis)
    for at in order:
        extents[at] = min(file.shape[at], max(room, 1))
        room //= extents[at]
    return extents


class _Tally:
    def __init__(self, total: int, progress: Progress) -> None:
        self._done, self._total, self._progress = 0, total, progress

    def add(self, count: int) -> None:
        self._done += count
        self._progress(self._done, self._total)


class _Strip:
    """An `Engine` that works at once. Results for each chunk are made as they are used, and then dropped."""

    def __init__(
        self,
        files: Sequence[Stored],
        axis: int | None,
        rows: dict[int, _Span],
        tally: _Tally,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._files, self._axis, self._rows, self._tally, self._cleanup = files, axis, rows, tally, cleanup
        self.dtype = files[0].dtype

    def _chunks(self) -> Iterator[Chunk]:
        base = 0
        for file in self._files:
            axes = other_axes(len(file.shape), tuple(self._rows))
            extents, whole = _chunk_shape(file, self._axis), tuple(file.shape[at] for at in axes)
            choices = [
                [self._rows[at]] if at in self._rows else _spans(n, extents[at]) for at, n in enumerate(file.shape)
            ]
            regions = [Region(*zip(*spans, strict=True)) for spans in itertools.product(*choices)]
            shapes = iter(regions)
            for block, valid in file.read(regions):  # zip would hold on to each block while it reads the next.
                start, shape = next(shapes)
                box = Box(tuple(start[at] for at in axes), tuple(shape[at] for at in axes), whole, base)
                yield Chunk(block, axes, box, valid)
                del block, valid
                self._tally.add(math.prod(shape) * self.dtype.itemsize)
            base += file.size

    def read(self, function: Callable[..., Any], *shared: Any) -> Iterator[Any]:
        return self.each(function, self._chunks(), *shared)

    def keep(self, results: Iterable[Any]) -> _Spool:
        return _Spool(self._cleanup.enter_context(tempfile.SpooledTemporaryFile(CHUNK_BYTES)), results)

    def each(self, function: Callable[..., Any], results: Iterable[Any], *shared: Any) -> Iterator[Any]:
        return map(lambda result: function(result, *shared), results)  # noqa: C417  A loop would hold the last chunk.

    def fold(self, merge: Callable[..., Any], results: Iterable[Any]) -> Any:
        """Merge equal numbers of chunks, so that results that grow, as a sort's do, are not copied for each one."""
        pending: list[Any] = []
        for count, result in enumerate(results, 1):
            pending.append(result)
            if (joined := (count & -count).bit_length()) > 1:
                pending[-joined:] = [merge(*pending[-joined:])]
        return merge(*pending)

    def call(self, function: Callable[..., Any], *shared: Any) -> Any:
        return function(*shared)


class _Spool:
    """Results in a private temporary file, since there may be any number of them."""

    def __init__(self, file: IO[bytes], results: Iterable[Any]) -> None:
        self._file, self._count = file, 0
        for result in results:
            pickle.dump(result, file)
            self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))
