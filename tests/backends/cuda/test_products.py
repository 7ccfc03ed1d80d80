"""The generated CUDA adds a product's terms as the reference does."""

import numpy as np
import pytest
from support.staging import assert_bits

import ptokit.lang as pto
from ptokit.isa.numerics.products import add_products


@pto.kernel
def in_two_parts(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    total = pto.load(a[:, :7], (16, 16)) @ pto.load(b[:7], (16, 16))
    total += pto.load(a[:, 7:], (16, 16)) @ pto.load(b[7:], (16, 16))
    pto.store(out, total)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_roundings_and_nans(gpu, dtype):
    random = np.random.default_rng(0)
    a, b, out = (random.normal(size=shape).astype(dtype) for shape in ((9, 20), (20, 11), (9, 11)))
    a[0, 3], a[1, 9], b[9, 2] = -np.nan, np.inf, 0
    in_two_parts.run(out, a, b, backend="cuda", threads=32)
    assert_bits(out, add_products(np.zeros_like(out), a, b))
