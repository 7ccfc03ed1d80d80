"""What Python's operators, subscripts and built-in functions mean when a tile or a view is among their operands."""

from __future__ import annotations

import functools
from typing import Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang import indexing, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import arithmetic, emitting, functions, products, windows
from ptokit.lang.tiles.kinds import TileValue, TileWindow


def binary(builder: Builder, op: str, left: Any, right: Any) -> TileValue:
    return products.product(builder, left, right) if op == "matmul" else arithmetic.binary(builder, op, left, right)


def update(builder: Builder, op: str, target: ir.Tile | TileWindow, operand: Any) -> None:
    """`target += operand` and its like, which change the tile under all of its names."""
    if isinstance(target, ir.Tile) and op != "matmul":
        arithmetic.update(builder, op, target, operand)
    else:
        windows.assign(builder, target, binary(builder, op, target, operand))


def read(builder: Builder, owner: TileValue | ir.View, index: Any) -> Any:
    """`owner[index]`"""
    if not isinstance(owner, ir.View):
        return windows.read(builder, owner, index)
    if isinstance(index, TileValue):
        return windows.gathered(builder, owner, index)
    view = indexing.subview(builder, owner, index)
    return view if view.axes else indexing.read_element(builder, view.as_matrix(), ir.ZERO, ir.ZERO)


def write(builder: Builder, owner: TileValue | ir.View, index: Any, value: Any) -> None:
    """`owner[index] = value`"""
    if not isinstance(owner, ir.View):
        windows.write(builder, owner, index, value)
    elif isinstance(index, TileValue):
        windows.scatter(builder, owner, index, value)
    elif (view := indexing.subview(builder, owner, index)).axes:
        functions.store(builder, view, value)
    else:
        indexing.write_element(builder, view.as_matrix(), ir.ZERO, ir.ZERO, value)


def builtin(builder: Builder, function: Any, *args: Any) -> Any:
    """A function of numbers, such as `abs` or `max`, that was given a tile."""
    if function is abs:
        return arithmetic.unary(builder, "abs", *args)
    if function is sum and isinstance(args[0], tuple | list):
        terms = (*args[1:], *args[0])
        if len(terms) == 1 and args[0]:  # Python adds it to 0, which makes a new tile.
            return emitting.copied(builder, terms[0])
        return functools.reduce(functools.partial(arithmetic.binary, builder, "add"), terms)
    name = function.__name__
    mends = {
        "min": "use pto.minimum(a, b) or t.min(axis)",
        "max": "use pto.maximum(a, b) or t.max(axis)",
        "sum": "use t.sum(axis)",
        "any": "use mask.any()",
        "all": "use mask.all()",
        "sqrt": "use pto.sqrt",
    }
    given = next((arg for arg in args if isinstance(arg, TileValue)), args[0])
    mend = mends.get(name, "read one element, as t[0, 0], or convert the tile with .astype()")
    raise Fault(f"{name}() takes numbers, not {scalars.describe(given)}; {mend}")
