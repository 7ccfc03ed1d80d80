"""Convert between numbers and the 4-bit types, of which an element of an array or a tile holds two."""

from typing import Any

import numpy as np

from ptokit.dtypes import F4_E1M2, F4_E2M1, F32, F64, FLOAT4S, HIF4, U8, Array, DType, name_of

__all__ = ["pack", "unpack"]

_QUARTERS = np.arange(8, dtype=F32) / 4
# What the low three bits stand for. The fourth is the sign.
_MAGNITUDES: dict[DType, Array] = {
    F4_E2M1: np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], F32),
    F4_E1M2: _QUARTERS,
    HIF4: _QUARTERS,
}


def _magnitudes(dtype: DType) -> Array:
    if dtype not in FLOAT4S:
        raise TypeError(f"{dtype} is not a 4-bit type; use {', '.join(f'pto.{name_of(each)}' for each in FLOAT4S)}")
    return _MAGNITUDES[dtype]


def pack(values: Any, dtype: DType = F4_E2M1) -> Array:
    """Neighbours along the last axis as pairs, the first in the low four bits. It rounds to nearest even and clamps."""
    magnitudes, numbers = _magnitudes(dtype), np.asarray(values).astype(F64)
    if not numbers.ndim or numbers.shape[-1] % 2:
        raise ValueError(f"4-bit values are packed in pairs along the last axis, which shape {numbers.shape} lacks")
    if np.isnan(numbers).any():
        raise ValueError(f"{name_of(dtype)} has no NaN")
    midpoints = (magnitudes[:-1] + magnitudes[1:]) / 2
    below, above = (np.searchsorted(midpoints, abs(numbers), side) for side in ("left", "right"))
    codes = (np.where(below % 2, above, below) + 8 * np.signbit(numbers)).astype(U8)
    pairs: Array = codes[..., ::2] | codes[..., 1::2] << 4
    return pairs.view(dtype)


def unpack(pairs: Array) -> Array:
    """The values as float32, with a last axis twice as long."""
    magnitudes, both = _magnitudes(pairs.dtype), np.atleast_1d(pairs).view(U8)
    codes = np.stack([both & 15, both >> 4], axis=-1).reshape(*both.shape[:-1], 2 * both.shape[-1])
    values: Array = np.concatenate([magnitudes, -magnitudes])[codes]
    return values
