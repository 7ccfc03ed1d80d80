"""Cut a job into smaller ones."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptokit.selection.contract import order_of
from ptokit.selection.plans import WHOLE_ROWS, Job

BATCH = 1 << 18  # Elements whose workspace stays in cache.


def batches(job: Job, size: int) -> Iterator[tuple[int, slice]]:
    outer, inner, n = job.x.shape
    step = max(size // n, 1)
    return ((at, slice(start, start + step)) for at in range(outer) for start in range(0, inner, step))


def each_prefix(job: Job) -> Iterator[Job]:
    """A job for each row's valid prefix, after padding the slots that it cannot fill."""
    order = order_of(job.x.dtype)
    if order.infinity:
        worst: float = -np.inf if job.goal.descending else np.nan
    else:
        offset = -order.sign if job.x.dtype.kind == "u" and job.x.itemsize > 1 else 0
        worst = (order.first if job.goal.descending else order.last) + offset
    for at in np.ndindex(job.given.shape):
        length = int(job.given[at])
        k = min(job.goal.k, length)
        values, indices, x = (array[at][None, None] for array in job[1:4])
        values[..., k:], indices[..., k:] = worst, -1
        if k:
            yield Job(job.goal._replace(k=k), values[..., :k], indices[..., :k], x[..., :length], WHOLE_ROWS)
