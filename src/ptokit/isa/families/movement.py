"""Copies between tiles: whole, by window, transposed, or as bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, I64, STORED_TYPES, lane_type, unsigned
from ptokit.errors import Fault
from ptokit.ir import COL, ROW, ZERO, BLayout, Condition, Expr, Map, Pipe, Statement, Tile, TileType, const, load
from ptokit.isa.costs import (
    A5_ANY_ORDER,
    ISSUE_ONLY,
    TESTS,
    Cost,
    Costs,
    path_costs,
)
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.drain import (
    CONVERTS,
    RELU,
    check_drain,
    drained,
    drained_lane,
    scales_cover,
    with_scaled_forms,
)
from ptokit.isa.families.shared.operands import (
    A5_COPIES,
    TRANSFER_TYPES,
    apart_from,
    exactly,
    need_unboxed,
    on_targets,
    position_at,
    same_region,
    storage_order,
    unravel,
)
from ptokit.isa.model import Access, Data, Form, Kind, Operand
from ptokit.isa.traits import NOT_IN_PLACE, ChipLimits, Trait

VEC, MAT, ACC = TileType.Vec, TileType.Mat, TileType.Acc
# The pipe that carries a tile from one buffer to another. No other pair of buffers is connected.
PATHS = {
    (VEC, VEC): Pipe.V,
    (VEC, MAT): Pipe.FIX,
    (MAT, TileType.Left): Pipe.MTE1,
    (MAT, TileType.Right): Pipe.MTE1,
    (MAT, TileType.ScaleLeft): Pipe.MTE1,
    (MAT, TileType.ScaleRight): Pipe.MTE1,
    (MAT, TileType.Bias): Pipe.MTE1,
    (MAT, TileType.Scaling): Pipe.FIX,
    (ACC, VEC): Pipe.FIX,
    (ACC, MAT): Pipe.FIX,
}
PATH_LIST = ", ".join(f"{source.name} to {target.name}" for source, target in PATHS)
WINDOW = (Operand("row", Kind.SCALAR), Operand("col", Kind.SCALAR))


def _check_path(dst: Tile, src: Tile, target: str | None, **others: object) -> None:
    path = f"{src.loc.name} to {dst.loc.name}"
    if (src.loc, dst.loc) not in PATHS:
        raise Fault(f"a tile cannot move from {path}; the paths are {PATH_LIST}")
    if target == "a2a3" and (src.loc, dst.loc) in ((VEC, MAT), (ACC, VEC)):
        raise Fault(f"a2a3 has no path from {path}; go through global memory with TSTORE and TLOAD")


def _path_pipe(dst: Tile, src: Tile, **others: object) -> Pipe:
    return PATHS[src.loc, dst.loc]


def _window_inside(outer: Tile, window: Tile, row: Expr, col: Expr) -> Iterator[Condition]:
    row, col = row.convert(I64), col.convert(I64)
    yield Condition(
        (row >= 0) & (col >= 0) & (row <= outer.rows - window.rows) & (col <= outer.cols - window.cols),
        f"a {{}} × {{}} window at ({{}}, {{}}) leaves the valid region of {outer.name}, which is {{}} × {{}}; "
        "move the window or shrink it with set_valid",
        (window.rows, window.cols, row, col, outer.rows, outer.cols),
    )


def _check_move(**arguments: Any) -> None:
    _check_path(**arguments)
    check_drain(**arguments)


def _extract(dst: Data, src: Data, row: Any = 0, col: Any = 0, **drain: Any) -> None:
    dst.write(drained(src.read(dst.rows, dst.cols, at=(int(row), int(col))), dst.dtype, **drain))


def _expand_extract(dst: Tile, src: Tile, row: Expr = ZERO, col: Expr = ZERO, **drain: Any) -> Iterator[Statement]:
    value = load(src, ROW + row.convert(I64), COL + col.convert(I64))
    yield Map(dst.rows, dst.cols, dst, drained_lane(value, dst, src, **drain))


def _extract_two(dst0: Data, dst1: Data, src: Data, row0: Any, col0: Any, row1: Any, col1: Any) -> None:
    second = src.read(dst1.rows, dst1.cols, at=(int(row1), int(col1)))
    _extract(dst0, src, row0, col0, relu=RELU.default)
    dst1.write(second)


def _expand_extract_two(
    dst0: Tile, dst1: Tile, src: Tile, row0: Expr, col0: Expr, row1: Expr, col1: Expr
) -> Iterator[Statement]:
    yield from _expand_extract(dst0, src, row0, col0, relu=RELU.default)
    yield from _expand_extract(dst1, src, row1, col1, relu=RELU.default)


def _check_extract_two(dst0: Tile, dst1: Tile, src: Tile, target: str | None, **others: object) -> None:
    _check_path(dst0, src, target)
    _check_path(dst1, src, target)
    if _path_pipe(dst0, src) is not _path_pipe(dst1, src):
        raise Fault("one pipe cannot fill both of these tiles; write a TEXTRACT for each")


def _insert(dst: Data, src: Data, row: Any, col: Any, **drain: Any) -> None:
    dst.write(drained(src.read(), dst.dtype, **drain), at=(int(row), int(col)))


def _expand_insert(dst: Tile, src: Tile, row: Expr, col: Expr, **drain: Any) -> Iterator[Statement]:
    value = drained_lane(load(src), dst, src, **drain)
    yield Map(src.rows, src.cols, dst, value, row.convert(I64), col.convert(I64), keep=True)


def _expand_transpose(dst: Tile, src: Tile) -> Iterator[Statement]:
    source = yield from apart_from(dst, src)
    yield Map(dst.rows, dst.cols, dst, load(source, COL, ROW))


def _check_reshape(dst: Tile, src: Tile, target: str | None) -> None:
    need_unboxed("TRESHAPE", dst, src)
    if dst.loc is not src.loc:
        raise Fault(f"TRESHAPE stays within a buffer; use TMOV to go from {src.loc.name} to {dst.loc.name}")
    if dst.nbytes != src.nbytes:
        raise Fault(f"TRESHAPE needs tiles of one size, not {dst.nbytes} and {src.nbytes} bytes; change a shape")


def _reshape(dst: Data, src: Data) -> None:
    shape, order = storage_order(dst)
    size, source_size = dst.dtype.itemsize, src.dtype.itemsize
    if (shape, order) == storage_order(src):
        dst.write(src.read(dst.rows, dst.cols).view(dst.dtype))
        return
    if (dst.rows, dst.cols) == shape:
        source_shape, source_order = storage_order(src)
        dst.write(src.read(*source_shape).ravel(source_order).view(dst.dtype).reshape(shape, order=order))
        return
    offsets = np.arange(shape[0] * shape[1]).reshape(shape, order=order)[: dst.rows, : dst.cols]
    addresses = (offsets[:, :, None] * size + np.arange(size)).ravel()
    holders = np.ascontiguousarray(src.take(*unravel(src, addresses // source_size)))
    data = holders.view(np.uint8)[np.arange(addresses.size) * source_size + addresses % source_size]
    dst.write(data.view(dst.dtype).reshape(offsets.shape))


def _expand_reshape(dst: Tile, src: Tile) -> Iterator[Statement]:
    size, source_size = dst.dtype.itemsize, src.dtype.itemsize
    offset = ROW * dst.shape[1] + COL if dst.layout is BLayout.RowMajor else COL * dst.shape[0] + ROW

    def bits_at(at: Expr) -> Expr:
        return load(src, *position_at(src, at)).bitcast(unsigned(src.dtype))

    if (dst.shape, dst.layout) == (src.shape, src.layout):
        value = load(src)
    elif size == source_size:
        value = load(src, *position_at(src, offset))
    elif size > source_size:
        parts, value = size // source_size, const(0, unsigned(dst.dtype))
        for part in range(parts):
            value |= bits_at(offset * parts + part).convert(value.dtype) << 8 * source_size * part
    else:
        parts = source_size // size
        whole = bits_at(offset >> parts.bit_length() - 1)
        value = (whole >> ((offset & parts - 1) * (8 * size)).convert(whole.dtype)).convert(unsigned(dst.dtype))
    yield Map(dst.rows, dst.cols, dst, value.bitcast(lane_type(dst.dtype)))


_TARGETS = tuple(dict.fromkeys(target for _, target in PATHS))
_DST = Operand("dst", access=Access.WRITE, locations=_TARGETS)
_SRC = Operand("src", locations=(VEC, MAT, ACC))
_TYPES = on_targets(ELEMENT_TYPES)
_COPIED = on_targets(STORED_TYPES, A5_COPIES)
_GRID = Given(np.arange(12).reshape(3, 4))
_PATHS = f"The paths are {PATH_LIST}; a2a3 lacks Vec to Mat and Acc to Vec."


def _moves(
    name: str, summary: str, operands: tuple[Operand, ...], limit: str, traits: Trait, **fields: Any
) -> tuple[Form, ...]:
    shared: dict[str, Any] = {"reference": _extract, "expand": _expand_extract, "types": _COPIED}
    return with_scaled_forms(
        Form(
            name,
            "movement",
            summary,
            operands,
            options=(RELU,),
            template=("dst", "src", "relu"),
            check=_check_move,
            typed="src",
            pipe=_path_pipe,
            traits=traits | Trait.TRANSPOSABLE,
            costs=path_costs,
            constraints=(limit, _PATHS, CONVERTS),
            **shared | fields,
        )
    )


FORMS = (
    *_moves(
        "TMOV",
        "Copy a tile, to another buffer or layout if dst has one.",
        (_DST, _SRC),
        "dst and src have the same valid region.",
        Trait.WHOLE_COPY,
        chip=ChipLimits(within=lambda target, **others: {"dst": "src", "src": "dst"} if target == "a2a3" else {}),
        requires=lambda dst, src, **others: [*same_region(dst, src), *scales_cover(dst.cols, **others)],
        types=TRANSFER_TYPES,
    ),
    *_moves(
        "TEXTRACT",
        "Copy the window of src that starts at (row, col) and has dst's valid shape.",
        (_DST, _SRC, *WINDOW),
        "The window lies inside src's valid region.",
        Trait.WINDOW,
        chip=ChipLimits(within=lambda **arguments: {"dst": "src"}),
        sized_by=("dst",),
        requires=lambda dst, src, row, col, **others: [
            *_window_inside(src, dst, row, col),
            *scales_cover(dst.cols, **others),
        ],
        example={"dst": shaped(2, 2), "src": _GRID, "row": 1, "col": 2},
    ),
    Form(
        "TEXTRACT",
        "movement",
        "Copy two windows of src at once, each into its own tile.",
        (
            _DST._replace(name="dst0"),
            _DST._replace(name="dst1", like="dst0"),
            _SRC._replace(like="dst0"),
            *(Operand(name, Kind.SCALAR) for name in ("row0", "col0", "row1", "col1")),
        ),
        reference=_extract_two,
        expand=_expand_extract_two,
        check=_check_extract_two,
        requires=lambda dst0, dst1, src, row0, col0, row1, col1: [
            *_window_inside(src, dst0, row0, col0),
            *_window_inside(src, dst1, row1, col1),
        ],
        types=_TYPES,
        typed="src",
        pipe=lambda dst0, src, **others: _path_pipe(dst0, src),
        distinct=(("dst0", "dst1"), ("dst0", "src"), ("dst1", "src")),
        constraints=("Both windows lie inside src's valid region; they may overlap.",),
        example={"dst0": shaped(2, 2), "dst1": shaped(2, 2), "src": _GRID, "row0": 0, "col0": 0, "row1": 1, "col1": 2},
    ),
    *_moves(
        "TINSERT",
        "Copy src's valid region into dst at (row, col), and keep the rest of dst.",
        (_DST._replace(access=Access.UPDATE), _SRC, *WINDOW),
        "The window lies inside dst's valid region.",
        Trait.WINDOW,
        chip=ChipLimits(within=lambda **arguments: {"src": "dst"}),
        over="src",
        sized_by=("src",),
        reference=_insert,
        expand=_expand_insert,
        requires=lambda dst, src, row, col, **others: [
            *_window_inside(dst, src, row, col),
            *scales_cover(src.cols, **others),
        ],
        rulings=("The rest of dst is not read, so it may still be undefined.",),
        example={"dst": Given(np.zeros((3, 4))), "src": shaped(2, 2), "row": 1, "col": 2},
    ),
    Form(
        "TTRANS",
        "movement",
        "Transpose: dst[r, c] = src[c, r].",
        (Operand("dst", access=Access.WRITE), Operand("src", like="dst")),
        reference=lambda dst, src: dst.write(src.read().T),
        expand=_expand_transpose,
        requires=lambda dst, src: [exactly(dst, src.cols, src.rows)],
        types=_TYPES,
        distinct_on_chip=(("dst", "src"),),
        scratch=lambda dst, src: (src.dtype, src.shape),
        traits=Trait.COPIES_BITS | Trait.TRANSPOSABLE,
        chip=NOT_IN_PLACE._replace(needs_elements=True),
        costs=Costs(Cost(24, 1.9, TESTS), A5_ANY_ORDER),
        constraints=("dst's valid region is src's, transposed.",),
        rulings=("dst may be src only without a target, since the chips corrupt a tile transposed in place.",),
        example={"dst": shaped(4, 2)},
    ),
    Form(
        "TRESHAPE",
        "movement",
        "Copy a tile's bytes into a tile of another shape, layout or element type.",
        (Operand("dst", access=Access.WRITE, locations=(VEC, MAT)), Operand("src", locations=(VEC, MAT))),
        reference=_reshape,
        expand=_expand_reshape,
        check=_check_reshape,
        types=TRANSFER_TYPES,
        pipe=Pipe.S,
        traits=Trait.ANY_LAYOUT,
        costs=ISSUE_ONLY,
        constraints=(
            "The tiles are unboxed, in one buffer, and have the same size in bytes.",
            "It fills dst's valid region, from the bytes at the same offsets of src's physical storage.",
        ),
        rulings=("dst is a copy and not another name for src, so a later write to one leaves the other alone.",),
        example={"dst": shaped(4, 2)},
    ),
)
