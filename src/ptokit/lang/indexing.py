"""Subscripts of tensors, and the checks that tiles share. Unlike Python's, they never clip or count from the end."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ptokit import ir
from ptokit.dtypes import BLOCK_TYPES, U64, is_float, name_of
from ptokit.errors import Fault
from ptokit.ir.naming import Placeholder
from ptokit.lang import scalars
from ptokit.lang.builder import Builder

_DEEPEST = 6  # How far into a slice's bounds to look for a constant length.


def within(value: ir.Expr, limit: ir.Expr) -> ir.Expr:
    """0 <= value <= limit, for a limit that is not negative."""
    return value.convert(U64) <= limit.convert(U64)


def mend_for(bounds: Iterable[ir.Expr], otherwise: str) -> str:
    """A negative constant is most likely meant as it would be in Python."""
    if any(bound.is_const and bound.value < 0 for bound in bounds):
        return "a kernel does not count from the end, so write x.shape[0] - 1 or t.valid_cols - 1 for -1"
    return otherwise


def check_index(builder: Builder, index: ir.Expr, extent: ir.Expr, place: str) -> None:
    mend = mend_for([index], "keep it from 0 to one less than that")
    message = f"index {{}} is outside {place}, which has {{}}; {mend}"
    builder.check(index.convert(U64) < extent.convert(U64), message, index, extent)


def _add_terms(builder: Builder, terms: Counter[ir.Expr], expr: ir.Expr, factor: int, depth: int = 0) -> None:
    """Add factor × expr to a sum that counts how often it holds each term."""
    value = builder.definitions.get(expr, expr) if depth < _DEEPEST else expr
    if value.is_const:
        terms[ir.ONE] += factor * value.value
    elif value.op in ("add", "sub") and depth < _DEEPEST:
        _add_terms(builder, terms, value.args[0], factor, depth + 1)
        _add_terms(builder, terms, value.args[1], factor if value.op == "add" else -factor, depth + 1)
    elif value.op == "mul" and any(arg.is_const for arg in value.args):
        other, constant = sorted(value.args, key=lambda arg: arg.is_const)
        _add_terms(builder, terms, other, factor * constant.value, depth + 1)
    else:
        terms[expr] += factor


def _length(builder: Builder, start: ir.Expr, stop: ir.Expr) -> ir.Expr:
    """stop - start: a constant if it is one, or else a form that later passes can match with a tile's valid extent."""
    total = builder.definitions.get(stop, stop)
    if total.op == "add" and start in total.args:
        return total - start
    if start is not ir.ZERO:
        terms: Counter[ir.Expr] = Counter()
        _add_terms(builder, terms, stop, 1)
        _add_terms(builder, terms, start, -1)
        constant = terms.pop(ir.ONE, 0)
        if not any(terms.values()):
            return ir.const(constant)
    return stop - start


def subview(builder: Builder, view: ir.View, index: Any) -> ir.View:
    parts = list(index) if isinstance(index, tuple) else [index]
    spare = len(view.axes) - sum(part is not None and part is not ... for part in parts)
    if spare < 0:
        raise Fault(f"too many indices: {view.name} has {len(view.axes)} axes here")
    gap = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    parts[gap : gap + 1] = [slice(None)] * spare

    origin = list(view.origin)
    kept: list[tuple[int | None, ir.Expr, ir.Expr]] = []
    remaining = enumerate(zip(view.axes, view.shape, strict=True))
    for part in parts:
        if part is None:
            kept.append((None, ir.ONE, ir.ONE))
            continue
        position, (axis, extent) = next(remaining)
        place = f"axis {position} of {view.name}"
        if isinstance(part, slice):
            if part.step is not None and scalars.lift(part.step) is not ir.ONE:
                raise Fault("a slice in a kernel has no step; pass a strided array, or use MGATHER")
            start, length = checked_slice(builder, part, extent, place, "shorten the last block with min()")
            kept.append((axis, length, view.step(position)))
        else:
            start = scalars.integer(part, "an index")
            check_index(builder, start, extent, place)
        if axis is not None:
            origin[axis] += start * view.step(position)
    return view._replace(origin=tuple(origin)).along(kept)


def checked_slice(builder: Builder, part: slice, extent: ir.Expr, place: str, mend: str) -> tuple[ir.Expr, ir.Expr]:
    """A slice's start and length."""
    start = ir.ZERO if part.start is None else scalars.integer(part.start, "a slice bound")
    stop = extent if part.stop is None else scalars.integer(part.stop, "a slice bound")
    message = f"slice {{}}:{{}} is outside {place}, which has {{}}; {mend_for([start, stop], mend)}"
    builder.check(within(start, stop) & within(stop, extent), message, start, stop, extent)
    return start, _length(builder, start, stop)


def _require_numbers(buffer: ir.Buffer) -> None:
    if buffer.dtype in BLOCK_TYPES:
        raise Fault(f"{buffer.name} holds {name_of(buffer.dtype)}, which is no number by itself; view it as uint8")


def read_element(builder: Builder, source: ir.Buffer, row: ir.Expr, col: ir.Expr) -> ir.Expr:
    _require_numbers(source)
    variable = ir.variable(Placeholder(f"{source.name}_element"), scalars.scalar_type(source.dtype))
    builder.emit(ir.ReadElement(variable, source, row, col))
    return variable


def write_element(builder: Builder, target: ir.Buffer, row: ir.Expr, col: ir.Expr, value: Any) -> None:
    _require_numbers(target)
    lifted = scalars.lift(value)
    if is_float(lifted.dtype) and not is_float(target.dtype):
        raise Fault(f"{target.name} holds {target.dtype}, not floats; convert the value with int()")
    builder.emit(ir.WriteElement(target, row, col, lifted))
