"""Answer a question about a Dask array with a graph. Scheduling, retries and spilling are left to Dask."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import dask.array
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import funcname

from ptokit import arrays
from ptokit.backends.threads import one_thread
from ptokit.dtypes import Array, DType
from ptokit.float_mode import in_default_float_mode
from ptokit.ops.chunked.dask_chunks import numbers_in, regrouped
from ptokit.ops.chunked.dask_layers import LazyLayer, Maker
from ptokit.ops.chunked.dask_reads import Reads
from ptokit.ops.chunked.strips import Box, Chunk, Question
from ptokit.selection.rows import other_axes

_FAN_IN = 8
Function = Callable[..., Any]
_Chunks = tuple[tuple[int, ...], ...]


def lazy(array: Array) -> Any:
    return dask.array.from_array(np.asarray(array), chunks=-1)


def answer(
    question: Question, x: Any, axes: tuple[int, ...], results: tuple[int, ...], at: int = 0, keepdims: bool = False
) -> tuple[Any, ...]:
    """Lazy arrays for the rows along `axes`, which are not empty.

    They have x's other axes, and with `keepdims` a length of 1 for each of `axes`. Among those, `at` is the place of
    the axes that hold one row's results, whose shape is `results`.
    """
    count, dtypes = question.layout(arrays.element_type(x.dtype))
    x = regrouped(x, axes) if axes and x.size else x
    chunks = [(1,) if axis in axes else tuple(filter(None, sizes)) or (0,) for axis, sizes in enumerate(x.chunks)]
    chunks = [sizes for axis, sizes in enumerate(chunks) if keepdims or axis not in axes]
    chunks[at:at] = ((extent,) for extent in results)
    if not count or not x.size:
        return tuple(lazy(np.empty([*map(sum, chunks)], dtype)) for dtype in dtypes)
    engine = _Graph(x, axes) if axes else _Graph(x[None], (0,))
    if engine.grid.pieces == 1:
        found = engine.fold(_only, engine.read(functools.partial(_of_block, question)))
    else:
        found = question.of_strip(engine)
    return tuple(engine.arrays(found, dtypes, tuple(chunks), at, count))


class _Grid(NamedTuple):
    """An array's chunks that are not empty, numbered by their strip and by the piece of it that they are."""

    chunks: _Chunks
    axes: tuple[int, ...]
    strips: int
    pieces: int

    @classmethod
    def of(cls, chunks: _Chunks, axes: tuple[int, ...]) -> _Grid:
        counts = [len(sizes) - sizes.count(0) for sizes in chunks]
        pieces = math.prod(counts[axis] for axis in axes)
        return cls(chunks, axes, math.prod(counts) // pieces, pieces)

    def blocks(self) -> Iterator[tuple[int, int, tuple[int, ...], tuple[int, ...], tuple[int, ...]]]:
        """Each chunk's strip and piece, and for every axis its number, its start and its length."""
        order = other_axes(len(self.chunks), self.axes) + self.axes
        places = [order.index(axis) for axis in range(len(order))]
        for number, spans in enumerate(itertools.product(*(_spans(self.chunks[axis]) for axis in order))):
            block, start, shape = zip(*(spans[place] for place in places), strict=True)
            yield *divmod(number, self.pieces), block, start, shape


def _spans(sizes: tuple[int, ...]) -> list[tuple[int, int, int]]:
    starts = itertools.accumulate(sizes, initial=0)
    return [(number, start, size) for number, (start, size) in enumerate(zip(starts, sizes, strict=False)) if size]


class _Graph:
    """An `Engine` for all strips at once. A result is a name, whose keys add a strip and perhaps a piece of it."""

    def __init__(self, x: Any, axes: tuple[int, ...]) -> None:
        self.dtype, self.n = arrays.element_type(x.dtype), math.prod(x.shape[axis] for axis in axes)
        self.grid, self._x, self._reads = _Grid.of(x.chunks, axes), x, Reads(x)
        self._makers: list[Maker] = [self._reads.tasks]

    def _name(self, title: str, *details: Any) -> str:
        return f"{title.strip('_').replace('_', '-')}-{tokenize(self._x.name, self.grid.axes, details)}"

    def _add(self, make: Function, function: Function, *inputs: str, title: str = "") -> str:
        """Add the tasks that make(name, grid, function, *inputs) gives. They are named for the function."""
        name = self._name(title or funcname(function), function, inputs)
        self._makers.append(functools.partial(make, name, self.grid, function, *inputs))
        return name

    def read(self, function: Function, *shared: str) -> str:
        token = self._reads.add(self._add(_gate, _wait, *shared) if shared else None)
        whole = tuple(self._x.shape[axis] for axis in self.grid.axes)
        on_block = functools.partial(_on_block, function, self.dtype, self.grid.axes, whole)
        make = functools.partial(_read_tasks, self._reads)
        return self._add(make, on_block, token, *shared, title=funcname(function))

    def keep(self, results: str) -> str:
        return results

    def each(self, function: Function, results: str, *shared: str) -> str:
        return self._add(_piece_tasks, function, results, *shared)

    def fold(self, merge: Function, results: str) -> str:
        return self._add(_tree_tasks, merge, results)

    def call(self, function: Function, *shared: str) -> str:
        return self._add(_strip_tasks, function, *shared)

    def arrays(self, found: str, dtypes: tuple[DType, ...], chunks: _Chunks, at: int, count: int) -> Iterator[Any]:
        """The arrays of the answer, each with a chunk for each strip."""
        work = LazyLayer(*self._makers, annotations=self._reads.annotations())
        for part, dtype in enumerate(dtypes):
            function = functools.partial(_result, part, at, count)
            name = self._name("result", found, function, [*map(sum, chunks)])
            last = LazyLayer(functools.partial(_result_tasks, name, chunks, function, found))
            graph = HighLevelGraph({found: work, name: last}, {found: set(), name: {found}})
            yield dask.array.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


# The tasks of each kind of step.


def _task(key: Any, function: Function, *inputs: Any, given: tuple[Any, ...] = ()) -> Task:
    return Task(key, _alone, function, *given, *map(TaskRef, inputs))


def _gate(name: str, grid: _Grid, function: Function, *shared: str) -> Iterator[Task]:
    yield _task(name, function, *itertools.product(shared, range(grid.strips)))


def _read_tasks(reads: Reads, name: str, grid: _Grid, on_block: Function, token: str, *shared: str) -> Iterator[Task]:
    for strip, piece, block, start, shape in grid.blocks():
        inputs = reads.chunk_key(block, token), *((other, strip) for other in shared)
        yield _task((name, strip, piece), on_block, *inputs, given=(start, shape))


def _piece_tasks(name: str, grid: _Grid, function: Function, results: str, *shared: str) -> Iterator[Task]:
    for strip, piece in itertools.product(range(grid.strips), range(grid.pieces)):
        yield _task((name, strip, piece), function, (results, strip, piece), *((other, strip) for other in shared))


def _tree_tasks(name: str, grid: _Grid, merge: Function, results: str) -> Iterator[Task]:
    for strip in range(grid.strips):
        keys: list[Any] = [(results, strip, piece) for piece in range(grid.pieces)]
        while len(keys) > _FAN_IN:
            level = [
                _task((f"partly-{name}", strip, len(keys), first), merge, *keys[first : first + _FAN_IN])
                for first in range(0, len(keys), _FAN_IN)
            ]
            yield from level
            keys = [task.key for task in level]
        yield _task((name, strip), merge, *keys)


def _strip_tasks(name: str, grid: _Grid, function: Function, *shared: str) -> Iterator[Task]:
    for strip in range(grid.strips):
        yield _task((name, strip), function, *((other, strip) for other in shared))


def _result_tasks(name: str, chunks: _Chunks, function: Function, found: str) -> Iterator[Task]:
    blocks = zip(np.ndindex(*map(len, chunks)), itertools.product(*chunks), strict=True)
    for strip, (block, shape) in enumerate(blocks):
        yield _task((name, *block), function, (found, strip), given=(shape,))


# What the tasks run.


@in_default_float_mode
def _alone(function: Function, *inputs: Any) -> Any:
    """Dask already has a thread for each core."""
    with one_thread():
        return function(*inputs)


def _on_block(
    function: Function,
    dtype: DType,
    axes: tuple[int, ...],
    whole: tuple[int, ...],
    start: tuple[int, ...],
    shape: tuple[int, ...],
    loaded: Any,
    *shared: Any,
) -> Any:
    block = numbers_in(loaded)
    if (block.dtype, block.shape) != (dtype, shape):
        raise ValueError(f"the array declares a chunk as {dtype} {shape}, but it is {block.dtype} {block.shape}")
    box = Box(tuple(start[axis] for axis in axes), tuple(shape[axis] for axis in axes), whole)
    return function(Chunk(block, axes, box), *shared)


def _of_block(question: Question, chunk: Chunk) -> tuple[Array, ...]:
    return question.of_block(chunk.block, chunk.axes)


def _only(result: Any) -> Any:
    return result


def _wait(*_: Any) -> None:
    return None


def _result(part: int, at: int, count: int, shape: tuple[int, ...], found: tuple[Array, ...]) -> Any:
    """One array of a strip's answer, with its axis of results moved to `at`. Without axes it is a scalar."""
    return found[part].reshape(count, math.prod(shape[:at]), -1).swapaxes(0, 1).reshape(shape)[()]
