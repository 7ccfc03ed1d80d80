"""Give the addresses of a manual kernel their meaning in native code.

Tiles that may share bytes become windows on one block of memory, which the other passes and the back ends then
treat as they treat a tensor. A primitive that needs a real tile gets a copy, and what it writes is copied back.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import I64, U8, bit_width
from ptokit.isa.targets import ALIGNMENT
from ptokit.passes.native.lower import expansion
from ptokit.passes.native.overlaps import Reach, find_overlaps
from ptokit.passes.rewriting import rewritten, with_expressions


@ir.verified(ir.Stage.PARTLY_LOWERED)
def honour_addresses(program: ir.Program, open_bytes: int, shared: frozenset[ir.Tile] = frozenset()) -> ir.Program:
    """`open_bytes` is the room for a tile whose address is not known to take one of a few values.

    The tiles in `shared` are written for another core to read at their addresses.
    """
    if not program.manual:
        return program
    aliased, lasting = find_overlaps(program.body, open_bytes, shared)
    homes = _homes(aliased)

    def rule(original: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        for new in _replacement(statement, homes, lasting):
            yield new if new.location else dataclasses.replace(new, location=original.location)

    start: ir.Block = [ir.Declare(tile) for tile in lasting]
    start += [ir.Assign(home.window.start, ir.ZERO) for home in homes.values() if not home.window.start.is_const]
    return dataclasses.replace(program, body=start + rewritten(program.body, rule))


class _Home:
    """Where an aliased tile lies: in `block`, which stands for the bytes `span` of an on-chip buffer."""

    def __init__(self, tile: ir.Tile, reach: Reach, span: Reach, block: ir.Tile, memory: int) -> None:
        self.tile, self.reach, self.span = tile, reach, span
        rows, cols = tile.shape
        self.by_rows = tile.layout is ir.BLayout.RowMajor or 1 in tile.shape
        start = ir.const((reach.start - span.start) // tile.dtype.itemsize)
        if reach.stop - reach.start > tile.nbytes:
            start = ir.variable(f"{tile.name}_start", I64)
        strides = (cols, 1) if self.by_rows else (1, rows)
        self.window = ir.Window(ir.Overlay(tile.name, tile.dtype, 1, memory, block), start, *map(ir.const, strides))

    def placed_at(self, address: ir.Expr) -> Iterator[ir.Statement]:
        highest = self.reach.stop - self.tile.nbytes
        alignment = self.tile.dtype.itemsize if ir.may_start_anywhere(self.tile) else ALIGNMENT
        holds = (address & (alignment - 1)).eq(0) & (address >= self.reach.start) & (address <= highest)
        wanted = f"a multiple of {ALIGNMENT} from 0 to {highest // ALIGNMENT * ALIGNMENT}"
        yield ir.Check(ir.Condition(holds, f"a tile cannot lie at address {{}} here; give it {wanted}", (address,)))
        if not self.window.start.is_const:
            yield ir.Assign(self.window.start, (address - self.span.start) // self.tile.dtype.itemsize)

    def copied_in(self) -> ir.Map:
        return ir.Map(ir.const(self.tile.shape[0]), ir.const(self.tile.shape[1]), self.tile, ir.load(self.window))

    def copied_out(self, step: ir.Statement) -> ir.Primitive:
        """Exactly the elements that a step defines, since the bytes around them may be another tile's."""
        assert isinstance(step, ir.Primitive)
        tile, rows, cols = self.tile, step.rows, step.cols
        match step:
            case ir.Map():
                value = ir.load(tile, ir.ROW + step.row, ir.COL + step.col)
                return ir.Map(rows, cols, self.window, value, step.row, step.col, keep=True)
            case ir.Compress() if tile is step.dst:
                kept = ir.load(step.count, ir.ROW, 0).convert(I64) > ir.COL
                return ir.Scatter(rows, cols, self.window, ir.ROW, ir.COL, ir.load(tile), kept)
            case ir.Compress() | ir.Reduce(axis=1):
                cols = ir.ONE
            case ir.Reduce():
                rows = ir.ONE
            case ir.PackBits():
                cols = (cols + (bit_width(tile.dtype) - 1)) // bit_width(tile.dtype)
            case ir.Histogram():
                cols = ir.const(ir.Histogram.BINS)
            case ir.Scatter() if tile is step.dst:
                rows, cols = map(ir.const, tile.shape)
        return ir.Map(rows, cols, self.window, ir.load(tile), keep=True)


def _homes(aliased: dict[ir.Tile, Reach]) -> dict[ir.Tile, _Home]:
    """Tiles whose reaches form one unbroken span share a block."""
    spans: list[Reach] = []
    for reach in sorted(aliased.values(), key=lambda reach: (reach.buffer, reach.start)):
        if spans and spans[-1].meets(reach):
            spans[-1] = spans[-1]._replace(stop=max(spans[-1].stop, reach.stop))
        else:
            spans.append(reach._replace(start=reach.start - reach.start % ALIGNMENT))
    homes = {}
    for number, span in enumerate(spans, 1):
        block = ir.Tile(U8, (1, span.stop - span.start), f"{span.buffer}_buffer")
        for tile, reach in aliased.items():
            if tile not in homes and span.meets(reach):
                homes[tile] = _Home(tile, reach, span, block, -number)
    return homes


def _replacement(statement: ir.Statement, homes: dict[ir.Tile, _Home], lasting: list[ir.Tile]) -> ir.Block:
    if isinstance(statement, ir.Declare) and statement.tile in lasting:
        return [ir.SetValid(statement.tile, *map(ir.const, statement.tile.shape))]
    if isinstance(statement, ir.Place) and statement.tile in homes:
        return list(homes[statement.tile].placed_at(statement.address))
    used = {tile: homes[tile] for tile, _, _ in ir.effects(statement) if isinstance(tile, ir.Tile) and tile in homes}
    return _at_home(list(expansion(statement)), used) if used else [statement]


def _at_home(parts: ir.Block, homes: dict[ir.Tile, _Home]) -> ir.Block:
    """The expansion of one instruction, with its aliased operands at their addresses."""
    steps = list(ir.walk(parts))
    effects = [effect for step in steps for effect in ir.effects(step)]
    read = {effect.buffer for effect in effects if effect.reads}
    written = [home for tile, home in homes.items() if any(e.writes and e.buffer is tile for e in effects)]
    copied = {
        tile: home
        for tile, home in homes.items()
        if not home.by_rows
        or any(_needs_a_tile(step, tile) for step in steps)
        # An expansion takes two tiles to lie apart, so a source that a result may overwrite is read from a copy.
        or (tile in read and any(other is not home and other.reach.meets(home.reach) for other in written))
    }
    windows = {tile: home.window for tile, home in homes.items() if tile not in copied}

    def in_place(expr: ir.Expr) -> ir.Expr:
        return ir.load(windows[expr.payload], *expr.args) if expr.op == "load" and expr.payload in windows else expr

    def rule(original: ir.Statement, part: ir.Statement) -> Iterator[ir.Statement]:
        step = with_expressions(part, lambda expr: ir.rewrite(expr, in_place))
        if isinstance(step, ir.Map | ir.Scatter) and isinstance(step.dst, ir.Tile):
            step.dst = windows.get(step.dst, step.dst)
        yield step
        for tile, _, writes in ir.effects(step):
            if writes and isinstance(tile, ir.Tile) and tile in copied:
                yield copied[tile].copied_out(step)

    return [*(home.copied_in() for tile, home in copied.items() if tile in read), *rewritten(parts, rule)]


def _needs_a_tile(step: ir.Statement, tile: ir.Tile) -> bool:
    """Only a load outside a Matmul, and the destination of a Map or a Scatter, can be a window."""
    if isinstance(step, ir.Matmul):
        return any(effect.buffer is tile for effect in ir.effects(step))
    if any(load.op == "bit" and load.payload is tile for expr in ir.expressions(step) for load in expr.loads):
        return True
    if isinstance(step, ir.Map | ir.Scatter):
        return isinstance(step, ir.Scatter) and step.previous is tile
    return any(effect.buffer is tile for effect in ir.operands_of(step))
