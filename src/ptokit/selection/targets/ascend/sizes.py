"""What the chips' kernels know when they are compiled."""

from typing import NamedTuple

from ptokit.dtypes import I16, I32, DType, signed
from ptokit.selection.contract import Nans, Order, order_of
from ptokit.selection.targets.ascend import scores
from ptokit.selection.tuning import Tuning

CHUNK = 4096
# The bytes of keys that radix select keeps on one core: if they are made in place, if they are made a chunk at a time,
# and if they are the high words of 64-bit keys.
_RESIDENT_KIB = {"a5": (160, 128, 96), "a2a3": (96, 80, 48)}
# a2a3 has no histogram, and counts two bits by comparing.
TUNINGS = {
    "a5": Tuning(capacity=4096, chunk=CHUNK, digit_bits=8, narrowest=I32),
    "a2a3": Tuning(capacity=4096, chunk=CHUNK, digit_bits=2, narrowest=I32),
}


class Spec(NamedTuple):
    """The kernels see elements as signed integers of the same width, and `order` says what those bits mean."""

    target: str
    order: Order
    by_position: bool = False  # The best k are listed in row order.
    ragged: bool = False  # Each row has a length of its own.
    nans: Nans | None = None  # Set for ranks, and None for the best k.
    with_indices: bool = True

    @property
    def bits_type(self) -> DType:
        return signed(self.order.dtype)

    @property
    def narrow_order(self) -> Order:
        """The same keys, in 16 bits if they fit. a2a3 compares no such integers, which a float's key takes."""
        stays_wide = self.target == "a2a3" and bool(self.order.infinity)
        return self.order if stays_wide else order_of(self.order.dtype, self.order.descending, I16)

    @property
    def is_long(self) -> bool:
        """Whether a key has two words."""
        return scores.word_count(self.order) > 1

    @property
    def keys_in_place(self) -> bool:
        """Whether resident keys take the place of the elements, which can then be had back from them."""
        return self.order.dtype.kind in "iu" and self.order.dtype.itemsize in (2, 4)

    @property
    def holds_bytes(self) -> bool:
        """Whether resident bytes stay as they are. a2a3 cannot take a window of them."""
        return self.order.dtype.itemsize == 1 and self.target == "a5"

    @property
    def resident(self) -> int:
        """The most elements of a row that radix select keeps on one core."""
        in_place, by_chunk, high_words = _RESIDENT_KIB[self.target]
        kib = in_place if self.keys_in_place or self.holds_bytes else high_words if self.is_long else by_chunk
        return (kib << 10) // (1 if self.holds_bytes else min(max(self.order.dtype.itemsize, 2), 4))

    @property
    def chunk(self) -> int:
        """The elements that radix select works on at once. a2a3 needs room to take long keys apart."""
        return CHUNK // 2 if self.is_long and self.target == "a2a3" else CHUNK

    @property
    def digit_bits(self) -> int:
        return TUNINGS[self.target].digit_bits

    @property
    def block(self) -> int:
        """The most elements that one core sorts on chip."""
        return TUNINGS[self.target].capacity // scores.word_count(self.order)

    @property
    def counts_nans(self) -> bool:
        return self.nans is not None and self.order.counts_nans(self.nans)
