"""Write a rewrite as arithmetic: each operator on a `Term` adds an instruction whose result is a fresh tile.

In an automatic kernel placement then runs such a chain in place, and whatever nobody reads is dropped.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ptokit import ir
from ptokit.dtypes import I32, U8, DType, unsigned
from ptokit.isa.catalogue import instruction_for
from ptokit.isa.enums import CmpMode
from ptokit.isa.targets import aligned
from ptokit.isa.traits import Computes, Spread
from ptokit.passes.ascend.aliases import transposed, viewed
from ptokit.passes.ascend.sequence import Number, Sequence

Value: TypeAlias = "Term | ir.Expr | int | float"


class Outline(ir.Tile):
    """A shape and a valid region for fresh tiles to copy. It has no storage, and never enters the IR."""

    def __init__(self, tile: ir.Tile, rows: Number, cols: Number, shape: tuple[int, int] | None = None) -> None:
        super().__init__(tile.dtype, shape or tile.shape, tile.name, tile.loc, pad=tile.pad)
        self._region = ir.as_expr(rows), ir.as_expr(cols)

    @property
    def rows(self) -> ir.Expr:
        return self._region[0]

    @property
    def cols(self) -> ir.Expr:
        return self._region[1]


def _operator(computes: Computes) -> Callable[[Term, Value], Term]:
    with_tile, with_scalar = instruction_for(computes), instruction_for(computes, Spread.SCALAR)

    def apply(left: Term, right: Value) -> Term:
        return left.apply(with_tile, right.tile) if isinstance(right, Term) else left.apply(with_scalar, right)

    return apply


def division_steps(size: ir.Expr) -> ir.Expr:
    """One for each place to which a positive divisor can be shifted within 32 bits."""
    return ir.apply("clz", size) - 31


class Term:
    """The elements of `tile` within the valid region of `over`, which by default is its own."""

    def __init__(self, sequence: Sequence, tile: ir.Tile, over: ir.Tile | None = None, name: str = "") -> None:
        self.sequence, self.tile, self.over, self.name = sequence, tile, over or tile, name or tile.name
        self.dtype = tile.dtype

    def _fresh(self, dtype: DType | None = None) -> ir.Tile:
        return self.sequence.like(self.name, self.over, dtype or self.dtype)

    def apply(self, instruction: str, *operands: Any, dtype: DType | None = None) -> Term:
        result = self._fresh(dtype)
        self.sequence.call(instruction, result, self.tile, *operands)
        return Term(self.sequence, result)

    __add__, __sub__, __mul__ = _operator(Computes.SUM), _operator(Computes.DIFFERENCE), _operator(Computes.PRODUCT)
    __and__, __or__, __xor__ = _operator(Computes.AND), _operator(Computes.OR), _operator(Computes.XOR)
    __lshift__, __rshift__ = _operator(Computes.SHIFT_LEFT), _operator(Computes.SHIFT_RIGHT)
    minimum, maximum = _operator(Computes.LEAST), _operator(Computes.GREATEST)

    def __invert__(self) -> Term:
        return self.apply("TNOT")

    def astype(self, dtype: DType, *modes: Any) -> Term:
        return self if dtype == self.dtype and not modes else self.apply("TCVT", *modes, dtype=dtype)

    def view(self, dtype: DType) -> Term:
        assert dtype.itemsize == self.dtype.itemsize
        return Term(self.sequence, viewed(self.tile, dtype), self.over, self.name)

    def shifted_down(self, count: Value) -> Term:
        """A right shift that fills with zeros."""
        bits = unsigned(self.dtype)
        return (self.view(bits) >> (count.view(bits) if isinstance(count, Term) else count)).view(self.dtype)

    def named(self, name: str) -> Term:
        """The results that are made from it take this name."""
        return Term(self.sequence, self.tile, self.over, name)

    def wrapped(self, size: ir.Expr) -> Term:
        """The remainders of 32-bit words without a sign, by long division. a2a3's TREMS is a scalar loop."""
        sequence, sign = self.sequence, -(1 << 31)
        rest = self.named("remainders").view(I32) + sign  # So that TMIN orders them as if they had no sign.
        with sequence.loop("step", division_steps(size)) as step:
            multiple = size << division_steps(size) - 1 - step
            sequence.TMIN(rest.tile, rest.tile, (rest.named("lessened") - multiple.convert(I32)).tile)
        return (rest + sign).view(self.dtype)

    def filled(self, value: ir.Expr | int | float, dtype: DType | None = None) -> Term:
        result = self._fresh(dtype)
        self.sequence.TEXPANDS(result, value)
        return Term(self.sequence, result)

    def compare(self, mode: CmpMode, other: Value, words: DType = U8) -> Term:
        """A predicate whose valid region holds just these bits, so that `&` and `|` can combine two."""
        sequence, over, bits = self.sequence, self.over, 8 * words.itemsize
        shape = over.shape[0], -(-over.shape[1] // bits)
        mask = sequence.tile(f"{self.name}_mask", words, shape, over.rows, (over.cols + (bits - 1)) // bits)
        with sequence.resized(self.tile, over.rows, over.cols):
            if isinstance(other, Term):
                sequence.TCMP(mask, self.tile, other.tile, mode)
            else:
                sequence.TCMPS(mask, self.tile, other, mode)
        return Term(sequence, mask)

    def where(self, mask: Term, otherwise: Value) -> Term:
        """These elements where the mask is set."""
        result = self._fresh()
        if isinstance(otherwise, Term):
            self.sequence.TSEL(result, mask.tile, self.tile, otherwise.tile)
        else:
            self.sequence.TSELS(result, mask.tile, self.tile, otherwise)
        return Term(self.sequence, result)

    def gather(self, src: ir.Tile, name: str = "") -> Term:
        """The elements of src at these offsets into its storage."""
        result = self.sequence.like(name or src.name, self.over, src.dtype)
        with self.sequence.resized(self.tile, self.over.rows, self.over.cols):
            self.sequence.TGATHER(result, src, self.tile)
        return Term(self.sequence, result)

    def into(self, dst: ir.Tile) -> None:
        """Copy it to a tile with this valid region."""
        self.sequence.TEXTRACT(dst, viewed(self.tile, dst.dtype), 0, 0)


def grid(sequence: Sequence, over: ir.Tile, row_step: Number, col_step: Number = 1, start: Number = 0) -> Term:
    """start + r * row_step + c * col_step, as int32, for each (r, c) in the valid region of a tile."""
    (height, width), is_flat = over.shape, over.shape[0] == 1
    columns = Term(sequence, sequence.counted("offsets", I32, width, over.cols, start if col_step == 1 else 0))
    if col_step != 1:
        columns = columns * col_step if start == 0 else columns * col_step + start
    if is_flat:
        sequence.set_valid(columns.tile, over.rows, over.cols)
        return columns
    offsets = sequence.tile("offsets", I32, over.shape, over.rows, over.cols)
    sequence.TCOLEXPAND(offsets, columns.tile)
    if row_step == 0:
        return Term(sequence, offsets)
    rows, starts = (
        sequence.declare(ir.Tile(I32, (aligned(height, I32), 1), name, layout=ir.BLayout.ColMajor), over.rows, 1)
        for name in ("row_numbers", "row_starts")
    )
    sequence.TCI(transposed(rows), 0, tmp=sequence.counting_scratch())
    sequence.TMULS(starts, rows, row_step)
    return Term(sequence, offsets).apply("TROWEXPANDADD", starts)
