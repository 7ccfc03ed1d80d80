"""Rows that are not plain. For the routes that cannot read them in place, what takes part is packed to the front.

The rest of a packed row is the worst value, with position -1. That sorts last and loses its ties, so a slot or rank
past the valid elements gets just what the contract gives it.
"""

import math
from collections.abc import Iterator

import numpy as np

import ptokit.lang as pto
from ptokit.arrays.columns import SHORT
from ptokit.backends.device import Device
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import I32, I64
from ptokit.selection.contract import Nans, Order, order_of, rank_among, resolved, worst_like
from ptokit.selection.layouts import Layout
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Plan
from ptokit.selection.rows import Results, Row, my_rows, row_at, whole_row
from ptokit.selection.targets.cpu.batches import batches
from ptokit.selection.targets.cpu.best import SegmentThreshold, Threshold
from ptokit.selection.targets.cpu.long_ranks import SplitBand
from ptokit.selection.targets.cpu.long_sort import RadixSort
from ptokit.selection.targets.cpu.nans import count_nans
from ptokit.selection.targets.cpu.origins import trace_back
from ptokit.selection.targets.cpu.ranks import Band
from ptokit.selection.targets.cpu.sizes import CHUNK, cores_for


@pto.kernel
def pack(
    packed: pto.Tensor,
    positions: pto.Tensor | None,
    counts: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    lengths: pto.Tensor,
    lists_missing: int,
    descending: pto.Const[bool],
) -> None:
    """With `lists_missing`, the rest of a row has the positions of the missing elements."""
    order = order_of(x.dtype, descending)
    for at in my_rows(x):
        row = row_at(x, at, lengths, marks, fragments)
        results = Results(packed[at], None if positions is None else positions[at])
        count = 0
        for part in row.parts(CHUNK):
            present, values = part.takes_part(CHUNK), part.values(CHUNK)
            kept, columns = (tile if present is None else tile[present] for tile in (values, pto.arange_like(values)))
            results.put(count, kept, columns, part.start)
            count += kept.valid_cols
        counts[at] = count
        if marks is not None and lists_missing:
            count = _put_missing(order, row, results, count)
        results.pad(order, count, CHUNK)


def _put_missing(order: Order, row: Row, results: Results, slot: int) -> int:
    """Fill the slots from one on with the missing elements' positions, and return the slot after them."""
    for part in row.parts(CHUNK):
        absent = ~part.takes_part(CHUNK)
        missing = pto.arange_like(absent)[absent]
        results.put(slot, worst_like(order, missing), missing, part.start)
        slot += missing.valid_cols
    return slot


@pto.kernel
def list_missing(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor,
    fragments: pto.Tensor | None,
    descending: pto.Const[bool],
) -> None:
    """End each sorted row with its missing elements."""
    order = order_of(x.dtype, descending)
    for at in my_rows(x):
        row = whole_row(x, at, marks, fragments)
        _put_missing(order, row, Results(values[at], indices[at]), row.census(order, CHUNK, False)[0])


def ran_in_place(device: Device, plan: Plan, job: Job, layout: Layout, missing_last: bool) -> bool:
    """Do a job, if its route takes a layout and its rows are worth a kernel of their own."""
    if math.prod(layout.shape_of(job.x)) <= SHORT:
        return False
    if isinstance(plan, RadixSort):
        if job.given.size or not (job.values.size and job.indices.size):
            return False
    elif missing_last or not isinstance(plan, Threshold | SegmentThreshold | Band | SplitBand):
        return False
    plan.run(device, job, layout=layout)
    if missing_last and layout.marks is not None:
        cores = cores_for(job.values.size, math.prod(job.x.shape[:2]), get_num_threads())
        device.launch(list_missing, cores, job.values, job.indices, job.x, *layout, descending=job.goal.descending)
    return True


def packed_jobs(device: Device, job: Job, layout: Layout, missing_last: bool, threads: int) -> Iterator[Job]:
    """Jobs without a mask, which together do this one. Each is to be run before the next is asked for."""
    goal, n, best = job.goal, layout.shape_of(job.x)[2], isinstance(job.goal, Best)
    for at in batches(job, threads):
        part = job.of_rows(at)
        packed, counts = device.allocate(layout.shape_of(part.x), part.x.dtype), device.allocate(part.x.shape[:2], I64)
        positions = device.allocate(packed.shape, I32 if n < 1 << 31 else I64) if part.indices.size else None
        inputs = (part.x, *layout.of_rows(at), part.given if best else WHOLE_ROWS, missing_last)
        cores = cores_for(2 * packed.size, counts.size, threads)
        device.launch(pack, cores, packed, positions, counts, *inputs, descending=best and goal.descending)
        if best:
            yield part._replace(x=packed[..., : max(counts.max(), goal.k)], given=WHOLE_ROWS)
        else:
            counts = numbers = counts[..., None]
            if order_of(packed.dtype).counts_nans(goal.nans):
                numbers = n - count_nans(device, packed, threads)[..., None]  # The rest of a row is NaN too.
            asked = resolved(part.given, counts, np.where)
            ranks = np.broadcast_to(rank_among(goal.nans, asked, counts, numbers, np.where), part.values.shape)
            rows = packed[..., : max(counts.max(), ranks.max() + 1)]
            yield part._replace(goal=goal._replace(nans=Nans.ORDERED), x=rows, given=ranks)
        if positions is not None:
            trace_back(device, part.indices, positions, threads)
