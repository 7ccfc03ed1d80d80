"""Run an instruction on another element type than the one that the chip lacks for it."""

from collections.abc import Callable, Iterator
from typing import Any

from ptokit import ir
from ptokit.dtypes import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FLOAT8S,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    DType,
    bit_width,
    is_float,
    signed,
    unsigned,
)
from ptokit.errors import Fault
from ptokit.isa.enums import CmpMode, RoundMode, SaturationMode
from ptokit.isa.model import Form, Kind, Operand
from ptokit.isa.traits import Role, Spread, Trait
from ptokit.passes.ascend.aliases import unchecked, viewed
from ptokit.passes.ascend.sequence import Sequence
from ptokit.passes.ascend.terms import Term

_WIDER = {I8: I16, U8: I16, I16: I32, U16: I32, F16: F32, BF16: F32}
# The narrowest float that holds every value of an integer type. a2a3 reaches it in one conversion.
_EXACT_FLOAT = {I8: F16, U8: F16, I16: F32}
_MOVES = Trait.COPIES_BITS | Trait.TRANSFER | Trait.WHOLE_COPY | Trait.WINDOW | Trait.TABLE


def _typed(form: Form) -> Iterator[Operand]:
    """The operands that have the instruction's element type."""
    group = {form.typed, form.operand(form.typed).like or form.typed}
    if form.traits & (Trait.TRANSFER | Trait.WHOLE_COPY | Trait.WINDOW):
        group |= {"dst", "src"}
    return (part for part in form.operands if part.name in group or part.like in group)


def _is_atomic(arguments: dict[str, Any]) -> bool:
    return "atomic" in arguments and bool(arguments["atomic"].value)


def _only_moves(form: Form, arguments: dict[str, Any]) -> bool:
    """Whether a call copies its elements' bits, and computes nothing from them."""
    buffers = [arguments[part.name] for part in _typed(form) if part.kind is not Kind.SCALAR]
    in_vec = all(isinstance(buffer, ir.View) or buffer.loc is ir.TileType.Vec for buffer in buffers)
    return bool(form.traits & _MOVES) and in_vec and not _is_atomic(arguments)


def _bits_of(sequence: Sequence, scalar: ir.Expr, own: DType, dtype: DType) -> ir.Expr:
    if scalar.is_const:
        return ir.const_bits(int(scalar.payload), dtype)
    if own == BOOL:
        return scalar.convert(BOOL).convert(I64)
    if own in FLOAT8S:
        number, element = sequence.tile("number", F32, (1, 1)), sequence.tile("number", dtype, (1, 1))
        sequence.TEXPANDS(number, scalar)
        sequence.TCVT(viewed(element, own), number)
        return sequence.read("bits", element, 0, 0)
    if own == F64:
        raise Fault("run-time floats are float32 on a chip; fill a float32 tile, or write a constant")
    return scalar.convert(own).bitcast(dtype).convert(I64) if is_float(own) else scalar


def _viewed_as(sequence: Sequence, form: Form, arguments: dict[str, Any], dtype: DType) -> dict[str, Any]:
    changed, own = form.declared(arguments), arguments[form.typed].dtype
    for part in _typed(form):
        value = arguments[part.name]
        changed[part.name] = _bits_of(sequence, value, own, dtype) if part.kind is Kind.SCALAR else viewed(value, dtype)
    return changed


def _region(form: Form, operand: Operand, arguments: dict[str, Any]) -> tuple[ir.Expr, ir.Expr]:
    """The part of an operand that the instruction touches."""
    tile, ranged = arguments[operand.name], arguments[form.over]
    if Trait.PARTIAL in form.traits:
        return ir.minimum(tile.rows, ranged.rows), ir.minimum(tile.cols, ranged.cols)
    return (operand.spread or Spread.EACH).along(ranged.rows, ranged.cols, ir.ONE)


def _staged(
    sequence: Sequence,
    form: Form,
    arguments: dict[str, Any],
    dtype: DType,
    copy: Callable[[ir.Tile, ir.Tile], None],
    scalar: Callable[[ir.Expr], ir.Expr],
) -> None:
    """Run the instruction on copies of its operands in another type."""
    changed, results = form.declared(arguments), []
    for part in _typed(form):
        value = arguments[part.name]
        if part.kind is Kind.SCALAR:
            changed[part.name] = scalar(value)
            continue
        region = _region(form, part, arguments)
        changed[part.name] = sequence.like(f"{value.name}_{dtype}", value, dtype, *region)
        if part.access.reads:
            copy(changed[part.name], value)
        if part.access.writes:
            results.append((value, changed[part.name]))
    sequence.emit(form, changed)
    for tile, staged in results:
        ranged = staged if Trait.REDUCES in form.traits else tile
        with sequence.resized(tile, ranged.rows, ranged.cols):
            copy(tile, staged)


def _widened(sequence: Sequence, form: Form, arguments: dict[str, Any], wider: DType) -> None:
    own = arguments[form.typed].dtype
    # The extreme of nothing is the wider type's limit, which saturates to this one's.
    exact = own.kind in "iu" and (is_float(wider) or (Trait.ORDERS | Trait.REDUCES) in form.traits)

    def copy(dst: ir.Tile, src: ir.Tile) -> None:
        saturation = SaturationMode.ON if exact and dst.dtype == own else SaturationMode.OFF
        sequence.TCVT(dst, src, RoundMode.CAST_NONE, saturation)

    def scalar(value: ir.Expr) -> ir.Expr:
        return ir.const(value.value, wider) if value.is_const else value.convert(own).convert(wider)

    _staged(sequence, form, arguments, wider, copy, scalar)


def _with_other_sign(sequence: Sequence, form: Form, arguments: dict[str, Any], opposite: DType) -> None:
    sign = 1 << bit_width(opposite) - 1  # Adding it maps one type's order onto the other's.
    _staged(
        sequence,
        form,
        arguments,
        opposite,
        lambda dst, src: sequence.TADDS(dst, viewed(src, dst.dtype), sign),
        lambda value: (value + sign).convert(opposite) if value.is_const else value + sign,
    )


def _by_equality(sequence: Sequence, form: Form, dst: ir.Tile, mode: CmpMode, **sources: Any) -> None:
    """a2a3 compares int32 only for equality, and a <= b exactly when min(a, b) == a."""
    left, right = sources.values()
    if form.operands[-1].spread is Spread.FIRST:
        right = sequence.read("bound", right, 0, 0)
    a = Term(sequence, left, name="difference")
    b = Term(sequence, right, left) if isinstance(right, ir.Tile) else right
    if mode in (CmpMode.LT, CmpMode.GT) and isinstance(b, ir.Expr) and b.is_const and abs(b.value) < 2**31 - 1:
        mode, b = (CmpMode.LE, b - 1) if mode is CmpMode.LT else (CmpMode.GE, b + 1)
    if mode in (CmpMode.LE, CmpMode.GE):
        sequence.TCMP(dst, (a.minimum(b) if mode is CmpMode.LE else a.maximum(b)).tile, left, CmpMode.EQ)
    else:  # What is left is not zero where the comparison holds, and is not as a float either.
        beyond = a if mode is CmpMode.NE else a.minimum(b) if mode is CmpMode.LT else a.maximum(b)
        sequence.TCMPS(dst, (beyond - b).astype(F32).tile, 0.0, CmpMode.NE)


def _gather_bytes(sequence: Sequence, dst: ir.Tile, src: ir.Tile, indices: ir.Tile) -> None:
    """a2a3 gathers nothing narrower than 16 bits, so all of src is widened first."""
    sequence.check_as_written()
    with sequence.resized(src, *src.shape):
        wide = Term(sequence, unchecked(viewed(src, U8))).astype(F16)
    gathered = Term(sequence, indices, dst).gather(wide.tile)
    sequence.TCVT(viewed(dst, U8), gathered.tile, RoundMode.CAST_RINT, SaturationMode.ON)


def one_by_one(sequence: Sequence, form: Form, arguments: dict[str, Any], operation: Callable[..., ir.Expr]) -> None:
    dst, sources = arguments["dst"], [arguments[part.name] for part in form.operands[1:]]
    wide = U64 if dst.dtype == U64 else I64
    sequence.check_as_written()
    with sequence.each_element(dst) as at:
        values = [
            sequence.read("element", source, *at) if isinstance(source, ir.Tile) else source.convert(dst.dtype)
            for source in sources
        ]
        sequence.write(dst, *at, operation(*(value.convert(wide) for value in values)))


def as_bits(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Move elements as integers of their width, or add as the other signedness, where the chip lacks their own type."""
    typed, known = arguments.get(form.typed), form.types.get(sequence.target)
    if not known or not isinstance(typed, ir.Tile | ir.View):
        return False
    if "pad" in arguments or Trait.PADS in form.traits:  # The pad value depends on the type, and is found first.
        return False
    own = typed.dtype
    adds_unsigned = _is_atomic(arguments) and arguments["atomic"].value == 1 and own in (U8, U16, U32)
    if adds_unsigned or (own not in known and own.kind not in "iu" and _only_moves(form, arguments)):
        sequence.emit(form, _viewed_as(sequence, form, arguments, signed(own)))
        return True
    if own == F64 and Trait.COMPARES not in form.traits:
        raise Fault(f"{sequence.target} only moves and compares float64, and has no arithmetic on it; use float32")
    return False


def _retyped(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if not form.types.get(sequence.target) or not sequence.objection(form, arguments):
        return False
    dtype, traits, known = arguments[form.typed].dtype, form.traits, form.types[sequence.target]
    integer, opposite = dtype.kind in "iu", signed(dtype) if dtype.kind == "u" else unsigned(dtype)
    sign_blind = traits & (Trait.COPIES_BITS | Trait.SIGN_BLIND) or arguments.get("mode") in (CmpMode.EQ, CmpMode.NE)
    widens = Trait.WIDENS in traits and (integer or Trait.ROUNDS_EACH_STEP not in traits or arguments.get("striped"))
    by_value = traits & (Trait.ORDERS | Trait.COPIES_BITS) and Trait.REDUCES not in traits
    # The chips have more instructions for signed integers, so unsigned ones get further as those.
    further = opposite in known or (dtype.kind == "u" and dtype.itemsize > 1)
    if Trait.COMPARES in traits and dtype == I32:
        _by_equality(sequence, form, **form.declared(arguments))
    elif integer and sign_blind and dtype not in known and further:
        sequence.emit(form, _viewed_as(sequence, form, arguments, opposite))
    elif integer and Trait.ORDERS in traits and dtype not in known and further:
        _with_other_sign(sequence, form, arguments, opposite)
    elif widens and by_value and _EXACT_FLOAT.get(dtype) in known:
        _widened(sequence, form, arguments, _EXACT_FLOAT[dtype])
    elif widens and dtype in _WIDER:
        _widened(sequence, form, arguments, _WIDER[dtype])
    elif integer and form.in_two_steps:
        spreading, operation = form.in_two_steps
        spread = sequence.like("spread", arguments["dst"])
        sequence.call(spreading, spread, arguments["src1"])
        sequence.call(operation, arguments["dst"], arguments["src0"], spread)
    elif "indices" in arguments and form.operand("src").role is Role.ADDRESSED and dtype.itemsize == 1:
        _gather_bytes(sequence, arguments["dst"], arguments["src"], arguments["indices"])
    elif integer and form.on_scalars:
        one_by_one(sequence, form, arguments, form.on_scalars)
    else:
        return False
    return True


RULES = (_retyped,)
