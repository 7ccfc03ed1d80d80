"""Counter-based random numbers: Philox4x32, of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import I32, U32, U64
from ptokit.errors import Fault
from ptokit.ir import COL, ROW, Condition, Expr, Map, Statement, Tile, load, select
from ptokit.isa.costs import STEPS, Cost, Costs
from ptokit.isa.examples import shaped
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.traits import ChipLimits, Trait

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORDS = 4
_LOW = 0xFFFF_FFFF
_ROUNDS_IN_A_STEP = 2  # Each word depends on two of the round before, so a longer formula is slow to walk.
_SCALARS = tuple(
    Operand(f"{name}{at}", Kind.SCALAR, dtype=U32, within=name)
    for name, length in (("key", 2), ("counter", _WORDS))
    for at in range(length)
)


def _check(rounds: int, **others: Any) -> None:
    if rounds not in (7, 10):
        raise Fault(f"TRANDOM has 7 or 10 rounds, not {rounds}")


def _row_step(cols: Any) -> Any:
    """How far a chip moves the counter on from one row to the next."""
    return (cols - 1 >> 8) * 64 + (cols - 1 & 63) + 1


def _requires(dst: Tile, **others: Any) -> Iterator[Condition]:
    step, used = _row_step(dst.cols), dst.cols + (_WORDS - 1) >> 2
    yield Condition(
        (dst.rows <= 1) | dst.cols.eq(0) | (step >= used),
        "rows would repeat each other's numbers: {} columns take {} counters, but a chip moves on by only {} for each "
        "row; use a width that is a multiple of 64, or one row at a time",
        (dst.cols, used, step),
    )


def _generate(dst: Data, rounds: int, **words: Any) -> None:
    start = sum(int(words[f"counter{at}"]) << 32 * at for at in range(_WORDS))
    blocks = -(-dst.cols // _WORDS)
    carry = (np.arange(dst.rows)[:, None] * _row_step(dst.cols) + np.arange(blocks)).astype(U64)
    state = []
    for at in range(_WORDS):
        carry = carry + (start >> 32 * at & _LOW)
        state.append(carry & _LOW)
        carry = carry >> 32
    for done in range(rounds):
        keys = [int(words[f"key{at}"]) + done * _KEY_STEPS[at] & _LOW for at in (0, 1)]
        first, second = state[0] * _MULTIPLIERS[0], state[2] * _MULTIPLIERS[1]
        state = [second >> 32 ^ state[1] ^ keys[0], second & _LOW, first >> 32 ^ state[3] ^ keys[1], first & _LOW]
    numbers = np.stack(state, axis=2).reshape(dst.rows, _WORDS * blocks)
    dst.write(numbers[:, : dst.cols].astype(dst.dtype))


def _expand(dst: Tile, rounds: int, **words: Expr) -> Iterator[Statement]:
    """Each word is the low half of a uint64, which is how vector units multiply. The high halves are ignored."""
    key0, key1, *counter = (word.convert(U32).convert(U64) for word in (words[part.name] for part in _SCALARS))
    blocks, shape = dst.cols + (_WORDS - 1) >> 2, (dst.shape[0], -(-dst.shape[1] // _WORDS))
    start = counter[0] | counter[1] << 32
    low = start + (ROW * _row_step(dst.cols) + COL).convert(U64)
    high = (counter[2] | counter[3] << 32) + (low < start).convert(U64)
    state = [low, low >> 32, high, high >> 32]
    for done in range(rounds):
        first, second = (state[0] & _LOW) * _MULTIPLIERS[0], (state[2] & _LOW) * _MULTIPLIERS[1]
        state[0], state[2] = second >> 32 ^ state[1] ^ key0 + done * _KEY_STEPS[0], first >> 32 ^ state[3]
        state[1], state[2], state[3] = second, state[2] ^ key1 + done * _KEY_STEPS[1], first
        is_last = done == rounds - 1
        if is_last or done % _ROUNDS_IN_A_STEP:
            tiles = [Tile(dst.dtype if is_last else U64, shape, "word") for _ in state]
            for tile, word in zip(tiles, state, strict=True):
                yield Map(dst.rows, blocks, tile, word.convert(tile.dtype))
            state = [load(tile) for tile in tiles]
    place, number = COL.convert(U32) & _WORDS - 1, load(tiles[0], ROW, COL >> 2)
    for at in range(1, _WORDS):
        number = select(place.eq(at), load(tiles[at], ROW, COL >> 2), number)
    yield Map(dst.rows, dst.cols, dst, number)


FORMS = (
    Form(
        "TRANDOM",
        "irregular",
        "Fill a tile with random bits from Philox4x32: dst[r, c] is word c mod 4 for counter + r * S + c / 4.",
        (Operand("dst", access=Access.WRITE), *_SCALARS),
        options=(Option("rounds", int, 10, implied=True),),
        template=("rounds",),
        reference=_generate,
        expand=_expand,
        check=_check,
        requires=_requires,
        types={None: (I32, U32), "a5": (I32, U32)},
        traits=Trait.DEPENDS_ON_WIDTH,
        chip=ChipLimits(needs_elements=True),
        costs=lambda rounds, **others: Costs(a5=Cost(80, 2 * rounds, STEPS, per_row=10)),
        constraints=(
            "rounds is 7 or 10. The counter is one 128-bit number, low word first, and is not updated.",
            "For C valid columns, S is 64 * (ceil(C / 256) - 1) + (C - 1) mod 64 + 1. If 256 divides C, the rows are "
            "one unbroken stream. A call uses no counter from counter + rows * max(S, C / 4) on.",
        ),
        rulings=(
            "S is the chip's on every back end. Where it is less than C / 4, as for 65 columns, rows would repeat "
            "each other's numbers, and that is a fault.",
            "Ascend's manual names ChaCha, but its constants and rounds are Philox's.",
        ),
        example={"dst": shaped(1, 4, U32)} | {part.name: 0 for part in _SCALARS},
    ),
)
