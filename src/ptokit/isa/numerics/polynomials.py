"""exp, log and pow on float32 and float64 lanes: branch-free, with truncated Taylor series after range reduction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ptokit.dtypes import F32, F64, I32, bit_width, signed
from ptokit.ir import Expr, apply, const, maximum, minimum, select
from ptokit.isa.numerics.formats import FORMATS, bits_of, sign_bit

_LN2_EXCESS = 2.3190468138462996e-17  # ln 2 less the float64 nearest to it.


class _Precision(NamedTuple):
    exp_terms: int
    log_terms: int
    ln2_bits: int  # The bits kept of ln 2: so few that multiplying them by any exponent is exact.
    exp_limit: float  # Beyond this either way, exp is 0 or infinite.

    @property
    def ln2(self) -> tuple[float, float]:
        leading = math.floor(math.log(2) * 2**self.ln2_bits) / 2**self.ln2_bits
        return leading, math.log(2) - leading + _LN2_EXCESS


_PRECISIONS = {F32: _Precision(8, 4, 15, 104.0), F64: _Precision(14, 10, 40, 746.0)}


def _fma(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    return apply("fma", a, b, c)


def _horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = const(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total


def exp(x: Expr, tail: Expr | None = None) -> Expr:
    """e ** (x + tail) = 2 ** n * e ** r, where |r| <= ln 2 / 2. The tail is below x's last place."""
    precision, layout = _PRECISIONS[x.dtype], FORMATS[x.dtype]
    clamped = minimum(precision.exp_limit, maximum(-precision.exp_limit, x))
    shifter = const(1.5 * 2.0**layout.fraction + 2 * layout.bias, x.dtype)
    shifted = _fma(clamped, math.log2(math.e), shifter)
    n = shifted - shifter
    reduced = _fma(n, -precision.ln2[0], clamped)
    r = _fma(n, -precision.ln2[1], reduced) if tail is None else reduced + _fma(n, -precision.ln2[1], tail)
    series = _horner(r, [1 / math.factorial(term) for term in range(precision.exp_terms)])
    # The low bits of `shifted` are the sum of two exponent fields, since 2 ** n itself may be out of range.
    half = bits_of(shifted) >> 1
    first, second = ((part << layout.fraction).bitcast(x.dtype) for part in (half, bits_of(shifted) - half))
    # Some processors are slow at a product that underflows, and softmax often takes exp(-inf).
    return series * select(x < -precision.exp_limit, 0.0, first) * second


def _split(x: Expr) -> tuple[Expr, Expr]:
    """n and f such that a positive finite x = 2 ** n * (1 + f), with 1 + f within a factor of √2 of 1."""
    layout, integer = FORMATS[x.dtype], signed(x.dtype)
    subnormal = x < 2.0 ** (1 - layout.bias)
    bits = select(subnormal, x * 2.0**layout.fraction, x).bitcast(integer)
    n = (bits - const(math.sqrt(0.5), x.dtype).bitcast(integer)) >> layout.fraction
    f = (bits - (n << layout.fraction)).bitcast(x.dtype) - 1.0
    exponent = n.convert(I32).convert(x.dtype)
    return select(subnormal, exponent - layout.fraction, exponent), f


def _log_limits(x: Expr, finite: Expr) -> Expr:
    return select(x > 0.0, select(x < math.inf, finite, x), select(x.eq(0.0), const(-math.inf, x.dtype), math.nan))


def log(x: Expr) -> Expr:
    """log(1 + f) = 2 atanh(s) for s = f / (2 + f), arranged so that the exact f is the leading term."""
    precision = _PRECISIONS[x.dtype]
    n, f = _split(x)
    s = f / (f + 2.0)
    square, half_f_squared = s * s, f * f * 0.5
    series = _horner(square, [2 / (2 * term + 3) for term in range(precision.log_terms)])
    small = _fma(s, _fma(square, series, half_f_squared), n * precision.ln2[1])
    return _log_limits(x, _fma(n, precision.ln2[0], f - (half_f_squared - small)))


def _sum(larger: Expr, smaller: Expr) -> tuple[Expr, Expr]:
    """A sum and its rounding error."""
    total = larger + smaller
    return total, smaller - (total - larger)


def _product(a: Expr, b: Expr | float) -> tuple[Expr, Expr]:
    """A product and its rounding error."""
    return a * b, _fma(a, b, -(a * b))


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """A float64 log as a head and a tail, good to about 64 bits."""
    ln2 = _PRECISIONS[F64].ln2
    n, f = _split(x)
    divisor, divisor_tail = _sum(const(2.0, F64), f)
    s = f / divisor
    s_tail = (_fma(-s, divisor, f) - s * divisor_tail) / divisor
    square, square_tail = _product(s, s)
    cube, cube_tail = _product(square, s)
    third, third_tail = _product(cube, 2 / 3)
    third_tail = _fma(_fma(square_tail, s, cube_tail), 2 / 3, _fma(cube, 2.0**-53 / 3, third_tail))
    rest = cube * square * _horner(square, [2 / (2 * term + 5) for term in range(11)])
    head, tail = _sum(s + s, third)
    head, carry = _sum(n * ln2[0], head)
    slope = _horner(square, [2.0, 2.0, 2.0])
    head, tail = _sum(head, rest + (_fma(s_tail, slope, third_tail) + tail + _fma(n, ln2[1], carry)))
    return _log_limits(x, head), tail


def power(x: Expr, y: Expr) -> Expr:
    """C's pow. A float32 is computed in float64, and a float64 with a longer log."""
    if x.dtype == F32:
        magnitude = exp(log(abs(x).convert(F64)) * y.convert(F64)).convert(F32)
    else:
        head, tail = _long_log(abs(x))
        exponent, error = _product(head, y)
        magnitude = exp(exponent, select(abs(exponent) < _PRECISIONS[F64].exp_limit, _fma(tail, y, error), 0.0))
    whole = apply("trunc", y).eq(y)
    odd = whole & apply("trunc", y * 0.5).ne(y * 0.5)
    sign = select(odd, bits_of(x) & sign_bit(x.dtype), 0)
    result = select((x < 0.0) & (x > -math.inf) & ~whole, math.nan, (bits_of(magnitude) | sign).bitcast(x.dtype))
    return select(y.eq(0.0) | x.eq(1.0) | (x.eq(-1.0) & abs(y).eq(math.inf)), 1.0, result)


def integer_power(base: Expr, exponent: Expr) -> Expr:
    """Square and multiply, wrapping. A negative exponent gives 0 unless the base is 1 or -1."""
    result, factor = const(1, base.dtype), base
    for place in range(bit_width(base.dtype)):
        result = select((exponent & (1 << place)).ne(0), result * factor, result)
        factor = factor * factor
    return select((exponent < 0) & abs(base).ne(1), 0, result) if base.dtype.kind == "i" else result
