"""TCOMPRESS and the compare form of TGATHER, on the little of that form which the chips get right."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ptokit import ir
from ptokit.dtypes import F32, I32, I64, U32, is_float
from ptokit.isa.enums import CmpMode
from ptokit.isa.model import Form
from ptokit.passes.ascend.aliases import base_of, unchecked, viewed
from ptokit.passes.ascend.forms import MATCHES
from ptokit.passes.ascend.sequence import Rule, Sequence, replaces
from ptokit.passes.ascend.terms import Term

# a2a3's instruction visits every element on the scalar unit. While at most one in so many matches, it is quicker to
# compare on the vector pipe and visit only the predicate's set bits, in a tile long enough to repay the start.
_SPARSE, _LONG = 32, 512
_WORD = 32
_Lister: TypeAlias = Callable[[Sequence, ir.Tile, ir.Tile, ir.Tile, ir.Expr, CmpMode], ir.Expr]


def _by_instruction(
    sequence: Sequence, dst: ir.Tile, src: ir.Tile, k: ir.Tile, offset: ir.Expr, mode: CmpMode
) -> ir.Expr:
    """List the positions in one row of 32-bit integers, and return their number."""
    found, a5 = sequence.tile("found", dst.dtype, (1, 1)), sequence.target == "a5"
    words = U32 if a5 else I32
    start = offset.convert(dst.dtype) if offset.is_const else offset
    operands = {"dst": dst, "src": viewed(src, words), "k": viewed(k, words), "counts": found, "offset": start}
    sequence.native(MATCHES[sequence.target], operands | {"mode": mode})
    if a5:  # It leaves its write cursor, in bytes.
        return sequence.let("count", sequence.read("cursor", found, 0, 0) >> 2)
    return sequence.read("count", found, 0, 0)


def _predicate(sequence: Sequence, src: ir.Tile, k: ir.Tile) -> tuple[ir.Tile, ir.Expr]:
    """The words of a predicate of a row's elements that equal k, and how many do."""
    row = Term(sequence, viewed(src, I32), name="matching")
    mask = row.compare(CmpMode.EQ, sequence.read("k", viewed(k, I32), 0, 0), U32)
    total = sequence.tile("total", I32, (1, 1))
    ones = row.filled(1).tile
    sequence.TSELS(ones, mask.tile, ones, 0)
    sequence.TROWSUM(total, ones)
    return mask.tile, sequence.read("count", total, 0, 0)


@contextmanager
def _each_set_bit(sequence: Sequence, word: ir.Expr) -> Iterator[ir.Expr]:
    bits = sequence.let("bits", word)
    with sequence.loop("turn", _WORD):
        with sequence.when(bits.eq(0)):
            sequence.add(ir.Break())
        lowest = sequence.let("lowest", bits & -bits)
        sequence.add(ir.Assign(bits, bits ^ lowest))
        yield 63 - ir.apply("clz", lowest)


def _set_bits(sequence: Sequence, dst: ir.Tile, mask: ir.Tile, count: ir.Expr, offset: ir.Expr) -> None:
    """List the first `count`, since any others are past the row's end. A second predicate skips the empty words."""
    empty = Term(sequence, unchecked(viewed(mask, I32))).compare(CmpMode.EQ, 0, U32).tile
    slot = sequence.let("slot", ir.ZERO)
    with sequence.loop("group", empty.cols) as group:
        occupied = sequence.read("empty", empty, 0, group) ^ (1 << _WORD) - 1
        with _each_set_bit(sequence, occupied) as member, sequence.when(slot < count):
            word = sequence.let("word", group * _WORD + member)
            with _each_set_bit(sequence, sequence.read("flags", mask, 0, word)) as bit, sequence.when(slot < count):
                sequence.write(dst, 0, slot, offset.convert(I64) + word * _WORD + bit)
                sequence.add(ir.Assign(slot, slot + 1))


def _by_predicate(
    sequence: Sequence, dst: ir.Tile, src: ir.Tile, k: ir.Tile, offset: ir.Expr, mode: CmpMode
) -> ir.Expr:
    """The same as `_by_instruction`, and quicker for few matches, but it takes another tile."""
    if src.shape[1] < _LONG:
        return _by_instruction(sequence, dst, src, k, offset, mode)
    count = sequence.let("count", ir.const(-1))
    with sequence.when(src.cols >= _LONG):
        mask, total = _predicate(sequence, src, k)
        with sequence.when((total * _SPARSE <= src.cols) & (total <= dst.cols)):
            _set_bits(sequence, dst, mask, total, offset)
            sequence.add(ir.Assign(count, total))
    with sequence.when(count < 0):
        sequence.add(ir.Assign(count, _by_instruction(sequence, dst, src, k, offset, mode)))
    return count


def _flags(sequence: Sequence, src: ir.Tile, mask: ir.Tile) -> tuple[ir.Tile, ir.Tile]:
    """1 where the predicate is set and 0 elsewhere, and a tile that holds a 1."""
    flags = Term(sequence, src, name="flags").filled(1, I32).where(Term(sequence, mask), 0)
    one = sequence.tile("one", I32, (1, 1))
    sequence.TEXPANDS(one, 1)
    return flags.tile, one


def _compress(
    matches: _Lister, sequence: Sequence, form: Form, dst: ir.Tile, count: ir.Tile, src: ir.Tile, mask: ir.Tile
) -> None:
    flags, one = _flags(sequence, src, mask)
    in_place, single = base_of(dst) is base_of(src), src.shape[0] == 1
    if in_place:
        src = sequence.like("source", src)
        sequence.TMOV(src, dst)
    with sequence.each_row(flags) as row:
        positions = sequence.tile("positions", I32, (1, src.shape[1]))
        found = matches(sequence, positions, sequence.row_of(flags, row), one, row * src.shape[1], CmpMode.EQ)
        sequence.write(count, row, 0, found)
        with sequence.when(found > 0):
            sequence.set_valid(positions, 1, found)
            if single:
                with sequence.resized(dst, 1, found):
                    sequence.TGATHER(dst, src, positions)
            else:
                packed = sequence.tile("packed", src.dtype, (1, src.shape[1]), 1, found)
                sequence.TGATHER(packed, src, positions)
                sequence.insert_anywhere(dst, packed, row)


def _compare_exactly(sequence: Sequence, mask: ir.Tile, src: ir.Tile, k: ir.Expr, mode: CmpMode) -> None:
    """Compare a row with an integer that its type may not hold, by way of the nearest value that it does."""
    if is_float(src.dtype):
        if src.dtype != F32:
            narrow, src = src, sequence.like("widened", src, F32)
            sequence.TCVT(src, narrow)
        nearest = sequence.let("nearest", k.convert(F32))
    else:
        limits = np.iinfo(src.dtype)
        nearest = sequence.let("nearest", ir.minimum(ir.maximum(k, int(limits.min)), int(limits.max)))
    with sequence.when(nearest.convert(I64) <= k if mode is CmpMode.GT else nearest.convert(I64).eq(k)) as otherwise:
        sequence.TCMPS(mask, src, nearest, mode)
    with sequence.inside(otherwise):
        if mode is CmpMode.GT:
            sequence.TCMPS(mask, src, nearest, CmpMode.GE)
        else:
            sequence.TEXPANDS(mask, 0)


def _compare(
    matches: _Lister, sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, k: ir.Tile, **others: Any
) -> None:
    counts, offset, mode = others["counts"], others["offset"], others["mode"]
    unsigned_order = src.dtype == U32 and sequence.target == "a5"
    direct = src.dtype == k.dtype and k.dtype.itemsize == 4 and (mode is CmpMode.EQ or unsigned_order)
    with sequence.each_row(src) as row:
        line, key = sequence.row_of(src, row), k
        if not direct:
            mask = sequence.mask("matching", line)
            _compare_exactly(sequence, mask, line, sequence.read("k", k, row, 0), mode)
            line, key = _flags(sequence, line, mask)
        elif src.shape[0] > 1:
            key = sequence.tile("key", k.dtype, (1, 1))
            sequence.write(key, 0, 0, sequence.read("k", k, row, 0))
        positions = dst if src.shape[0] == 1 else sequence.tile("positions", dst.dtype, (1, dst.shape[1]))
        start = offset.convert(I64) + row * others.get("row_step", src.shape[1])
        found = matches(sequence, positions, line, key, start, mode if direct else CmpMode.EQ)
        sequence.write(counts, row, 0, found)
        if positions is not dst:
            sequence.set_valid(positions, 1, found)
            sequence.insert_anywhere(dst, positions, row)


def rules(has_room: bool) -> tuple[Rule, ...]:
    matches = _by_predicate if has_room else _by_instruction
    return (
        replaces("TCOMPRESS")(partial(_compress, matches)),
        replaces("TGATHER", having="counts")(partial(_compare, matches)),
    )
