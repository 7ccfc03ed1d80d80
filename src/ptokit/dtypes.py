"""Element types."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
BF16: DType = np.dtype(ml_dtypes.bfloat16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
F8_E4M3: DType = np.dtype(ml_dtypes.float8_e4m3fn)
F8_E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)
F8_E8M0: DType = np.dtype(ml_dtypes.float8_e8m0fnu)
# What a kernel sees as the type of a tensor of datetime64 or timedelta64, in any unit. Its tiles hold int64 ticks.
TIME: DType = np.dtype("m8[ns]")
# NumPy has no packed types, so each of these is a record of one byte: two 4-bit numbers, the first in the low bits.
F4_E2M1: DType = np.dtype([("float4_e2m1x2", U8)])
F4_E1M2: DType = np.dtype([("float4_e1m2x2", U8)])
HIF4: DType = np.dtype([("hifloat4x2", U8)])

SIGNED = (I8, I16, I32, I64)
UNSIGNED = (U8, U16, U32, U64)
INTEGERS = SIGNED + UNSIGNED
FLOATS = (F16, BF16, F32, F64)
FLOAT8S = (F8_E4M3, F8_E5M2)
ELEMENT_TYPES = (*INTEGERS, *FLOATS, *FLOAT8S, BOOL)
FLOAT4S = (F4_E2M1, F4_E1M2, HIF4)
# The parts of block formats. Tiles and tensors hold them, but only moves, TQUANT and the scaled products take them.
BLOCK_TYPES = (F8_E8M0, *FLOAT4S)
STORED_TYPES = (*ELEMENT_TYPES, *BLOCK_TYPES)
# torch's names for the types that its own conversion to NumPy lacks.
FROM_TORCH = {f"torch.{dtype}": dtype for dtype in (BF16, *FLOAT8S, F8_E8M0)} | {"torch.float4_e2m1fn_x2": F4_E2M1}

_FLOATING = frozenset(FLOATS + FLOAT8S)
_HELD_AS_BITS = frozenset((BOOL, F16, BF16, *FLOAT8S, *BLOCK_TYPES))


def is_float(dtype: DType) -> bool:
    return dtype in _FLOATING


def is_time(dtype: DType) -> bool:
    return dtype.kind in "mM"


def has_nans(dtype: DType) -> bool:
    """Whether the type has NaN, or NaT."""
    return dtype in _FLOATING or is_time(dtype)


def name_of(dtype: DType) -> str:
    return dtype.names[0] if dtype.names and dtype in FLOAT4S else str(dtype)


def bit_width(dtype: DType) -> int:
    return 8 * dtype.itemsize


def signed(dtype: DType) -> DType:
    """The signed integer type of the same width."""
    return SIGNED[dtype.itemsize.bit_length() - 1]


def unsigned(dtype: DType) -> DType:
    """The unsigned integer type of the same width."""
    return UNSIGNED[dtype.itemsize.bit_length() - 1]


def lane_type(dtype: DType) -> DType:
    """The type in which native code holds an element: narrow floats and bool are raw unsigned bits."""
    return unsigned(dtype) if dtype in _HELD_AS_BITS else dtype


def wrap(value: int, dtype: DType) -> int:
    """`value` cut to the width of an integer type."""
    width = bit_width(dtype)
    value &= (1 << width) - 1
    return value - (1 << width) if dtype.kind == "i" and value >> (width - 1) else value
