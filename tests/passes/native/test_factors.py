"""Where a product on the CPU reads its factors, and that it sees them as they were when they were copied."""

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import ir
from ptokit.backends.cpu.codegen import loops_of
from ptokit.passes.native.arena import lay_out
from ptokit.passes.native.factors import with_fixed_right

ROOM = (32, 32)
MAT, LEFT, RIGHT, ACC = (pto.TileType[name] for name in ("Mat", "Left", "Right", "Acc"))


def matrices(dtype, *shapes):
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def sources(kernel, *arguments):
    """Whether each product's left and right factors are read from a tensor."""
    products = (
        step
        for step in ir.walk(loops_of(kernel.bind(*arguments)[0]).body)
        if isinstance(step, ir.Matmul) and not step.out
    )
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
def gram(out: pto.Tensor, x: pto.Tensor):
    tile = pto.load(x, ROOM)
    pto.store(out, tile.T @ tile)


def test_a_transposed_left_factor():
    x, out = matrices("f2", (19, 27))[0], np.empty((27, 27), "f4")
    gram.run(out, x)
    assert np.array_equal(out, x.T @ x)
    assert sources(gram, out, x) == [(True, True)]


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
def each_batch(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor, rows: pto.Tensor):
    for layer in range(w.shape[0]):
        right = pto.load(w[layer], (300, 64))
        for batch in range(x.shape[0]):
            pto.store(out[layer, batch, : rows[batch]], pto.load(x[batch, : rows[batch]], (32, 300)) @ right)


@pytest.mark.parametrize(("dtype", "total", "depth"), [("i1", "i4", 21), ("f4", "f4", 21), ("f4", "f4", 300)])
def test_a_right_factor_that_a_loop_reuses(dtype, total, depth):
    """Between the rounds that pack it come rounds of few rows, which use the workspace in other ways."""
    rows, out = np.array([30, 7, 2, 9, 0, 1, 30, 30]), np.zeros((2, 8, 30, 64), total)
    x, w = matrices(dtype, (8, 30, depth), (2, depth, 64))
    each_batch.run(out, x, w, rows)
    assert np.array_equal(out, (x * (np.arange(30) < rows[:, None])[..., None]) @ w[:, None].astype(float))
    program = loops_of(each_batch.bind(out, x, w, rows)[0])
    loops = [step for step in ir.walk(program.body) if isinstance(step, ir.For)]
    assert [bool(with_fixed_right(loop, program)) for loop in loops] == [False, True]


@pto.kernel
def power(x: pto.Tensor, w: pto.Tensor, in_tile: pto.Const[bool]):
    left, right = pto.load(w, ROOM), pto.load(x, ROOM)
    for _ in range(x.shape[0] // 4):
        right = left @ (right if in_tile else pto.load(x, ROOM))
        pto.store(x, right)


@pytest.mark.parametrize("in_tile", [False, True])
def test_a_right_factor_that_a_loop_changes(in_tile):
    x, w = matrices("f4", (12, 20), (12, 12))
    expected = w @ w @ w @ x
    power.run(x, w, in_tile)
    assert np.array_equal(x, expected)
    assert not sources(power, x, w, in_tile)[0][0]


@pto.kernel
def past_the_load(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    left = pto.load(x, ROOM)
    left.set_valid(out.shape[0], x.shape[1])
    pto.store(out, left @ pto.load(w, ROOM))


def test_a_tensor_is_not_read_past_what_was_loaded():
    assert sources(past_the_load, *matrices("f4", (9, 30), (9, 21), (21, 30))) == [(False, True)]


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
