"""TROWSORT, TMRGSORT on integers and THISTOGRAM, on the chips' sorts of (float, index) records.

A row is sorted by one 31-bit digit after another, the lowest first. Each digit becomes a float that is neither NaN,
zero nor subnormal, and the records' sorts are stable, so the earlier digits stay in order among equal later ones.
"""

from __future__ import annotations

import contextlib

from ptokit import ir
from ptokit.dtypes import F32, I32, U8, U16, U32, bit_width, is_float
from ptokit.isa.enums import CmpMode, HistByte, MaskPattern
from ptokit.isa.families.records import RUN
from ptokit.isa.families.scan import BINS
from ptokit.isa.model import Form
from ptokit.isa.targets import aligned
from ptokit.passes.ascend.aliases import viewed
from ptokit.passes.ascend.sequence import Sequence, replaces
from ptokit.passes.ascend.terms import Term, grid
from ptokit.passes.ascend.words import join, split

_DIGIT_BITS = 31
_WAYS = 4  # The lists that one merge takes.
_SMALLEST_NORMAL = 1 << 23  # As the bits of a float32.
_HISTOGRAM_CHUNK = 512  # A longer one costs fewer cycles for each element, and more of the Vec buffer.


def _falling_floats(digits: Term, bits: int) -> Term:
    """Floats that fall as digits of so many bits rise, since records sort descending."""
    if bits < _DIGIT_BITS:
        return (digits + (_SMALLEST_NORMAL - (1 << 31))).view(F32)
    centred = digits - (1 << 30)
    inverse = ~centred
    return ((centred.maximum(inverse) + _SMALLEST_NORMAL) | (inverse & -(1 << 31))).view(F32)


def _longest_run(count: int) -> int:
    """The length of the runs that the last merge of so many records takes."""
    run = RUN
    while run * _WAYS < count:
        run *= _WAYS
    return run


def _merged(sequence: Sequence, records: ir.Tile, count: ir.Expr, run: ir.Expr, most: int) -> ir.Tile:
    """The first `count` records, from up to four sorted runs."""
    lists = []
    merged = sequence.tile("merged", F32, (1, 2 * most), 1, 2 * count)
    executed = sequence.tile("executed", U16, (1, _WAYS))
    longest = _longest_run(most)
    for number in range(_WAYS if longest > RUN else -(-most // RUN)):
        length = sequence.let("length", ir.minimum(ir.maximum(count - number * run, 0), run))
        lists.append(sequence.tile("list", F32, (1, 2 * max(min(longest, most - number * longest), longest // _WAYS))))
        sequence.set_valid(lists[-1], 1, 2 * length)
        sequence.TEXTRACT(lists[-1], records, 0, ir.select(length > 0, number * run, 0) // RUN * (2 * RUN))
    used = sequence.let("lists", (count + run - 1) // run)
    with contextlib.ExitStack() as branches:
        for ways in range(len(lists), 1, -1):
            with sequence.when(used.eq(ways)) as otherwise:
                sequence.TMRGSORT(merged, executed, *lists[:ways])
            branches.enter_context(sequence.inside(otherwise))
        sequence.TMOV(merged, lists[0])
    return merged


def _sorted_line(sequence: Sequence, keys: ir.Tile, row: ir.Expr, start: ir.Expr) -> ir.Tile:
    """The places of one row's keys in descending order, counted from `start`."""
    most, count = keys.shape[1], keys.cols
    room = most + -most % _longest_run(most)
    run = sequence.let("run", ir.const(RUN))
    length = RUN
    while (length := length * _WAYS) < most:
        run = sequence.let("run", ir.select(count > length, length, run))
    # Merges of blocks take whole groups, so the row is filled up with keys that sort last.
    filled = sequence.let("filled", (count + run - 1) // run * run)
    line = sequence.tile("keys", F32, (1, room), 1, filled)
    sequence.TEXPANDS(line, -float("inf"))
    sequence.TINSERT(line, sequence.row_of(keys, row), 0, 0)
    records = sequence.tile("records", F32, (1, 2 * room), 1, 2 * filled)
    sequence.TSORT32(records, line, viewed(sequence.counted("places", I32, room, filled, start), U32))
    length = RUN
    while length < _longest_run(most):
        with sequence.when(run > length):
            longer = sequence.like("records", records)
            sequence.TMRGSORT(longer, records, 2 * length)
            sequence.TMOV(records, longer)
        length *= _WAYS
    if most > RUN:
        records = _merged(sequence, records, count, run, most)
    sequence.set_valid(records, 1, 2 * count)
    places = sequence.tile("places", I32, (1, most), 1, count)
    sequence.TGATHER(places, viewed(records, I32), MaskPattern.P1010)
    return places


def _stable_order(sequence: Sequence, digits: Term, bits: int) -> Term:
    """For each row, the offsets of its digits in ascending order, in a tile of their shape."""
    keys = _falling_floats(digits, bits).tile
    if keys.shape[0] == 1:
        return Term(sequence, _sorted_line(sequence, keys, ir.ZERO, ir.ZERO))
    order = sequence.like("order", keys, I32)
    with sequence.each_row(keys) as row:
        sequence.TINSERT(order, _sorted_line(sequence, keys, row, row * keys.shape[1]), row, 0)
    return Term(sequence, order)


def _digit(words: list[Term], first: int, bits: int) -> Term:
    """So many bits, from bit `first` up, of integers whose words come lowest first."""
    number, shift = divmod(first, 32)
    digit = words[number].shifted_down(shift) if shift else words[number]
    if shift + bits > 32:
        digit = digit | (words[number + 1] << 32 - shift)
    return digit if shift + bits == 32 else digit & (1 << bits) - 1


def _sort_rows(sequence: Sequence, dst: ir.Tile, src: ir.Tile, bits: int | None) -> None:
    width = bit_width(src.dtype)
    if width == 64:
        words = list(split(sequence, src))
    else:
        words = [Term(sequence, src).view(I32) if width == 32 else Term(sequence, src).astype(I32)]
    # Adding this puts signed integers in the order of unsigned ones, and adding it again undoes that in a whole word.
    bias = 1 << min(width, 32) - 1 if src.dtype.kind == "i" and bits is None else 0
    words = [word + bias * (word is words[-1]) for word in words]  # Each is now a tile of the order's shape.
    total = bits or width
    for first in range(0, total, _DIGIT_BITS):
        size = min(_DIGIT_BITS, total - first)
        order = _stable_order(sequence, _digit(words, first, size), size)
        words = [order.gather(word.tile) for word in words]
    if bias:
        words[-1] -= bias
    if width == 64:
        join(sequence, dst, *words)
    else:
        sequence.TCVT(dst, words[0].tile)


@replaces("TROWSORT")
def _row_sort(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, bits: int | None) -> None:
    if bits is not None:
        sequence.check_as_written()
    with sequence.when(src.rows * src.cols > 0):
        _sort_rows(sequence, dst, src, bits)


@replaces("TMRGSORT", having="descending")
def _merge(
    sequence: Sequence, form: Form, dst: ir.Tile, src0: ir.Tile, src1: ir.Tile, descending: bool, bits: int | None
) -> bool:
    """Equal integers cannot be told apart, so a sort of both lists is their merge."""
    if is_float(dst.dtype):
        return False
    sequence.check_as_written()
    joined = sequence.tile("joined", dst.dtype, (1, dst.shape[1]), 1, dst.cols)
    sequence.TINSERT(joined, src0, 0, 0)
    sequence.TINSERT(joined, src1, 0, src0.cols)
    flip = -1 if bits is None else (1 << bits) - 1
    if descending:
        sequence.TXORS(joined, joined, flip)
    sequence.TROWSORT(joined, joined, bits=bits)
    (Term(sequence, joined) ^ flip if descending else Term(sequence, joined)).into(dst)
    return True


def _digits(sequence: Sequence, part: ir.Tile, idx: ir.Tile, byte: HistByte, row: ir.Expr) -> Term:
    """The byte that is counted, or BINS for an element whose higher bytes do not match."""
    leading = Term(sequence, part, name="digits")
    leading = (leading.view(I32) if part.dtype == U32 else leading.astype(I32)).shifted_down(8 * byte.value)
    prefix = ir.ZERO
    for step in range(part.dtype.itemsize - 1 - byte.value):
        prefix = (prefix | sequence.read("prefix", idx, row if part.dtype == U16 else step, 0)) << 8
    return (leading - prefix).view(U32).minimum(BINS).view(I32)


def _at_most(sequence: Sequence, ascending: ir.Tile) -> Term:
    """For each bin, how many elements of a sorted row do not exceed it. All the bins are searched for at once."""
    bins = grid(sequence, sequence.tile("bins", I32, (1, BINS)), 0)
    last = bins.filled(-1)
    for power in reversed(range(ascending.shape[1].bit_length())):
        probe = (last + (1 << power)).minimum(ascending.cols - 1)
        last = probe.where(probe.gather(ascending).compare(CmpMode.LE, bins), last)
    return last + 1


@replaces("THISTOGRAM")
def _histogram(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, idx: ir.Tile, byte: HistByte) -> bool:
    if sequence.target in form.types:
        return False
    chunk = min(_HISTOGRAM_CHUNK, src.shape[1])
    with sequence.each_row(src) as row:
        counts = sequence.tile("counts", I32, (1, BINS))
        sequence.TEXPANDS(counts, 0)
        with sequence.loop("part", (src.cols + (chunk - 1)) // chunk) as number:
            part = sequence.tile("part", src.dtype, (1, chunk), 1, ir.minimum(src.cols - number * chunk, chunk))
            sequence.TEXTRACT(part, src, row, number * chunk)
            digits = _digits(sequence, part, idx, byte, row)
            ascending = _stable_order(sequence, digits, BINS.bit_length()).gather(digits.tile)
            sequence.TADD(counts, counts, _at_most(sequence, ascending.tile).tile)
        sequence.insert_anywhere(dst, viewed(counts, U32), row)
    return True


@replaces("THISTOGRAM")
def _filter(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, idx: ir.Tile, byte: HistByte) -> bool:
    """a5 takes the higher bytes as a ColMajor column for uint16, and in rows of src's own width for uint32."""
    arguments = {"dst": dst, "src": src, "idx": idx, "byte": byte}
    if not sequence.objection(form, arguments):
        return False
    higher = src.dtype.itemsize - 1 - byte.value
    if src.dtype == U16:
        shape = aligned(src.shape[0], U8), 1
        staged = sequence.declare(ir.Tile(U8, shape, idx.name, layout=ir.BLayout.ColMajor), src.rows, 1)
    else:
        staged = sequence.tile(idx.name, U8, (higher, src.shape[1]), higher, 1)
        if staged.shape[1] != src.shape[1]:
            arguments["src"] = sequence.tile(src.name, U32, (src.shape[0], staged.shape[1]), src.rows, src.cols)
            sequence.TMOV(arguments["src"], src)
    with sequence.resized(idx, staged.rows, 1):
        sequence.TMOV(staged, idx)
    sequence.native(form, arguments | {"idx": staged})
    return True


RULES = (_row_sort, _merge, _histogram, _filter)
