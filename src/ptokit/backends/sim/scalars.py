"""Run-time scalars as Python source, on plain ints, floats and bools."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F64, DType, bit_width, is_float, unsigned, wrap
from ptokit.isa.numerics.exact import cast_scalar

_INFIX = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "floordiv": "//", "mod": "%"}
_INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
# Wrapping commutes with these, so a chain of them wraps once, at its end.
_MODULAR = ("add", "sub", "mul")
_UFUNCS = {"div": np.divide, "rem": np.fmod, "sqrt": np.sqrt}
_UFUNCS |= {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint}
# Longer expressions go into temporaries, since Python limits how deeply brackets nest.
_LONGEST = 300


def constant(expr: ir.Expr) -> Any:
    """A constant as a NumPy scalar with the same bits."""
    if is_float(expr.dtype):
        return np.array(expr.payload, unsigned(expr.dtype)).view(expr.dtype)[()]
    return expr.dtype.type(expr.payload)


def _truncate(value: float, low: int, high: int) -> int:
    return 0 if math.isnan(value) else low if value <= low else high if value >= high else int(value)


def _quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _bitcast(value: Any, source: DType, dtype: DType) -> Any:
    result = np.array(value).astype(source).view(dtype)
    return float(result) if is_float(dtype) else int(result)


def _limits(dtype: DType) -> tuple[int, int]:
    span = 1 << bit_width(dtype)
    return (-span // 2, span // 2 - 1) if dtype.kind == "i" else (0, span - 1)


class ScalarWriter:
    """`name` gives the identifier of a variable, tile, tensor or other object; `emit` adds a line ahead."""

    def __init__(self, name: Callable[[Any], str], emit: Callable[[str], None]) -> None:
        self._name, self._emit = name, emit
        self._temporaries = 0

    def text(self, expr: ir.Expr) -> str:
        if not expr.args:
            return self._leaf(expr)
        if expr.op in ("convert", "bitcast"):
            return self._short(self._cast(expr))
        if expr.op in _MODULAR and not is_float(expr.dtype):
            return self._wrapped(self._unwrapped(expr), expr.dtype)
        return self._short(self._operation(expr, [self.text(arg) for arg in expr.args]))

    def _short(self, text: str) -> str:
        if len(text) <= _LONGEST:
            return text
        self._temporaries += 1
        self._emit(f"part{self._temporaries} = {text}")
        return f"part{self._temporaries}"

    def _leaf(self, expr: ir.Expr) -> str:
        match expr.op:
            case "const":
                return self._name(expr.value) if is_float(expr.dtype) else repr(expr.payload)
            case "valid":
                return f"{self._name(expr.payload[0])}.{('rows', 'cols')[expr.payload[1]]}"
            case "stride":
                tensor, axis = expr.payload
                return f"({self._name(tensor)}.strides[{axis}] // {tensor.dtype.itemsize})"
            case "extent":
                return f"{self._name(expr.payload[0])}.shape[{expr.payload[1]}]"
            case "var":
                return self._name(expr)
        return expr.op

    def _unwrapped(self, expr: ir.Expr) -> str:
        if expr.op not in _MODULAR:
            return self.text(expr)
        return self._short(f"({self._unwrapped(expr.args[0])} {_INFIX[expr.op]} {self._unwrapped(expr.args[1])})")

    def _wrapped(self, text: str, dtype: DType) -> str:
        low, high = _limits(dtype)
        if not low:
            return f"({text} & {high})"
        return f"(w if {low} <= (w := {text}) <= {high} else {self._call(wrap, 'w', self._name(dtype))})"

    def _call(self, function: Callable[..., Any], *arguments: Any) -> str:
        return f"{self._name(function)}({', '.join(map(str, arguments))})"

    def _rounded(self, text: str, dtype: DType) -> str:
        return text if dtype == F64 else f"float({self._call(cast_scalar, text, self._name(dtype))})"

    def _cast(self, expr: ir.Expr) -> str:
        source, dtype, text = expr.args[0].dtype, expr.dtype, self.text(expr.args[0])
        if expr.op == "bitcast":
            return self._call(_bitcast, text, self._name(source), self._name(dtype))
        if dtype == BOOL:
            return f"({text} != 0)"
        if is_float(dtype):
            return f"float({self._rounded(text, dtype)})"
        if is_float(source):
            return self._call(_truncate, text, *_limits(dtype))
        return f"(+{text})" if source == BOOL else self._wrapped(text, dtype)

    def _operation(self, expr: ir.Expr, args: list[str]) -> str:
        op, dtype, a, b = expr.op, expr.dtype, args[0], args[-1]
        if op == "select":
            return f"({args[1]} if {a} else {b})"
        if op in ("min", "max"):
            return f"{op}({b}, {a})"
        if op in _INFIX:
            text = f"({a} {_INFIX[op]} {b})"
        elif op in ("neg", "abs", "not"):
            text = {"neg": f"(-{a})", "abs": f"abs({a})", "not": f"(not {a})" if dtype == BOOL else f"(~{a})"}[op]
        elif is_float(dtype):
            text = f"float({self._call(_UFUNCS[op], *args)})"
        elif op in ("shl", "shr"):
            text = f"({a} {'<<' if op == 'shl' else '>>'} ({b} & {bit_width(dtype) - 1}))"
        elif op == "clz":
            text = f"({bit_width(dtype)} - ({a} & {(1 << bit_width(dtype)) - 1}).bit_length())"
        else:
            quotient = self._call(_quotient, a, b)
            text = {"div": quotient, "rem": f"({a} - {b} * {quotient})"}[op]
        if is_float(dtype):
            return self._rounded(text, dtype)
        overflows = dtype != BOOL and op in ("neg", "abs", "not", "shl", "floordiv")
        return self._wrapped(text, dtype) if overflows else text
