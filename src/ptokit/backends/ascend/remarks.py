"""The comments that point back at the Python lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from ptokit import ir
from ptokit.backends.ascend.text import comment
from ptokit.errors import Location

# A call of a helper with no more statements than this is explained by its own line.
_SMALL_HELPER = 3
_LONGEST_TEXT = 100
_SIGNIFICANT = (ir.Call, ir.If, ir.Nest)


def _frames(location: Location | None) -> list[Location]:
    return [*_frames(location.caller), location] if location else []


def place(location: Location) -> str:
    return f"{PurePath(location.file).name}:{location.line}"


class Remarks:
    def __init__(self, body: ir.Block, heading: Location | None) -> None:
        steps = (step for step in ir.walk(body) if isinstance(step, _SIGNIFICANT))
        self._sizes = Counter(frame for step in steps for frame in _frames(step.location))
        self._current = _frames(heading)

    def ahead_of(self, statement: ir.Statement) -> Iterator[str]:
        """A comment for each line, from the kernel's own to the helper's, that differs from the last statement's."""
        frames = [
            frame
            for frame in _frames(statement.location)
            if frame.caller is None or self._sizes[frame.caller] > _SMALL_HELPER
        ]
        for depth, frame in enumerate(frames):
            if frame not in self._current:
                text = frame.text if len(frame.text) <= _LONGEST_TEXT else f"{frame.text[:_LONGEST_TEXT]}..."
                yield comment(f"{'  ' * depth}{place(frame)}  {text}")
        self._current = frames or self._current
