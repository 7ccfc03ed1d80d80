"""Loads whose position differs from lane to lane in a way other than counting up."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ptokit import ir
from ptokit.backends.cpu.frame import FIRST_COL, OVERRUN, stored_as
from ptokit.backends.cpu.writer import Value, constant
from ptokit.dtypes import I64

if TYPE_CHECKING:
    from ptokit.backends.cpu.columns import Columns


def gather(columns: Columns, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> Value:
    code, element = columns.code, stored_as(buffer)
    if isinstance(buffer, ir.Tile) and columns.varying.isdisjoint(row.leaves):
        regular = _regular_columns(columns, col)
        # In a loop's tail the lanes that are not real read on past the tile, into the room that is left for that.
        if regular is not None and (columns.count is None or regular[1][-1] * buffer.dtype.itemsize < OVERRUN):
            first, order = regular
            run = code.load(columns.address(buffer, row, first), element, order[-1] + 1)
            return code.shuffle(run, order) if order[-1] else code.splat(run, columns.width)
    # One load a lane beats the gather instruction on AMD's processors, and on Intel's with current microcode.
    rows, cols, single = _each_lane(columns, row), _each_lane(columns, col), columns.scalars()
    result = Value(element, columns.width, "poison")
    for lane in range(columns.width):
        item = code.load(single.address(buffer, rows(single, lane), cols(single, lane)), element)
        result = code.let(element, columns.width, f"insertelement {result}, {item}, i64 {lane}")
    return result


def _regular_columns(columns: Columns, col: ir.Expr) -> tuple[ir.Expr, list[int]] | None:
    """If a whole vector's columns follow a short fixed pattern, the first, and each lane's distance from it."""
    if col.op == "add":
        for moving, fixed in (col.args, col.args[::-1]):
            regular = _regular_columns(columns, moving) if columns.varying.isdisjoint(fixed.leaves) else None
            if regular is not None:
                return regular[0] + fixed, regular[1]
    elif col.op in ("mul", "shr") and col.args[1].is_const:
        first, factor = columns.first_of_count(col.args[0]), col.args[1].value
        if col.op == "mul" and first is not None and factor in (2, 4):
            return first * factor, [lane * factor for lane in range(columns.width)]
        if col.op == "shr" and first is FIRST_COL and 0 < factor < 64:
            return first >> factor, [lane >> factor for lane in range(columns.width)]
    return None


def _each_lane(columns: Columns, position: ir.Expr) -> Callable[[Columns, int], ir.Expr]:
    """A way to read each lane of a position as a scalar. A lane that is not real gives 0, which is always inside."""
    if columns.varying.isdisjoint(position.leaves):
        return lambda single, lane: position
    code, narrow = columns.code, position
    while (
        narrow.op == "convert" and narrow.args[0].dtype.kind in "iu" and np.can_cast(narrow.args[0].dtype, narrow.dtype)
    ):
        narrow = narrow.args[0]
    value = columns.wide(narrow)
    # Storing the positions and loading each costs half of what extracting them from the register does. `volatile`
    # stops LLVM from turning the one into the other.
    spilled = code.buffer(columns.width * narrow.dtype.itemsize)
    code.do(f"store volatile {columns.masked(value, constant(value.element, 0))}, {spilled}")

    def read(single: Columns, lane: int) -> ir.Expr:
        variable, address = ir.variable("position", narrow.dtype), code.offset(spilled, value.element, lane)
        single.known[variable] = code.let(value.element, 1, f"load volatile {value.element}, {address}")
        return variable.convert(I64)

    return read
