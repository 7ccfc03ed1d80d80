"""Pure typed expressions: a kernel's run-time scalars, and the per-element values of primitives.

Nodes are interned, so two expressions are equal exactly when they are the same object. Python's operators
build nodes, except `==` and `!=`: write `a.eq(b)` and `a.ne(b)`. Both operands must have one dtype; a Python
number takes the other operand's.

Leaves: const, var, extent and stride (of a tensor), core_id, core_count, subcore_id, device_id, valid (of a tile),
row, col, acc, item.

| Operation | Types | Meaning |
|---|---|---|
| add sub mul neg abs | integer, float | Integers wrap. Floats are IEEE 754 and never contracted. |
| div rem | integer, float | Toward zero; rem is C's. A zero integer divisor or MIN / -1 must not reach them. |
| floordiv mod | int64, uint64 | Python's. A zero divisor must not reach them. |
| min max | integer, float | `a if a < b else b`, `a if a > b else b` |
| and or xor not | integer, bool | |
| shl shr | integer | The count is taken modulo the width; shr is arithmetic on signed types. |
| clz | integer | Leading zero bits; the width for 0. |
| sqrt fma floor ceil trunc rint | float | Correctly rounded; rint ties to even. |
| eq ne lt le | any | With a NaN only ne is true. |
| select | any | `select(condition, a, b)`. Both sides are evaluated. |
| convert | any | Integers wrap; to float rounds to nearest even; float to integer truncates and saturates, NaN to 0. |
| bitcast | any | Between types of one width. |
| load | | `load(buffer, row, col)`, unchecked. In a tile, `col` may run on into later rows. |
| bit | | `bit(tile)`: the packed predicate's bit for the current row and column. |
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from ptokit.dtypes import BOOL, I64, DType, bit_width, is_float, lane_type, unsigned, wrap

if TYPE_CHECKING:
    from ptokit.ir.memory import Memory, Tile

Operand: TypeAlias = "Expr | int | float"


def _forward(op: str) -> Callable[[Expr, Operand], Expr]:
    return lambda a, b: apply(op, a, b)


def _reflected(op: str) -> Callable[[Expr, Operand], Expr]:
    return lambda a, b: apply(op, b, a)


class Expr:
    """One node. `leaves` is the set of non-constant leaves below it, and `loads` its reads of memory."""

    __slots__ = ("__weakref__", "args", "dtype", "is_const", "leaves", "loads", "op", "payload")
    __array_ufunc__ = None  # So that `np.int32(1) + expr` builds a node.

    def __init__(self, op: str, args: tuple[Expr, ...], dtype: DType, payload: Any) -> None:
        self.op, self.args, self.dtype, self.payload = op, args, dtype, payload
        self.is_const = op == "const"
        self.leaves: frozenset[Expr] = _NOTHING if args or self.is_const else frozenset((self,))
        self.loads: frozenset[Expr] = frozenset((self,)) if op in ("load", "bit") else _NOTHING
        for arg in args:
            if arg.leaves:
                self.leaves = self.leaves | arg.leaves if self.leaves else arg.leaves
            if arg.loads:
                self.loads = self.loads | arg.loads if self.loads else arg.loads

    @property
    def value(self) -> Any:
        """A constant as a Python bool, int or float. A float's `payload` is its bit pattern."""
        if is_float(self.dtype):
            return float(np.array(self.payload, unsigned(self.dtype)).view(self.dtype))
        return self.payload

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _forward("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __and__, __rand__ = _forward("and"), _reflected("and")
    __or__, __ror__ = _forward("or"), _reflected("or")
    __xor__, __rxor__ = _forward("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _forward("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _forward("shr"), _reflected("shr")
    __lt__, __gt__ = _forward("lt"), _reflected("lt")
    __le__, __ge__ = _forward("le"), _reflected("le")

    def eq(self, other: Operand) -> Expr:
        return apply("eq", self, other)

    def ne(self, other: Operand) -> Expr:
        return apply("ne", self, other)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def convert(self, dtype: DType) -> Expr:
        if dtype == self.dtype:
            return self
        if self.is_const and not is_float(self.dtype):
            return const(self.payload, dtype)
        return node("convert", (self,), dtype)

    def bitcast(self, dtype: DType) -> Expr:
        assert dtype.itemsize == self.dtype.itemsize, (self.dtype, dtype)
        if not is_float(dtype) and not is_float(self.dtype):
            return self.convert(dtype)
        if self.is_const:
            return const_bits(self.payload, dtype)
        source = self.args[0] if self.op == "bitcast" else self
        return source if dtype == source.dtype else node("bitcast", (source,), dtype)

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth value when compiling")

    def __repr__(self) -> str:
        if self.is_const:
            return repr(self.value)
        if self.op == "var":
            return str(self.payload)
        parts = [*([] if self.payload is None else [self.payload]), *self.args]
        return f"{self.op}({', '.join(map(str, parts))})" if parts else self.op


_NOTHING: frozenset[Expr] = frozenset()
_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def node(op: str, args: tuple[Expr, ...], dtype: DType, payload: Any = None) -> Expr:
    key = (op, args, dtype, payload)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr(op, args, dtype, payload)
    return found


def variable(name: str, dtype: DType) -> Expr:
    """A new variable, distinct from any other of that name. The name is only a hint for printing."""
    return Expr("var", (), dtype, name)


def const(value: Any, dtype: DType = I64) -> Expr:
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return const_bits(int(np.array(value).astype(dtype).view(unsigned(dtype))), dtype)
    return _integer(bool(value) if dtype == BOOL else operator.index(value), dtype)


@functools.lru_cache(maxsize=1024)  # Most would be folded away at once, freed, and made again.
def _integer(value: int, dtype: DType) -> Expr:
    return node("const", (), dtype, value if dtype == BOOL else wrap(value, dtype))


def const_bits(bits: int, dtype: DType) -> Expr:
    return node("const", (), dtype, wrap(bits, unsigned(dtype))) if is_float(dtype) else const(bits, dtype)


def as_expr(value: Operand, dtype: DType = I64) -> Expr:
    return value if isinstance(value, Expr) else const(value, dtype)


TRUE, FALSE = const(True, BOOL), const(False, BOOL)
ZERO, ONE = const(0), const(1)
CORE_ID, CORE_COUNT = node("core_id", (), I64), node("core_count", (), I64)
SUBCORE_ID = node("subcore_id", (), I64)  # Which of a group's two vector cores this is, and 0 on any other core.
DEVICE_ID = node("device_id", (), I64)
ROW, COL = node("row", (), I64), node("col", (), I64)


def acc(dtype: DType) -> Expr:
    """In a `combine` expression, the result so far; in a scatter, the element being replaced."""
    return node("acc", (), dtype)


def item(dtype: DType) -> Expr:
    """In a `combine` expression, the next element."""
    return node("item", (), dtype)


def load(buffer: Memory, row: Operand = ROW, col: Operand = COL) -> Expr:
    return node("load", (as_expr(row), as_expr(col)), lane_type(buffer.dtype), buffer)


def bit(predicate: Tile) -> Expr:
    return node("bit", (ROW, COL), BOOL, predicate)


_COMPARISONS = ("eq", "ne", "lt", "le")
_FOLDS: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "xor", *_COMPARISONS)},
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
    "abs": abs,
}


def apply(op: str, *operands: Operand) -> Expr:
    """An operation on operands of one dtype, folded where that is exact."""
    dtype, constant = I64, True
    for operand in reversed(operands):
        if isinstance(operand, Expr):
            dtype, constant = operand.dtype, constant and operand.is_const
    args = tuple([x if isinstance(x, Expr) else const(x, dtype) for x in operands])
    for arg in args:
        assert arg.dtype == dtype, (op, arg.dtype, dtype)
    result = BOOL if op in _COMPARISONS else dtype
    if not is_float(dtype):
        folded = _fold_constants(op, args, result) if constant else None
        if folded is None and len(args) == 2:
            folded = _fold_identities(op, *args)
        if folded is not None:
            return folded
    return node(op, args, result)


def _fold_constants(op: str, args: tuple[Expr, ...], dtype: DType) -> Expr | None:
    values = [arg.payload for arg in args]
    if op in _FOLDS:
        return const(_FOLDS[op](*values), dtype)
    if op == "not":
        return const(not values[0] if dtype == BOOL else ~values[0], dtype)
    if op in ("shl", "shr"):
        count = values[1] % bit_width(dtype)
        return const(values[0] << count if op == "shl" else values[0] >> count, dtype)
    if op in ("floordiv", "mod") and values[1]:
        return const(getattr(operator, op)(*values), dtype)
    return None


def _fold_identities(op: str, a: Expr, b: Expr) -> Expr | None:
    if a is b:
        if op in _COMPARISONS:
            return TRUE if op in ("eq", "le") else FALSE
        if op in ("min", "max", "and", "or"):
            return a
        if op in ("sub", "xor"):
            return const(0, a.dtype)
    if a.is_const and op in ("add", "mul", "and", "or", "xor"):
        a, b = b, a
    if b.is_const:
        if b.payload == 0 and op in ("add", "sub", "or", "xor", "shl", "shr"):
            return a
        if b.payload == 0 and op in ("mul", "and"):
            return b
        if b.payload == 1 and op in ("mul", "floordiv"):
            return a
        if b is TRUE and op in ("and", "or"):
            return a if op == "and" else b
    if op == "le" and a.is_const and a.payload == 0 and a.dtype.kind == "u":
        return TRUE
    if op == "sub" and a.op == "add" and b in a.args:
        return a.args[1] if a.args[0] is b else a.args[0]
    return None


def minimum(a: Operand, b: Operand) -> Expr:
    return apply("min", a, b)


def maximum(a: Operand, b: Operand) -> Expr:
    return apply("max", a, b)


def select(condition: Expr, a: Operand, b: Operand) -> Expr:
    dtype = a.dtype if isinstance(a, Expr) else b.dtype if isinstance(b, Expr) else I64
    yes, no = as_expr(a, dtype), as_expr(b, dtype)
    assert condition.dtype == BOOL and yes.dtype == no.dtype, (condition.dtype, yes.dtype, no.dtype)
    if condition.is_const:
        return yes if condition.payload else no
    return yes if yes is no else node("select", (condition, yes, no), dtype)


def rebuild(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other arguments."""
    match expr.op:
        case "load" | "bit":
            return node(expr.op, args, expr.dtype, expr.payload)
        case "convert":
            return args[0].convert(expr.dtype)
        case "bitcast":
            return args[0].bitcast(expr.dtype)
        case "select":
            return select(*args)
    return apply(expr.op, *args)


def rewrite(expr: Expr, rule: Callable[[Expr], Expr], done: dict[Expr, Expr] | None = None) -> Expr:
    """Apply `rule` to every node, arguments first. `done` remembers the results."""
    done = {} if done is None else done
    found = done.get(expr)
    if found is None:
        args = expr.args and tuple([rewrite(arg, rule, done) for arg in expr.args])
        found = done[expr] = rule(expr if args == expr.args else rebuild(expr, args))
    return found


def substitute(expr: Expr, replacements: dict[Expr, Expr]) -> Expr:
    return rewrite(expr, lambda same: same, dict(replacements))


def nodes(expr: Expr, seen: set[Expr] | None = None) -> Iterator[Expr]:
    """Each distinct node once, arguments first."""
    seen = set() if seen is None else seen
    if expr not in seen:
        seen.add(expr)
        for arg in expr.args:
            yield from nodes(arg, seen)
        yield expr
