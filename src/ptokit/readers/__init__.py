"""Kernels that already exist as files. Each format has a package here, with a function `read`."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

if TYPE_CHECKING:
    from ptokit.backends.sim import Profile

_CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".cce", ".asc", ".hpp", ".h")


class CannotCheck(ValueError):
    """The file could not be read or run, so nothing is known about its kernel. A fault is a KernelError instead."""


class FileKernel(Protocol):
    """A kernel from a file. It takes an array for each pointer and a number for each scalar, in the file's order."""

    def parameter_names(self, target: str | None = None) -> list[str]: ...

    def run(self, *args: Any, backend: str = ..., target: str | None = ..., cores: int = 1, **options: Any) -> None: ...

    def profile(self, *args: Any, target: str | None = ..., cores: int = 1, **options: Any) -> Profile: ...


def from_file(
    path: str | os.PathLike[str],
    *,
    entry: str | None = None,
    include: Sequence[str | os.PathLike[str]] = (),
    define: Mapping[str, Any] | None = None,
) -> FileKernel:
    """The kernel in a PTO C++ or .pto file. `entry` names it, if the file has several.

    `include` and `define` are a C++ compiler's -I and -D. Running a C++ kernel runs the file's code on this computer.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix != ".pto" and suffix not in _CPP_SUFFIXES:
        raise CannotCheck(f"{path} is neither PTO C++ ({', '.join(_CPP_SUFFIXES)}) nor PTO text (.pto)")
    path.open("rb").close()  # A missing file or a directory fails here, with the system's own words.
    if suffix != ".pto":
        kernel = importlib.import_module("ptokit.readers.cpp").read(path, entry, include, define or {})
    elif include or define:
        raise CannotCheck(f"include directories and macros are for C++, but {path} is PTO text")
    else:
        kernel = importlib.import_module("ptokit.readers.pto").read(path, entry)
    return cast("FileKernel", kernel)
