"""Arithmetic on 64-bit integers, on their low and high words. a2a3 has none of its own, and a5 no bitwise logic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from ptokit import ir
from ptokit.dtypes import I32, I64, U32, U64, DType
from ptokit.isa.catalogue import instruction_for
from ptokit.isa.enums import CmpMode
from ptokit.isa.model import Form
from ptokit.isa.traits import Computes, Spread, Trait
from ptokit.passes.ascend.aliases import viewed
from ptokit.passes.ascend.sequence import Rule, Sequence, only_for
from ptokit.passes.ascend.terms import Outline, Term
from ptokit.passes.ascend.words import WordPair, are_known, join, lacks_long, split

Word: TypeAlias = Term | ir.Expr
# The words of a second operand, which may be a scalar.
Other: TypeAlias = tuple[Word, Word]
_STRICT = {CmpMode.LE: CmpMode.LT, CmpMode.GE: CmpMode.GT}


def _words(sequence: Sequence, value: ir.Tile | ir.Expr, over: ir.Tile) -> Other:
    if isinstance(value, ir.Tile):
        return split(sequence, value, over)
    whole = value.convert(I64)
    return whole.convert(I32), (whole >> 32).convert(I32)


def _as(word: Word, dtype: DType) -> Word:
    return word.view(dtype) if isinstance(word, Term) else word.convert(dtype)


def _down(word: Word, count: int) -> Word:
    return word.shifted_down(count) if isinstance(word, Term) else (word.convert(U32) >> count).convert(I32)


def _add(a: WordPair, b: Other, dtype: DType) -> WordPair:
    low = a.low + b[0]
    carry = ((a.low & b[0]) | ((a.low | b[0]) & ~low)).shifted_down(31)
    return WordPair(low, a.high + b[1] + carry)


def _subtract(a: WordPair, b: Other, dtype: DType) -> WordPair:
    low, inverse = a.low - b[0], ~a.low
    borrow = ((inverse & b[0]) | ((inverse | b[0]) & low)).shifted_down(31)
    return WordPair(low, a.high - b[1] - borrow)


def _multiply(a: WordPair, b: Other, dtype: DType) -> WordPair:
    """The high word of the low words' product comes from their 16-bit parts, whose products cannot overflow."""
    a0, a1, b0, b1 = a.low & 0xFFFF, a.low.shifted_down(16), b[0] & 0xFFFF, _down(b[0], 16)
    middle = a1 * b0 + (a0 * b0).shifted_down(16)
    carried = a1 * b1 + middle.shifted_down(16) + (a0 * b1 + (middle & 0xFFFF)).shifted_down(16)
    return WordPair(a.low * b[0], carried + a.low * b[1] + a.high * b[0])


def _compared(a: WordPair, b: Other, dtype: DType, mode: CmpMode, words: DType) -> Term:
    if mode in (CmpMode.EQ, CmpMode.NE):
        return ((a.low - b[0]) | (a.high - b[1])).compare(mode, 0, words)
    top = U32 if dtype == U64 else I32
    decided = a.high.view(top).compare(_STRICT.get(mode, mode), _as(b[1], top), words)
    return decided | (a.high.compare(CmpMode.EQ, b[1], words) & a.low.view(U32).compare(mode, _as(b[0], U32), words))


def _extreme(mode: CmpMode) -> Callable[[WordPair, Other, DType], WordPair]:
    def choose(a: WordPair, b: Other, dtype: DType) -> WordPair:
        wins = _compared(a, b, dtype, mode, U32)
        return WordPair(a.low.where(wins, b[0]), a.high.where(wins, b[1]))

    return choose


def _by_count(count: Word, within_a_word: WordPair, past_a_word: Callable[[], WordPair]) -> WordPair:
    """The first result where a shift's count is below 32, and the second elsewhere."""
    sequence = within_a_word.low.sequence
    if isinstance(count, ir.Expr) and count.is_const:
        return past_a_word() if count.value & 32 else within_a_word
    counts = count if isinstance(count, Term) else within_a_word.low.filled(count)
    small = Term(sequence, (counts & 32).tile).compare(CmpMode.EQ, 0)
    return WordPair(*(near.where(small, far) for near, far in zip(within_a_word, past_a_word(), strict=True)))


def _shift_left(a: WordPair, b: Other, dtype: DType) -> WordPair:
    count = b[0] & 31
    low = a.low << count
    high = (a.high << count) | a.low.shifted_down(1).shifted_down(~count & 31)
    return _by_count(b[0], WordPair(low, high), lambda: WordPair(low.filled(0), low))


def _shift_right(a: WordPair, b: Other, dtype: DType) -> WordPair:
    count = b[0] & 31
    high = a.high.shifted_down(count) if dtype == U64 else a.high >> count
    low = a.low.shifted_down(count) | (a.high << 1 << (~count & 31))
    return _by_count(
        b[0], WordPair(low, high), lambda: WordPair(high, high.filled(0) if dtype == U64 else a.high >> 31)
    )


def _binary(computes: Computes, operation: Callable[[WordPair, Other, DType], WordPair]) -> Rule:
    @only_for(computes)
    def rule(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
        if Trait.POINTWISE not in form.traits or not lacks_long(sequence, form, arguments):
            return False
        dst, left, right = (arguments[operand.name] for operand in form.operands)
        join(sequence, dst, *operation(split(sequence, left, dst), _words(sequence, right, dst), dst.dtype))
        return True

    return rule


def _bitwise(computes: Computes, operation: Callable[..., Term]) -> Rule:
    """Logic can work on the words where they lie, but takes them apart if they are apart already."""

    @only_for(computes)
    def rule(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
        if Trait.POINTWISE not in form.traits or not lacks_long(sequence, form, arguments):
            return False
        dst, *sources = (arguments[operand.name] for operand in form.operands)
        tiles = [source for source in sources if isinstance(source, ir.Tile)]
        if sequence.target == "a2a3" and (tiles != sources or all(are_known(sequence, tile) for tile in tiles)):
            pairs = zip(*(_words(sequence, source, dst) for source in sources), strict=True)
            join(sequence, dst, *(operation(*words) for words in pairs))
            return True
        constants = [Term(sequence, dst, name="bits").filled(scalar).tile for scalar in sources[len(tiles) :]]
        sequence.call(instruction_for(computes), *(viewed(tile, I32) for tile in (dst, *tiles, *constants)))
        return True

    return rule


@only_for(Trait.COMPARES)
def _compare(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if not lacks_long(sequence, form, arguments):
        return False
    dst, left, right = (arguments[operand.name] for operand in form.operands)
    if form.operands[-1].spread is Spread.FIRST:
        right = sequence.read("bound", right, 0, 0)
    mask = _compared(split(sequence, left), _words(sequence, right, left), left.dtype, arguments["mode"], dst.dtype)
    with sequence.resized(dst, mask.tile.rows, mask.tile.cols):
        mask.into(dst)
    return True


def _copying(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Fills, broadcasts and selections treat the two words alike."""
    if Trait.COPIES_BITS not in form.traits or Trait.WIDENS not in form.traits:
        return False
    if not lacks_long(sequence, form, arguments):
        return False
    dst, sources = arguments["dst"], {}
    for operand in (operand for operand in form.operands if operand.like):
        value = arguments[operand.name]
        region = (operand.spread or Spread.EACH).along(dst.rows, dst.cols, ir.ONE)
        over = Outline(value, *region) if isinstance(value, ir.Tile) else dst
        sources[operand.name] = _words(sequence, value, over)
    results = [sequence.like(f"{dst.name}_{part}", dst, I32) for part in ("low", "high")]
    for number, result in enumerate(results):
        words = {name: getattr(pair[number], "tile", pair[number]) for name, pair in sources.items()}
        sequence.emit(form, form.declared(arguments) | words | {"dst": result})
    join(sequence, dst, *(Term(sequence, result) for result in results))
    return True


def _reduction(
    computes: Computes, combine: Callable[[WordPair, Callable[[Term], Term], Form, DType], WordPair]
) -> Rule:
    @only_for(computes)
    def rule(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
        if (
            Trait.REDUCES not in form.traits
            or Trait.FINDS_POSITION in form.traits
            or not lacks_long(sequence, form, arguments)
        ):
            return False
        dst, src = arguments["dst"], arguments["src"]
        spread = form.operand("dst").spread or Spread.EACH
        region = spread.along(src.rows, src.cols, ir.ONE)

        def reduced(words: Term) -> Term:
            result = sequence.tile(dst.name, words.dtype, spread.along(src.shape[0], src.shape[1], 1), *region)
            with sequence.resized(words.tile, src.rows, src.cols):
                sequence.emit(form, form.declared(arguments) | {"dst": result, "src": words.tile})
            return Term(sequence, result)

        words = combine(split(sequence, src), reduced, form, src.dtype)
        with sequence.resized(dst, *region):
            join(sequence, dst, *words)
        return True

    return rule


def _sum(a: WordPair, total: Callable[[Term], Term], form: Form, dtype: DType) -> WordPair:
    """No tile has so many elements that a sum of 16-bit parts would overflow 32 bits."""
    lowest, middle = total(a.low & 0xFFFF), total(a.low.shifted_down(16))
    return WordPair(lowest + (middle << 16), total(a.high) + (middle + lowest.shifted_down(16)).shifted_down(16))


def _best(loser: int) -> Callable[[WordPair, Callable[[Term], Term], Form, DType], WordPair]:
    """The best high word, and the best low word among the elements that have it. `loser` beats no low word."""

    def find(a: WordPair, best: Callable[[Term], Term], form: Form, dtype: DType) -> WordPair:
        high = best(a.high.view(U32 if dtype == U64 else I32)).view(I32)
        by_rows = form.operand("dst").spread is Spread.PER_ROW
        leading = a.high.apply("TROWEXPANDSUB" if by_rows else "TCOLEXPANDSUB", high.tile).compare(CmpMode.EQ, 0)
        return WordPair(best(a.low.where(leading, loser).view(U32)), high)

    return find


_ARITHMETIC = {
    Computes.SUM: _add,
    Computes.DIFFERENCE: _subtract,
    Computes.PRODUCT: _multiply,
    Computes.LEAST: _extreme(CmpMode.LE),
    Computes.GREATEST: _extreme(CmpMode.GE),
    Computes.SHIFT_LEFT: _shift_left,
    Computes.SHIFT_RIGHT: _shift_right,
}
_LOGIC: dict[Computes, Callable[..., Term]] = {
    Computes.AND: operator.and_,
    Computes.OR: operator.or_,
    Computes.XOR: operator.xor,
    Computes.NOT: operator.invert,
}
_REDUCTIONS = {Computes.SUM: _sum, Computes.GREATEST: _best(0), Computes.LEAST: _best(-1)}

RULES = (
    *(_binary(computes, operation) for computes, operation in _ARITHMETIC.items()),
    *(_bitwise(computes, operation) for computes, operation in _LOGIC.items()),
    *(_reduction(computes, combine) for computes, combine in _REDUCTIONS.items()),
    _compare,
    _copying,
)
