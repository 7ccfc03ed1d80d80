"""Read any box of a .npy file without mapping or loading the rest."""

from __future__ import annotations

import math
import os
import stat
import tokenize
import warnings
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from ptokit import arrays
from ptokit.dtypes import U8, Array, DType

_HEADER_READERS = {1: npy_format.read_array_header_1_0, 2: npy_format.read_array_header_2_0}


class NpyFile(NamedTuple):
    path: Path
    shape: tuple[int, ...]
    fortran_order: bool
    stored_type: DType
    offset: int
    ignored: str = ""  # What follows the array in the file, as the rest of a sentence about the file.

    @property
    def dtype(self) -> DType:
        return arrays.element_type(self.stored_type)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self, start: tuple[int, ...], shape: tuple[int, ...]) -> Array:
        """The box of that shape from `start`, in native byte order."""
        step = -1 if self.fortran_order else 1
        whole, start, block = self.shape[::step], start[::step], np.empty(shape[::step], self.stored_type)
        # The box is a number of runs, which lie along the innermost axis that it does not span.
        loose = max((axis for axis, extent in enumerate(block.shape) if extent < whole[axis]), default=0)
        strides = [block.itemsize * math.prod(whole[axis + 1 :]) for axis in range(block.ndim)]
        offsets = np.array(self.offset + sum(map(math.prod, zip(start, strides, strict=True))))
        for extent, stride in zip(block.shape[:loose], strides, strict=False):
            offsets = offsets[..., None] + stride * np.arange(extent)
        with self.path.open("rb") as file:
            for offset, run in zip(offsets.flat, block.reshape(offsets.size, -1).view(U8), strict=True):
                file.seek(offset)
                if file.readinto(run.data) < run.size:
                    raise ValueError(f"{self.path} was cut short while it was being read")
        if not block.dtype.isnative:
            block = block.byteswap(inplace=True).view(self.dtype)
        return block.T if self.fortran_order else block


def open_npy(path: Path) -> NpyFile:
    """Check a file's header and its length. Nothing in it is ever unpickled."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path} is not a regular file")
    with path.open("rb") as file:
        shape, fortran_order, dtype = read_header(path, file)
        found = NpyFile(path, shape, fortran_order, dtype, file.tell())
        needed, present = found.size * dtype.itemsize, status.st_size - found.offset
        file.seek(found.offset + min(needed, present))
        following = file.read(len(npy_format.MAGIC_PREFIX))
    if dtype.hasobject:
        raise ValueError(f"{path} holds pickled Python objects, which are never loaded; save numbers instead")
    if dtype.kind == "V" and not dtype.names and dtype.itemsize <= 2:
        raise _nameless(path, "bfloat16" if dtype.itemsize == 2 else "float8")
    try:
        arrays.element_type(dtype)
    except TypeError as error:
        raise TypeError(f"{path}: {error}") from None
    if present < needed:
        raise ValueError(f"{path} is truncated: it has {present:,} bytes of data, and its header promises {needed:,}")
    if following == npy_format.MAGIC_PREFIX:
        return found._replace(
            ignored="holds several arrays, of which only the first is read; save each to its own file"
        )
    if following:
        return found._replace(ignored=f"has {present - needed:,} bytes after its array, which are ignored")
    return found


def _nameless(path: Path, likely: str) -> TypeError:
    return TypeError(
        f"{path} seems to hold {likely}, for which the .npy format has no name; save x.astype(np.float32) instead"
    )


def read_header(path: Path, file: IO[bytes]) -> tuple[tuple[int, ...], bool, DType]:
    """The shape, whether it is in Fortran order, and the type. `path` is for the errors."""
    magic = file.read(npy_format.MAGIC_LEN)
    if not magic.startswith(npy_format.MAGIC_PREFIX):
        hints = {
            b"P": "; if it is a .npz archive, unzip it first",
            b"\x80": "; it looks like a pickle, which is never loaded",
        }
        raise ValueError(f"{path} is not a NumPy .npy file{hints.get(magic[:1], '')}")
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns of a header from Python 2, and reads it well.
            # Version 3 is version 2 with field names in UTF-8.
            shape, fortran_order, dtype = _HEADER_READERS[2 if magic[-2] == 3 else magic[-2]](file)
        np.broadcast_to(False, shape)
    except (KeyError, ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        if "f1'" in str(error):  # NumPy writes this for float8_e5m2, and cannot read it.
            raise _nameless(path, "float8") from None
        raise ValueError(f"{path} has a truncated or damaged .npy header") from None
    return shape, fortran_order, dtype
