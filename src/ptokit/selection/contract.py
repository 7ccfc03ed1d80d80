"""Keys: signed integers whose ascending order is the library's order of values.

A float's key is its magnitude's bits with its sign, so the two zeros share a key. Every NaN has the one key above
infinity's. Otherwise keys are reversible. A descending order has the complements of those keys, so kernels only
ever look for the smallest keys, and ties keep the lower index first both ways.
"""

import enum
import functools
from typing import Any, NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import BOOL, F32, F64, I16, U8, DType, bit_width, is_float, signed
from ptokit.kernels import vectors as v


class Nans(enum.Enum):
    """What NaNs in a row do to the rank that is asked for."""

    ORDERED = enum.auto()  # Nothing: they are the greatest values.
    PROPAGATE = enum.auto()  # The answer is the first of them.
    MEDIAN_OF_REST = enum.auto()  # The rank is the lower middle of the other values.


class Order(NamedTuple):
    dtype: DType
    descending: bool
    key_type: DType
    first: int  # The least key, and the greatest.
    last: int
    infinity: int  # The bits of a float type's infinity, or 0.
    sign: int  # The sign bit, as a negative number.
    # Whether values are compared as they are, which is one instruction where making a key is five.
    direct: bool


@functools.cache
def order_of(dtype: DType, descending: bool = False) -> Order:
    key_type = signed(dtype) if dtype.itemsize > 1 else I16
    sign = -(1 << bit_width(key_type) - 1)
    infinity = int(np.array(np.inf, dtype).view(key_type)) if is_float(dtype) else 0
    if infinity:
        first, last = -infinity, infinity + 1
    elif dtype.itemsize > 1:
        first, last = sign, ~sign
    else:
        first, last = (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    if descending:
        first, last = ~last, ~first
    return Order(dtype, descending, key_type, first, last, infinity, sign, dtype in (F32, F64))


def _ascending(order: Order, values: pto.Tile) -> pto.Tile:
    """Ascending keys, except that NaNs are anywhere above infinity."""
    if order.dtype == BOOL:
        return v.converted(v.applied(pto.TMINS, v.reinterpreted(values, U8), 1), I16)
    if order.dtype.itemsize == 1:
        return v.converted(values, I16)
    bits = v.reinterpreted(values, order.key_type)
    if order.infinity:
        magnitudes = v.applied(pto.TANDS, bits, ~order.sign)
        is_negative_number = v.where(bits, v.LE, order.sign + order.infinity)
        return v.chosen(is_negative_number, v.applied(pto.TNEG, magnitudes), magnitudes)
    return v.applied(pto.TXORS, bits, order.sign) if order.dtype.kind == "u" else bits


def keys_of(order: Order, values: pto.Tile) -> pto.Tile:
    keys = _ascending(order, values)
    if order.infinity:
        keys = v.applied(pto.TMINS, keys, order.infinity + 1)
    return v.applied(pto.TNOT, keys) if order.descending else keys


def values_of(order: Order, keys: pto.Tile) -> pto.Tile:
    """Undo `keys_of`. A zero comes back positive, and a NaN as a quiet one."""
    bits = v.converted(keys, order.key_type)
    if order.descending:
        bits = v.applied(pto.TNOT, bits)
    if order.infinity:
        magnitudes = v.applied(pto.TABS, bits)
        bits = v.applied(pto.TOR, magnitudes, v.applied(pto.TANDS, bits, order.sign))
        bits = v.chosen(v.where(magnitudes, v.LE, order.infinity), bits, order.infinity | order.infinity >> 1)
    elif order.dtype.itemsize == 1:
        bits = v.converted(bits, signed(order.dtype))
    elif order.dtype.kind == "u":
        bits = v.applied(pto.TXORS, bits, order.sign)
    return v.reinterpreted(bits, order.dtype)


def nan_marks(order: Order, values: pto.Tile) -> pto.Tile:
    if order.direct:
        return v.marks(values, v.NE, values)
    return v.marks(v.applied(pto.TANDS, v.reinterpreted(values, order.key_type), ~order.sign), v.GT, order.infinity)


def value_of_key(order: Order, key: int) -> Any:
    tile = v.row(order.key_type, 4, 4)
    pto.TEXPANDS(tile, key)
    return values_of(order, tile)[0, 0]


def comparable(order: Order, values: pto.Tile) -> pto.Tile:
    """The cheapest form of the values that `under` can test. It ascends whatever the order."""
    return values if order.direct else _ascending(order, values)


class Ceiling(NamedTuple):
    """A test for keys up to some key, in terms of what `comparable` gives."""

    limit: Any
    is_last: bool


def ceiling(order: Order, key: int) -> Ceiling:
    if order.direct:
        # Descending, a value passes unless it is at most the next one down. Past either end that value is a NaN.
        return Ceiling(value_of_key(order, key + 1 if order.descending else key), key == order.last)
    if order.descending:
        return Ceiling(~key, False)
    return Ceiling(~order.sign if order.infinity and key == order.last else key, False)


def under(order: Order, compared: pto.Tile, test: Ceiling) -> pto.Tile:
    """Mark what passes the test."""
    if not order.direct:
        return v.marks(compared, v.GE if order.descending else v.LE, test.limit)
    at_most = v.marks(compared, v.LE, test.limit)
    return v.applied(pto.TXORS, at_most, 1) if order.descending else v.applied(pto.TORS, at_most, test.is_last)
