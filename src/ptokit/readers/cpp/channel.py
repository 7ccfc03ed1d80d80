"""The process that runs one core of a C++ kernel, and the messages that it sends. runtime.cpp is the other end."""

from __future__ import annotations

import contextlib
import enum
import os
import select
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ptokit.readers import CannotCheck

# The kernel's pointers lie in windows of the address space. The first is for on-chip buffers, and each other is for
# one array, which starts in its middle so that a stray pointer still tells which array it left.
FIRST_WINDOW = 1 << 44
WINDOW_BYTES = 1 << 37
WINDOWS = 256
DEVICE_BYTES = 1 << 30  # From an array on one device to the same array on the next.
# In place of the number of a launch.
DESCRIBE, NO_LAUNCH = -2, -1
# A kernel is taken to be in an endless loop after so many seconds of its own CPU time without a message.
PATIENCE = 5
# And to be asleep for good after so many seconds on the clock, which a busy computer must not reach.
_LONGEST_SILENCE = 120
_HEADING = struct.Struct("3q")
_LONGEST_MESSAGE = 1 << 30
_OUTPUT_KEPT = 1 << 16

Message = enum.IntEnum(
    "Message",
    "STACK PARAMETER LAUNCH END CALL GET_VALUE SET_VALUE LOAD PEEK STORE SET_FLAG WAIT_FLAG BARRIER SYNC_ALL "
    "SET_CROSS_CORE WAIT_CROSS_CORE SET_IN_GROUP WAIT_IN_GROUP OPEN_FIFO ALLOCATE PUSH POP FREE BETWEEN_DEVICES "
    "PRINT ASSERTION REFUSE CRASH STUCK",
)
# What a BETWEEN_DEVICES message asks for.
Errand = enum.IntEnum(
    "Errand",
    "ERRAND_TPUT ERRAND_TGET ERRAND_BuildAsyncSession ERRAND_TPUT_ASYNC ERRAND_TGET_ASYNC ERRAND_Wait ERRAND_Test "
    "ERRAND_TNOTIFY ERRAND_TWAIT ERRAND_TTEST ERRAND_Member ERRAND_TBROADCAST ERRAND_TGATHER ERRAND_TSCATTER "
    "ERRAND_TREDUCE",
)
# What comes next among the words of a call.
Tag = enum.IntEnum("Tag", "TILE VIEW NUMBER CONSTANT MODE ARRAY COUNTS")


def words_of(payload: bytes) -> list[int]:
    return memoryview(payload).cast("q").tolist()


class Channel:
    """A running process. `core` is its block, the number of blocks, its subblock and the number of subblocks."""

    def __init__(
        self, executable: Path, launch: int, core: Sequence[int] = (0, 1, 0, 1), arguments: bytes = b""
    ) -> None:
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._printed, bufsize=0
        )
        assert self._process.stdin and self._process.stdout
        self._answers, self._messages = self._process.stdin, self._process.stdout
        self._incoming = select.poll()
        self._incoming.register(self._messages, select.POLLIN)
        self._unread = bytearray()
        self.answer(struct.pack("6q", PATIENCE, launch, *core) + arguments)

    def answer(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # The next read reports that it has ended.
            while data:
                data = data[self._answers.write(data) :]

    def next_message(self) -> tuple[int, int, bytes]:
        """Its kind, the number of the stack that sent it, and its payload."""
        kind, stack, size = _HEADING.unpack(self._read(_HEADING.size))
        if not (0 < kind <= len(Message) and 0 <= size <= _LONGEST_MESSAGE):
            raise CannotCheck("the kernel has overwritten the memory of its own process; look for a stray pointer")
        return kind, stack, self._read(size)

    def _read(self, count: int) -> bytes:
        while len(self._unread) < count:
            if not self._incoming.poll(1000 * _LONGEST_SILENCE):
                raise CannotCheck(f"the kernel's process has done nothing for {_LONGEST_SILENCE} seconds")
            data = os.read(self._messages.fileno(), 1 << 16)
            if not data:
                self._process.kill()
                status = self._process.wait()
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                raise CannotCheck(f"the kernel's process ended {how} before the kernel returned")
            self._unread += data
        data = bytes(self._unread[:count])
        del self._unread[:count]
        return data

    def close(self) -> str:
        """End the process. Returns the last of what it printed by means other than cce::printf."""
        self._process.kill()
        self._process.wait()
        with self._answers, self._messages, self._printed:
            self._printed.seek(max(0, self._printed.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
            return self._printed.read().decode(errors="replace")
