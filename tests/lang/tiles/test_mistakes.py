"""Each mistake in an expression is reported on its line, with the mend."""

import numpy as np
import pytest

import ptokit
import ptokit.lang as pto


@pto.kernel
def attempt(x: pto.Tensor, n: int, mistake: pto.Const):
    floats = pto.load(x, (8, 64))
    mistake(x, floats, floats.astype(np.int8), n)


def assign(target, index, value):
    target[index] = value


def add_to(target, value):
    target += value


MISTAKES = {
    "float32 and int8, and types never change silently; convert one with .astype()": lambda x, f, i, n: f + i,
    "`<` has tiles of float32 and int8": lambda x, f, i, n: f < i,
    "pto.where has tiles of float32 and int8": lambda x, f, i, n: pto.where(f > 0, f, i),
    "a float and a tile of int8": lambda x, f, i, n: i * 0.5,
    "300 does not fit a tile of int8": lambda x, f, i, n: i + 300,
    "500 does not fit a tile of int8; convert the tile": lambda x, f, i, n: i < 100 * n,
    "`/` gives floats, but this tile holds int8; convert it with .astype(), or use //": lambda x, f, i, n: i / 2,
    "pto.exp takes float16, bfloat16, float32, float64, not int8": lambda x, f, i, n: pto.exp(i),
    "`&` takes int8": lambda x, f, i, n: f & f,
    "a shift by 10 is outside 0 to 7": lambda x, f, i, n: i << 2 * n,
    "x holds float32, but this is a 8 × 64 int8 tile": lambda x, f, i, n: pto.store(x, i),
    "6 × 40 and 6 × 5, in a 8 × 64 float32 tile and a 8 × 64": lambda x, f, i, n: f + f[:, :n],
    "which do not broadcast; make them agree": lambda x, f, i, n: f * pto.full((4, 1), 1, np.float32),
    "slice 0:41 is outside the valid columns of floats, which has 40; keep the": lambda x, f, i, n: f[:, :41] + 1,
    "room for 64; a kernel does not count from the end": lambda x, f, i, n: f[:, :-1],
    "a kernel does not count from the end, so write x.shape": lambda x, f, i, n: x[-1],
    "slice 5:7 is outside the valid rows of floats": lambda x, f, i, n: assign(f, slice(n, n + 2), 0),
    "this window is outside the valid columns of floats, of which there is room for 64": lambda x, f, i, n: f[:, 60:70],
    "index 2 is outside the rows of a window on floats": lambda x, f, i, n: f[1:3][2, 0],
    "this assignment has valid regions of 2 × 40 and 3 × 40": lambda x, f, i, n: assign(f, slice(0, 2), f[:3]),
    "6 × 40 valid elements does not fit a window of 1 × 40": lambda x, f, i, n: assign(f, 0, f),
    "which a 8 × 1 float32 tile cannot hold; assign it with `=`": lambda x, f, i, n: add_to(f.max(axis=1), f),
    "a mask has a truth for each position, and not one; combine masks with &": lambda x, f, i, n: 1 if f > 0 else 2,
    "choose by one with pto.where": lambda x, f, i, n: 0 < f < 1,
    "`+` takes numbers, not a mask": lambda x, f, i, n: (f > 0) + 1,
    "pto.where takes a mask, not a 8 × 64 int8 tile": lambda x, f, i, n: pto.where(i, f, 0),
    "a mask picks from one row": lambda x, f, i, n: f[f > 0],
    "a view of 6 × 40 does not fit a tile of 8 × 32": lambda x, f, i, n: pto.load(x, (8, 32)),
    "a view of a tensor (bring it into a tile with pto.load)": lambda x, f, i, n: f + x,
    "a tile has the axes 0 and 1": lambda x, f, i, n: f.sum(2),
    "use pto.maximum(a, b) or t.max(axis)": lambda x, f, i, n: max(f, f),
    "on tiles, use pto.exp": lambda x, f, i, n: np.exp(f),
    "`mean` is not an attribute of a tile": lambda x, f, i, n: f.mean(1),
}


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize("message", MISTAKES)
def test_the_line_and_the_mend(message, backend):
    with pytest.raises(ptokit.KernelError) as caught:
        attempt.run(np.ones((6, 40), np.float32), 5, MISTAKES[message], backend=backend)
    assert message in caught.value.message
    assert f"line {MISTAKES[message].__code__.co_firstlineno}," in str(caught.value)


def test_a_manual_kernel_makes_no_tile_behind_its_authors_back():
    @pto.kernel(manual=True)
    def manual(x: pto.Tensor):
        pto.load(x, (8, 64))

    with pytest.raises(ptokit.KernelError, match="a manual kernel has given no address"):
        manual.run(np.ones((6, 40), np.float32))


def test_outside_a_kernel():
    with pytest.raises(RuntimeError, match="load can only be used inside"):
        pto.load(np.ones(3), 3)
