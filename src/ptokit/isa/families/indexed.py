"""Gathers and scatters within tiles, by index."""

from collections.abc import Iterator

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, I16, I32, I64, U16, U32, Array, lane_type
from ptokit.errors import Fault
from ptokit.ir import COL, ROW, BLayout, Condition, Expr, Map, Require, Scatter, Statement, Tile, const, load
from ptokit.isa.costs import (
    A5_ANY_ORDER,
    A5_LIKE_NEG,
    LIKE_ADD,
    SCALAR_LOOP,
    Cost,
    Costs,
    Unit,
    assumed,
)
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import (
    INDEX_TYPES,
    apart_from,
    at_least,
    below,
    exactly,
    extents,
    last_of_each,
    need_type,
    need_unboxed,
    on_targets,
    position_at,
    storage_order,
    unravel,
)
from ptokit.isa.model import Access, Data, Form, Operand, Option
from ptokit.isa.traits import NOT_IN_PLACE, ChipLimits, Role, Trait

BLOCK = 32
_OUTSIDE = "index {} is outside %s; keep it from 0 to {}"
_REPEATED = "TSCATTER names row {} twice in column {}; make the indices of each column distinct"


def _check_indices(name: str, addressed: Tile, indices: Tile, by_row: bool, target: str | None) -> None:
    need_type(name, "indices", indices, INDEX_TYPES)
    need_unboxed(name, addressed)
    if target and by_row:
        raise Fault(f"{name} on {target} takes flat offsets; compute row * columns + column, and drop by_row")


def _checked_positions(addressed: Data, indices: Array, by_row: bool) -> tuple[Array, Array]:
    (height, width), _ = storage_order(addressed)
    limit, place = (addressed.rows, "the valid rows") if by_row else (height * width, "the tile")
    outside = indices[(indices < 0) | (indices >= limit)]
    if outside.size:
        raise Fault((_OUTSIDE % place).format(outside[0], limit - 1))
    if by_row:
        return indices.astype(I64), np.indices(indices.shape)[1]
    return unravel(addressed, indices.astype(I64))


def _in_range(addressed: Tile, index: Expr, by_row: bool) -> Condition:
    height, width = extents(addressed)
    limit, place = (addressed.rows, "the valid rows") if by_row else (height * width, "the tile")
    reach = 1 << 8 * index.dtype.itemsize - 1
    holds = below(index, limit)
    if index.dtype.kind == "i" and addressed.shape[0] * addressed.shape[1] > reach:
        holds &= index >= 0
    return Condition(holds, _OUTSIDE % place, (index.convert(I64), limit - 1))


def _position(addressed: Tile, index: Expr, by_row: bool) -> tuple[Expr, Expr]:
    return (index.convert(I64), COL) if by_row else position_at(addressed, index.convert(I64))


def _check_gather(dst: Tile, src: Tile, indices: Tile, by_row: bool, target: str | None) -> None:
    _check_indices("TGATHER", src, indices, by_row, target)
    if target:
        need_type("TGATHER", "indices", indices, (I16, U16, I32, U32) if target == "a5" else (I32, U32), target)


def _indexed_requires(dense: Tile, addressed: Tile, indices: Tile, by_row: bool) -> Iterator[Condition]:
    yield exactly(indices, dense.rows, dense.cols)
    if by_row:
        yield at_least(addressed, 0, dense.cols)


def _gather(dst: Data, src: Data, indices: Data, by_row: bool) -> None:
    dst.write(src.take(*_checked_positions(src, indices.read(), by_row)))


def _expand_gather(dst: Tile, src: Tile, indices: Tile, by_row: bool) -> Iterator[Statement]:
    source = yield from apart_from(dst, src)
    yield Require(dst.rows, dst.cols, _in_range(src, load(indices), by_row))
    yield Map(dst.rows, dst.cols, dst, load(source, *_position(src, load(indices), by_row)))


def _check_scatter(dst: Tile, src: Tile, indices: Tile, by_row: bool, target: str | None) -> None:
    _check_indices("TSCATTER", dst, indices, by_row, target)
    if target:
        allowed = (I32, U32) if dst.dtype.itemsize == 4 else (I16, U16)
        need_type("TSCATTER", f"indices for {dst.dtype}", indices, allowed, target)


def _scatter(dst: Data, src: Data, indices: Data, by_row: bool) -> None:
    rows, cols = (axis.ravel() for axis in _checked_positions(dst, indices.read(), by_row))
    result = np.zeros(storage_order(dst)[0], dst.dtype)
    winners = last_of_each(rows * result.shape[1] + cols)
    if by_row and winners.size < rows.size:
        loser = np.setdiff1d(np.arange(rows.size), winners)[0]
        raise Fault(_REPEATED.format(rows[loser], cols[loser]))
    result[rows[winners], cols[winners]] = src.read().ravel()[winners]
    dst.write(result)
    if winners.size < rows.size:
        dst.contest(np.delete(rows, winners), np.delete(cols, winners))


def _expand_scatter(dst: Tile, src: Tile, indices: Tile, by_row: bool) -> Iterator[Statement]:
    source = yield from apart_from(dst, src)
    index = load((yield from apart_from(dst, indices)))
    row, col = _position(dst, index, by_row)
    yield Require(src.rows, src.cols, _in_range(dst, index, by_row))
    if by_row:
        writer = Tile(I64, dst.shape, "writer")
        yield Scatter(src.rows, src.cols, writer, row, col, ROW)
        yield Require(src.rows, src.cols, Condition(load(writer, row, col).eq(ROW), _REPEATED, (row, col)))
    yield Map(*extents(dst), dst, const(0, lane_type(dst.dtype)))
    yield Scatter(src.rows, src.cols, dst, row, col, load(source))


_BAD_BLOCK = "byte offset {} does not start a 32-byte block of the tile; use a multiple of 32 up to {}"


def _check_blocks(dst: Tile, src: Tile, offsets: Tile, target: str | None) -> None:
    need_type("TGATHERB", "offsets", offsets, (U32,))
    need_unboxed("TGATHERB", dst, src)
    if dst.layout is not BLayout.RowMajor:
        raise Fault("TGATHERB writes blocks along rows; declare dst RowMajor")


def _block_count(dst: Tile) -> Expr:
    per_block = BLOCK // dst.dtype.itemsize
    return (dst.cols + (per_block - 1)) // per_block


def _gather_blocks(dst: Data, src: Data, offsets: Data) -> None:
    assert src.tile is not None
    per_block, last = BLOCK // dst.dtype.itemsize, src.tile.nbytes - BLOCK
    starts = offsets.read(dst.rows, -(-dst.cols // per_block)).astype(I64)
    wrong = starts[(starts % BLOCK != 0) | (starts > last)]
    if wrong.size:
        raise Fault(_BAD_BLOCK.format(wrong[0], last))
    elements = np.repeat(starts // dst.dtype.itemsize, per_block, axis=1)[:, : dst.cols]
    dst.write(src.take(*unravel(src, elements + np.arange(dst.cols) % per_block)))


def _expand_blocks(dst: Tile, src: Tile, offsets: Tile) -> Iterator[Statement]:
    size = dst.dtype.itemsize
    per_block, last = BLOCK // size, const(src.nbytes - BLOCK)
    start = load(offsets).convert(I64)
    aligned = (start & BLOCK - 1).eq(0) & (start <= last)
    yield Require(dst.rows, _block_count(dst), Condition(aligned, _BAD_BLOCK, (start, last)))
    first = load(offsets, ROW, COL >> per_block.bit_length() - 1).convert(I64) >> size.bit_length() - 1
    yield Map(dst.rows, dst.cols, dst, load(src, *position_at(src, first + (COL & per_block - 1))))


def _gather_index_bytes(target: str, element_bytes: int) -> int:
    return 2 if target == "a5" and element_bytes == 1 else 4


def _scatter_index_bytes(target: str, element_bytes: int) -> int:
    return 4 if element_bytes >= 4 else 2


_A2A3_GATHER = Cost(0, 9, assumed("one 32-byte block a cycle; only the cost of a row was measured"), per_row=38)
_A5_LATENCY = assumed("a gather every 10 cycles, at a latency of 28 for a load's 9, in PTOAS's docs/isa/micro-isa")
_A5_GATHER = Cost(A5_LIKE_NEG.startup + 28 - 9, 10, _A5_LATENCY, per_row=4)
_DST, _SRC = Operand("dst", access=Access.WRITE), Operand("src", like="dst")
_BY_ROW = Option("by_row", bool, False, implied=True)
_FLAT = (
    "Indices are flat element offsets into the tile's physical storage, as on Ascend; with by_row=True they "
    "choose a valid row and the column stays, as in the formal specification."
)
_OUT_OF_RANGE = "An index that is negative or outside the tile is a fault on every back end."

FORMS = (
    Form(
        "TGATHER",
        "irregular",
        "Read the elements of src that indices name.",
        (_DST, _SRC._replace(role=Role.ADDRESSED), Operand("indices")),
        options=(_BY_ROW,),
        reference=_gather,
        expand=_expand_gather,
        check=_check_gather,
        requires=lambda dst, src, indices, by_row: _indexed_requires(dst, src, indices, by_row),
        types=on_targets(ELEMENT_TYPES, a2a3=[dtype for dtype in ELEMENT_TYPES if dtype.itemsize in (2, 4)]),
        scratch=lambda indices, **others: (indices.dtype, indices.shape),
        traits=Trait.COPIES_BITS,
        chip=NOT_IN_PLACE._replace(index_bytes=_gather_index_bytes),
        costs=Costs(_A2A3_GATHER, _A5_GATHER),
        sized_by=("dst",),
        constraints=("indices has dst's valid region and a 16- to 64-bit integer type: 32-bit on a2a3.",),
        rulings=(_FLAT, _OUT_OF_RANGE),
    ),
    Form(
        "TSCATTER",
        "irregular",
        "Zero all of dst, then write each element of src where its index says.",
        (_DST._replace(role=Role.ADDRESSED), _SRC, Operand("indices")),
        options=(_BY_ROW,),
        reference=_scatter,
        expand=_expand_scatter,
        check=_check_scatter,
        requires=lambda dst, src, indices, by_row: _indexed_requires(src, dst, indices, by_row),
        types=on_targets(ELEMENT_TYPES),
        traits=Trait.COPIES_BITS,
        chip=NOT_IN_PLACE._replace(index_bytes=_scatter_index_bytes),
        costs=Costs(Cost(50, 10, SCALAR_LOOP, Unit.ELEMENT), A5_ANY_ORDER),
        sized_by=("src",),
        constraints=("indices has src's valid region. On the chips it is 32-bit for 32-bit data, else 16-bit.",),
        rulings=(
            _FLAT,
            _OUT_OF_RANGE,
            "Of equal flat offsets the last in row order wins, but no chip promises that, so the simulator's checks "
            "report a read of that element; with by_row=True a repeat in a column is a fault.",
        ),
        example={"src": shaped(1, 4), "indices": shaped(1, 4)},
    ),
    Form(
        "TGATHERB",
        "irregular",
        "Fill each row of dst with the 32-byte blocks of src that start at that row's byte offsets.",
        (_DST, _SRC._replace(role=Role.ADDRESSED), Operand("offsets")),
        reference=_gather_blocks,
        expand=_expand_blocks,
        check=_check_blocks,
        requires=lambda dst, src, offsets: [at_least(offsets, dst.rows, _block_count(dst))],
        types=on_targets(ELEMENT_TYPES),
        traits=Trait.COPIES_BITS,
        distinct=(("dst", "src"), ("dst", "offsets")),
        costs=LIKE_ADD,
        sized_by=("dst",),
        chip=ChipLimits(needs_elements=True),
        constraints=("offsets is uint32, with one element for each block of dst's valid region.",),
        rulings=("An offset that is not a multiple of 32, or whose block leaves src, is a fault.",),
        example={"dst": shaped(2, 8), "src": Given(np.arange(24).reshape(3, 8)), "offsets": Given([[64], [0]], U32)},
    ),
)
