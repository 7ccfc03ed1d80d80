"""An array of a .npz archive, as a stream from zipfile, or in place once its checksum is known to be right."""

from __future__ import annotations

import contextlib
import functools
import lzma
import os
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from ptokit.ops.chunked.formats.npy import NpyArray, described
from ptokit.ops.chunked.formats.stored import Stored, as_damage, chosen, has_room_for, label

_BUFFER = 1 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field, which follow it.
_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, NotImplementedError, UnicodeError)


@dataclass(frozen=True, kw_only=True)
class _Member(NpyArray):
    entry: zipfile.ZipInfo

    def unpacked(self, scratch: IO[bytes], needed: bool) -> Stored:
        if self.entry.compress_type == zipfile.ZIP_STORED:
            return self._in_place()
        if not has_room_for(self.entry.file_size):
            if not needed:
                return self
            raise ValueError(
                f"{self} must be unpacked to be read out of order, and its {self.entry.file_size:,} bytes would fill"
                f" {tempfile.gettempdir()}; set TMPDIR to a directory with twice that room"
            )
        start = scratch.seek(0, os.SEEK_END)
        for data in self._contents():
            scratch.write(data)
        return replace(self, offset=start + self.offset, open=lambda: contextlib.nullcontext(scratch))

    def _in_place(self) -> Stored:
        for _ in self._contents():
            pass
        with self.path.open("rb") as file:
            file.seek(self.entry.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            start = file.tell() + sum(lengths)
        return replace(self, offset=start + self.offset, open=lambda: self.path.open("rb"))

    def _contents(self) -> Iterator[bytes]:
        """zipfile checks the checksum at their end."""
        with _opened(self.path, self.entry) as file:
            yield from iter(functools.partial(file.read, _BUFFER), b"")


@contextlib.contextmanager
def _opened(path: Path, entry: zipfile.ZipInfo, skipped: int = 0) -> Iterator[IO[bytes]]:
    with as_damage(path, ".npz", *_ERRORS), zipfile.ZipFile(path) as archive, archive.open(entry) as file:
        file.read(skipped)  # A seek would turn the checksum off.
        yield file


def open_named(path: Path, name: str | None) -> Stored:
    with as_damage(path, ".npz", *_ERRORS), zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
    if not entries:
        raise ValueError(f"{path} is a zip archive with no .npy arrays; save the data as .npz or .safetensors")
    names = [entry.filename.removesuffix(".npy") for entry in entries]
    name = chosen(path, names, name, "array")
    entry = entries[names.index(name)]
    if entry.flag_bits & 1:
        raise ValueError(f"{label(path, name)} is encrypted; unzip it first")
    with _opened(path, entry) as file:
        found = described(path, name, file, entry.file_size)
    return _Member(**vars(replace(found, open=lambda: _opened(path, entry, found.offset))), entry=entry)
