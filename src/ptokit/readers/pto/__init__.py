"""Read `.pto` text, the MLIR of PTO's assembler, into the IR."""

from __future__ import annotations

from pathlib import Path

from ptokit.readers.pto.entries import Entry
from ptokit.readers.pto.kernel import TextKernel
from ptokit.readers.pto.syntax import Unreadable, parse


def read(path: Path, entry: str | None = None) -> TextKernel:
    try:
        return TextKernel(Entry(str(path), parse(path), entry))
    except Unreadable as error:
        raise error.in_file(str(path), 1) from None
