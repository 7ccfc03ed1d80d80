"""The order contract: how values are ordered, what NaNs do to a rank, and what fills a slot that nothing can.

Every algorithm works on *keys*: signed integers whose ascending order is the order wanted. A float's key is its
magnitude's bits with its sign, so the two zeros share a key, and every NaN has the one key above infinity's.
Otherwise keys are reversible. A time's key is one less than its ticks, which wraps NaT round to the greatest key, and
all that is said of NaNs holds for it. A descending order has the complements of those keys, so kernels only ever look
for the smallest keys, and ties keep the lower index first both ways.
"""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import (
    BOOL,
    F32,
    F64,
    I16,
    I32,
    I64,
    U8,
    Array,
    DType,
    bit_width,
    has_nans,
    is_float,
    is_time,
    signed,
)


class Nans(enum.Enum):
    """What NaNs in a row do to the rank that is asked for."""

    ORDERED = enum.auto()  # Nothing: they are the greatest values.
    PROPAGATE = enum.auto()  # The answer is the first of them.
    MEDIAN_OF_REST = enum.auto()  # The rank is the lower middle of the other values.

    __hash__ = object.__hash__  # Enum's own is written in Python, and every call looks up its plan and code by this.


def lower_middle(n: Any) -> Any:
    """The rank of the median of n values, or 0 if there are none."""
    return abs(n - 1) >> 1


MIDDLE = -1  # Stands for the lower middle rank of a row whose missing elements have yet to be counted.


def _either(condition: bool, chosen: int, otherwise: int) -> int:
    return chosen if condition else otherwise


def resolved(rank: Any, present: Any, where: Callable[..., Any] = _either) -> Any:
    """A rank that may be MIDDLE, in a row with so many elements that are not missing."""
    return where(rank == MIDDLE, lower_middle(present), rank)


def rank_among(nans: Nans, rank: Any, n: Any, numbers: Any, where: Callable[..., Any] = _either) -> Any:
    """The rank to select for the one asked, in a row of n of which `numbers` are not NaN.

    For many rows at once, pass arrays with `np.where` or tiles with `pto.where`.
    """
    if nans is Nans.MEDIAN_OF_REST:
        return lower_middle(numbers)
    return where(numbers == n, rank, numbers) if nans is Nans.PROPAGATE else rank


class Order(NamedTuple):
    """An element type in a direction. Make one with `order_of`."""

    dtype: DType
    descending: bool
    key_type: DType
    first: int  # The least key, and the greatest.
    last: int
    infinity: int  # The bits of a float type's infinity, or 0.
    sign: int  # The sign bit of an element of 16 bits or more, as a negative number.
    worst: int  # The bits of the value that comes last, as a signed integer.
    direct: bool  # Whether values are compared as they are, which is one instruction where making a key is five.
    has_nans: bool  # Or NaT. Ascending, only they have the last key.
    times: bool

    @property
    def wide_type(self) -> DType:
        """The type of keys that are gathered and sorted, which is slow for narrower ones."""
        return I64 if self.key_type == I64 else I32

    def counts_nans(self, nans: Nans) -> bool:
        return self.has_nans and nans is not Nans.ORDERED


@functools.cache
def order_of(dtype: DType, descending: bool = False, narrowest: DType = I16) -> Order:
    """Keys are as wide as the elements, but at least as wide as `narrowest`. Their values do not depend on that."""
    key_type = signed(dtype) if dtype.itemsize > narrowest.itemsize else narrowest
    sign, infinity = -(1 << max(bit_width(dtype), 16) - 1), 0
    ends: tuple[float, float]
    if is_float(dtype):
        infinity = int(np.array(np.inf, dtype).view(signed(dtype)))
        (first, last), ends = (-infinity, infinity + 1), (-np.inf, np.nan)
    elif is_time(dtype):
        (first, last), ends = (sign, ~sign), (sign + 1, sign)
    else:
        ends = (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
        first, last = (sign, ~sign) if dtype.itemsize > 1 else map(int, ends)
    if descending:
        first, last = ~last, ~first
    worst = int(np.array(ends[not descending], I64 if is_time(dtype) else dtype).view(signed(dtype)))
    traits = dtype in (F32, F64), has_nans(dtype), is_time(dtype)
    return Order(dtype, descending, key_type, first, last, infinity, sign, worst, *traits)


def distance(low: int, high: int) -> int:
    """high - low. In a kernel it is a uint64, since the difference of two keys may not fit an int64."""
    return (high - low) & 0xFFFFFFFFFFFFFFFF


def worst_value(order: Order) -> Array:
    return np.array(order.worst, signed(order.dtype)).view(order.dtype)


def worst_like(order: Order, tile: pto.Tile) -> pto.Tile:
    return pto.full_like(tile, order.worst, signed(order.dtype)).view(order.dtype)


def canonical(values: Array) -> Array:
    """Make zeros positive and NaNs quiet in place, as `values_of` gives them."""
    if is_float(values.dtype):
        with np.errstate(invalid="ignore"):
            values[values == 0] = 0
            values[values != values] = np.nan
    return values


def _bits(order: Order, values: pto.Tile) -> pto.Tile:
    return values if values.dtype == order.key_type else values.view(signed(order.dtype)).astype(order.key_type)


def _ascending(order: Order, values: pto.Tile) -> pto.Tile:
    """Ascending keys, except that NaNs are anywhere above infinity."""
    if order.dtype == BOOL:
        return pto.minimum(values.view(U8).astype(order.key_type), 1)
    if order.dtype.itemsize == 1:
        return values.view(order.dtype).astype(order.key_type)
    bits = _bits(order, values)
    if order.infinity:
        magnitudes = bits & ~order.sign
        return pto.where(bits <= order.sign + order.infinity, -magnitudes, magnitudes)
    if order.times:
        return bits - 1
    return bits ^ order.sign if order.dtype.kind == "u" else bits


def keys_of(order: Order, values: pto.Tile) -> pto.Tile:
    """The values may be given as their bits, in any type of their width."""
    keys = _ascending(order, values)
    if order.infinity:
        keys = pto.minimum(keys, order.infinity + 1)
    return ~keys if order.descending else keys


def values_of(order: Order, keys: pto.Tile) -> pto.Tile:
    """Undo `keys_of`. A zero comes back positive, and a NaN as the quiet one."""
    bits = ~keys if order.descending else keys
    if order.infinity:
        magnitudes = abs(bits)
        quiet_nan = order.infinity | order.infinity >> 1
        bits = pto.where(magnitudes <= order.infinity, magnitudes | (bits & order.sign), quiet_nan)
    elif order.dtype.kind == "u" and order.dtype.itemsize > 1:
        bits = bits ^ order.sign
    elif order.times:
        bits = bits + 1
    return bits.astype(signed(order.dtype)).view(order.dtype)


def is_nan(order: Order, values: pto.Tile) -> pto.Mask:
    if order.direct and values.dtype == order.dtype:
        return values != values
    if order.times:
        return values == order.sign
    return _bits(order, values) & ~order.sign > order.infinity


class Ceiling(NamedTuple):
    """A test of values for having keys up to some key, which is cheaper than making their keys."""

    order: Order
    limit: float
    is_last: bool

    def admits(self, values: pto.Tile) -> pto.Mask:
        if self.order.direct:
            return ~(values <= self.limit) if self.order.descending else (values <= self.limit) | self.is_last
        keys = _ascending(self.order, values)
        return keys >= self.limit if self.order.descending else keys <= self.limit


def _value_of_key(order: Order, key: int) -> Any:
    """Past either end of the order, a float's is NaN, which no comparison admits."""
    return values_of(order, pto.full(1, key, order.key_type))[0, 0]


def ceiling(order: Order, key: int) -> Ceiling:
    if order.direct:  # Descending, a value passes unless it is at most the next one down.
        return Ceiling(order, _value_of_key(order, key + order.descending), key == order.last)
    if order.descending:
        return Ceiling(order, ~key, False)
    return Ceiling(order, ~order.sign if order.infinity and key == order.last else key, False)


class Sieve(NamedTuple):
    """A test of values against a range of keys. It is held as the same range of the ascending order."""

    floor: float
    top: Ceiling
    descending: bool

    def sides(self, values: pto.Tile) -> tuple[pto.Mask, pto.Mask]:
        """The masks of the values that come before the range, and of those inside it."""
        order = self.top.order
        below = values <= self.floor if order.direct else _ascending(order, values) < self.floor
        not_above = self.top.admits(values)
        return ~not_above if self.descending else below, not_above ^ below


def sieve(order: Order, low: int, high: int) -> Sieve:
    ascending = order_of(order.dtype, False, order.key_type)
    if order.descending:
        low, high = ~high, ~low
    floor = _value_of_key(ascending, low - 1) if order.direct else low
    return Sieve(floor, ceiling(ascending, high), order.descending)
