"""Running totals along rows, and what is built on them: compaction and histograms."""

from collections.abc import Iterator

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, FLOATS, I16, I32, I64, INTEGERS, U8, U16, U32, is_float
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ROW,
    BLayout,
    Compress,
    Condition,
    Histogram,
    Map,
    Scan,
    Scatter,
    Statement,
    Tile,
    acc,
    bit,
    const,
    item,
    load,
    minimum,
    select,
)
from ptokit.isa.costs import (
    STEPS,
    Cost,
    Costs,
    Unit,
)
from ptokit.isa.enums import HistByte
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import at_least, has_room, need_type, on_targets, same_region
from ptokit.isa.families.shared.predicates import check_predicate, predicate_covers, read_predicate
from ptokit.isa.model import Access, Data, Form, Operand, Option
from ptokit.isa.numerics import exact, formats
from ptokit.isa.traits import ChipLimits, Column, Role, Trait

BINS = 256


@np.errstate(all="ignore")
def _scan(dst: Data, src: Data) -> None:
    sums = np.add.accumulate(src.read(), axis=1, dtype=src.dtype)
    dst.write(exact.canonical(sums) if is_float(src.dtype) else sums)


def _expand_scan(dst: Tile, src: Tile) -> Iterator[Statement]:
    dtype, value = src.dtype, formats.widen(load(src), src.dtype)
    step = acc(value.dtype) + item(value.dtype)
    if not is_float(dtype):
        yield Scan(src.rows, src.cols, dst, value, step, const(0, dtype))
        return
    sums = Tile(value.dtype, src.shape, "sums")
    step = step if dtype == value.dtype else formats.widen(formats.narrow(step, dtype), dtype)
    # Adding -0.0 changes no float, not even -0.0.
    yield Scan(src.rows, src.cols, sums, value, step, const(-0.0, value.dtype), ordered=True)
    yield Map(src.rows, src.cols, dst, formats.narrow(load(sums), dtype))


def _check_compress(count: Tile, mask: Tile, **others: object) -> None:
    need_type("TCOMPRESS", "count", count, (I32, U32))
    check_predicate("TCOMPRESS", "mask", mask)


def _compress_requires(dst: Tile, count: Tile, src: Tile, mask: Tile) -> Iterator[Condition]:
    if dst.shape[0] < src.shape[0] or dst.shape[1] < src.shape[1]:
        yield has_room(dst, src.rows, src.cols)
    yield at_least(count, src.rows, 1)
    yield predicate_covers("mask", mask, src.rows, src.cols)


def _compress(dst: Data, count: Data, src: Data, mask: Data) -> None:
    values, chosen = src.read(), read_predicate(mask, src.rows, src.cols)
    for row in range(src.rows):
        dst.write(values[row, chosen[row]][None], at=(row, 0))
    count.write(chosen.sum(axis=1, keepdims=True).astype(count.dtype))


def _expand_compress(dst: Tile, count: Tile, src: Tile, mask: Tile) -> Iterator[Statement]:
    packed = Tile(src.dtype, src.shape, "packed") if dst is src else dst
    yield Compress(src.rows, src.cols, packed, count, load(src), bit(mask))
    if dst is src:
        yield Map(src.rows, src.cols, dst, select(load(count, ROW, 0).convert(I64) > COL, load(packed), load(dst)))


def _filtered_bytes(src: Tile, byte: HistByte) -> int:
    return src.dtype.itemsize - 1 - byte.value


def _check_histogram(dst: Tile, src: Tile, idx: Tile, byte: HistByte, target: str | None) -> None:
    need_type("THISTOGRAM", "dst", dst, (U32,))
    need_type("THISTOGRAM", "idx", idx, (U8,))
    higher = _filtered_bytes(src, byte)
    if higher < 0:
        raise Fault(f"{src.dtype} has no {byte.name}; count BYTE_0 or BYTE_1, or use a uint32 source")
    if target and higher and src.dtype == U16 and idx.layout is not BLayout.ColMajor:
        raise Fault(f"THISTOGRAM on {target} filters uint16 by a column; declare idx with layout=BLayout.ColMajor")
    if target and higher and src.dtype == U32 and idx.shape != (higher, src.shape[1]):
        raise Fault(f"THISTOGRAM on {target} needs idx of shape {(higher, src.shape[1])} for {byte.name}")


def _histogram_requires(dst: Tile, src: Tile, idx: Tile, byte: HistByte) -> Iterator[Condition]:
    yield at_least(dst, src.rows, BINS)
    if higher := _filtered_bytes(src, byte):
        yield at_least(idx, src.rows if src.dtype == U16 else higher, 1)


def _histogram(dst: Data, src: Data, idx: Data, byte: HistByte) -> None:
    size = src.dtype.itemsize
    digits = np.ascontiguousarray(src.read()).view(np.uint8).reshape(src.rows, src.cols, size)
    passes = np.ones((src.rows, src.cols), bool)
    for step, higher in enumerate(range(size - 1, byte.value, -1)):
        passes &= digits[:, :, higher] == (idx.read(src.rows, 1) if size == 2 else idx.read(1, 1, at=(step, 0)))
    slots = digits[:, :, byte.value] + BINS * np.arange(src.rows)[:, None]
    counts = np.bincount(slots[passes], minlength=BINS * src.rows).reshape(src.rows, BINS)
    dst.write(counts.cumsum(axis=1).astype(U32))


def _expand_histogram(dst: Tile, src: Tile, idx: Tile, byte: HistByte) -> Iterator[Statement]:
    leading = load(src) >> 8 * byte.value
    higher = _filtered_bytes(src, byte)
    if higher:
        prefix = const(0, src.dtype)
        for step in range(higher):
            prefix = (prefix | load(idx, ROW if src.dtype == U16 else step, 0).convert(src.dtype)) << 8
        # Any other prefix leaves a bit above the digit, so the element lands in the bin that is not counted.
        leading = minimum(leading ^ prefix, BINS)
    bins = Tile(U16, src.shape, "bins")
    yield Map(src.rows, src.cols, bins, leading.convert(U16))
    yield Histogram(src.rows, src.cols, dst, bins)
    yield Scan(src.rows, const(BINS), dst, load(dst), acc(U32) + item(U32), const(0, U32))


def _check_count(dst: Tile, **others: object) -> None:
    need_type("TCOUNT", "dst", dst, (I32, U32))


def _count(dst: Data, src: Data) -> None:
    values, counts = src.read(), dst.read(src.rows, dst.cols).copy()
    counted = values < dst.cols
    np.add.at(counts, (counted.nonzero()[0], values[counted]), 1)
    dst.write(counts)


def _expand_count(dst: Tile, src: Tile) -> Iterator[Statement]:
    place = load(src).convert(U32)
    yield Scatter(src.rows, src.cols, dst, ROW, place.convert(I64), acc(dst.dtype) + 1, place < dst.cols.convert(U32))


_DST = Operand("dst", access=Access.WRITE)
_CHIP_SCANS = (I16, U16, I32, U32)

FORMS = (
    Form(
        "TSCAN",
        "irregular",
        "Write the inclusive prefix sum of each row.",
        (_DST, Operand("src", like="dst")),
        reference=_scan,
        expand=_expand_scan,
        requires=same_region,
        types=on_targets(INTEGERS + FLOATS, _CHIP_SCANS, _CHIP_SCANS),
        traits=Trait.ROW_BY_ROW,
        extension=True,
        constraints=("dst and src have the same valid region.",),
        rulings=("Integers wrap, and floats are added from left to right with each sum rounded.",),
    ),
    Form(
        "TCOMPRESS",
        "irregular",
        "Pack the elements of each row that a predicate selects into the front of dst's row, and count them.",
        (
            _DST,
            Operand("count", access=Access.WRITE, column=Column.ALLOWED),
            Operand("src", like="dst"),
            Operand("mask", role=Role.PREDICATE),
        ),
        reference=_compress,
        expand=_expand_compress,
        check=_check_compress,
        requires=_compress_requires,
        types=on_targets(ELEMENT_TYPES),
        traits=Trait.COPIES_BITS | Trait.ROW_BY_ROW,
        distinct=(("dst", "count"), ("dst", "mask"), ("count", "src"), ("count", "mask")),
        extension=True,
        constraints=(
            "It ranges over src's valid region, for which dst's physical shape has room.",
            "count is int32 or uint32, and receives row r's total at [r, 0].",
            "mask is a packed predicate, as TCMP writes.",
        ),
        rulings=("Each row of dst is undefined past its count.",),
        example={
            "dst": Given(shape=(1, 6), kept="count[0, 0]"),
            "count": shaped(1, 1),
            "src": Given([[3, -1, 4, 2, 5, -9]]),
            "mask": shaped(1, 6),
        },
    ),
    Form(
        "THISTOGRAM",
        "irregular",
        "dst[r, b] counts the elements of row r whose higher bytes match idx and whose chosen byte is at most b.",
        (_DST, Operand("src"), Operand("idx", column=Column.ALLOWED)),
        options=(Option("byte", HistByte),),
        template=("byte",),
        reference=_histogram,
        expand=_expand_histogram,
        check=_check_histogram,
        requires=_histogram_requires,
        types=on_targets((U16, U32), a2a3=()),
        typed="src",
        distinct=(("dst", "src"), ("dst", "idx")),
        chip=ChipLimits(regions=lambda src, **others: {"dst": (src.rows, None)}),
        costs=Costs(a5=Cost(55, 1 / 16, STEPS, Unit.ELEMENT, per_row=12)),
        sized_by=("src",),
        constraints=(
            "dst is uint32 with 256 columns, and idx is uint8. The top byte has no filter and does not read idx.",
            "A uint16's high byte must equal idx[r, 0]; on a5 idx is ColMajor.",
            "A uint32's higher bytes, from the top, must equal idx[0, 0], idx[1, 0] and so on, in every row; "
            "on a5 idx has one row for each and src's columns.",
        ),
        rulings=("The counts are cumulative, as in Ascend's code and not its manual.",),
        example={
            "dst": shaped(1, BINS, U32),
            "src": Given([[257, 3, 259, 257, 260, 514]], U16),
            "idx": Given([[1]], U8),
            "byte": HistByte.BYTE_0,
        },
    ),
    Form(
        "TCOUNT",
        "irregular",
        "Add to dst[r, b] the number of elements of row r that equal b.",
        (Operand("dst", access=Access.UPDATE), Operand("src")),
        reference=_count,
        expand=_expand_count,
        check=_check_count,
        requires=lambda dst, src: [at_least(dst, src.rows, 0)],
        types=on_targets((U8, U16, U32)),
        typed="src",
        distinct=(("dst", "src"),),
        extension=True,
        constraints=("dst is int32 or uint32, and has a valid row for each of src's.",),
        rulings=(
            "Each valid column of dst is a bin, and a value past the last is not counted. Counts wrap.",
            "It exists because THISTOGRAM has only 256 bins, and starts afresh for each tile.",
        ),
        example={"dst": Given([[0, 10, 0, 0]], U32), "src": Given([[3, 1, 3, 9, 0, 3]], U16)},
    ),
)
