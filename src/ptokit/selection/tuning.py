"""All that the shared algorithms need to know of a target."""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I16, DType
from ptokit.selection import records
from ptokit.selection.contract import Order, order_of


class Tuning(NamedTuple):
    """A kernel takes one as a constant. A target with other sorting instructions overrides the last two methods."""

    capacity: int  # The most keys on chip at once: a row that is sorted, or the candidates.
    chunk: int = 8192  # Elements that are read at once.
    digit_bits: int = 8  # Of a radix round. THISTOGRAM counts 8, TCOUNT more, and comparisons fewer.
    few: int = 128  # A radix round has a fixed cost, so up to this many keys are sorted instead.
    narrowest: DType = I16  # Of keys.

    def order(self, dtype: DType, descending: bool = False) -> Order:
        return order_of(dtype, descending, self.narrowest)

    def stable_order(self, order: Order, keys: pto.Tile, count: int) -> pto.Tile:
        """The int32 columns of a row's `count` least keys, in order. The row is not empty."""
        return records.stable_order(order, keys, count)

    def sorted_keys(self, order: Order, keys: pto.Tile) -> pto.Tile:
        """A row of keys in ascending order. It may be empty."""
        result = keys.copy()
        pto.TROWSORT(result, result)
        return result
