from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from staged_call import RunTime, run_instruction
from support.rational import to_float
from support.staging import assert_bits, given, noise, on_both, result, updated

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.dtypes import F64

ACC, LEFT, RIGHT = ({"loc": pto.TileType[name]} for name in ("Acc", "Left", "Right"))
RELU = pto.ReluPreMode.NormalRelu


@on_both
@pytest.mark.parametrize(
    ("name", "rows", "dtype", "total"),
    [
        ("TMATMUL", 5, "f2", "f4"),
        ("TMATMUL_ACC", 7, "f4", "f4"),
        ("TMATMUL_BIAS", 3, ml_dtypes.bfloat16, "f4"),
        ("TGEMV", 1, ml_dtypes.float8_e4m3fn, "f4"),
        ("TGEMV_BIAS", 1, "f8", "f8"),
    ],
)
def test_float_terms_are_added_in_order_and_fused_in_float32(backend, name, rows, dtype, total):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(rows, 13)).astype(dtype), random.normal(size=(13, 19)).astype(dtype)
    start = random.normal(size=(rows if "ACC" in name else 1, 19)).astype(total) * ("_" in name)
    dst, factors = result(total, rows, 19, shape=(8, 32), **ACC), [given(a, **LEFT), given(b, shape=(16, 32), **RIGHT)]
    if "ACC" in name:
        dst.before = start
        factors.insert(0, dst)
    if "BIAS" in name:
        factors.append(given(start, loc=pto.TileType.Bias))
    run_instruction(name, dst, *factors, backend=backend)
    expected = np.broadcast_to(start, (rows, 19)).copy()
    for r, c, k in np.ndindex(rows, 19, 13):
        term = Fraction(float(a[r, k])) * Fraction(float(b[k, c]))
        term = Fraction(to_float(term, F64)) if total == "f8" else term
        expected[r, c] = to_float(Fraction(float(expected[r, c])) + term, expected.dtype)
    assert_bits(dst.after, expected)


@on_both
def test_integer_products_wrap(backend):
    a, b, start = noise("i2", 4, 30), noise("i2", 30, 9, seed=1), noise("i4", 4, 9)
    dst = result("i4", 4, 9, **ACC)
    run_instruction("TMATMUL_ACC", dst, given(start, **ACC), given(a, **LEFT), given(b, **RIGHT), backend=backend)
    exact = start.astype(object) + a.astype(object) @ b.astype(object)
    assert dst.after.tolist() == ((exact + 2**31) % 2**32 - 2**31).tolist()


@pytest.mark.parametrize(
    ("name", "types", "depth", "message"),
    [
        ("TMATMUL", ("i4", "i1", "u1"), 8, "multiplies int8 by int8 or int16, not uint8"),
        ("TMATMUL", ("f2", "f2", "f2"), 8, "sums float16 in float32, not float16"),
        ("TMATMUL", ("f4", "f4", "f4"), 7, "is 7 × 8 but must be 8 × 8"),
        ("TGEMV", ("f4", "f4", "f4"), 8, "must be 1 × 8"),
    ],
)
def test_misuse_names_the_cause(name, types, depth, message):
    factors = given(np.ones((2, 8), types[1]), **LEFT), given(np.ones((depth, 8), types[2]), **RIGHT)
    with pytest.raises(KernelError, match=message):
        run_instruction(name, result(types[0], 2, 8, **ACC), *factors, backend="sim")


@on_both
def test_stores_from_acc_scale_round_and_saturate(backend):
    sums = given([[5, 7, -5, 1000, -1000]], "i4", **ACC)
    out = np.zeros((1, 5), "i1")
    run_instruction("TSTORE", out, sums, RunTime(0.5), backend=backend)
    assert out.tolist() == [[2, 4, -2, 127, -128]]
    out = np.ones((1, 5), "f2")
    run_instruction("TSTORE", out, sums, 0.25, atomic=pto.AtomicType.AtomicAdd, relu=RELU, backend=backend)
    assert out.tolist() == [[2.25, 2.75, 1, 251, 1]]
    out, scales = np.zeros((1, 5), "u1"), np.array([1, 0.5, -2, 1, 1], "f4").view("u4").astype("u8") | 1 << 46
    run_instruction("TSTORE_FP", out, sums, given(scales, loc=pto.TileType.Scaling), backend=backend)
    assert out.tolist() == [[5, 4, 10, 255, 0]]


@on_both
def test_moves_from_acc_convert_and_scale(backend):
    values = np.array([[1 + 2**-11, -3, 1e6, 4], [10, 20, -30, 40]], "f4")
    sums, scales = given(values, **ACC), given([2, 0.5], "f4", loc=pto.TileType.Scaling)
    dst = result("f2", 2, 4)
    run_instruction("TMOV", dst, sums, relu=RELU, backend=backend)
    assert dst.after.tolist() == [[1, 0, np.inf, 4], [10, 20, 0, 40]]
    dst = result("i2", 1, 2)
    run_instruction("TEXTRACT_FP", dst, sums, scales, 1, 2, backend=backend)
    assert dst.after.tolist() == [[-60, 20]]
    narrow, dst = given(values[:, :2], **ACC), result("i1", 2, 2)
    run_instruction("TMOV_FP", dst, narrow, scales, backend=backend)
    assert dst.after.tolist() == [[2, -2], [20, 10]]
    dst = updated(np.ones((2, 3), "i1"))
    run_instruction("TINSERT_FP", dst, narrow, scales, 0, 1, relu=RELU, backend=backend)
    assert dst.after.tolist() == [[1, 2, 0], [1, 20, 10]]
