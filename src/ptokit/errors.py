"""How a fault in a kernel is reported."""

from __future__ import annotations

import itertools
import linecache
import sys
import traceback
from collections.abc import Sequence
from typing import NamedTuple


class Location(NamedTuple):
    """A line of kernel source. `caller` is the line that inlined its function, if any."""

    file: str
    line: int
    function: str
    caller: Location | None = None

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def describe(self) -> str:
        """The chain of calls, outermost first, laid out like a Python traceback."""
        here = f'  File "{self.file}", line {self.line}, in {self.function}\n    {self.text}'
        return f"{self.caller.describe()}\n{here}" if self.caller else here


class KernelError(Exception):
    """A fault in a kernel, found when compiling or running it.

    `related` holds further captioned lines, such as the other side of a race.
    """

    def __init__(
        self, message: str, location: Location | None = None, related: Sequence[tuple[str, Location]] = ()
    ) -> None:
        super().__init__(message, location, related)
        self.message = message
        self.location = location
        self.related = related

    def __str__(self) -> str:
        parts = [self.message]
        if self.location:
            parts.append(self.location.describe())
        parts += [f"{caption}\n{location.describe()}" for caption, location in self.related]
        return "\n".join(parts)


class Fault(Exception):
    """A kernel fault raised by code that does not know the source line. Its caller adds that."""


class OutsideKernel(RuntimeError):
    """A function of the kernel language was called by ordinary Python."""


def frames_to_caller() -> int:
    """The level at which a warning points at the line that called ptokit."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    return sum(1 for _ in itertools.takewhile(lambda name: name.startswith("ptokit."), modules))
