"""A threshold for each group, so that one read of the row discards nearly all that cannot be among a group's best k.

A group's k-th best element in a sample is a bound that is certain: the k best of the whole group come no later.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.selection.contract import keys_of, order_of
from ptokit.selection.rows import Row, share
from ptokit.selection.targets.cpu.groups.labels import CHUNK, Labels, binned
from ptokit.selection.targets.cpu.sizes import cores_for

BLOCK = 256  # Neighbours that are sampled together.
LEAST_ROW = 1 << 14
LEAST_SPREAD = 5  # Of a sample. A denser one, and what passes its bounds, cost as much as the whole row.


class Sifted(NamedTuple):
    """Some of a row's elements, in its order."""

    x: Array
    labels: Labels
    origins: Array


@pto.kernel
def sift(
    kept: pto.Tensor,
    kept_labels: pto.Tensor,
    origins: pto.Tensor,
    counts: pto.Tensor,
    x: pto.Tensor,
    valid: pto.Tensor | None,
    labels: pto.Tensor,
    last_keys: pto.Tensor,
    last_positions: pto.Tensor,
    width: int,
    step: int,
    descending: pto.Const[bool],
) -> None:
    """Read `width` of every `step` elements, and keep those within their bounds in this core's row of the outputs.

    A core whose row overflows stops, with a count that shows it.
    """
    order, core, count = order_of(x.dtype, descending, I32), pto.core_id(), 0
    for number, stretch in enumerate(Row(x, valid).part(*share(x.shape[0])).parts(step)):
        # The jitter keeps periodic labels from showing the sample the same groups each time.
        start = ((number + 1) * 40503 & 0xFFFF) * max(stretch.length - width, 0) >> 16
        read = stretch.part(start, min(start + width, stretch.length))
        for chunk, bins in binned(read, labels, last_keys.shape[0] - 1):
            columns = pto.arange_like(bins)[keys_of(order, chunk.values(CHUNK)) <= last_keys[bins]]
            if columns.valid_cols:
                own, positions = bins[columns], columns.astype(origins.dtype) + chunk.start
                beats = keys_of(order, chunk.gather(columns)) < last_keys[own]
                columns = columns[beats | (positions <= last_positions[own])]
                slots = slice(count, count + columns.valid_cols)
                count = slots.stop
                if count > kept.shape[1]:
                    counts[core] = count
                    return
                pto.store(kept[core, slots], chunk.gather(columns))
                pto.store(kept_labels[core, slots], bins[columns] - 1)
                pto.store(origins[core, slots], columns.astype(origins.dtype) + chunk.start)
    counts[core] = count


@pto.kernel
def set_bounds(
    keys: pto.Tensor, positions: pto.Tensor, values: pto.Tensor, indices: pto.Tensor, descending: pto.Const[bool]
) -> None:
    """Each group's k-th value and index become its bound, unless the index is -1."""
    order = order_of(values.dtype, descending, I32)
    for part in Row(values).parts(CHUNK):
        at = slice(part.start, part.start + part.length)
        found = pto.load(indices[at], CHUNK).astype(positions.dtype)
        pto.store(keys[at], pto.where(found < 0, order.last, keys_of(order, part.values(CHUNK))))
        pto.store(positions[at], pto.where(found < 0, pto.load(positions[at], CHUNK), found))


def spread_for(n: int, results: int) -> int:
    """One in how many elements to sample, or 0 for none. About as many then pass the bounds as were sampled."""
    spread = math.isqrt(n // results)
    return spread if spread >= LEAST_SPREAD and n >= LEAST_ROW else 0


class Sieve:
    """A row and its groups' bounds, which at first admit every element of a group."""

    def __init__(
        self, device: Device, x: Array, valid: Array | None, labels: Labels, descending: bool, threads: int
    ) -> None:
        self._device, self._x, self._valid, self._labels = device, x, valid, labels
        self._descending, self._threads, order = descending, threads, order_of(x.dtype, descending, I32)
        self._keys = np.full(labels.groups + 1, order.last, order.key_type)
        self._positions = np.full(labels.groups + 1, x.size, I32 if x.size < 1 << 31 else I64)
        self._keys[0], self._positions[0] = order.first, -1

    def tighten(self, values: Array, indices: Array) -> None:
        bounds = self._keys[1:], self._positions[1:]
        self._device.launch(set_bounds, 1, *bounds, values, indices, descending=self._descending)

    def sifted(self, spread: int, most: int) -> Sifted | None:
        """What is admitted of one in `spread` elements, or None if some core finds more than `most`."""
        x, labels = self._x, self._labels
        cores = min(cores_for(4 * x.size // spread, x.size, self._threads), 2 * self._threads)
        width = BLOCK if spread > 1 else x.size
        room = min(most, x.size // (cores * spread) + BLOCK + 1)
        outputs = [self._device.allocate((cores, room), dtype) for dtype in (x.dtype, I32, self._positions.dtype)]
        counts = np.empty(cores, I64)
        inputs = (x, self._valid, labels.array, self._keys, self._positions, width, width * spread)
        self._device.launch(sift, cores, *outputs, counts, *inputs, descending=self._descending)
        if counts.max() > room:
            return None
        kept, own, origins = (
            np.concatenate([rows[core, :count] for core, count in enumerate(counts)]) for rows in outputs
        )
        return Sifted(kept, Labels(own, labels.groups, labels.ascending), origins)
