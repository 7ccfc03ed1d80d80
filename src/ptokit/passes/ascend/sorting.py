"""The specification's TSORT and TMRGSORT, on the chips' records.

Records sort descending, and nothing says where a chip puts a NaN or a -0.0. So the values are replaced by keys
that have neither, the sorted records give positions, and the NaNs' positions are then moved to the end.
"""

import math

from ptokit import ir
from ptokit.dtypes import F32, I32, U16, U32
from ptokit.isa.enums import CmpMode, MaskPattern
from ptokit.isa.families.records import RUN
from ptokit.isa.model import Form
from ptokit.passes.ascend.aliases import viewed
from ptokit.passes.ascend.sequence import Number, Sequence, replaces


def _keys(sequence: Sequence, values: ir.Tile, descending: bool) -> ir.Tile:
    keys, numbers = sequence.like("keys", values, F32), sequence.mask("numbers", values)
    sequence.TCVT(keys, values)
    if not descending:
        sequence.TMULS(keys, keys, -1.0)
    sequence.TADDS(keys, keys, 0.0)
    sequence.TCMP(numbers, keys, keys, CmpMode.EQ)
    sequence.TSELS(keys, numbers, keys, -math.inf)
    return keys


def _window(sequence: Sequence, name: str, tile: ir.Tile, room: int, start: Number, cols: Number) -> ir.Tile:
    window = sequence.tile(name, tile.dtype, (1, room), 1, cols)
    sequence.TEXTRACT(window, tile, 0, start)
    return window


def _sorted_run(sequence: Sequence, keys: ir.Tile, start: int, count: ir.Expr) -> ir.Tile:
    records = sequence.tile("records", F32, (1, 2 * RUN), 1, 2 * count)
    run = _window(sequence, "run", keys, RUN, start, count)
    sequence.TSORT32(records, run, sequence.counted("places", U32, RUN, count, start))
    return records


def _merged(sequence: Sequence, merged: ir.Tile, first: ir.Tile, second: ir.Tile) -> None:
    sequence.TMRGSORT(merged, sequence.tile("executed", U16, (1, 2)), first, second)


def _order(sequence: Sequence, records: ir.Tile, values: ir.Tile) -> ir.Tile:
    """The positions in sorted records, with those of NaNs last."""
    places, order, late = (sequence.like(name, values, I32) for name in ("places", "order", "late"))
    moved, numbers = sequence.like("moved", values), sequence.mask("numbers", values)
    count = sequence.tile("number_count", I32, (1, 1))
    sequence.TGATHER(places, viewed(records, I32), MaskPattern.P1010)
    sequence.TGATHER(moved, values, places)
    sequence.TCMP(numbers, moved, moved, CmpMode.EQ)
    sequence.TCOMPRESS(order, count, places, numbers)
    first_nan = sequence.read("first_nan", count, 0, 0)
    with sequence.when(first_nan < values.cols):
        sequence.TCMP(numbers, moved, moved, CmpMode.NE)
        sequence.TCOMPRESS(late, count, places, numbers)
        sequence.set_valid(late, 1, values.cols - first_nan)
        sequence.TINSERT(order, late, 0, first_nan)
    return order


@replaces("TSORT")
def _sort(
    sequence: Sequence, form: Form, dst: ir.Tile, dst_index: ir.Tile, src: ir.Tile, sort_width: int, descending: bool
) -> None:
    with sequence.each_row(src) as row:
        line = sequence.row_of(src, row)
        with sequence.loop("start", src.cols, sort_width) as start:
            count = sequence.let("count", ir.minimum(sort_width, src.cols - start))
            values = _window(sequence, "values", line, sort_width, start, count)
            keys = _keys(sequence, values, descending)
            records = _sorted_run(sequence, keys, 0, ir.minimum(count, RUN))
            if sort_width > RUN:
                first, records = records, sequence.tile("merged", F32, (1, 4 * RUN), 1, 2 * count)
                with sequence.when(count > RUN) as otherwise:
                    _merged(sequence, records, first, _sorted_run(sequence, keys, RUN, count - RUN))
                with sequence.inside(otherwise):
                    sequence.TMOV(records, first)
            order, result = _order(sequence, records, values), sequence.like("result", values)
            sequence.TGATHER(result, values, order)
            sequence.TINSERT(dst, result, row, start)
            sequence.TINSERT(dst_index, viewed(order, U32), row, start)


def _records(sequence: Sequence, values: ir.Tile, start: Number, descending: bool) -> ir.Tile:
    keys = viewed(_keys(sequence, values, descending), I32)
    places = sequence.counted("places", I32, values.shape[1], values.cols, start)
    records, odd = (sequence.tile(n, I32, (1, 2 * values.shape[1]), 1, 2 * values.cols) for n in ("records", "odd"))
    sequence.TSCATTER(records, keys, MaskPattern.P0101)
    sequence.TSCATTER(odd, places, MaskPattern.P1010)
    sequence.TOR(records, records, odd)
    return viewed(records, F32)


@replaces("TMRGSORT", having="descending")
def _merge(
    sequence: Sequence, form: Form, dst: ir.Tile, src0: ir.Tile, src1: ir.Tile, descending: bool, bits: int | None
) -> None:
    joined = sequence.tile("joined", dst.dtype, (1, dst.shape[1]), 1, dst.cols)
    sequence.TINSERT(joined, src0, 0, 0)
    sequence.TINSERT(joined, src1, 0, src0.cols)
    with sequence.when((src0.cols > 0) & (src1.cols > 0)) as otherwise:
        first, second = _records(sequence, src0, 0, descending), _records(sequence, src1, src0.cols, descending)
        merged = sequence.tile("merged", F32, (1, 2 * dst.shape[1]), 1, 2 * dst.cols)
        _merged(sequence, merged, first, second)
        sequence.TGATHER(dst, joined, _order(sequence, merged, joined))
    with sequence.inside(otherwise):
        sequence.TMOV(dst, joined)


RULES = (_sort, _merge)
