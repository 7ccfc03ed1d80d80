"""The best k of each group in one read, against a threshold for each group.

A core keeps each group's best k so far in a heap, whose root is the worst of them and so the threshold. Vectors of
elements are tested against their groups' roots, and only the few that pass are looked at one by one. A heap is k
*entries* in a row of int64, each a key and then a position. No two entries tie, so the order of reading is free.
"""

from __future__ import annotations

import math

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import I32, I64, Array
from ptokit.selection.contract import keys_of, order_of, worst_like
from ptokit.selection.plans import Best
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.groups.labels import CHUNK, Labels, binned
from ptokit.selection.targets.cpu.sizes import SORT_COST, cores_for

BLOCK = 1 << 15  # Neighbours that are read together.
LEAST_ROW = 1 << 14
_NOWHERE = (1 << 63) - 1  # The position of an entry that is still empty, which is after every element.
_APART = 32  # Numbers between two cores' own, which keeps them in different cache lines.
Entry = tuple[int, int]


def _entry(heap: pto.Tensor, slot: int) -> Entry:
    return heap[2 * slot], heap[2 * slot + 1]


def _precedes(a: Entry, b: Entry) -> bool:
    return (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))


def _replace_root(heap: pto.Tensor, size: int, entry: Entry) -> None:
    slot = 0
    while 2 * slot + 1 < size:
        left, right = 2 * slot + 1, min(2 * slot + 2, size - 1)
        child = right if _precedes(_entry(heap, left), _entry(heap, right)) else left
        worse = _entry(heap, child)
        if _precedes(worse, entry):
            break
        heap[2 * slot], heap[2 * slot + 1] = worse
        slot = child
    heap[2 * slot], heap[2 * slot + 1] = entry


def _offer(heap: pto.Tensor, entry: Entry) -> None:
    if _precedes(entry, _entry(heap, 0)):
        _replace_root(heap, heap.shape[0] >> 1, entry)


@pto.kernel
def fill_heaps(
    heaps: pto.Tensor,
    roots: pto.Tensor,
    x: pto.Tensor,
    valid: pto.Tensor | None,
    labels: pto.Tensor,
    width: int,
    step: int,
    descending: pto.Const[bool],
) -> None:
    """heaps[core] has `width` numbers for each bin, and roots[core] their roots' keys.

    Blocks are read `step` apart, since in a row that rises every element would otherwise pass.
    """
    order, mine, bounds = order_of(x.dtype, descending, I32), heaps[pto.core_id()], roots[pto.core_id()]
    for start in range(0, mine.shape[0], CHUNK):
        numbers = pto.arange_like(undefined(I64, CHUNK, min(CHUNK, mine.shape[0] - start)), 0, I64)
        empty = pto.where(numbers & 1 == 0, pto.full_like(numbers, order.last), _NOWHERE)
        pto.store(mine[start : start + numbers.valid_cols], empty)
    for part in Row(bounds).parts(CHUNK):
        pto.store(part.x, pto.full_like(undefined(bounds.dtype, CHUNK, part.length), order.last))
    bounds[0], mine[0], mine[1] = order.first, order.first, -1  # Nothing enters bin 0.
    blocks = (x.shape[0] + BLOCK - 1) // BLOCK
    for turn in range(*share(blocks)):
        start = turn * step % blocks * BLOCK
        for chunk, bins in binned(
            Row(x, valid).part(start, min(start + BLOCK, x.shape[0])), labels, roots.shape[1] - 1
        ):
            keys = keys_of(order, chunk.values(CHUNK))
            columns = pto.arange_like(bins)[keys <= bounds[bins]]
            if columns.valid_cols:  # Ties that came later lose. This also fetches all the heaps at once, not in turn.
                tops, passed = bins[columns].astype(I64) * width, keys[columns].astype(I64)
                columns = columns[(passed < mine[tops]) | (columns.astype(I64) + chunk.start < mine[tops + 1])]
            for number in range(columns.valid_cols):
                column = columns[0, number]
                own = bins[0, column]
                heap = mine[own * width : own * width + width]
                _offer(heap, (keys[0, column], chunk.start + column))
                bounds[own] = heap[0]


@pto.kernel
def empty_heaps(
    values: pto.Tensor, indices: pto.Tensor, heaps: pto.Tensor, x: pto.Tensor, k: int, descending: pto.Const[bool]
) -> None:
    """Merge the cores' heaps of each group, and write it out best first. The outputs are flat."""
    first, stop = share(indices.shape[0] // k)
    for group in range(first, stop):
        own = slice(2 * k * (group + 1), 2 * k * (group + 2))
        heap = heaps[0, own]
        for core in range(1, heaps.shape[0]):
            for slot in range(k):
                _offer(heap, _entry(heaps[core, own], slot))
        for slot in range(k - 1, -1, -1):
            indices[group * k + slot] = -1 if heap[1] == _NOWHERE else heap[1]
            _replace_root(heap, slot, _entry(heap, slot))
    for part in Row(indices).part(first * k, stop * k).parts(CHUNK):
        found = part.values(CHUNK)
        elements = pto.where(found < 0, worst_like(order_of(x.dtype, descending), found), x[pto.maximum(found, 0)])
        pto.store(values[part.start : part.start + part.length], elements)


def heap_cores(n: int, groups: int, k: int, threads: int) -> int:
    """How many cores can each fill heaps and still drop most elements, or 0 if a sort by label is quicker."""
    affordable = n // (groups * k * (6 + 5 * k.bit_length()))
    cores = min(cores_for(4 * n, -(-n // BLOCK), threads), threads)
    return min(cores, affordable) if n >= LEAST_ROW and 2 * affordable > cores else 0


def best(
    device: Device, goal: Best, x: Array, valid: Array | None, labels: Labels, values: Array, indices: Array, cores: int
) -> None:
    bins, blocks, constants = labels.groups + 1, -(-x.size // BLOCK), {"descending": goal.descending}
    step = next(step for step in range(int(0.618 * blocks) + 1, blocks + 2) if math.gcd(step, blocks) == 1)
    heaps = device.allocate((cores, 2 * goal.k * bins + _APART), I64)[:, :-_APART]
    roots = device.allocate((cores, bins + _APART), order_of(x.dtype, False, I32).key_type)[:, :-_APART]
    device.launch(fill_heaps, cores, heaps, roots, x, valid, labels.array, 2 * goal.k, step, **constants)
    cores = cores_for(SORT_COST * cores * values.size, labels.groups, cores)
    device.launch(empty_heaps, cores, values.reshape(-1), indices.reshape(-1), heaps, x, goal.k, **constants)
