"""The order and the corner cases that reductions promise."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
from support import rational
from support.one_instruction import BACKENDS

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.dtypes import BF16, F16, F32, F64, I32, I64

NAN = math.nan


@pto.kernel
def reduce_lines(out: pto.Tensor, lines: pto.Tensor, name: pto.Const):
    src, dst = pto.Tile(lines.dtype, (80, 80)), pto.Tile(out.dtype, (80, 80))
    src.set_valid(*lines.shape)
    pto.TLOAD(src, lines)
    getattr(pto, name)(dst, src)
    dst.set_valid(*out.shape)
    pto.TSTORE(out, dst)


def reduced(suffix, lines, backend, dtype=None):
    """The result for each line, which must be the same whether the lines are rows or columns."""
    by_rows, by_cols = (np.zeros(shape, dtype or lines.dtype) for shape in ((len(lines), 1), (1, len(lines))))
    reduce_lines.run(by_rows, lines, "TROW" + suffix, backend=backend)
    reduce_lines.run(by_cols, lines.T, "TCOL" + suffix, backend=backend)
    assert by_rows.tobytes() == by_cols.tobytes()
    return by_cols[0]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_a_float_sum_rounds_each_step_in_ascending_order(backend, dtype):
    lines = (np.random.default_rng(0).standard_normal((4, 70)) * 30).astype(dtype)
    expected = [0.0] * len(lines)
    for column in lines.T:
        pairs = zip(expected, rational.numbers(column), strict=True)
        expected = [rational.to_float(Fraction(total) + Fraction(x), dtype) for total, x in pairs]
    assert rational.numbers(reduced("SUM", lines, backend)) == expected


@pto.kernel
def striped_sums(out: pto.Tensor, x: pto.Tensor, capacity: pto.Const[int]):
    src, dst = pto.Tile(x.dtype, (3, capacity)), pto.Tile(x.dtype, (3, 1))
    src.set_valid(3, x.shape[1])
    pto.TLOAD(src, x)
    pto.TROWSUM(dst, src, striped=True)
    pto.TSTORE(out, dst)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "capacity"), [(F16, 150), (BF16, 7), (F32, 150), (F32, 13), (F64, 70)], ids=str)
def test_a_striped_sum_keeps_32_partial_sums_and_folds_them_in_halves(backend, dtype, capacity):
    def add(a, b):
        return rational.to_float(Fraction(a) + Fraction(b), F64 if dtype == F64 else F32)

    def expected(row):
        partial = [functools.reduce(add, row[stripe::32], 0.0) for stripe in range(32)]
        for half in (16, 8, 4, 2, 1):
            partial = list(map(add, partial[:half], partial[half:]))
        return rational.to_float(Fraction(partial[0]), dtype)

    for cols in (0, 1, capacity // 2, capacity):
        x, out = (np.random.default_rng(cols).standard_normal((3, cols)) * 30).astype(dtype), np.ones((3, 1), dtype)
        striped_sums.run(out, x, capacity, backend=backend)
        assert rational.numbers(out[:, 0]) == [expected(rational.numbers(row)) for row in x]


@pytest.mark.parametrize("backend", BACKENDS)
def test_extremes_prefer_numbers_and_tell_the_zeros_apart(backend):
    lines = np.array([[NAN, -0.0, 0.0, -0.0], [-NAN, NAN, -NAN, -NAN], [-NAN, -math.inf, 3, 3]], F32)
    assert reduced("MAX", lines, backend).tobytes() == np.array([0.0, NAN, 3], F32).tobytes()
    assert reduced("ARGMAX", lines, backend, I32).tolist() == [2, 0, 2]
    assert reduced("ARGMIN", lines, backend, I32).tolist() == [1, 0, 1]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_empty_line_gives_the_identity_and_has_no_position(backend):
    assert reduced("SUM", np.zeros((2, 0), F32), backend).tolist() == [0, 0]
    assert np.isnan(reduced("MAX", np.zeros((2, 0), F32), backend)).all()
    assert reduced("MIN", np.zeros((1, 0), I64), backend).tolist() == [2**63 - 1]
    with pytest.raises(KernelError, match="no position in an empty line"):
        reduced("ARGMAX", np.zeros((2, 0), F32), backend, I32)
