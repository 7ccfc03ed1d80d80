"""Which tiles may be declared."""

from ptokit.dtypes import DType
from ptokit.ir import BLayout, PadValue, SLayout, Tile, TileType


def new_tile(
    dtype: DType,
    shape: tuple[int, int],
    target: str | None,
    *,
    loc: TileType = TileType.Vec,
    layout: BLayout = BLayout.RowMajor,
    inner_layout: SLayout = SLayout.NoneBox,
    pad: PadValue = PadValue.Null,
) -> Tile:
    return Tile(dtype, shape, loc=loc, layout=layout, inner_layout=inner_layout, pad=pad)
