"""A threshold for each group, so that one read of the row discards nearly all that cannot be among a group's best k.

A group's k-th best element in a sample is a bound that is certain: the k best of the whole group come no later.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.lang import Kernel
from ptokit.selection.contract import keys_of, order_of
from ptokit.selection.rows import Row, share
from ptokit.selection.targets.cpu.groups.labels import CHUNK, Labels, binned, bins_in, position_type
from ptokit.selection.targets.cpu.sizes import cores_for

BLOCK = 128  # Neighbours that are sampled together.
LEAST_ROW = 1 << 14
LEAST_SPREAD = 5  # Of a sample. A denser one, and what passes its bounds, cost as much as the whole row.


class Sifted(NamedTuple):
    """Some of a row's elements, in its order."""

    x: Array
    labels: Labels
    origins: Array


class Kept(NamedTuple):
    """Where a core puts the elements that it keeps. Their count goes on past the room that there is."""

    x: pto.Tensor
    labels: pto.Tensor
    origins: pto.Tensor

    def add(self, count: int, chunk: Row, bins: pto.Tile, columns: pto.Tile) -> int:
        """Some columns of a chunk, whose bins these are, after `count` others."""
        core, slots = pto.core_id(), slice(count, count + columns.valid_cols)
        if slots.stop <= self.x.shape[1]:
            pto.store(self.x[core, slots], chunk.gather(columns))
            pto.store(self.labels[core, slots], bins - 1)
            pto.store(self.origins[core, slots], columns.astype(self.origins.dtype) + chunk.start)
        return int(slots.stop)


def kept_by(
    device: Device, kernel: Kernel, cores: int, room: int, x: Array, labels: Labels, *rest: Any, **constants: Any
) -> Sifted | None:
    """Launch a kernel that fills a `Kept` and a count for each core. None if one had too little room."""
    outputs = [device.allocate((cores, room), dtype) for dtype in (x.dtype, I32, position_type(x.size))]
    counts = np.empty(cores, I64)
    device.launch(kernel, cores, *outputs, counts, x, *rest, **constants)
    if counts.max() > room:
        return None
    kept, own, origins = (
        np.concatenate([rows[core, :n] for core, n in enumerate(counts.tolist())]) for rows in outputs
    )
    return Sifted(kept, Labels(own, labels.groups, labels.ascending), origins)


@pto.kernel
def take_sample(
    kept: pto.Tensor,
    kept_labels: pto.Tensor,
    origins: pto.Tensor,
    counts: pto.Tensor,
    x: pto.Tensor,
    valid: pto.Tensor | None,
    labels: pto.Tensor,
    groups: int,
    step: int,
) -> None:
    """Keep a block of every `step` elements."""
    count = 0
    for number in range(*share(x.shape[0] // step)):
        # The jitter keeps periodic labels from showing the sample the same groups each time.
        start = number * step + (((number + 1) * 40503 & 0xFFFF) * (step - BLOCK) >> 16)
        block = Row(x, valid).part(start, start + BLOCK)
        bins = bins_in(block, labels, groups, BLOCK)
        columns = pto.arange_like(bins)[bins > 0]
        count = Kept(kept, kept_labels, origins).add(count, block, bins[columns], columns)
    counts[pto.core_id()] = count


def sample_of(device: Device, x: Array, valid: Array | None, labels: Labels, spread: int, threads: int) -> Sifted:
    """One in `spread` of a row's elements."""
    blocks = x.size // (BLOCK * spread)
    cores = cores_for(8 * blocks * BLOCK, blocks, threads)
    sample = kept_by(
        device,
        take_sample,
        cores,
        -(-blocks // cores) * BLOCK,
        x,
        labels,
        valid,
        labels.array,
        labels.groups,
        BLOCK * spread,
    )
    assert sample is not None
    return sample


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
    descending: pto.Const[bool],
) -> None:
    """Keep the elements that come no later than their bin's last key does at its last position."""
    order, count = order_of(x.dtype, descending, I32), 0
    for chunk, bins in binned(Row(x, valid).part(*share(x.shape[0])), labels, last_keys.shape[0] - 1):
        columns = pto.arange_like(bins)[keys_of(order, chunk.values(CHUNK)) <= last_keys[bins]]
        if columns.valid_cols:
            own, positions = bins[columns], columns.astype(origins.dtype) + chunk.start
            beats = keys_of(order, chunk.gather(columns)) < last_keys[own]
            columns = columns[beats | (positions <= last_positions[own])]
            count = Kept(kept, kept_labels, origins).add(count, chunk, bins[columns], columns)
            if count > kept.shape[1]:
                break
    counts[pto.core_id()] = count


@pto.kernel
def set_bounds(
    keys: pto.Tensor,
    positions: pto.Tensor,
    values: pto.Tensor,
    indices: pto.Tensor,
    n: int,
    descending: pto.Const[bool],
) -> None:
    """Each group's k-th value and index become its bound, unless the index is -1."""
    order = order_of(values.dtype, descending, I32)
    for part in Row(values).parts(CHUNK):
        at = slice(part.start, part.start + part.length)
        found = pto.load(indices[at], CHUNK).astype(positions.dtype)
        pto.store(keys[at], pto.where(found < 0, order.last, keys_of(order, part.values(CHUNK))))
        pto.store(positions[at], pto.where(found < 0, n, found))


def spread_for(n: int, results: int) -> int:
    """One in how many elements to sample, or 0 for none. About as many then pass the bounds as were sampled."""
    spread = math.isqrt(n // results)
    return spread if spread >= LEAST_SPREAD and n >= LEAST_ROW else 0


def within_bounds(
    device: Device,
    x: Array,
    valid: Array | None,
    labels: Labels,
    bounds: tuple[Array, Array],
    descending: bool,
    room: int,
    threads: int,
) -> Sifted | None:
    """The elements up to each group's bound, a value and its position, or None if a core finds more than `room`."""
    order = order_of(x.dtype, descending, I32)
    keys, positions = np.empty(labels.groups + 1, order.key_type), np.empty(labels.groups + 1, position_type(x.size))
    keys[0], positions[0] = order.first, -1
    device.launch(set_bounds, 1, keys[1:], positions[1:], *bounds, x.size, descending=descending)
    cores = min(cores_for(4 * x.size, x.size, threads), 2 * threads)
    room = min(room, -(-x.size // cores))
    return kept_by(device, sift, cores, room, x, labels, valid, labels.array, keys, positions, descending=descending)
