"""Rows joined end to end, zipped together and unzipped."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, I16, I32, I64, U16, U32
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    ZERO,
    Assign,
    Check,
    Condition,
    For,
    Map,
    Statement,
    Tile,
    load,
    maximum,
    minimum,
    select,
    variable,
)
from ptokit.isa.costs import (
    A5_LIKE_ADD,
    A5_LIKE_NEG,
    STEPS,
    Cost,
    Costs,
)
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared.operands import apart_from, at_least, exactly, need_type, on_targets
from ptokit.isa.model import Access, Data, Form, Operand
from ptokit.isa.traits import ChipLimits, Trait

_BAD_LENGTH = "a length of {} in row {} is not {} times a count from 0 to {}; multiply the count by the index's size"


def _expand_concat(dst: Tile, src0: Tile, src1: Tile) -> Iterator[Statement]:
    second = yield from apart_from(dst, src1)
    yield Map(dst.rows, src0.cols, dst, load(src0))
    yield Map(dst.rows, src1.cols, dst, load(second), col=src0.cols, keep=True)


def _ragged_requires(dst: Tile, src0: Tile, src1: Tile, **lengths: Tile) -> Iterator[Condition]:
    yield from (at_least(src, dst.rows, 0) for src in (src0, src1))
    yield from (at_least(tile, dst.rows, 1) for tile in lengths.values())


def _check_ragged(dst: Tile, idx0: Tile, **others: Any) -> None:
    need_type("TCONCAT", "lengths", idx0, (I16, U16, I32, U32))
    if dst.shape[1] * idx0.dtype.itemsize > np.iinfo(idx0.dtype).max:
        raise Fault(f"{idx0.dtype} cannot hold the length of a row of {dst.name}; use 32-bit lengths")


def _concat_ragged(dst: Data, src0: Data, src1: Data, idx0: Data, idx1: Data, dst_idx: Data | None = None) -> None:
    size, parts = idx0.dtype.itemsize, []
    for src, idx in ((src0, idx0), (src1, idx1)):
        lengths = idx.read(dst.rows, 1)[:, 0].tolist()
        for row, length in enumerate(lengths):
            if length % size or not 0 <= length <= size * src.cols:
                raise Fault(_BAD_LENGTH.format(length, row, size, src.cols))
        parts.append([src.read(1, length // size, at=(row, 0)) for row, length in enumerate(lengths)])
    joined = [np.hstack(pair)[:, : dst.cols] for pair in zip(*parts, strict=True)]
    for row, values in enumerate(joined):
        dst.write(values, at=(row, 0))
    if dst_idx is not None:
        dst_idx.write(np.array([size * values.size for values in joined], dst_idx.dtype)[:, None])


def _expand_ragged(
    dst: Tile, src0: Tile, src1: Tile, idx0: Tile, idx1: Tile, dst_idx: Tile | None = None
) -> Iterator[Statement]:
    size, row, filled = ONE * idx0.dtype.itemsize, variable("row", I64), ZERO
    body: list[Statement] = []
    for src, idx in ((src0, idx0), (src1, idx1)):
        length, count = variable("length", I64), variable("count", I64)
        fits = (length >= 0) & (length <= size * src.cols) & (length % size).eq(0)
        body += [
            Assign(length, load(idx, row, 0).convert(I64)),
            Check(Condition(fits, _BAD_LENGTH, (length, row, size, src.cols))),
            Assign(count, minimum(length // size, dst.cols - filled)),
            Map(ONE, count, dst, load(src, row, COL), row, filled, keep=True),
        ]
        filled += count
    if dst_idx is not None:
        body.append(Map(ONE, ONE, dst_idx, (filled * size).convert(dst_idx.dtype), row, keep=True))
    yield For(body, row, ZERO, dst.rows, ONE)


def _interleave(dst1: Data, dst0: Data, src1: Data, src0: Data) -> None:
    stream = np.stack([src0.read(), src1.read()], axis=2).reshape(src0.rows, 2 * src0.cols)
    dst0.write(stream[:, : src0.cols])
    dst1.write(stream[:, src0.cols :])


def _expand_interleave(dst1: Tile, dst0: Tile, src1: Tile, src0: Tile) -> Iterator[Statement]:
    for dst, place in ((dst0, COL), (dst1, COL + src0.cols)):
        even, odd = (load(src, ROW, place >> 1) for src in (src0, src1))
        yield Map(src0.rows, src0.cols, dst, select((place & 1).eq(0), even, odd))


def _deinterleave(dst1: Data, dst0: Data, src1: Data, src0: Data) -> None:
    stream = np.hstack([src0.read(), src1.read()])
    dst0.write(stream[:, 0::2])
    dst1.write(stream[:, 1::2])


def _expand_deinterleave(dst1: Tile, dst0: Tile, src1: Tile, src0: Tile) -> Iterator[Statement]:
    cols = src0.cols
    for dst, place in ((dst0, 2 * COL), (dst1, 2 * COL + 1)):
        first, second = load(src0, ROW, minimum(place, cols - 1)), load(src1, ROW, maximum(place - cols, 0))
        yield Map(src0.rows, cols, dst, select(place < cols, first, second))


_DST = Operand("dst", access=Access.WRITE)
_CONCAT_COSTS = Costs(Cost(24, 1, STEPS, per_row=24), A5_LIKE_NEG)
_SOURCES = (Operand("src0", like="dst"), Operand("src1", like="dst"))


def _ragged_form(summary: str, *total: Operand) -> Form:
    return Form(
        "TCONCAT",
        "movement",
        summary,
        (_DST, *_SOURCES, *total, Operand("idx0"), Operand("idx1", like="idx0")),
        reference=_concat_ragged,
        expand=_expand_ragged,
        check=_check_ragged,
        requires=_ragged_requires,
        types=on_targets(ELEMENT_TYPES),
        traits=Trait.COPIES_BITS,
        costs=_CONCAT_COSTS,
        chip=ChipLimits(starts_on_scalar_unit=("a2a3",)),
        distinct=(
            *(("dst", name) for name in ("src1", "idx0", "idx1")),
            *((operand.name, name) for operand in total for name in ("dst", "src0", "src1")),
        ),
        constraints=("A length is in column 0 of its row, and is a count times the size of its own type.",),
        rulings=("A row is cut at dst's valid width, as on a5, and is undefined past its end.",),
        example={"idx0": Given([[4], [12]]), "idx1": Given([[12], [4]])}
        | {operand.name: shaped(2, 1) for operand in total},
    )


def _zip_form(name: str, summary: str, **meanings: Any) -> Form:
    return Form(
        name,
        "movement",
        summary,
        (
            *(Operand(dst, access=Access.WRITE, like="src0") for dst in ("dst1", "dst0")),
            Operand("src1", like="src0"),
            Operand("src0"),
        ),
        requires=lambda src0, **others: [exactly(tile, src0.rows, src0.cols) for tile in others.values()],
        types=on_targets(ELEMENT_TYPES, a2a3=()),
        traits=Trait.COPIES_BITS,
        typed="src0",
        chip=ChipLimits(same_type={"src1": "src0", "dst1": "dst0"}),
        costs=Costs(a5=A5_LIKE_ADD),
        distinct=(("dst0", "dst1"), *((dst, src) for dst in ("dst0", "dst1") for src in ("src0", "src1"))),
        constraints=("The four tiles have the same valid region. dst1 comes before dst0, and src1 before src0.",),
        example={
            "dst0": shaped(1, 4),
            "dst1": shaped(1, 4),
            "src0": Given([[0, 1, 2, 3]]),
            "src1": Given([[10, 11, 12, 13]]),
        },
        **meanings,
    )


FORMS = (
    Form(
        "TCONCAT",
        "movement",
        "Join the valid columns of two tiles.",
        (_DST, *_SOURCES),
        reference=lambda dst, src0, src1: dst.write(np.hstack([src0.read(), src1.read()])),
        expand=_expand_concat,
        requires=lambda dst, src0, src1: [
            exactly(src1, src0.rows, src1.cols),
            exactly(dst, src0.rows, src0.cols + src1.cols),
        ],
        types=on_targets(ELEMENT_TYPES),
        traits=Trait.COPIES_BITS,
        costs=_CONCAT_COSTS,
        constraints=("The three tiles have the same valid rows, and dst is as wide as both sources.",),
        example={"dst": shaped(2, 6), "src1": shaped(2, 2)},
    ),
    _ragged_form("Join the front of each row of src0 to the front of that row of src1, by per-row lengths."),
    _ragged_form(
        "Join the fronts of rows by per-row lengths, and give the joined lengths.",
        Operand("dst_idx", access=Access.WRITE, like="idx0"),
    ),
    _zip_form(
        "TINTERLEAVE",
        "Alternate the elements of a row of src0 and of src1; the first half goes to dst0 and the second to dst1.",
        reference=_interleave,
        expand=_expand_interleave,
    ),
    _zip_form(
        "TDEINTERLEAVE",
        "Take a row of src0 followed by that of src1; the even positions go to dst0 and the odd ones to dst1.",
        reference=_deinterleave,
        expand=_expand_deinterleave,
    ),
)
