"""The forms of TGATHER and TSCATTER that choose elements by a fixed pattern or by a comparison."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, F16, F32, F64, I16, I32, I64, U16, U32, lane_type
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    ZERO,
    BLayout,
    Compress,
    Condition,
    Expr,
    If,
    Map,
    Require,
    Scatter,
    Statement,
    Tile,
    const,
    load,
    select,
)
from ptokit.isa.costs import (
    A5_LIKE_ADD,
    ALIKE,
    SCALAR_LOOP,
    STEPS,
    Cost,
    Costs,
    Unit,
)
from ptokit.isa.enums import CmpMode, GatherAxis, MaskPattern
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import (
    apart_from,
    at_least,
    extents,
    has_room,
    need_type,
    need_unboxed,
    on_targets,
    unravel,
)
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.numerics import formats
from ptokit.isa.traits import NOT_IN_PLACE, Column, Region, Role, Trait

# Each pattern's period, and the position that it keeps.
PATTERNS = {
    MaskPattern.P0101: (2, 0),
    MaskPattern.P1010: (2, 1),
    MaskPattern.P0001: (4, 0),
    MaskPattern.P0010: (4, 1),
    MaskPattern.P0100: (4, 2),
    MaskPattern.P1000: (4, 3),
    MaskPattern.P1111: (1, 0),
}


def _check_pattern(name: str, dst: Tile, src: Tile, **others: object) -> None:
    need_unboxed(name, dst, src)
    if dst.dtype.itemsize != src.dtype.itemsize:
        raise Fault(f"{name} by pattern needs types of one width, not {dst.dtype} and {src.dtype}; TRESHAPE one")
    if BLayout.ColMajor in (dst.layout, src.layout):
        raise Fault(f"{name} by pattern works along rows of storage; declare both tiles RowMajor")


def _pattern_requires(spread: Tile, packed: Tile, pattern: MaskPattern, axis: GatherAxis) -> Iterator[Condition]:
    period = PATTERNS[pattern][0]
    side, sides = (spread.cols, "columns") if axis is GatherAxis.ROW else (spread.rows, "rows")
    message = f"{spread.name} has {{}} valid {sides}, but {pattern.name} needs a multiple of {period}; call set_valid"
    yield Condition((side % period).eq(0), message, (side,))
    if axis is GatherAxis.COL:
        yield has_room(packed, spread.rows // period, spread.cols)
    else:
        count, room = spread.rows * spread.cols // period, packed.shape[0] * packed.shape[1]
        yield Condition(count <= room, f"{packed.name} holds {room} elements, not {{}}; declare it larger", (count,))


def _kept(data: Data, pattern: MaskPattern, axis: GatherAxis) -> Any:
    """The rows and columns that a pattern keeps of a valid region. Its name is its mask, in binary."""
    rows, cols = np.arange(data.rows), np.arange(data.cols)
    along = cols if axis is GatherAxis.ROW else rows
    along = along[int(pattern.name[1:], 2) >> along % 4 & 1 == 1]
    return np.meshgrid(*((rows, along) if axis is GatherAxis.ROW else (along, cols)), indexing="ij")


def _packed(data: Data, shape: tuple[int, int], axis: GatherAxis) -> Any:
    return unravel(data, np.arange(shape[0] * shape[1]).reshape(shape)) if axis is GatherAxis.ROW else np.indices(shape)


def _gather(dst: Data, src: Data, pattern: MaskPattern, axis: GatherAxis) -> None:
    values = src.take(*_kept(src, pattern, axis))
    rows, cols = _packed(dst, values.shape, axis)
    dst.put(rows, cols, values.view(dst.dtype))


def _expand_gather(dst: Tile, src: Tile, pattern: MaskPattern, axis: GatherAxis) -> Iterator[Statement]:
    period, phase = PATTERNS[pattern]
    source, lane = (yield from apart_from(dst, src)), lane_type(dst.dtype)
    if axis is GatherAxis.COL:
        yield Map(src.rows // period, src.cols, dst, load(source, ROW * period + phase, COL).bitcast(lane))
        return
    kept, value = src.cols // period, load(source, ROW, COL * period + phase).bitcast(lane)
    by_rows = Map(src.rows, kept, dst, value)
    if src.shape[0] == dst.shape[0] == 1:
        yield by_rows
    else:
        yield If(kept.eq(dst.shape[1]), [by_rows], [Scatter(src.rows, kept, dst, ZERO, ROW * kept + COL, value)])


def _scatter(dst: Data, src: Data, pattern: MaskPattern, axis: GatherAxis) -> None:
    rows, cols = _kept(dst, pattern, axis)
    result = np.zeros((dst.rows, dst.cols), src.dtype)
    result[rows, cols] = src.take(*_packed(src, rows.shape, axis))
    dst.write(result.view(dst.dtype))


def _expand_scatter(dst: Tile, src: Tile, pattern: MaskPattern, axis: GatherAxis) -> Iterator[Statement]:
    period, phase = PATTERNS[pattern]
    source, shift = (yield from apart_from(dst, src)), period.bit_length() - 1
    if axis is GatherAxis.ROW:
        along, value = COL, load(source, 0, ROW * (dst.cols >> shift) + (COL >> shift))
    else:
        along, value = ROW, load(source, ROW >> shift, COL)
    yield Map(dst.rows, dst.cols, dst, select((along & period - 1).eq(phase), value, 0).bitcast(lane_type(dst.dtype)))


_OVERFLOW = "{} elements of row {} match, but a row of dst holds {}; declare dst wider"


def _check_matches(dst: Tile, k: Tile, counts: Tile, mode: CmpMode, **others: object) -> None:
    need_type("TGATHER", "dst", dst, (I32, U32))
    need_type("TGATHER", "counts", counts, (I32, U32))
    need_type("TGATHER", "k", k, (I16, U16, I32, U32))
    if mode not in (CmpMode.GT, CmpMode.EQ):
        raise Fault(f"TGATHER compares by GT or EQ, not {mode.name}; use TCMPS and TCOMPRESS")


def _matches(dst: Data, src: Data, k: Data, counts: Data, offset: Any, mode: CmpMode) -> None:
    assert dst.tile is not None and src.tile is not None
    compare = np.greater if mode is CmpMode.GT else np.equal
    hits = compare(src.read().astype(F64), k.read(src.rows, 1).astype(F64))
    for row, found in enumerate(map(np.flatnonzero, hits)):
        if found.size > dst.tile.shape[1]:
            raise Fault(_OVERFLOW.format(found.size, row, dst.tile.shape[1]))
        dst.write((found + row * src.tile.shape[1]).astype(dst.dtype)[None] + offset, at=(row, 0))
    counts.write(hits.sum(axis=1, keepdims=True).astype(counts.dtype))


def _expand_matches(dst: Tile, src: Tile, k: Tile, counts: Tile, offset: Expr, mode: CmpMode) -> Iterator[Statement]:
    value, key = formats.widen(load(src), src.dtype), load(k, ROW, 0)
    if value.dtype != key.dtype:
        value, key = value.convert(F64), key.convert(F64)
    position = offset.convert(dst.dtype) + (ROW * src.shape[1] + COL).convert(dst.dtype)
    found = dst if dst.shape[1] >= src.shape[1] else Tile(dst.dtype, src.shape, "found")
    yield Compress(src.rows, src.cols, found, counts, position, value > key if mode is CmpMode.GT else value.eq(key))
    if found is not dst:
        count, width = load(counts).convert(I64), extents(dst)[1]
        yield Require(src.rows, ONE, Condition(count <= width, _OVERFLOW, (count, ROW, width)))
        yield Map(src.rows, width, dst, load(found))


def _packed_region(dst: Tile, pattern: MaskPattern, axis: GatherAxis, **others: object) -> dict[str, Region]:
    period = PATTERNS[pattern][0]
    return {"src": (dst.rows, dst.cols // period) if axis is GatherAxis.ROW else (dst.rows // period, dst.cols)}


def _pattern_options(axis_prefix: str) -> tuple[Option, Option]:
    return Option("pattern", MaskPattern), Option(
        "axis", GatherAxis, GatherAxis.ROW, implied=True, cpp_prefix=axis_prefix
    )


_PATTERN_COSTS = Costs(Cost(34, 2, ALIKE, per_row=14), A5_LIKE_ADD)
_DST, _SRC = Operand("dst", access=Access.WRITE), Operand("src")
_BY_PATTERN = (
    "P0101 and P1010 keep position 0 or 1 of each two, P0001 to P1000 one position of each four, and P1111 all.",
    "Along ROW the kept elements of all rows lie back to back in the packed tile's storage.",
    "The tiles are RowMajor and have types of one width; bits are copied.",
)

FORMS = (
    Form(
        "TGATHER",
        "irregular",
        "Pack the columns, or the rows, of src's valid region that a pattern keeps.",
        (_DST._replace(role=Role.ADDRESSED), _SRC),
        options=_pattern_options("GatherAxis::GATHER_"),
        template=("dst", "src", "pattern", "axis"),
        reference=_gather,
        expand=_expand_gather,
        check=functools.partial(_check_pattern, "TGATHER"),
        requires=lambda dst, src, **options: _pattern_requires(src, dst, **options),
        types=on_targets(ELEMENT_TYPES, a2a3=[dtype for dtype in ELEMENT_TYPES if dtype.itemsize in (2, 4)]),
        traits=Trait.COPIES_BITS,
        chip=NOT_IN_PLACE._replace(regions=lambda dst, **others: {"dst": (None, const(dst.shape[1]))}),
        costs=_PATTERN_COSTS,
        constraints=_BY_PATTERN,
        example={"dst": shaped(2, 2), "pattern": MaskPattern.P1010},
    ),
    Form(
        "TSCATTER",
        "irregular",
        "Undo a pattern TGATHER: spread src over dst's valid region, with zeros in the gaps.",
        (_DST, _SRC._replace(role=Role.ADDRESSED)),
        options=_pattern_options("ScatterAxis::SCATTER_"),
        template=("pattern", "axis"),
        reference=_scatter,
        expand=_expand_scatter,
        check=functools.partial(_check_pattern, "TSCATTER"),
        requires=lambda dst, src, **options: _pattern_requires(dst, src, **options),
        types=on_targets(ELEMENT_TYPES),
        traits=Trait.COPIES_BITS,
        chip=NOT_IN_PLACE._replace(regions=_packed_region),
        costs=_PATTERN_COSTS,
        constraints=_BY_PATTERN,
        example={"src": shaped(2, 2), "pattern": MaskPattern.P1010},
    ),
    Form(
        "TGATHER",
        "irregular",
        "List, for each row r, the positions of the elements that exceed k[r, 0] (mode GT) or equal it (EQ).",
        (
            _DST,
            _SRC,
            Operand("k", column=Column.ALLOWED),
            Operand("counts", access=Access.WRITE, column=Column.ALLOWED),
            Operand("offset", Kind.SCALAR, like="dst"),
        ),
        options=(Option("mode", CmpMode),),
        template=("dst", "src", "k", "counts", "tmp", "mode"),
        reference=_matches,
        expand=_expand_matches,
        check=_check_matches,
        requires=lambda dst, src, k, counts, **others: [
            has_room(dst, src.rows, 0),
            at_least(k, src.rows, 1),
            at_least(counts, src.rows, 1),
        ],
        types=on_targets((I16, U16, I32, U32, F16, F32)),
        typed="src",
        distinct=(("dst", "counts"), *((written, read) for written in ("dst", "counts") for read in ("src", "k"))),
        scratch=lambda src, **others: (U32, src.shape),
        scratch_at=4,
        costs=Costs(Cost(100, 2, SCALAR_LOOP, Unit.ELEMENT, per_row=100), Cost(60, 4, STEPS, per_row=20)),
        sized_by=("src",),
        constraints=("mode is GT or EQ. k holds 16- or 32-bit integers, and dst and counts hold 32-bit ones.",),
        rulings=(
            "An element and k are compared by exact value, whatever their types.",
            "The position of src[r, c] is offset + r × src's physical width + c, and counts[r, 0] counts elements.",
            "A row of dst is undefined past its count, and more matches than it holds are a fault.",
        ),
        example={
            "dst": Given(shape=(1, 6), dtype=I32, kept="counts[0, 0]"),
            "src": Given([[3, -1, 4, 2, 5, -9]]),
            "k": Given([[2]], I32),
            "counts": shaped(1, 1),
            "offset": 100,
            "mode": CmpMode.GT,
        },
    ),
)
