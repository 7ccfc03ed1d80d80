"""Instructions that the chip lacks for a type, written with others that it has for that type."""

from collections.abc import Callable
from typing import Any

from ptokit import ir
from ptokit.dtypes import BF16, F16, F64, I16, I32, I64, U64, is_float
from ptokit.errors import Fault
from ptokit.isa.catalogue import instruction_for
from ptokit.isa.enums import CmpMode
from ptokit.isa.families.padding import pad_value
from ptokit.isa.model import Form
from ptokit.isa.numerics.formats import FORMATS
from ptokit.isa.traits import Computes, Spread, Trait
from ptokit.passes.ascend.aliases import viewed
from ptokit.passes.ascend.extensions import fill_around
from ptokit.passes.ascend.sequence import Rule, Sequence, only_for, replaces
from ptokit.passes.ascend.terms import Outline, Term, grid
from ptokit.passes.ascend.words import interleave, side_by_side

_SIGN_OF_BF16 = 0x8000


def _where_lacking(subject: str | Trait) -> Callable[[Callable[..., bool | None]], Rule]:
    """Like `replaces`, for the calls whose element type the chip does not have for this instruction."""

    def decorate(function: Callable[..., bool | None]) -> Rule:
        def rule(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
            lacking = arguments[form.typed].dtype not in form.types.get(sequence.target, ())
            return lacking and function(sequence, form, **form.declared(arguments)) is not False

        return only_for(subject)(rule)

    return decorate


@_where_lacking("TABS")
def _absolute(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> bool:
    if dst.dtype == BF16:  # A conversion would not keep a NaN's other bits.
        sequence.TANDS(viewed(dst, I16), viewed(src, I16), _SIGN_OF_BF16 - 1)
    elif dst.dtype.kind == "u":
        sequence.TEXTRACT(dst, src, 0, 0)
    elif dst.dtype.itemsize > 1:
        sequence.TMAX(dst, src, Term(sequence, src, dst, "negated").apply("TNEG").tile)
    return dst.dtype.kind == "u" or dst.dtype.itemsize > 1


@_where_lacking("TNEG")
def _negate(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> bool:
    if dst.dtype == BF16:  # Adding the top bit flips it.
        sequence.TADDS(viewed(dst, I16), viewed(src, I16), _SIGN_OF_BF16)
    elif dst.dtype in (I64, U64):
        sequence.TADDS(dst, (~Term(sequence, src, dst, "inverted")).tile, 1)
    return dst.dtype in (BF16, I64, U64)


@_where_lacking("TRELU")
def _rectify(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> bool:
    if not is_float(dst.dtype):
        sequence.TMAXS(dst, src, 0)
    return not is_float(dst.dtype)


def _ordered(bits: Term) -> tuple[Term, Term]:
    """Integers in the order of float64 values, equal for the two zeros, and a mask of those that are not NaN."""
    magnitude = bits & 2**63 - 1
    keys = magnitude.where(bits.compare(CmpMode.GE, 0), magnitude.apply("TNEG"))
    return keys, magnitude.compare(CmpMode.LE, FORMATS[F64].overflow)


@_where_lacking(Trait.COMPARES)
def _compare_float64(sequence: Sequence, form: Form, dst: ir.Tile, mode: CmpMode, **sources: Any) -> bool:
    left, right = sources.values()
    if left.dtype != F64:
        return False
    if form.operands[-1].spread is Spread.FIRST or (isinstance(right, ir.Expr) and not right.is_const):
        raise Fault("run-time floats are float32 on a chip; compare with a constant, or with a whole tile")
    bits = Term(sequence, left).view(I64)
    other = Term(sequence, right, left).view(I64) if isinstance(right, ir.Tile) else bits.filled(right.bitcast(I64))
    (a, a_numbers), (b, b_numbers) = _ordered(bits), _ordered(other)
    holds = a.compare(CmpMode.EQ if mode is CmpMode.NE else mode, b) & a_numbers & b_numbers
    sequence.TCMPS(dst, bits.filled(1, F16).where(holds, 0).tile, int(mode is not CmpMode.NE), CmpMode.EQ)
    return True


def _leaky(sequence: Sequence, form: Form, dst: ir.Tile, **sources: Any) -> bool:
    values, slope = (Term(sequence, part, dst) if isinstance(part, ir.Tile) else part for part in sources.values())
    values.where(values.compare(CmpMode.GT, 0), values * slope).into(dst)
    return True


def _accumulate(sequence: Sequence, form: Form, dst: ir.Tile, **sources: Any) -> None:
    """The product is rounded before it is added."""
    a, b = (Term(sequence, part, dst, "product") if isinstance(part, ir.Tile) else part for part in sources.values())
    sequence.TADD(dst, (a * b).tile, dst)


@_where_lacking("TMADD")
def _multiply_add(sequence: Sequence, form: Form, dst: ir.Tile, src0: ir.Tile, src1: ir.Tile) -> bool:
    if not is_float(dst.dtype):
        sequence.TADD(dst, (Term(sequence, dst, name="product") * Term(sequence, src0)).tile, src1)
    return not is_float(dst.dtype)


def _power(sequence: Sequence, form: Form, dst: ir.Tile, **sources: Any) -> bool:
    """By squaring. A negative exponent gives 0 unless the base is 1 or -1."""
    if dst.dtype not in (I64, U64):
        return False
    src, given = sources.values()
    base = Term(sequence, src, dst, "base")
    exponent = Term(sequence, given, dst) if isinstance(given, ir.Tile) else base.filled(given)
    bits = 64 if isinstance(given, ir.Tile) else 64 - ir.apply("clz", given.convert(I64))
    result, square, rest = base.filled(1), base + 0, exponent + 0
    with sequence.loop("bit", bits):
        (result * square).where((rest & 1).compare(CmpMode.NE, 0), result).into(result.tile)
        (square * square).into(square.tile)
        (rest >> 1).into(rest.tile)
    if dst.dtype == I64:
        result = result.where(exponent.compare(CmpMode.GE, 0) | base.apply("TABS").compare(CmpMode.EQ, 1), 0)
    result.into(dst)
    return True


@_where_lacking(Trait.PARTIAL)
def _where_both_reach(
    sequence: Sequence, form: Form, dst: ir.Tile, src0: ir.Tile, src1: ir.Tile, **indices: ir.Tile
) -> bool:
    if indices or dst.dtype not in (
        I64,
        U64,
        BF16,
    ):  # A wider float would not keep the bits of a NaN that is only copied.
        return False
    rows, cols = ir.minimum(src0.rows, src1.rows), ir.minimum(src0.cols, src1.cols)
    overlap = Outline(dst, ir.minimum(rows, dst.rows), ir.minimum(cols, dst.cols))
    both = Term(sequence, src0, overlap, "overlap").apply(instruction_for(form.computes), src1)
    with sequence.when((dst.rows <= src0.rows) & (dst.cols <= src0.cols)) as otherwise:
        sequence.TEXTRACT(dst, src0, 0, 0)
    with sequence.inside(otherwise):
        sequence.TEXTRACT(dst, src1, 0, 0)
    sequence.TINSERT(dst, both.tile, 0, 0)
    return True


def _unfused(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if not form.fuses or arguments[form.typed].dtype in form.types.get(sequence.target, ()):
        return False
    (first, second), (dst, src0, src1) = form.fuses, form.declared(arguments).values()
    sequence.call(second, dst, Term(sequence, src0, dst, "difference").apply(first, src1).tile)
    return True


@_where_lacking("TCI")
def _count(sequence: Sequence, form: Form, dst: ir.Tile, start: ir.Expr, descending: bool) -> None:
    steps = grid(sequence, Outline(dst, 1, dst.cols, (1, dst.shape[1])), 0, -1 if descending else 1).astype(I64)
    if start.is_const and not start.value:
        steps.into(dst)
    else:
        sequence.TADDS(dst, viewed(steps.tile, dst.dtype), start)


@_where_lacking("TTRI")
def _triangle(sequence: Sequence, form: Form, dst: ir.Tile, **others: Any) -> None:
    ones = sequence.like("ones", dst, I32)
    sequence.TTRI(ones, **others)
    sequence.TCVT(dst, ones)


@_where_lacking(Trait.PADS)
def _pad(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, scalar: ir.Expr | None = None) -> None:
    fill_around(sequence, dst, src, ir.const(pad_value(dst.pad, dst.dtype), dst.dtype) if scalar is None else scalar)


@_where_lacking("TINTERLEAVE")
def _interleave(sequence: Sequence, form: Form, dst1: ir.Tile, dst0: ir.Tile, src1: ir.Tile, src0: ir.Tile) -> None:
    for dst, start in ((dst0, ir.ZERO), (dst1, src0.cols)):
        interleave(Term(sequence, src0), Term(sequence, src1), dst, start)


@_where_lacking("TDEINTERLEAVE")
def _deinterleave(sequence: Sequence, form: Form, dst1: ir.Tile, dst0: ir.Tile, src1: ir.Tile, src0: ir.Tile) -> None:
    both, width = side_by_side(Term(sequence, src0), Term(sequence, src1))
    for dst, start in ((dst0, 0), (dst1, 1)):
        places = grid(sequence, dst, 0, 2, start)
        skipped = (places - (src0.cols - 1)).minimum(1).maximum(0) * (width - src0.cols)  # Between the two sources.
        sequence.TGATHER(dst, both, (places + skipped + grid(sequence, dst, 2 * width, 0)).tile)


@_where_lacking(Trait.ROUNDS_EACH_STEP)
def _folding(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, striped: bool = False) -> bool:
    """A sum or a product, a line at a time, for a type in which no other order would give the same result."""
    if striped or not (is_float(src.dtype) or src.dtype.itemsize == 8):
        return False
    by_rows = form.operand("dst").spread is Spread.PER_ROW
    lines = sequence.transpose_of(src) if by_rows else src
    total = sequence.tile("total", src.dtype, (1, lines.shape[1]), 1, lines.cols)
    sequence.TEXPANDS(total, int(form.computes is Computes.PRODUCT))
    with sequence.each_row(lines) as row:
        sequence.call(instruction_for(form.computes), total, total, sequence.row_of(lines, row))
    result = sequence.transpose_of(total) if by_rows else total
    with sequence.resized(dst, result.rows, result.cols):
        sequence.TMOV(dst, result)
    return True


@replaces(Trait.FINDS_POSITION)
def _position_of(sequence: Sequence, form: Form, src: ir.Tile, **results: ir.Tile) -> bool:
    """The least position that holds the extreme."""
    *values, positions = results.values()
    if src.dtype not in (I64, U64) and positions.dtype.itemsize == 4:
        return False
    spread = form.operand("dst").spread or Spread.EACH
    region, shape = spread.along(src.rows, src.cols, ir.ONE), spread.along(*src.shape, 1)
    found = sequence.tile("positions", I32, shape, *region)
    if src.dtype in (I64, U64):
        best, everywhere = sequence.tile("best", src.dtype, shape, *region), sequence.like("best", src)
        sequence.call(instruction_for(form.computes, spread, reduces=True), best, src)
        sequence.call(instruction_for(Computes.COPY, spread), everywhere, best)
        places = grid(sequence, src, *(0, 1) if spread is Spread.PER_ROW else (1, 0))
        holds = Term(sequence, src).compare(CmpMode.EQ, Term(sequence, everywhere))
        sequence.call(instruction_for(Computes.LEAST, spread, reduces=True), found, places.where(holds, 2**31 - 1).tile)
        for tile in values:
            with sequence.resized(tile, *region):
                sequence.TMOV(tile, best)
    else:
        sequence.emit(form, results | {"src": src, list(results)[-1]: found})
    with sequence.resized(positions, *region):
        sequence.TCVT(positions, found)
    return True


RULES = (
    _absolute,
    _negate,
    _rectify,
    _compare_float64,
    _count,
    _triangle,
    _pad,
    _interleave,
    _deinterleave,
    _where_lacking("TPRELU")(_leaky),
    _where_lacking("TLRELU")(_leaky),
    _where_lacking("TMULA")(_accumulate),
    _where_lacking("TAXPY")(_accumulate),
    _multiply_add,
    _where_lacking("TPOW")(_power),
    _where_lacking("TPOWS")(_power),
    _where_both_reach,
    _unfused,
    _folding,
    _position_of,
)
