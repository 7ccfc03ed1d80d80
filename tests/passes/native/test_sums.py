"""When a product on the CPU stores its own result."""

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.backends.cpu.codegen import loops_of

RANDOM = np.random.default_rng(0)
X, W = (RANDOM.integers(-4, 5, shape).astype("f4") for shape in ((20, 600), (600, 70)))


def stores_directly(kernel, *arguments):
    return any(isinstance(s, ir.Matmul) and s.out for s in ir.walk(loops_of(kernel.bind(*arguments)[0]).body))


@pto.kernel
def in_steps(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor, first: int, row: int):
    total = pto.load(x[:, :first], (32, 600)) @ pto.load(w[:first], (600, 96))
    for start in range(first, x.shape[1], 100):
        total += pto.load(x[:, start : start + 100], (32, 100)) @ pto.load(w[start : start + 100], (100, 96))
    pto.store(out[row : row + x.shape[0]], total)


@pytest.mark.parametrize("first", [600, 100])
@pytest.mark.parametrize("order", ["C", "F"])
def test_whether_or_not_a_loop_adds_more(first, order):
    out = np.zeros((23, 70), "f4", order)
    in_steps.run(out, X, W, first, 3)
    assert np.array_equal(out[3:], X @ W) and not out[:3].any()
    assert stores_directly(in_steps, out, X, W, first, 3)


def test_a_store_that_is_out_of_bounds_writes_nothing():
    out = np.zeros((30, 70), "f4")
    with pytest.raises(KernelError, match="outside axis 0 of out"):
        in_steps.run(out[:23], X, W, 600, 4)
    assert not out.any()


@pto.kernel
def stored_twice(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor):
    total = pto.load(x, (32, 600)) @ pto.load(w, (600, 96))
    pto.store(out[0], total)
    pto.store(out[1], total)


def test_a_sum_that_is_needed_again():
    out = np.zeros((2, 20, 70), "f4")
    stored_twice.run(out, X, W)
    assert (out == X @ W).all()
    assert not stores_directly(stored_twice, out, X, W)
