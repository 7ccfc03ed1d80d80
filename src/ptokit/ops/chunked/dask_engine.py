"""Answer a question about a Dask array with a graph. Scheduling, retries and spilling are left to Dask."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import funcname

from ptokit import arrays
from ptokit.backends.threads import one_thread
from ptokit.dtypes import Array, DType
from ptokit.ops.chunked.dask_chunks import regrouped
from ptokit.ops.chunked.dask_reads import Reads
from ptokit.ops.chunked.model import Box, Chunk, Question
from ptokit.selection.rows import other_axes

_FAN_IN = 8


def lazy(array: Array) -> Any:
    return dask.array.from_array(np.asarray(array), chunks=-1)


def answer(question: Question, x: Any, axes: tuple[int, ...]) -> tuple[Any, ...]:
    """Lazy arrays with the axes (result, *the others), for rows along `axes` that are not empty."""
    count, dtypes = question.layout(arrays.element_type(x.dtype))
    kept = other_axes(x.ndim, axes)
    if not count or not x.size:
        return tuple(lazy(np.empty((count, *(x.shape[axis] for axis in kept)), dtype)) for dtype in dtypes)
    if not axes:
        x, axes = x[None], (0,)
    engine = _Graph(regrouped(x, axes), axes)
    if len(engine.pieces) == 1:
        result = engine.fold(_only, engine.read(functools.partial(_of_block, question)))
    else:
        result = question.of_strip(engine)
    return tuple(engine.array(result, part, count, dtype) for part, dtype in enumerate(dtypes))


def restored(result: Any, rank: int, axes: tuple[int, ...], keepdims: bool) -> Any:
    """With `keepdims`, the result with a length of 1 for each of the `axes` of an input with `rank` of them."""
    return result[(..., *(None if axis in axes else slice(None) for axis in range(rank)))] if keepdims else result


def _spans(chunks: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """The number, start and size of each chunk along an axis that is not empty."""
    starts = itertools.accumulate(chunks, initial=0)
    return [(number, start, size) for number, (start, size) in enumerate(zip(starts, chunks, strict=False)) if size]


class _Graph:
    """An `Engine` for all strips at once. A result is a name, whose keys add a strip and perhaps a piece of it."""

    def __init__(self, x: Any, axes: tuple[int, ...]) -> None:
        self.dtype, self.n = arrays.element_type(x.dtype), math.prod(x.shape[axis] for axis in axes)
        self._x, self._axes, self._kept, self._reads = x, axes, other_axes(x.ndim, axes), Reads(x)
        self._spans = [_spans(chunks) for chunks in x.chunks]
        self._strips = list(itertools.product(*(self._spans[axis] for axis in self._kept)))
        self.pieces = list(itertools.product(*(self._spans[axis] for axis in axes)))
        self._tasks = dict(self._reads.shared)

    def _name(self, function: Callable[..., Any], *inputs: Any) -> str:
        return (
            f"{funcname(function).strip('_').replace('_', '-')}-{tokenize(self._x.name, self._axes, function, inputs)}"
        )

    def _add(self, key: Any, function: Callable[..., Any], *inputs: Any) -> Any:
        self._tasks[key] = Task(key, _alone, function, *map(TaskRef, inputs))
        return key

    def read(self, function: Callable[..., Any], *shared: str) -> str:
        name, token = self._name(function, *shared), tokenize(self._x.name, shared)
        awaited = itertools.product(shared, range(len(self._strips)))
        gate = self._add(f"wait-{token}", _nothing, *awaited) if shared else None
        self._tasks |= self._reads.tasks(token, gate)
        whole = tuple(self._x.shape[axis] for axis in self._axes)
        for (strip, outer), (piece, inner) in itertools.product(enumerate(self._strips), enumerate(self.pieces)):
            spans = dict(zip(self._kept + self._axes, outer + inner, strict=True))
            block, _, shape = zip(*(spans[axis] for axis in range(self._x.ndim)), strict=True)
            _, start, extents = zip(*inner, strict=True)
            on_block = functools.partial(_on_chunk, function, self.dtype, shape, self._axes, Box(start, extents, whole))
            source = self._reads.key((self._x.name, *block), token)
            self._add((name, strip, piece), on_block, source, *((other, strip) for other in shared))
        return name

    def keep(self, results: str) -> str:
        return results

    def each(self, function: Callable[..., Any], results: str, *shared: str) -> str:
        name = self._name(function, results, *shared)
        for strip, piece in np.ndindex(len(self._strips), len(self.pieces)):
            self._add((name, strip, piece), function, (results, strip, piece), *((other, strip) for other in shared))
        return name

    def fold(self, merge: Callable[..., Any], results: str) -> str:
        name = self._name(merge, results)
        for strip in range(len(self._strips)):
            keys: list[Any] = [(results, strip, piece) for piece in range(len(self.pieces))]
            while len(keys) > _FAN_IN:
                keys = [
                    self._add((f"partly-{name}", strip, len(keys), at), merge, *keys[at : at + _FAN_IN])
                    for at in range(0, len(keys), _FAN_IN)
                ]
            self._add((name, strip), merge, *keys)
        return name

    def call(self, function: Callable[..., Any], *shared: str) -> str:
        name = self._name(function, *shared)
        for strip in range(len(self._strips)):
            self._add((name, strip), function, *((other, strip) for other in shared))
        return name

    def array(self, result: str, part: int, count: int, dtype: DType) -> Any:
        """One array of the answers, with a chunk for each strip."""
        name = self._name(_part, result, part)
        chunks = ((count,), *(tuple(size for _, _, size in self._spans[axis]) for axis in self._kept))
        blocks = zip(np.ndindex(*map(len, chunks)), itertools.product(*chunks), strict=True)
        for strip, (block, shape) in enumerate(blocks):
            self._add((name, *block), functools.partial(_part, part, shape), (result, strip))
        graph = HighLevelGraph.from_collections(name, dict(self._tasks))
        return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _alone(function: Callable[..., Any], *inputs: Any) -> Any:
    with one_thread():
        return function(*inputs)


def _on_chunk(
    function: Callable[..., Any],
    dtype: DType,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    box: Box,
    loaded: Any,
    *shared: Any,
) -> Any:
    block = arrays.addressable(arrays.numbers(loaded, "a chunk"))
    if (block.dtype, block.shape) != (dtype, shape):
        raise ValueError(f"the array declares a chunk as {dtype} {shape}, but it is {block.dtype} {block.shape}")
    return function(Chunk(block, axes, box), *shared)


def _of_block(question: Question, chunk: Chunk) -> tuple[Array, ...]:
    return question.of_block(chunk.block, chunk.axes)


def _only(result: Any) -> Any:
    return result


def _nothing(*_: Any) -> None:
    return None


def _part(part: int, shape: tuple[int, ...], arrays: tuple[Array, ...]) -> Array:
    return arrays[part].reshape(shape)
