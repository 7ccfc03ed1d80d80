"""Give each tile of an automatic kernel a shape and a layout that the chip can hold.

A padded tile keeps its author's valid region, so only what depends on the physical shape has to change: see `offsets`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from ptokit import ir
from ptokit.errors import Fault, KernelError
from ptokit.isa.families.layouts import tile_layout_for
from ptokit.isa.targets import ALIGNMENT
from ptokit.isa.tiles import DN, FRACTAL_SIDE, ND, NZ, ZN, check_size, holds_scales, legal_shape
from ptokit.isa.traits import Column, Role, Trait
from ptokit.passes.ascend.layouts import are_plain, is_contiguous, transfer_operands
from ptokit.passes.ascend.terms import Outline
from ptokit.passes.rewriting import rewritten, with_expressions

_CUBE_OPERANDS = (ir.TileType.Mat, ir.TileType.Left, ir.TileType.Right)


class _Padded(ir.Tile):
    declared: ir.Tile


def as_declared(tile: ir.Tile) -> ir.Tile:
    """The tile with its author's shape and layout, and its present valid region."""
    if not isinstance(tile, _Padded):
        return tile
    outline = Outline(tile, tile.rows, tile.cols, tile.declared.shape)
    outline.layout, outline.inner_layout = tile.declared.layout, tile.declared.inner_layout
    return outline


def is_padded(tile: ir.Tile) -> bool:
    return isinstance(tile, _Padded)


class Storage(NamedTuple):
    """A tile's elements lie in `lines`, its rows or its columns, of `length` each and `pitch` apart."""

    lines: int
    length: int
    pitch: int

    @property
    def has_gaps(self) -> bool:
        return self.lines > 1 and self.length != self.pitch


def storage_of(tile: ir.Tile) -> Storage:
    inner, declared = int(tile.layout is ir.BLayout.RowMajor), as_declared(tile).shape
    return Storage(declared[1 - inner], declared[inner], tile.shape[inner])


def _is_column(tile: ir.Tile) -> bool:
    return are_plain(tile) and tile.shape[1] == 1


def _preference(call: ir.Call, name: str) -> float:
    """How much better an operand that is one column suits a call as ColMajor. A change of layout costs 1."""
    form, tile = call.form, call.arguments[name]
    operand = form.operand(name)
    if tile.dtype.itemsize == 8 or "pattern" in call.arguments or Trait.PADS in form.traits:
        return -float("inf")  # These are handled only by rows.
    if Trait.TRANSFER in form.traits:
        return 0.5 * (tile.shape[0] > 1) if is_contiguous(transfer_operands(call.arguments)[1], 0) else -1
    if operand.column is Column.NEEDED:
        return 1
    if operand.role is Role.ADDRESSED:
        return float(tile.shape[0] > 1)
    return -1 if operand.column is Column.NEVER and Trait.ANY_LAYOUT not in form.traits else 0


def _column_major(calls: list[ir.Call], tiles: list[ir.Tile]) -> set[ir.Tile]:
    """Which tiles of one column lie ColMajor. Those that meet element by element get one layout."""
    groups = {tile: frozenset((tile,)) for tile in tiles if _is_column(tile)}
    votes: dict[ir.Tile, float] = dict.fromkeys(groups, 0)
    for call in calls:
        operands = {
            name: tile for name, tile in call.form.declared(call.arguments).items() if isinstance(tile, ir.Tile)
        }
        columns = [name for name, tile in operands.items() if tile in groups]
        if len(columns) == len(operands) and call.form.traits & (Trait.TRANSPOSABLE | Trait.ANY_LAYOUT):
            group = frozenset().union(*(groups[tile] for tile in operands.values()))
            groups |= dict.fromkeys(group, group)
            columns = [name for name in columns if len(operands) == 1 and Trait.TRANSFER in call.form.traits]
        for name in columns:
            votes[operands[name]] += _preference(call, name)
    chosen: set[ir.Tile] = set()
    for group in set(groups.values()):
        total = sum(votes[tile] for tile in group)
        if total > 0 or (total == 0 and any(tile.shape[0] > 1 for tile in group)):
            chosen |= {tile for tile in group if tile.dtype.itemsize < 8}
    return chosen


def _layouts(block: ir.Block, tiles: list[ir.Tile]) -> dict[ir.Tile, tuple[ir.BLayout, ir.SLayout]]:
    calls = [step for step in ir.walk(block) if isinstance(step, ir.Call)]
    column_major = _column_major(calls, tiles)
    layouts = {tile: DN if tile in column_major else ND for tile in tiles if _is_column(tile)}
    for call in (call for call in calls if Trait.TRANSFER in call.form.traits):
        tile, view = transfer_operands(call.arguments)
        in_fractals = tile.loc is ir.TileType.Mat and (tile.layout, tile.inner_layout) in (NZ, ZN)
        # The cube loads a transposed matrix into the mirror image of its usual fractals.
        if in_fractals and is_contiguous(view, 0) != is_contiguous(view, 1):
            layouts[tile] = NZ if is_contiguous(view, 1) else ZN
    for call in calls:
        dst, src = call.arguments.get("dst"), call.arguments.get("src")
        if Trait.FROM_LAYOUT in call.form.traits and (wanted := tile_layout_for(call.arguments["layout"])):
            layouts[call.arguments["dst"]] = wanted
        elif isinstance(dst, ir.Tile) and isinstance(src, ir.Tile) and src.loc is ir.TileType.Mat and holds_scales(dst):
            layouts[src] = dst.layout, dst.inner_layout
    return layouts


def _square_fractals(tile: ir.Tile) -> tuple[int, int]:
    """A shape that is whole fractals either way round, so that tiles of one shape keep one on their way to the cube."""
    side = max(FRACTAL_SIDE, ALIGNMENT // tile.dtype.itemsize)
    rows, cols = (length + -length % side for length in tile.shape)
    return 1 if tile.shape[0] == 1 and tile.loc is not ir.TileType.Right else rows, cols


def with_padded_tiles(block: ir.Block, target: str) -> ir.Block:
    tiles = list(dict.fromkeys(step.tile for step in ir.walk(block) if isinstance(step, ir.Declare)))
    arranged = {tile: tile for tile in tiles}
    for tile, (layout, inner) in _layouts(block, tiles).items():
        arranged[tile] = dataclasses.replace(tile, layout=layout, inner_layout=inner)
    factors = {tile for tile in tiles if tile.loc in _CUBE_OPERANDS and tile.inner_layout is not ir.SLayout.NoneBox}
    factors = {tile for tile in factors if not holds_scales(arranged[tile])}
    squared = factors if any(legal_shape(arranged[tile]) != tile.shape for tile in factors) else set()
    padded: dict[ir.Tile, ir.Tile] = {}
    for tile, laid_out in arranged.items():
        shape = _square_fractals(laid_out) if tile in squared else legal_shape(laid_out)
        if (shape, laid_out.layout) != (tile.shape, tile.layout):
            fields: dict[str, Any] = {
                field.name: getattr(laid_out, field.name) for field in dataclasses.fields(ir.Tile)
            }
            padded[tile] = larger = _Padded(**{**fields, "shape": shape})
            larger.declared = tile
        try:
            check_size(padded.get(tile, tile), target)
        except Fault as fault:
            raise KernelError(f"once it is padded, {fault}", tile.location) from None

    extents = {tile.rows: larger.rows for tile, larger in padded.items()}
    extents |= {tile.cols: larger.cols for tile, larger in padded.items()}

    def rule(original: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        yield with_expressions(statement, lambda expr: ir.rewrite(expr, lambda same: same, extents), padded)
        if isinstance(original, ir.Declare) and (tile := original.tile) in padded:
            yield ir.SetValid(padded[tile], *map(ir.const, tile.shape), location=original.location)

    return rewritten(block, rule) if padded else block
