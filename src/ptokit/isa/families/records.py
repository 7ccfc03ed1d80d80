"""Ascend's sorts, on 8-byte records: a float32, or a float16 and two zero bytes, and then a uint32 index."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from ptokit.dtypes import F16, F32, I32, I64, U16, U32, U64, Array, bit_width, lane_type, unsigned
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    ZERO,
    Assign,
    Condition,
    Expr,
    For,
    If,
    Map,
    Merge,
    Reduce,
    Scatter,
    Sort,
    Statement,
    Tile,
    acc,
    const,
    item,
    load,
    maximum,
    minimum,
    select,
    variable,
)
from ptokit.isa.costs import (
    DEVICE,
    RECORD_BYTES,
    TOP_K,
    Cost,
    Costs,
    Unit,
    from_a2a3,
)
from ptokit.isa.examples import RECORD, Given, record_row, shaped
from ptokit.isa.families.shared.operands import at_least, exactly, need_type, on_targets
from ptokit.isa.families.sorting import float_rank, need_order, require_ascending
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.numerics.formats import bits_of
from ptokit.isa.traits import ChipLimits, Region

RUN = 32  # The columns that TSORT32 sorts together.
_PLACE_BITS = 5  # Enough for a place in a run.
# Native code sorts keys that pack a value's rank, its index and its place. Those of at most 62 bits sort fastest,
# which leaves this many for the index beside a float32.
_TIE_BITS = 25


def _width(tile: Tile | Data) -> int:
    """How many of the tile's elements one record takes."""
    return 8 // tile.dtype.itemsize


def _descending(values: Array, ties: Array) -> Array:
    return np.lexsort((ties, np.where(np.isnan(values), 0, -values), ~np.isnan(values)), axis=-1)


def _sort32(dst: Data, src: Data, idx: Data) -> None:
    values = src.read()
    indices = np.broadcast_to(idx.read(1 if idx.rows == 1 else src.rows, src.cols), values.shape)
    records = values.view(unsigned(src.dtype)).astype(U64) | indices.astype(U64) << np.uint64(32)
    whole = src.cols - src.cols % RUN
    for part, run in ((slice(whole), RUN), (slice(whole, None), src.cols - whole)):
        if records[:, part].size:
            keys, ties, runs = (array[:, part].reshape(-1, run) for array in (values, indices, records))
            records[:, part] = np.take_along_axis(runs, _descending(keys, ties), axis=1).reshape(src.rows, -1)
    dst.write(np.ascontiguousarray(records).view(dst.dtype))


def _write_records(dst: Tile, rows: Expr, count: Expr, records: Tile) -> Map:
    width, bits = _width(dst), unsigned(dst.dtype)
    record = load(records, ROW, COL >> width.bit_length() - 1)
    part = record >> ((COL & width - 1) * bit_width(bits)).convert(U64)
    return Map(rows, count * width, dst, part.convert(bits).bitcast(lane_type(dst.dtype)))


def _fold(rows: Expr, cols: Expr, height: int, value: Expr, combine: Expr) -> Generator[Statement, None, Expr]:
    """Reduce `value` over all positions with `combine`, starting from 0, and return a variable with the result."""
    by_row, total, result = (
        Tile(value.dtype, (height, 1), "part"),
        Tile(value.dtype, (1, 1), "total"),
        variable("total", I64),
    )
    zero = const(0, value.dtype)
    yield Reduce(rows, cols, by_row if height > 1 else total, value, combine, zero, axis=1)
    if height > 1:
        yield Reduce(rows, ONE, total, load(by_row), combine, zero, axis=0)
    yield Assign(result, load(total, 0, 0).convert(I64))
    return result


def _expand_sort32(dst: Tile, src: Tile, idx: Tile) -> Iterator[Statement]:
    rows, cols = src.rows, src.cols
    index = load(idx, ROW * minimum(idx.rows - 1, 1), COL).convert(U32)
    keys, unsorted, records = (Tile(dtype, src.shape, "records") for dtype in (I64, U64, U64))
    place, origin = COL & RUN - 1, (COL & -RUN) | (load(keys) & RUN - 1)
    tie, tie_bits = index, 32
    if src.dtype == F32:
        # An index too wide for the key is replaced by its rank within the run.
        ties = Tile(U32, src.shape, "ties")
        tie, tie_bits = load(ties), _TIE_BITS
        yield Map(rows, cols, ties, index)
        used = yield from _fold(rows, cols, src.shape[0], tie, acc(U32) | item(U32))
        ranking: list[Statement] = [
            Map(rows, cols, keys, tie.convert(I64) << _PLACE_BITS | place),
            Sort(rows, cols, keys, RUN, 32 + _PLACE_BITS),
            Scatter(rows, cols, ties, ROW, origin, place.convert(U32)),
        ]
        yield If(used >= 1 << _TIE_BITS, ranking, [])
    yield Map(rows, cols, unsorted, bits_of(load(src)).convert(U64) | index.convert(U64) << 32)
    rank = float_rank(load(src), descending=True, nan_first=True)
    yield Map(rows, cols, keys, (rank << tie_bits | tie.convert(I64)) << _PLACE_BITS | place)
    yield Sort(rows, cols, keys, RUN, bit_width(src.dtype) + tie_bits + _PLACE_BITS)
    yield Map(rows, cols, records, load(unsorted, ROW, origin))
    yield _write_records(dst, rows, cols, records)


def _sort32_requires(dst: Tile, src: Tile, idx: Tile) -> Iterator[Condition]:
    yield at_least(dst, src.rows, src.cols * _width(dst))
    yield at_least(idx, select(idx.rows.eq(1), 1, src.rows), src.cols)


def _merged(lists: Sequence[Array]) -> tuple[Array, Array]:
    """The records of sorted rows in merged order, and where each stood in the rows joined end to end."""
    width = 8 // lists[0].itemsize
    for row in lists:
        need_order(_descending(row[::width], np.arange(row.size // width)))
    records = np.concatenate(lists).reshape(-1, width)
    order = _descending(records[:, 0], np.arange(len(records)))
    return records[order], order


def _merge_blocks(dst: Data, src: Data, block_len: Any) -> None:
    groups = src.read().reshape(-1, 4, int(block_len))
    dst.write(np.array([_merged(list(group))[0] for group in groups], dst.dtype).reshape(1, src.cols))


def _merge_lists(dst: Data, executed: Data, exhausted: bool, **sources: Data) -> None:
    records, order = _merged([src.read()[0] for src in sources.values()])
    lengths = np.array([src.cols // _width(dst) for src in sources.values()])
    ends, count = lengths.cumsum(), dst.cols // _width(dst)
    if exhausted:
        count = min(count, 1 + np.flatnonzero(np.isin(order, ends - 1))[0]) if lengths.all() else 0
    dst.write(records[:count].reshape(1, -1))
    taken = np.bincount(np.searchsorted(ends, order[:count], side="right"), minlength=len(ends))
    executed.write(taken.astype(executed.dtype)[None])


class _Merger:
    """Merges lists of records. They are copied to one pool, and only keys move, whose low bits say where in it."""

    def __init__(self, like: Tile, capacity: int) -> None:
        self.width, self.shift = _width(like), (capacity - 1).bit_length()
        self.bits = bit_width(like.dtype) + self.shift
        self.pool = Tile(U64, (1, capacity), "pool")

    def fill(self, src: Tile, start: Expr) -> Map:
        record = const(0, U64)
        for part in range(self.width):
            bits = bits_of(load(src, 0, COL * self.width + part))
            record |= bits.convert(U64) << bit_width(src.dtype) * part
        return Map(ONE, src.cols // self.width, self.pool, record, col=start, keep=True)

    def keys(self, src: Tile, start: Expr, count: Expr) -> Generator[Statement, None, tuple[Tile, Expr]]:
        keys = Tile(I64, (1, max(src.shape[1] // self.width, 1)), "keys")
        value = load(self.pool, 0, start + COL).convert(unsigned(src.dtype))
        yield Map(ONE, count, keys, float_rank(value, descending=True, nan_first=True) << self.shift | start + COL)
        yield require_ascending(keys, count)
        return keys, count

    def merge(self, lists: Sequence[tuple[Tile, Expr]]) -> Generator[Statement, None, tuple[Tile, Expr]]:
        if len(lists) == 1:
            return lists[0]
        left, left_count = yield from self.merge(lists[: len(lists) // 2])
        right, right_count = yield from self.merge(lists[len(lists) // 2 :])
        merged = Tile(I64, (1, min(left.shape[1] + right.shape[1], self.pool.shape[1])), "merged")
        yield Merge(ONE, left_count + right_count, merged, left, right, left_count, self.bits)
        return merged, left_count + right_count

    def place(self, keys: Tile) -> Expr:
        return load(keys) & (1 << self.shift) - 1


def _expand_blocks(dst: Tile, src: Tile, block_len: Expr) -> Iterator[Statement]:
    merger = _Merger(dst, max(src.shape[1] // _width(dst), 1))
    total, run, start = src.cols // merger.width, block_len.convert(I64) // merger.width, variable("group", I64)
    records = Tile(U64, merger.pool.shape, "records")

    def group() -> Iterator[Statement]:
        lists = []
        for part in range(4):
            lists.append((yield from merger.keys(src, start + part * run, run)))
        keys, count = yield from merger.merge(lists)
        yield Map(ONE, count, records, load(merger.pool, 0, merger.place(keys)), col=start, keep=True)

    yield merger.fill(src, ZERO)
    yield For(list(group()), start, ZERO, total, 4 * run)
    yield _write_records(dst, ONE, total, records)


def _expand_lists(dst: Tile, executed: Tile, exhausted: bool, **sources: Tile) -> Iterator[Statement]:
    merger = _Merger(dst, sum(max(src.shape[1] // _width(dst), 1) for src in sources.values()))
    lists, starts, add = [], [ZERO], acc(I64) + item(I64)
    for src in sources.values():
        yield merger.fill(src, starts[-1])
        lists.append((yield from merger.keys(src, starts[-1], src.cols // merger.width)))
        starts.append(starts[-1] + lists[-1][1])
    keys, count = yield from merger.merge(lists)
    if exhausted:
        stop, first_end = variable("stop", I64), const(np.iinfo(I64).max)
        for part, length in lists:
            first_end = minimum(first_end, select(length > 0, load(part, 0, maximum(length - 1, 0)), -1))
        yield Assign(stop, first_end)
        count = yield from _fold(ONE, count, 1, select(load(keys) <= stop, 1, 0), add)
    count, place, before = minimum(count, dst.cols // merger.width), merger.place(keys), ZERO
    for number, end in enumerate(starts[1:]):
        through = count if end is starts[-1] else (yield from _fold(ONE, count, 1, select(place < end, 1, 0), add))
        yield Map(ONE, ONE, executed, (through - before).convert(executed.dtype), col=const(number), keep=number > 0)
        before = through
    records = Tile(U64, merger.pool.shape, "records")
    yield Map(ONE, count, records, load(merger.pool, 0, place))
    yield _write_records(dst, ONE, count, records)


def _blocks_requires(dst: Tile, src: Tile, block_len: Expr) -> Iterator[Condition]:
    length = block_len.convert(I64)
    yield exactly(src, 1, src.cols)
    yield at_least(dst, 1, src.cols)
    message = f"block_len is {{}}; make it a positive multiple of 64, at most a quarter of {src.shape[1]}"
    yield Condition((length > 0) & (length <= src.shape[1] // 4) & (length & 63).eq(0), message, (length,))
    message = f"{src.name} has {{}} valid columns, which is not whole groups of four blocks of {{}}; call set_valid"
    yield Condition((src.cols % maximum(4 * length, 1)).eq(0), message, (src.cols, length))


def _check_lists(dst: Tile, executed: Tile, **others: object) -> None:
    need_type("TMRGSORT", "executed", executed, (U16, I32, U32))
    if dst.shape[1] // _width(dst) > np.iinfo(executed.dtype).max:
        raise Fault(f"{executed.dtype} cannot count the records of {dst.name}; make executed uint32")


def _lists_requires(dst: Tile, executed: Tile, exhausted: bool, **sources: Tile) -> Iterator[Condition]:
    yield at_least(executed, 1, len(sources))
    for tile in (dst, *sources.values()):
        yield exactly(tile, 1, tile.cols)
        message = f"{tile.name} has {{}} valid columns; make that whole records of {_width(tile)} with set_valid"
        yield Condition((tile.cols % _width(tile)).eq(0), message, (tile.cols,))


_DST, _SRC = Operand("dst", access=Access.WRITE), Operand("src", like="dst")
_TYPES = on_targets((F16, F32))
_MERGE_COSTS = from_a2a3(Cost(20, 1.528, TOP_K, Unit.RECORD))
FIRST_MERGE_COSTS = from_a2a3(Cost(20, 78 / 128, DEVICE, Unit.RECORD))  # Of the runs that TSORT32 leaves.
_RECORD = "A record is 8 bytes: a float32, or a float16 and two zero bytes, and then a uint32 index."
_ORDER = "Every NaN is the greatest value and the two zeros tie, as in ptokit's operators; bits are preserved."
_MERGES = (_ORDER, "Ties favour the earlier list, and a list that is out of order is a fault on every back end.")


def _sort32_regions(src: Tile, idx: Tile, **others: object) -> dict[str, Region]:
    return {"dst": (src.rows, None), "idx": (select(idx.rows.eq(1), 1, src.rows), src.cols)}


def _block_costs(src: Tile, block_len: int, **others: object) -> Costs:
    return FIRST_MERGE_COSTS if int(block_len) * src.dtype.itemsize == RUN * RECORD_BYTES else _MERGE_COSTS


_SORTED_LISTS = (record_row(0, 9, 4, 1), record_row(10, 8, 6, 2), record_row(20, 7, 3), record_row(30, 9, 5))
_SORTED_BLOCKS = Given(
    [[(124 - i % 32 * 4 + i // 32, i) for i in range(128)]],
    RECORD,
    spelt="np.array([[(124 - i % 32 * 4 + i // 32, i) for i in range(128)]], RECORD)",
    runs=4,
)


def _lists_form(count: int) -> Form:
    names = [f"src{number}" for number in range(count)]
    return Form(
        "TMRGSORT",
        "irregular",
        f"Merge {count} descending rows of records, up to dst's valid width.",
        (_DST, Operand("executed", access=Access.WRITE), *(_SRC._replace(name=name) for name in names)),
        options=(Option("exhausted", bool, False),),
        template=("dst", "tmp", *names, "exhausted"),
        reference=_merge_lists,
        expand=_expand_lists,
        check=_check_lists,
        requires=_lists_requires,
        types=_TYPES,
        distinct=tuple(("dst", name) for name in names),
        scratch=lambda dst, **others: (dst.dtype, (1, sum(others[name].shape[1] for name in names))),
        scratch_at=2,
        chip=ChipLimits(one_row=True),
        costs=_MERGE_COSTS,
        sized_by=tuple(names),
        constraints=(_RECORD, "With exhausted=True it stops as soon as any list is used up."),
        rulings=(
            *_MERGES,
            "executed is a uint16 or 32-bit tile, and executed[0, i] always receives the records taken from list i.",
            "dst is undefined past the last record.",
        ),
        example={
            "dst": shaped(1, 5, RECORD),
            "executed": shaped(1, count),
            **dict(zip(names, _SORTED_LISTS, strict=False)),
        },
    )


FORMS = (
    Form(
        "TSORT32",
        "irregular",
        "Sort each run of 32 columns into (value, index) records: descending, ties by smaller index.",
        (_DST, _SRC, Operand("idx")),
        reference=_sort32,
        expand=_expand_sort32,
        check=lambda idx, **others: need_type("TSORT32", "idx", idx, (U32,)),
        requires=_sort32_requires,
        types=_TYPES,
        distinct=(("dst", "src"), ("dst", "idx")),
        scratch=lambda src, **others: (src.dtype, (1, -(-src.shape[1] // RUN) * RUN)),
        chip=ChipLimits(
            regions=_sort32_regions,
            within=lambda src, **others: {"src": "idx", "idx": "src"} if src.shape[0] == 1 else {},
        ),
        costs=from_a2a3(Cost(20, 1.528, TOP_K, Unit.ELEMENT)),
        sized_by=("src",),
        constraints=(
            _RECORD,
            "It ranges over src's valid region, so dst is 2 (float32) or 4 (float16) times as wide. The last run may "
            "be short.",
            "idx covers src, or has one valid row that all rows share.",
        ),
        rulings=(_ORDER,),
        example={"dst": shaped(1, 4, RECORD), "src": Given([[3, 9, 3, 5]], F32), "idx": Given([range(4)], U32)},
    ),
    Form(
        "TMRGSORT",
        "irregular",
        "Merge each four adjacent descending blocks of records in one row.",
        (_DST, _SRC, Operand("block_len", Kind.SCALAR)),
        reference=_merge_blocks,
        expand=_expand_blocks,
        requires=_blocks_requires,
        types=_TYPES,
        distinct=(("dst", "src"),),
        chip=ChipLimits(one_row=True, needs_elements=True, regions=lambda src, **others: {"dst": (None, src.cols)}),
        over="src",
        costs=_block_costs,
        sized_by=("src",),
        constraints=(
            _RECORD,
            "block_len counts elements, not records, and is a multiple of 64. src's valid width is whole groups of "
            "four blocks.",
        ),
        rulings=_MERGES,
        example={"dst": shaped(1, 128, RECORD), "src": _SORTED_BLOCKS, "block_len": 64},
    ),
    *map(_lists_form, (2, 3, 4)),
)
