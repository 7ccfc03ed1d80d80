"""Elementwise arithmetic against Python's integers and fractions."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from support import rational, values
from support.one_instruction import BACKENDS, THOROUGH, each_element, each_variant

from ptokit.dtypes import BF16, F16, F32, F64, FLOATS, I8, I32, I64, INTEGERS, U16, U32, U64, bit_width, wrap

COUNT = 5000 if THOROUGH else 150


def operands(dtype, arity):
    """Every pair of corner cases, and random values."""
    rng, corners = np.random.default_rng(arity), values.corners(dtype)
    grid = [axis.ravel() for axis in np.meshgrid(corners, corners)]
    grid.append(rng.choice(corners, grid[0].size))
    return [
        np.concatenate(
            [
                part,
                values.any_bits(rng, dtype, COUNT),
                (rng.standard_normal(COUNT) * 9).astype(int if dtype in INTEGERS else float).astype(dtype),
            ]
        )
        for part in grid[:arity]
    ]


def rounded(dtype, exact, ieee, *numbers):
    """The exact result rounded. Float64 arithmetic settles only NaNs, infinities and the sign of an exact zero."""
    try:
        result = exact(*map(Fraction, numbers))
    except (ValueError, OverflowError, ZeroDivisionError):
        result = 0
    with np.errstate(all="ignore"):
        return rational.to_float(result if result else float(ieee(*map(np.float64, numbers))), dtype)


def fused(dtype, a, b, c):
    finite = math.isfinite(a) and math.isfinite(b)
    cancels = finite and math.isfinite(c) and c and Fraction(a) * Fraction(b) == -Fraction(c)
    if cancels or (finite and math.isinf(c)):
        return 0.0 if cancels else c
    return rounded(dtype, lambda a, b, c: a * b + c, lambda a, b, c: a * b + c, a, b, c)


def root(value):
    """Close enough to the square root to round as it does."""
    scaled = value.numerator * value.denominator << 400
    return Fraction(math.isqrt(scaled) + Fraction(math.isqrt(scaled) ** 2 != scaled, 2), value.denominator << 200)


def extreme(choose, a, b):
    numbers = [x for x in (a, b) if not math.isnan(x)]
    return choose(numbers, key=lambda x: (x, math.copysign(1, x)), default=math.nan)


def binary(function, ieee=None):
    return 2, lambda dtype, a, b: rounded(dtype, function, ieee or function, a, b)


def product(dtype, a, b):
    return rounded(dtype, operator.mul, operator.mul, a, b)


FLOAT_MEANINGS = {
    "TADD": binary(operator.add),
    "TSUB": binary(operator.sub),
    "TMUL": binary(operator.mul),
    "TDIV": binary(operator.truediv),
    "TREM": binary(operator.mod),
    "TFMOD": binary(lambda a, b: a - b * math.trunc(a / b), np.fmod),
    "TMIN": (2, lambda dtype, a, b: extreme(min, a, b)),
    "TMAX": (2, lambda dtype, a, b: extreme(max, a, b)),
    "TPRELU": (2, lambda dtype, a, b: a if a > 0 else product(dtype, a, b)),
    "TSQRT": (1, lambda dtype, a: rounded(dtype, root, np.sqrt, a)),
    "TRECIP": (1, lambda dtype, a: rounded(dtype, lambda a: 1 / a, np.reciprocal, a)),
    "TRELU": (1, lambda dtype, a: 0.0 if a <= 0 else a),
    "TFMA": (3, fused),
    "TMADD": (3, lambda dtype, dst, a, b: fused(dtype, a, dst, b)),
    "TMULA": (3, lambda dtype, dst, a, b: rounded(dtype, operator.add, operator.add, product(dtype, a, b), dst)),
}


def check(name, given, expected):
    for backend in BACKENDS:
        result = each_element(name, given, backend)
        wrong = rational.bits(result) != rational.bits(expected)
        assert not wrong.any(), (backend, [part[wrong] for part in given], result[wrong], expected[wrong])


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", FLOAT_MEANINGS)
def test_floats_are_correctly_rounded(name, dtype):
    arity, meaning = FLOAT_MEANINGS[name]
    given = operands(dtype, arity)
    rows = zip(*map(rational.numbers, given), strict=True)
    check(name, given, rational.as_array([meaning(dtype, *row) for row in rows], dtype))


@pytest.mark.parametrize(
    ("dtype", "digits", "tiny"), [(F16, 10, -24), (BF16, 7, -120), (F32, 23, -120), (F64, 52, -999)]
)
def test_a_tiny_addend_breaks_a_tie_in_a_fused_product(dtype, digits, tiny):
    a, b = 1024 * (1 + 2.0**-digits), 1.5
    given = [rational.as_array(part, dtype) for part in ([a, a], [b, b], [2.0**tiny, -(2.0**tiny)])]
    check("TFMA", given, rational.as_array([1024 * (1.5 + steps * 2.0**-digits) for steps in (2, 1)], dtype))


def quotient(a, b):
    return math.trunc(Fraction(a, b))


INTEGER_MEANINGS = {
    "TDIV": lambda dtype, a, b: quotient(a, b),
    "TREM": lambda dtype, a, b: a % b,
    "TFMOD": lambda dtype, a, b: a - b * quotient(a, b),
    "TPOW": lambda dtype, a, b: pow(a, abs(b), 2**64) if b >= 0 or abs(a) == 1 else 0,
    "TSHL": lambda dtype, a, b: a << b % bit_width(dtype),
    "TSHR": lambda dtype, a, b: a >> b % bit_width(dtype),
}


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", INTEGERS if THOROUGH else (I8, I32, U32, I64), ids=str)
@pytest.mark.parametrize("name", INTEGER_MEANINGS)
def test_integers_match_python(name, dtype):
    a, b = operands(dtype, 2)
    if name in ("TDIV", "TREM", "TFMOD"):
        b[b == 0] = 3
    expected = [wrap(INTEGER_MEANINGS[name](dtype, *pair), dtype) for pair in zip(a.tolist(), b.tolist(), strict=True)]
    check(name, [a, b], np.array(expected, dtype))


@pytest.mark.parametrize(("backend", "dtype"), list(itertools.product(BACKENDS, (I8, U16, I32, U64))), ids=str)
def test_whole_tile_shifts_are_logical_and_modulo_32_or_64(backend, dtype):
    given, counts, width = values.corners(dtype), (0, 3, 9, 17, 33, 65, -1), bit_width(dtype)
    for name, shift in (("TSLL", operator.lshift), ("TSRL", operator.rshift)):
        result = each_variant(name, [given], [(count,) for count in counts], backend)
        expected = [[wrap(shift(x % 2**width, n % max(width, 32)), dtype) for x in given.tolist()] for n in counts]
        assert result.tolist() == expected
