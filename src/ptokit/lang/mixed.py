"""Scalars whose type depends on the path that a run takes, such as a total that starts as 0 and has floats added.

The variable has the widest of its types, and holds the same number that Python would. Where it could not, the kernel
is refused or stops with a fault. A second variable says which type Python would have, for the few uses that can tell.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ptokit import ir
from ptokit.dtypes import BOOL, F64, I64, U64, DType
from ptokit.errors import Location
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import uses

PROMOTION = (BOOL, I64, U64, F64)
EXACT_IN_A_FLOAT = 2**53
_MENDS = {
    U64: "is a uint64 on one run-time path, and on another {value}, which a uint64 cannot be; give it one type on all "
    "paths, with np.int64() or np.uint64()",
    F64: "is a float on one run-time path, and on another {value}, which a float64 cannot hold exactly; give it one "
    "type on all paths, with float() or int()",
}


class Mixed(ir.Expr):
    """A variable that stands for any of `types`. `kind` holds the place of the present one in PROMOTION."""

    __slots__ = ("kind", "types")

    def __init__(self, name: str, types: frozenset[DType]) -> None:
        super().__init__("var", (), widest(types), name)
        self.types, self.kind = types, ir.variable(f"{name}_type", I64)


@dataclass(eq=False)
class Conversion(ir.Check):
    """A check that a value fits the mixed variable that it is given to. It goes if nothing reads that."""

    target: Mixed


def widest(types: Iterable[DType]) -> DType:
    return max(types, key=PROMOTION.index)


def types_of(value: ir.Expr) -> frozenset[DType]:
    return value.types if type(value) is Mixed else frozenset((value.dtype,))


def kind_of(value: ir.Expr) -> ir.Expr:
    return value.kind if type(value) is Mixed else ir.const(PROMOTION.index(value.dtype))


def variable_for(name: str, values: Iterable[ir.Expr]) -> ir.Expr:
    types = frozenset[DType]().union(*map(types_of, values))
    return Mixed(name, types) if len(types) > 1 else ir.variable(name, *types)


def fits(value: ir.Expr, dtype: DType) -> ir.Expr:
    """Whether a wider type holds the same number."""
    if value.dtype in (BOOL, dtype):
        return ir.TRUE
    if dtype == U64:
        return value >= 0
    if value.op == "extent" or value.op == "valid":
        return ir.TRUE
    if value.is_const:
        return ir.const(float(value.value) == value.value, BOOL)
    return value <= EXACT_IN_A_FLOAT if value.dtype == U64 else abs(value).convert(U64) <= EXACT_IN_A_FLOAT


def misfit(dtype: DType, value: object) -> str:
    return _MENDS[dtype].format(value=value)


def conversion(target: Mixed, value: ir.Expr, location: Location | None, unless: ir.Expr = ir.FALSE) -> ir.Block:
    holds = unless | fits(value, target.dtype)
    if holds is ir.TRUE:
        return []
    message = f"`{target.payload}` {misfit(target.dtype, '{}')}"
    return [Conversion(ir.Condition(holds, message, (value,)), target, location=location)]


def select(builder: Builder, condition: ir.Expr, yes: ir.Expr, no: ir.Expr) -> ir.Expr:
    if condition.is_const:
        return yes if condition.value else no
    if yes.dtype == no.dtype and type(yes) is not Mixed and type(no) is not Mixed:
        return ir.select(condition, yes, no)
    chosen = Mixed("choice", types_of(yes) | types_of(no))
    builder.block += conversion(chosen, yes, builder.location, unless=~condition)
    builder.block += conversion(chosen, no, builder.location, unless=condition)
    builder.emit(ir.Assign(chosen, ir.select(condition, yes.convert(chosen.dtype), no.convert(chosen.dtype))))
    builder.emit(ir.Assign(chosen.kind, ir.select(condition, kind_of(yes), kind_of(no))))
    return chosen


def plain(builder: Builder, value: ir.Expr) -> ir.Expr:
    """The value, with its widest type on every path."""
    if type(value) is not Mixed:
        return value
    return builder.emit(ir.Assign(ir.variable(value.payload, value.dtype), value)).variable


def result(builder: Builder, op: str, value: ir.Expr, operands: list[ir.Expr], least: DType) -> ir.Expr:
    """An operation's `value` was computed in the widest type. Where Python has only integers, it must be theirs."""
    if Mixed not in map(type, operands):
        return value
    floor = widest([least, *(min(types_of(operand), key=PROMOTION.index) for operand in operands)])
    types = frozenset(widest((floor, dtype)) for operand in operands for dtype in types_of(operand))
    if len(types) == 1:
        return plain(builder, value)
    held, kind = Mixed("result", types), ir.const(PROMOTION.index(floor))
    for operand in operands:
        kind = ir.maximum(kind, kind_of(operand))
    is_wide = kind.eq(PROMOTION.index(held.dtype))
    holds = is_wide | _agrees(op, value, operands)
    if holds is not ir.TRUE:
        message = f"this result {misfit(held.dtype, 'an integer near {}')}"
        builder.emit(Conversion(ir.Condition(holds, message, (value.convert(I64),)), held))
    # An integer's zero has no sign, and adding 0.0 clears that of a float's.
    builder.emit(ir.Assign(held, ir.select(is_wide, value, value + 0.0) if held.dtype == F64 else value))
    builder.emit(ir.Assign(held.kind, kind))
    return held


def _agrees(op: str, value: ir.Expr, operands: list[ir.Expr]) -> ir.Expr:
    """Whether arithmetic in the wide type gave what that of integers would."""
    if value.dtype == F64:
        agrees = abs(value) < float(EXACT_IN_A_FLOAT)
        for operand in operands:
            agrees &= fits(operand, F64)
        return agrees
    if value.dtype != U64:
        return ir.TRUE
    first, last = operands[0], operands[-1]
    if op in ("neg", "not"):
        return first.eq(0) if op == "neg" else ir.FALSE
    signed = next((operand for operand in operands if operand.dtype == I64), ir.ZERO)
    if op == "sub":
        below = first.convert(U64) < last.convert(U64)
        return (signed < 0) | ~below if signed is last else (signed >= 0) & ~below
    return (signed >= 0) | (value.convert(I64) >= 0)


def drop_unneeded(builder: Builder) -> None:
    """Most mixed variables are never asked their type, and a name that is reused for another type is never read."""
    statements = list(ir.walk(builder.block))
    kinds = {step.variable.kind for step in statements if type(step) is ir.Assign and type(step.variable) is Mixed}
    if not kinds:
        return
    sources: dict[ir.Expr | None, list[ir.Expr]] = {None: []}
    for step in statements:
        if isinstance(step, ir.Assign):
            sources.setdefault(step.variable, []).extend(step.value.leaves)
        elif isinstance(step, Conversion):
            sources.setdefault(step.target, []).extend(step.condition.holds.leaves)
        else:
            sources[None] += [leaf for expr in uses.expressions_of(step) for leaf in expr.leaves]
    needed = sources.pop(None)
    for variable in needed:
        needed += sources.pop(variable, ())
    unneeded = sources.keys()
    dropped: set[ir.Expr | None] = {*(kinds & unneeded)}

    def keep_needed(step: ir.Statement) -> None:
        if isinstance(step, Conversion):
            if step.target not in unneeded:
                builder.emit(ir.Check(step.condition))
        elif not (isinstance(step, ir.Assign) and step.variable in dropped):
            builder.block.append(step)

    while more := {variable for variable in unneeded - dropped if not dropped.isdisjoint(sources[variable])}:
        dropped |= more
    uses.rewrite(builder, keep_needed)
