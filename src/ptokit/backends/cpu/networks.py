"""Bitonic networks over a few vector registers.

Each lane is labelled with the position that it stands for, and the bits of a position are split between the
choice of register and the choice of lane. A comparison across a register bit needs no shuffle. A lane bit is
first traded for a register bit, at one shuffle a register, and the trades are only undone at the end.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ptokit.backends.cpu.writer import Function, Value, size_of


def exchange(code: Function, a: Value, b: Value) -> tuple[Value, Value]:
    """The lesser and the greater, lane by lane."""
    if a.element == "double" and not code.machine.is_x86:  # Each is one instruction on ARM, and three on x86.
        return code.intrinsic("minnum", a, b), code.intrinsic("maxnum", a, b)
    if a.element == "double":
        return code.select(code.op("fcmp olt", a, b), a, b), code.select(code.op("fcmp ogt", a, b), a, b)
    return code.intrinsic("smin", a, b), code.intrinsic("smax", a, b)


_LaneBits = tuple[int, ...]  # The bit of a position that each bit of a lane's number stands for.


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


def _lane_bits(register: _Register) -> _LaneBits:
    positions = register.positions
    return tuple(positions[0] ^ positions[1 << level] for level in range(len(positions).bit_length() - 1))


def _trades(held: _LaneBits, near: int, leaving: int, entering: int) -> list[_LaneBits]:
    """What the lane bits can become by one cheap shuffle, which does not mix the `near` bits with the others.

    Those choose a lane within 128 bits. The shuffles are an interleaving, its inverse, and an exchange of halves.
    """
    at = held.index(leaving)
    others = held[:at] + held[at + 1 :]
    places = [at] if at >= near else [0, at] if at == near - 1 else [near - 1]
    return [(*others[:place], entering, *others[place:]) for place in places]


def _way_home(held: _LaneBits, near: int, every_bit: list[int]) -> list[_LaneBits]:
    """The fewest trades after which the lanes are in the order of their positions."""
    home, ways = tuple(every_bit[: len(held)]), {held: list[_LaneBits]()}
    while home not in ways:
        for last, way in list(ways.items()):
            for leaving, entering in itertools.product(last, (bit for bit in every_bit if bit not in last)):
                for after in _trades(last, near, leaving, entering):
                    ways.setdefault(after, [*way, after])
    return ways[home]


def _run(code: Function, registers: list[_Register], stages: list[_Stage]) -> list[Value]:
    lanes, size = registers[0].value.lanes, size_of(registers[0].value.element)
    near = min(lanes, 16 // size).bit_length() - 1
    every_bit = [1 << level for level in range((len(registers) * lanes).bit_length() - 1)]
    finally_registers = [bit for bit in every_bit if bit >= lanes]
    wanted = [stage.bit for stage in stages] + finally_registers + every_bit

    def free(bit: int, now: int) -> list[_Register]:
        held = _lane_bits(registers[0])
        if bit not in held:
            return registers
        spare = [other for other in every_bit if other not in held and (now < len(stages) or other < lanes)]
        entering = max(spare, key=lambda other: wanted.index(other, now))
        return _regrouped(code, registers, _trades(held, near, bit, entering)[0])

    for now, stage in enumerate(stages):
        registers = [
            part for pair in _pairs(free(stage.bit, now), *stage) for part in _compare(code, *pair, stage.mask)
        ]
    if lanes * size <= 32:
        for held in _way_home(_lane_bits(registers[0]), near, every_bit):
            registers = _regrouped(code, registers, held)
    for bit in finally_registers:  # AVX-512 has any shuffle of two registers, so the order of lanes can wait.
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


def _regrouped(code: Function, registers: list[_Register], held: _LaneBits) -> list[_Register]:
    """Trade one lane bit for a register bit, so that the lane bits are `held`."""
    before = _lane_bits(registers[0])
    (leaving,), (entering,) = set(before) - set(held), set(held) - set(before)
    offsets = [sum(bit for level, bit in enumerate(held) if lane >> level & 1) for lane in range(1 << len(held))]
    return [
        _gather(code, [a.positions[0] ^ side ^ offset for offset in offsets], a, b)
        for a, b in _pairs(registers, entering, entering)
        for side in (0, leaving)
    ]


def _gather(code: Function, positions: list[int], a: _Register, b: _Register) -> _Register:
    both = a.positions + b.positions
    return _Register(code.shuffle(a.value, [both.index(position) for position in positions], b.value), tuple(positions))
