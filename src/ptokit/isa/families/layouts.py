"""Moves that reorder elements into what the cube unit takes: its scales, feature maps and filters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, F8_E8M0, I64, U8, Array, DType
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    ZERO,
    BLayout,
    Condition,
    Expr,
    For,
    Map,
    Pipe,
    SLayout,
    Statement,
    Tile,
    TileType,
    View,
    load,
    variable,
)
from ptokit.isa.costs import A5_ANY_ORDER, Costs, path_costs
from ptokit.isa.enums import Layout
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import A2A3_MOVES, A5_MOVES, at_least, exactly, need_type, need_unboxed
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.targets import ALIGNMENT
from ptokit.isa.tiles import FRACTAL_SIDE, NN, ZN, ZZ
from ptokit.isa.traits import ChipLimits, Trait

_SCALES = (F8_E8M0, U8)


class _Order(NamedTuple):
    """How a matrix in global memory holds the elements of each line, a row of a or a column of b, along K."""

    lines_are_rows: bool
    # How many neighbours along K stay together, if the matrix has a row for each such run. 0 means 32 bytes of them.
    run: int | None = None
    in_boxes: bool = False  # The matrix has a row for each 16 lines, made of boxes of 16 lines × 2.


_ORDERS = {
    Layout.MX_A_ND: _Order(True),
    Layout.MX_A_DN: _Order(True, run=2),
    Layout.MX_A_ZZ: _Order(True, in_boxes=True),
    Layout.MX_B_ND: _Order(False, run=2),
    Layout.MX_B_DN: _Order(False),
    Layout.MX_B_NN: _Order(False, in_boxes=True),
    Layout.FRACTAL_Z: _Order(False, run=0),
}


def tile_layout_for(layout: Layout) -> tuple[BLayout, SLayout] | None:
    """The layouts of the Mat tile that a chip fills from this one, if it has fractals."""
    if layout is Layout.NC1HWC0:
        return None
    return ZN if layout is Layout.FRACTAL_Z else ZZ if _ORDERS[layout].lines_are_rows else NN


def _check_load(dst: Tile, src: View, layout: Layout, target: str | None) -> None:
    if layout is Layout.NC1HWC0:
        if dst.shape[0] > 1 or dst.inner_layout is not SLayout.NoneBox:
            raise Fault(f"NC1HWC0 is the layout of a feature map; declare {dst.name} with pto.ConvTile")
    elif layout is not Layout.FRACTAL_Z:
        need_type(f"TLOAD from {layout.name}", "dst", dst, (F8_E8M0,) if target else _SCALES, target)
    wanted = tile_layout_for(layout)
    if target and wanted and (dst.layout, dst.inner_layout) != wanted:
        raise Fault(
            f"a chip loads {layout.name} only into a tile with layout=pto.{wanted[0]}, inner_layout=pto.{wanted[1]}"
        )


def _multiple(count: Expr, size: int, what: str) -> Condition:
    return Condition((count & size - 1).eq(0), f"{what} must be a multiple of {size}, not {{}}", (count,))


def _load_requires(dst: Tile, src: View, layout: Layout) -> Iterator[Condition]:
    if layout is Layout.NC1HWC0:
        yield _multiple(src.cols, ALIGNMENT // dst.dtype.itemsize, "the elements of a plane")
        yield exactly(dst, 1, src.rows * src.cols)
        return
    order, what = _ORDERS[layout], f"the columns of a matrix in {layout.name}"
    if order.in_boxes:
        yield _multiple(src.cols, 2 * FRACTAL_SIDE, what)
        lines, depth = src.rows * FRACTAL_SIDE, src.cols // FRACTAL_SIDE
    elif order.run is None:
        lines, depth = src.rows, src.cols
    else:
        run = order.run or ALIGNMENT // dst.dtype.itemsize
        yield _multiple(src.cols, run, what)
        lines, depth = src.cols // run, src.rows * run
    yield exactly(dst, lines, depth) if order.lines_are_rows else exactly(dst, depth, lines)


def _load(dst: Data, src: Data, layout: Layout) -> None:
    stored, rows, cols = src.read(), src.rows, src.cols
    if layout is Layout.NC1HWC0:
        dst.write(stored.reshape(1, stored.size))
        return
    order = _ORDERS[layout]
    if order.in_boxes:
        boxes = stored.reshape(rows, cols // (2 * FRACTAL_SIDE), FRACTAL_SIDE, 2)
        stored = boxes.swapaxes(1, 2).reshape(rows * FRACTAL_SIDE, cols // FRACTAL_SIDE)
    elif order.run is not None:
        run = order.run or ALIGNMENT // dst.dtype.itemsize
        stored = stored.reshape(rows, cols // run, run).swapaxes(0, 1).reshape(cols // run, rows * run)
    dst.write(stored if order.lines_are_rows else stored.T)


def _expand_load(dst: Tile, src: View, layout: Layout) -> Iterator[Statement]:
    if layout is Layout.NC1HWC0:
        plane = variable("plane", I64)
        copy = Map(ONE, src.cols, dst, load(src, plane), col=plane * src.cols, keep=True)
        yield For([copy], plane, ZERO, src.rows, ONE)
        return
    order = _ORDERS[layout]
    line, k = (ROW, COL) if order.lines_are_rows else (COL, ROW)
    if order.in_boxes:
        value = load(src, line >> 4, (k >> 1) * (2 * FRACTAL_SIDE) + (line & 15) * 2 + (k & 1))
    elif order.run is None:
        value = load(src, line, k)
    else:
        run = order.run or ALIGNMENT // dst.dtype.itemsize
        value = load(src, k >> run.bit_length() - 1, line * run + (k & run - 1))
    yield Map(dst.rows, dst.cols, dst, value)


def _is_boxed(tile: Tile) -> bool:
    return tile.inner_layout is not SLayout.NoneBox


def _is_flat(src: Tile, axis: int) -> bool:
    """Whether src has its lines one after another in one row, as TQUANT may write them."""
    return axis == 1 and src.shape[0] == 1


def _lines_and_groups(dst: Tile) -> tuple[Expr, Expr]:
    """How many the result of reordering has."""
    return (dst.rows, dst.cols) if _is_boxed(dst) else (dst.rows * FRACTAL_SIDE, dst.cols // FRACTAL_SIDE)


def _check_reorder(dst: Tile, src: Tile, axis: int, target: str | None) -> None:
    need_unboxed("TMOV with an axis", src)
    if axis not in (0, 1):
        raise Fault(f"TMOV reorders the exponents of groups along axis 0 or 1, not {axis}")
    if _is_boxed(dst) and (dst.layout, dst.inner_layout) != ZZ:
        raise Fault(f"TMOV with an axis fills ZZ boxes; give {dst.name} no inner layout, or RowMajor for both")


def _reorder_requires(dst: Tile, src: Tile, axis: int) -> Iterator[Condition]:
    lines, groups = _lines_and_groups(dst)
    if _is_boxed(dst):
        yield from (_multiple(lines, FRACTAL_SIDE, "the number of lines"), _multiple(groups, 2, "the number of groups"))
    else:
        yield _multiple(dst.cols, 2 * FRACTAL_SIDE, f"the columns of {dst.name}, 16 for each group,")
    if _is_flat(src, axis):
        yield at_least(src, 1, lines * groups)
    else:
        yield exactly(src, lines, groups) if axis else exactly(src, groups, lines)


def _reorder(dst: Data, src: Data, axis: int) -> None:
    assert dst.tile is not None and src.tile is not None
    boxed = _is_boxed(dst.tile)
    lines, groups = (dst.rows, dst.cols) if boxed else (dst.rows * FRACTAL_SIDE, dst.cols // FRACTAL_SIDE)
    exponents: Array = src.read(1, lines * groups) if _is_flat(src.tile, axis) else src.read()
    exponents = exponents.reshape(lines, groups) if axis else exponents.T
    boxes = exponents.reshape(lines // FRACTAL_SIDE, FRACTAL_SIDE, groups // 2, 2).swapaxes(1, 2)
    dst.write(exponents if boxed else boxes.reshape(dst.rows, dst.cols))


def _expand_reorder(dst: Tile, src: Tile, axis: int) -> Iterator[Statement]:
    line, group = (ROW, COL) if _is_boxed(dst) else (ROW * FRACTAL_SIDE + (COL >> 1 & 15), (COL >> 5) * 2 + (COL & 1))
    if _is_flat(src, axis):
        value = load(src, 0, line * _lines_and_groups(dst)[1] + group)
    else:
        value = load(src, line, group) if axis else load(src, group, line)
    yield Map(dst.rows, dst.cols, dst, value)


def _reorder_scratch(dst: Tile, src: Tile, axis: int) -> tuple[DType, tuple[int, int]]:
    """An index of two bytes for each box, and a block at either end."""
    boxes = dst.nbytes // (2 * FRACTAL_SIDE)
    return dst.dtype, (1, (2 * boxes // ALIGNMENT + 3) * ALIGNMENT)


LOAD = Form(
    "TLOAD",
    "memory",
    "Load scales, a feature map or filters into a Mat tile, from one of the layouts that they have in global memory.",
    (Operand("dst", access=Access.WRITE, locations=(TileType.Mat,)), Operand("src", Kind.VIEW, like="dst")),
    options=(Option("layout", Layout, exported=False),),
    reference=_load,
    expand=_expand_load,
    check=_check_load,
    requires=_load_requires,
    types={None: (*ELEMENT_TYPES, F8_E8M0), "a5": (*A5_MOVES, F8_E8M0), "a2a3": A2A3_MOVES},
    pipe=Pipe.MTE2,
    traits=Trait.FROM_LAYOUT | Trait.ANY_LAYOUT,
    costs=path_costs,
    constraints=(
        "With G groups, the scales of a fill an M × G tile. The view is M × G in MX_A_ND, G/2 × 2M in MX_A_DN, and "
        "M/16 × 16G in MX_A_ZZ, which has boxes of 16 × 2.",
        "The scales of b fill a G × N tile. The view is N × G in MX_B_DN, G/2 × 2N in MX_B_ND, as TQUANT interleaves "
        "them, and N/16 × 16G in MX_B_NN.",
        "With C0 the elements in 32 bytes, FRACTAL_Z fills a K × N tile from a view of K/C0 × N·C0.",
        "NC1HWC0 fills a ConvTile with the view's rows, one after another. Given a ConvTile, TLOAD needs no layout, "
        "and takes a view whose last three axes are H, W and C0.",
    ),
    rulings=("In C++ the layout is part of the GlobalTensor's type, and the view has five axes.",),
    example={"dst": shaped(4, 2, U8), "src": Given([[1, 2, 3, 4], [5, 6, 7, 8]], U8), "layout": Layout.MX_B_ND},
)

REORDER = Form(
    "TMOV",
    "movement",
    "Reorder the exponents that TQUANT wrote along an axis into the cube unit's boxes of 16 lines × 2 groups.",
    (Operand("dst", access=Access.WRITE), Operand("src", like="dst")),
    options=(Option("axis", int),),
    template=("axis",),
    reference=_reorder,
    expand=_expand_reorder,
    check=_check_reorder,
    requires=_reorder_requires,
    types={None: _SCALES, "a5": _SCALES},
    distinct=(("dst", "src"),),
    scratch=_reorder_scratch,
    traits=Trait.BOXES_SCALES,
    chip=ChipLimits(needs_elements=True),
    costs=Costs(a5=A5_ANY_ORDER),
    constraints=(
        "A line is a row of src with axis=1, and a column with axis=0. Lines come in 16s, and groups in pairs.",
        "A dst with no inner layout has a row for each 16 lines: dst[b, 32p + 2q + d] is group 2p + d of line 16b + q. "
        "That is MX_A_ZZ, and MX_B_NN. A dst whose layouts are both RowMajor has those boxes, and is lines × groups.",
        "With axis=1, a src of one row holds the lines one after another. On a chip, the rows of src and dst are full.",
    ),
    example={
        "dst": Given(shape=(1, 32), dtype=U8, runs=4),
        "src": Given(np.arange(32).reshape(2, 16), U8, spelt="np.arange(32, dtype=np.uint8).reshape(2, 16)"),
        "axis": 0,
    },
)

FORMS = (LOAD, REORDER)
