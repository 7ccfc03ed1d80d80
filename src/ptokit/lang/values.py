"""Tell what exists only at run time from what Python can work on when compiling."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang.compile_time.constants import ATOMS, stored
from ptokit.lang.tiles.kinds import Mask, TileWindow

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator


class Opaque:
    """A value that only the front end can use, because it may hold run-time values. `noun` is for messages."""

    noun: str


TILES = (ir.Tile, Mask, TileWindow)
BUFFERS = (*TILES, ir.View)
RUN_TIME = (ir.Expr, *BUFFERS, ir.Event, Opaque)
DICT_VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()), type({}.items()))


@dataclass(frozen=True, eq=False)
class Unusable:
    """Stands for a name that has no one value here. Reading it is the fault."""

    reason: str


class Closure(Opaque):
    """A function or lambda defined inside a kernel. It reads the names of `outer` as they are when it is called."""

    noun = "a function"

    def __init__(self, definition: ast.FunctionDef | ast.Lambda, outer: Evaluator) -> None:
        self.definition, self.outer = definition, outer
        self.defaults = tuple(map(outer.evaluate, definition.args.defaults))
        pairs = zip(definition.args.kwonlyargs, definition.args.kw_defaults, strict=True)
        self.keyword_defaults = {arg.arg: outer.evaluate(node) for arg, node in pairs if node}
        outer.is_captured = True
        outer.builder.ownership.made(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.outer.inline(self, list(args), kwargs)


@dataclass(frozen=True, eq=False)
class Range(Opaque):
    """A range that is a run-time loop. Its step is not 0."""

    noun = "a run-time range"
    start: ir.Expr
    stop: ir.Expr
    step: ir.Expr


def is_runtime(value: Any) -> bool:
    """Whether it is a run-time value, or a container of one. A `Survey` also finds those that objects hold."""
    if type(value) in ATOMS:
        return False
    if isinstance(value, RUN_TIME):
        return True
    if isinstance(value, (tuple, list, set)):
        return not ATOMS.issuperset(map(type, parts := stored(value))) and any(map(is_runtime, parts))
    if isinstance(value, dict):
        return any(map(is_runtime, dict.items(value)))
    if isinstance(value, DICT_VIEWS):
        return any(map(is_runtime, value))
    if isinstance(value, slice):
        return is_runtime((value.start, value.stop, value.step))
    if isinstance(value, functools.partial):
        return is_runtime((value.func, value.args, value.keywords))
    return isinstance(value, (MethodType, BuiltinMethodType)) and is_runtime(value.__self__)


def has_runtime_number(value: Any) -> bool:
    """Whether Python would compare it by identity where the kernel's author means its value."""
    if isinstance(value, slice):
        return is_runtime(value)
    if isinstance(value, (tuple, list)) and not isinstance(value, ir.View):
        return any(map(has_runtime_number, stored(value)))
    return isinstance(value, RUN_TIME) and type(value) not in (ir.Tile, Closure)


def require_known_key(container: Any, key: Any) -> None:
    if has_runtime_number(key):
        raise Fault(
            f"a {type(container).__name__} needs an index that is known when compiling; "
            "loop over tuple(range(n)), which is unrolled, or branch on the index and use a constant in each branch"
        )
