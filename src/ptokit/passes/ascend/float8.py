"""Conversions to and from float8 for a2a3, which has none, by way of their bits."""

from ptokit.dtypes import F8_E4M3, F16, F32, I16, I32, U8, DType
from ptokit.errors import Fault
from ptokit.isa.enums import CmpMode, RoundMode, SaturationMode
from ptokit.isa.numerics.formats import FORMATS
from ptokit.passes.ascend.terms import Term


def from_float8(values: Term) -> Term:
    """As float16, of which float8_e5m2 is the upper byte."""
    bits = values.view(U8).astype(I16) << 8
    if values.dtype != F8_E4M3:
        return bits.view(F16)
    magnitude = bits & 0x7F00
    # The exponent has one bit fewer, and a bias that is less by 8. Every bit set is NaN.
    number = (magnitude.shifted_down(1) | (bits & -0x8000)).view(F16) * 256.0
    return number.where(magnitude.compare(CmpMode.NE, 0x7F00), float("nan"))


def to_float8(values: Term, dtype: DType, mode: RoundMode, saturate: bool) -> Term:
    """The bytes of float32 values, rounded to nearest even."""
    if mode not in (RoundMode.CAST_NONE, RoundMode.CAST_RINT):
        raise Fault(f"a2a3 rounds to {dtype} only to nearest even; leave the mode out")
    narrow, wide = FORMATS[dtype], FORMATS[F32]
    dropped, size = wide.fraction - narrow.fraction, values.apply("TABS")
    bits = size.view(I32)
    rounded = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped
    normal = rounded - (wide.bias - narrow.bias << narrow.fraction)
    least_step = 2.0 ** (1 - narrow.bias - narrow.fraction)
    subnormal = (size * (1 / least_step)).astype(I32, RoundMode.CAST_RINT, SaturationMode.ON)
    code = subnormal.where(size.compare(CmpMode.LT, 2.0 ** (1 - narrow.bias)), normal)
    code = code.minimum(narrow.greatest if saturate else narrow.overflow)
    signed = code | (values.view(I32).shifted_down(24) & 0x80)
    if narrow.overflow == narrow.nan:
        signed = signed.where(code.compare(CmpMode.NE, narrow.nan), narrow.nan)
    return signed.where(values.compare(CmpMode.EQ, values), 0 if saturate else narrow.nan).astype(U8)
