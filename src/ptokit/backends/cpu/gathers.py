"""Loads whose position differs from lane to lane in a way other than counting up."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ptokit import ir
from ptokit.backends.cpu.frame import FIRST_COL, stored_as
from ptokit.backends.cpu.writer import Value, constant
from ptokit.dtypes import I64

if TYPE_CHECKING:
    from ptokit.backends.cpu.lanes import Lanes


def gather(lanes: Lanes, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> Value:
    code, element = lanes.code, stored_as(buffer)
    if isinstance(buffer, ir.Tile) and lanes.count is None and lanes.varying.isdisjoint(row.leaves):
        regular = _regular_columns(lanes, col)
        if regular is not None:
            first, order = regular
            return code.shuffle(code.load(lanes.address(buffer, row, first), element, order[-1] + 1), order)
    # One load a lane beats the gather instruction on AMD's processors, and on Intel's with current microcode.
    rows, cols, single = _each_lane(lanes, row), _each_lane(lanes, col), lanes.scalars()
    result = Value(element, lanes.width, "poison")
    for lane in range(lanes.width):
        item = code.load(single.address(buffer, rows(single, lane), cols(single, lane)), element)
        result = code.let(element, lanes.width, f"insertelement {result}, {item}, i64 {lane}")
    return result


def _regular_columns(lanes: Lanes, col: ir.Expr) -> tuple[ir.Expr, list[int]] | None:
    """If a whole vector's columns follow a short fixed pattern, the first, and each lane's distance from it."""
    if col.op == "add":
        for moving, fixed in (col.args, col.args[::-1]):
            regular = _regular_columns(lanes, moving) if lanes.varying.isdisjoint(fixed.leaves) else None
            if regular is not None:
                return regular[0] + fixed, regular[1]
    elif col.op in ("mul", "shr") and col.args[1].is_const:
        first, factor = lanes.first_of_count(col.args[0]), col.args[1].value
        if col.op == "mul" and first is not None and factor in (2, 4):
            return first * factor, [lane * factor for lane in range(lanes.width)]
        if col.op == "shr" and first is FIRST_COL and 0 < factor < lanes.width.bit_length() - 1:
            return first >> factor, [lane >> factor for lane in range(lanes.width)]
    return None


def _each_lane(lanes: Lanes, position: ir.Expr) -> Callable[[Lanes, int], ir.Expr]:
    """A way to read each lane of a position as a scalar. A lane that is not real gives 0, which is always inside."""
    if lanes.varying.isdisjoint(position.leaves):
        return lambda single, lane: position
    code, narrow = lanes.code, position
    while (
        narrow.op == "convert" and narrow.args[0].dtype.kind in "iu" and np.can_cast(narrow.args[0].dtype, narrow.dtype)
    ):
        narrow = narrow.args[0]
    value = lanes.wide(narrow)
    # Volatile keeps the lanes going through memory, which costs half of what extracting them does.
    spilled = code.buffer(lanes.width * narrow.dtype.itemsize)
    code.do(f"store volatile {lanes.masked(value, constant(value.element, 0))}, {spilled}")

    def read(single: Lanes, lane: int) -> ir.Expr:
        variable, address = ir.variable("position", narrow.dtype), code.offset(spilled, value.element, lane)
        single.known[variable] = code.let(value.element, 1, f"load volatile {value.element}, {address}")
        return variable.convert(I64)

    return read
