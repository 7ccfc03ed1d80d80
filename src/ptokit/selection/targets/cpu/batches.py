"""Cut a job into smaller ones."""

from collections.abc import Iterator

import numpy as np

from ptokit.selection.contract import order_of, worst_value
from ptokit.selection.plans import WHOLE_ROWS, Job

BATCH = 1 << 18  # Elements for each core, whose workspace stays in cache.


def blocks_of_rows(job: Job, rows: int) -> Iterator[tuple[slice, slice]]:
    """Indices that cover the job in blocks of at most so many rows."""
    outer, inner, _ = job.x.shape
    planes = max(rows // inner, 1)
    for plane in range(0, outer, planes):
        for start in range(0, inner, rows):
            yield slice(plane, plane + planes), slice(start, start + rows)


def batches(job: Job, cores: int) -> Iterator[tuple[slice, slice]]:
    return blocks_of_rows(job, max(BATCH * cores // job.x.shape[2], 1))


def each_prefix(job: Job) -> Iterator[Job]:
    """The job itself or, if it has lengths, one for each row's prefix after padding the slots that it cannot fill."""
    if not job.given.size:
        yield job
        return
    worst = worst_value(order_of(job.x.dtype, job.goal.descending))
    for at in np.ndindex(job.given.shape):
        length = int(job.given[at])
        k = min(job.goal.k, length)
        values, indices, x = (array[at][None, None] for array in (job.values, job.indices, job.x))
        values[..., k:], indices[..., k:] = worst, -1
        if k:
            yield Job(job.goal._replace(k=k), values[..., :k], indices[..., :k], x[..., :length], WHOLE_ROWS)
