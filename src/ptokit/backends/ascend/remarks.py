"""The comments that point back at the Python lines."""

from __future__ import annotations

import re
from pathlib import PurePath

from ptokit import ir
from ptokit.backends.ascend.text import WIDTH, comment
from ptokit.errors import Location

_HEADING = re.compile(r"(while|for|if|elif)\b")


def frames_of(location: Location | None) -> list[Location]:
    """From the kernel's own line to the innermost helper's."""
    return [*frames_of(location.caller), location] if location else []


def place(location: Location) -> str:
    return f"{PurePath(location.file).name}:{location.line}"


def quotation(line: Location, indent: str = "", is_hoisted: bool = False) -> str:
    text, room = comment(f"{'Ahead of its loop, for ' * is_hoisted}{place(line)}  {line.text}"), WIDTH - len(indent)
    return text if len(text) <= room else f"{text[: room - 3]}..."


def with_remark(code: str, line: Location) -> str:
    """A line of C++, followed by as much about its Python line as fits."""
    remarked = (f"{code}  {remark}" for remark in (quotation(line), comment(place(line))))
    return next((text for text in remarked if len(text) <= WIDTH), code)


class Remarks:
    """Follows the lines of one Python function, of which `start` is one."""

    def __init__(self, start: Location | None) -> None:
        self._depth = len(frames_of(start.caller)) if start else 0
        self._current = None if self._depth else start

    def _own_line(self, statement: ir.Statement) -> Location | None:
        return next(iter(frames_of(statement.location)[self._depth :]), None)

    def helpers_of(self, statement: ir.Statement) -> list[str]:
        frames = frames_of(statement.location)[self._depth + 1 :]
        return [frame.function.strip("_") for frame in reversed(frames) if frame.function.isidentifier()]

    def only_prepares(self, statement: ir.Statement, following: ir.Block) -> bool:
        """Whether it sets a variable for a loop or branch of the same line, to which that line's remark belongs."""
        line = self._own_line(statement)
        if not (isinstance(statement, ir.Assign) and line and _HEADING.match(line.text)):
            return False
        return any(step.blocks() and self._own_line(step) == line for step in following)

    def is_hoisted(self, statement: ir.Statement, following: ir.Block) -> bool:
        """Whether its line is within a loop that is still to come."""
        line, loops = self._own_line(statement), (step for step in following if isinstance(step, ir.For | ir.Loop))
        return any(
            (head := self._own_line(loop))
            and line
            and head.line < line.line
            and line in map(self._own_line, ir.walk(loop.body))
            for loop in loops
        )

    def new_line(self, statement: ir.Statement) -> Location | None:
        """The function's line that a statement comes from, unless the last one came from there too."""
        line = self._own_line(statement) or self._current
        is_new, self._current = line != self._current, line
        return line if is_new else None
