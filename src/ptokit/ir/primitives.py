"""What instructions expand into, and all that a native back end implements.

A primitive ranges over `rows` × `cols` positions, either of which may be 0. Its expressions see the position
as ROW and COL, and have lane types (`dtypes.lane_type`). A gather is a `load` at a computed position.

Nothing here checks bounds: an instruction's preconditions and a preceding `Require` do. Positions may run in
any order unless a primitive says otherwise, so a primitive may read its destination only at the position that
it writes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from ptokit.dtypes import BF16, F16, F32, I8, I32
from ptokit.ir.expr import FALSE, TRUE, ZERO, Expr, acc
from ptokit.ir.memory import Memory, Tile, Window
from ptokit.ir.statements import Condition, Print, Statement


@dataclass(eq=False, repr=False)
class Primitive(Statement):
    rows: Expr
    cols: Expr


@dataclass(eq=False, repr=False)
class Map(Primitive):
    """dst[row + ROW, col + COL] = value.

    The rest of a tile becomes undefined unless `keep` is set, as it must be with an offset. An `atomic` Map
    or Scatter of global memory is one indivisible update with respect to the other cores' atomic ones.
    """

    dst: Memory
    value: Expr
    row: Expr = ZERO
    col: Expr = ZERO
    keep: bool = False
    atomic: bool = False


@dataclass(eq=False, repr=False)
class PackBits(Primitive):
    """Bit COL of row ROW of dst = value. The bits left over in each row's last element are `spare`.

    `spare` is the same at all positions, and can be true only for a uint8 tile.
    """

    dst: Tile
    value: Expr
    spare: Expr = FALSE


@dataclass(eq=False, repr=False)
class Require(Primitive):
    """Stop the kernel unless the condition holds everywhere. Its values are those of a failing position."""

    condition: Condition


@dataclass(eq=False, repr=False)
class Reduce(Primitive):
    """Fold `value` along each row into dst[ROW, 0] (axis 1), or down each column into dst[0, COL] (axis 0).

    `combine` is written in `acc` and `item`, and the fold starts from the constant `identity`. Columns fold in
    ascending order. A row folds in any order if `stripes` is None, so `combine` must then be associative and
    commutative. Otherwise column c folds, in ascending order, into partial result c % `stripes`, and then the upper
    half of the partial results folds into the lower until one is left. `stripes` is 1 or 32.
    """

    dst: Tile
    value: Expr
    combine: Expr
    identity: Expr
    axis: int
    stripes: int | None = None


@dataclass(eq=False, repr=False)
class Scan(Primitive):
    """dst[ROW, COL] = the fold of `value` over columns 0 to COL: in ascending order if `ordered`, else in any."""

    dst: Tile
    value: Expr
    combine: Expr
    identity: Expr
    ordered: bool = False


@dataclass(eq=False, repr=False)
class Compress(Primitive):
    """Pack each row's values where `where` holds into the front of that row of dst; count[ROW, 0] = how many.

    dst is physically at least `cols` wide and is not read by the expressions. The rest of it is undefined.
    """

    dst: Tile
    count: Tile
    value: Expr
    where: Expr


@dataclass(eq=False, repr=False)
class Scatter(Primitive):
    """Where `where` holds, dst[row, col] = value, in row-major order of the positions. The rest is kept.

    `value` may use `acc`, the element that it replaces, which also goes to previous[ROW, COL] if given.
    In a tile, `col` may run on into later rows.
    """

    dst: Memory
    row: Expr
    col: Expr
    value: Expr
    where: Expr = TRUE
    atomic: bool = False
    previous: Tile | None = None


@dataclass(eq=False, repr=False)
class Histogram(Primitive):
    """dst[ROW, b] = how many of that row of `bins` equal b, for b < 256.

    dst is uint32. `bins` is uint16 and holds 0 to 256, where 256 is not counted.
    """

    BINS: ClassVar[int] = 256

    dst: Tile
    bins: Tile


@dataclass(eq=False, repr=False)
class Prefetch(Primitive):
    """A hint that a window will soon be read. It changes no result, and a back end may ignore it."""

    src: Memory


@dataclass(eq=False, repr=False)
class Sort(Primitive):
    """Sort an int32 or int64 tile in place, ascending: each run of `run` columns, or each whole row.

    With `bits`, every element is promised to lie in [0, 2**bits). The rest of the tile becomes undefined.
    """

    dst: Tile
    run: int | None = None
    bits: int | None = None


@dataclass(eq=False, repr=False)
class Merge(Primitive):
    """Merge the ascending one-row int32 or int64 tiles `left` and `right` into dst, which is neither.

    `rows` is 1. `left` gives `left_cols` of the `cols` elements, and `right` the rest. `bits` is as in Sort.
    """

    dst: Tile
    left: Tile
    right: Tile
    left_cols: Expr
    bits: int | None = None


@dataclass(eq=False, repr=False)
class Matmul(Primitive):
    """dst[r, c] = the sum of left[r, k] * right[k, c] for k from 0 to `depth`, after dst[r, c] if it `adds`, or else 0.

    Terms are added in ascending order: in float32 each by a fused multiply-add, and in float64 after rounding the
    product. NaNs are canonical, and the rest of dst becomes undefined. dst is int32, uint32, float32 or float64.

    Each factor is the `load` of a tile of dst's type, other than dst. For a back end that asks, passes make it a
    block of any buffer, transposed or not, and may give both factors a type that `WIDENINGS` pairs with dst's. They
    may also send the result to `out`, whose rows are contiguous. It gets no partial sums, and dst becomes undefined.
    """

    WIDENINGS: ClassVar = ((I8, I32), (F16, F32), (BF16, F32))

    dst: Tile
    left: Expr
    right: Expr
    depth: Expr
    adds: bool = True
    out: Window | None = None


@dataclass(eq=False, repr=False)
class Let(Primitive):
    """Within a Fused loop, name a value for the steps after it."""

    variable: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class Fused(Primitive):
    """One loop that runs its steps in order at each position: Let, Map, PackBits, Require, Reduce, Compress.

    Only the fusion pass makes these. A loop with a column Reduce has no row Reduce and no Compress. The results
    of Reduce and Compress are not touched by other steps, and a Compress reads no memory itself. For a back end that
    asks, a Scatter that `counts` is a step too. The extents are at most `room`, where that is known.
    """

    steps: list[Primitive]
    room: tuple[int, int] | None = None


FUSIBLE = (Map, PackBits, Require, Reduce, Compress)


def steps_of(primitive: Primitive) -> list[Primitive]:
    return primitive.steps if isinstance(primitive, Fused) else [primitive]


def folds_columns(primitive: Primitive) -> bool:
    return any(isinstance(step, Reduce) and step.axis == 0 for step in steps_of(primitive))


def counts(step: Statement) -> bool:
    """Whether a step only adds to 32- or 64-bit integers, in a tile or atomically. Its order then does not matter."""
    if not isinstance(step, Scatter) or step.previous or not (step.atomic or isinstance(step.dst, Tile)):
        return False
    value, old = step.value, acc(step.value.dtype)
    adds = value.op == "add" and value.args[0] is old and old not in value.args[1].leaves
    return adds and step.dst.dtype.kind in "iu" and step.dst.dtype.itemsize >= 4


def is_serial(step: Statement) -> bool:
    """Whether a step must take the columns of a row one at a time."""
    return step.ordered if isinstance(step, Scan) else isinstance(step, Reduce) and step.axis == step.stripes == 1


def is_striped(step: Statement) -> bool:
    """Whether a step folds each row into a fixed number of partial results, side by side."""
    return isinstance(step, Reduce) and step.axis == 1 and step.stripes not in (None, 1)


def expressions(statement: Statement) -> Iterator[Expr]:
    """The expressions that a lowered statement holds itself, without those of nested statements or steps."""
    for value in vars(statement).values():
        if isinstance(value, Expr):
            yield value
        elif isinstance(value, Condition):
            yield from (value.holds, *value.values)
    if isinstance(statement, Print):
        yield from statement.values
