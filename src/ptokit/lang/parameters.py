"""Give an inlined function's parameters their values."""

from __future__ import annotations

import ast
import functools
import inspect
from types import FunctionType
from typing import Any

from ptokit.errors import Fault
from ptokit.lang.builder import Builder
from ptokit.lang.source import Definition
from ptokit.lang.values import Closure, is_runtime


def bound(
    builder: Builder, definition: Definition, callee: FunctionType | Closure, args: list[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    spec = definition.args
    names = [arg.arg for arg in spec.posonlyargs + spec.args]
    if len(args) == len(names) and not (kwargs or spec.vararg or spec.kwonlyargs or spec.kwarg):
        values = dict(zip(names, args, strict=True))
    else:
        values = _signature(spec).bind_partial(*args, **kwargs).arguments
        values = _defaults(spec, names, callee) | values
        if missing := [name for name in (*names, *(arg.arg for arg in spec.kwonlyargs)) if name not in values]:
            raise Fault(f"{getattr(definition, 'name', 'this lambda')} needs a value for `{missing[0]}`")
        if spec.kwarg:
            builder.ownership.made(values[spec.kwarg.arg])
    for name in _constants(spec):
        if is_runtime(values[name]) and not isinstance(values[name], Closure):
            raise Fault(f"{name} must be known when compiling; give a constant, or a pto.Const parameter of the kernel")
    return values


def _defaults(spec: ast.arguments, names: list[str], callee: FunctionType | Closure) -> dict[str, Any]:
    if isinstance(callee, Closure):
        positional, keyword = callee.defaults, callee.keyword_defaults
    else:
        positional, keyword = callee.__defaults__ or (), callee.__kwdefaults__ or {}
    spare: dict[str, Any] = {arg.arg: empty for arg, empty in ((spec.vararg, ()), (spec.kwarg, {})) if arg}
    return dict(zip(reversed(names), reversed(positional), strict=False)) | keyword | spare


@functools.lru_cache(maxsize=1024)
def _signature(spec: ast.arguments) -> inspect.Signature:
    make = inspect.Parameter
    groups = (
        (spec.posonlyargs, make.POSITIONAL_ONLY),
        (spec.args, make.POSITIONAL_OR_KEYWORD),
        ([spec.vararg], make.VAR_POSITIONAL),
        (spec.kwonlyargs, make.KEYWORD_ONLY),
        ([spec.kwarg], make.VAR_KEYWORD),
    )
    return inspect.Signature([make(arg.arg, kind) for group, kind in groups for arg in group if arg])


@functools.lru_cache(maxsize=1024)
def _constants(spec: ast.arguments) -> list[str]:
    """The parameters that are annotated `pto.Const` or `pto.Const[...]`."""

    def is_const(node: ast.expr | None) -> bool:
        named = node.value if isinstance(node, ast.Subscript) else node
        return isinstance(named, ast.Attribute) and named.attr == "Const"

    return [arg.arg for arg in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs) if is_const(arg.annotation)]
