"""The approximate instructions against 40-digit decimal arithmetic. Run with -s to see the worst errors."""

import decimal
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support import rational, values
from support.one_instruction import BACKENDS, THOROUGH, each_element

from ptokit.dtypes import F64, FLOATS, U16
from ptokit.isa import INSTRUCTIONS

CONTEXT = decimal.Context(prec=40, Emin=-9999, Emax=9999)
FUNCTIONS = {
    "TEXP": (CONTEXT.exp, np.exp),
    "TLOG": (CONTEXT.ln, np.log),
    "TRSQRT": (lambda x: CONTEXT.divide(1, CONTEXT.sqrt(x)), lambda x: 1 / np.sqrt(x)),
    "TPOW": (lambda x, y: CONTEXT.exp(CONTEXT.multiply(CONTEXT.ln(x), y)), np.float_power),
}


@np.errstate(all="ignore")
def samples(name, dtype):
    """Arguments whose results span the whole finite range. A 16-bit function of one argument gets every value."""
    rng = np.random.default_rng(0)
    count = (300 if dtype == F64 else 30_000) * (100 if THOROUGH else 1)
    if dtype.itemsize == 2 and name != "TPOW":
        return [np.arange(2**16, dtype=U16).view(dtype)]
    info = ml_dtypes.finfo(dtype)
    exponents = np.concatenate(
        [rng.uniform(math.log(info.smallest_subnormal) - 1, math.log(info.max), count), rng.uniform(-2, 2, count)]
    )
    if name == "TEXP":
        return [exponents.astype(dtype)]
    bases = np.concatenate([np.abs(values.any_bits(rng, dtype, count)), rng.uniform(0.5, 2, count).astype(dtype)])
    if name != "TPOW":
        return [bases]
    return [bases, (rng.permutation(exponents) / np.log(bases.astype(F64))).astype(dtype)]


@np.errstate(all="ignore")
def worst_error(name, dtype, given, result):
    precise, ordinary = FUNCTIONS[name]
    true, info = ordinary(*(part.astype(F64) for part in given)), ml_dtypes.finfo(dtype)
    inside = (np.abs(true) <= float(info.max)) & np.isfinite(given).all(axis=0)
    if dtype != F64:  # Float64's own error is under 2**-28 of the last place of these.
        steps = np.ldexp(1.0, np.maximum(np.frexp(true)[1] - 1, info.minexp) - info.nmant)
        return np.max((np.abs(result.astype(F64) - true) / steps)[inside])
    worst = 0
    for got, *arguments in zip(*(part[inside].tolist() for part in (result, *given)), strict=True):
        exact = Fraction(precise(*map(decimal.Decimal, arguments)))
        worst = max(worst, abs(Fraction(got) - exact) / rational.last_place(exact, dtype))
    return float(worst)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_declared_ulps(name, dtype):
    given = samples(name, dtype)
    for backend in BACKENDS:
        worst = worst_error(name, dtype, given, each_element(name, given, backend))
        print(f"\n{name} {dtype} {backend}: {worst:.4f} ulps over {len(given[0])} arguments", end="")
        assert worst <= INSTRUCTIONS[name][0].ulps[dtype]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_zeros_infinities_ones_and_nans_follow_c(name, dtype):
    corners = values.corners(dtype)
    given = [axis.ravel() for axis in np.meshgrid(corners, corners)] if name == "TPOW" else [corners]
    true = FUNCTIONS[name][1](*(part.astype(F64) * 1 for part in given))
    expected = rational.as_array([rational.to_float(x, dtype) for x in true.tolist()], dtype)
    special = ~np.isfinite(expected) | (expected == 0) | (np.abs(true) == 1)
    for backend in BACKENDS:
        result = each_element(name, given, backend)
        wrong = special & (rational.bits(result) != rational.bits(expected))
        assert not wrong.any(), (backend, [part[wrong] for part in given], result[wrong], expected[wrong])
        assert (np.signbit(result) == np.signbit(expected)).all()
