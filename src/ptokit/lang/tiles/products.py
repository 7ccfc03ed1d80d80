"""`a @ b`, and the buffers that its operands and its result pass through.

A factor that was only loaded goes from its tensor straight to the cube's side, and a sum of products that is only
stored stays in the cube's accumulator, so a plain matrix product never touches the vector unit.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any

from ptokit import ir
from ptokit.dtypes import BF16, F16, F32, DType
from ptokit.errors import Fault
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.families.matrix import sum_type
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, operands, uses
from ptokit.lang.tiles.kinds import Product, Region, describe, region_of

_VEC, _MAT, _ACC = ir.TileType.Vec, ir.TileType.Mat, ir.TileType.Acc


def product(builder: Builder, left: Any, right: Any) -> ir.Tile:
    a, b = (operands.tile_operand(builder, "`@`", side, "TMATMUL") for side in (left, right))
    operands.require_one_type("`@`", a, b)
    message = (
        f"`@` has valid regions of {{}} × {{}} and {{}} × {{}}, in {describe(a)} and {describe(b)}; "
        "the first needs a column for each row of the second, so transpose one with .T, or make them agree"
    )
    builder.check(a.cols.eq(b.rows), message, a.rows, a.cols, b.rows, b.cols)
    for tile, own in ((a, ir.TileType.Left), (b, ir.TileType.Right)):
        if tile.loc not in (_VEC, _MAT, own):
            raise Fault(f"`@` cannot bring {tile.name} from {tile.loc.name} to {own.name}; TMOV it to Mat first")
    dst = emitting.temporary(builder, "product", sum_type(a.dtype), Region((a.shape[0], b.shape[1]), a.rows, b.cols))
    builder.emit(Product(dst, a, b))
    return dst


def _is(statement: ir.Statement, instruction: str) -> bool:
    """Whether the statement is the instruction's plain form."""
    if not isinstance(statement, ir.Call) or statement.form is not INSTRUCTIONS[instruction][0]:
        return False
    return instruction == "TSTORE" or all(statement.arguments[o.name] == o.default for o in statement.form.options)


def _zeroes(statement: Any) -> bool:
    if not _is(statement, "TEXPANDS"):
        return False
    return statement.arguments["scalar"].is_const and not statement.arguments["scalar"].payload


def _starts(statement: ir.Statement, total: ir.Tile) -> bool:
    """Whether a user of the sum gives it its first value."""
    return _zeroes(statement) or (isinstance(statement, Product) and total not in (statement.left, statement.right))


class _Staging:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.order = list(ir.walk(builder.block))
        self.users: dict[ir.Tile, list[Any]] = defaultdict(list)
        self.regions: dict[ir.Tile, int] = defaultdict(int)  # How many statements set each tile's region.
        for statement in self.order:
            if isinstance(statement, ir.SetValid):
                self.regions[statement.tile] += 1
            elif not isinstance(statement, ir.Declare):
                for tile in dict.fromkeys(uses.operands_of(statement)):
                    self.users[tile].append(statement)
        self.products = [statement for statement in self.order if isinstance(statement, Product)]
        # The Mat tile that each TLOAD also fills, as it is and transposed.
        self.staged: dict[ir.Statement, dict[bool, ir.Tile]] = defaultdict(dict)
        self.sent_ahead: dict[ir.Statement, ir.Tile] = {}  # The factor that goes to Mat straight after each call.
        self.sources: dict[ir.Tile, ir.Tile] = {}  # What a factor is taken from instead.
        self.factors: dict[ir.Tile, tuple[ir.Tile, ir.Tile]] = {}  # Of each product that is added in the cube.
        self.gone: set[ir.Tile] = set()  # Tiles of which only the extents are still needed.
        self.sums: dict[ir.Tile, DType] = {}  # Tiles that stay in the accumulator, and the type of their factors.
        self.late_zeros: dict[ir.Statement, ir.Statement] = {}  # The zeroing of a sum that moves behind each SetValid.
        self.extents: dict[ir.Expr, ir.Expr] = {}
        for step in self.products:
            self._keep_in_cube(step)
            for factor in (step.left, step.right):
                self._load_directly(factor)
                self._send_ahead(factor, step)

    def _maker(self, tile: ir.Tile, instruction: str | None = None) -> ir.Call | None:
        """The instruction that made the tile, if it is of any kind given and the tile never changes afterwards."""
        writers = [
            user for user in self.users[tile] if any(e.writes and e.buffer is tile for e in uses.effects_of(user))
        ]
        settled = tile in self.builder.temporaries and self.regions[tile] == len(writers) == 1
        if not settled or not isinstance(writers[0], ir.Call):
            return None
        return writers[0] if instruction is None or _is(writers[0], instruction) else None

    def _send_ahead(self, factor: ir.Tile, step: Product) -> None:
        """On a chip, a factor that is made before a loop crosses to the cube once, and not in each round."""
        if not self.builder.target or factor.loc is not _VEC or factor in self.sources:
            return
        loops = [set(ir.walk(loop.body)) for loop in self.order if isinstance(loop, ir.For | ir.Loop)]
        maker = self._maker(factor)
        if maker and maker not in self.sent_ahead and any(step in inside and maker not in inside for inside in loops):
            self.sources[factor] = emitting.undeclared(self.builder, factor.name, factor.dtype, factor.shape, loc=_MAT)
            self.sent_ahead[maker] = factor

    def _load_directly(self, factor: ir.Tile) -> None:
        turn = self._maker(factor, "TTRANS")
        loaded = turn.arguments["src"] if turn else factor
        if factor in self.sources or (load := self._maker(loaded, "TLOAD")) is None:
            return
        staged = self.sources[factor] = self.staged[load].setdefault(
            bool(turn), emitting.undeclared(self.builder, factor.name, factor.dtype, factor.shape, loc=_MAT)
        )
        staged.location = load.location
        for tile in (factor, loaded):
            if all(isinstance(user, Product) or self._fills_gone(user) for user in self.users[tile][1:]):
                self.gone.add(tile)

    def _fills_gone(self, statement: ir.Statement) -> bool:
        return any(effect.writes and effect.buffer in self.gone for effect in uses.effects_of(statement))

    def _term(self, statement: ir.Statement, total: ir.Tile) -> ir.Tile | None:
        """The product that this statement adds to `total` in place, if that is all that the product is for."""
        if not isinstance(statement, ir.Call) or not _is(statement, "TADD") or statement.arguments["dst"] is not total:
            return None
        others = [tile for tile in (statement.arguments["src0"], statement.arguments["src1"]) if tile is not total]
        if len(others) != 1 or self.regions[others[0]] != 1 or len(users := self.users[others[0]]) != 2:
            return None
        return others[0] if isinstance(users[0], Product) and users[0].dst is others[0] else None

    def _rounded_for_store(self, statement: ir.Statement) -> ir.Tile | None:
        """The narrow tile that this statement makes, if the next instruction stores it and no other reads it."""
        if not isinstance(statement, ir.Call) or not _is(statement, "TCVT"):
            return None
        narrow: ir.Tile = statement.arguments["dst"]
        later = self.order[self.order.index(statement) + 1 :]
        following = next((step for step in later if not isinstance(step, ir.Assign | ir.Check)), statement)
        fits = statement.arguments["src"].dtype == F32 and narrow.dtype in (F16, BF16)
        return narrow if fits and self.users[narrow] == [statement, following] and _is(following, "TSTORE") else None

    def _keeps_its_region(self, total: ir.Tile) -> bool:
        """The accumulator is laid out by its valid region, so that may change only where a sum starts."""
        regions = [
            step
            for step, after in itertools.pairwise(self.order)
            if isinstance(step, ir.SetValid) and step.tile is total and not self._term(after, total)
        ]
        late_zeros: dict[ir.Statement, ir.Statement] = {}
        for block in (self.builder.block, *(nested for step in self.order for nested in step.blocks())):
            steps = [step for step in block if step in regions or step in self.users[total] or step.blocks()]
            for before, step, after in zip([None, *steps], steps, [*steps[1:], None], strict=False):
                if step not in regions or (after and _starts(after, total)):
                    continue
                if step is not regions[-1] or not before or not _zeroes(before):
                    return False
                late_zeros[step] = before
        self.late_zeros |= late_zeros
        return True

    def _keep_in_cube(self, step: Product) -> None:
        after = self.users[step.dst][-1]
        total = after.arguments["dst"] if _is(after, "TADD") else step.dst
        total = total if self._term(after, total) is step.dst else step.dst
        if total.loc is not _VEC:
            return
        for user in self.users[total]:
            is_stored = _is(user, "TSTORE") or self._rounded_for_store(user)
            if not (_starts(user, total) or is_stored or self._term(user, total)):
                return
        if not self._keeps_its_region(total):
            return
        self.sums[total] = step.left.dtype
        for narrow in filter(None, map(self._rounded_for_store, self.users[total])):
            self.gone.add(narrow)
            self.sources[narrow] = total
        if total is not step.dst:
            self.gone.add(step.dst)

    def run(self) -> None:
        for tile in self.sums:
            like = emitting.undeclared(self.builder, tile.name, tile.dtype, tile.shape, loc=_ACC)
            tile.loc, tile.layout, tile.inner_layout = like.loc, like.layout, like.inner_layout
        uses.rewrite(self.builder, self._emit)

    def _emit(self, statement: ir.Statement) -> None:
        builder = self.builder
        for turned, tile in self.staged.get(statement, {}).items():
            assert isinstance(statement, ir.Call)
            view = statement.arguments["src"].transposed() if turned else statement.arguments["src"]
            builder.emit(ir.Declare(tile))
            builder.emit(ir.SetValid(tile, view.rows, view.cols))
            emitting.call(builder, "TLOAD", tile, view)
        if isinstance(statement, Product):
            self._multiply(statement)
        elif isinstance(statement, ir.Call):
            self._emit_call(statement)
            if factor := self.sent_ahead.get(statement):
                builder.emit(ir.Declare(self.sources[factor]))
                builder.emit(ir.SetValid(self.sources[factor], factor.rows, factor.cols))
                emitting.call(builder, "TMOV", self.sources[factor], factor)
        elif not isinstance(statement, ir.Declare | ir.SetValid) or statement.tile not in self.gone:
            builder.block.append(uses.with_extents(statement, self.extents))
            if isinstance(statement, ir.SetValid) and statement in self.late_zeros:
                self._zero(statement.tile)
        elif isinstance(statement, ir.SetValid):
            tile = statement.tile
            for extent, value, side in ((tile.rows, statement.rows, "rows"), (tile.cols, statement.cols, "cols")):
                self.extents[extent] = builder.name(f"{tile.name}_{side}", ir.substitute(value, self.extents))

    def _emit_call(self, call: ir.Call) -> None:
        dst = call.arguments.get("dst")
        terms = [tile for tile in uses.operands_of(call) if tile in self.factors]
        if terms:
            emitting.call(self.builder, "TMATMUL_ACC", dst, dst, *self.factors[terms[0]])
        elif isinstance(dst, ir.Tile) and dst in self.sums:
            if call not in self.late_zeros.values():
                self._zero(dst)
        elif not isinstance(dst, ir.Tile) or dst not in self.gone:
            narrowed = {tile: self.sources[tile] for tile in uses.operands_of(call) if tile in self.gone}
            self.builder.block.append(uses.with_tiles(uses.with_extents(call, self.extents), narrowed))

    def _moved(self, tile: ir.Tile, loc: ir.TileType) -> ir.Tile:
        if tile.loc is loc:
            return tile
        tile = self._moved(tile, _MAT) if tile.loc is _VEC and loc is not _MAT else tile
        moved = emitting.temporary(
            self.builder, f"{tile.name}_{loc.name.lower()}", tile.dtype, region_of(tile), loc=loc
        )
        emitting.call(self.builder, "TMOV", moved, tile)
        return moved

    def _operands(self, left: ir.Tile, right: ir.Tile) -> tuple[ir.Tile, ir.Tile]:
        return self._moved(left, ir.TileType.Left), self._moved(right, ir.TileType.Right)

    def _multiply(self, step: Product) -> None:
        factors = self._operands(*(self.sources.get(tile, tile) for tile in (step.left, step.right)))
        if step.dst in self.gone:
            self.factors[step.dst] = factors
        elif step.dst.loc is _ACC:
            emitting.call(self.builder, "TMATMUL", step.dst, *factors)
        else:
            total = emitting.temporary(self.builder, "total", step.dst.dtype, region_of(step.dst), loc=_ACC)
            emitting.call(self.builder, "TMATMUL", total, *factors)
            emitting.call(self.builder, "TMOV", step.dst, total)

    def _zero(self, total: ir.Tile) -> None:
        """No instruction fills the accumulator, so it is given the product of a column and a row of zeros."""
        zeros = []
        for axis in (1, 0):
            region = region_of(total).reduced(axis)
            zeros.append(emitting.temporary(self.builder, "zeros", self.sums[total], region, loc=_MAT))
            emitting.call(self.builder, "TEXPANDS", zeros[-1], 0)
        emitting.call(self.builder, "TMATMUL", total, *self._operands(*zeros))


def stage_products(builder: Builder) -> None:
    _Staging(builder).run()
