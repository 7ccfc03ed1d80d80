"""Write the statements that take the place of one instruction."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from ptokit import ir
from ptokit.dtypes import F32, I64, U8, U64, DType, bit_width, is_float
from ptokit.errors import Fault, Location
from ptokit.ir.naming import Placeholder
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.model import Form
from ptokit.isa.targets import aligned
from ptokit.isa.traits import Computes, Trait
from ptokit.passes.ascend.aliases import Alias, base_of, call_through_aliases, lens_of

Number: TypeAlias = ir.Expr | int
# A rule returns whether it has replaced the instruction. If not, it may still have changed the arguments.
Rule: TypeAlias = Callable[["Sequence", Form, dict[str, Any]], bool]
# For 64-bit tiles that were just made from them, the tiles that still hold their low and their high words.
KnownWords: TypeAlias = dict[ir.Tile, tuple[ir.Tile, ir.Tile]]
_COUNTING_SCRATCH = (1, 640)  # a2a3's TCI writes this far into its tmp.


def only_for(subject: str | Trait | Computes, having: str = "") -> Callable[[Rule], Rule]:
    """Keep a rule to one instruction, trait or operation, and to calls with any argument `having`."""
    assert not isinstance(subject, str) or subject in INSTRUCTIONS, subject

    def decorate(rule: Rule) -> Rule:
        def kept(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
            matches = (
                subject in form.traits
                if isinstance(subject, Trait)
                else form.name == subject or form.computes is subject
            )
            return matches and (not having or having in arguments) and rule(sequence, form, arguments)

        return kept

    return decorate


def replaces(subject: str | Trait, having: str = "") -> Callable[[Callable[..., bool | None]], Rule]:
    """Make a rule, kept as `only_for` keeps it, from a function of the sequence, the form and the arguments by name.

    The function returns False to leave the call alone.
    """

    def decorate(function: Callable[..., bool | None]) -> Rule:
        def rule(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
            return function(sequence, form, **form.declared(arguments)) is not False

        return only_for(subject, having)(rule)

    return decorate


class Sequence:
    """`sequence.TADD(dst, a, b)` adds an instruction, to which the rules apply in turn."""

    def __init__(self, target: str, location: Location | None, rules: Iterable[Rule], known_words: KnownWords) -> None:
        self.target, self._location, self._rules, self.known_words = target, location, rules, known_words
        self.block: ir.Block = []
        self.tiles: list[ir.Tile] = []
        self.hides_faults = False

    def check_as_written(self) -> None:
        """Have the simulator check the author's call too, since this sequence would miss or misquote a fault in it."""
        self.hides_faults = True

    def __getattr__(self, name: str) -> Callable[..., None]:
        return functools.partial(self.call, name)

    def call(self, name: str, /, *operands: Any, **options: Any) -> None:
        self.emit(*self.bound(name, *operands, **options))

    def bound(self, name: str, /, *operands: Any, **options: Any) -> tuple[Form, dict[str, Any]]:
        return bind(INSTRUCTIONS[name], operands, options, None)

    def emit(self, form: Form, arguments: Mapping[str, Any]) -> None:
        arguments = dict(arguments)
        if not any(rule(self, form, arguments) for rule in self._rules):
            self.native(form, arguments)

    def objection(self, form: Form, arguments: Mapping[str, Any]) -> Fault | None:
        """Why the chip does not take the call as it stands."""
        try:
            bind([form], (), form.declared(arguments), self.target)
        except Fault as fault:
            return fault
        return None

    def native(self, form: Form, arguments: Mapping[str, Any]) -> None:
        """Add the instruction itself."""
        if fault := self.objection(form, arguments):
            raise fault
        assert not form.extension, form
        self.add(call_through_aliases(form, arguments))

    def add(self, statement: ir.Statement) -> None:
        statement.location = self._location
        self.block.append(statement)
        forget_written(self.known_words, statement)

    def tile(self, name: str, dtype: DType, shape: tuple[int, int], *valid: Number) -> ir.Tile:
        """A RowMajor tile with room for `shape`, which is also its valid region unless one is given."""
        return self.declare(ir.Tile(dtype, (shape[0], aligned(shape[1], dtype)), name), *valid or shape)

    def declare(self, tile: ir.Tile, rows: Number, cols: Number) -> ir.Tile:
        tile.location = self._location
        self.tiles.append(tile)
        self.add(ir.Declare(tile))
        if (rows, cols) != tile.shape:
            self.set_valid(tile, rows, cols)
        return tile

    def like(self, name: str, tile: ir.Tile, dtype: DType | None = None, *valid: Number) -> ir.Tile:
        """A tile of the same layout and room, and by default the same type and valid region."""
        dtype, valid = dtype or tile.dtype, valid or (tile.rows, tile.cols)
        if tile.layout is ir.BLayout.RowMajor:
            return self.tile(name, dtype, tile.shape, *valid)
        shape = aligned(tile.shape[0], dtype), tile.shape[1]
        return self.declare(ir.Tile(dtype, shape, name, layout=tile.layout), *valid)

    def mask(self, name: str, tile: ir.Tile, dtype: DType = U8) -> ir.Tile:
        """A predicate with a bit for each element of the tile."""
        return self.tile(name, dtype, (tile.shape[0], -(-tile.shape[1] // bit_width(dtype))))

    def counted(self, name: str, dtype: DType, room: int, cols: Number, start: Number = 0) -> ir.Tile:
        """A row of consecutive integers, made on the vector pipe."""
        tile = self.tile(name, dtype, (1, room), 1, cols)
        self.TCI(tile, start, tmp=self.counting_scratch())
        return tile

    def counting_scratch(self) -> ir.Tile:
        return self.tile("tci_scratch", F32, _COUNTING_SCRATCH)

    def set_valid(self, tile: ir.Tile, rows: Number, cols: Number) -> None:
        whole = cols // tile.parts if isinstance(tile, Alias) else cols
        self.add(ir.SetValid(base_of(tile), *_oriented(tile, rows, whole)))

    @contextmanager
    def resized(self, tile: ir.Tile, rows: Number, cols: Number) -> Iterator[None]:
        """Give a tile another valid region for a while."""
        if (rows, cols) == (tile.rows, tile.cols):
            yield
            return
        base = base_of(tile)
        before = self.let(f"{tile.name}_rows", base.rows), self.let(f"{tile.name}_cols", base.cols)
        self.set_valid(tile, rows, cols)
        yield
        self.set_valid(base, *before)

    def let(self, name: str, value: ir.Expr) -> ir.Expr:
        variable = ir.variable(Placeholder(name), value.dtype)
        self.add(ir.Assign(variable, value))
        return variable

    def read(self, name: str, buffer: ir.Buffer, row: Number, col: Number) -> ir.Expr:
        """One element: an integer as 64 bits, and a float in its own type, so that a copy keeps its bits."""
        base = base_of(buffer)
        variable = ir.variable(Placeholder(name), base.dtype if is_float(base.dtype) or base.dtype == U64 else I64)
        self.add(ir.ReadElement(variable, base, *_oriented(buffer, row, col)))
        return variable if base.dtype == buffer.dtype else variable.convert(buffer.dtype).convert(I64)

    def write(self, buffer: ir.Buffer, row: Number, col: Number, value: Number) -> None:
        base = base_of(buffer)
        self.add(ir.WriteElement(base, *_oriented(buffer, row, col), ir.as_expr(value)))

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        outer, self.block, before = self.block, block, dict(self.known_words)
        yield
        self.block = outer
        for tile in [tile for tile, words in self.known_words.items() if before.get(tile) != words]:
            del self.known_words[tile]  # The block may not have run.

    @contextmanager
    def loop(self, name: str, stop: Number, step: Number = 1) -> Iterator[ir.Expr]:
        loop = ir.For([], ir.variable(name, I64), ir.ZERO, ir.as_expr(stop), ir.as_expr(step))
        self.add(loop)
        self.known_words.clear()
        with self.inside(loop.body):
            yield loop.variable

    @contextmanager
    def each_row(self, tile: ir.Tile) -> Iterator[ir.Expr]:
        if tile.shape[0] == 1:
            with self.when(tile.rows > 0):
                yield ir.ZERO
        else:
            with self.loop("row", tile.rows) as row:
                yield row

    @contextmanager
    def each_element(self, tile: ir.Tile) -> Iterator[tuple[ir.Expr, ir.Expr]]:
        with self.each_row(tile) as row, self.loop("col", tile.cols) as col:
            yield row, col

    @contextmanager
    def when(self, condition: ir.Expr) -> Iterator[ir.Block]:
        """Yields the other branch, for `inside`. A branch that cannot be taken is written and dropped."""
        branch = ir.If(condition, [], [])
        if not condition.is_const:
            self.add(branch)
        elif condition.value:
            branch.then = self.block
        else:
            branch.otherwise = self.block
        with self.inside(branch.then):
            yield branch.otherwise

    def row_of(self, tile: ir.Tile, row: ir.Expr) -> ir.Tile:
        """One row of a tile: the tile itself if it has no other, or else a copy."""
        if tile.shape[0] == 1:
            return tile
        line = self.tile(f"{tile.name}_row", tile.dtype, (1, tile.shape[1]), 1, tile.cols)
        self.TEXTRACT(line, tile, row, 0)
        return line

    def transpose_of(self, tile: ir.Tile) -> ir.Tile:
        turned = self.tile(f"{tile.name}_transposed", tile.dtype, tile.shape[::-1], tile.cols, tile.rows)
        self.TTRANS(turned, tile)
        return turned

    def insert_anywhere(self, dst: ir.Tile, src: ir.Tile, row: Number) -> None:
        """TINSERT at the start of a row, even outside dst's valid region."""
        with self.resized(dst, *dst.shape):
            self.TINSERT(dst, src, row, 0)


def forget_written(known_words: KnownWords, statement: ir.Statement) -> None:
    if known_words:
        for effect in ir.effects(statement):
            if effect.writes and isinstance(effect.buffer, ir.Tile):
                known_words.pop(effect.buffer, None)


def _oriented(buffer: ir.Buffer, row: Number, col: Number) -> tuple[ir.Expr, ir.Expr]:
    row, col = (col, row) if lens_of(buffer).flipped else (row, col)
    return ir.as_expr(row), ir.as_expr(col)
