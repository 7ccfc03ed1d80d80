"""Some of a row's elements, with their labels and positions: a sample, or what a filter keeps."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.lang import Kernel
from ptokit.selection.rows import Row, share
from ptokit.selection.targets.cpu.groups.labels import Labels, bins_in, position_type
from ptokit.selection.targets.cpu.sizes import cores_for

BLOCK = 128  # Neighbours that are sampled together.


class Subset(NamedTuple):
    """The elements are in the row's order."""

    x: Array
    labels: Labels
    origins: Array


class Kept(NamedTuple):
    """Where a core puts the elements that it keeps."""

    x: pto.Tensor
    labels: pto.Tensor
    origins: pto.Tensor

    def add(self, count: int, chunk: Row, bins: pto.Tile, columns: pto.Tile) -> int:
        """Some columns of a chunk, whose bins these are, after `count` others."""
        core, slots = pto.core_id(), slice(count, count + columns.valid_cols)
        pto.store(self.x[core, slots], chunk.gather(columns))
        pto.store(self.labels[core, slots], bins - 1)
        pto.store(self.origins[core, slots], columns.astype(self.origins.dtype) + chunk.start)
        return int(slots.stop)


def kept_by(device: Device, kernel: Kernel, cores: int, room: int, x: Array, labels: Labels, *rest: Any) -> Subset:
    """Launch a kernel that fills a `Kept` and a count for each core, which must have enough room."""
    outputs = [device.allocate((cores, room), dtype) for dtype in (x.dtype, I32, position_type(x.size))]
    counts = np.empty(cores, I64)
    device.launch(kernel, cores, *outputs, counts, x, *rest)
    kept, own, origins = (
        np.concatenate([rows[core, :n] for core, n in enumerate(counts.tolist())]) for rows in outputs
    )
    return Subset(kept, Labels(own, labels.groups, labels.ascending), origins)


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


def sample_of(device: Device, x: Array, valid: Array | None, labels: Labels, spread: int, threads: int) -> Subset:
    """One in `spread` of a row's elements."""
    blocks = x.size // (BLOCK * spread)
    cores = cores_for(8 * blocks * BLOCK, blocks, threads)
    return kept_by(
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
