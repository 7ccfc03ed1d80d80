"""A column of a Parquet file, decoded a batch at a time whatever the size of its row groups."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from ptokit.backends.threads import get_num_threads
from ptokit.ops.chunked.formats.stored import Elements, Region, Stored, as_damage, chosen, damaged, has_room_for, label
from ptokit.ops.chunked.strips import elements_of

_BUFFER = 1 << 20  # Without one, pyarrow reads a row group's whole column at once.
_BATCH = 1 << 18
_RUN = 1 << 20  # The most rows that a thread decodes ahead. It is also the size of pyarrow's row groups.
_MOST_THREADS = 8


@dataclass(frozen=True, kw_only=True)
class _Column(Stored):
    batches: Callable[[], Iterator[Any]]

    def read(self, regions: Iterable[Region]) -> Iterator[Elements]:
        batches, held = self.batches(), list[Any]()
        for _, (count,) in regions:
            while sum(map(len, held)) < count:
                if (batch := next(batches, None)) is None:
                    raise damaged(self.path, "Parquet", "it has fewer rows than its footer says")
                held.append(batch.column(0))
            held, last, extra = held[:-1], held[-1], sum(map(len, held)) - count
            column, held = pyarrow.concat_arrays([*held, last[: len(last) - extra]]), [last[len(last) - extra :]]
            yield _elements(column)
            del column

    def unpacked(self, scratch: IO[bytes], needed: bool) -> Stored:
        """In Arrow's own format, which needs no decoding."""
        if not has_room_for(self.size * (self.dtype.itemsize + 1)):
            return self
        start, batches = scratch.seek(0, os.SEEK_END), self.batches()
        if (first := next(batches, None)) is None:
            return self
        with pyarrow.ipc.new_stream(scratch, first.schema) as stream:
            for batch in itertools.chain([first], batches):
                stream.write_batch(batch)
        return replace(self, batches=functools.partial(_read_back, scratch, start))


def _decoded(path: Path, name: str, footer: Any) -> Iterator[Any]:
    """pyarrow gives a column only one thread, so runs of row groups are decoded side by side unless they are large."""
    sizes = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
    largest, threads = max([1, *sizes]), min(get_num_threads(), _MOST_THREADS)
    batches_of, step = functools.partial(_batches, path, name, footer), _RUN // largest
    if not step or threads == 1:
        yield from batches_of(range(len(sizes)))
        return
    with ThreadPoolExecutor(threads) as pool:
        pending = collections.deque[Future[list[Any]]]()
        for first in range(0, len(sizes), step):
            pending.append(
                pool.submit(lambda groups: list(batches_of(groups)), range(len(sizes))[first : first + step])
            )
            if len(pending) > threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _batches(path: Path, name: str, footer: Any, groups: range) -> Iterator[Any]:
    with _opened(path, footer) as file:
        # pyarrow takes a name for a path too, so "a.b" may also bring part of the column "a".
        for batch in file.iter_batches(_BATCH, list(groups), [name], use_threads=False):
            yield batch.select([name])


def _read_back(scratch: IO[bytes], start: int) -> Iterator[Any]:
    scratch.seek(start)
    yield from pyarrow.ipc.open_stream(scratch)


def _elements(column: Any) -> Elements:
    """A zone only says how to show times, which are stored in UTC."""
    return elements_of(column.view(pyarrow.timestamp(column.type.unit)) if _zone(column.type) else column)


def _zone(kind: Any) -> str | None:
    return kind.tz if pyarrow.types.is_timestamp(kind) else None


@contextlib.contextmanager
def _opened(path: Path, footer: Any = None) -> Iterator[Any]:
    options = {"buffer_size": _BUFFER, "pre_buffer": False, "page_checksum_verification": True}
    with path.open("rb") as file, as_damage(path, "Parquet", pyarrow.ArrowException, OSError, UnicodeError):
        yield pyarrow.parquet.ParquetFile(file, metadata=footer, **options)


def open_named(path: Path, name: str | None) -> Stored:
    with _opened(path) as file:
        schema, footer, rows = file.schema_arrow, file.metadata, file.metadata.num_rows
        name = chosen(path, schema.names, name, "column")
        if rows != sum(footer.row_group(at).num_rows for at in range(file.num_row_groups)):
            raise damaged(path, "Parquet", "its footer's counts of rows disagree")
    kind = schema.field(name).type
    dtype = None
    if not pyarrow.types.is_nested(kind):
        with contextlib.suppress(TypeError):
            dtype = _elements(pyarrow.nulls(0, kind))[0].dtype
    if dtype is None:
        raise TypeError(f"{label(path, name)} holds {kind}; choose a column of integers, floats, bools or times")
    note = f"has the time zone {_zone(kind)}, and results are in UTC" if _zone(kind) not in (None, "UTC") else ""
    return _Column(
        path=path,
        name=name,
        shape=(rows,),
        dtype=dtype,
        note=note,
        batches=functools.partial(_decoded, path, name, footer),
    )
