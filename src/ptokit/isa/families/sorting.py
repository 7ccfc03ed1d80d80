"""Sorts and merges of plain values."""

from collections.abc import Iterator

import numpy as np

from ptokit.dtypes import F16, F32, I32, I64, INTEGERS, U32, Array, bit_width, is_float, signed, unsigned
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    Condition,
    Expr,
    Map,
    Merge,
    Require,
    Sort,
    Statement,
    Tile,
    const,
    load,
    maximum,
    select,
)
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import exactly, need_type, on_targets, same_region
from ptokit.isa.model import Access, Data, Form, Operand, Option
from ptokit.isa.traits import Trait

UNSORTED = "the input of TMRGSORT is out of order after position {}; sort each list first, in the same direction"


def float_rank(value: Expr, descending: bool, nan_first: bool) -> Expr:
    """An int64 that rises in sorted order, from the lane of a float16 or float32, and is no wider than it."""
    bits = value.bitcast(unsigned(value.dtype))
    half = 1 << bit_width(bits.dtype) - 1
    magnitude = bits & half - 1
    rank = select((bits < half).ne(descending), half + magnitude, half - magnitude)
    infinity = 0x7C00 if bits.dtype.itemsize == 2 else 0x7F800000
    return select(magnitude > infinity, const(0 if nan_first else -1, bits.dtype), rank).convert(I64)


def require_ascending(keys: Tile, count: Expr) -> Require:
    return Require(ONE, maximum(count - 1, 0), Condition(load(keys) <= load(keys, ROW, COL + 1), UNSORTED, (COL,)))


def _check_bits(src: Tile, bits: int | None) -> None:
    most = bit_width(src.dtype) - (src.dtype.kind == "i")
    if bits is not None and is_float(src.dtype):
        raise Fault("bits= describes integer keys; leave it out for floats")
    if bits is not None and not 1 <= bits <= most:
        raise Fault(f"bits= for {src.dtype} is from 1 to {most}, not {bits}; leave it out if keys may be negative")


def _promised(keys: Array, bits: int | None) -> Array:
    if bits is not None and (wrong := keys[(keys < 0) | (keys > (1 << bits) - 1)]).size:
        raise Fault(f"bits={bits} promises keys from 0 to {(1 << bits) - 1}, but one is {wrong[0]}; raise bits")
    return keys


def _expand_row_sort(dst: Tile, src: Tile, bits: int | None) -> Iterator[Statement]:
    rows, cols, dtype = src.rows, src.cols, src.dtype
    if dtype in (I32, I64):
        if dst is not src:
            yield Map(rows, cols, dst, load(src))
        yield Sort(rows, cols, dst, bits=bits)
        return
    keys = Tile(I32 if dtype.itemsize < 4 else signed(dtype), src.shape, "keys")
    bits = None if bits == bit_width(keys.dtype) else bits
    flip = 1 << bit_width(dtype) - 1 if dtype.itemsize >= 4 and bits is None else 0
    yield Map(rows, cols, keys, (load(src) ^ flip).convert(keys.dtype))
    yield Sort(rows, cols, keys, bits=bits)
    yield Map(rows, cols, dst, load(keys).convert(dtype) ^ flip)


def _stable_order(values: Array, descending: bool) -> Array:
    """NumPy's own order already ties the zeros and puts NaNs last."""
    if descending:
        values = -values if is_float(values.dtype) else ~values
    return np.argsort(values, axis=-1, kind="stable")


def _check_sort(dst_index: Tile, sort_width: int, **others: object) -> None:
    need_type("TSORT", "dst_index", dst_index, (U32,))
    if not 1 <= sort_width <= 64:
        raise Fault(f"sort_width is from 1 to 64, not {sort_width}; merge longer runs with TMRGSORT")


def _sort(dst: Data, dst_index: Data, src: Data, sort_width: int, descending: bool) -> None:
    values = src.read()
    places = np.empty(values.shape, np.int64)
    for start in range(0, src.cols, sort_width):
        places[:, start : start + sort_width] = start + _stable_order(values[:, start : start + sort_width], descending)
    dst.write(np.take_along_axis(values, places, axis=1))
    dst_index.write((places % sort_width).astype(U32))


def _expand_sort(dst: Tile, dst_index: Tile, src: Tile, sort_width: int, descending: bool) -> Iterator[Statement]:
    rows, cols, shift = src.rows, src.cols, (src.shape[1] - 1).bit_length()
    bits = bit_width(src.dtype) + shift
    keys = Tile(I32 if bits < 32 else I64, src.shape, "keys")
    yield Map(rows, cols, keys, (float_rank(load(src), descending, False) << shift | COL).convert(keys.dtype))
    yield Sort(rows, cols, keys, sort_width, bits)
    place = (load(keys) & (1 << shift) - 1).convert(U32)
    yield Map(rows, cols, dst, load(src, ROW, place.convert(I64)))
    within = place & sort_width - 1 if sort_width.bit_count() == 1 else (place.convert(I64) % sort_width).convert(U32)
    yield Map(rows, cols, dst_index, within)


def _merge(dst: Data, src0: Data, src1: Data, descending: bool, bits: int | None) -> None:
    lists = [_promised(src.read()[0], bits) for src in (src0, src1)]
    for values in lists:
        need_order(_stable_order(values, descending))
    joined = np.concatenate(lists)
    dst.write(joined[_stable_order(joined, descending)][None])


def need_order(order: Array) -> None:
    """Fault unless the stable sort of a list moved nothing."""
    if (falls := np.flatnonzero(np.diff(np.argsort(order)) < 0)).size:
        raise Fault(UNSORTED.format(falls[0]))


def _expand_merge(dst: Tile, src0: Tile, src1: Tile, descending: bool, bits: int | None) -> Iterator[Statement]:
    sources, total = (src0, src1), dst.cols
    floats = is_float(dst.dtype)
    if not floats and not descending:
        yield from (require_ascending(src, src.cols) for src in sources)
        yield Merge(ONE, total, dst, src0, src1, src0.cols, bits)
        return
    key_type, shift = I64 if floats else dst.dtype, (dst.shape[1] - 1).bit_length()
    reverse = -1 if bits is None else (1 << bits) - 1
    left, right, merged = (Tile(key_type, (1, tile.shape[1]), "keys") for tile in (*sources, dst))
    joined = Tile(dst.dtype, merged.shape, "joined")
    for keys, src, start in zip((left, right), sources, (const(0), src0.cols), strict=True):
        if floats:
            yield Map(ONE, src.cols, joined, load(src), col=start, keep=True)
            yield Map(ONE, src.cols, keys, float_rank(load(src), descending, False) << shift | COL + start)
        else:
            yield Map(ONE, src.cols, keys, load(src) ^ reverse)
        yield require_ascending(keys, src.cols)
    yield Merge(ONE, total, merged, left, right, src0.cols, bit_width(dst.dtype) + shift if floats else bits)
    yield Map(ONE, total, dst, load(joined, 0, load(merged) & (1 << shift) - 1) if floats else load(merged) ^ reverse)


_DST, _SRC = Operand("dst", access=Access.WRITE), Operand("src", like="dst")
_BITS = Option("bits", int | None, None)
_PROMISE = "bits promises that every key lies in [0, 2**bits), which can be faster; only the simulator checks it."
_FLOAT_ORDER = "The order is stable, the two zeros tie, and NaNs come last in both directions."

FORMS = (
    Form(
        "TROWSORT",
        "irregular",
        "Sort the valid columns of each row of integers, ascending.",
        (_DST, _SRC),
        options=(_BITS,),
        reference=lambda dst, src, bits: dst.write(np.sort(_promised(src.read(), bits), axis=1)),
        expand=_expand_row_sort,
        check=lambda src, bits, **others: _check_bits(src, bits),
        requires=same_region,
        types={None: INTEGERS},
        traits=Trait.ROW_BY_ROW,
        extension=True,
        constraints=("dst and src have the same valid region, and may be one tile.", _PROMISE),
        rulings=("It exists because no PTO sequence compiles well to a CPU's sorting network; the chips lack it.",),
    ),
    Form(
        "TSORT",
        "irregular",
        "Sort each run of sort_width columns, and give each value's old position within its run.",
        (_DST, Operand("dst_index", access=Access.WRITE), _SRC),
        options=(Option("sort_width", int, 32), Option("descending", bool, False)),
        reference=_sort,
        expand=_expand_sort,
        check=_check_sort,
        requires=lambda dst, dst_index, src, **others: [*same_region(dst, src), *same_region(dst_index, src)],
        types=on_targets((F16, F32)),
        distinct=(("dst", "src"), ("dst_index", "src"), ("dst", "dst_index")),
        traits=Trait.ROW_BY_ROW,
        extension=True,
        constraints=(
            "The three tiles have the same valid region, and dst_index is uint32.",
            "sort_width is from 1 to 64, and the last run may be short.",
            _FLOAT_ORDER,
        ),
        example={"dst_index": Given(dtype=U32), "sort_width": 4},
    ),
    Form(
        "TMRGSORT",
        "irregular",
        "Merge two sorted rows of plain values; src0 wins ties.",
        (_DST, _SRC._replace(name="src0"), _SRC._replace(name="src1")),
        options=(Option("descending", bool), _BITS),
        reference=_merge,
        expand=_expand_merge,
        check=lambda dst, bits, **others: _check_bits(dst, bits),
        requires=lambda dst, src0, src1, **others: [
            exactly(src0, 1, src0.cols),
            exactly(src1, 1, src1.cols),
            exactly(dst, 1, src0.cols + src1.cols),
        ],
        types=on_targets((F16, F32, I32, I64), (F16, F32), (F16, F32)),
        distinct=(("dst", "src0"), ("dst", "src1")),
        extension=True,
        constraints=("Each tile has one valid row, and dst's is as long as both lists.", _FLOAT_ORDER, _PROMISE),
        rulings=(
            "descending= selects this form, the formal specification's; the others are Ascend's.",
            "A list may be empty, and without a target may hold int32 or int64.",
            "A list that is out of order is a fault on every back end.",
        ),
        example={"dst": shaped(1, 6), "src0": Given([[1, 4, 9]]), "src1": Given([[2, 3, 7]]), "descending": False},
    ),
)
