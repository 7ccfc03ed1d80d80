"""Transpose a tile by square blocks of registers, where a fused loop would load each element by itself."""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cpu.frame import Frame
from ptokit.backends.cpu.writer import Function, Value, i64, pointer
from ptokit.passes.native.transposed_views import SMALLEST_BLOCK

_LARGEST_BLOCK = 16


def _room(dst: ir.Tile, src: ir.Tile) -> tuple[int, int]:
    """The rows and columns of dst for which both tiles have memory."""
    return min(dst.shape[0], src.shape[1]), min(dst.shape[1], src.shape[0])


def takes(step: ir.Statement) -> bool:
    """Whether a step is a plain transposition between tiles that have room for a block."""
    if not isinstance(step, ir.Map) or step.keep or step.value.op != "load" or step.value.args != (ir.COL, ir.ROW):
        return False
    src, dst = step.value.payload, step.dst
    return isinstance(src, ir.Tile) and isinstance(dst, ir.Tile) and min(_room(dst, src)) >= SMALLEST_BLOCK


def side_of_block(code: Function, itemsize: int) -> int:
    return min(code.machine.vector_bytes // itemsize, _LARGEST_BLOCK)


def call(frame: Frame, dst: ir.Tile, src: ir.Tile, rows: Value, cols: Value) -> None:
    code, size = frame.code, dst.dtype.itemsize
    side = min(side_of_block(code, size), 1 << min(_room(dst, src)).bit_length() - 1)
    extents = [code.intrinsic("smax", extent, i64(side)) for extent in (rows, cols)]
    code.call_routine(f"transpose.{side}xi{8 * size}", [*frame.with_pitches(dst, src), *extents])


def turned(code: Function, block: list[Value]) -> list[Value]:
    """The transposition of a square block whose rows are vectors."""
    lines, side = list(block), len(block)
    for bit in (1 << level for level in range(side.bit_length() - 1)):
        # Swap this bit of the row's number with the same bit of the lane's.
        upper = [side + lane - bit if lane & bit else lane for lane in range(side)]
        for row in (row for row in range(side) if not row & bit):
            pair = lines[row], lines[row | bit]
            lines[row] = code.shuffle(pair[0], upper, pair[1])
            lines[row | bit] = code.shuffle(pair[0], [lane + bit for lane in upper], pair[1])
    return lines


def routine(code: Function, line: str) -> list[Value]:
    """`line` is the vector type of a block's row, such as 8xi32. `rows` and `cols` are dst's, and hold a block."""
    lanes, element = line.split("x")
    dst, src, side = pointer("%dst"), pointer("%src"), int(lanes)
    dst_pitch, src_pitch, rows, cols = (Value("i64", 1, f"%{name}") for name in ("dst_pitch", "src_pitch", "m", "n"))

    def block(tile: Value, pitch: Value, top: Value, left: Value) -> list[Value]:
        corner = code.offset(tile, element, code.op("add", code.op("mul", top, pitch), left))
        return [code.offset(corner, element, code.op("mul", pitch, row)) for row in range(side)]

    with code.count(0, rows, side) as down, code.count(0, cols, side) as across:
        # The last block each way overlaps the one before it, so that it stays inside the tiles.
        top = code.intrinsic("smin", down, code.op("sub", rows, side))
        left = code.intrinsic("smin", across, code.op("sub", cols, side))
        lines = [code.load(address, element, side) for address in block(src, src_pitch, left, top)]
        for address, turned_line in zip(block(dst, dst_pitch, top, left), turned(code, lines), strict=True):
            code.store(address, turned_line)
    return [dst, dst_pitch, src, src_pitch, rows, cols]
