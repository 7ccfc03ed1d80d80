"""What the chips' kernels know when they are compiled."""

from typing import NamedTuple

from ptokit.dtypes import I32, DType, signed
from ptokit.selection.contract import Nans, Order
from ptokit.selection.targets.ascend import scores
from ptokit.selection.tuning import Tuning

CHUNK = 4096
RESIDENT = {"a5": 8 * CHUNK, "a2a3": 5 * CHUNK}  # The most keys that radix select keeps on one core.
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
    def digit_bits(self) -> int:
        return TUNINGS[self.target].digit_bits

    @property
    def block(self) -> int:
        """The most elements that one core sorts on chip."""
        return TUNINGS[self.target].capacity // scores.word_count(self.order)

    @property
    def counts_nans(self) -> bool:
        return self.nans is not None and self.order.counts_nans(self.nans)
