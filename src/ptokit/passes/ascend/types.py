"""Instructions on element types that the chip lacks for them."""

from collections.abc import Callable, Iterator
from typing import Any

from ptokit import ir
from ptokit.dtypes import (
    BF16,
    BOOL,
    F16,
    F32,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U64,
    DType,
    bit_width,
    is_float,
    signed,
    unsigned,
)
from ptokit.isa.enums import CmpMode
from ptokit.isa.model import Form, Kind, Operand
from ptokit.isa.traits import Role, Spread, Trait
from ptokit.passes.ascend.aliases import viewed
from ptokit.passes.ascend.sequence import Sequence

_WIDER = {I8: I16, U8: I16, I16: I32, U16: I32, F16: F32, BF16: F32}


def _typed(form: Form) -> Iterator[Operand]:
    """The operands that have the instruction's element type."""
    group = {form.typed, form.operand(form.typed).like or form.typed}
    return (part for part in form.operands if part.name in group or part.like in group)


def _viewed_as(sequence: Sequence, form: Form, arguments: dict[str, Any], dtype: DType) -> dict[str, Any] | None:
    changed, old = form.declared(arguments), arguments[form.typed].dtype
    for part in _typed(form):
        value = arguments[part.name]
        if part.kind is Kind.TILE:
            changed[part.name] = viewed(value, dtype)
        elif part.kind is Kind.SCALAR and value.is_const:
            changed[part.name] = ir.const_bits(int(value.payload), dtype)
        elif part.kind is Kind.VIEW or is_float(old) or old == BOOL:
            return None
    return None if sequence.objection(form, changed) else changed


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
        if Trait.REDUCES in form.traits:
            with sequence.resized(tile, staged.rows, staged.cols):
                copy(tile, staged)
        else:
            copy(tile, staged)


def _region(form: Form, operand: Operand, arguments: dict[str, Any]) -> tuple[ir.Expr, ir.Expr]:
    """The part of an operand that the instruction touches."""
    tile, ranged = arguments[operand.name], arguments[form.over]
    if Trait.PARTIAL in form.traits:
        return ir.minimum(tile.rows, ranged.rows), ir.minimum(tile.cols, ranged.cols)
    return (operand.spread or Spread.EACH).along(ranged.rows, ranged.cols, ir.ONE)


def _by_equality(sequence: Sequence, form: Form, dst: ir.Tile, mode: CmpMode, **sources: Any) -> None:
    """a2a3 compares int32 only for equality, and a <= b exactly when min(a, b) == a."""
    left, right = sources.values()
    if form.operands[-1].spread is Spread.FIRST:
        right = sequence.read("bound", right, 0, 0)
    if isinstance(right, ir.Tile):
        compare, least, greatest = sequence.TCMP, sequence.TMIN, sequence.TMAX
    else:
        compare, least, greatest = sequence.TCMPS, sequence.TMINS, sequence.TMAXS
    result = dst if mode in (CmpMode.LE, CmpMode.GE) else sequence.mask("opposite", left)
    work = sequence.like("work", left)
    if mode is CmpMode.NE:
        compare(result, left, right, CmpMode.EQ)
    else:
        (least if mode in (CmpMode.LE, CmpMode.GT) else greatest)(work, left, right)
        sequence.TCMP(result, work, left, CmpMode.EQ)
    if result is not dst:
        sequence.TEXPANDS(work, 1)
        sequence.TSELS(work, result, work, 0)
        sequence.TCMPS(dst, work, 0, CmpMode.EQ)


def _one_by_one(sequence: Sequence, form: Form, arguments: dict[str, Any], operation: Callable[..., ir.Expr]) -> None:
    dst, sources = arguments["dst"], [arguments[part.name] for part in form.operands[1:]]
    wide = U64 if dst.dtype == U64 else I64
    with sequence.each_element(dst) as at:
        values = [
            sequence.read("element", source, *at) if isinstance(source, ir.Tile) else source.convert(dst.dtype)
            for source in sources
        ]
        sequence.write(dst, *at, operation(*(value.convert(wide) for value in values)))


def _retyped(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    if not form.types.get(sequence.target) or not sequence.objection(form, arguments):
        return False
    dtype, traits = arguments[form.typed].dtype, form.traits
    integer = dtype.kind in "iu"
    if Trait.COPIES_BITS in traits or (integer and (Trait.SIGN_BLIND in traits or arguments.get("mode") is CmpMode.EQ)):
        for other in (signed(dtype), unsigned(dtype)):
            if changed := _viewed_as(sequence, form, arguments, other):
                sequence.emit(form, changed)
                return True
    opposite = signed(dtype) if dtype.kind == "u" else unsigned(dtype)
    widens = Trait.WIDENS in traits and not (is_float(dtype) and Trait.ROUNDS_EACH_STEP in traits)
    if Trait.COMPARES in traits and dtype == I32:
        _by_equality(sequence, form, **form.declared(arguments))
    elif integer and Trait.ORDERS in traits and opposite in form.types[sequence.target]:
        sign = 1 << bit_width(dtype) - 1  # Adding it maps one type's order onto the other's.
        _staged(
            sequence,
            form,
            arguments,
            opposite,
            lambda dst, src: sequence.TADDS(dst, viewed(src, dst.dtype), sign),
            lambda value: (value + sign).convert(opposite) if value.is_const else value + sign,
        )
    elif dtype in _WIDER and widens:
        wider = _WIDER[dtype]
        _staged(
            sequence,
            form,
            arguments,
            wider,
            sequence.TCVT,
            lambda value: ir.const(value.value, wider) if value.is_const else value.convert(dtype).convert(wider),
        )
    elif integer and form.in_two_steps:
        spreading, operation = form.in_two_steps
        spread = sequence.like("spread", arguments["dst"])
        sequence.call(spreading, spread, arguments["src1"])
        sequence.call(operation, arguments["dst"], arguments["src0"], spread)
    elif "indices" in arguments and form.operand("src").role is Role.ADDRESSED:
        with sequence.each_element(arguments["dst"]) as at:
            offset, width = sequence.read("offset", arguments["indices"], *at), arguments["src"].shape[1]
            sequence.copy_element(arguments["dst"], at, arguments["src"], (offset // width, offset % width))
    elif integer and form.on_scalars:
        _one_by_one(sequence, form, arguments, form.on_scalars)
    else:
        return False
    return True


RULES = (_retyped,)
