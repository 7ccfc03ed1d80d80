"""The cube unit's buffers have no fixed pitch.

An instruction that writes a Left, Right or Acc tile packs its fractals by the valid region of that moment, and one
that reads it works the pitch out again from the region of its own moment. A Left tile that comes from a one-row Mat
tile has no fractals at all, and only the product of a row reads it rightly.
"""

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import F32, FLOAT4S, I64
from ptokit.errors import KernelError
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.families.block_products import depth_of
from ptokit.isa.model import Form
from ptokit.isa.targets import ALIGNMENT
from ptokit.isa.tiles import FRACTAL_SIDE, fractal_shape, holds_scales
from ptokit.isa.traits import Trait
from ptokit.passes.ascend import cube_formats
from ptokit.passes.ascend.limits import Limit
from ptokit.passes.rewriting import rewritten

_LEFT, _RIGHT, _ACC, _MAT = ir.TileType.Left, ir.TileType.Right, ir.TileType.Acc, ir.TileType.Mat
_LONGEST_SIDE = 4095  # Of a product.
_FRACTAL_BYTES = 512


def _calls(block: ir.Block) -> Iterator[ir.Call]:
    return (step for step in ir.walk(block) if isinstance(step, ir.Call))


def _tiles(call: ir.Call, written: bool) -> list[ir.Tile]:
    chosen = (effect.buffer for effect in ir.effects(call) if (effect.writes if written else effect.reads))
    return [buffer for buffer in chosen if isinstance(buffer, ir.Tile)]


def _pitch_axis(tile: ir.Tile) -> int | None:
    """The side whose valid extent gives the pitch, unless the tile is too small for that to matter."""
    if tile.loc not in (_LEFT, _RIGHT, _ACC):
        return None
    several = all(side > fractal for side, fractal in zip(tile.shape, fractal_shape(tile), strict=True))
    return int(tile.layout is ir.BLayout.RowMajor) if several else None


def _rounded_up(extent: ir.Expr, multiple: int) -> ir.Expr:
    return extent + (multiple - 1) & -multiple


def _resized_after_a_write(block: ir.Block) -> set[ir.Tile]:
    """The tiles whose valid region may be set again once they hold something."""
    resized, fresh = set(), set()
    for step in block:
        if isinstance(step, ir.Declare):
            fresh.add(step.tile)
        elif isinstance(step, ir.SetValid) and step.tile not in fresh:
            resized.add(step.tile)
        fresh.difference_update(tile for call in _calls([step]) for tile in _tiles(call, written=True))
        resized.update(*map(_resized_after_a_write, step.blocks()))
    return resized


def _multiple_of(value: ir.Expr, multiple: int, what: str) -> Limit:
    return Limit((value.convert(I64) & multiple - 1).eq(0), f"on a chip {what} must be a multiple of {multiple}")


def _product_limits(dst: ir.Tile, a: ir.Tile, b: ir.Tile) -> Iterator[Limit]:
    yield Limit((a.cols > 0) | (dst.rows * dst.cols).eq(0), "a chip has no product over K = 0; skip it with an `if`")
    depth = depth_of(a), a.shape[1] * (2 if a.dtype in FLOAT4S else 1)
    for extent, capacity in ((a.rows, a.shape[0]), depth, (b.cols, b.shape[1])):
        if capacity > _LONGEST_SIDE:
            yield Limit(extent <= _LONGEST_SIDE, f"a chip multiplies at most {_LONGEST_SIDE} along a side; split it")


def _operand_limits(dst: ir.Tile, src: ir.Tile, row: ir.Expr, col: ir.Expr, target: str) -> Iterator[Limit]:
    """For a window of a Mat tile on its way to Left or Right."""
    size, transposes = dst.dtype.itemsize, src.inner_layout is not dst.inner_layout
    steps = fractal_shape(dst)
    if holds_scales(dst):
        if (src.layout, src.inner_layout) != (dst.layout, dst.inner_layout):
            layouts = f"layout=pto.{dst.layout}, inner_layout=pto.{dst.inner_layout}"
            raise KernelError(f"on {target} scales reach {dst.loc.name} only from a tile with {layouts}", src.location)
    elif src.shape[0] == 1:
        steps = 1, _FRACTAL_BYTES // size
    elif transposes:
        steps = (max(FRACTAL_SIDE, ALIGNMENT // size),) * 2
        if (target, dst.loc, dst.dtype) == ("a2a3", _LEFT, F32) and dst.shape[0] > FRACTAL_SIDE:
            message = f"a2a3 transposes float32 into Left in blocks of 16 columns; make {dst.name}'s width one of those"
            yield Limit(_rounded_up(dst.cols, FRACTAL_SIDE).eq(_rounded_up(dst.cols, FRACTAL_SIDE // 2)), message)
    for start, step, side in zip((row, col), steps, ("row", "column"), strict=True):
        yield _multiple_of(start, step, f"the first {side} of a window of {src.name}")


def _result_limits(dst: ir.Tile, src: ir.Tile, col: ir.Expr | None, inserts: bool, target: str) -> Iterator[Limit]:
    """From Acc to Mat. Only a5's move of a whole tile heeds the valid rows, and each writes whole blocks of columns."""
    block = ALIGNMENT // dst.dtype.itemsize
    if inserts:
        yield Limit(src.rows.eq(src.shape[0]), f"a chip inserts every row of {src.name}; make them all valid")
        yield _multiple_of(src.cols, block, f"the valid width of {src.name}")
    elif (target == "a2a3" or col is not None) and _pitch_axis(src) is not None:
        message = f"{target} moves {src.name} to Mat only if its valid rows reach its last 16; declare it shorter"
        yield Limit(src.rows > src.shape[0] - FRACTAL_SIDE, message)
    if col is not None:
        yield _multiple_of(col, block if inserts else FRACTAL_SIDE, "the first column of a window between Acc and Mat")


def _limits(call: ir.Call, target: str) -> Iterator[Limit]:
    given = call.arguments
    dst, src = given.get("dst"), given.get("src")
    yield from cube_formats.limits(call)
    if Trait.MULTIPLIES in call.form.traits:
        yield from _product_limits(given["dst"], given["a"], given["b"])
    elif isinstance(dst, ir.Tile) and isinstance(src, ir.Tile) and Trait.PATCHES not in call.form.traits:
        if dst.loc in (_LEFT, _RIGHT) or (dst.loc is not _MAT and src.loc is _MAT and holds_scales(dst)):
            yield from _operand_limits(dst, src, given.get("row", ir.ZERO), given.get("col", ir.ZERO), target)
        elif (src.loc, dst.loc) == (_ACC, _MAT):
            yield from _result_limits(dst, src, given.get("col"), dst in _tiles(call, written=False), target)


def _row_operands(block: ir.Block, target: str) -> dict[ir.Tile, bool]:
    """For each Left tile that is written, whether it holds a plain row."""
    plain: dict[ir.Tile, bool] = {}
    for call in _calls(block):
        for tile in (tile for tile in _tiles(call, written=True) if tile.loc is _LEFT):
            is_row = call.arguments["src"].shape[0] == 1 and Trait.PATCHES not in call.form.traits
            if plain.setdefault(tile, is_row) != is_row or (tile.shape[0] == 1 and not is_row):
                raise KernelError(
                    f"this cannot be exported for {target}: a Left tile holds either a row from a one-row Mat tile, "
                    f"or fractals of 16 rows; give {tile.name} one kind, and room for it",
                    call.location,
                )
    return plain


def _product_form(call: ir.Call, plain: dict[ir.Tile, bool]) -> Form:
    form, of_a_row = call.form, Trait.OF_ONE_ROW in call.form.traits
    if form.chip.twin is None or plain.get(call.arguments["a"], of_a_row) == of_a_row:
        return form
    names = [operand.name for operand in form.operands]
    return next(twin for twin in INSTRUCTIONS[form.chip.twin] if [part.name for part in twin.operands] == names)


def with_cube_layouts(block: ir.Block, target: str) -> ir.Block:
    """Give each product the form that reads its Left tile, and check that each tile is read as it was packed."""
    plain = _row_operands(block, target)
    written = {tile for call in _calls(block) for tile in _tiles(call, written=True) if not plain.get(tile)}
    axes = {tile: axis for tile in _resized_after_a_write(block) & written if (axis := _pitch_axis(tile)) is not None}
    packed = {tile: ir.variable(f"{tile.name}_packed", I64) for tile in axes}

    def extent(tile: ir.Tile) -> ir.Expr:
        return tile.cols if axes[tile] else tile.rows

    def same_pitch(tile: ir.Tile) -> Limit:
        side, fractal = ("rows", "columns")[axes[tile]], fractal_shape(tile)[axes[tile]]
        return Limit(
            _rounded_up(packed[tile], fractal).eq(_rounded_up(extent(tile), fractal)),
            f"a chip lays {tile.name} out by the valid {side} that it had when it was written, and those have changed; "
            "call set_valid before the write, and not after it",
        )

    def rule(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        changed = [step.tile] if isinstance(step, ir.Declare) else []
        if isinstance(step, ir.Call):
            limits = (*_limits(step, target), *(same_pitch(tile) for tile in _tiles(step, False) if tile in packed))
            yield from (ir.Check(limit, location=step.location) for limit in limits)
            changed, step = _tiles(step, written=True), dataclasses.replace(step, form=_product_form(step, plain))
        yield step
        yield from (ir.Assign(packed[tile], extent(tile), location=step.location) for tile in changed if tile in packed)

    return rewritten(block, rule)
