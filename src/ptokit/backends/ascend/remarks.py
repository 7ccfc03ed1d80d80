"""The comments that point back at the Python lines."""

from __future__ import annotations

from pathlib import PurePath

from ptokit import ir
from ptokit.backends.ascend.text import WIDTH, comment
from ptokit.errors import Location

_LONGEST_TEXT = 100


def frames_of(location: Location | None) -> list[Location]:
    """From the kernel's own line to the innermost helper's."""
    return [*frames_of(location.caller), location] if location else []


def place(location: Location) -> str:
    return f"{PurePath(location.file).name}:{location.line}"


def quotation(line: Location) -> str:
    text = line.text if len(line.text) <= _LONGEST_TEXT else f"{line.text[:_LONGEST_TEXT]}..."
    return comment(f"{place(line)}  {text}")


def with_remark(code: str, line: Location) -> str:
    """A line of C++, followed by as much about its Python line as fits."""
    remarked = (f"{code}  {remark}" for remark in (quotation(line), comment(place(line))))
    return next((text for text in remarked if len(text) <= WIDTH), code)


class Remarks:
    """Follows the lines of one Python function, of which `start` is one."""

    def __init__(self, start: Location | None) -> None:
        self._depth = len(frames_of(start.caller)) if start else 0
        self._current = None if self._depth else start

    def new_line(self, statement: ir.Statement) -> Location | None:
        """The function's line that a statement comes from, unless the last one came from there too."""
        line = next(iter(frames_of(statement.location)[self._depth :]), self._current)
        is_new, self._current = line != self._current, line
        return line if is_new else None
