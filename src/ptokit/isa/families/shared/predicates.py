"""Packed predicates. Column c is bit c % 8 of byte c // 8 of its row, in a uint8 or little-endian uint32 tile.

Expansions write one with `ir.PackBits` and read one with `ir.bit`.
"""

import numpy as np

from ptokit.dtypes import BOOL, U8, U32, Array, bit_width
from ptokit.errors import Fault
from ptokit.ir import Condition, Expr, Tile
from ptokit.isa.model import Data


def check_predicate(instruction: str, name: str, tile: Tile) -> None:
    if tile.dtype not in (U8, U32):
        raise Fault(f"{instruction} needs a uint8 or uint32 tile of packed bits as {name}, not {tile.dtype}")


def predicate_covers(name: str, tile: Tile, rows: Expr, cols: Expr) -> Condition:
    """The predicate's valid region has a bit for each of rows × cols positions."""
    width = bit_width(tile.dtype)
    words = (cols + (width - 1)) >> (width.bit_length() - 1)
    return Condition(
        (rows <= tile.rows) & (words <= tile.cols),
        f"the predicate {name} has a valid region of {{}} × {{}}, but {{}} × {{}} bits need {{}} × {{}}; enlarge it",
        (tile.rows, tile.cols, rows, cols, rows, words),
    )


def write_predicate(predicate: Data, flags: Array) -> None:
    """Store a boolean matrix. The spare bits of each row's last element are 0."""
    size = predicate.dtype.itemsize
    packed = np.packbits(flags, axis=1, bitorder="little")
    padded = np.zeros((len(packed), -(-packed.shape[1] // size) * size), U8)
    padded[:, : packed.shape[1]] = packed
    predicate.write(padded.view(predicate.dtype))


def read_predicate(predicate: Data, rows: int, cols: int) -> Array:
    """The first rows × cols bits as a boolean matrix."""
    words = np.ascontiguousarray(predicate.read(rows, -(-cols // bit_width(predicate.dtype))))
    return np.unpackbits(words.view(U8), axis=1, bitorder="little")[:, :cols].view(BOOL)
