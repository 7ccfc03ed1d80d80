"""What every adapter makes of an array, and the helpers that they share."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ptokit.arrays.columns import masked
from ptokit.dtypes import BOOL, FLOATS, I64, INTEGERS, Array, DType, is_time
from ptokit.float_mode import in_default_float_mode

OPERATOR_TYPES = frozenset((*INTEGERS, *FLOATS, BOOL))
_LONG_ROW = 4096


class Place(enum.Enum):
    HOST = enum.auto()
    GPU = enum.auto()
    DASK = enum.auto()
    COLUMN = enum.auto()  # On the host, as a `columns.Column`. Only for callers that ask for it.


@dataclass(slots=True)
class Adapted:
    """A caller's array as ptokit reads it, and the way back for results."""

    array: Any  # A plain NumPy array on the host. Elsewhere, an array of the caller's library.
    place: Place = Place.HOST
    valid: Array | None = None  # Of the array's shape, and False where an element is masked or null.
    to_library: Callable[[Array], Any] | None = None  # Makes an array of the caller's library. None for NumPy.
    like: Array | None = None  # An array of a subclass whose attributes, such as a unit, the values are to have.

    @property
    def returns_plain_arrays(self) -> bool:
        return self.to_library is None and self.like is None

    def on_host(self, name: str) -> Adapted:
        """Itself, for a use that needs its elements in the host's memory."""
        if self.place is Place.GPU:
            raise TypeError(f"{name} is on a GPU, and cannot be read there for this call; move it to the CPU")
        if self.place is Place.DASK:
            raise TypeError(f"{name} cannot be a lazy Dask array; compute it first")
        return self.as_one_array()

    def as_one_array(self) -> Adapted:
        """Itself, with the chunks of a column joined and its marks made into bools."""
        if self.place is not Place.COLUMN:
            return self
        array, valid = self.array.joined()
        return replace(self, array=read_only(array), place=Place.HOST, valid=valid)

    def as_indices(self, result: Array) -> Any:
        """A result as an array of the caller's library. As in NumPy, one with no axes is a scalar."""
        if self.to_library is not None:
            return self.to_library(result)
        return result[()] if self.place in (Place.HOST, Place.COLUMN) and not result.ndim else result

    def as_values(self, result: Array) -> Any:
        """The same for a result that means what the input's elements mean."""
        if self.like is None:
            return self.as_indices(result)
        values = np.empty_like(self.like, dtype=result.dtype, order="C", shape=result.shape)
        np.asarray(values)[...] = result
        return values


def is_instance(x: Any, module: str, name: str) -> bool:
    """A library that has not been imported has no arrays, so this imports none."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def would_lose(name: str, what: str | None, mend: str = "pass its bare numbers") -> TypeError:
    return TypeError(f"{name} carries {what}, which would be lost here; {mend}")


def is_operator_type(dtype: DType) -> bool:
    return (dtype if dtype.isnative else dtype.newbyteorder("=")) in OPERATOR_TYPES or is_time(dtype)


def unsupported_type(dtype: object) -> TypeError:
    hint = "; convert decimals, text or Python's own dates to one of those first" if str(dtype) == "object" else ""
    return TypeError(f"ptokit selects among integers, bools, times and 16- to 64-bit floats, not {dtype}{hint}")


def element_type(dtype: DType) -> DType:
    """The type in native byte order, if the operators take it."""
    if not is_operator_type(dtype):
        raise unsupported_type(dtype)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def addressable(array: Array) -> Array:
    """The array as the operators' kernels can read it: a copy if it is unaligned or in the other byte order."""
    return array if _is_addressable(array) else _converted(array, element_type(array.dtype))


def _converted(array: Array, dtype: DType) -> Array:
    """Of windows that overlap, only the memory under them is copied."""
    (low, high), size = byte_bounds(array), array.itemsize
    if high - low >= array.nbytes or dtype.itemsize != size or any(stride % size for stride in array.strides):
        return array.astype(dtype)
    rising = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
    memory = as_strided(array[rising], ((high - low) // size,), (size,)).astype(dtype)
    return as_strided(memory, array.shape, [abs(stride) for stride in array.strides], writeable=False)[rising]


def _is_addressable(array: Array) -> bool:
    return (array.dtype in OPERATOR_TYPES or (is_time(array.dtype) and array.dtype.isnative)) and array.flags.aligned


def with_mask(array: Array, mask: Array) -> Adapted:
    """The mask is True for the elements that are missing, and need not have the array's axes."""
    if mask.shape == array.shape == (array.size,) and _is_addressable(array) and mask.any():
        return Adapted(masked(array, mask), Place.COLUMN)
    return Adapted(array, valid=np.broadcast_to(~mask, array.shape))


def read_only(array: Array) -> Array:
    """For what may be a copy, so that no kernel's writes are lost in it."""
    view = array.view()
    view.flags.writeable = False
    return view


def count_valid(valid: Array) -> Array:
    """How many elements are valid along the last axis."""
    if valid.shape[-1] < _LONG_ROW:
        return np.count_nonzero(valid, -1)  # type: ignore[no-any-return]
    counts = [np.count_nonzero(valid[at]) for at in np.ndindex(valid.shape[:-1])]  # Ten times as fast with no axis.
    return np.array(counts, I64).reshape(valid.shape[:-1])


def joined(parts: Sequence[Adapted], join: Callable[[list[Array]], Array]) -> Adapted:
    """Chunks or columns as one array, with their nulls."""
    array = read_only(join([part.array for part in parts]))
    if all(part.valid is None for part in parts):
        return Adapted(array)
    masks = [np.broadcast_to(True if part.valid is None else part.valid, part.array.shape) for part in parts]
    return Adapted(array, valid=join(masks))


@in_default_float_mode
def table_of(columns: Sequence[Adapted], rows: int, name: str) -> Adapted:
    """The columns of a table side by side, in one type that holds every element exactly."""
    if not columns:
        return Adapted(np.empty((rows, 0)))
    dtypes = {column.array.dtype for column in columns}
    listed = " and ".join(sorted(map(str, dtypes)))
    if len({is_time(dtype) and dtype.kind for dtype in dtypes}) > 1:
        raise TypeError(f"{name} has columns of {listed}, which have no common order; pass one column at a time")
    common = np.result_type(*dtypes)
    for column in columns:
        if column.array.dtype != common and column.array.dtype.kind + common.kind in ("if", "uf", "mm", "MM"):
            present = column.array if column.valid is None else column.array[column.valid]
            if not converts_exactly(present, common):
                harm = "cannot hold" if is_time(common) else "would round"
                raise TypeError(f"{name} has columns of {listed}, and {common} {harm} them; convert them first")
    return joined(columns, lambda arrays: np.moveaxis(np.stack(arrays), 0, 1))


def converts_exactly(integers: Array, dtype: DType) -> bool:
    """The integers may be the ticks of times, which a finer unit wraps round."""
    rounded = integers.astype(dtype)
    if is_time(dtype):
        return np.array_equal(rounded.astype(integers.dtype).view(I64), integers.view(I64))
    if integers.dtype != BOOL and np.any(rounded >= float(np.iinfo(integers.dtype).max + 1)):
        return False
    return np.array_equal(rounded.astype(integers.dtype), integers)
