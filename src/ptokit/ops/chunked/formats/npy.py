"""Read any box of a .npy file without mapping or loading the rest."""

from __future__ import annotations

import math
import tokenize
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from ptokit import arrays
from ptokit.dtypes import U8, Array, DType
from ptokit.ops.chunked.formats.stored import Elements, Region, Stored, check_regular, label

_STEP = 1 << 20
_HEADER_READERS = {1: npy_format.read_array_header_1_0, 2: npy_format.read_array_header_2_0}


@dataclass(frozen=True, kw_only=True)
class NpyArray(Stored):
    """Its elements lie from `offset` on in the file that `open` gives."""

    stored_type: DType
    offset: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    def read(self, regions: Iterable[Region]) -> Iterator[Elements]:
        with self.open() as file:
            for region in regions:
                yield self._block(file, *region), None

    def _block(self, file: Any, start: tuple[int, ...], shape: tuple[int, ...]) -> Array:
        step = -1 if self.fortran_order else 1
        whole, start, block = self.shape[::step], start[::step], np.empty(shape[::step], self.stored_type)
        # The box is a number of runs, which lie along the innermost axis that it does not span.
        loose = max((axis for axis, extent in enumerate(block.shape) if extent < whole[axis]), default=0)
        strides = [block.itemsize * math.prod(whole[axis + 1 :]) for axis in range(block.ndim)]
        offsets = np.array(self.offset + sum(map(math.prod, zip(start, strides, strict=True))))
        for extent, stride in zip(block.shape[:loose], strides, strict=False):
            offsets = offsets[..., None] + stride * np.arange(extent)
        for offset, run in zip(offsets.ravel().tolist(), block.reshape(offsets.size, -1).view(U8), strict=True):
            file.seek(offset)
            # From an archive, each call makes several copies of all that it reads.
            if sum(file.readinto(run[at : at + _STEP].data) for at in range(0, run.size, _STEP)) < run.size:
                raise ValueError(f"{self} was cut short while it was being read")
        if not block.dtype.isnative:
            block = block.byteswap(inplace=True).view(self.dtype)
        return block.T if self.fortran_order else block


def open_npy(path: Path) -> NpyArray:
    """Check a file's header and its length. Nothing in it is ever unpickled."""
    check_regular(path)
    length = path.stat().st_size
    with path.open("rb") as file:
        found = described(path, None, file, length)
        end = file.seek(found.offset + found.size * found.dtype.itemsize)
        following = file.read(len(npy_format.MAGIC_PREFIX))
    if following == npy_format.MAGIC_PREFIX:
        return replace(found, note="holds several arrays, of which only the first is read; save each to its own file")
    return replace(found, note=f"has {length - end:,} bytes after its array, which are ignored") if following else found


def described(path: Path, name: str | None, file: IO[bytes], length: int) -> NpyArray:
    """The array whose header is at the start of `file`, which has `length` bytes."""
    title = label(path, name)
    shape, fortran_order, stored_type = read_header(title, file)
    if stored_type.hasobject:
        raise ValueError(f"{title} holds pickled Python objects, which are never loaded; save numbers instead")
    if stored_type.kind == "V" and not stored_type.names and stored_type.itemsize <= 2:
        raise _nameless(title, "bfloat16" if stored_type.itemsize == 2 else "float8")
    try:
        dtype = arrays.element_type(stored_type)
    except TypeError as error:
        raise TypeError(f"{title}: {error}") from None
    needed, present = math.prod(shape) * dtype.itemsize, length - file.tell()
    if present < needed:
        raise ValueError(f"{title} is truncated: it has {present:,} bytes of data, and its header promises {needed:,}")
    return NpyArray(
        path=path,
        name=name,
        shape=shape or (1,),
        dtype=dtype,
        fortran_order=fortran_order,
        stored_type=stored_type,
        offset=file.tell(),
        open=lambda: path.open("rb"),
    )


def _nameless(title: object, likely: str) -> TypeError:
    return TypeError(
        f"{title} seems to hold {likely}, for which the .npy format has no name; save x.astype(np.float32) instead"
    )


def read_header(path: object, file: IO[bytes]) -> tuple[tuple[int, ...], bool, DType]:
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
