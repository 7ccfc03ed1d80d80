"""A view in memory as one long row, which no stride walks. It is read as a file is, one chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ptokit.backends.notes import stop_notes
from ptokit.dtypes import Array
from ptokit.ops.chunked import files
from ptokit.ops.chunked.formats.stored import Elements, Region, Stored
from ptokit.ops.chunked.strips import Question


@dataclass(frozen=True, kw_only=True)
class _View(Stored):
    x: Array
    valid: Array | None

    def read(self, regions: Iterable[Region]) -> Iterator[Elements]:
        for region in regions:
            at = tuple(slice(start, start + extent) for start, extent in zip(*region, strict=True))
            yield self.x[at], None if self.valid is None else self.valid[at]


def answer(question: Question, x: Array, valid: Array | None) -> tuple[Array, ...]:
    """Arrays of one axis, for all the elements of x."""
    stop_notes()
    view = _View(path=Path(), shape=x.shape, dtype=x.dtype, x=x, valid=valid)
    return files.answer(question, [view], None, lambda done, total: None)
