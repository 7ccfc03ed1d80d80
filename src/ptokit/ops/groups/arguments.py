"""The labels, checked against the input, and the shape that they give the results."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ptokit import arrays
from ptokit.arrays import Adapted, Place
from ptokit.backends.device import Device
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I64, Array
from ptokit.ops import running
from ptokit.ops.requests import Shape
from ptokit.selection.rows import other_axes
from ptokit.selection.targets.cpu.groups.labels import Labels, surveyed

# Every number up to the greatest label costs memory, so an identifier that is passed as a label must be refused.
MOST_GROUPS = 1 << 26  # A longer axis may have a group for each position, up to MOST_BINS.
MOST_BINS = (1 << 31) - 2
MOST_RESULTS = 1 << 28  # A larger input may have RESULTS_PER_ELEMENT.
RESULTS_PER_ELEMENT = 4
_RENUMBER = "number the groups from 0, as pandas.factorize or numpy.unique(return_inverse=True) does"


class Grouping(NamedTuple):
    """The groups along some ascending axes of an array. Their own axis takes the place of the last of those."""

    device: Device
    labels: Labels
    axes: tuple[int, ...]
    keepdims: bool

    def in_place(self, results: Array, shape: Shape, leading: Shape = (), trailing: Shape = ()) -> Array:
        """From the axes (*leading, rows, group, *trailing) to the input's, in C order."""
        (before, after), own = layout_of(shape, self.axes, self.keepdims), (self.labels.groups, *trailing)
        blocks = results.reshape(math.prod(leading) * math.prod(before), math.prod(after), math.prod(own))
        return np.ascontiguousarray(blocks.swapaxes(1, 2)).reshape(*leading, *before, *own, *after)


def layout_of(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> tuple[Shape, Shape]:
    """The extents of the results before the groups' axis, and after it."""
    last = axes[-1] if axes else 0
    return tuple(1 if at in axes else shape[at] for at in range(last) if keepdims or at not in axes), shape[last + 1 :]


def grouping(
    groups: Any, source: Adapted, axes: tuple[int, ...], keepdims: bool, width: int, backend: str | None
) -> Grouping:
    """For a call with `width` results in each group."""
    if source.place is Place.GPU or backend == "cuda":
        raise TypeError("groups= has no GPU route; pass arrays on the host, and leave out backend='cuda'")
    shape, device = tuple(source.array.shape), running.device_for(backend)
    if math.isnan(sum(shape)):
        raise ValueError(
            "groups= needs chunk sizes; pass x.compute_chunk_sizes(), or for a Series x.to_dask_array(lengths=True)"
        )
    labels = surveyed(device, _labels(groups, tuple(shape[axis] for axis in axes)), get_num_threads())
    most = min(max(MOST_GROUPS, labels.array.size), MOST_BINS)
    if labels.groups > most:
        raise ValueError(f"groups has the label {labels.groups - 1}, but labels must be below {most:,}; {_RENUMBER}")
    rows = 1 if source.place is Place.DASK else math.prod(shape[at] for at in other_axes(len(shape), axes))
    results, most = rows * labels.groups * width, max(MOST_RESULTS, RESULTS_PER_ELEMENT * math.prod(shape))
    if results > most:
        raise ValueError(
            f"groups has the label {labels.groups - 1}, which with {width:,} for each group of each row makes"
            f" {results:,} results, past the limit of {most:,}; ask for fewer, or {_RENUMBER}"
        )
    return Grouping(device, labels, axes, keepdims)


def _labels(groups: Any, extents: Shape) -> Array:
    """One axis of labels that kernels can read. A null one becomes -1."""
    adapted = arrays.adapt(groups, "groups").on_host("groups")
    labels, n = adapted.array, math.prod(extents)
    if labels.dtype.kind not in "iu" and labels.size:
        raise TypeError(f"groups must be integers of up to 64 bits, not {labels.dtype}; {_RENUMBER}")
    if labels.shape not in (extents, (n,)):
        raise ValueError(f"groups must have a label for each of the axis's {n} positions, not the shape {labels.shape}")
    if not n:
        return np.empty(0, I64)
    if adapted.valid is not None:
        signed = np.minimum(labels, 1 << 62) if labels.dtype.itemsize == 8 else labels
        labels = np.where(adapted.valid, signed.astype(I64), -1)
    return arrays.addressable(labels).reshape(n)
