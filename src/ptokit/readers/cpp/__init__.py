"""PTO C++. The file is compiled against ptokit's own header, and each core's process drives the simulator."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ptokit.readers import CannotCheck
from ptokit.readers.cpp.build import Request
from ptokit.readers.cpp.kernel import CppKernel

# A function's name, with any namespaces and template arguments. It becomes part of the compiled text.
_ENTRY = re.compile(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*(<[\w:<>,.+\- ]*>)?", re.ASCII)


def read(
    path: Path, entry: str | None, include: Sequence[str | os.PathLike[str]], define: Mapping[str, Any]
) -> CppKernel:
    if entry is not None and not (isinstance(entry, str) and _ENTRY.fullmatch(entry)):
        raise CannotCheck(f"entry is a function's name, such as add or add<float, 64>, not {entry!r}")
    folders = [include] if isinstance(include, str | os.PathLike) else include
    options = (*map(_include_option, folders), *(_define_option(name, value) for name, value in define.items()))
    return CppKernel(Request(path.absolute(), entry, options))


def _include_option(folder: str | os.PathLike[str]) -> str:
    if not Path(folder).is_dir():
        raise CannotCheck(f"the include directory {folder} does not exist")
    return f"-I{Path(folder).absolute()}"


def _define_option(name: str, value: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise CannotCheck(f"{name!r} cannot be the name of a macro")
    if name == "__PTO_AUTO__":
        raise CannotCheck("with __PTO_AUTO__ the chips' compiler adds the addresses and flags, where ptokit cannot see")
    text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
    if re.search(r"[\0\n\r]", text):
        raise CannotCheck(f"the value of the macro {name} must be one line")
    return f"-D{name}={text}"
