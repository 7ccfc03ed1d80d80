"""Instructions on element types that the chip lacks for them."""

import operator
import re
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
from ptokit.passes.ascend.aliases import viewed
from ptokit.passes.ascend.sequence import Sequence

_MOVES = re.compile(r"TSELS?|TEXPANDS|T(ROW|COL)EXPAND|TGATHER|TSCATTER")
_SIGN_BLIND = re.compile(r"T(PART|ROWEXPAND|COLEXPAND)?(ADD|SUB|MUL|NEG|SHL)S?|T(ROW|COL)(SUM|PROD)")
_ORDERING = re.compile(r"T(PART|(ROW|COL)(ARG|EXPAND)?)?(MIN|MAX)S?|TCMPS?")
# In a wider type these would round otherwise, or read an undefined element.
_NEVER_WIDER = re.compile(r"TMADD|TMULA|TAXPY|TSCATTER|TGATHER")
_WIDER = {I8: I16, U8: I16, I16: I32, U16: I32, F16: F32, BF16: F32}
_SCALAR: dict[str, Callable[..., ir.Expr]] = {
    **{f"T{name.upper()}": getattr(operator, name) for name in ("add", "sub", "mul", "xor", "neg", "abs")},
    "TAND": operator.and_,
    "TOR": operator.or_,
    "TNOT": operator.invert,
    "TSHL": operator.lshift,
    "TSHR": operator.rshift,
    "TDIV": operator.truediv,
    "TREM": operator.mod,
    "TFMOD": lambda a, b: ir.apply("rem", a, b),
    "TMIN": ir.minimum,
    "TMAX": ir.maximum,
    "TRELU": lambda a: ir.maximum(a, 0),
    "TEXPAND": lambda a: a,
}


def _typed(form: Form) -> Iterator[Operand]:
    """The operands that have the instruction's element type."""
    group = {form.typed, *(part.like for part in form.operands if part.name == form.typed)}
    for part in form.operands:
        positions = "ARG" in form.name and part is form.operands[-2] and form.family == "reduce"
        if part.name in group or (part.like and part.like in group) or (form.family == "reduce" and not positions):
            yield part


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
        region = _region(form, part.name, value, arguments)
        changed[part.name] = sequence.like(f"{value.name}_{dtype}", value, dtype, *region)
        if part.access.reads:
            copy(changed[part.name], value)
        if part.access.writes:
            results.append((value, changed[part.name]))
    sequence.emit(form, changed)
    for tile, staged in results:
        if form.family == "reduce":
            with sequence.resized(tile, staged.rows, staged.cols):
                copy(tile, staged)
        else:
            copy(tile, staged)


def _region(form: Form, name: str, tile: ir.Tile, arguments: dict[str, Any]) -> tuple[ir.Expr, ir.Expr]:
    """The part of an operand that the instruction touches."""
    if form.family == "partial":
        return ir.minimum(tile.rows, arguments["dst"].rows), ir.minimum(tile.cols, arguments["dst"].cols)
    ranged = arguments["dst" if form.family == "broadcast" else form.typed]
    line = name != "src" if form.family == "reduce" else form.family == "broadcast" and name in ("src", "src1")
    if line:
        return (ranged.rows, ir.ONE) if form.name.startswith("TROW") else (ir.ONE, ranged.cols)
    return (ir.ONE, ir.ONE) if (form.name, name) == ("TCMPS", "src1") else (ranged.rows, ranged.cols)


def _by_equality(sequence: Sequence, form: Form, dst: ir.Tile, mode: CmpMode, **sources: Any) -> None:
    """a2a3 compares int32 only for equality, and a <= b exactly when min(a, b) == a."""
    left, right = sources.values()
    if form.name == "TCMPS" and isinstance(right, ir.Tile):
        right = sequence.read("bound", right, 0, 0)
    suffix = "" if isinstance(right, ir.Tile) else "S"
    result = dst if mode in (CmpMode.LE, CmpMode.GE) else sequence.mask("opposite", left)
    work = sequence.like("work", left)
    if mode is CmpMode.NE:
        sequence.call(f"TCMP{suffix}", result, left, right, CmpMode.EQ)
    else:
        sequence.call(("TMIN" if mode in (CmpMode.LE, CmpMode.GT) else "TMAX") + suffix, work, left, right)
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
    dtype, name = arguments[form.typed].dtype, form.name
    integer = dtype.kind in "iu"
    if _MOVES.fullmatch(name) or (integer and (_SIGN_BLIND.fullmatch(name) or arguments.get("mode") is CmpMode.EQ)):
        for other in (signed(dtype), unsigned(dtype)):
            if changed := _viewed_as(sequence, form, arguments, other):
                sequence.emit(form, changed)
                return True
    opposite = signed(dtype) if dtype.kind == "u" else unsigned(dtype)
    widens = form.family in ("tile-tile", "unary", "tile-scalar", "compare", "broadcast", "partial", "reduce")
    rounds_each_step = is_float(dtype) and name.endswith(("SUM", "PROD"))
    if name in ("TCMP", "TCMPS") and dtype == I32:
        _by_equality(sequence, form, **form.declared(arguments))
    elif integer and _ORDERING.fullmatch(name) and opposite in form.types[sequence.target]:
        sign = 1 << bit_width(dtype) - 1  # Adding it maps one type's order onto the other's.
        _staged(
            sequence,
            form,
            arguments,
            opposite,
            lambda dst, src: sequence.TADDS(dst, viewed(src, dst.dtype), sign),
            lambda value: (value + sign).convert(opposite) if value.is_const else value + sign,
        )
    elif dtype in _WIDER and widens and not _NEVER_WIDER.fullmatch(name) and not rounds_each_step:
        wider = _WIDER[dtype]
        _staged(
            sequence,
            form,
            arguments,
            wider,
            sequence.TCVT,
            lambda value: ir.const(value.value, wider) if value.is_const else value.convert(dtype).convert(wider),
        )
    elif integer and (parts := re.fullmatch("(T...EXPAND)(.+)", name)):
        spread = sequence.like("spread", arguments["dst"])
        sequence.call(parts[1], spread, arguments["src1"])
        sequence.call(f"T{parts[2]}", arguments["dst"], arguments["src0"], spread)
    elif name == "TGATHER" and "indices" in arguments:
        with sequence.each_element(arguments["dst"]) as at:
            offset, width = sequence.read("offset", arguments["indices"], *at), arguments["src"].shape[1]
            sequence.copy_element(arguments["dst"], at, arguments["src"], (offset // width, offset % width))
    elif integer and (operation := _SCALAR.get(name) or _SCALAR.get(name.removesuffix("S"))):
        _one_by_one(sequence, form, arguments, operation)
    else:
        return False
    return True


RULES = (_retyped,)
