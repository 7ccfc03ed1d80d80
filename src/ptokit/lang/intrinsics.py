"""The functions that only mean something inside a kernel, and the IR that each one emits."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ptokit import ir
from ptokit.dtypes import F64, I64, U64
from ptokit.errors import Fault, OutsideKernel
from ptokit.isa import INSTRUCTIONS
from ptokit.lang import scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, functions, operands


class Intrinsic:
    # `emit` takes the builder and then the call's arguments. The docstring is each instance's own, below.

    def __init__(self, name: str, emit: Callable[..., Any]) -> None:
        self.__name__, self.emit = name, emit

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise OutsideKernel(f"pto.{self.__name__} can only be used inside a @pto.kernel function")

    def __repr__(self) -> str:
        return f"pto.{self.__name__}"

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        from ptokit.lang.signatures import docstring

        return docstring(self.__name__)

    @property
    def __signature__(self) -> inspect.Signature:
        """The first form's. The docstring lists them all."""
        from ptokit.lang.signatures import overloads_of

        return overloads_of(self.__name__)[0].signature


def _events(wait: Any) -> tuple[ir.Event, ...]:
    events = tuple(wait) if isinstance(wait, tuple | list) else (wait,)
    if not all(event is None or isinstance(event, ir.Event) for event in events):
        raise Fault("wait= takes the event that an instruction returned, or several of them")
    return tuple(event for event in events if event is not None)


def _instruction(name: str, builder: Builder, /, *args: Any, wait: Any = None, **kwargs: Any) -> ir.Event:
    waits = _events(wait)
    call = emitting.call(builder, name, *args, **kwargs)
    call.waits = waits
    return call.event


def declare_tile(builder: Builder, dtype: Any, shape: Any, *extra: Any, **options: Any) -> ir.Tile:
    if extra:
        raise Fault("write pto.Tile(dtype, (rows, columns)), and anything else by keyword, as in loc=pto.TileType.Mat")
    tile = emitting.undeclared(builder, "tile", operands.element_type(dtype), functions.capacity(shape), **options)
    return builder.emit(ir.Declare(tile)).tile


def _require_manual(builder: Builder, name: str) -> None:
    if not builder.manual:
        raise Fault(f"pto.{name} is for @pto.kernel(manual=True); otherwise the compiler does this")


def _place(builder: Builder, tile: Any, address: Any, *, wait: Any = None) -> None:
    _require_manual(builder, "TASSIGN")
    if not isinstance(tile, ir.Tile):
        raise Fault(f"TASSIGN places a tile, not {scalars.describe(tile)}")
    builder.emit(ir.Place(tile, scalars.integer(address, "an address")))


def _pipe(pipe: Any) -> ir.Pipe:
    if not isinstance(pipe, ir.Pipe):
        raise Fault(f"expected a pipe such as pto.Pipe.V, not {scalars.describe(pipe)}")
    return pipe


def _flag(name: str, statement: type[ir.SetFlag | ir.WaitFlag]) -> Intrinsic:
    def emit(builder: Builder, source: Any, target: Any, flag: Any) -> None:
        _require_manual(builder, name)
        builder.emit(statement(_pipe(source), _pipe(target), scalars.integer(flag, "a flag's id")))

    return Intrinsic(name, emit)


def _pipe_barrier(builder: Builder, pipe: Any) -> None:
    _require_manual(builder, "pipe_barrier")
    builder.emit(ir.PipeBarrier(_pipe(pipe)))


def _sync_all(builder: Builder, *, wait: Any = None) -> None:
    builder.emit(ir.SyncAll(_events(wait)))


INTRINSICS = {
    intrinsic.__name__: intrinsic
    for intrinsic in (
        *(Intrinsic(name, functools.partial(_instruction, name)) for name in INSTRUCTIONS),
        Intrinsic("core_id", lambda builder: ir.CORE_ID),
        Intrinsic("core_count", lambda builder: ir.CORE_COUNT),
        Intrinsic("TASSIGN", _place),
        Intrinsic("SYNCALL", _sync_all),
        Intrinsic("pipe_barrier", _pipe_barrier),
        _flag("set_flag", ir.SetFlag),
        _flag("wait_flag", ir.WaitFlag),
    )
}


def _extreme(op: str, builder: Builder, *values: Any) -> ir.Expr:
    lifted = [scalars.lift(value) for value in (values[0] if len(values) == 1 else values)]
    # Python keeps the earlier of two that do not compare.
    return builder.fold(lambda a, b: ir.apply(op, b, a), scalars.promote(*lifted, least=I64))


def _as_int(value: ir.Expr) -> ir.Expr:
    return value if value.dtype == U64 else value.convert(I64)


def _rounded(op: str, value: ir.Expr) -> ir.Expr:
    return _as_int(ir.apply(op, value) if value.dtype == F64 else value)


def bit_length(value: ir.Expr, builder: Builder) -> ir.Expr:
    if value.dtype == F64:
        raise Fault("bit_length() takes an integer")
    return 64 - ir.apply("clz", abs(_as_int(value))).convert(I64)


def _sum(builder: Builder, values: Any, start: Any = 0) -> ir.Expr:
    return builder.fold(operator.add, scalars.promote(start, *values, least=I64))


_OF_ONE_NUMBER: dict[Any, Callable[[ir.Expr], ir.Expr]] = {
    abs: functools.partial(scalars.unary, "abs"),
    bool: scalars.truth,
    int: _as_int,
    float: lambda value: value.convert(F64),
    np.float64: lambda value: value.convert(F64),
    np.int64: lambda value: value.convert(I64),
    np.uint64: lambda value: value.convert(U64),
    round: functools.partial(_rounded, "rint"),
    math.floor: functools.partial(_rounded, "floor"),
    math.ceil: functools.partial(_rounded, "ceil"),
    math.sqrt: lambda value: ir.apply("sqrt", value.convert(F64)),
    math.isnan: lambda value: value.ne(value),
}


def _of_one_number(function: Any, builder: Builder, *args: Any, **kwargs: Any) -> ir.Expr:
    if len(args) != 1 or kwargs:
        raise Fault(f"{function.__name__}() takes just one number at run time")
    return _OF_ONE_NUMBER[function](args[0])


# Ordinary functions that also work on run-time scalars. Each takes the builder first.
SCALAR_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: functools.partial(_of_one_number, function) for function in _OF_ONE_NUMBER},
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
    sum: _sum,
    math.prod: lambda builder, values: builder.fold(operator.mul, scalars.promote(*values, least=I64)),
    any: lambda builder, values: builder.fold(operator.or_, [*map(scalars.truth, values)]),
    all: lambda builder, values: builder.fold(operator.and_, [*map(scalars.truth, values)]),
    divmod: lambda builder, a, b: (scalars.binary(builder, "floordiv", a, b), scalars.binary(builder, "mod", a, b)),
}
