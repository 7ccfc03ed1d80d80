"""Answer a question about a Dask array with a graph. Scheduling, retries and spilling are left to Dask."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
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
from ptokit.ops.chunked.dask_batches import Batches, Piece
from ptokit.ops.chunked.dask_chunks import Chunks, needs_chunk_sizes, regrouped, unknown_axes
from ptokit.ops.chunked.dask_layers import LazyLayer, Maker
from ptokit.ops.chunked.dask_reads import Reads
from ptokit.ops.chunked.strips import Box, Chunk, Question, elements_of

_FAN_IN = 8
_SHARED_READS = 2  # Those after them wait for one question's own search.
Function = Callable[..., Any]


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
    empty = 0 in x.shape
    x = regrouped(x, axes, in_order=len(dtypes) > 1) if axes and not empty else x
    chunks = [(1,) if axis in axes else tuple(filter(None, sizes)) or (0,) for axis, sizes in enumerate(x.chunks)]
    chunks = [sizes for axis, sizes in enumerate(chunks) if keepdims or axis not in axes]
    chunks[at:at] = ((extent,) for extent in results)
    if not count or empty:
        if math.isnan(sum(map(sum, chunks))):
            raise needs_chunk_sizes()
        return tuple(lazy(np.empty([*map(sum, chunks)], dtype)) for dtype in dtypes)
    x, axes = (x, axes) if axes else (x[None], (0,))
    engine = _Graph(x, axes)
    if engine.batches.pieces == 1:
        unknown = tuple(axis for axis in unknown_axes(x) if axis not in axes)
        found = engine.fold(_only, engine.read(functools.partial(_of_chunk, question, unknown)))
    else:
        found = question.of_strip(engine)
    return tuple(engine.arrays(found, dtypes, tuple(chunks), at, count))


class _Step(NamedTuple):
    """What is to be done for each chunk. Its tasks are made once it is known what becomes of the results."""

    title: str
    batches: Batches
    make: Function
    function: Function
    inputs: tuple[str, ...]


class _Graph:
    """An `Engine` for all strips at once. A result is a name, whose keys add a strip and perhaps a batch of it."""

    def __init__(self, x: Any, axes: tuple[int, ...]) -> None:
        self.dtype, self._x, self._axes, self._reads = arrays.element_type(x.dtype), x, axes, Reads(x)
        self.batches, self._later_batches = (Batches(x, axes, self._reads, in_turn) for in_turn in (False, True))
        self._makers: list[Maker] = [self._reads.shared_tasks]
        self._read_count = 0

    def _name(self, title: str, *details: Any) -> str:
        return f"{title.strip('_').replace('_', '-')}-{tokenize(self._x.name, self._axes, details)}"

    def _add(self, make: Function, batches: Batches, function: Function, *inputs: Any, title: str = "") -> str:
        """Add the tasks that make(name, batches, function, *inputs) gives. They are named for the function."""
        name = self._name(title or funcname(function), function, inputs)
        self._makers.append(functools.partial(make, name, batches, function, *inputs))
        return name

    def _add_step(self, step: _Step, merge: Function | None) -> str:
        on_batch = functools.partial(_on_batch, step.function, merge)
        return self._add(step.make, step.batches, on_batch, *step.inputs, title=step.title)

    def read(self, function: Function, *shared: str) -> _Step:
        self._read_count += 1
        batches = self.batches if self._read_count <= _SHARED_READS else self._later_batches
        token = self._reads.add(self._add(_gate, batches, _wait, *shared) if shared else None)
        loaded = self._name("chunks", token)
        self._makers.append(functools.partial(batches.loading, loaded, token))
        whole = tuple(self._x.shape[axis] for axis in self._axes)
        on_block = functools.partial(_on_block, function, self.dtype, self._axes, whole)
        return _Step(funcname(function), batches, _read_tasks, on_block, (loaded, token, *shared))

    def keep(self, results: _Step) -> tuple[str, Batches]:
        return self._add_step(results, None), results.batches

    def each(self, function: Function, results: tuple[str, Batches], *shared: str) -> _Step:
        return _Step(funcname(function), results[1], _batch_tasks, function, (results[0], *shared))

    def fold(self, merge: Function, results: _Step) -> str:
        return self._add(_tree_tasks, results.batches, merge, self._add_step(results, merge))

    def call(self, function: Function, *shared: str) -> str:
        return self._add(_strip_tasks, self.batches, function, *shared)

    def arrays(self, found: str, dtypes: tuple[DType, ...], chunks: Chunks, at: int, count: int) -> Iterator[Any]:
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


def _gate(name: str, batches: Batches, function: Function, *shared: str) -> Iterator[Task]:
    yield _task(name, function, *itertools.product(shared, range(batches.strips)))


def _read_tasks(
    name: str, batches: Batches, on_batch: Function, loaded: str, token: str, *shared: str
) -> Iterator[Task]:
    function = functools.partial(_on_loaded, on_batch)
    for strip, number, key, pieces in batches.loaded(loaded, token):
        yield _task((name, strip, number), function, key, *[(other, strip) for other in shared], given=(pieces,))


def _batch_tasks(name: str, batches: Batches, on_batch: Function, results: str, *shared: str) -> Iterator[Task]:
    for strip, number in itertools.product(range(batches.strips), range(batches.per_strip)):
        yield _task((name, strip, number), on_batch, (results, strip, number), *[(other, strip) for other in shared])


def _tree_tasks(name: str, batches: Batches, merge: Function, results: str) -> Iterator[Task]:
    for strip in range(batches.strips):
        keys: list[Any] = [(results, strip, number) for number in range(batches.per_strip)]
        while len(keys) > _FAN_IN:
            level = [
                _task((f"partly-{name}", strip, len(keys), first), merge, *keys[first : first + _FAN_IN])
                for first in range(0, len(keys), _FAN_IN)
            ]
            yield from level
            keys = [task.key for task in level]
        yield _task((name, strip), merge, *keys)


def _strip_tasks(name: str, batches: Batches, function: Function, *shared: str) -> Iterator[Task]:
    for strip in range(batches.strips):
        yield _task((name, strip), function, *((other, strip) for other in shared))


def _result_tasks(name: str, chunks: Chunks, function: Function, found: str) -> Iterator[Task]:
    blocks = zip(np.ndindex(*map(len, chunks)), itertools.product(*chunks), strict=True)
    for strip, (block, shape) in enumerate(blocks):
        yield _task((name, *block), function, (found, strip), given=(shape,))


# What the tasks run.


@in_default_float_mode
def _alone(function: Function, *inputs: Any) -> Any:
    """Dask already has a thread for each core."""
    with one_thread():
        return function(*inputs)


def _on_batch(function: Function, merge: Function | None, batch: Iterable[Any], *shared: Any) -> Any:
    """The results for a batch's chunks: merged, or else as a list."""
    results = list(map(lambda item: function(item, *shared), batch))  # noqa: C417  A loop would hold the last chunk.
    return results if merge is None else results[0] if len(results) == 1 else merge(*results)


def _on_loaded(on_batch: Function, pieces: Piece | list[Piece], loaded: Any, *shared: Any) -> Any:
    if isinstance(pieces, Piece):
        return on_batch([(pieces, loaded)], *shared)
    return on_batch(map(lambda *item: item, pieces, loaded), *shared)  # zip would hold a chunk while the next loads.


def _on_block(
    function: Function,
    dtype: DType,
    axes: tuple[int, ...],
    whole: tuple[int, ...],
    item: tuple[Piece, Any],
    *shared: Any,
) -> Any:
    piece, (block, valid) = item[0], elements_of(item[1])
    fits = all(said == found or math.isnan(said) for said, found in zip(piece.shape, block.shape, strict=False))
    if (block.dtype, block.ndim) != (dtype, len(piece.shape)) or not fits:
        raise ValueError(f"the array declares a chunk as {dtype} {piece.shape}, but it is {block.dtype} {block.shape}")
    shape = tuple(block.shape[axis] for axis in axes)
    if math.isnan(sum(whole)):
        return function(Chunk(block, axes, Box((0,) * len(axes), shape, shape), valid, piece.number), *shared)
    return function(Chunk(block, axes, Box(tuple(piece.start[axis] for axis in axes), shape, whole), valid), *shared)


def _of_chunk(question: Question, unknown: tuple[int, ...], chunk: Chunk) -> tuple[Any, ...]:
    """The answer's arrays, and then the lengths that the `unknown` axes turn out to have."""
    return *question.of_chunk(chunk), [chunk.block.shape[axis] for axis in unknown]


def _only(result: Any) -> Any:
    return result


def _wait(*_: Any) -> None:
    return None


def _result(part: int, at: int, count: int, shape: tuple[int, ...], found: tuple[Any, ...]) -> Any:
    """One array of a strip's answer, with its axis of results moved to `at`. Without axes it is a scalar."""
    if math.isnan(sum(shape)):
        lengths = iter(found[-1])
        shape = tuple(next(lengths) if math.isnan(extent) else extent for extent in shape)
    if 0 in shape:
        return found[part].reshape(shape)
    return found[part].reshape(count, math.prod(shape[:at]), -1).swapaxes(0, 1).reshape(shape)[()]
