"""Indented C++ text, and names that are valid in it."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator

from ptokit.backends.export_files import ascii_name
from ptokit.dtypes import BOOL, DType, bit_width, lane_type


def type_name(dtype: DType) -> str:
    """The C++ type of an expression."""
    return "bool" if dtype == BOOL else f"{dtype.kind}{bit_width(dtype)}"


def stored_as(dtype: DType) -> str:
    """The C++ type of an element in memory."""
    return type_name(lane_type(dtype))


def comment(text: str) -> str:
    """Quoted, so that neither a line break nor a final backslash in the text can reach the code."""
    return f"// {json.dumps(text)}"


class Writer:
    def __init__(self, depth: int = 0) -> None:
        self.lines: list[str] = []
        self._depth = depth
        self._names = 0

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextlib.contextmanager
    def braces(self, heading: str = "", after: str = "") -> Iterator[None]:
        self.line(f"{heading} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}" + after)

    def name(self, hint: str = "") -> str:
        """A new name. Its numbered prefix keeps it clear of keywords, macros and the other names."""
        self._names += 1
        return f"v{self._names}_{ascii_name(hint)}" if hint else f"v{self._names}"

    def let(self, kind: str, value: str, hint: str = "") -> str:
        name = self.name(hint)
        self.line(f"{kind} {name} = {value};")
        return name
