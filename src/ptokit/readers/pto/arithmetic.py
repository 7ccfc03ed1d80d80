"""Scalars: the `arith` dialect, the core's own numbers, and local arrays."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F32, F64, I64, U64, DType, bit_width, is_float, signed, unsigned
from ptokit.isa.numerics import formats
from ptokit.isa.numerics.exact import cast_scalar
from ptokit.lang.indexing import check_index
from ptokit.lang.scalars import scalar_type
from ptokit.readers.pto import literals
from ptokit.readers.pto.patterns import reads
from ptokit.readers.pto.syntax import Op, Unreadable, quoted
from ptokit.readers.pto.translator import Translator, name_of
from ptokit.readers.pto.values import LocalArray, Number, Unused, Value, expect, index

MOST_LOCAL_ELEMENTS = 256  # Each is a variable, and each access at a run-time index goes through them all.
_FLAGS = "{overflow #} {fastmath #}"
_INTEGER_OPS = {"addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor", "shli": "shl"}
_INTEGER_OPS |= {f"{op}{sign}i": op for op in ("min", "max", "shr") for sign in "su"}
_DIVISIONS = "divsi divui remsi remui floordivsi ceildivsi ceildivui"
_FLOAT_OPS = {"addf": "add", "subf": "sub", "mulf": "mul", "divf": "div"}
_EXTREMES = "minimumf maximumf minnumf maxnumf"
_CASTS = "index_cast index_castui trunci extsi extui sitofp uitofp fptosi fptoui extf truncf"
_ORDERS = ("eq", "ne", "lt", "le", "gt", "ge")


def _arith(names: Any) -> str:
    return " ".join(f"arith.{name}" for name in (names.split() if isinstance(names, str) else names))


def number_type(type: literals.Type) -> DType:
    if not isinstance(type, np.dtype):
        raise Unreadable("this needs the type of a number, such as i32 or f32")
    return type


def as_number(value: ir.Expr, dtype: DType) -> Number:
    """The value, wrapped or rounded to a type."""
    if dtype == BOOL:
        return Number(value if value.dtype == BOOL else (value & 1).ne(0), dtype)
    if not is_float(dtype):
        return Number(value.convert(dtype).convert(scalar_type(dtype)), dtype)
    if value.is_const:
        return Number(ir.const(float(cast_scalar(value.value, dtype)), F64), dtype)
    rounded = value.convert(F64 if dtype == F64 else F32)  # A chip's scalar unit has no float64 to round from.
    if dtype.itemsize < 4:
        rounded = formats.widen(formats.narrow(rounded, dtype), dtype)
    return Number(rounded.convert(F64), dtype)


def _result(reader: Translator, op: Op, value: ir.Expr, dtype: DType) -> Number:
    return Number(reader.named(op, as_number(value, dtype).expr), dtype)


def _operands(op: Op, type: literals.Type, floats: bool, *values: Value) -> list[ir.Expr]:
    """Floats as float64, and integers as int64, or as uint64 for an op or a comparison that takes them unsigned."""
    dtype = number_type(type)
    numbers = [expect(value, Number) for value in values]
    if is_float(dtype) != floats:
        raise Unreadable(f"{op.name} takes {'floats' if floats else 'integers'}, not {dtype}")
    if wrong := [number.dtype for number in numbers if number.dtype != dtype]:
        raise Unreadable(f"this {op.name} is for {dtype}, but it is given {wrong[0]}")
    return [number.expr if floats else _integer(number, op.name.endswith("ui")) for number in numbers]


def _integer(number: Number, is_unsigned: bool) -> ir.Expr:
    if number.dtype == BOOL:
        return number.expr.convert(U64) if is_unsigned else -number.expr.convert(I64)
    narrow, wide = (unsigned(number.dtype), U64) if is_unsigned else (signed(number.dtype), I64)
    return (number.expr if narrow == number.dtype else number.expr.convert(narrow)).convert(wide)


@reads("arith.constant", "#text {: !type}", "dense # : !type")
def _constant(reader: Translator, op: Op, text: str | None = None, type: literals.Type = BOOL) -> Value:
    if text is None:
        return Unused()
    dtype = number_type(type)
    if dtype == BOOL:
        return Number(ir.const(literals.truth(text), BOOL), dtype)
    if is_float(dtype) and re.fullmatch(r"-?\d+(\.\d*)?([eE][-+]?\d+)?", text):
        return as_number(ir.const(float(text), F64), dtype)
    value, width = literals.integer(text), bit_width(dtype)
    if not -(1 << width - 1) <= value < 1 << width:
        raise Unreadable(f"{quoted(text)} does not fit in {dtype}")
    return as_number(ir.const_bits(value, dtype), dtype)  # A float in hexadecimal is its bit pattern.


@reads(_arith(_INTEGER_OPS), f"%a, %b {_FLAGS} : !type")
def _integer_op(reader: Translator, op: Op, a: Value, b: Value, type: literals.Type) -> Number:
    left, right = _operands(op, type, False, a, b)
    return _result(reader, op, ir.apply(_INTEGER_OPS[op.name.removeprefix("arith.")], left, right), number_type(type))


@reads(_arith(_DIVISIONS), "%a, %b : !type")
def _division(reader: Translator, op: Op, a: Value, b: Value, type: literals.Type) -> Number:
    left, right = _operands(op, type, False, a, b)
    reader.builder.check(right.ne(0), f"{op.name} divides by zero")
    right = ir.ONE.convert(right.dtype) if right.is_const and not right.value else right
    quotient = reader.named(op, left // right)
    if "floor" not in op.name:
        inexact = (left % right).ne(0)
        quotient += (inexact if "ceil" in op.name else inexact & (quotient < 0)).convert(quotient.dtype)
    return _result(reader, op, left - quotient * right if "rem" in op.name else quotient, number_type(type))


@reads(_arith(_FLOAT_OPS), f"%a, %b {_FLAGS} : !type")
def _float_op(reader: Translator, op: Op, a: Value, b: Value, type: literals.Type) -> Number:
    value = ir.apply(_FLOAT_OPS[op.name.removeprefix("arith.")], *_operands(op, type, True, a, b))
    return _result(reader, op, value, number_type(type))


@reads(_arith(_EXTREMES), f"%a, %b {_FLAGS} : !type")
def _float_extreme(reader: Translator, op: Op, a: Value, b: Value, type: literals.Type) -> Number:
    left, right = _operands(op, type, True, a, b)
    plain = ir.apply("min" if "min" in op.name else "max", left, right)  # It is `right` if either is NaN.
    nan = right if op.name.endswith("numf") else left
    return _result(reader, op, ir.select(nan.ne(nan), left, plain), number_type(type))


@reads("arith.negf math.absf math.sqrt", f"%a {_FLAGS} : !type")
def _float_function(reader: Translator, op: Op, a: Value, type: literals.Type) -> Number:
    name = op.name.partition(".")[2].removesuffix("f")
    return _result(reader, op, ir.apply(name, *_operands(op, type, True, a)), number_type(type))


def _compared(order: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    return ir.apply(order.replace("g", "l"), right, left) if "g" in order else ir.apply(order, left, right)


@reads("arith.cmpi", "#predicate, %a, %b : !type")
def _compare_integers(reader: Translator, op: Op, predicate: str, a: Value, b: Value, type: literals.Type) -> Number:
    literals.choice(predicate, ["eq", "ne", *(sign + order for sign in "su" for order in _ORDERS[2:])])
    _operands(op, type, False, a, b)
    left, right = (_integer(expect(value, Number), predicate[0] == "u") for value in (a, b))
    return _result(reader, op, _compared(literals.word(predicate)[-2:], left, right), BOOL)


@reads("arith.cmpf", f"#predicate, %a, %b {_FLAGS} : !type")
def _compare_floats(reader: Translator, op: Op, predicate: str, a: Value, b: Value, type: literals.Type) -> Number:
    name = literals.choice(predicate, ["ord", "uno", *(kind + order for kind in "ou" for order in _ORDERS)])
    left, right = _operands(op, type, True, a, b)
    has_nan = left.ne(left) | right.ne(right)
    holds = _compared(name[1:], left, right) if name[1:] in _ORDERS else ir.const(name == "ord", BOOL)
    return _result(reader, op, ir.select(has_nan, ir.const(name[0] == "u", BOOL), holds), BOOL)


@reads(_arith(_CASTS) + " builtin.unrealized_conversion_cast", "%a : ! to !type")
def _cast(reader: Translator, op: Op, a: Value, type: literals.Type) -> Number:
    number, dtype = expect(a, Number), number_type(type)
    if is_float(number.dtype):
        wide = U64 if op.name.endswith("ui") else I64
        return _result(reader, op, number.expr if is_float(dtype) else number.expr.convert(wide), dtype)
    return _result(reader, op, _integer(number, "ui" in op.name or number.dtype.kind == "u"), dtype)


@reads("arith.bitcast", "%a : ! to !type")
def _bitcast(reader: Translator, op: Op, a: Value, type: literals.Type) -> Number:
    number, dtype = expect(a, Number), number_type(type)
    if number.dtype.itemsize != 4 or dtype.itemsize != 4:
        raise Unreadable("ptokit reads arith.bitcast only between types of 32 bits")
    return _result(reader, op, number.expr.convert(number.dtype).bitcast(dtype), dtype)


@reads("pto.get_block_idx pto.get_block_num pto.get_subblock_idx pto.get_subblock_num", "{: !}")
def _core_number(reader: Translator, op: Op) -> Number:
    return Number(core_number(op.name.removeprefix("pto.get_"), reader.core))


def core_number(name: str, core: ir.CoreKind | None) -> ir.Expr:
    paired = core is ir.CoreKind.Vector
    return {
        "block_idx": ir.CORE_ID,
        "block_num": ir.CORE_COUNT,
        "subblock_idx": ir.SUBCORE_ID if paired else ir.ZERO,
        "subblock_num": ir.const(ir.VECTORS_IN_GROUP if paired else 1),
    }[name]


@reads("pto.declare_local_array pto.declare_eventid_array", "-> !type")
def _local_array(reader: Translator, op: Op, type: literals.Type) -> LocalArray:
    shape = tuple(side or 0 for side in type.shape) if isinstance(type, literals.Shaped) else ()
    if not isinstance(type, literals.Shaped) or not 0 < math.prod(shape) <= MOST_LOCAL_ELEMENTS:
        raise Unreadable(f"a local array has from 1 to {MOST_LOCAL_ELEMENTS} elements, which is the limit")
    elements = tuple(ir.variable(f"{name_of(op)}_{at}", scalar_type(type.dtype)) for at in range(math.prod(shape)))
    for element in elements:
        reader.builder.emit(ir.Assign(element, ir.const(0, element.dtype)))
    return LocalArray(type.dtype, shape, elements)


def _position(reader: Translator, array: LocalArray, indices: list[Value]) -> ir.Expr:
    if len(indices) != len(array.shape):
        raise Unreadable(f"this array takes {len(array.shape)} indices, not {len(indices)}")
    position = ir.ZERO
    for value, side in zip(indices, array.shape, strict=True):
        check_index(reader.builder, index(value), ir.const(side), "an axis of this local array")
        position = reader.builder.name("position", position * side + index(value))
    return position


@reads("pto.local_array_get pto.eventid_array_get", "%array[%indices...] : ! {-> !}")
def _get_element(reader: Translator, op: Op, array: Value, indices: list[Value]) -> Number:
    array = expect(array, LocalArray)
    position, found = _position(reader, array, indices), ir.variable(name_of(op), scalar_type(array.dtype))
    reader.builder.emit(ir.Assign(found, array.elements[0]))
    for at, element in enumerate(array.elements):
        if at and position.eq(at) is not ir.FALSE:
            reader.builder.emit(ir.Assign(found, ir.select(position.eq(at), element, found)))
    return Number(found, array.dtype)


@reads("pto.local_array_set pto.eventid_array_set", "%array[%indices...], %value : ! {, !}")
def _set_element(reader: Translator, op: Op, array: Value, indices: list[Value], value: Value) -> None:
    array = expect(array, LocalArray)
    position, number = _position(reader, array, indices), expect(value, Number)
    if number.dtype != array.dtype:
        raise Unreadable(f"this array holds {array.dtype}, not {number.dtype}")
    for at, element in enumerate(array.elements):
        if position.eq(at) is not ir.FALSE:
            reader.builder.emit(ir.Assign(element, ir.select(position.eq(at), number.expr, element)))
