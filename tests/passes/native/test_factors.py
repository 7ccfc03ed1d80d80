"""Where a product on the CPU reads its factors, and that it sees them as they were when they were copied."""

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import ir
from ptokit.backends.cpu.codegen import loops_of
from ptokit.passes.native.arena import lay_out

ROOM = (32, 32)
MAT, LEFT, RIGHT, ACC = (pto.TileType[name] for name in ("Mat", "Left", "Right", "Acc"))


def matrices(dtype, *shapes):
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def sources(kernel, *arguments):
    """Whether each product's left and right factors are read from a tensor."""
    products = (step for step in ir.walk(loops_of(kernel.bind(*arguments)[0]).body) if isinstance(step, ir.Matmul))
    return [tuple(isinstance(factor.payload, ir.Window) for factor in (step.left, step.right)) for step in products]


@pto.kernel
def linear(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    pto.store(out, pto.load(x, ROOM) @ pto.load(w, ROOM).T)


@pytest.mark.parametrize(("dtype", "total"), [("i1", "i4"), ("f2", "f4"), ("f4", "f4")])
def test_only_the_sum_needs_memory(dtype, total):
    (x, w), out = matrices(dtype, (9, 21), (30, 21)), np.empty((9, 30), total)
    linear.run(out, x, w)
    assert np.array_equal(out, x.astype(float) @ w.T.astype(float))
    assert len(lay_out(loops_of(linear.bind(out, x, w)[0]), lambda tile: tile.nbytes).offsets) == 1


@pto.kernel
def overwriting(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    left = pto.load(x, ROOM)
    x[0, 0] = 100
    pto.store(out, left @ pto.load(w, ROOM))


def test_a_tensor_that_changes_after_its_load():
    (x, w), out = matrices("f4", (9, 21), (21, 30)), np.empty((9, 30), "f4")
    expected = x @ w
    overwriting.run(out, x, w)
    assert np.array_equal(out, expected)
    assert sources(overwriting, out, x, w) == [(False, True)]


@pto.kernel
def across_a_barrier(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    left = pto.load(x, ROOM)
    pto.SYNCALL()
    pto.store(out, left @ pto.load(w, ROOM))


@pto.kernel
def each_batch(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    right = pto.load(w, ROOM)
    for batch in range(x.shape[0]):
        pto.store(out[batch], pto.load(x[batch], ROOM) @ right)


@pto.kernel
def past_the_load(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    left = pto.load(x, ROOM)
    left.set_valid(out.shape[0], x.shape[1])
    pto.store(out, left @ pto.load(w, ROOM))


def test_the_copies_that_stay():
    out, x, w = matrices("f4", (9, 30), (9, 21), (21, 30))
    assert sources(across_a_barrier, out, x, w) == [(False, True)]
    assert sources(past_the_load, out, x, w) == [(False, True)]
    assert sources(each_batch, out[None], x[None], w) == [(True, False)]


@pto.kernel
def squared_corner(out: pto.Tensor, x: pto.Tensor, row: int, col: int):
    """The second product's factors are copies of its own destination."""
    staged, total = pto.Tile(x.dtype, ROOM, loc=MAT), pto.Tile(x.dtype, (16, 16), loc=ACC)
    left, right, again = (pto.Tile(x.dtype, (16, 16), loc=loc) for loc in (LEFT, RIGHT, MAT))
    pto.TLOAD(staged, x[:32, :32])
    pto.TEXTRACT(left, staged, row, col)
    pto.TEXTRACT(right, staged, 16, 0)
    pto.TMATMUL(total, left, right)
    pto.TMOV(again, total)
    pto.TMOV(left, again)
    pto.TMOV(right, again)
    pto.TMATMUL(total, left, right)
    pto.TSTORE(out, total)


def test_windows_of_a_tile_and_copies_of_the_sum():
    (x,), out = matrices("f4", (32, 32)), np.empty((16, 16), "f4")
    squared_corner.run(out, x, 3, 5)
    first = x[3:19, 5:21] @ x[16:, :16]
    assert np.array_equal(out, first @ first)
