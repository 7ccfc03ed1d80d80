"""Tiles as C++ has them: any number of names for a buffer's bytes, which lie in a chip's own order.

A Python kernel's tile owns its data. C++ code freely writes through one tile object and reads through another, so
here a byte is defined once anything has written it; see contents.py.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends.sim.buffers import Part, first_run, index_of
from ptokit.backends.sim.core import Core
from ptokit.backends.sim.observer import Span
from ptokit.backends.sim.tiles import ORIGIN, Elements, TileData
from ptokit.dtypes import Array
from ptokit.errors import Location
from ptokit.isa.model import Access
from ptokit.isa.tiles import FRACTAL_SIDE, new_tile
from ptokit.readers.cpp import source, vocabulary
from ptokit.readers.cpp.contents import CONTESTED, FIRST_TILE, SCRATCH, Contents, is_result
from ptokit.readers.cpp.operands import TileKey, Unseen, dtype_of


def tile_of(key: TileKey, placed_at: Location | None, target: str) -> ir.Tile:
    """Raises Fault if the chip has no such tile."""
    loc = str(vocabulary.name_in("TileType", key.loc))
    if loc not in ir.TileType.__members__:
        raise Unseen(f"a {loc} tile")
    # A pad value of the author's own is applied by the call. A chip pads Mat tiles with zeros.
    pad = str(vocabulary.name_in("PadValue", key.pad))
    pad = "Zero" if pad not in ir.PadValue.__members__ or (pad, loc) == ("Null", "Mat") else pad
    options = {
        "loc": ir.TileType[loc],
        "layout": list(ir.BLayout)[key.outer],
        "inner_layout": list(ir.SLayout)[key.inner],
        "pad": ir.PadValue[pad],
    }
    tile = new_tile(dtype_of(key.code), (key.height, key.width), target, **options)
    tile.name, tile.location = _name_at(placed_at), placed_at
    return tile


def _name_at(placed_at: Location | None) -> str:
    """The tile's name in the call that placed it, as far as one line shows."""
    text = placed_at.text if placed_at else ""
    for callee, position in (("TASSIGN", 0), ("TRESHAPE", 0), ("TPOP", 1)):
        if text.count(callee) == 1 and "(" in (rest := text.partition(callee)[2]):
            arguments = source.split_arguments(rest.partition("(")[2].rpartition(")")[0] or rest.partition("(")[2])
            if len(arguments) > position and arguments[position]:
                return arguments[position]
    return f"of line {placed_at.line}" if placed_at else "tile"


@functools.lru_cache(256)
def fractal_offsets(shape: tuple[int, int], outer: ir.BLayout, inner: ir.SLayout, size: int) -> Array:
    """Where each element lies in a tile that is made of fractals of `size` elements."""
    row, col = np.indices(shape)
    if inner is ir.SLayout.ColMajor:
        other = ir.BLayout.RowMajor if outer is ir.BLayout.ColMajor else ir.BLayout.ColMajor
        return fractal_offsets(shape[::-1], other, ir.SLayout.RowMajor, size).T
    across = size // FRACTAL_SIDE
    if outer is ir.BLayout.ColMajor:
        return (col // across * shape[0] + row) * across + col % across
    down = min(FRACTAL_SIDE, shape[0])
    return row // down * down * shape[1] + (col // across * down + row % down) * across + col % across


class PlacedTile(TileData):
    """Its slot has a plain layout. With `fractal_bytes`, that is one row, and `_offsets` gives each element's place."""

    was_loaded = False  # Its latest write was a load, which padded the last block of each line.

    def __init__(
        self, core: Core, tile: ir.Tile, home: Core, contents: Contents, is_alias: bool, fractal_bytes: int
    ) -> None:
        self._offsets: Array | None = None
        self._stored = tile
        if fractal_bytes and tile.inner_layout is not ir.SLayout.NoneBox:
            size = fractal_bytes // tile.dtype.itemsize
            self._offsets = fractal_offsets(tile.shape, tile.layout, tile.inner_layout, size)
            self._stored = dataclasses.replace(tile, shape=(1, self._offsets.size), layout=ir.BLayout.RowMajor)
        super().__init__(core, tile, home)
        self._contents, self._is_alias, self._number = contents, is_alias, contents.new_number()
        self._overwritten_by: tuple[PlacedTile, int] | None = None  # And when, if nothing had read this one's result.

    def place(self, address: int) -> None:
        if address not in self._slots:
            self._slots[address] = self._home.new_slot(self._stored, address, self.core.pipes)
        self.slot = self._slots[address]
        self._writers = self.slot.by_element(self._contents.writers)

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = ORIGIN) -> Array:
        return Elements.read(self, rows, cols, at)

    def write(self, values: Array, at: tuple[int, int] = ORIGIN) -> None:
        Elements.write(self, values, at)

    def position_of(self, offset: int) -> tuple[int, int]:
        """The row and column of the element at an offset in its storage."""
        if self._offsets is not None:
            return divmod(int((self._offsets == offset).argmax()), self.tile.shape[1])
        rows, cols = self.tile.shape
        return divmod(offset, cols) if self.tile.layout is ir.BLayout.RowMajor else (offset % rows, offset // rows)

    def _in_slot(self, part: Part) -> tuple[Any, Part]:
        """An index of the slot's values that keeps the part's shape, and the same elements in any order."""
        if self._offsets is None:
            return index_of(part), part
        offsets = self._offsets[index_of(part)]
        is_whole = len(part) == 4 and offsets.size == self._offsets.size
        return (0, offsets), (0, 1, 0, offsets.size) if is_whole else (np.zeros((), int), offsets)

    def load(self, part: Part) -> Array:
        index, unordered = self._in_slot(part)
        if self._checks:
            self._touched.append((self.slot.check_order(unordered, False), unordered))
            if self._checks_defined:
                self._check_defined(index, unordered)
            for other in self._unread_neighbours():
                del self._contents.unread[other]
        return self.slot.values[index]  # type: ignore[no-any-return]

    def store(self, part: Part, values: Array | np.generic) -> None:
        index, unordered = self._in_slot(part)
        if self._checks:
            self._mark(unordered, self._number)
            if (
                inherited := self._contents.garbage.inherited(self.core.timeline, np.shape(values), self.dtype)
            ) is not None:
                self._writers[index] = np.minimum(inherited, self._number)
            if not self._is_alias:
                self._contents.unread[self] = is_result(self.core.timeline.site)
        self.slot.values[index], self.was_loaded = values, False

    def _mark(self, part: Part, writer: int) -> None:
        self._touched.append((self.slot.check_order(part, True), part))
        for other in () if self._is_alias else self._unread_neighbours():
            if (
                other is not self
                and (self._writers[index_of(part)] == other._number).any()
                and not self._patches(other, part)
            ):
                other._overwritten_by = self, self.core.timeline.stamp
        self._writers[index_of(part)], self._overwritten_by = writer, None

    def _patches(self, other: PlacedTile, part: Part) -> bool:
        """Whether this write over another tile looks meant: it lies within that one, and one of the two is a fill."""
        if self._contents.unread[other] and is_result(self.core.timeline.site):
            return False
        written = np.flatnonzero(self._in_buffer(part, True))
        within = other.slot.start <= written[0] and written[-1] < other.slot.stop
        return bool(within and not (self._contents.unread[other] and written.size == other.tile.nbytes))

    def _unread_neighbours(self) -> list[PlacedTile]:
        start, stop = self.slot.start, self.slot.stop
        return [other for other in self._contents.unread if other.slot.start < stop and start < other.slot.stop]

    def _check_defined(self, index: Any, part: Part) -> None:
        writers, timeline = self._writers[index_of(part)], self.core.timeline
        if self._overwritten_by and (writers == self._overwritten_by[0]._number).any():
            other, stamp = self._overwritten_by
            raise timeline.fault(
                f"live tiles overlap: {self._reads(part, other._number)}, but tile {other.tile.name}, at bytes "
                f"{other.slot.start} to {other.slot.stop}, overwrote them before anything had read them; TASSIGN the "
                "two addresses that do not meet",
                f"{other.tile.name} was written here:",
                stamp,
            )
        if writers.min(initial=FIRST_TILE) < FIRST_TILE:
            self._contents.garbage.read(timeline, self._writers[index], functools.partial(self._reads, part))

    def _in_buffer(self, part: Part, chosen: Any) -> Array:
        """A flag for each byte of the buffer up to the tile's end, from one for each byte of a part."""
        flags = np.zeros(self.slot.stop, bool)
        self.slot.by_element(flags)[index_of(part)] = chosen
        return flags

    def _reads(self, part: Part, writer: int) -> str:
        """Words for the running read of the first bytes that have this writer."""
        first, last = first_run(self._in_buffer(part, self._writers[index_of(part)] == writer))
        place = f"bytes {first} to {last} of the {self.tile.loc.name} buffer (tile {self.tile.name})"
        return f"{self.core.timeline.site.title} reads {place}"

    def spoil(self) -> None:
        if self._checks:
            rows, cols = self._stored.shape
            self._mark((0, rows, 0, cols), SCRATCH)

    def contest(self, rows: Array, cols: Array) -> None:
        self._writers[self._in_slot((rows, cols))[0]] = CONTESTED

    def holds_data(self) -> bool:
        return bool(self._writers.max() >= FIRST_TILE)

    def receive(self) -> None:
        """A partner core has filled it."""
        self._writers[...] = self._number

    def leave_undefined(self) -> None:
        self.replacing = False  # A chip keeps the bytes that an instruction does not write.

    def unchecked(self) -> TileData:
        lenient = copy.copy(self)
        lenient._checks_defined = False
        return lenient

    def span(self, name: str, access: Access) -> Span:
        size, (rows, cols) = self.dtype.itemsize, self.tile.shape
        strides = (cols * size, size) if self.tile.layout is ir.BLayout.RowMajor else (size, rows * size)
        return super().span(name, access)._replace(strides=strides)
