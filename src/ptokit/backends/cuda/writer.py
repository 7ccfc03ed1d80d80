"""Indented C++ text, and names that are valid in it."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator

from ptokit.dtypes import BOOL, DType, bit_width, lane_type


def type_name(dtype: DType) -> str:
    """The C++ type of an expression."""
    return "bool" if dtype == BOOL else f"{dtype.kind}{bit_width(dtype)}"


def stored_as(dtype: DType) -> str:
    """The C++ type of an element in memory."""
    return type_name(lane_type(dtype))


def ascii_name(name: str) -> str:
    """Any text as the tail of a C++ identifier, of a length that a file name can have too."""
    spelled = "".join(letter if letter.isascii() else f"u{ord(letter):04x}" for letter in name)
    return "_".join(re.findall("[A-Za-z0-9]+", spelled))[:100].rstrip("_") or "unnamed"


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
