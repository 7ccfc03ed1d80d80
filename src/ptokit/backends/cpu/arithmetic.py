"""The operations of `ir.expr` in LLVM IR, on scalars and vectors alike."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from ptokit import ir
from ptokit.backends.cpu.writer import Function, Value, constant
from ptokit.dtypes import BOOL, F32, F64, DType, bit_width

_PLAIN = ("add", "sub", "mul", "and", "or", "xor")
_FLOAT_INTRINSICS = {"abs": "fabs", "rint": "roundeven"} | {op: op for op in ("sqrt", "fma", "floor", "ceil", "trunc")}
_FLOAT_TESTS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}
_FALSE = constant("i1", "false")


def element_of(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{bit_width(dtype)}"


def literal(expr: ir.Expr) -> Value:
    if expr.dtype == BOOL:
        return constant("i1", "true" if expr.payload else "false")
    if expr.dtype not in (F32, F64):
        return constant(element_of(expr.dtype), expr.payload)
    bits = expr.payload
    if expr.dtype == F32:  # LLVM spells a float as the double with its value, or with its NaN payload.
        special = (bits >> 31 << 63) | (0x7FF << 52) | (bits & 0x7FFFFF) << 29
        bits = special if bits & 0x7F800000 == 0x7F800000 else int.from_bytes(struct.pack(">d", expr.value))
    return constant(element_of(expr.dtype), f"0x{bits:016X}")


def compute(code: Function, expr: ir.Expr, args: Sequence[Value]) -> Value:
    if expr.op == "select":
        return code.select(*args)
    if expr.op == "bitcast":
        return code.cast("bitcast", args[0], element_of(expr.dtype))
    source = expr.args[0].dtype
    if expr.op == "convert":
        return _convert(code, args[0], source, expr.dtype)
    return _float(code, expr.op, args) if source.kind == "f" else _integer(code, expr.op, args, source)


def evaluate(code: Function, expr: ir.Expr, leaves: dict[ir.Expr, Value]) -> Value:
    """An expression that reads no memory, on values that all have the same lanes."""
    values, lanes = dict(leaves), next(iter(leaves.values())).lanes
    for node in ir.nodes(expr, set(leaves)):
        args = [values[arg] for arg in node.args]
        values[node] = code.splat(literal(node), lanes) if node.is_const else compute(code, node, args)
    return values[expr]


def _convert(code: Function, value: Value, source: DType, dtype: DType) -> Value:
    element = element_of(dtype)
    if dtype == BOOL:
        zero = constant(value.element, 0.0 if source.kind == "f" else 0, value.lanes)
        return code.op("fcmp une" if source.kind == "f" else "icmp ne", value, zero)
    if source.kind == "f" and dtype.kind == "f":
        return code.cast("fpext" if dtype == F64 else "fptrunc", value, element)
    if dtype.kind == "f":
        return code.cast("sitofp" if source.kind == "i" else "uitofp", value, element)
    if source.kind == "f":
        return _truncate(code, value, dtype)
    if source != BOOL and dtype.itemsize < source.itemsize:
        return code.cast("trunc", value, element)
    return code.cast("sext" if source.kind == "i" else "zext", value, element)


def _truncate(code: Function, value: Value, dtype: DType) -> Value:
    """Float to integer with saturation. LLVM's own form of this is done a lane at a time on x86."""
    element, signed = element_of(dtype), dtype.kind == "i"
    low, past = (-(1 << bit_width(dtype) - 1), 1 << bit_width(dtype) - 1) if signed else (0, 1 << bit_width(dtype))
    floor, ceiling = (
        code.splat(literal(ir.const(float(bound), F32 if value.element == "float" else F64)), value.lanes)
        for bound in (low, past)
    )
    result = code.cast("fptosi" if signed else "fptoui", value, element)
    for test, bound, outcome in (("ole", floor, low), ("oge", ceiling, past - 1), ("uno", value, 0)):
        result = code.select(code.op(f"fcmp {test}", value, bound), constant(element, outcome, value.lanes), result)
    return result


def _float(code: Function, op: str, args: Sequence[Value]) -> Value:
    if op in _FLOAT_INTRINSICS:
        return code.intrinsic(_FLOAT_INTRINSICS[op], *args)
    if op == "neg":
        return code.let(args[0].element, args[0].lanes, f"fneg {args[0]}")
    if op in ("min", "max"):
        return code.select(code.op("fcmp olt" if op == "min" else "fcmp ogt", *args), *args)
    return code.op(f"fcmp {_FLOAT_TESTS[op]}" if op in _FLOAT_TESTS else f"f{op}", *args)


def _integer(code: Function, op: str, args: Sequence[Value], dtype: DType) -> Value:
    a, sign = args[0], "s" if dtype.kind == "i" else "u"
    if op in _PLAIN:
        return code.op(op, *args)
    match op:
        case "eq" | "ne":
            return code.op(f"icmp {op}", *args)
        case "lt" | "le":
            return code.op(f"icmp {sign}{op}", *args)
        case "min" | "max":
            return code.intrinsic(sign + op, *args)
        case "not":
            return code.op("xor", a, -1)
        case "neg":
            return code.op("sub", constant(a.element, 0, a.lanes), a)
        case "abs":
            return code.intrinsic("abs", a, _FALSE) if sign == "s" else a
        case "clz":
            return code.intrinsic("ctlz", a, _FALSE)
        case "shl" | "shr":
            opcode = op if op == "shl" else "ashr" if sign == "s" else "lshr"
            return code.op(opcode, a, code.op("and", args[1], bit_width(dtype) - 1))
        case "div" | "rem":
            return code.op(sign + op, *args)
    if sign == "u":
        return code.op("udiv" if op == "floordiv" else "urem", *args)
    return _floored(code, op, *args)


def _floored(code: Function, op: str, a: Value, b: Value) -> Value:
    minus_one = code.op("icmp eq", b, -1)  # MIN / -1 would trap.
    divisor = code.select(minus_one, constant(b.element, 1, b.lanes), b)
    remainder = code.op("srem", a, divisor)
    opposed = code.op("icmp slt", code.op("xor", remainder, b), 0)
    adjust = code.op("and", code.op("icmp ne", remainder, 0), opposed)
    if op == "mod":
        return code.select(adjust, code.op("add", remainder, b), remainder)
    quotient = code.op("sub", code.op("sdiv", a, divisor), code.cast("zext", adjust, a.element))
    return code.select(minus_one, code.op("mul", a, -1), quotient)
