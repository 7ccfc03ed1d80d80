"""The block formats in NumPy, from OCP's Microscaling specification and HiFloat4's. Groups run along the rows."""

from typing import NamedTuple

import numpy as np

from ptokit import float4
from ptokit.dtypes import BF16, F4_E2M1, F8_E4M3, F32, F64, FLOAT4S, HIF4, U8, Array, DType
from ptokit.isa.enums import MxQuantAlg
from ptokit.isa.numerics import exact

MX_GROUP, HIF4_GROUP = 32, 64
HIF4_SCALE_BYTES = 4  # For each group: its scale, a bit for each 8 elements, and two bytes with a bit for each 4.
E8M0_BIAS, E6M2_BIAS, NAN_SCALE = 127, 48, 255
E6M2_LEAST, E6M2_GREATEST = 2.0**-48, 49152.0


class MxScheme(NamedTuple):
    element: DType
    greatest: float
    rounds_up: bool  # The scale is the least that clamps nothing, and not the one of the greatest element's exponent.


MX_SCHEMES = {
    MxQuantAlg.OcpMxFp8E4M3: MxScheme(F8_E4M3, 448.0, False),
    MxQuantAlg.NvMxFp8E4M3: MxScheme(F8_E4M3, 448.0, True),
    MxQuantAlg.OcpMxFp4E2M1: MxScheme(F4_E2M1, 6.0, False),
    MxQuantAlg.NvMxFp4E2M1: MxScheme(F4_E2M1, 6.0, True),
}


def _greatest_of_each(values: Array, size: int) -> Array:
    """The greatest magnitude of each group, of which the last may be short."""
    rows, cols = values.shape
    padded = np.pad(abs(values), ((0, 0), (0, -cols % size)))
    greatest: Array = padded.reshape(rows, padded.shape[1] // size, size).max(axis=2)
    return greatest


@np.errstate(all="ignore")
def mx_quantised(values: Array, scheme: MxScheme) -> tuple[Array, Array]:
    """The elements, scaled and clamped but not yet rounded, and each group's E8M0 byte."""
    wide = values.astype(F64)
    greatest = _greatest_of_each(wide, MX_GROUP)
    if scheme.rounds_up:
        power = np.ceil(np.log2(greatest / scheme.greatest))
    else:
        power = np.floor(np.log2(np.minimum(greatest, 2.0**128))) - np.floor(np.log2(scheme.greatest))
    power = power.clip(-E8M0_BIAS, E8M0_BIAS)
    scaled = wide / np.exp2(power).repeat(MX_GROUP, axis=1)[:, : wide.shape[1]]
    return scaled.clip(-scheme.greatest, scheme.greatest), np.nan_to_num(power + E8M0_BIAS, nan=NAN_SCALE).astype(U8)


def rounded(scaled: Array, element: DType) -> Array:
    """As elements of a block. A NaN becomes 0 in a type that has none."""
    return float4.pack(np.nan_to_num(scaled), element) if element in FLOAT4S else exact.to_float(scaled, element)


@np.errstate(all="ignore")
def hif4_quantised(values: Array) -> tuple[Array, Array]:
    """The elements, already whole quarters, and each group's four bytes."""

    def in_bfloat16(number: Array) -> Array:
        return exact.to_float(number, BF16).astype(F64)

    rows, cols = values.shape
    wide = np.pad(values.astype(F64), ((0, 0), (0, -cols % HIF4_GROUP)))
    wanted = in_bfloat16(_greatest_of_each(wide, HIF4_GROUP) * in_bfloat16(np.array(1 / 7)))
    fraction, power = np.frexp(wanted.clip(E6M2_LEAST, E6M2_GREATEST))
    eighths = np.rint(8 * fraction)
    scaled = wide * in_bfloat16(1 / np.ldexp(eighths / 8, power)).repeat(HIF4_GROUP, axis=1)
    of_eight = _greatest_of_each(scaled, 8) >= 4
    scaled = scaled / (1 + of_eight).repeat(8, axis=1)
    of_four = _greatest_of_each(scaled, 4) >= 2
    scaled = scaled / (1 + of_four).repeat(4, axis=1)
    elements = np.copysign(np.minimum(np.floor(4 * abs(scaled) + 0.5) / 4, 1.75), scaled)

    code = np.nan_to_num(4 * (power - 1 + E6M2_BIAS) + eighths - 4, nan=NAN_SCALE).astype(U8)
    low, high = (np.packbits(of_four, axis=1, bitorder="little")[:, half::2] for half in (0, 1))
    scales = np.stack([code, np.packbits(of_eight, axis=1, bitorder="little"), low, high], axis=2)
    return elements[:, :cols], scales.reshape(rows, HIF4_SCALE_BYTES * code.shape[1])


def _hif4_factors(scales: Array) -> Array:
    code, of_eight, low, high = (scales[:, at::HIF4_SCALE_BYTES] for at in range(HIF4_SCALE_BYTES))
    base = np.where(code == NAN_SCALE, np.nan, (1 + code % 4 / 4) * np.exp2(code // 4 - float(E6M2_BIAS)))
    of_four = np.stack([low, high], axis=2).reshape(len(scales), 2 * code.shape[1])
    factors: Array = base.repeat(HIF4_GROUP, axis=1)
    for bits, size in ((of_eight, 8), (of_four, 4)):
        factors = factors * (1 + np.unpackbits(bits, axis=1, bitorder="little")).repeat(size, axis=1)
    return factors


@np.errstate(all="ignore")
def decoded(elements: Array, scales: Array) -> Array:
    """The numbers that a block format stands for, exactly, as float64."""
    values = (float4.unpack(elements) if elements.dtype in FLOAT4S else elements).astype(F64)
    codes = scales.view(U8)
    if elements.dtype == HIF4:
        factors = _hif4_factors(codes)
    else:
        factors = np.where(codes == NAN_SCALE, np.nan, np.exp2(codes - float(E8M0_BIAS))).repeat(MX_GROUP, axis=1)
    numbers: Array = values * factors[:, : values.shape[1]]
    return numbers


@np.errstate(all="ignore")
def summed_products(total: Array, left: Array, right: Array) -> Array:
    """`total` plus the product of two decoded matrices, each exact term being added with one rounding to float32.

    A term has at most 24 significant bits, so rounding the sum to float64 first changes nothing.
    """
    for column, row in zip(left.T, right, strict=True):
        total = (total + np.outer(column, row)).astype(F32)
    return exact.canonical(total)
