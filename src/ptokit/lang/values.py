"""Tell what exists only at run time from what Python can work on when compiling."""

from __future__ import annotations

import ast
import functools
from types import MethodType
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang import types
from ptokit.lang.tiles.kinds import Mask, TileValue

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator


class Closure:
    """A function or lambda defined inside a kernel."""

    def __init__(self, definition: ast.FunctionDef | ast.Lambda, outer: Evaluator) -> None:
        self.definition, self.outer = definition, outer
        self.defaults = tuple(map(outer.evaluate, definition.args.defaults))
        pairs = zip(definition.args.kwonlyargs, definition.args.kw_defaults, strict=True)
        self.keyword_defaults = {arg.arg: outer.evaluate(node) for arg, node in pairs if node}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """So that it can be the key of `sorted`, and the like."""
        return self.outer.inline(self, list(args), kwargs)


def is_runtime(value: Any) -> bool:
    if isinstance(value, ir.Expr | TileValue | ir.View | ir.Event | Closure):
        return True
    if isinstance(value, tuple | list | set):
        return any(map(is_runtime, value))
    if isinstance(value, dict):
        return any(map(is_runtime, value.items()))
    if isinstance(value, slice):
        return is_runtime((value.start, value.stop, value.step))
    if isinstance(value, functools.partial):
        return is_runtime((value.func, value.args, value.keywords))
    return isinstance(value, MethodType) and is_runtime(value.__self__)


def has_runtime_number(value: Any) -> bool:
    if isinstance(value, slice):
        return is_runtime(value)
    if isinstance(value, tuple) and not isinstance(value, ir.View):
        return any(map(has_runtime_number, value))
    return isinstance(value, ir.Expr)


def require_known_key(container: Any, key: Any) -> None:
    """Python would look a run-time number up by its identity, and not by its value."""
    if has_runtime_number(key):
        raise Fault(
            f"a {type(container).__name__} needs an index that is known when compiling; "
            "loop over tuple(range(n)), which is unrolled, or branch on the index and use a constant in each branch"
        )


def stand_in(value: Any) -> Any:
    """An object of the type that a kernel's author sees, for `isinstance`."""
    if isinstance(value, TileValue | ir.View):
        kind = types.Tensor if isinstance(value, ir.View) else types.Mask if isinstance(value, Mask) else types.Tile
        return object.__new__(kind)
    return value.dtype.type().item() if isinstance(value, ir.Expr) else value
