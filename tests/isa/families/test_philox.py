"""TRANDOM against Random123's known answers."""

import numpy as np
import pytest
from support.one_instruction import BACKENDS

import ptokit.lang as pto
from ptokit import KernelError

ONES = 0xFFFFFFFF
PI = (0xA4093822, 0x299F31D0, 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)
# Rounds; the key and then the counter; the block.
KNOWN = [
    (10, (0,) * 6, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    (10, (ONES,) * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (10, PI, "d16cfe09 94fdcceb 5001e420 24126ea1"),
    (7, (0,) * 6, "5f6fb709 0d893f64 4f121f81 4f730a48"),
    (7, (ONES,) * 6, "5207ddc2 45165e59 4d8ee751 8c52f662"),
    (7, PI, "4dfccaba 190a87f0 c47362ba b6b5242a"),
]


@pto.kernel
def fill(out: pto.Tensor, words: pto.Tensor, rounds: pto.Const):
    tile = pto.Tile(out.dtype, (4, 512))
    tile.set_valid(*out.shape)
    pto.TRANDOM(tile, (words[0], words[1]), (words[2], words[3], words[4], words[5]), rounds)
    pto.TSTORE(out, tile)


def drawn(shape, words, rounds=10, **launch):
    out = np.zeros(shape, np.uint32)
    fill.run(out, np.array(words, np.uint32), rounds, **launch)
    return out


@pytest.mark.parametrize(("backend", "target"), [("sim", None), ("cpu", None), ("sim", "a5")])
@pytest.mark.parametrize(("rounds", "words", "block"), KNOWN)
def test_known_answers(rounds, words, block, backend, target):
    assert " ".join(f"{word:08x}" for word in drawn((1, 4), words, rounds, backend=backend, target=target)[0]) == block


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_counter_carries_through_all_128_bits(backend):
    wrapped = drawn((2, 256), (0, 0, ONES - 69, ONES, ONES, ONES), backend=backend)
    assert [f"{word:08x}" for word in wrapped[1, 24:28]] == KNOWN[0][2].split()


@pytest.mark.parametrize("backend", BACKENDS)
def test_whole_rows_are_randomgens_stream(backend):
    philox = pytest.importorskip("randomgen").Philox(key=7 + (9 << 32), counter=2**32 - 100, number=4, width=32)
    np.testing.assert_array_equal(
        drawn((4, 512), (7, 9, 2**32 - 99, 0, 0, 0), backend=backend).ravel(), philox.random_raw(2048)
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_rows_that_would_repeat_numbers_are_reported(backend):
    refused = []
    for cols in (1, 17, 64, 65, 79, 82, 128, 129, 193, 256, 257, 300, 448, 511):
        try:
            assert len(np.unique(drawn((3, cols), PI, backend=backend))) == 3 * cols
        except KernelError as error:
            assert "rows would repeat each other's numbers" in error.message
            refused.append(cols)
    assert {65, 129, 193} <= set(refused) and all(cols > 64 and cols % 64 for cols in refused)
    assert drawn((1, 65), PI, backend=backend).all()


@pytest.mark.parametrize(
    ("key", "rounds", "target", "message"),
    [
        ((1,), 10, None, "needs 2 integers as key, not 1"),
        ((1, 2), 8, None, "7 or 10 rounds"),
        ((1, 2), 10, "a2a3", "a2a3 has no TRANDOM"),
    ],
)
def test_misuse(key, rounds, target, message):
    @pto.kernel
    def wrong():
        pto.TRANDOM(pto.Tile(np.uint32, (1, 8)), key, (0, 0, 0, 0), rounds)

    with pytest.raises(KernelError, match=message):
        wrong.run(backend="sim", target=target)


@pto.kernel
def same_in_each_round(out: pto.Tensor):
    for step in range(out.shape[0]):
        tile = pto.Tile(np.uint32, (2, 64))
        tile.set_valid(2, 40)
        pto.TRANDOM(tile, (0, 0), (0, 0, 0, 0))
        pto.TSTORE(out[step], tile)


def test_a_draw_is_not_widened_to_be_moved_out_of_its_loop():
    out = np.zeros((3, 2, 40), np.uint32)
    same_in_each_round.run(out, backend="sim", target="a5")
    np.testing.assert_array_equal(out[:, 1], np.tile(drawn((1, 40), (0, 0, 40, 0, 0, 0), backend="sim"), (3, 1)))
