"""Which tiles may be declared."""

import enum
from typing import Any

from ptokit.dtypes import F8_E8M0, HIF4, DType
from ptokit.errors import Fault
from ptokit.ir import BLayout, PadValue, SLayout, Tile, TileType
from ptokit.isa.targets import ALIGNMENT, TARGETS

ND = BLayout.RowMajor, SLayout.NoneBox
DN = BLayout.ColMajor, SLayout.NoneBox
NZ = BLayout.ColMajor, SLayout.RowMajor
ZN = BLayout.RowMajor, SLayout.ColMajor
ZZ = BLayout.RowMajor, SLayout.RowMajor
NN = BLayout.ColMajor, SLayout.ColMajor
FRACTAL_SIDE = 16
_OPTIONS: dict[str, type[enum.Enum]] = {"loc": TileType, "layout": BLayout, "inner_layout": SLayout, "pad": PadValue}


def new_tile(dtype: DType, shape: tuple[int, int], target: str | None, padded: bool = False, /, **options: Any) -> Tile:
    """A tile from `pto.Tile`'s keywords, of which any may be missing or None.

    One that will be `padded` may have any shape, and the compiler chooses how a single column lies.
    """
    for name, value in options.items():
        if name not in _OPTIONS:
            raise Fault(f"pto.Tile has no option named {name}; its options are {', '.join(_OPTIONS)}")
        if value is not None and not isinstance(value, _OPTIONS[name]):
            kind = _OPTIONS[name]
            raise Fault(
                f"a tile's {name} is one of pto.{kind.__name__}.{{{', '.join(kind.__members__)}}}, not {value!r}"
            )
    loc = options.get("loc") or TileType.Vec
    without_hif4(dtype, target)
    if target and loc not in TARGETS[target].buffers:
        raise Fault(f"{target} has no {loc.name} buffer, and no product with scales such as TMATMUL_MX; use target a5")
    usual, usual_inner = _usual_layout(loc, shape, None if padded and loc is TileType.Vec else target)
    if loc is TileType.Mat and dtype == F8_E8M0:
        usual, usual_inner = NN if options.get("layout") is BLayout.ColMajor else ZZ
    layout = options.get("layout") or usual
    inner = options.get("inner_layout") or (usual_inner if layout is usual else SLayout.NoneBox)
    tile = Tile(dtype, shape, loc=loc, layout=layout, inner_layout=inner, pad=options.get("pad") or PadValue.Null)
    if target:
        _check_layout(tile, target)
        if not padded:
            _check_shape(tile, target)
        check_size(tile, target)
    return tile


def without_hif4(dtype: DType, target: str | None) -> None:
    if target and dtype == HIF4:
        raise Fault(
            f"{target} has no HiF4, and so neither TQUANT_HIF4 nor TMATMUL_MX_HIF4; use MXFP4, or run with no target"
        )


def _usual_layout(loc: TileType, shape: tuple[int, int], target: str | None) -> tuple[BLayout, SLayout]:
    match loc:
        case TileType.Left:
            return ZZ if target == "a2a3" else NZ
        case TileType.Right:
            return ZN
        case TileType.Acc:
            return NZ
        case TileType.ScaleLeft:
            return ZZ
        case TileType.ScaleRight:
            return NN
        case TileType.Mat if shape[0] > 1:
            return NZ
        case TileType.Vec if target and shape[1] == 1:
            return DN
    return ND


def holds_scales(tile: Tile) -> bool:
    """Whether its boxes are those of scales: 16 lines by two groups."""
    return (tile.layout, tile.inner_layout) in (ZZ, NN) and tile.loc is not TileType.Left and tile.dtype.itemsize == 1


def fractal_shape(tile: Tile) -> tuple[int, int]:
    """The rows and columns of one fractal of a boxed tile."""
    across = FRACTAL_SIDE if tile.loc is TileType.Acc else ALIGNMENT // tile.dtype.itemsize
    across = 2 if holds_scales(tile) else across
    return (FRACTAL_SIDE, across) if tile.inner_layout is SLayout.RowMajor else (across, FRACTAL_SIDE)


def _check_layout(tile: Tile, target: str) -> None:
    layout, inner = _usual_layout(tile.loc, tile.shape, target)
    if tile.loc not in (TileType.Vec, TileType.Mat) and (tile.layout, tile.inner_layout) != (layout, inner):
        raise Fault(
            f"a {tile.loc.name} tile on {target} has layout {layout.name} and inner_layout {inner.name}; "
            "leave both out to get those"
        )


def legal_shape(tile: Tile) -> tuple[int, int]:
    """The least shape, from the tile's own up, that a chip can hold."""
    if tile.inner_layout is SLayout.NoneBox:
        run = ALIGNMENT // tile.dtype.itemsize
        down, across = (1, run) if tile.layout is BLayout.RowMajor else (run, 1)
    else:
        down, across = fractal_shape(tile)
        down = 1 if tile.loc is TileType.Vec or tile.shape[0] == 1 else down
    return tile.shape[0] + -tile.shape[0] % down, tile.shape[1] + -tile.shape[1] % across


def _check_shape(tile: Tile, target: str) -> None:
    if tile.inner_layout is SLayout.NoneBox:
        rule = f"each {'row' if tile.layout is BLayout.RowMajor else 'column'} is a multiple of {ALIGNMENT} bytes"
    else:
        rule = "this layout is made of whole {} × {} fractals".format(*fractal_shape(tile))
    if (padded := legal_shape(tile)) != tile.shape:
        raise Fault(
            f"{target} cannot hold a {tile.shape[0]} × {tile.shape[1]} {tile.dtype} tile, since {rule}; "
            f"declare it as {padded} and narrow it with set_valid"
        )


def check_size(tile: Tile, target: str) -> None:
    capacity = TARGETS[target].capacity(tile.loc)
    if tile.nbytes > capacity:
        raise Fault(
            f"a {tile.shape[0]} × {tile.shape[1]} {tile.dtype} tile takes {tile.nbytes} bytes, but the "
            f"{tile.loc.name} buffer of {target} has room for {capacity}; use smaller tiles and loop over them"
        )
