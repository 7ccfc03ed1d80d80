"""Finding a row and its ranks, and writing its results."""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, I64
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Nans
from ptokit.selection.targets.ascend import words as w
from ptokit.selection.targets.ascend.spec import Spec

_FILL = 256


class Row(NamedTuple):
    """One row's part of each array. `ranks` is None for the best k, and `indices` if they are not wanted."""

    values: pto.Tensor
    indices: pto.Tensor | None
    x: pto.Tensor
    ranks: pto.Tensor | None
    length: int


def row_at(spec: Spec, values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, given: pto.Tensor, number: int) -> Row:
    outer, inner = v.split(number, x.shape[1])
    return Row(
        values[outer, inner],
        indices[outer, inner] if spec.with_indices else None,
        x[outer, inner],
        None if spec.nans is None else given[outer, inner],
        given[outer, inner, 0] if spec.ragged else x.shape[2],
    )


def rank_among_nans(spec: Spec, n: int, nans: int) -> int:
    """The rank that replaces the one asked for, or -1 if that one stands."""
    if spec.nans is Nans.MEDIAN_OF_REST:
        return max(n - nans - 1, 0) // 2
    return n - nans if spec.counts_nans and nans else -1


def loaded_ranks(spec: Spec, row: Row, start: int, count: int, capacity: int, nans: int) -> pto.Tile:
    assert row.ranks is not None
    ranks, instead = v.loaded(row.ranks, start, count, capacity), rank_among_nans(spec, row.length, nans)
    if instead >= 0:
        pto.TEXPANDS(ranks, instead)
    return ranks


def write(spec: Spec, row: Row, start: int, words: w.Words, positions: pto.Tile) -> None:
    v.store(row.values, start, w.joined(words if spec.with_indices else w.canonical(spec, words), row.values.dtype))
    if row.indices is not None:
        v.store(row.indices, start, v.converted(positions, I64))


def write_absent(spec: Spec, row: Row) -> None:
    """Fill the slots past a short row's length."""
    if spec.ragged:
        k = row.values.shape[0]
        for start in range(row.length, k, _FILL):
            slots = v.row(I32, _FILL, min(_FILL, k - start))
            top = v.filled(slots, spec.worst[-1])
            words = (v.filled(slots, spec.worst[0]), top) if spec.words == 2 else (top,)
            write(spec, row, start, words, v.filled(slots, -1))
