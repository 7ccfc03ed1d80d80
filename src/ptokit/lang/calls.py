"""What a call in a kernel means: an instruction, inlined code, or Python that runs when compiling."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import MappingView
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.errors import Fault, OutsideKernel
from ptokit.lang import intrinsics, scalars, types
from ptokit.lang.builder import Builder
from ptokit.lang.captures import snapshot
from ptokit.lang.tiles import public, syntax
from ptokit.lang.tiles.functions import FUNCTIONS
from ptokit.lang.tiles.kinds import TileValue
from ptokit.lang.values import Closure, has_runtime_number, is_runtime, require_known_key, stand_in

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator

_GROWERS = ("append", "extend", "insert", "update", "add", "setdefault")
_MUTATORS = (*_GROWERS, "pop", "popitem", "remove", "discard", "clear", "reverse", "sort")
_BY_KEY = ("get", "pop", "setdefault", "insert")
_SEARCHES = ("index", "count", "remove")
# These only arrange their arguments, so they may be handed run-time values.
_ARRANGERS = (tuple, list, dict, zip, enumerate, reversed, len, slice, functools.partial)
# Lazy results would hide the run-time values in them, and be used up by code that is translated twice.
_LAZY = (zip, enumerate, reversed, map, filter)


def call(scope: Evaluator, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(callee, intrinsics.Intrinsic):
        return callee.emit(scope.builder, *args, **kwargs)
    if callee is types.Tile:
        return intrinsics.declare_tile(scope.builder, *args, **kwargs)
    if isinstance(callee, Closure):
        return scope.inline(callee, args, kwargs)
    if isinstance(callee, functools.partial):
        return call(scope, callee.func, [*callee.args, *args], callee.keywords | kwargs)
    if isinstance(callee, MethodType):
        return call(scope, callee.__func__, [callee.__self__, *args], kwargs)
    if callee is next and args and isinstance(args[0], list):  # A generator has been unrolled into a list.
        scope.builder.require_mutable(args[0])
        return args[0].pop(0) if args[0] else next(iter(()), *args[1:])
    if isinstance(callee, FunctionType):
        if callee in FUNCTIONS:
            return FUNCTIONS[callee](scope.builder, *args, **kwargs)
        # An operator such as ptokit.topk names the helper that does its work on a tile.
        if hasattr(callee, "on_tiles") and any(isinstance(arg, TileValue) for arg in (*args, *kwargs.values())):
            callee = pkgutil.resolve_name(callee.on_tiles)
        return _call_function(scope, callee, args, kwargs)
    method: Any = type(callee).__call__
    if isinstance(method, FunctionType) and not isinstance(callee, type):
        return _call_function(scope, method, [callee, *args], kwargs)
    if any(is_runtime(arg) and not isinstance(arg, Closure) for arg in (*args, *kwargs.values())):
        return _call_at_run_time(scope.builder, callee, args, kwargs)
    return _call_builtin(scope.builder, callee, args, kwargs)


def _call_function(scope: Evaluator, callee: FunctionType, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Python runs it if it can. That is tried on copies, since it may give up after changing a list."""
    if not is_runtime(args) and not is_runtime(kwargs):
        given = [args, kwargs]
        before = _copied(given)

        def on_copies() -> tuple[Any, Any]:
            positional, keywords = after = _copied(before)
            return callee(*positional, **keywords), after

        try:
            result, after = scope.captures.read(on_copies)
        except OutsideKernel:
            pass
        else:
            if snapshot(after) == snapshot(before):
                return result
    return scope.inline(callee, args, kwargs)


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(part) for key, part in value.items()}
    return [_copied(part) for part in value] if type(value) is list else value


def _call_at_run_time(builder: Builder, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if callee in intrinsics.SCALAR_FUNCTIONS:
        listed = args[0] if args and isinstance(args[0], tuple | list) else ()
        if any(isinstance(arg, TileValue) for arg in (*args, *listed)):
            return syntax.builtin(builder, callee, *args)
        for arg in args:
            if isinstance(arg, ir.View):
                raise Fault(f"{callee.__name__}() takes numbers, not {scalars.describe(arg)}")
        return intrinsics.SCALAR_FUNCTIONS[callee](builder, *args, **kwargs)
    if callee is isinstance:
        return isinstance(stand_in(args[0]), args[1])
    if callee is len and isinstance(args[0], ir.View | TileValue):
        return args[0].shape[0]
    if callee is range:
        raise Fault("a run-time range belongs directly in `for i in range(...)`; to go backwards, give it a step of -1")
    is_record = isinstance(callee, type) and issubclass(callee, tuple)
    if callee in _ARRANGERS or is_record or isinstance(getattr(callee, "__self__", None), list | dict):
        return _call_builtin(builder, callee, args, kwargs)
    raise Fault(f"{_name(callee)}() cannot take run-time values; {_mend(callee)}")


def _call_builtin(builder: Builder, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    owner, name = getattr(callee, "__self__", None), _name(callee)
    if isinstance(owner, list | dict | set) and name in _MUTATORS:
        builder.require_mutable(owner)
    if isinstance(owner, list | dict) and name in _BY_KEY and args:
        require_known_key(owner, args[0])
    if isinstance(owner, list | tuple) and name in _SEARCHES and has_runtime_number((*owner, *args)):
        raise Fault(f"{name}() cannot compare run-time values; loop over the {type(owner).__name__} and use ==")
    try:
        result = callee(*args, **kwargs)
        return list(result) if callee in _LAZY or isinstance(result, MappingView) else result
    except OutsideKernel:
        raise Fault(f"{name}() is not inlined, so it cannot use tiles; call a plain function instead") from None


def _name(callee: Any) -> str:
    return getattr(callee, "__name__", repr(callee))


def _mend(callee: Any) -> str:
    if _name(callee) in public.__all__:
        return f"on tiles, use pto.{_name(callee)}"
    if isinstance(callee, type) and callee.__module__.partition(".")[0] not in ("builtins", "numpy", "ml_dtypes"):
        return "group them in a NamedTuple"
    return "use an instruction, or call it outside the kernel"
