"""Transpose by blocks of registers, where a fused loop would load each element by itself."""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cpu.columns import Columns
from ptokit.backends.cpu.frame import Frame
from ptokit.backends.cpu.writer import Function, Value, i64, pointer, size_of
from ptokit.passes.native.transposed_views import SMALLEST_BLOCK, block_for, room_for

_LARGEST_BLOCK = 16


def takes(step: ir.Statement) -> bool:
    """Whether a step is a plain transposition whose tiles have room for a block.

    A window must be one that `transposed_views` has found to be contiguous, and large enough. An overlay's is not:
    a block would reach into the bytes of other tiles.
    """
    if not isinstance(step, ir.Map) or step.keep or step.value.op != "load" or step.value.args != (ir.COL, ir.ROW):
        return False
    buffers = step.dst, step.value.payload
    windows = [buffer for buffer in buffers if isinstance(buffer, ir.Window)]
    was_checked = all(window.col_stride is ir.ONE and not isinstance(window.tensor, ir.Overlay) for window in windows)
    return was_checked and min(room_for(*buffers)) >= SMALLEST_BLOCK


def side_of_block(code: Function, itemsize: int) -> int:
    return min(code.machine.vector_bytes // itemsize, _LARGEST_BLOCK)


def call(frame: Frame, dst: ir.Memory, src: ir.Memory, rows: Value, cols: Value) -> None:
    code, scalars, block = frame.code, Columns(frame), block_for(dst, src)
    arguments = []
    for buffer in (dst, src):
        pitch = scalars.value(buffer.row_stride if isinstance(buffer, ir.Window) else ir.ZERO + buffer.shape[1])
        arguments += [scalars.origin(buffer), pitch]
    arguments += [code.intrinsic("smax", extent, i64(side)) for extent, side in zip((rows, cols), block, strict=True)]
    code.call_routine(f"transpose.{block[0]}x{block[1]}xi{8 * dst.dtype.itemsize}", arguments)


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


def _joined(code: Function, parts: list[Value]) -> Value:
    while len(parts) > 1:
        parts = [code.shuffle(a, range(2 * a.lanes), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _turned_in_groups(code: Function, lines: list[Value]) -> list[Value]:
    """Transpose each of the square blocks that lie side by side in the vectors, by interleaving alone."""
    side, half, lanes = len(lines), len(lines) // 2, lines[0].lanes
    low = [lane // side * side + lane % side // 2 + lane % 2 * lanes for lane in range(lanes)]
    orders = low, [lane + half for lane in low]
    for _ in range(side.bit_length() - 1):
        lines = [code.shuffle(lines[row], order, lines[row + half]) for row in range(half) for order in orders]
    return lines


def routine(code: Function, block: str) -> list[Value]:
    """`block` gives the rows, columns and type of a block of dst, such as 4x16xi32. dst must hold one.

    The loads put each short run of the source in its own part of a vector, so that no shuffle has to cross parts.
    """
    *sides, element = block.split("x")
    (height, width), dst, src = map(int, sides), pointer("%dst"), pointer("%src")
    dst_pitch, src_pitch, rows, cols = (Value("i64", 1, f"%{name}") for name in ("dst_pitch", "src_pitch", "m", "n"))
    lanes = min(width, code.machine.vector_bytes // size_of(element))

    def addresses(start: Value, pitch: Value, top: Value, left: Value, count: int) -> list[Value]:
        corner = code.offset(start, element, code.op("add", code.op("mul", top, pitch), left))
        return [code.offset(corner, element, code.op("mul", pitch, row)) for row in range(count)]

    with code.count(0, cols, width) as across, code.count(0, rows, height) as down:
        # The last block each way overlaps the one before it, so that it stays inside.
        top = code.intrinsic("smin", down, code.op("sub", rows, height))
        start = code.intrinsic("smin", across, code.op("sub", cols, width))
        for left in (code.op("add", start, first) for first in range(0, width, lanes)):
            runs = [code.load(address, element, height) for address in addresses(src, src_pitch, left, top, lanes)]
            lines = _turned_in_groups(code, [_joined(code, runs[row::height]) for row in range(height)])
            for address, line in zip(addresses(dst, dst_pitch, top, left, height), lines, strict=True):
                code.store(address, line)
    return [dst, dst_pitch, src, src_pitch, rows, cols]
