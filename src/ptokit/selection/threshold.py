"""Top-k against a threshold: read the row once, and keep only what beats a bound.

The first bound comes from a sample. Whenever the candidates outgrow their buffer, radix select keeps the best k
and tightens the bound. If the sample's bound lets fewer than k through, the row is read again with a looser one,
and in the end with none.
"""

import math
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, I64
from ptokit.kernels import vectors as v
from ptokit.selection import radix, tile_sort
from ptokit.selection.contract import Order, ceiling, comparable, keys_of, order_of, under, values_of

BLOCK = 32  # Neighbours that are sampled together.
MAX_GROUPS = 512


class Sizes(NamedTuple):
    most: int  # The largest k.
    chunk: int

    @property
    def capacity(self) -> int:
        return 2 * (self.most + self.chunk)


def sample_plan(n: int, k: int) -> tuple[int, int, int]:
    """How to bound the k-th key of n: the groups, the blocks that each holds, and the rank among their minima.

    A group's minimum is one element, so the r-th least minimum has at least r elements at or below it. On short
    rows the groups cover everything, and the bound is certain.
    """
    blocks = n // BLOCK
    if 2 * k <= min(MAX_GROUPS, n) and n <= 1024 + 32 * k:
        sets = min(1 << ((2 * k - 1) // BLOCK).bit_length(), blocks)
        return sets, blocks // max(sets, 1), k - 1
    # About here a further block, which is a cache miss, costs what it saves in candidates.
    sampled = min(blocks // 4, int(math.sqrt(n / 160) + 0.35 * math.sqrt(math.sqrt(k * n))) + 1)
    sampled = min(sampled, MAX_GROUPS // 2 * n // (BLOCK * k))  # Leave half of the groups without a winner.
    winners = k * sampled * BLOCK / n
    sets = min(1 << (int(3 * winners + 16) // BLOCK).bit_length(), MAX_GROUPS // BLOCK, sampled)
    if sets == 0:
        return 0, 0, 0
    depth, groups = sampled // sets, sets * BLOCK
    winners = k * depth * groups / n
    hits = winners * groups / (groups + (winners - winners / depth) / 2)
    return sets, depth, int(hits + 2.7 * math.sqrt(hits) + 1.5)


def _group_minima(order: Order, source: pto.Tensor, n: int, sets: int, depth: int, seed: int) -> pto.Tile:
    minima = v.row(I64 if order.key_type == I64 else I32, MAX_GROUPS, sets * BLOCK)
    stride = n // max(sets * depth, 1)
    # Direct comparisons pass NaNs over. That can only loosen the bound, or make it miss.
    worst = order.last - (order.direct and not order.descending)
    for group in range(sets):
        least = v.filled(v.row(order.key_type, BLOCK, BLOCK), worst)
        least = values_of(order, least) if order.direct else least
        for block in range(group, sets * depth, sets):
            # The jitter keeps a periodic row from showing the sample the same phase each time.
            jitter = ((block + seed + 1) * 40503 & 0xFFFF) * (stride - BLOCK + 1) >> 16 & -16
            other = v.loaded(source, block * stride + jitter, BLOCK, BLOCK)
            other = other if order.direct else keys_of(order, other)
            pto.TSEL(least, v.where(other, v.GT if order.direct and order.descending else v.LT, least), other, least)
        least = keys_of(order, least) if order.direct else least
        pto.TINSERT(minima, v.converted(least, minima.dtype), 0, group * BLOCK)
    pto.TROWSORT(minima, minima)
    return minima


def _collect(
    order: Order,
    source: pto.Tensor,
    k: int,
    bound: int,
    tied: bool,
    keys: pto.Tile,
    positions: pto.Tile,
    sizes: Sizes,
    spare: int,
) -> int:
    """Gather keys up to the bound, in the row's order. If there are k, the k best are among k + spare of them."""
    n, count, start = source.shape[0], 0, 0
    strict = False  # Once k candidates are in, later ties with the bound have lost.
    while start < n and not (strict and bound == order.first):
        # Where the bound is a common value, start small, so that few more than k of its ties are gathered.
        size = min(n - start, min((k + 7 & -8) + 3 * start, sizes.chunk) if tied and not strict else sizes.chunk)
        test = ceiling(order, bound - strict)
        chunk = comparable(order, v.loaded(source, start, size, sizes.chunk))
        found = v.selected_positions(under(order, chunk, test), start)
        start += size
        if found.valid_cols:
            v.put(keys, count, v.converted(keys_of(order, v.gathered(source, found)), keys.dtype))
            v.put(positions, count, found)
            count += found.valid_cols
        finished = start == n or (count >= k and bound == order.first)
        if count > (k + spare if finished else min(4 * k + 1024, 2 * k + sizes.chunk)):
            bound, count = radix.keep_smallest(keys, positions, k), k
        strict = count >= k
    return count


@pto.kernel
def top_k(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    k: int,
    sets: int,
    depth: int,
    rank: int,
    ordered: int,
    descending: pto.Const[bool],
    sizes: pto.Const[Sizes],
) -> None:
    """The outputs hold k results for each equal segment of a row, in the row's order unless `ordered`.

    `sets`, `depth` and `rank` are the `sample_plan` of a whole segment.
    """
    order = order_of(x.dtype, descending)
    segments = values.shape[2] // k
    segment_length = x.shape[2] // segments
    first, stop = v.share(x.shape[0] * x.shape[1] * segments)
    for task in range(first, stop):
        row, segment = (task, 0) if segments == 1 else (task // segments, task % segments)
        outer, inner = v.split(row, x.shape[1])
        length = tile_sort.length_of(lengths, outer, inner, x.shape[2])
        start = min(segment * segment_length, length)
        source = x[outer, inner, start : length if segment + 1 == segments else min(start + segment_length, length)]
        results = (
            values[outer, inner, segment * k : segment * k + k],
            indices[outer, inner, segment * k : segment * k + k],
        )
        n = source.shape[0]
        count = min(k, n)
        if count:
            plan = (sets, depth, rank)
            if n < segment_length:
                plan = sample_plan(n, count)
            positions = _best_positions(order, source, count, plan, task, ordered, sizes)
            tile_sort.store_results(*results, source, positions, start)
        tile_sort.pad_results(order, *results, count, sizes.most)


def _best_positions(
    order: Order, source: pto.Tensor, k: int, plan: tuple[int, int, int], seed: int, ordered: int, sizes: Sizes
) -> pto.Tile:
    sets, depth, rank = plan
    minima = _group_minima(order, source, source.shape[0], sets, depth, seed)
    keys, positions = pto.Tile(minima.dtype, (1, sizes.capacity)), pto.Tile(I32, (1, sizes.capacity))
    spare = k // 4 + 48 if ordered else 0  # A few extra candidates are cheaper to sort than to drop.
    while True:
        bound, tied = order.last, True
        if rank < minima.valid_cols:
            bound = minima[0, rank]
            tied = minima[0, min(rank + rank // 2 + 3, minima.valid_cols - 1)] == bound
        if _collect(order, source, k, bound, tied, keys, positions, sizes, spare) >= k:
            break
        rank = minima.valid_cols - 1 if rank < minima.valid_cols - 1 < 2 * rank + BLOCK else 2 * rank + BLOCK
    if ordered:
        v.assign(positions, v.gathered(positions, tile_sort.sorted_columns(order, keys, k)))
    return positions
