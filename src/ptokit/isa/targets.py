"""The Ascend chips that a kernel can be held to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ptokit.dtypes import BF16, F16, F32, FLOATS, I8, I16, I32, I64, INTEGERS, U8, U16, U32, U64, DType
from ptokit.ir import TileType

if TYPE_CHECKING:
    from ptokit.isa.model import Types

KIB = 1024
ALIGNMENT = 32
FLAG_IDS = 8
SCALE_ADDRESS_SHIFT = 4  # The cube unit finds a factor's scales at the factor's address, shifted down so far.
CORE_FLAG_IDS = 16


class Target(NamedTuple):
    name: str
    buffers: Mapping[TileType, int]
    # The top of the Vec buffer, which the vendor's library keeps for its own scratch.
    reserved: int
    vector_cores: int
    cube_cores: int

    def capacity(self, loc: TileType) -> int:
        """The bytes of a buffer that tiles may use."""
        return self.buffers[loc] - (self.reserved if loc is TileType.Vec else 0)


def _buffers(vec: int, acc: int, bias: int, scaling: int, **others: int) -> dict[TileType, int]:
    sizes = {"Vec": vec, "Mat": 512, "Left": 64, "Right": 64, "Acc": acc, "Bias": bias, "Scaling": scaling}
    return {TileType[name]: size * KIB for name, size in (sizes | others).items()}


TARGETS = {
    "a2a3": Target("a2a3", _buffers(192, 128, 1, 2), reserved=8 * KIB, vector_cores=48, cube_cores=24),
    "a5": Target(
        "a5", _buffers(256, 256, 4, 4, ScaleLeft=4, ScaleRight=4), reserved=8 * KIB, vector_cores=56, cube_cores=28
    ),
}

NUMBERS = INTEGERS + FLOATS
CHIP_FLOATS = (F16, F32)
CHIP_INTEGERS = (I8, I16, I32, U8, U16, U32)
CHIP_NUMBERS = (*CHIP_INTEGERS, F16, BF16, F32)
A5_NUMBERS = (*CHIP_NUMBERS, I64, U64)
A2A3_NUMBERS = (I16, I32, F16, F32)


def by_target(anywhere: Sequence[DType], a5: Sequence[DType], a2a3: Sequence[DType]) -> Types:
    """A form's `types`: without a target, and on each chip."""
    return {None: anywhere, "a5": a5, "a2a3": a2a3}


def without_long_integers(types: Types) -> Types:
    """The same types, less the 64-bit ones on the chips."""
    return {target: [t for t in listed if not target or t.itemsize < 8] for target, listed in types.items()}


def aligned(count: int, dtype: DType) -> int:
    """So many elements, rounded up to whole 32-byte blocks."""
    return count + -count % (ALIGNMENT // dtype.itemsize)
