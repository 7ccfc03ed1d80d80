"""The operators by group, on rows with the axes (outer, inner, along the row) that all have the same labels.

Results are dense, with the axes (outer, inner, group, result).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptokit.backends.device import Device
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I32, I64, Array
from ptokit.selection.contract import lower_middle
from ptokit.selection.plans import Best, Ranks
from ptokit.selection.targets.cpu.batches import BATCH
from ptokit.selection.targets.cpu.groups import heaps
from ptokit.selection.targets.cpu.groups.arranging import arranged
from ptokit.selection.targets.cpu.groups.cells import Cells
from ptokit.selection.targets.cpu.groups.labels import Labels
from ptokit.selection.targets.cpu.groups.stretches import Stretches


class Batch(NamedTuple):
    """Some rows joined into one, in which each has groups of its own."""

    rows: slice  # Counted over outer and inner together.
    x: Array
    valid: Array | None
    labels: Labels

    @property
    def is_arranged(self) -> bool:
        return self.labels.ascending and self.valid is None

    def for_ranks(self, device: Device, with_indices: bool, fractions: Sequence[float]) -> Stretches | Cells:
        """The groups, ready for ranks that are expected at these fractions of their sizes."""
        threads, (x, valid, labels) = get_num_threads(), self[1:]
        if not self.is_arranged and Cells.repay(x.size, labels.groups, len(fractions), threads):
            return Cells(device, x, valid, labels, fractions, threads)
        return Stretches(device, arranged(device, x, valid, labels, with_indices, threads), threads)


def batches(x: Array, valid: Array | None, labels: Labels) -> Iterator[Batch]:
    """A long row is a batch by itself, and is not copied."""
    (outer, inner, n), groups = x.shape, labels.groups
    if outer == inner == 1:
        yield Batch(slice(1), x[0, 0], None if valid is None else valid[0, 0], labels)
        return
    most = min(max(BATCH * get_num_threads() // (n + groups), 1), outer * inner)
    planes, joined = max(most // inner, 1), labels
    if most > 1:
        firsts = np.arange(0, most * groups, groups, dtype=I32)[:, None]
        apart = np.where(labels.array < 0, -1, labels.array.astype(I32) + firsts).reshape(-1)
        joined = Labels(apart, most * groups, labels.ascending and bool(apart[0] >= 0))
    for plane in range(0, outer, planes):
        for start in range(0, inner, most):
            at = slice(plane, plane + planes), slice(start, start + most)
            first, count = plane * inner + start, x[at].shape[0] * x[at].shape[1]
            own = Labels(joined.array[: count * n], count * groups, joined.ascending)
            yield Batch(
                slice(first, first + count), x[at].reshape(-1), None if valid is None else valid[at].reshape(-1), own
            )


def select(
    device: Device, goal: Best | Ranks, rank: int | None, x: Array, valid: Array | None, labels: Labels
) -> tuple[Array, Array]:
    """Values and indices. Ranks have one `rank`, or None for each group's lower middle."""
    (outer, inner, n), width = x.shape, goal.k if isinstance(goal, Best) else 1
    shape = (outer * inner, labels.groups, width)
    values, indices = np.empty(shape, x.dtype), np.empty(shape, I64)
    for batch in batches(x, valid, labels) if values.size else ():
        outputs = values[batch.rows].reshape(-1, width), indices[batch.rows].reshape(-1, width)
        if isinstance(goal, Best):
            _best(device, goal, batch, *outputs)
        else:
            groups = batch.for_ranks(device, True, (0.5,) if rank is None else (0, 1))
            ranks = lower_middle(groups.sizes).astype(I64) if rank is None else np.full(groups.sizes.size, rank, I64)
            groups.ranks(goal, ranks[:, None], *outputs)
        if len(found := indices[batch.rows]) > 1:
            found -= np.arange(len(found))[:, None, None] * n
            np.maximum(found, -1, out=found)
    return values.reshape(outer, inner, *shape[1:]), indices.reshape(outer, inner, *shape[1:])


def _best(device: Device, goal: Best, batch: Batch, values: Array, indices: Array) -> None:
    threads, (x, valid, labels) = get_num_threads(), batch[1:]
    if not batch.is_arranged and (cores := heaps.heap_cores(x.size, labels.groups, goal.k, threads)):
        heaps.best(device, goal, x, valid, labels, values, indices, cores)
    else:
        Stretches(device, arranged(device, x, valid, labels, True, threads), threads).best(goal, values, indices)
