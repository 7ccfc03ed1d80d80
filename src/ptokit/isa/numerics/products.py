"""Sums of products in NumPy, for the references of the matrix instructions."""

import numpy as np

from ptokit.dtypes import F32, F64, I64, U32, U64, Array, DType, is_float
from ptokit.isa.numerics import exact
from ptokit.isa.numerics.formats import FORMATS
from ptokit.isa.numerics.operations import fused_multiply_add

_FLOAT32 = np.finfo(F32)
_FLOAT32_DIGITS = _FLOAT32.nmant + 1
_DROPPED_BITS = np.finfo(F64).nmant - _FLOAT32.nmant  # When a float64 is rounded to a normal float32.


@np.errstate(all="ignore")
def add_products(start: Array, a: Array, b: Array) -> Array:
    """start + a @ b in start's type, as `ir.Matmul` defines it."""
    if not is_float(start.dtype):
        # NumPy multiplies floats far faster than integers. Terms of 16-bit factors sum exactly in float64.
        carrier = F64 if max(a.itemsize, b.itemsize) <= 2 and len(b) <= 1 << 20 else I64
        wrapped: Array = start + (a.astype(carrier) @ b.astype(carrier)).astype(I64).astype(start.dtype)
        return wrapped
    total, columns, rows = start.copy(), a.T.astype(start.dtype)[:, :, None], b.astype(start.dtype)
    if start.dtype == F64:
        for column, row in zip(columns, rows, strict=True):
            total += column * row
        return exact.canonical(total)
    digits = _digits(a.dtype) + _digits(b.dtype)
    least, greatest = _extreme_products(columns[:, :, 0], rows)
    # A product this large has no digit below float32's last subnormal one.
    coarse = least >= float(_FLOAT32.smallest_subnormal) * 2.0**digits
    fits = coarse & (greatest <= float(_FLOAT32.max)) & (digits <= _FLOAT32_DIGITS)
    narrow, wide, bits = np.empty_like(total), np.empty(total.shape, F64), np.empty(total.shape, U32)
    for column, row, is_coarse, is_exact in zip(columns, rows, coarse.tolist(), fits.tolist(), strict=True):
        if is_exact:
            total += np.multiply(column, row, out=narrow)
        elif is_coarse:
            _add_fused(total, column, row, wide, bits)
        else:
            total = fused_multiply_add(column, row, total)
    return exact.canonical(total)


def _digits(dtype: DType) -> int:
    return FORMATS[dtype].fraction + 1


def _extreme_products(columns: Array, rows: Array) -> tuple[Array, Array]:
    """For each step of the sum, the least magnitude of a product that is not zero, and the greatest."""
    sides = [np.abs(side).astype(F64) for side in (columns, rows)]
    least = [side.min(axis=1, initial=np.inf, where=side > 0) for side in sides]
    greatest = [side.max(axis=1, initial=0) for side in sides]
    return least[0] * least[1], greatest[0] * greatest[1]


def _add_fused(total: Array, column: Array, row: Array, wide: Array, bits: Array) -> None:
    """A sum in float64, rounded again, can be wrong only where it lies halfway between two float32 values.

    `wide` and `bits` are scratch arrays, since making them anew would take most of the time.
    """
    np.multiply(column.astype(F64), row.astype(F64), out=wide)
    wide += total
    np.copyto(bits, wide.view(U64), casting="unsafe")
    bits <<= 32 - _DROPPED_BITS
    if (halfway := bits == 1 << 31).any():
        down, across = np.nonzero(halfway)
        wide[down, across] = fused_multiply_add(column[down, 0], row[across], total[down, across])
    total[:] = wide
