"""Types and run-time scalars as C++."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ptokit import ir
from ptokit.backends.ascend.text import Names
from ptokit.dtypes import BF16, BOOL, F8_E4M3, F8_E5M2, F8_E8M0, F16, F32, F64, FLOAT4S, I64, U64, DType, is_float

# Tiles and tensors of float64 are only moved. The launcher passes a float64 parameter as a float.
_FLOATS = {F16: "half", BF16: "bfloat16_t", F32: "float", F64: "uint64_t"}
_FLOATS |= {F8_E4M3: "float8_e4m3_t", F8_E5M2: "float8_e5m2_t", F8_E8M0: "float8_e8m0_t"}
_FLOATS |= dict.fromkeys(FLOAT4S, "int8_t")  # Pairs move as bytes. The instructions that read them get another type.
_ATOM, _UNARY, _PRODUCT, _SUM, _BITS, _ORDER, _LOGIC, _CHOICE = range(8)
_INFIX = {
    **{op: (sign, _PRODUCT) for op, sign in (("mul", "*"), ("div", "/"), ("rem", "%"))},
    **{op: (sign, _SUM) for op, sign in (("add", "+"), ("sub", "-"))},
    **{op: (sign, _BITS) for op, sign in (("and", "&"), ("or", "|"), ("xor", "^"), ("shl", "<<"), ("shr", ">>"))},
    **{op: (sign, _ORDER) for op, sign in (("eq", "=="), ("ne", "!="), ("lt", "<"), ("le", "<="))},
}
_LOGICAL = {"and": "&&", "or": "||", "xor": "!="}
_FUNCTIONS = {"floordiv": "floor_div", "mod": "floor_mod", "clz": "leading_zeros"}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}


def element_type(dtype: DType) -> str:
    return "uint8_t" if dtype == BOOL else _FLOATS.get(dtype) or f"{dtype}_t"


def scalar_type(dtype: DType) -> str:
    return {BOOL: "bool", F64: "float"}.get(dtype) or element_type(dtype)


def negated(condition: ir.Expr) -> ir.Expr:
    if condition.op == "not":
        return condition.args[0]
    if condition.op in ("eq", "ne"):
        return ir.apply(_OPPOSITES[condition.op], *condition.args)
    if condition.op in _OPPOSITES and not is_float(condition.args[0].dtype):
        return ir.apply(_OPPOSITES[condition.op], *condition.args[::-1])
    return ~condition


def literal(constant: ir.Expr) -> str:
    value, dtype = constant.value, constant.dtype
    if dtype == BOOL:
        return str(value).lower()
    if not is_float(dtype):
        if value in (-(1 << 31), -(1 << 63)):
            return f"INT{value.bit_length()}_MIN"
        text = f"{value:#x}" if abs(value) >= 1 << 24 else str(value)
        suffix = "ULL" if dtype == U64 else "LL" * (abs(value) >= 1 << 31 and dtype.kind == "i")
        return text + suffix
    if dtype == F32 and not math.isfinite(value):
        return '__builtin_nanf("")' if math.isnan(value) else "-" * (value < 0) + "__builtin_inff()"
    if dtype in (F16, F32) and math.isfinite(value):
        text = f"{F32.type(value)!s}f"
        return text if dtype == F32 else f"half({text})"
    return f"from_bits<{element_type(dtype)}>({constant.payload:#x} /* {value} */)"


def converted(text: str, source: DType, dtype: DType) -> str:
    """The text of a value as another type."""
    source = F32 if source == F64 else source
    if source == dtype:
        return text
    if source == BF16:
        return converted(f"to_float({text})", F32, dtype)
    if F32 not in (source, dtype) and (is_float(source) or is_float(dtype)):
        return converted(converted(text, source, F32), F32, dtype)
    if source == F32 and dtype in (BF16, I64):
        return f"to_{dtype}({text})"
    return f"static_cast<{scalar_type(dtype)}>({text})"


def _signed(op: str, sign: str, operand: ir.Expr) -> tuple[str, ir.Expr]:
    """`+ -1` as `- 1`."""
    if op in ("add", "sub") and operand.is_const and operand.dtype == I64 and -(1 << 63) < operand.value < 0:
        return "-" if op == "add" else "+", -operand
    return sign, operand


def _unconverted(expr: ir.Expr) -> ir.Expr:
    return expr.args[0] if expr.op == "convert" and expr.args[0].dtype == U64 else expr


class Scalars:
    def __init__(self, names: Names | Mapping[ir.Expr, str]) -> None:
        self._names = names

    def text(self, expr: ir.Expr) -> str:
        return self._written(expr)[0]

    def as_type(self, expr: ir.Expr, dtype: DType) -> str:
        if expr.is_const and not is_float(expr.dtype) and not is_float(dtype):
            return literal(expr.convert(dtype))
        return converted(self.text(expr), expr.dtype, dtype)

    def added_to(self, pointer: str, offset: ir.Expr) -> str:
        return pointer if offset is ir.ZERO else f"{pointer} + {self._within(offset, _SUM)}"

    def update(self, variable: ir.Expr, value: ir.Expr) -> str:
        """An assignment, without its semicolon."""
        name, (sign, level) = self._names[variable], _INFIX.get(value.op, ("", _ORDER))
        if level == _ORDER or value.dtype == BOOL or value.args[0] is not variable:
            return f"{name} = {self.text(value)}"
        sign, operand = _signed(value.op, sign, value.args[1])
        return f"{name} {sign}= {self.text(operand)}"

    def address(self, expr: ir.Expr) -> str:
        if expr.op == "add" and expr.args[1].is_const:
            return self.added_to(self.address(expr.args[1]), expr.args[0])
        return f"{expr.value:#x}" if expr.is_const else self.text(expr)

    def comparable(self, expr: ir.Expr) -> str:
        return self._within(expr, _SUM)

    def _within(self, expr: ir.Expr, loosest: int) -> str:
        text, level = self._written(expr)
        return text if level <= loosest else f"({text})"

    def _written(self, expr: ir.Expr) -> tuple[str, int]:
        op, args = expr.op, expr.args
        match op:
            case "const":
                text = literal(expr)
                return text, _UNARY if text.startswith("-") else _ATOM
            case "var" | "extent" | "device_id":
                return self._names[expr], _ATOM
            case "core_id" | "core_count" | "subcore_id":
                return f"{op}()", _ATOM
            case "valid":
                return f"valid_{('rows', 'cols')[expr.payload[1]]}({self._names[expr.payload[0]]})", _ATOM
            case "convert":
                return self.as_type(args[0], expr.dtype), _ATOM
            case "sub" if args[0] is ir.const(64) and (zeros := _unconverted(args[1])).op == "clz":
                return f"bit_length({self.text(zeros.args[0])})", _ATOM
            case "select":
                condition, yes, no = (self._within(arg, _ORDER) for arg in args)
                return f"{condition} ? {self._wide(args[1], yes) if args[2].is_const else yes} : {no}", _CHOICE
            case "not" if expr.dtype == BOOL and (opposite := negated(args[0])) is not expr:
                return self._written(opposite)
            case "not" | "neg":
                return ("-" if op == "neg" else "!" if expr.dtype == BOOL else "~") + self._within(
                    args[0], _ATOM
                ), _UNARY
        if op in _INFIX:
            return self._infix(expr)
        return f"{_FUNCTIONS.get(op, f'{op}_of')}({', '.join(map(self.text, args))})", _ATOM

    def _wide(self, expr: ir.Expr, text: str) -> str:
        """A small literal is an int, which would make the arithmetic around it 32 bits wide."""
        return f"int64_t{{{text}}}" if expr.is_const and expr.dtype == I64 else text

    def _infix(self, expr: ir.Expr) -> tuple[str, int]:
        op, (a, b), (sign, level) = expr.op, expr.args, _INFIX[expr.op]
        if expr.dtype == BOOL and op in _LOGICAL:
            loosest = _ATOM if op == "xor" else _ORDER
            left, right = (self._within(arg, _LOGIC if arg.op == op != "xor" else loosest) for arg in (a, b))
            return f"{left} {_LOGICAL[op]} {right}", _LOGIC
        if level == _ORDER and a.is_const:
            a, b, sign = b, a, sign.replace("<", ">")
        sign, b = _signed(op, sign, b)
        # Bitwise operators bind in ways that few remember, so their operands get brackets.
        left_level, right_level = {_BITS: (_UNARY, _UNARY), _ORDER: (_SUM, _SUM)}.get(level, (level, level - 1))
        left = self._within(a, left_level)
        return f"{self._wide(a, left) if op in ('shl', 'shr') else left} {sign} {self._within(b, right_level)}", level
