"""From the return addresses on a kernel's stack to its own source lines."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import weakref
from collections.abc import Sequence
from pathlib import Path

from ptokit.errors import Location
from ptokit.readers import CannotCheck

# What stands for the folder of the generated headers, so that builds in different folders are alike.
GENERATED = "/<ptokit>/"
_OURS = (GENERATED, f"{Path(__file__).parent}/", "/usr/include/", "/usr/lib/")
_LAST_OF_PROGRAM = 1 << 32


class Lines:
    """Asks binutils' addr2line, which is started on first use and then kept."""

    def __init__(self, executable: Path) -> None:
        self._executable = executable
        self._frames: dict[int, list[tuple[str, int, str]]] = {}
        self._process: subprocess.Popen[bytes] | None = None
        # Locations by the number that a process gives its stack, which is the same in every process.
        self.stacks: dict[int, Location | None] = {0: None}

    def learn(self, stack: int, addresses: Sequence[int]) -> None:
        """`addresses` has the innermost call first."""
        if stack in self.stacks:
            return
        location = None
        for address in reversed(addresses):
            for frame in reversed(self._frames_at(address)) if 0 < address < _LAST_OF_PROGRAM else ():
                if not location or location[:3] != frame:  # Recursion is shown once.
                    location = Location(*frame, location)
        self.stacks[stack] = location

    def _frames_at(self, address: int) -> list[tuple[str, int, str]]:
        """The file, line and function of a call, and of each call that it was inlined into."""
        if address not in self._frames:
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            # The call ends just before the return address. The answer for address 0 marks the end of its own.
            process.stdin.write(b"%x\n0\n" % (address - 1))
            process.stdin.flush()
            lines = []
            while not re.fullmatch(rb"(0x0+\n)?", line := process.stdout.readline()):
                lines.append(os.fsdecode(line).rstrip("\n"))
            process.stdout.readline()
            process.stdout.readline()
            frames = map(_frame, lines[1::2], lines[2::2])
            self._frames[address] = [frame for frame in frames if frame]
        return self._frames[address]

    def _start(self) -> subprocess.Popen[bytes]:
        tool = shutil.which("addr2line")
        if not tool:
            raise CannotCheck("finding a C++ kernel's lines needs addr2line; install binutils")
        process = subprocess.Popen(
            [tool, "-afiC", "-e", self._executable],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        weakref.finalize(self, _end, process)
        return process


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _frame(function: str, place: str) -> tuple[str, int, str] | None:
    match = re.fullmatch(r"(.*):([1-9]\d*)(?: \(discriminator \d+\))?", place)
    if not match or match[1].startswith(_OURS) or match[1].endswith("<entry>"):
        return None
    # Only the name, without the result's type, the parameters or the template arguments.
    bare, count = function.replace("operator()", "lambda"), 1
    while count:
        bare, count = re.subn(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[[^][]*\]| const$", "", bare)
    return os.path.normpath(match[1]), int(match[2]), re.split(r"[\s:]", bare.strip())[-1] or function
