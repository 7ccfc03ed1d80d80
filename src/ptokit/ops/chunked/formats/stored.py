"""An array in a file, whatever the format, and the errors that all formats share."""

from __future__ import annotations

import abc
import contextlib
import difflib
import math
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from ptokit.dtypes import Array, DType

_MOST_LISTED = 8
Elements: TypeAlias = tuple[Array, Array | None]  # In native byte order, and a mask that is False for nulls.


class Region(NamedTuple):
    start: tuple[int, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Stored(abc.ABC):
    """Making one reads no elements."""

    path: Path
    name: str | None = None  # In a file that can hold several.
    shape: tuple[int, ...]  # With at least one axis.
    dtype: DType
    fortran_order: bool = False
    note: str = ""  # What a user should know, as the rest of a sentence about the array.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return label(self.path, self.name)

    @abc.abstractmethod
    def read(self, regions: Iterable[Region]) -> Iterator[Elements]:
        """Each region's elements. If the array has one axis, the regions follow each other from its start."""

    def unpacked(self, scratch: IO[bytes], needed: bool) -> Stored:
        """The same array in a form that is cheap to read again and in any order, perhaps at the end of `scratch`.

        That is only `needed` if the regions to be read do not follow each other.
        """
        return self


def has_room_for(count: int) -> bool:
    """Whether so many bytes would leave half of the temporary directory's room."""
    return count <= shutil.disk_usage(tempfile.gettempdir()).free // 2


def label(path: Path, name: str | None) -> str:
    return str(path) if name is None else f"{name!r} in {path}"


def check_regular(path: Path) -> None:
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        hint = f"; name the files in it, such as {path / '*.parquet'}" if stat.S_ISDIR(mode) else ""
        raise ValueError(f"{path} is not a regular file{hint}")


def chosen(path: Path, names: Sequence[str], name: str | None, noun: str) -> str:
    """The name that was asked for, or the only one."""
    if not names:
        raise ValueError(f"{path} has no {noun}s")
    if name is None and len(names) == 1:
        return names[0]
    if name is None:
        raise ValueError(f"{path} has {len(names):,} {noun}s; choose one with --name: {_listed(names)}")
    if name not in names:
        nearest = dict.fromkeys([*difflib.get_close_matches(name, names, _MOST_LISTED), *names])
        raise ValueError(f"{path} has no {noun} {name!r}; give --name one of {_listed(list(nearest))}")
    if names.count(name) > 1:
        raise ValueError(f"{path} has {names.count(name)} {noun}s named {name!r}; save them under different names")
    return name


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name if len(name) <= 100 else f"{name[:100]}...") for name in names[:_MOST_LISTED])
    return shown if len(names) <= _MOST_LISTED else f"{shown} and {len(names) - _MOST_LISTED:,} more"


def damaged(path: Path, kind: str, cause: object) -> ValueError:
    detail = str(cause).partition("\n")[0].rstrip(". ")[:200] or "it ends too soon"
    return ValueError(f"{path} is a truncated or damaged {kind} file ({detail}); copy or write it again")


@contextlib.contextmanager
def as_damage(path: Path, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Report a library's `errors` as faults of the file, unless they are the system's."""
    try:
        yield
    except errors as error:
        if isinstance(error, MemoryError) or getattr(error, "filename", None):
            raise
        raise damaged(path, kind, error) from None
