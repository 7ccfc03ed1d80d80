"""`owner.name`, for run-time values and for Python's objects."""

from __future__ import annotations

import functools
import math
from types import DynamicClassAttribute, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.dtypes import TIME
from ptokit.errors import Fault, OutsideKernel
from ptokit.lang import conv_tiles, devices, groups, intrinsics, scalars
from ptokit.lang.compile_time.captures import MISSING
from ptokit.lang.compile_time.constants import ATOMS
from ptokit.lang.tiles import methods, reshaping
from ptokit.lang.values import RUN_TIME, TILES, Range

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator


def read(scope: Evaluator, owner: Any, name: str) -> Any:
    kind, python = type(owner), scope.python
    if kind is ModuleType:
        return python.captures.module_attribute(owner, name)
    if kind is int and name in devices.EVENT_METHODS:  # An event that is still 0, for none.
        return _of_run_time_value(scope, owner, name)
    if kind in ATOMS:
        return getattr(owner, name)
    if isinstance(owner, RUN_TIME):
        return _of_run_time_value(scope, owner, name)
    if kind is super:
        return _inherited(scope, owner, name)
    member = python.captures.member(python.class_of(owner), name)
    if hook := _to_inline(scope, owner, python.captures.member(kind, "__getattribute__")):
        return python.apply(getattr, owner, name) if _has_fallback(scope, owner) else scope.call(hook, [owner, name])
    if getter := _to_inline(
        scope, owner, getattr(member, "fget", None) if isinstance(member, (property, DynamicClassAttribute)) else None
    ):
        return scope.call(getter, [owner])
    if isinstance(owner, type) and (own := python.captures.member(owner, name)) is not MISSING:
        hook = _to_inline(scope, owner, python.captures.member(type(own), "__get__"))
        return scope.call(hook, [own, None, owner]) if hook else python.captures.read(getattr, owner, name)
    if member is MISSING or _runs_code(scope, owner, member):
        return _by_hooks(scope, owner, name, member)
    if isinstance(owner, tuple) and not kind.__dictoffset__:
        return getattr(owner, name)
    if _is_method(scope, owner, name, member):
        return MethodType(member, owner)
    try:
        return python.read(getattr, owner, name)
    except OutsideKernel:  # An installed package's property may be written for kernels.
        return scope.call(member.fget, [owner])


def _to_inline(scope: Evaluator, owner: Any, function: Any) -> FunctionType | None:
    return function if type(function) is FunctionType and not scope.python.asks_again(function, owner) else None


def _has_fallback(scope: Evaluator, owner: Any) -> bool:
    return scope.python.captures.member(type(owner), "__getattr__") is not MISSING


def _runs_code(scope: Evaluator, owner: Any, member: Any) -> bool:
    getter = scope.python.captures.member(type(member), "__get__")
    return isinstance(member, functools.cached_property) or _to_inline(scope, owner, getter) is not None


def _is_method(scope: Evaluator, owner: Any, name: str, member: Any) -> bool:
    if type(member) is not FunctionType or not type(owner).__dictoffset__ or isinstance(owner, type):
        return False
    return not scope.python.read(_holds, owner, name)


def _by_hooks(scope: Evaluator, owner: Any, name: str, member: Any) -> Any:
    """An attribute that the object itself holds, or that a descriptor or `__getattr__` works out."""
    python = scope.python
    is_data = member is not MISSING and python.captures.member(type(member), "__set__") is not MISSING
    if isinstance(member, functools.cached_property):  # On an object from outside, it runs just once in any case.
        return python.apply(getattr, owner, name) if python.ownership.owns(owner) else python.read(getattr, owner, name)
    if not is_data and python.read(_holds, owner, name):
        return python.read(getattr, owner, name)
    if member is not MISSING:
        return scope.call(python.captures.member(type(member), "__get__"), [member, owner, type(owner)])
    if hook := _to_inline(scope, owner, python.captures.member(type(owner), "__getattr__")):
        return scope.call(hook, [owner, name])
    if python.read(hasattr, owner, name):
        return python.read(getattr, owner, name)
    return getattr(owner, name)


def _holds(owner: Any, name: str) -> bool:
    return bool(type(owner).__dictoffset__) and name in object.__getattribute__(owner, "__dict__")


def _inherited(scope: Evaluator, proxy: Any, name: str) -> Any:
    classes = proxy.__self_class__.__mro__
    for base in classes[classes.index(proxy.__thisclass__) + 1 :]:
        member = scope.python.captures.binding(vars(base), name, base)
        if member is not MISSING:
            return scope.call(member.fget, [proxy.__self__]) if isinstance(member, property) else getattr(proxy, name)
    return getattr(proxy, name)


def _of_run_time_value(scope: Evaluator, owner: Any, name: str) -> Any:
    if isinstance(owner, TILES):
        if name not in methods.METHODS:
            return methods.attribute(scope.builder, owner, name)
        return intrinsics.Intrinsic(name, lambda builder, *a, **k: methods.METHODS[name](builder, owner, *a, **k))
    if isinstance(owner, ir.View):
        match name:
            case "shape":
                return tuple(map(scalars.lower, owner.shape))
            case "dtype":
                return TIME if owner.tensor.holds_times else owner.dtype
            case "ndim":
                return len(owner.shape)
            case "size":
                return math.prod(owner.shape)
            case "T":
                return owner.transposed()
            case "on":
                return intrinsics.Intrinsic(name, functools.partial(devices.on, owner))
            case "reshape":
                return intrinsics.Intrinsic(name, functools.partial(reshaping.reshape, owner))
    elif isinstance(owner, groups.FifoValue) and name == "entry":
        return intrinsics.Intrinsic(name, owner.entry)
    elif isinstance(owner, conv_tiles.ConvTileValue):
        return intrinsics.Intrinsic(name, owner.set) if name == "set" else owner.attribute(scope.builder, name)
    elif isinstance(owner, Range) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    elif isinstance(owner, ir.Expr | int) and name in devices.EVENT_METHODS:
        return intrinsics.Intrinsic(name, functools.partial(devices.EVENT_METHODS[name], owner))
    elif isinstance(owner, ir.Expr) and name == "bit_length":
        return intrinsics.Intrinsic(name, functools.partial(intrinsics.bit_length, owner))
    raise Fault(f"`{name}` is not an attribute of {scalars.describe(owner)}")


def write(scope: Evaluator, owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, conv_tiles.ConvTileValue):
        return owner.set(scope.builder, **{name: value})
    if isinstance(owner, RUN_TIME):
        raise Fault(f"`{name}` of {scalars.describe(owner)} cannot be assigned; a tile's region has set_valid()")
    python = scope.python
    member = python.captures.member(type(owner), name)
    if isinstance(member, property) and member.fset and not python.user_method(owner, "__setattr__"):
        scope.call(member.fset, [owner, value])
    elif python.user_method(owner, "__setattr__") or python.user_method(member, "__set__"):
        python.apply(setattr, owner, name, value)
    else:
        python.ownership.require_mutable(owner)
        setattr(owner, name, scope.kept(name, value))
