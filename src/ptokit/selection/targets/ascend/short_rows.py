"""Short rows, many to a tile.

Each row is padded to a width of 32, 128 or 512, and the tile is then treated as one long row in which the merges
stop at that width.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Nans
from ptokit.selection.targets.ascend import records
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend import words as w
from ptokit.selection.targets.ascend.spec import Spec

TILE = 4096
_LAST = 1 << 20  # Past every column, and every key of fewer than 32 bits.


def _transposed(tile: pto.Tile) -> pto.Tile:
    result = pto.Tile(tile.dtype, (tile.shape[1], tile.shape[0]))
    result.set_valid(tile.valid_cols, tile.valid_rows)
    pto.TTRANS(result, tile)
    return result


def _loaded(view: pto.Tensor, shape: tuple[int, int]) -> pto.Tile:
    tile = pto.Tile(view.dtype, shape)
    tile.set_valid(view.shape[0], view.shape[1])
    pto.TLOAD(tile, view)
    return tile


def _flat(tile: pto.Tile) -> pto.Tile:
    result = v.row(tile.dtype, TILE, tile.valid_rows * tile.shape[1])
    pto.TRESHAPE(result, tile)
    return result


def _padded(tile: pto.Tile) -> pto.Tile:
    """The rows end to end, each filled up with zeros."""
    result = pto.Tile(tile.dtype, tile.shape, pad=pto.PadValue.Zero)
    pto.TFILLPAD(result, tile)
    result.set_valid(tile.valid_rows, tile.shape[1])
    return _flat(result)


def _rows(flat: pto.Tile, width: int, cols: int) -> pto.Tile:
    result = pto.Tile(flat.dtype, (TILE // width, width))
    result.set_valid(flat.valid_cols // width, cols)
    pto.TRESHAPE(result, flat)
    return result


def _spread(column: pto.Tile, width: int) -> pto.Tile:
    """Each row's number, in all of that row's places."""
    result = pto.Tile(I32, (TILE // width, width))
    result.set_valid(column.valid_rows, width)
    pto.TROWEXPAND(result, column)
    return _flat(result)


def _order(spec: Spec, words: w.Words, inside: pto.Tile, iota: pto.Tile, width: int) -> pto.Tile:
    """Padding takes a key that no element's exceeds, and stands later, so it sorts last."""
    keys = w.keys_of(spec, words)[0]
    last = _LAST if spec.word_bits < 32 else t.reduced(pto.TROWMAX, keys)[0, 0]
    return records.stable_order(spec, (v.chosen(inside, keys, last),), iota, keys.valid_cols, width)


def _ranks(spec: Spec, words: w.Words, asked: pto.Tile, n: int, width: int) -> pto.Tile:
    """What `results.rank_among_nans` decides, for every row at once."""
    if not spec.counts_nans:
        return v.filled(asked, (n - 1) // 2) if spec.nans is Nans.MEDIAN_OF_REST else asked
    marks = _rows(t.above(v.applied(pto.TANDS, words[0], ~spec.sign), spec.infinity), width, n)
    nans = pto.Tile(I32, (TILE // width, t.CELL))
    nans.set_valid(marks.valid_rows, 1)
    pto.TROWSUM(nans, marks)
    numbers = _spread(v.applied(pto.TADDS, v.applied(pto.TNEG, nans), n), width)
    if spec.nans is Nans.PROPAGATE:
        return v.chosen(t.equal(numbers, n), asked, numbers)
    return v.applied(pto.TSHRS, v.applied(pto.TMAXS, v.applied(pto.TSUBS, numbers, 1), 0), 1)


def _store(array: pto.Tensor, first: int, flat: pto.Tile, width: int, across: bool) -> None:
    rows = _rows(flat, width, array.shape[0 if across else 1])
    tile, last = _transposed(rows) if across else rows, first + rows.valid_rows
    pto.TSTORE(array[:, first:last] if across else array[first:last, :], v.converted(tile, array.dtype))


@pto.kernel
def short_rows(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    given: pto.Tensor,
    height: int,
    spec: pto.Const[Spec],
    width: pto.Const[int],
    across: pto.Const[bool],
) -> None:
    """Sort `height` rows at a time. If `across`, values, indices and x have their last two axes exchanged."""
    inner, n, count = x.shape[2 if across else 1], x.shape[1 if across else 2], values.shape[1 if across else 2]
    shape, tiles, iota = (TILE // width, width), (inner + height - 1) // height, t.columns(TILE, height * width)
    for task in range(pto.core_id(), x.shape[0] * tiles, pto.core_count()):
        outer, first = task // tiles, task % tiles * height
        last = min(first + height, inner)
        if across:
            raw = _transposed(_loaded(x[outer, :, first:last], (width, TILE // width)))
        else:
            raw = _loaded(x[outer, first:last, :], shape)
        words = w.split(spec, _padded(raw))
        size = words[0].valid_cols
        places = v.applied(pto.TANDS, t.window(iota, 0, size, TILE), width - 1)
        if spec.ragged:
            lengths = _spread(_loaded(given[outer, first:last, :], (shape[0], t.CELL)), width)
            inside = t.at_most(spec, v.applied(pto.TSUB, places, lengths), -1)
        else:
            inside = t.at_most(spec, places, n - 1)
        wanted = t.at_most(spec, places, count - 1) if spec.by_position else None

        order = _order(spec, words, inside, iota, width)
        if spec.nans is not None:
            ranks = _ranks(spec, words, _padded(_loaded(given[outer, first:last, :], shape)), n, width)
            order = v.gathered(order, v.applied(pto.TOR, v.applied(pto.TANDS, order, -width), ranks))
        elif wanted is not None:
            order = v.gathered(order, records.small_order(v.chosen(wanted, order, _LAST), iota, size, width))

        chosen, positions = v.gathered(words[0], order), v.applied(pto.TANDS, order, width - 1)
        if spec.ragged:
            chosen, positions = v.chosen(inside, chosen, spec.worst[0]), v.chosen(inside, positions, -1)
        bits = w.joined((chosen,) if spec.with_indices else w.canonical(spec, (chosen,)), x.dtype)
        _store(values[outer], first, bits, width, across)
        if spec.with_indices:
            _store(indices[outer], first, positions, width, across)
