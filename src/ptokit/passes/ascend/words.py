"""Move 64-bit elements, which most instructions lack, as pairs of 32-bit words.

A tile keeps its bytes as they are in memory, low word first. Arithmetic takes them apart into a tile of low words and
a tile of high ones; see `long_arithmetic`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ptokit import ir
from ptokit.dtypes import I32, I64, U32, U64
from ptokit.isa.enums import Coalesce, MaskPattern, ScatterAtomicOp
from ptokit.isa.families.shared.atomics import check_atomic
from ptokit.isa.model import Form
from ptokit.isa.targets import aligned
from ptokit.isa.traits import Role, Trait
from ptokit.passes.ascend.aliases import base_of, lens_of, viewed
from ptokit.passes.ascend.sequence import Sequence, only_for, replaces
from ptokit.passes.ascend.terms import Term, grid


class WordPair(NamedTuple):
    """64-bit integers as two tiles of int32."""

    low: Term
    high: Term


def lacks_long(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Whether a call is on 64-bit integers, and the chip has no such instruction."""
    typed = arguments[form.typed].dtype
    return typed in (I64, U64) and typed not in form.types.get(sequence.target, ())


def are_known(sequence: Sequence, tile: ir.Tile) -> bool:
    """Whether the tile was just joined from its words, so that splitting it takes no instruction."""
    return base_of(tile) in sequence.known_words and not lens_of(tile).flipped


def split(sequence: Sequence, tile: ir.Tile, over: ir.Tile | None = None) -> WordPair:
    """The words of the tile's elements within the valid region of `over`, which by default is its own."""
    over = over or tile
    low_name, high_name = f"{tile.name}_low", f"{tile.name}_high"
    if are_known(sequence, tile):
        low, high = sequence.known_words[base_of(tile)]
        return WordPair(Term(sequence, low, over, low_name), Term(sequence, high, over, high_name))
    whole = viewed(tile, I64)
    lows = Term(sequence, whole, over, low_name).astype(I32)
    if sequence.target == "a5":
        return WordPair(lows, (Term(sequence, whole, over, high_name) >> 32).astype(I32))
    highs = sequence.like(high_name, over, I32)
    if over.shape[0] == 1:
        with sequence.resized(tile, over.rows, over.cols):
            sequence.TGATHER(highs, viewed(tile, I32), MaskPattern.P1010)
    else:
        sequence.TGATHER(highs, viewed(tile, I32), grid(sequence, over, 2 * tile.shape[1], 2, 1).tile)
    return WordPair(lows, Term(sequence, highs))


def join(sequence: Sequence, dst: ir.Tile, low: Term, high: Term) -> None:
    """Fill dst's valid region from its elements' words."""
    words, lows, highs = viewed(dst, I32), *(Term(sequence, viewed(part.tile, I32), dst) for part in (low, high))
    if sequence.target == "a5":  # Extending a negative low word takes 1 from the high one.
        sequence.TADD(viewed(dst, I64), ((highs - (lows >> 31)).astype(I64) << 32).tile, lows.astype(I64).tile)
    elif dst.shape[0] == 1:
        even, odd = sequence.like("even_words", words), sequence.like("odd_words", words)
        sequence.TSCATTER(even, lows.tile, MaskPattern.P0101)
        sequence.TSCATTER(odd, highs.tile, MaskPattern.P1010)
        sequence.TOR(words, even, odd)
    else:
        interleave(lows, highs, words)
    if not lens_of(dst).flipped:
        sequence.known_words[base_of(dst)] = lows.tile, highs.tile


def side_by_side(left: Term, right: Term) -> tuple[ir.Tile, int]:
    """A tile whose rows hold those of `left` and then those of `right`, and the column where the second start."""
    sequence, over = left.sequence, left.over
    width = aligned(over.shape[1], left.dtype)
    both = sequence.tile(f"{left.name}_and_{right.name}", left.dtype, (over.shape[0], 2 * width))
    for part, start in ((left, 0), (right, width)):
        with sequence.resized(part.tile, over.rows, over.cols):
            sequence.TINSERT(both, part.tile, 0, start)
    return both, width


def interleave(even: Term, odd: Term, dst: ir.Tile, start: ir.Expr = ir.ZERO) -> None:
    """Alternate two tiles' columns, and fill dst with those from column `start` on."""
    sequence, (both, width) = even.sequence, side_by_side(even, odd)
    columns = grid(sequence, dst, 0, 1, start)
    offsets = (columns >> 1) + (columns & 1) * width
    sequence.TGATHER(dst, both, (offsets + grid(sequence, dst, 2 * width, 0) if dst.shape[0] > 1 else offsets).tile)


def _word_offsets(sequence: Sequence, offsets: Term) -> ir.Tile:
    """For each offset of a 64-bit element, the offsets of its two words."""
    pairs, first = sequence.like("word_offsets", offsets.over, I64), offsets.view(I32) << 1
    join(sequence, pairs, first, first + 1)
    return viewed(pairs, I32)


def _indexed(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """TGATHER and TSCATTER."""
    if "indices" not in arguments or not lacks_long(sequence, form, arguments):
        return False
    dst, src, offsets = arguments["dst"], arguments["src"], Term(sequence, arguments["indices"]).astype(I32)
    if form.operand("src").role is Role.ADDRESSED:
        first = offsets << 1
        join(sequence, dst, first.gather(viewed(src, I32)), (first + 1).gather(viewed(src, I32)))
    else:
        sequence.TSCATTER(viewed(dst, I32), viewed(src, I32), _word_offsets(sequence, offsets))
    return True


@only_for(Trait.TABLE)
def table_in_words(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """MGATHER and MSCATTER. An index outside the table is dealt with first, since doubling might bring it back in."""
    if not lacks_long(sequence, form, arguments):
        return False
    check_atomic(arguments.get("atomic", ScatterAtomicOp.NONE), arguments["table"].dtype, sequence.target)
    tile_name, oob = "dst" if "dst" in arguments else "src", arguments["oob"]
    changed = arguments | {name: viewed(arguments[name], I32) for name in ("table", tile_name)}
    if arguments["coalesce"] is Coalesce.Elem:
        kinds, size = type(oob), arguments["table"].rows * arguments["table"].cols
        entries = Term(sequence, viewed(arguments["idx"], U32), name="entries")
        if oob is kinds.Undefined:
            sequence.check_as_written()
        elif oob is kinds.Wrap:
            divisor = ir.maximum(size, 1)
            entries = entries.wrapped(divisor) if sequence.target == "a2a3" else entries.apply("TREMS", divisor)
        else:
            entries = entries.minimum(size - 1 if oob is kinds.Clamp else size)
        changed["idx"] = _word_offsets(sequence, entries)
    sequence.emit(form, changed)
    return True


@replaces("TTRANS")
def _transpose(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> bool:
    if not lacks_long(sequence, form, {"dst": dst, "src": src}):
        return False
    sequence.TGATHER(dst, src, grid(sequence, dst, 1, src.shape[1]).tile)
    return True


@replaces("TCONCAT")
def _concatenate(sequence: Sequence, form: Form, **tiles: ir.Tile) -> bool:
    if len(tiles) > 3 or not lacks_long(sequence, form, tiles):
        return False
    sequence.emit(form, {name: viewed(tile, I32) for name, tile in tiles.items()})
    return True


RULES = (_indexed, _transpose, _concatenate)
