"""Iterators in a kernel. They take their steps when compiling, so what loops over one is unrolled."""

from __future__ import annotations

import array
import collections
import gc
from collections.abc import Iterator, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import I64, U64
from ptokit.errors import Fault
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.limits import MOST_ELEMENTS, require_short
from ptokit.lang.values import DICT_VIEWS, RUN_TIME, Opaque, Range

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator

_FIXED = (tuple, range, str, bytes, frozenset)
_CHANGING = (list, dict, set, np.ndarray, collections.deque, bytearray, array.array)


class Lazy(Opaque):
    """An iterator that the kernel made."""

    noun = "an iterator"

    def __init__(self, builder: Builder, items: Iterator[Any]) -> None:
        self.builder, self.items = builder, items
        builder.ownership.made(self)

    def __iter__(self) -> Lazy:
        return self

    def __next__(self) -> Any:
        self.builder.ownership.advance(self)
        self.builder.budget.spend(steps=1)
        return next(self.items)

    @property
    def has_run_time_flow(self) -> bool:
        """Whether its items may come from run-time loops or branches, so that only a `for` can take them."""
        return False


def has_run_time_flow(value: Any) -> bool:
    return isinstance(value, Range) or (isinstance(value, Lazy) and value.has_run_time_flow)


def iterable(scope: Evaluator, value: Any) -> Any:
    """What a loop over the value really loops over: itself, unless its class has Python code for `__iter__`."""
    method = None if type(value) in _FIXED else scope.python.user_method(value, "__iter__")
    if method is None:
        return value
    items = scope.call(method, [value])
    if scope.python.user_method(items, "__next__"):
        return Lazy(scope.builder, iter(lambda: scope.python.apply(next, items), Lazy))
    return items


def iterate(scope: Evaluator, value: Any) -> Iterator[Any]:
    value = iterable(scope, value)
    if isinstance(value, Lazy):
        return value
    if isinstance(value, Range):
        raise Fault("a run-time range cannot be unrolled; loop over it with `for`")
    if isinstance(value, RUN_TIME):
        raise Fault(f"cannot iterate over {scalars.describe(value)}; loop over range() and index it")
    if isinstance(value, _CHANGING):
        scope.python.watch(value)
    elif isinstance(value, DICT_VIEWS):
        scope.python.watch(*gc.get_referents(value))
    elif isinstance(value, Iterator):
        raise Fault("this iterator was made outside the kernel, and compiling would use it up; pass a tuple instead")
    elif not isinstance(value, _FIXED):
        value = scope.python.apply(_at_most_the_limit, value)
    items: Iterator[Any] = iter(value)
    return items


def _at_most_the_limit(value: Any) -> tuple[Any, ...]:
    items = tuple(item for _, item in zip(range(MOST_ELEMENTS + 1), value, strict=False))
    require_short(len(items))
    return items


def known_length(value: Any) -> int:
    """How many items a built-in container has, or 0 for anything else."""
    if isinstance(value, range):
        return max(-((value.start - value.stop) // value.step), 0)  # `len` refuses a huge one.
    is_built_in = type(value) in _FIXED or type(value) in _CHANGING
    return len(value) if is_built_in and isinstance(value, Sized) else 0


def elements(scope: Evaluator, value: Any) -> list[Any]:
    if type(value) is tuple:
        return list(value)
    require_short(known_length(value))
    return list(iterate(scope, value))


def run_time_range(builder: Builder, arguments: list[Any]) -> Range:
    if not 1 <= len(arguments) <= 3:
        raise Fault("write a run-time loop as `for name in range(start, stop, step)`")
    bounds = [scalars.integer(argument, "a bound of range") for argument in arguments]
    for argument, bound in zip(map(scalars.lift, arguments), bounds, strict=True):
        if argument.dtype == U64:
            builder.check(bound >= 0, "a bound of range is {}, which does not fit in int64", argument)
    start, stop, step = (ir.ZERO, bounds[0], ir.ONE) if len(bounds) == 1 else (*bounds, ir.ONE)[:3]
    builder.check(step.ne(0), "the step of range must not be zero")
    return Range(start, stop, step)


def length(span: Range) -> ir.Expr:
    rising = span.step > 0
    low, high = ir.select(rising, span.start, span.stop), ir.select(rising, span.stop, span.start)
    count = ((high - low - 1).convert(U64) // abs(span.step).convert(U64)).convert(I64) + 1
    return ir.select(low < high, count, 0)


def contains(span: Range, item: ir.Expr) -> ir.Expr:
    number = scalars.integer(item, "what `in` looks for in a range")
    rising = span.step > 0
    inside = ir.select(
        rising, (span.start <= number) & (number < span.stop), (span.stop < number) & (number <= span.start)
    )
    distance = ir.select(rising, number - span.start, span.start - number).convert(U64)
    return inside & (distance % abs(span.step).convert(U64)).eq(0) & scalars.compare("eq", number, item)


def backwards(span: Range) -> Range:
    count = length(span)
    last = span.start + (count - 1) * span.step
    return Range(last, ir.select(count > 0, span.start - ir.select(span.step > 0, 1, -1), last), -span.step)
