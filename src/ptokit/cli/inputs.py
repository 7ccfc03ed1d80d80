"""The files that a command is given, as one array."""

from __future__ import annotations

import ctypes
import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptokit.cli.text import complain
from ptokit.dtypes import Array

if TYPE_CHECKING:
    from ptokit.ops.chunked.formats import Stored
    from ptokit.ops.chunked.strips import Question

_WORKSPACE = 4  # What merging the chunks of a large topk or a sort holds at once, in sizes of the result.


class Inputs(NamedTuple):
    """`axis` counts from 0. If it is None, the files are one row: each in C order, one after another."""

    files: list[Stored]
    axis: int | None

    @classmethod
    def of(cls, paths: list[Path], name: str | None, axis: str | None) -> Inputs:
        from ptokit.ops.chunked.formats import open_array

        files = [open_array(path, name) for path in paths]
        for file in files:
            if file.dtype != files[0].dtype:
                raise TypeError(f"{file} holds {file.dtype}, but {files[0]} holds {files[0].dtype}")
        for file in files:
            if file.note:
                complain(f"{file} {file.note}")
        if (axis or "").lower() == "none" or (axis is None and len(files) > 1):
            return cls(files, None)
        if len(files) > 1:
            raise ValueError("several files are taken as one flat array; leave out --axis")
        try:
            number = -1 if axis is None else int(axis)
        except ValueError:
            raise ValueError(f"--axis takes an integer or 'none', not {axis!r}") from None
        rank = len(files[0].shape)
        if not -rank <= number < rank:
            raise np.exceptions.AxisError(number, rank)
        return cls(files, number % rank)

    @property
    def n(self) -> int:
        return sum(file.size for file in self.files) if self.axis is None else self.files[0].shape[self.axis]

    def __str__(self) -> str:
        first = self.files[0]
        if len(self.files) > 1:
            return f"{len(self.files)} files ({self.n:,} {first.dtype} values) as one flat array"
        along = "flattened" if self.axis is None else f"along axis {self.axis}"
        return f"{first} ({'x'.join(map(str, first.shape))} {first.dtype}) {along}"

    def not_empty(self) -> Inputs:
        if not self.n:
            raise ValueError(f"there is nothing to select from {self}")
        return self

    def answer(self, question: Question) -> tuple[Array, ...]:
        """With a progress bar if standard error is a terminal."""
        from rich.console import Console
        from rich.progress import Progress

        from ptokit.ops.chunked import files

        self._check_memory(question)
        hidden = not sys.stderr.isatty()
        bar = Progress(console=Console(stderr=True, quiet=hidden), transient=True, disable=hidden)
        with bar, warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # A NaN in the result speaks for itself.
            task = bar.add_task("reading", total=None)
            return files.answer(
                question, self.files, self.axis, lambda done, total: bar.update(task, completed=done, total=total)
            )

    def _check_memory(self, question: Question) -> None:
        count, dtypes = question.layout(self.files[0].dtype)
        rows = sum(file.size for file in self.files) // max(self.n, 1)
        needed = count * sum(dtype.itemsize for dtype in dtypes) * (rows + _WORKSPACE)
        if needed > _physical_memory():
            raise MemoryError(f"the result needs about {needed / 2**30:,.0f} GiB of memory, more than this machine has")


def _physical_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX: its own size, and then the total.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
