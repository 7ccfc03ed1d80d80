"""Ping-pong merge sort of rows that one core holds on chip."""

import ptokit.lang as pto
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import records, results
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend import words as w
from ptokit.selection.targets.ascend.spec import Spec

_RANKS = 256  # Answered at once.


def _best(spec: Spec, row: results.Row, iota: pto.Tile) -> None:
    words = w.loaded(spec, row.x, 0, row.length, spec.block)
    order = records.stable_order(spec, w.keys_of(spec, words), iota, min(row.values.shape[0], row.length))
    positions = v.gathered(order, records.small_order(order, iota, order.valid_cols)) if spec.by_position else order
    results.write(spec, row, 0, w.gathered(words, positions), positions)


def _ranks(spec: Spec, row: results.Row, iota: pto.Tile) -> None:
    words = w.loaded(spec, row.x, 0, row.length, spec.block)
    keys = w.keys_of(spec, words)
    nans = t.reduced(pto.TROWSUM, t.above(keys[-1], w.last_number(spec)))[0, 0] if spec.counts_nans else 0
    order, count = records.stable_order(spec, keys, iota, row.length), row.values.shape[0]
    for start in range(0, count, _RANKS):
        positions = v.gathered(order, results.loaded_ranks(spec, row, start, min(_RANKS, count - start), _RANKS, nans))
        results.write(spec, row, start, w.gathered(words, positions), positions)


@pto.kernel
def merge_sort(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, given: pto.Tensor, spec: pto.Const[Spec]
) -> None:
    """Sort each row, and write its best k or its ranks."""
    iota = t.columns(spec.block, x.shape[2])
    for number in range(pto.core_id(), x.shape[0] * x.shape[1], pto.core_count()):
        row = results.row_at(spec, values, indices, x, given, number)
        if spec.nans is not None:
            _ranks(spec, row, iota)
        elif row.length:
            _best(spec, row, iota)
        results.write_absent(spec, row)
