"""What an Ascend selection kernel knows when it is compiled."""

import functools
from typing import NamedTuple

import ml_dtypes

from ptokit.dtypes import DType, bit_width, is_float
from ptokit.selection.contract import Nans


@functools.cache
def _infinity(dtype: DType, word_bits: int) -> int:
    exponent: int = ml_dtypes.finfo(dtype).nexp  # type: ignore[no-untyped-call]
    return (1 << exponent) - 1 << word_bits - 1 - exponent


class Spec(NamedTuple):
    """The kernels see elements as signed integers of the same width. `dtype` says what those bits mean."""

    target: str
    dtype: DType
    descending: bool = False
    by_position: bool = False  # The best k are listed in row order.
    ragged: bool = False  # Each row has a length of its own.
    nans: Nans | None = None  # Set for ranks, and None for the best k.
    with_indices: bool = True

    @property
    def words(self) -> int:
        """The int32 words that hold an element on chip."""
        return 2 if self.dtype.itemsize == 8 else 1

    @property
    def block(self) -> int:
        """The most elements that one core sorts on chip."""
        return 4096 // self.words

    @property
    def word_bits(self) -> int:
        return min(bit_width(self.dtype), 32)

    @property
    def sign(self) -> int:
        """The sign bit of the top word, as a negative number."""
        return -(1 << self.word_bits - 1)

    @property
    def infinity(self) -> int:
        """The top word of a float type's infinity, or 0."""
        return _infinity(self.dtype, self.word_bits) if is_float(self.dtype) else 0

    @property
    def quiet_nan(self) -> int:
        return self.infinity | self.infinity >> 1

    @property
    def counts_nans(self) -> bool:
        return self.nans in (Nans.PROPAGATE, Nans.MEDIAN_OF_REST) and is_float(self.dtype)

    @property
    def worst(self) -> tuple[int, ...]:
        """The words of the value that comes last, lowest first."""
        if self.infinity:
            top, rest = (self.sign | self.infinity if self.descending else self.quiet_nan), 0
        elif self.dtype.kind == "i":
            top, rest = (self.sign, 0) if self.descending else (~self.sign, -1)
        else:
            top = rest = 0 if self.descending else 1 if self.dtype.kind == "b" else -1
        return (rest, top)[-self.words :]
