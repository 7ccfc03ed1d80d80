"""The matrix routines give the reference's bits: on every path through them, and with every instruction set."""

import numpy as np
import pytest
from support.machines import AARCH64, AVX2, AVX512, AVX_VNNI, NEOVERSE, ZEN4, runnable
from support.staging import assert_bits, noise

import ptokit.lang as pto
from ptokit.backends.cpu import jit, routines
from ptokit.dtypes import BF16, F16, F32, F64, I8, I16, U8, is_float
from ptokit.isa.families.matrix import sum_type
from ptokit.isa.numerics.products import add_products

# Rows, depth and columns: each height of sweep, whole and part panels and words, and a second block each way.
SHAPES = [
    *((rows, 37, 150) for rows in range(1, 15)),
    *((7, depth, 70) for depth in (0, 1, 2, 3, 64)),
    *((3, depth, 64) for depth in (0, 1, 3, 4)),
    *((9, 8, cols) for cols in (0, 1, 4, 16, 32, 33, 49, 64)),
    (0, 5, 5),
    (50, 20, 9),
    (70, 70, 1),
    (290, 37, 3),
    (26, 1030, 9),
    (26, 5, 300),
    (8, 270, 20),
    (8, 3, 1100),
    (2, 16450, 5),
    (1, 4150, 66),
    *((rows, 200, 70) for rows in range(1, 5)),
]


@pto.kernel
def multiply(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor, cut: int, width: pto.Const[int]):
    """The terms from `cut` on are added to a sum that is already there."""
    total = pto.load(a[:, :cut], (300, 17000)) @ pto.load(b[:cut], (17000, width))
    for start in range(cut, a.shape[1], 17000):
        total += pto.load(a[:, start:], (300, 17000)) @ pto.load(b[start:], (17000, width))
    pto.store(out, total)


def check(a, b, machine, cut=None, width=1101):
    margined = np.full((len(a) + 1, b.shape[1] + 3), 99, sum_type(a.dtype))
    out = margined[:-1, :-3]
    multiply.run(out, a, b, len(b) if cut is None else cut, width, isa=machine)
    assert_bits(out, add_products(np.zeros_like(out), a, b))
    assert (margined[-1] == 99).all() and (margined[:, -3:] == 99).all()
    return out


def layouts(array):
    spread = np.zeros((len(array), 2 * array.shape[1]), array.dtype)[::-1, ::2]
    spread[:] = array
    return array, np.asfortranarray(array), spread


def check_shapes(dtype, machine):
    random = np.random.default_rng(0)
    for rows, depth, cols in SHAPES:
        a, b = (
            random.normal(size=shape).astype(dtype) if is_float(dtype) else noise(dtype, *shape, seed=len(shape) + rows)
            for shape in ((rows, depth), (depth, cols))
        )
        for left, right, cut in zip(layouts(a), layouts(b), (None, depth // 3, None), strict=True):
            check(left, right, machine, cut)
        check(a, b, machine, depth // 2)
        check(a, np.asfortranarray(b), machine)


def check_extremes(dtype, machine):
    random = np.random.default_rng(1)
    for rows in (3, 9):
        check(noise(dtype, rows, 2), noise(dtype, 2, 200, seed=1), machine, 1)
        if dtype not in (BF16, F32):
            continue
        for exponents in ((-140, 0), (0, -140), (-130, 30), (-70, -70), (-64, -62), (-57, -56), (-45, -45), (64, 63)):
            a, b = (
                (random.choice([-1, 1], shape) * random.uniform(1, 2, shape) * 2.0**exponent).astype(dtype)
                for shape, exponent in zip(((rows, 9), (9, 200)), exponents, strict=True)
            )
            check(a, b, machine)
            a[:, 4:] = 0  # Now only the sums so far are small.
            b[4:] = 1
            check(a, b, machine, 4)
        a, b = np.zeros((rows, 4), dtype), np.full((4, 70), -1, dtype)
        a[:, 0], b[0] = 2.0**-100, -(2.0**-100)
        assert np.signbit(check(a, b, machine, 1)).all()


@pytest.mark.parametrize("dtype", [F32, BF16, F16, pytest.param(I8, marks=pytest.mark.portable)], ids=str)
def test_every_path(dtype):
    check_shapes(dtype, runnable("native"))
    check_extremes(dtype, runnable("native"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sse4", "avx2", "avxvnni", "avx512", "native"])
def test_other_instruction_sets_and_types(name):
    for dtype in {"native": (F64, I16, U8), "avxvnni": (I8,)}.get(name, (F32, BF16, F16, I8)):
        check_shapes(dtype, runnable(name))
        check_extremes(dtype, runnable(name))


def test_a_narrow_tile_keeps_its_rows_apart():
    check(noise(I8, 11, 20), noise(I8, 20, 5, seed=1), runnable("native"), 7, width=5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "dtype", "instruction"),
    [
        (ZEN4, I8, "vpdpbusd"),
        (ZEN4, BF16, "vdpbf16ps"),
        (AVX_VNNI, I8, "vpdpbusd"),
        (AVX2, I8, "vpmaddwd"),
        (AVX2, F16, "vcvtph2ps"),
        (AVX512, F32, "vfmadd231ps"),
        (NEOVERSE, I8, "sdot"),
        (AARCH64, I8, "mla"),
        (AARCH64, F16, "fmla"),
    ],
)
def test_the_instruction_that_is_used(machine, dtype, instruction):
    assert instruction in jit.assembly(routines.generate(f"matmul.{dtype}", machine), machine)
