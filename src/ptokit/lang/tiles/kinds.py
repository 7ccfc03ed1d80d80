"""What a tile expression can be besides a plain tile, and the statements that only the front end knows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.dtypes import BOOL, DType


class Region(NamedTuple):
    """A capacity, and the valid rows and columns within it."""

    shape: tuple[int, int]
    rows: ir.Expr
    cols: ir.Expr

    def extent(self, axis: int) -> ir.Expr:
        return self.cols if axis else self.rows

    def transposed(self) -> Region:
        return Region(self.shape[::-1], self.cols, self.rows)

    def reduced(self, axis: int) -> Region:
        if axis:
            return Region((self.shape[0], 1), self.rows, ir.ONE)
        return Region((1, self.shape[1]), ir.ONE, self.cols)


@dataclass(frozen=True, eq=False)
class Mask:
    """The result of a comparison. `bits` is its packed predicate, which counts bytes and not columns."""

    bits: ir.Tile
    width: int
    cols: ir.Expr
    dtype: DType = BOOL

    @property
    def shape(self) -> tuple[int, int]:
        return self.bits.shape[0], self.width

    @property
    def rows(self) -> ir.Expr:
        return self.bits.rows


@dataclass(frozen=True, eq=False)
class TileWindow:
    """Part of a tile. It holds no elements of its own: each use reads or writes the tile as it is then."""

    tile: ir.Tile
    row: ir.Expr
    col: ir.Expr
    shape: tuple[int, int]
    rows: ir.Expr
    cols: ir.Expr

    @property
    def dtype(self) -> DType:
        return self.tile.dtype


TileValue: TypeAlias = ir.Tile | Mask | TileWindow


def region_of(value: TileValue) -> Region:
    return Region(value.shape, value.rows, value.cols)


def describe(value: TileValue) -> str:
    kind = "mask" if isinstance(value, Mask) else f"{value.dtype} tile"
    return f"a {value.shape[0]} × {value.shape[1]} {kind}"


class Joined(ir.Tile):
    """What a name stands for where run-time paths that gave it different tiles meet."""

    @classmethod
    def like(cls, tile: ir.Tile, name: str) -> Joined:
        joined = cls(**vars(tile))
        joined.name = name
        return joined


def tile_type(value: TileValue) -> tuple[object, ...]:
    """What tile values must share to stand in for each other."""
    loc = value.loc if isinstance(value, ir.Tile) else ir.TileType.Vec
    return value.dtype, value.shape, loc, isinstance(value, Mask)


@dataclass(eq=False)
class Rebind(ir.Statement):
    """Each target now stands for its source, all at once. With `copies`, it is instead a tile apart from it."""

    pairs: list[tuple[ir.Tile, ir.Tile | TileWindow]]
    copies: bool = False


@dataclass(eq=False)
class Product(ir.Statement):
    """`dst = left @ right`, before the buffers that they pass through are chosen."""

    dst: ir.Tile
    left: ir.Tile
    right: ir.Tile
