"""Python's operators, on whatever mixture of tiles, run-time scalars, containers and objects they are given."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang import containers, iteration, joins, prelude, printing, scalars
from ptokit.lang.compile_time.captures import MISSING
from ptokit.lang.compile_time.constants import ATOMS, stored
from ptokit.lang.compile_time.running import NotPure
from ptokit.lang.limits import MOST_BITS, require_short
from ptokit.lang.tiles import arithmetic, emitting, masks, syntax
from ptokit.lang.values import BUFFERS, RUN_TIME, TILES, Range, has_runtime_number, is_runtime, require_known_key

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator

# The IR's name for each, and the name of its method without the underscores.
BINARY: dict[type, tuple[str, str]] = {
    ast.Add: ("add", "add"),
    ast.Sub: ("sub", "sub"),
    ast.Mult: ("mul", "mul"),
    ast.Div: ("div", "truediv"),
    ast.FloorDiv: ("floordiv", "floordiv"),
    ast.Mod: ("mod", "mod"),
    ast.Pow: ("pow", "pow"),
    ast.LShift: ("shl", "lshift"),
    ast.RShift: ("shr", "rshift"),
    ast.BitAnd: ("and", "and"),
    ast.BitOr: ("or", "or"),
    ast.BitXor: ("xor", "xor"),
    ast.MatMult: ("matmul", "matmul"),
}
FUNCTIONS = {op: getattr(operator, f"__{method}__") for op, (_, method) in BINARY.items()}
_UNARY: dict[type, tuple[str, str]] = {
    ast.USub: ("neg", "neg"),
    ast.Invert: ("not", "invert"),
    ast.UAdd: ("pos", "pos"),
}
_ORDERINGS: dict[type, str] = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_CONTAINERS = (tuple, list, dict, set, frozenset)


def _by_methods(scope: Evaluator, tries: list[tuple[str, list[Any]]]) -> Any:
    """Inline the first of the author's own special methods that gives a result."""
    for name, args in tries:
        method = scope.python.user_method(args[0], f"__{name}__")
        if method and (result := scope.call(method, args)) is not NotImplemented:
            return result
    return NotImplemented


def _known(scope: Evaluator, function: Callable[..., Any], tries: list[tuple[str, list[Any]]]) -> Any:
    """An operator on compile-time values. Python's own is tried first, since it knows every rule."""
    try:
        return scope.python.apply(function, *tries[0][1])
    except NotPure:
        if (result := _by_methods(scope, tries)) is NotImplemented:
            raise
        return result


def binary(scope: Evaluator, op: type, left: Any, right: Any) -> Any:
    name, method = BINARY[op]
    if type(left) in ATOMS and type(right) in ATOMS:
        _refuse_huge(name, left, right)
        return FUNCTIONS[op](left, right)
    if scalars.is_scalar(left) and scalars.is_scalar(right) and (is_runtime(left) or is_runtime(right)):
        return scalars.binary(scope.builder, name, left, right)
    tries = [(method, [left, right]), (f"r{method}", [right, left])]
    if not is_runtime(left) and not is_runtime(right):
        _refuse_huge(name, left, right)
        return _known(scope, FUNCTIONS[op], tries)
    if (result := _by_methods(scope, tries)) is not NotImplemented:
        return result
    if isinstance(left, TILES) or isinstance(right, TILES):
        return syntax.binary(scope.builder, name, left, right)
    if all(isinstance(side, (list, dict, int)) or joins.is_record(side) for side in (left, right)):
        _refuse_huge(name, left, right)
        return scope.builder.ownership.made(FUNCTIONS[op](scope.python.watch(left), scope.python.watch(right)))
    if name == "add" and all(isinstance(side, str | printing.Text) for side in (left, right)):
        return printing.joined([left, right])
    if isinstance(left, str):
        raise Fault("a run-time value is made into text by an f-string, in print(), assert or raise")
    return scalars.binary(scope.builder, name, left, right)


def _refuse_huge(name: str, left: Any, right: Any) -> None:
    if name == "mul":
        for items, count in ((left, right), (right, left)):
            if type(items) in (tuple, list, str, bytes) and isinstance(count, (int, np.integer)):
                require_short(len(items) * int(count))
    elif name == "add" and type(left) is type(right) and type(left) in (tuple, list, str, bytes):
        require_short(len(left) + len(right))
    elif name in ("pow", "shl") and type(left) is type(right) is int:
        bits = (abs(left).bit_length() - 1) * right if name == "pow" else right * bool(left)
        if bits > MOST_BITS and right > 0:
            raise Fault(
                f"this integer would have over {MOST_BITS:,} bits, the limit when compiling; check the exponent"
            )


def in_place(scope: Evaluator, op: type, left: Any, right: Any) -> Any:
    """`left += right` and its like. Every other name for a container or an object sees the change."""
    method = BINARY[op][1]
    if (
        type(left) in ATOMS
        or isinstance(left, RUN_TIME)
        or scope.python.captures.member(type(left), f"__i{method}__") is MISSING
    ):
        return binary(scope, op, left, right)
    if (type(left), op) in ((list, ast.Add), (dict, ast.BitOr)):
        containers.call_method(scope, left.extend if op is ast.Add else left.update, [right], {})
        return left
    _refuse_huge(BINARY[op][0], left, right)
    if type(left) is list and op is ast.Mult and not is_runtime(right):
        scope.builder.ownership.require_mutable(left)
        left *= right
        return left
    return _known(scope, getattr(operator, f"__i{method}__"), [(f"i{method}", [left, right])])


def unary(scope: Evaluator, op: type, value: Any) -> Any:
    name, method = _UNARY[op]
    if isinstance(value, TILES):
        return emitting.copied(scope.builder, value) if name == "pos" else arithmetic.unary(scope.builder, name, value)
    if isinstance(value, RUN_TIME):
        return scalars.unary(scope.builder, name, scalars.lift(value))
    return _known(scope, getattr(operator, method), [(method, [value])])


def truth(scope: Evaluator, value: Any) -> ir.Expr:
    if isinstance(value, Range):
        return iteration.length(value).ne(0)
    if type(value) in ATOMS or isinstance(value, RUN_TIME):
        return scalars.truth(value)
    if scope.python.captures.member(type(value), "__bool__") is not MISSING:
        return scalars.truth(_known(scope, bool, [("bool", [value])]))
    is_sized = scope.python.captures.member(type(value), "__len__") is not MISSING
    return scalars.truth(length(scope, value)) if is_sized else ir.TRUE


def length(scope: Evaluator, value: Any) -> Any:
    if isinstance(value, BUFFERS):
        return value.shape[0]
    if isinstance(value, Range):
        return iteration.length(value)
    if isinstance(value, RUN_TIME):
        raise Fault(f"{scalars.describe(value)} has no length; make a tuple of it first")
    method = scope.python.user_method(value, "__len__")
    if method and not scope.python.asks_again(method, value):
        return scope.call(method, [value])
    if isinstance(value, tuple) or type(value) in ATOMS:
        return len(value)
    is_native = type(scope.python.captures.member(type(value), "__len__")) is type(list.__len__)
    return scope.python.read(len, value) if method or is_native else scope.python.apply(len, value)


def compare(scope: Evaluator, op: type, left: Any, right: Any) -> Any:
    if op is ast.Is or op is ast.IsNot:
        return _is(left, right) == (op is ast.Is)
    if op is ast.In or op is ast.NotIn:
        found = _contains(scope, right, left)
        return found if op is ast.In else ~found
    name = _ORDERINGS[op]
    if type(left) in ATOMS and type(right) in ATOMS:
        return getattr(operator, name)(left, right)
    tries = [(name, [left, right]), (_MIRRORED[name], [right, left])]
    if not is_runtime(left) and not is_runtime(right):
        return _known(scope, getattr(operator, name), tries)
    if scalars.is_scalar(left) and scalars.is_scalar(right):
        return scalars.compare(name, left, right)
    if (result := _by_methods(scope, tries)) is not NotImplemented:
        return result
    if isinstance(left, TILES) or isinstance(right, TILES):
        return masks.compare(scope.builder, name, left, right)
    if name in ("eq", "ne"):
        return _equal_parts(scope, left, right) if name == "eq" else ~_equal_parts(scope, left, right)
    return scalars.compare(name, left, right)


def _is(left: Any, right: Any) -> bool:
    """Identity is settled when compiling, so it must not depend on a run-time value."""
    for side in (left, right):
        if isinstance(side, ir.Event):
            bool(side)  # Refuses an event that is None on only some paths.
    if isinstance(left, TILES) or isinstance(right, TILES):
        joins.require_known_identity(left, right)
    elif isinstance(left, ir.View) and isinstance(right, ir.View):
        if left is not right and left.tensor.memory == right.tensor.memory:
            raise Fault("`is` cannot tell whether two views of one memory are one array; pass a flag instead")
    elif has_runtime_number((left, right)):
        alike = all(map(scalars.is_scalar, (left, right))) or (type(left) is type(right) and joins.is_record(left))
        if alike:
            raise Fault("`is` does not compare run-time numbers; use ==, or test a bool as `flag` or `not flag`")
    return left is right


def _equal(scope: Evaluator, left: Any, right: Any) -> ir.Expr:
    if left is right and not has_runtime_number(left):
        return ir.TRUE
    if isinstance(left, TILES) or isinstance(right, TILES):
        raise Fault("`in` and == on containers cannot compare tiles; use `is`, or == on the tiles for a mask")
    return truth(scope, compare(scope, ast.Eq, left, right))


def _equal_parts(scope: Evaluator, left: Any, right: Any) -> ir.Expr:
    if (joins.is_record(left) and joins.is_record(right)) or type(left) is type(right) is list:
        left, right = (stored(scope.python.watch(side)) for side in (left, right))
        pairs = zip(left, right, strict=False)
        parts = [_equal(scope, *pair) for pair in pairs] if len(left) == len(right) else [ir.FALSE]
        return scope.builder.fold(operator.and_, [ir.TRUE, *parts])
    is_number = [isinstance(side, ir.Expr) or scalars.is_scalar(side) for side in (left, right)]
    if any(
        side is None or type(side) is str or (type(side) in _CONTAINERS and any(is_number)) for side in (left, right)
    ):
        return scalars.truth(_is(left, right))
    return scalars.compare("eq", left, right)


def _contains(scope: Evaluator, container: Any, item: Any) -> ir.Expr:
    if isinstance(container, Range) or (isinstance(container, range) and isinstance(item, ir.Expr)):
        span = container if isinstance(container, Range) else Range(*map(scalars.lift, _bounds(container)))
        return iteration.contains(span, scalars.lift(item))
    tries = [("contains", [container, item])]
    if type(container) in (dict, set) and scope.python.is_plain(item):
        return scalars.truth(scope.python.read(operator.contains, container, item))
    if not is_runtime(item) and not is_runtime(container):
        return truth(scope, _known(scope, operator.contains, tries))
    if (result := _by_methods(scope, tries)) is not NotImplemented:
        return truth(scope, result)
    if isinstance(container, iteration.Lazy):
        return truth(scope, scope.call(prelude.holds, [container, item]))
    if isinstance(container, str | bytes | np.ndarray):
        raise Fault(f"`in` cannot look for a run-time value in a {type(container).__name__}; make a tuple of it")
    matches = [_equal(scope, item, option) for option in iteration.elements(scope, container)]
    return scope.builder.fold(operator.or_, [ir.FALSE, *matches])


def _bounds(span: range) -> tuple[int, int, int]:
    return span.start, span.stop, span.step


def subscript(scope: Evaluator, owner: Any, index: Any) -> Any:
    python, kind = scope.python, type(owner)
    if isinstance(owner, BUFFERS):
        return syntax.read(scope.builder, owner, index)
    if kind is tuple and type(index) is int:
        return owner[index]
    if isinstance(owner, RUN_TIME):
        raise Fault(f"{scalars.describe(owner)} cannot be indexed")
    method = python.user_method(owner, "__getitem__")
    if method and not (python.asks_again(method, owner) and python.is_plain(index)):
        return scope.call(method, [owner, index])
    if isinstance(owner, (tuple, list)) and isinstance(index, ir.Expr) and joins.holds_tiles(owner):
        return joins.chosen(scope.builder, owner, index)
    require_known_key(owner, index)
    if isinstance(owner, (tuple, list)) and isinstance(index, slice):
        return python.ownership.made(python.watch(owner)[python.admit(index, "slice")])
    finds_one = kind in (list, dict) or isinstance(owner, tuple) or method or _finds_an_element(owner, index)
    if finds_one and (python.is_plain(index) or (kind is dict and is_runtime(index))):
        return owner[index] if isinstance(owner, tuple) else python.read(operator.getitem, owner, index)
    if isinstance(owner, Mapping) and is_runtime(owner) and index in python.watch(owner):
        return owner[index]
    return python.apply(operator.getitem, owner, index)


def _finds_an_element(owner: Any, index: Any) -> bool:
    parts = index if type(index) is tuple else (index,)
    is_array = type(owner) in (np.ndarray, np.memmap) and owner.dtype.kind not in "OV"
    return is_array and len(parts) == owner.ndim and all(type(part) is int for part in parts)


def assign_item(scope: Evaluator, owner: Any, index: Any, value: Any) -> None:
    if isinstance(owner, BUFFERS):
        syntax.write(scope.builder, owner, index, value)
        return
    if method := scope.python.user_method(owner, "__setitem__"):
        scope.call(method, [owner, index, value])
        return
    if isinstance(owner, (tuple, *RUN_TIME)) or type(owner) in ATOMS:
        raise Fault(f"an element of {scalars.describe(owner)} cannot be assigned; make a new one, or use a list")
    scope.builder.ownership.require_mutable(owner)
    if isinstance(owner, (list, dict)):
        containers.require_key(scope, owner, index)
        owner[index] = iteration.elements(scope, value) if isinstance(index, slice) else scope.kept("element", value)
    elif is_runtime((index, value)):
        raise Fault(f"a {type(owner).__name__} cannot hold run-time values; use a tile, a tensor or a list")
    else:
        scope.python.apply(operator.setitem, owner, index, value)
