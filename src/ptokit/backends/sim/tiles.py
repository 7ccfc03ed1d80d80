"""A tile as a reference sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptokit import ir
from ptokit.backends.sim.buffers import Box, Part, Slot, index_of
from ptokit.backends.sim.observer import Span
from ptokit.dtypes import Array, DType
from ptokit.errors import Fault
from ptokit.isa.model import Access

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core

ORIGIN = (0, 0)


class Elements:
    """The `Data` protocol, in terms of loading and storing some of the elements."""

    dtype: DType
    rows: int
    cols: int
    tile: ir.Tile | None

    def load(self, part: Part) -> Array:
        """The elements, which may still be the memory's own."""
        raise NotImplementedError

    def store(self, part: Part, values: Array | np.generic) -> None:
        raise NotImplementedError

    def span(self, name: str, access: Access) -> Span:
        raise NotImplementedError

    def _box(self, rows: int, cols: int, at: tuple[int, int]) -> tuple[int, int, int, int]:
        top, left = int(at[0]), int(at[1])
        bottom, right = top + int(rows), left + int(cols)
        height, width = self.tile.shape if self.tile else (self.rows, self.cols)
        if not (0 <= top <= bottom <= height and 0 <= left <= right <= width):
            raise Fault(f"{rows} × {cols} elements at {at} pass the end of a {height} × {width} operand; enlarge it")
        return top, bottom, left, right

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = ORIGIN) -> Array:
        return self.load(self._box(self.rows if rows is None else rows, self.cols if cols is None else cols, at)).copy()

    def write(self, values: Array, at: tuple[int, int] = ORIGIN) -> None:
        assert values.dtype == self.dtype, (values.dtype, self.dtype)
        self.store(self._box(values.shape[0], values.shape[1], at), values)

    def take(self, rows: Array, cols: Array) -> Array:
        return self.load((rows, cols))

    def put(self, rows: Array, cols: Array, values: Array) -> None:
        assert values.dtype == self.dtype, (values.dtype, self.dtype)
        self.store((rows, cols), values)


class _NoAddress:
    """Stands for the slot of a tile that has none yet."""

    def __init__(self, tile: ir.Tile) -> None:
        self._name = tile.name

    def __getattr__(self, _: str) -> Any:
        raise Fault(f"{self._name} has no address; in a manual kernel, call pto.TASSIGN({self._name}, address)")


class TileData(Elements):
    """One tile of one core, in a buffer of `home`. While `replacing` is set, the next store undefines the rest."""

    tile: ir.Tile
    slot: Slot
    _checks_defined = True

    def __init__(self, core: Core, tile: ir.Tile, home: Core) -> None:
        self.core, self.tile, self.dtype, self._home = core, tile, tile.dtype, home
        self.replacing = False
        self._checks, self._touched, self._may_alias = core.timeline.checks, core.touched, core.may_alias
        self._nowhere: Any = _NoAddress(tile)
        self._slots: dict[int, Slot] = {}
        self._life = 0
        self.declare()

    def declare(self) -> None:
        self.rows, self.cols = self.tile.shape
        self._life += 1
        self.slot = self._nowhere

    def declare_again(self, address: int) -> bool:
        """Declare it and place it, unless the address is new to it."""
        if address not in self._slots:
            return False
        self.rows, self.cols = self.tile.shape
        self._life += 1
        self.slot = self._slots[address]
        self.slot.begin(self._life, self._may_alias)
        return True

    def place(self, address: int) -> None:
        slot = self._slots.get(address)
        if slot is None:
            slot = self._slots[address] = self._home.new_slot(self.tile, address, self.core.pipes)
        if slot.life != self._life:
            slot.begin(self._life, self._may_alias)
        elif slot is not self.slot:
            slot.arrived = True
        self.slot = slot

    def _new_box(self, rows: int, cols: int, at: tuple[int, int]) -> Box:
        return self.slot.new_box((rows, cols, at), self._box(rows, cols, at))

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = ORIGIN) -> Array:
        slot, key = self.slot, (self.rows if rows is None else rows, self.cols if cols is None else cols, at)
        box = slot.boxes.get(key) or self._new_box(*key)
        if self._checks:
            part = box.part
            self._touched.append((slot.check_order(part, False), part))
            if self._checks_defined:
                slot.check_defined(part, self._may_alias)
        return box.values.copy()

    def write(self, values: Array, at: tuple[int, int] = ORIGIN) -> None:
        assert values.dtype == self.dtype, (values.dtype, self.dtype)
        rows, cols = values.shape
        slot = self.slot
        box = slot.boxes.get((rows, cols, at)) or self._new_box(rows, cols, at)
        if self._checks:
            self._touched.append((slot.check_order(box.part, True), box.part))
            slot.define(box, self.replacing)
            self.replacing = False
        box.values[...] = values

    def load(self, part: Part) -> Array:
        slot = self.slot
        if self._checks:
            self._touched.append((slot.check_order(part, False), part))
            if self._checks_defined:
                slot.check_defined(part, self._may_alias)
        return slot.values[index_of(part)]  # type: ignore[no-any-return]

    def store(self, part: Part, values: Array | np.generic) -> None:
        slot = self.slot
        if self._checks and len(part) == 4:
            self._claim(part).define(slot.boxes.get(part) or slot.new_box(part, part))
        elif self._checks:
            self._claim(part).define_scattered(part)
        slot.values[index_of(part)] = values

    def _claim(self, part: Part) -> Slot:
        slot = self.slot
        self._touched.append((slot.check_order(part, True), part))
        if self.replacing:
            self.replacing = False
            slot.forget()
        return slot

    def spoil(self) -> None:
        """An instruction has used all of it as scratch."""
        if self._checks:
            (rows, cols), slot = self.tile.shape, self.slot
            box = slot.boxes.get((rows, cols, ORIGIN)) or self._new_box(rows, cols, ORIGIN)
            self._claim(box.part).define(box)
            slot.forget()

    def leave_undefined(self) -> None:
        self.replacing = False
        self.slot.forget()

    def unchecked(self) -> TileData:
        """The same tile, for an instruction that may read its undefined elements."""
        return _Unchecked(self)

    def contest(self, rows: Array, cols: Array) -> None:
        if self._checks:
            self.slot.contest((rows, cols))

    def span(self, name: str, access: Access) -> Span:
        slot = self.slot
        return Span(name, access, self.tile, self.rows, self.cols, slot.start, slot.stop, slot.values.strides)


class _Unchecked(TileData):
    _checks_defined = False

    def __init__(self, data: TileData) -> None:
        self.__dict__ = data.__dict__
