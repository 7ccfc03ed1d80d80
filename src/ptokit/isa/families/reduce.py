"""Reductions of each row to one column, and of each column to one row."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ptokit.dtypes import BF16, F16, F32, F64, I16, I32, I64, U16, U32, U64, Array, DType, is_float
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    ZERO,
    Condition,
    Expr,
    Map,
    Reduce,
    Statement,
    Tile,
    acc,
    const,
    item,
    load,
    maximum,
    minimum,
    select,
)
from ptokit.isa.costs import (
    A5_FEW_STEPS,
    A5_LIKE_ADD,
    ALIKE,
    STEPS,
    TESTS,
    Cost,
    Costs,
    assumed,
)
from ptokit.isa.examples import Given
from ptokit.isa.families.arithmetic import EXTREMES, IEEE
from ptokit.isa.families.shared.elementwise import DST, covers, same_shape
from ptokit.isa.model import Data, Form, Operand, Option, Types
from ptokit.isa.numerics import exact, formats
from ptokit.isa.targets import A2A3_NUMBERS, A5_NUMBERS, CHIP_INTEGERS, NUMBERS, by_target
from ptokit.isa.traits import ChipLimits, Column, Computes, Spread, Trait


class _Direction(NamedTuple):
    prefix: str
    axis: int
    line: str
    spread: Spread
    column: Column

    @property
    def slot(self) -> str:
        return self.spread.value

    def keep(self, row: Any, col: Any, reduced: Any) -> tuple[Any, Any]:
        """A pair of rows and columns, with the reduced axis replaced."""
        return (row, reduced) if self.axis else (reduced, col)

    def extents(self, src: Tile) -> tuple[Expr, Expr]:
        return self.keep(src.rows, src.cols, ONE)

    def temporary(self, src: Tile, dtype: DType) -> Tile:
        return Tile(dtype, self.keep(*src.shape, 1), "reduced")


_ROWS = _Direction("TROW", 1, "row r", Spread.PER_ROW, Column.IF_SINGLE)
_COLS = _Direction("TCOL", 0, "column c", Spread.PER_COL, Column.NEVER)
_RANGE = "The reduction ranges over src's valid region, and a result's valid region need only be large enough."


def _declare(
    name: str,
    direction: _Direction,
    results: tuple[Operand, ...],
    traits: Trait,
    costs: Costs,
    computes: Computes,
    **details: Any,
) -> Form:
    def requires(src: Tile, **others: Any) -> Iterator[Condition]:
        for result in results:
            yield covers(result.name, others[result.name], *direction.extents(src))
        if Trait.FINDS_POSITION in traits:
            length = src.cols if direction.axis else src.rows
            yield Condition(length > 0, f"{name} finds no position in an empty line; skip it with an `if`")

    names = [*(result.name for result in results), "src"]
    details["constraints"] = (_RANGE, *details.get("constraints", ()))
    return Form(
        name,
        "reduce",
        operands=(
            *(result._replace(spread=direction.spread, column=direction.column) for result in results),
            Operand("src", spread=Spread.EACH),
        ),
        typed="src",
        over="src",
        traits=traits | Trait.REDUCES | Trait.WIDENS,
        computes=computes,
        costs=costs.row_by_row(),
        requires=requires,
        distinct=tuple((a, b) for at, a in enumerate(names) for b in names[at + 1 :]),
        scratch=same_shape("src") if direction.axis or Trait.FINDS_POSITION in traits else None,
        **details,
    )


_STRIPES = 32  # A GPU's warp, and a whole number of any CPU's vectors.
_STRIPED = Option("striped", bool, False, exported=False)
_STRIPED_ORDER = (
    f"With striped, column c is added to partial sum c % {_STRIPES} and the partial sums are folded in halves, which "
    "vector units can run; 16-bit floats are then added in float32. The export is the same call, in the chip's order."
)


def _striped_sum(values: Array) -> Array:
    wide = values.astype(F32) if values.dtype in (F16, BF16) else values
    partial = np.zeros((len(wide), _STRIPES), wide.dtype)
    for start in range(0, wide.shape[1], _STRIPES):
        block = wide[:, start : start + _STRIPES]
        partial[:, : block.shape[1]] += block
    partial, half = partial.T.copy(), _STRIPES
    while half := half // 2:
        partial = partial[:half] + partial[half:]
    return partial.T.astype(values.dtype)


def _accumulation(direction: _Direction, suffix: str, types: Types, costs: Costs) -> Form:
    may_stripe = direction is _ROWS and suffix == "SUM"
    word, ufunc, combine, start = _ACCUMULATIONS[suffix]
    axis = direction.axis

    def reference(dst: Data, src: Data, striped: bool = False) -> None:
        if striped:
            total = _striped_sum(src.read())
        else:
            values = src.read().T if axis else src.read()
            steps = np.empty((len(values) + 1, values.shape[1]), src.dtype)
            steps[0], steps[1:] = start, values
            total = ufunc.accumulate(steps, 0, src.dtype)[-1:]
            total = total.T if axis else total
        dst.write(exact.canonical(total) if is_float(src.dtype) else total)

    def expand(dst: Tile, src: Tile, striped: bool = False) -> Iterator[Statement]:
        dtype, value = src.dtype, formats.widen(load(src), src.dtype)
        step, identity = combine(acc(value.dtype), item(value.dtype)), const(start, value.dtype)
        if not is_float(dtype):
            yield Reduce(src.rows, src.cols, dst, value, step, identity, axis)
            return
        step = step if striped or dtype == value.dtype else formats.widen(formats.narrow(step, dtype), dtype)
        total = direction.temporary(src, value.dtype)
        yield Reduce(src.rows, src.cols, total, value, step, identity, axis, stripes=_STRIPES if striped else 1)
        yield Map(*direction.extents(src), dst, formats.narrow(load(total), dtype))

    return _declare(
        direction.prefix + suffix,
        direction,
        (DST._replace(like="src"),),
        Trait.SIGN_BLIND | Trait.ROUNDS_EACH_STEP | Trait.INEXACT_ON_CHIP,
        costs,
        Computes.SUM if ufunc is np.add else Computes.PRODUCT,
        summary=f"dst{direction.slot} = the {word} of {direction.line} of src.",
        reference=reference,
        expand=expand,
        types=types,
        chip=ChipLimits(identity=lambda dtype: start),
        options=(_STRIPED,) * may_stripe,
        rulings=(
            f"It starts from {start} and goes in ascending order, wrapping or rounding to src's type at each step.",
            *(_STRIPED_ORDER,) * may_stripe,
            IEEE,
        ),
    )


_ACCUMULATIONS: dict[str, tuple[str, np.ufunc, Callable[[Expr, Expr], Expr], int]] = {
    "SUM": ("sum", np.add, operator.add, 0),
    "PROD": ("product", np.multiply, operator.mul, 1),
}


def _best_position(values: Array, axis: int, largest: bool) -> Array:
    if is_float(values.dtype):
        wide = exact.canonical(values.astype(F64) * (1 if largest else -1))
        best = wide == np.fmax.reduce(wide, axis, keepdims=True)
        values, largest = best.astype(np.uint8) + (best & ~np.signbit(wide)), True
    position: Array = (np.argmax if largest else np.argmin)(values, axis, keepdims=True)
    return position


def _best_value(values: Array, axis: int, largest: bool) -> Array:
    if not is_float(values.dtype):
        limits = np.iinfo(values.dtype)
        ufunc, worst = (np.maximum, limits.min) if largest else (np.minimum, limits.max)
        best: Array = ufunc.reduce(values, axis, keepdims=True, initial=worst)
        return best
    if values.shape[axis] and values.dtype in (F16, F32, F64):
        plain: Array = (np.maximum if largest else np.minimum).reduce(values, axis, keepdims=True)
        if np.count_nonzero(abs(plain) > 0) == plain.size:  # With no zero or NaN, only one value can be meant.
            return plain
    values = np.insert(values, 0, np.nan, axis)
    return exact.canonical(np.take_along_axis(values, _best_position(values, axis, largest), axis))


def _reduce_keys(dst: Tile, src: Tile, axis: int, largest: bool) -> Reduce:
    key = formats.order_key(load(src), src.dtype, largest)
    step = (maximum if largest else minimum)(acc(key.dtype), item(key.dtype))
    return Reduce(src.rows, src.cols, dst, key, step, formats.losing_key(src.dtype, largest), axis)


def _extreme(direction: _Direction, largest: bool, types: Types, costs: Costs) -> Form:
    def expand(dst: Tile, src: Tile) -> Iterator[Statement]:
        keys = direction.temporary(src, formats.losing_key(src.dtype, largest).dtype) if is_float(src.dtype) else dst
        yield _reduce_keys(keys, src, direction.axis, largest)
        if keys is not dst:
            yield Map(*direction.extents(src), dst, formats.from_order_key(load(keys), src.dtype, largest))

    return _declare(
        direction.prefix + ("MAX" if largest else "MIN"),
        direction,
        (DST._replace(like="src"),),
        Trait.ORDERS,
        costs,
        Computes.GREATEST if largest else Computes.LEAST,
        summary=f"dst{direction.slot} = the {'greatest' if largest else 'least'} of {direction.line} of src.",
        reference=lambda dst, src: dst.write(_best_value(src.read(), direction.axis, largest)),
        expand=expand,
        types=types,
        chip=ChipLimits(identity=lambda dtype: _best_value(np.empty((1, 0), dtype), 1, largest).item()),
        rulings=(EXTREMES, "Reducing nothing gives the value that loses to every other: NaN, or an integer's limit."),
    )


def _position(direction: _Direction, largest: bool, with_value: bool, types: Types, costs: Costs) -> Form:
    name, axis = direction.prefix + ("ARGMAX" if largest else "ARGMIN"), direction.axis
    index_name = "dst_index" if with_value else "dst"
    if with_value and direction is _COLS:  # The chips give narrower values only with 16-bit positions.
        types = {target: [t for t in listed if not target or t.itemsize == 4] for target, listed in types.items()}

    def check(target: str | None, **tiles: Tile) -> None:
        allowed, dtype = (I32, U32) if target else (I32, U32, I64, U64), tiles[index_name].dtype
        if dtype not in allowed:
            raise Fault(f"{name} gives positions in {index_name} as {', '.join(map(str, allowed))}, not {dtype}")

    @np.errstate(all="ignore")
    def reference(src: Data, **outputs: Data) -> None:
        values, index = src.read(), outputs[index_name]
        index.write(_best_position(values, axis, largest).astype(index.dtype))
        if with_value:
            outputs["dst"].write(_best_value(values, axis, largest))

    def expand(src: Tile, **outputs: Tile) -> Iterator[Statement]:
        key, index = formats.order_key(load(src), src.dtype, largest), outputs[index_name]
        best, never = direction.temporary(src, key.dtype), formats.losing_key(index.dtype, largest=False)
        yield _reduce_keys(best, src, axis, largest)
        wins = key.eq(load(best, *direction.keep(ROW, COL, ZERO)))
        candidate = select(wins, (COL if axis else ROW).convert(index.dtype), never)
        yield Reduce(src.rows, src.cols, index, candidate, minimum(acc(index.dtype), item(index.dtype)), never, axis)
        if with_value:
            yield Map(*direction.extents(src), outputs["dst"], formats.from_order_key(load(best), src.dtype, largest))

    found = f"the {'greatest' if largest else 'least'} of {direction.line} of src"
    return _declare(
        name,
        direction,
        (DST._replace(like="src"), DST._replace(name="dst_index")) if with_value else (DST,),
        Trait.ORDERS | Trait.FINDS_POSITION,
        costs,
        Computes.GREATEST if largest else Computes.LEAST,
        summary=f"dst{direction.slot} = "
        + (f"{found}, and dst_index{direction.slot} its position." if with_value else f"the position of {found}."),
        reference=reference,
        expand=expand,
        types=types,
        check=check,
        constraints=(
            "Positions are int32 or uint32, or 64 bits wide without a target.",
            "There is at least one element to choose from.",
        ),
        rulings=(
            "The lowest position wins a tie, a number beats a NaN, -0 is below +0, and NaNs alone give 0.",
            "Without a target a 64-bit source is allowed, which the formal specification refuses.",
        ),
        example={index_name: Given(dtype=I32)},
    )


def _searches(
    direction: _Direction, types: Types, costs: Costs, position_types: Types, position_costs: Costs
) -> Iterator[Form]:
    for largest in (True, False):
        yield _extreme(direction, largest, types, costs)
        for with_value in (False, True):
            yield _position(direction, largest, with_value, position_types, position_costs)


_NARROW = by_target(NUMBERS, A2A3_NUMBERS, A2A3_NUMBERS)
_ROW_TYPES = by_target(NUMBERS, (*A2A3_NUMBERS, I64, U64), A2A3_NUMBERS)
_COLUMN_TYPES = by_target(NUMBERS, A5_NUMBERS, A2A3_NUMBERS)
_A5_LATENCY = assumed("each row ends in one reduction, at its latency in VfSimulator's configs/isa.json at 3ae8b77a")
_A5_ROW_SUM, _A5_ROW_EXTREME = (Cost(55, 2, _A5_LATENCY, per_row=latency) for latency in (22, 16))
_A5_LONGER_ROW = Cost(55, 4, STEPS, per_row=30)

FORMS = (
    _accumulation(_ROWS, "SUM", _ROW_TYPES, Costs(Cost(46, 1, TESTS, per_row=6), _A5_ROW_SUM)),
    _accumulation(_ROWS, "PROD", _NARROW, Costs(Cost(24, 2, STEPS, per_row=150), _A5_LONGER_ROW)),
    *_searches(
        _ROWS,
        _ROW_TYPES,
        Costs(Cost(32, 1, TESTS, per_row=6), _A5_ROW_EXTREME),
        position_types=_NARROW,
        position_costs=Costs(Cost(80, 7, STEPS, per_row=7), _A5_LONGER_ROW),
    ),
    _accumulation(_COLS, "SUM", _COLUMN_TYPES, Costs(Cost(0, 2, TESTS, per_row=18), A5_LIKE_ADD)),
    _accumulation(
        _COLS,
        "PROD",
        by_target(NUMBERS, (I16, I32, U16, U32, F16, BF16, F32), A2A3_NUMBERS),
        Costs(Cost(0, 2, ALIKE, per_row=38), A5_LIKE_ADD),
    ),
    *_searches(
        _COLS,
        _COLUMN_TYPES,
        Costs(Cost(0, 2, TESTS, per_row=38), A5_LIKE_ADD),
        position_types=by_target(NUMBERS, (*CHIP_INTEGERS, F16, F32), (U16, U32, F16, F32)),
        position_costs=Costs(Cost(48, 7, STEPS, per_row=80), A5_FEW_STEPS),
    ),
)
