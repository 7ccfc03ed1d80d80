"""Bitonic networks over a few vector registers.

Each lane is labelled with the position that it stands for, and the bits of a position are split between the
choice of register and the choice of lane. A comparison across a register bit needs no shuffle. A lane bit is
first traded for a register bit, at one shuffle a register, and the trades are only undone at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptokit.backends.cpu.writer import Function, Value, size_of


def exchange(code: Function, a: Value, b: Value) -> tuple[Value, Value]:
    """The lesser and the greater, lane by lane."""
    if a.element == "double":
        return code.select(code.op("fcmp olt", a, b), a, b), code.select(code.op("fcmp ogt", a, b), a, b)
    return code.intrinsic("smin", a, b), code.intrinsic("smax", a, b)


class _Register(NamedTuple):
    value: Value
    positions: tuple[int, ...]


class _Stage(NamedTuple):
    """Compare each position with the one that differs in the bits of `mask`, of which `bit` is the highest."""

    bit: int
    mask: int


def _merge_stages(bits: int, mirrored: bool) -> list[_Stage]:
    stages = [_Stage(1 << level, 1 << level) for level in reversed(range(bits))]
    return [_Stage(stages[0].bit, (1 << bits) - 1), *stages[1:]] if mirrored else stages


def sort_registers(code: Function, values: Sequence[Value]) -> list[Value]:
    count, lanes = len(values), values[0].lanes
    bits = (count * lanes).bit_length() - 1
    # The input is unsorted, so it can be labelled freely. With a position's low bits choosing the register, the
    # first stages need no shuffle.
    registers = [_Register(value, tuple(range(at, count * lanes, count))) for at, value in enumerate(values)]
    return _run(code, registers, [stage for level in range(bits) for stage in _merge_stages(level + 1, True)])


def merge_registers(code: Function, values: Sequence[Value], mirrored: bool) -> list[Value]:
    """Sort a bitonic sequence or, if `mirrored`, two ascending halves."""
    lanes = values[0].lanes
    registers = [_Register(value, tuple(range(at * lanes, (at + 1) * lanes))) for at, value in enumerate(values)]
    return _run(code, registers, _merge_stages((len(values) * lanes).bit_length() - 1, mirrored))


def _is_lane_bit(registers: list[_Register], bit: int) -> bool:
    return registers[0].positions[0] ^ bit in registers[0].positions


def _run(code: Function, registers: list[_Register], stages: list[_Stage]) -> list[Value]:
    lanes = registers[0].value.lanes
    every_bit = [1 << level for level in range((len(registers) * lanes).bit_length() - 1)]
    finally_registers = [bit for bit in every_bit if bit >= lanes]
    wanted = [stage.bit for stage in stages] + finally_registers + every_bit

    def free(bit: int, now: int) -> list[_Register]:
        if not _is_lane_bit(registers, bit):
            return registers
        spare = [other for other in every_bit if not _is_lane_bit(registers, other)]
        if now >= len(stages):
            spare = [other for other in spare if other < lanes]
        return _trade(code, registers, bit, max(spare, key=lambda other: wanted.index(other, now)))

    for now, stage in enumerate(stages):
        registers = [
            part for pair in _pairs(free(stage.bit, now), *stage) for part in _compare(code, *pair, stage.mask)
        ]
    for bit in finally_registers:
        registers = free(bit, len(stages))
    registers.sort(key=lambda register: min(register.positions))
    return [_gather(code, sorted(register.positions), register, register).value for register in registers]


def _pairs(registers: list[_Register], bit: int, mask: int) -> list[tuple[_Register, _Register]]:
    holder = {position: register for register in registers for position in register.positions}
    return [(low, holder[low.positions[0] ^ mask]) for low in registers if not low.positions[0] & bit]


def _compare(code: Function, low: _Register, high: _Register, mask: int) -> list[_Register]:
    high = _gather(code, [position ^ mask for position in low.positions], high, high)
    lesser, greater = exchange(code, low.value, high.value)
    return [_Register(lesser, low.positions), _Register(greater, high.positions)]


def _trade(code: Function, registers: list[_Register], lane_bit: int, register_bit: int) -> list[_Register]:
    """Regroup the elements so that `lane_bit` of a position chooses the register, and `register_bit` the lane.

    Where it can, this keeps elements within their 128 bits, across which x86's cheap shuffles do not reach.
    """
    lanes = registers[0].value.lanes
    group = min(lanes, 16 // size_of(registers[0].value.element))
    if len({position & lane_bit for position in registers[0].positions[:group]}) == 1:
        group = lanes
    traded = []
    for a, b in _pairs(registers, register_bit, register_bit):
        groups = [source.positions[at : at + group] for at in range(0, lanes, group) for source in (a, b)]
        for side in (0, lane_bit):
            traded.append(_gather(code, [p for part in groups for p in part if p & lane_bit == side], a, b))
    return traded


def _gather(code: Function, positions: list[int], a: _Register, b: _Register) -> _Register:
    both = a.positions + b.positions
    return _Register(code.shuffle(a.value, [both.index(position) for position in positions], b.value), tuple(positions))
