"""A ConvTile: a Mat tile of one row that holds a feature map, and the run-time fields that describe it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ptokit.dtypes import DType
from ptokit.ir import Tile
from ptokit.isa.targets import ALIGNMENT

_BYTE, _HALF_WORD = (1 << 8) - 1, (1 << 16) - 1


class Field(NamedTuple):
    """`setter` is how C++ starts the call that sets it. The plane count has none, being part of the tile's shape."""

    setter: str | None
    default: int
    least: int
    most: int


FIELDS = {
    "fmap_h": Field("SetFmapH(", 0, 1, _HALF_WORD),
    "fmap_w": Field("SetFmapW(", 0, 1, _HALF_WORD),
    "c1": Field(None, 1, 1, _HALF_WORD),
    "channel_size": Field("SetChannelSize(", 0, 1, _HALF_WORD),
    **{
        f"pad_{side}": Field(f"SetPadList({at}, ", 0, 0, _BYTE)
        for at, side in enumerate(("left", "right", "top", "bottom"))
    },
    "pad_value": Field("SetPadValue(", 0, 0, 0),
    **{f"filter_{side}": Field(f"SetFilter{side.upper()}(", 1, 1, 2 * _BYTE + 1) for side in "hw"},
    **{f"stride_{side}": Field(f"SetStride{side.upper()}(", 1, 1, _BYTE) for side in "hw"},
    **{f"dilation_{side}": Field(f"SetDilation{side.upper()}(", 1, 1, _BYTE) for side in "hw"},
    "repeat_stride": Field("SetRepeatStride(", 0, 0, _HALF_WORD),
    "repeat_time": Field("SetRepeatTime(", 1, 1, 1),
    "repeat_mode": Field("SetRepeatMode(", 0, 0, 1),
    "dst_stride": Field("SetDstStride(", 0, 0, _HALF_WORD),
    "dst_mposition": Field("SetDstMposition(", 0, 0, 0),
    "transpose": Field("SetTranspose(", 0, 0, 0),
}
FROM_SHAPE = ("fmap_h", "fmap_w", "c1", "channel_size")  # pto.ConvTile starts these from its shape.
# The fields that TIMG2COL takes from registers, by the instruction that puts them there.
LATCHED_BY = {
    "SETFMATRIX": ("fmap_h", "fmap_w", "pad_left", "pad_right", "pad_top", "pad_bottom"),
    "SET_IMG2COL_RPT": ("repeat_stride", "repeat_time", "repeat_mode", "dst_stride", "dst_mposition"),
    "SET_IMG2COL_PADDING": ("pad_value",),
}
# a2a3 has a second register only for these, and lacks the fields of dst.
DOUBLED_ON_A2A3 = LATCHED_BY["SETFMATRIX"]
A5_FIELDS = ("dst_stride", "dst_mposition")


def channels_in_block(dtype: DType) -> int:
    """C0."""
    return ALIGNMENT // dtype.itemsize


class ConvOperand:
    """A ConvTile as an instruction's argument: its tile, and the value of each field."""

    def __init__(self, tile: Tile, fields: Mapping[str, Any]) -> None:
        self.tile, self.fields = tile, fields
