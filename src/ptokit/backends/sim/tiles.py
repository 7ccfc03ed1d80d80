"""A tile as a reference sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptokit import ir
from ptokit.backends.sim.buffers import Part, Slot, index_of
from ptokit.backends.sim.observer import Span
from ptokit.dtypes import Array, DType
from ptokit.errors import Fault
from ptokit.isa.model import Access

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core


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

    def _box(self, rows: int, cols: int, at: tuple[int, int]) -> Part:
        top, left = int(at[0]), int(at[1])
        bottom, right = top + int(rows), left + int(cols)
        height, width = self.tile.shape if self.tile else (self.rows, self.cols)
        if not (0 <= top <= bottom <= height and 0 <= left <= right <= width):
            raise Fault(f"{rows} × {cols} elements at {at} pass the end of a {height} × {width} operand; enlarge it")
        return top, bottom, left, right

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = (0, 0)) -> Array:
        return self.load(self._box(self.rows if rows is None else rows, self.cols if cols is None else cols, at)).copy()

    def write(self, values: Array, at: tuple[int, int] = (0, 0)) -> None:
        assert values.dtype == self.dtype, (values.dtype, self.dtype)
        self.store(self._box(values.shape[0], values.shape[1], at), values)

    def take(self, rows: Array, cols: Array) -> Array:
        return self.load((rows, cols))

    def put(self, rows: Array, cols: Array, values: Array) -> None:
        assert values.dtype == self.dtype, (values.dtype, self.dtype)
        self.store((rows, cols), values)


class TileData(Elements):
    """One tile of one core. While `replacing` is set, the next store undefines the rest of it."""

    tile: ir.Tile

    def __init__(self, core: Core, tile: ir.Tile) -> None:
        self.core, self.tile, self.dtype = core, tile, tile.dtype
        self.replacing = False
        self._checks = core.timeline.checks
        self._slot: Slot | None = None
        self._slots: dict[int, Slot] = {}
        self._life = 0

    def declare(self) -> None:
        self.rows, self.cols = self.tile.shape
        self._life += 1
        self._slot = None

    def place(self, address: int) -> None:
        if address not in self._slots:
            self._slots[address] = self.core.new_slot(self.tile, address)
        before, self._slot = self._slot, self._slots[address]
        if self._slot.life != self._life:
            self._slot.begin(self._life, keep=self.core.may_alias)
        elif self._slot is not before:
            self._slot.arrived = True

    @property
    def slot(self) -> Slot:
        if self._slot is None:
            raise Fault(
                f"{self.tile.name} has no address; in a manual kernel, call pto.TASSIGN({self.tile.name}, address)"
            )
        return self._slot

    def load(self, part: Part) -> Array:
        slot = self.slot
        if self._checks:
            self.core.touched.append((slot.check_order(part, False), part))
            self._check_defined(part)
        return slot.values[index_of(part)]  # type: ignore[no-any-return]

    def _check_defined(self, part: Part) -> None:
        self.slot.check_defined(part, self.core.may_alias)

    def unchecked(self) -> TileData:
        """The same tile, for an instruction that may read its undefined elements."""
        return _Unchecked(self)

    def store(self, part: Part, values: Array | np.generic) -> None:
        self.claim(part)
        self.slot.values[index_of(part)] = values

    def claim(self, part: Part) -> None:
        """Account for a write."""
        if self._checks:
            slot = self.slot
            self.core.touched.append((slot.check_order(part, True), part))
            if self.replacing:
                slot.forget()
            slot.define(part)
        self.replacing = False

    def contest(self, rows: Array, cols: Array) -> None:
        if self._checks:
            self.slot.contest((rows, cols))

    def span(self, name: str, access: Access) -> Span:
        slot = self.slot
        return Span(name, access, self.tile, self.rows, self.cols, slot.start, slot.stop, slot.values.strides)


class _Unchecked(TileData):
    def __init__(self, data: TileData) -> None:
        self.__dict__ = data.__dict__

    def _check_defined(self, part: Part) -> None:
        pass
