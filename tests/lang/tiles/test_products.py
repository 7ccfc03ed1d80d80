"""`a @ b`, and where the compiler puts its operands."""

import numpy as np
import pytest

import ptokit
import ptokit.lang as pto
from ptokit import ir

RANDOM = np.random.default_rng(0)


def matrices(dtype, *shapes):
    return [RANDOM.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def buffers(kernel, *arguments):
    return {step.tile.loc.name for step in ir.walk(kernel.bind(*arguments)[0].body) if isinstance(step, ir.Declare)}


@pto.kernel
def linear(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    total = pto.full((32, 32), 0, np.int32 if x.dtype == np.int8 else np.float32)
    total.set_valid(*out.shape)
    for start in range(0, x.shape[1], 32):
        stop = min(start + 32, x.shape[1])
        total = total + pto.load(x[:, start:stop], (32, 32)) @ pto.load(w[:, start:stop], (32, 32)).T
    pto.store(out, total.astype(out.dtype))


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize(("dtype", "result"), [("i1", "i4"), ("f2", "f2"), ("f4", "f4")])
@pytest.mark.parametrize("depth", [0, 70])
def test_a_sum_of_products_stays_in_the_cube(backend, dtype, result, depth):
    (x, w), out = matrices(dtype, (20, depth), (30, depth)), np.ones((20, 30), result)
    linear.run(out, x, w, backend=backend)
    assert np.array_equal(out, x.astype(float) @ w.T.astype(float))
    assert "Vec" not in buffers(linear, out, x, w)


@pytest.mark.parametrize("target", ["a2a3", "a5"])
def test_zeros_that_are_then_narrowed_start_a_sum_on_a_chip(target):
    (x, w), out = matrices("f2", (5, 70), (30, 70)), np.ones((5, 30), "f4")
    linear.run(out, x, w, backend="sim", target=target)
    assert np.array_equal(out, x.astype(float) @ w.T.astype(float))


def test_a_product_that_is_then_narrowed_leaves_the_accumulator():
    @pto.kernel
    def top_rows(out: pto.Tensor, x: pto.Tensor):
        square = pto.load(x, (32, 32)) @ pto.load(x, (32, 32))
        square.set_valid(*out.shape)
        pto.store(out, square)

    (x,), out = matrices("f4", (32, 32)), np.ones((5, 32), "f4")
    top_rows.run(out, x, backend="sim", target="a2a3")
    assert np.array_equal(out, (x @ x)[:5])


@pto.kernel
def gram_of_shifted(out: pto.Tensor, x: pto.Tensor):
    t = pto.load(x, (16, 32))
    pto.store(out, pto.maximum((t + 1) @ t.T, 0) + t @ pto.load(x.T, (32, 16)))


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_products_among_vector_work(backend):
    (x,), out = matrices("f4", (9, 20)), np.empty((9, 9), np.float32)
    gram_of_shifted.run(out, x, backend=backend)
    assert np.array_equal(out, np.maximum((x + 1) @ x.T, 0) + x @ x.T)


def test_depths_that_differ():
    with pytest.raises(ptokit.KernelError, match=r"`@` has valid regions of 20 × 8 and 30 × 8.*transpose one"):

        @pto.kernel
        def untransposed(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
            pto.store(out, pto.load(x, (32, 32)) @ pto.load(w, (32, 32)))

        untransposed.run(np.empty((20, 30), np.float32), *matrices("f4", (20, 8), (30, 8)))
