"""Columns and tables that come by the Arrow C interface, as pyarrow's and polars' do."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ptokit.arrays.adapted import Adapted, Place, joined, read_only, table_of, would_lose
from ptokit.arrays.columns import of_chunks, unpacked
from ptokit.dtypes import BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Array, DType

_TIME_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
# The element type of each of the interface's format strings that NumPy has one for.
_TYPES: dict[str, DType] = {
    **dict(zip("bcCsSiIlLefg", (BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64), strict=True)),
    **{f"ts{code}:": np.dtype(f"M8[{unit}]") for code, unit in _TIME_UNITS.items()},
    **{f"tD{code}": np.dtype(f"m8[{unit}]") for code, unit in _TIME_UNITS.items()},
    **{f"tt{code}": np.dtype(f"m8[{unit}]") for code, unit in _TIME_UNITS.items()},  # Since midnight.
    "tdD": np.dtype("M8[D]"),
    "tdm": np.dtype("M8[ms]"),
}
_STORED_IN_32_BITS = ("tdD", "tts", "ttm")
_UTC = ("", "UTC", "ETC/UTC", "Z", "+00:00")
_ORDERED = 1  # The flag of a dictionary whose entries are in the order of their meaning.


class _NoElementType(Exception):
    """Strings, decimals and the like."""


def is_arrow(x: Any) -> bool:
    return hasattr(type(x), "__arrow_c_array__") or hasattr(type(x), "__arrow_c_stream__")


def ordered_categories(name: str) -> TypeError:
    return would_lose(name, "the order of its categories", "pass their codes")


def check_time_zone(name: str, zone: object) -> None:
    """datetime64 has no zone, and shows an instant as a clock in UTC does."""
    if str(zone).upper() not in _UTC:
        raise would_lose(name, f"the time zone {zone}", "convert it to UTC, which copies nothing")


def decoded(categories: Adapted, codes: Adapted) -> Adapted:
    """The elements of a column that is stored as positions in a list of categories."""
    if not len(categories.array):
        return Adapted(np.zeros(codes.array.shape, categories.array.dtype), valid=np.zeros(codes.array.shape, BOOL))
    array = read_only(categories.array.take(codes.array, 0, mode="clip"))
    known = None if categories.valid is None else categories.valid.take(codes.array, 0, mode="clip")
    return _within(Adapted(array, valid=known), codes.valid)


def adapt(x: Any, name: str) -> Adapted:
    import nanoarrow

    stream = nanoarrow.c_array_stream(x)
    schema = stream.get_schema()
    try:
        nothing = _read(schema, None, name)
    except _NoElementType as error:
        return _as_objects(x, name, str(error))
    chunks = [chunk for chunk in stream if len(chunk)]
    scattered = len(chunks) > 1 or any(chunk.null_count for chunk in chunks)
    if scattered and _is_stored_as_numpys(schema) and (column := of_chunks(chunks, nothing.array.dtype)):
        return Adapted(column, Place.COLUMN)
    parts = [_read(schema, chunk.view(), name) for chunk in chunks] or [nothing]
    return parts[0] if len(parts) == 1 else joined(parts, np.concatenate)


def _is_stored_as_numpys(schema: Any) -> bool:
    form = schema.format[:4]
    return form in _TYPES and form not in ("b", *_STORED_IN_32_BITS) and schema.dictionary is None


def _as_objects(x: Any, name: str, form: str) -> Adapted:
    """Python objects lose nothing, and a null is None among them."""
    kind = getattr(x, "dtype", getattr(x, "type", form))
    array = np.asarray(x) if form[0] in "uUzZvd" else None
    if array is None or array.dtype.kind not in "OSU":
        raise TypeError(f"{name} holds the Arrow type {kind}, which has no NumPy type; cast it to integers or floats")
    nulls = np.array([item is None for item in array.flat], BOOL).reshape(array.shape)
    return Adapted(read_only(array), valid=~nulls if nulls.any() else None)


def _read(schema: Any, chunk: Any, name: str) -> Adapted:
    """A chunk's elements. With None for the chunk, none of them, which checks the type before any is touched."""
    form = schema.format
    start, stop = (0, 0) if chunk is None else (chunk.offset, chunk.offset + len(chunk))
    if extension := dict(schema.metadata.items() if schema.metadata else ()).get(b"ARROW:extension:name"):
        raise would_lose(name, f"the Arrow extension type {extension.decode()}")
    if form.startswith("ts"):
        check_time_zone(name, form[4:])
        form = form[:4]
    valid = _bits(chunk.buffer(0), start, stop) if stop and chunk.null_count else None
    if form == "+s":
        columns = [_sliced(_child(schema, chunk, at, name), start, stop) for at in range(schema.n_children)]
        return _within(table_of(columns, stop - start, name), valid)
    if form.startswith("+w:"):  # Lists of one length are the rows of a matrix.
        width = int(form[3:])
        items = _sliced(_child(schema, chunk, 0, name), start * width, stop * width)
        shape = (stop - start, width, *items.array.shape[1:])
        rows = Adapted(items.array.reshape(shape), valid=None if items.valid is None else items.valid.reshape(shape))
        return _within(rows, valid)
    if form not in _TYPES:
        raise _NoElementType(form)
    column = Adapted(_elements(chunk, form, start, stop), valid=valid)
    if schema.dictionary is None:
        return column
    if schema.flags & _ORDERED:
        raise ordered_categories(name)
    return decoded(_read(schema.dictionary, None if chunk is None else chunk.dictionary, name), column)


def _child(schema: Any, chunk: Any, at: int, name: str) -> Adapted:
    return _read(schema.child(at), None if chunk is None else chunk.child(at), name)


def _elements(chunk: Any, form: str, start: int, stop: int) -> Array:
    dtype = _TYPES[form]
    if start == stop:
        return np.empty(0, dtype)
    if dtype == BOOL:
        return read_only(_bits(chunk.buffer(1), start, stop))
    stored = np.frombuffer(chunk.buffer(1), I32 if form in _STORED_IN_32_BITS else dtype)[start:stop]
    return read_only(stored.astype(dtype, copy=False))


def _bits(buffer: Any, start: int, stop: int) -> Array:
    return unpacked(np.frombuffer(buffer, U8), start, stop)


def _sliced(column: Adapted, start: int, stop: int) -> Adapted:
    return Adapted(column.array[start:stop], valid=None if column.valid is None else column.valid[start:stop])


def _within(inner: Adapted, valid: Array | None) -> Adapted:
    """`inner`, with all of it null at the positions along its first axis that are not valid."""
    if valid is None:
        return inner
    spread = np.broadcast_to(valid.reshape(-1, *(1,) * (inner.array.ndim - 1)), inner.array.shape)
    return replace(inner, valid=spread if inner.valid is None else spread & inner.valid)
