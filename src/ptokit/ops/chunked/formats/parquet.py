"""A column of a Parquet file, decoded a batch at a time whatever the size of its row groups."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from ptokit.ops.chunked.formats.stored import Elements, Region, Stored, as_damage, chosen, damaged, label
from ptokit.ops.chunked.strips import elements_of

_BUFFER = 1 << 20  # Without one, pyarrow reads a row group's whole column at once.
_BATCH = 1 << 18


@dataclass(frozen=True, kw_only=True)
class _Column(Stored):
    def read(self, regions: Iterable[Region]) -> Iterator[Elements]:
        with _opened(self.path) as file:
            batches, held = file.iter_batches(_BATCH, columns=[self.name], use_threads=False), list[Any]()
            for _, (count,) in regions:
                while sum(map(len, held)) < count:
                    if (batch := next(batches, None)) is None:
                        raise damaged(self.path, "Parquet", "it has fewer rows than its footer says")
                    held.append(batch.column(self.name))
                column = pyarrow.concat_arrays(held)
                held = [column[count:]] if len(column) > count else []
                yield _elements(column[:count])


def _elements(column: Any) -> Elements:
    """A zone only says how to show times, which are stored in UTC."""
    return elements_of(column.view(pyarrow.timestamp(column.type.unit)) if _zone(column.type) else column)


def _zone(kind: Any) -> str | None:
    return kind.tz if pyarrow.types.is_timestamp(kind) else None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    options = {"buffer_size": _BUFFER, "pre_buffer": False, "page_checksum_verification": True}
    with path.open("rb") as file, as_damage(path, "Parquet", pyarrow.ArrowException, OSError, UnicodeError):
        yield pyarrow.parquet.ParquetFile(file, **options)


def open_named(path: Path, name: str | None) -> Stored:
    with _opened(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        name = chosen(path, schema.names, name, "column")
        if rows != sum(file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)):
            raise damaged(path, "Parquet", "its footer's counts of rows disagree")
    kind = schema.field(name).type
    dtype = None
    if not pyarrow.types.is_nested(kind):
        with contextlib.suppress(TypeError):
            dtype = _elements(pyarrow.nulls(0, kind))[0].dtype
    if dtype is None:
        raise TypeError(f"{label(path, name)} holds {kind}; choose a column of integers, floats, bools or times")
    note = f"has the time zone {_zone(kind)}, and results are in UTC" if _zone(kind) not in (None, "UTC") else ""
    return _Column(path=path, name=name, shape=(rows,), dtype=dtype, note=note)
