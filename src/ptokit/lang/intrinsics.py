"""The functions that only mean something inside a kernel, and the IR that each one emits."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F64, I64, U64
from ptokit.errors import Fault, OutsideKernel
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.devices import PREFIX
from ptokit.lang import conv_tiles, devices, groups, mixed, scalars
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


def _instruction(name: str, builder: Builder, /, *args: Any, wait: Any = None, **kwargs: Any) -> ir.Event:
    waits = groups.events(wait)
    if name == "TLOAD" and len(args) == 2 and isinstance(args[0], conv_tiles.ConvTileValue):
        args = conv_tiles.loaded_planes(builder, *args)
    call = emitting.call(builder, name, *args, **kwargs)
    call.waits = waits
    return call.event


def declare_tile(builder: Builder, dtype: Any, shape: Any, *extra: Any, **options: Any) -> ir.Tile:
    if extra:
        raise Fault("write pto.Tile(dtype, (rows, columns)), and anything else by keyword, as in loc=pto.TileType.Mat")
    tile = emitting.undeclared(builder, "tile", operands.element_type(dtype), functions.capacity(shape), **options)
    return builder.emit(ir.Declare(tile)).tile


def _place(builder: Builder, tile: Any, address: Any, *, wait: Any = None) -> None:
    groups.require_manual(builder, "TASSIGN")
    if not isinstance(tile, ir.Tile):
        raise Fault(f"TASSIGN places a tile, not {scalars.describe(tile)}")
    builder.emit(ir.Place(tile, scalars.integer(address, "an address")))


def _pipe(pipe: Any) -> ir.Pipe:
    if not isinstance(pipe, ir.Pipe):
        raise Fault(f"expected a pipe such as pto.Pipe.V, not {scalars.describe(pipe)}")
    return pipe


def _flag(name: str, statement: type[ir.SetFlag | ir.WaitFlag]) -> Intrinsic:
    def emit(builder: Builder, source: Any, target: Any, flag: Any) -> None:
        groups.require_manual(builder, name)
        builder.emit(statement(_pipe(source), _pipe(target), scalars.integer(flag, "a flag's id")))

    return Intrinsic(name, emit)


def _pipe_barrier(builder: Builder, pipe: Any) -> None:
    groups.require_manual(builder, "pipe_barrier")
    builder.emit(ir.PipeBarrier(_pipe(pipe)))


INTRINSICS = {
    intrinsic.__name__: intrinsic
    for intrinsic in (
        *(Intrinsic(name, functools.partial(_instruction, name)) for name in INSTRUCTIONS),
        Intrinsic("core_id", lambda builder: ir.CORE_ID),
        Intrinsic("core_count", lambda builder: ir.CORE_COUNT),
        Intrinsic("device_id", devices.device_id),
        Intrinsic("device_count", devices.device_count),
        Intrinsic("TASSIGN", _place),
        Intrinsic("pipe_barrier", _pipe_barrier),
        _flag("set_flag", ir.SetFlag),
        _flag("wait_flag", ir.WaitFlag),
        *(Intrinsic(name, emit) for name, emit in groups.FUNCTIONS.items()),
    )
}
BETWEEN_DEVICES = {name: Intrinsic(PREFIX + name, emit) for name, emit in devices.FUNCTIONS.items()}


def _extreme(op: str, builder: Builder, *values: Any, **options: Any) -> ir.Expr:
    given = values[0] if len(values) == 1 else values
    if not isinstance(given, tuple) or options.keys() - {"default"}:
        raise Fault(f"{op}() takes several numbers at run time, or a tuple of them")

    def better(a: ir.Expr, b: ir.Expr) -> ir.Expr:
        """Python keeps the earlier of two that are equal or do not compare."""
        if len(mixed.types_of(a) | mixed.types_of(b)) == 1 and a.dtype != BOOL:
            return ir.apply(op, b, a)
        return mixed.select(builder, scalars.compare("lt" if op == "min" else "gt", b, a), b, a)

    return builder.fold(better, [scalars.lift(value) for value in given or (options["default"],)])


def _as_int(builder: Builder, value: ir.Expr) -> ir.Expr:
    return scalars.to_integer(builder, value) if value.dtype == F64 else scalars.unary(builder, "pos", value)


def _rounded(op: str, builder: Builder, value: ir.Expr) -> ir.Expr:
    return _as_int(builder, ir.apply(op, value) if value.dtype == F64 else value)


def _as_float(builder: Builder, value: ir.Expr) -> ir.Expr:
    return mixed.plain(builder, value.convert(F64))


def _square_root(builder: Builder, value: ir.Expr) -> ir.Expr:
    real = builder.name("real", value.convert(F64))
    builder.check(~(real < 0.0), "math.sqrt() takes no negative number, and this one is about {}", real.convert(I64))
    return ir.apply("sqrt", real)


def bit_length(value: ir.Expr, builder: Builder) -> ir.Expr:
    if value.dtype == F64:
        raise Fault("bit_length() takes an integer")
    return 64 - ir.apply("clz", abs(*scalars.promote(value, least=I64))).convert(I64)


def _combined(op: str, empty: int, builder: Builder, values: Any, start: Any = None) -> ir.Expr:
    lifted = [scalars.lift(value) for value in (empty if start is None else start, *values)]
    return builder.fold(functools.partial(scalars.binary, builder, op), lifted)


_OF_ONE_NUMBER: dict[Any, Callable[[Builder, ir.Expr], ir.Expr]] = {
    abs: lambda builder, value: scalars.unary(builder, "abs", value),
    int: _as_int,
    float: _as_float,
    np.float64: _as_float,
    np.int64: scalars.to_integer,
    np.uint64: functools.partial(scalars.to_integer, dtype=U64),
    round: functools.partial(_rounded, "rint"),
    math.floor: functools.partial(_rounded, "floor"),
    math.ceil: functools.partial(_rounded, "ceil"),
    math.trunc: _as_int,
    math.sqrt: _square_root,
    math.isnan: lambda builder, value: value.ne(value),
    math.isinf: lambda builder, value: abs(value.convert(F64)).eq(math.inf),
    math.isfinite: lambda builder, value: abs(value.convert(F64)) < math.inf,
}


def _of_one_number(function: Any, builder: Builder, *args: Any, **kwargs: Any) -> ir.Expr:
    if len(args) != 1 or kwargs:
        raise Fault(f"{function.__name__}() takes just one number at run time")
    return _OF_ONE_NUMBER[function](builder, scalars.lift(args[0]))


# Ordinary functions that also work on run-time scalars. Each takes the builder first.
SCALAR_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: functools.partial(_of_one_number, function) for function in _OF_ONE_NUMBER},
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
    sum: functools.partial(_combined, "add", 0),
    math.prod: functools.partial(_combined, "mul", 1),
    divmod: lambda builder, a, b: (scalars.binary(builder, "floordiv", a, b), scalars.binary(builder, "mod", a, b)),
}
