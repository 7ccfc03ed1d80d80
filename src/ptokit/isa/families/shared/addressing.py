"""How the indices of MGATHER and MSCATTER become positions in a table: once in NumPy, once in primitives."""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from ptokit.dtypes import I64, U64, Array, unsigned
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    TRUE,
    ZERO,
    Assign,
    Condition,
    Expr,
    Require,
    Statement,
    Tile,
    View,
    load,
    minimum,
    select,
    variable,
)
from ptokit.isa.enums import Coalesce, GatherOOB, ScatterOOB
from ptokit.isa.families.shared.operands import below, exactly, last_index
from ptokit.isa.model import Data

_OUTSIDE = "index {} is outside the table, which has {}; keep it in range, or pass oob="
_BAD_ADDRESS = "byte offset {} does not start an element of the table, which has {} bytes; mend the index"


class Mode(NamedTuple):
    """The operands and options that say what an index means."""

    coalesce: Coalesce = Coalesce.Elem
    oob: GatherOOB | ScatterOOB = GatherOOB.Undefined
    byte_base: Any = None


def conditions(tile: Tile, table: View, idx: Tile, mode: Mode) -> Iterator[Condition]:
    if mode.coalesce is Coalesce.Row:
        yield exactly(idx, 1, tile.rows)
        message = f"{tile.name} has {{}} valid columns but the table's rows have {{}}; call set_valid"
        yield Condition(tile.cols.eq(table.cols), message, (tile.cols, table.cols))
    else:
        yield exactly(idx, tile.rows, tile.cols)
    idle = tile.rows.eq(0) | tile.cols.eq(0)
    yield Condition(idle | (table.rows * table.cols > 0), "the table is empty; skip the instruction with an if")


def positions(table: Data, idx: Data, mode: Mode, active: Array) -> tuple[Array, Array]:
    """Which elements of the tile take part, and for those, in row order, their flat positions in the table."""
    indices, size = idx.read(), table.rows * table.cols
    if mode.byte_base is not None:
        addresses, width = indices.astype(I64)[active] + I64.type(mode.byte_base), table.dtype.itemsize
        wrong = addresses[(addresses < 0) | (addresses >= size * width) | (addresses % width != 0)]
        if wrong.size:
            raise Fault(_BAD_ADDRESS.format(wrong[0], size * width))
        return active, addresses // width
    if mode.coalesce is Coalesce.Row:
        indices, size = np.broadcast_to(indices.T, active.shape), table.rows
    entries = indices.astype(unsigned(idx.dtype)).astype(U64)
    if mode.oob.name == "Clamp":
        entries = entries.clip(max=max(size - 1, 0))
    elif mode.oob.name == "Wrap":
        entries %= max(size, 1)
    elif mode.oob.name != "Undefined":
        active = active & (entries < size)
    elif (outside := indices[active & (entries >= size)]).size:
        raise Fault(_OUTSIDE.format(outside[0], size))
    flat = entries.astype(I64)
    if mode.coalesce is Coalesce.Row:
        flat = flat * table.cols + np.arange(table.cols)
    return active, flat[active]


def locate(
    tile: Tile, table: View, idx: Tile, mode: Mode, active: Expr = TRUE
) -> Generator[Statement, None, tuple[Expr, Expr, Expr]]:
    """Check the indices. Returns whether an element takes part, and its row and column, which are always safe."""
    by_rows = mode.coalesce is Coalesce.Row
    index = load(idx, 0, ROW) if by_rows else load(idx)
    size = table.rows if by_rows else table.rows * table.cols
    entry = index.convert(unsigned(index.dtype))
    last = variable("last", entry.dtype)
    yield Assign(last, last_index(size, entry.dtype))
    if mode.byte_base is not None:
        width = table.dtype.itemsize
        address = index.convert(I64) + mode.byte_base.convert(I64)
        fits = below(address, size * width) & (address & width - 1).eq(0)
        yield Require(tile.rows, tile.cols, Condition(fits | ~active, _BAD_ADDRESS, (address, size * width)))
        entry = address >> width.bit_length() - 1
    elif mode.oob.name == "Clamp":
        entry = minimum(entry, last)
    elif mode.oob.name == "Wrap":
        entry = entry.convert(U64) % size.convert(U64)
    elif mode.oob.name != "Undefined":
        active &= entry <= last
    else:
        yield Require(tile.rows, tile.cols, Condition((entry <= last) | ~active, _OUTSIDE, (index.convert(I64), size)))
    at = select(active, entry, 0).convert(I64)
    if by_rows:
        return active, at, COL
    if table.rows is ONE:
        return active, ZERO, at
    return (active, at, ZERO) if table.cols is ONE else (active, at // table.cols, at % table.cols)
