"""Transpose a tile by square blocks of registers, where a fused loop would load each element by itself."""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cpu.machine import Machine
from ptokit.backends.cpu.writer import Function, Value, pointer, size_of


def _side(machine: Machine, itemsize: int) -> int:
    return min(machine.vector_bytes // itemsize, 16)


def takes(machine: Machine, step: ir.Statement) -> bool:
    """Whether a step is a plain transposition between tiles that whole blocks stay inside."""
    if not isinstance(step, ir.Map) or step.keep or step.value.op != "load" or step.value.args != (ir.COL, ir.ROW):
        return False
    src, dst, side = step.value.payload, step.dst, _side(machine, step.dst.dtype.itemsize)
    return isinstance(src, ir.Tile) and isinstance(dst, ir.Tile) and not any(n % side for n in src.shape + dst.shape)


def routine(code: Function, element: str) -> list[Value]:
    """`rows` and `cols` are those of dst."""
    dst, src, side = pointer("%dst"), pointer("%src"), _side(code.machine, size_of(element))
    dst_pitch, src_pitch, rows, cols = (Value("i64", 1, f"%{name}") for name in ("dst_pitch", "src_pitch", "m", "n"))

    def block(tile: Value, pitch: Value, top: Value, left: Value) -> list[Value]:
        corner = code.offset(tile, element, code.op("add", code.op("mul", top, pitch), left))
        return [code.offset(corner, element, code.op("mul", pitch, row)) for row in range(side)]

    with code.count(0, rows, side) as top, code.count(0, cols, side) as left:
        lines = [code.load(address, element, side) for address in block(src, src_pitch, left, top)]
        for bit in (1 << level for level in range(side.bit_length() - 1)):
            # Swap this bit of the row's number with the same bit of the lane's.
            upper = [side + lane - bit if lane & bit else lane for lane in range(side)]
            for row in (row for row in range(side) if not row & bit):
                pair = lines[row], lines[row | bit]
                lines[row] = code.shuffle(pair[0], upper, pair[1])
                lines[row | bit] = code.shuffle(pair[0], [lane + bit for lane in upper], pair[1])
        for address, line in zip(block(dst, dst_pitch, top, left), lines, strict=True):
            code.store(address, line)
    return [dst, dst_pitch, src, src_pitch, rows, cols]
