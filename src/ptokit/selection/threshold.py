"""Top-k against a threshold: read the row once, and keep only what beats a bound.

The first bound comes from a sample. Whenever the candidates outgrow their pool, radix select keeps the best k
and tightens the bound. If the sample's bound lets fewer than k through, the row is read again with a looser one,
and in the end with none.
"""

import math
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.selection import radix
from ptokit.selection.contract import Order, ceiling, keys_of
from ptokit.selection.rows import Results, Row, length_at, length_of, my_segments, only, undefined
from ptokit.selection.tuning import Tuning

BLOCK = 32  # Neighbours that are sampled together.
MAX_GROUPS = 512


class Sample(NamedTuple):
    """Each of `sets` × BLOCK groups holds `depth` elements. The bound is the groups' minimum at `rank`.

    A group's minimum is one element, so the r-th least minimum has at least r elements at or below it.
    """

    sets: int
    depth: int
    rank: int


def capacity_for(k: int, chunk: int) -> int:
    """The pool that `top_k` needs."""
    return 2 * (k + chunk)


def sample_for(n: int, k: int) -> Sample:
    """How to bound the k-th key of n. On short rows the groups cover everything, and the bound is certain."""
    blocks = n // BLOCK
    if 2 * k <= min(MAX_GROUPS, n) and n <= 1024 + 32 * k:
        sets = min(1 << ((2 * k - 1) // BLOCK).bit_length(), blocks)
        return Sample(sets, blocks // max(sets, 1), k - 1)
    # About here a further block, which is a cache miss, costs what it saves in candidates.
    sampled = min(blocks // 4, int(math.sqrt(n / 160) + 0.35 * math.sqrt(math.sqrt(k * n))) + 1)
    sampled = min(sampled, MAX_GROUPS // 2 * n // (BLOCK * k))  # Leave half of the groups without a winner.
    winners = k * sampled * BLOCK / n
    sets = min(1 << (int(3 * winners + 16) // BLOCK).bit_length(), MAX_GROUPS // BLOCK, sampled)
    if sets == 0:
        return Sample(0, 0, 0)
    depth, groups = sampled // sets, sets * BLOCK
    winners = k * depth * groups / n
    hits = winners * groups / (groups + (winners - winners / depth) / 2)
    return Sample(sets, depth, int(hits + 2.7 * math.sqrt(hits) + 1.5))


def _block_of_keys(order: Order, row: Row, start: int) -> pto.Tile:
    """A missing element has the last key, and so does what lies past the end of the block's fragment."""
    if row.is_plain:
        return keys_of(order, row.load(start, BLOCK, BLOCK))
    part, block = row.stretch(start, BLOCK), pto.full(BLOCK, order.last, order.key_type)
    present, keys = part.takes_part(BLOCK), keys_of(order, part.values(BLOCK))
    block[:, : part.length] = keys if present is None else pto.where(present, keys, order.last)
    return block


def _group_minima(order: Order, row: Row, sample: Sample, seed: int) -> pto.Tile:
    minima, blocks = undefined(order.wide_type, MAX_GROUPS, sample.sets * BLOCK), sample.sets * sample.depth
    direct = order.direct and row.is_plain
    stride, reverse = row.length // max(blocks, 1), direct and order.descending
    # Direct comparisons pass NaNs over. That can only loosen the bound, or make it miss.
    worst = (-math.inf if reverse else math.inf) if direct else order.last
    for group in range(sample.sets):
        least = pto.full(BLOCK, worst, order.dtype if direct else order.key_type)
        for block in range(group, blocks, sample.sets):
            # The jitter keeps a periodic row from showing the sample the same phase each time.
            jitter = ((block + seed + 1) * 40503 & 0xFFFF) * (stride - BLOCK + 1) >> 16 & -16
            start = block * stride + jitter
            other = row.load(start, BLOCK, BLOCK) if direct else _block_of_keys(order, row, start)
            least = pto.where(other > least if reverse else other < least, other, least)
        keys = keys_of(order, least) if direct else least
        minima[:, group * BLOCK : group * BLOCK + BLOCK] = keys.astype(minima.dtype)
    return minima


def collect(
    order: Order, row: Row, k: int, spare: int, bound: int, tied: bool, pool: radix.Pool, tuning: Tuning
) -> int:
    """Gather keys up to the bound, and return how many. If there are k, the k best are among at most k + spare.

    `tied` says that the bound may be a common key.
    """
    n, count, start, chunk = row.length, 0, 0, tuning.chunk
    strict = False  # Once k candidates are in, later ties with the bound have lost.
    while start < n and not (strict and bound == order.first):
        # A common bound starts with small reads, so that few more than k of its ties are gathered.
        size = min(n - start, min((k + 7 & -8) + 3 * start, chunk) if tied and not strict else chunk)
        test, part = ceiling(order, bound - strict), row.stretch(start, size)
        present, values = part.takes_part(chunk), part.values(chunk)
        found = pto.arange_like(values)[only(test.admits(values), present)]
        if found.valid_cols:
            pool.put(count, keys_of(order, part.gather(found)), found + start)
            count += found.valid_cols
        start += part.length
        finished = start == n or (count >= k and bound == order.first)
        if count > (k + spare if finished else min(4 * k + 1024, 2 * k + chunk)):
            bound, column = radix.select(order, pool.keys, k - 1, tuning)
            pool.keep(radix.not_after(pool.keys, bound, column))
            count = k
        strict = count >= k
    return count


def best_columns(order: Order, row: Row, k: int, sample: Sample, seed: int, ordered: int, tuning: Tuning) -> pto.Tile:
    """The columns of a row's best k: best first if `ordered`, and otherwise in the row's order.

    They are fewer if so many elements are missing.
    """
    minima, rank = tuning.sorted_keys(order, _group_minima(order, row, sample, seed)), sample.rank
    pool, last = radix.new_pool(order.wide_type, tuning.capacity), minima.valid_cols - 1
    spare = k // 4 + 48 if ordered else 0  # A few extra candidates are cheaper to sort than to drop.
    while True:
        bound, tied = order.last, True
        if rank <= last:
            bound = minima[0, rank]
            tied = minima[0, min(rank + rank // 2 + 3, last)] == bound
        count = collect(order, row, k, spare, bound, tied, pool, tuning)
        if count >= k or (row.valid is not None and bound == order.last):
            break
        rank = last if rank < last < 2 * rank + BLOCK else 2 * rank + BLOCK
    columns = pool.positions
    if row.valid is not None and count == 0:
        columns.set_valid(1, 0)
    elif ordered:
        columns = columns[tuning.stable_order(order, pool.keys, min(k, count))]
    return columns


@pto.kernel
def top_k(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    k: int,
    sets: int,
    depth: int,
    rank: int,
    ordered: int,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """The outputs hold k results for each equal segment of a row. `sets`, `depth` and `rank` sample a whole one."""
    order = tuning.order(x.dtype, descending)
    for at, number, segment in my_segments(x, values.shape[2] // k, marks, fragments):
        row = segment.before(length_at(lengths, at, length_of(x, fragments)))
        slots = slice(number * k, number * k + k)
        results, count = Results(values[at][slots], indices[at][slots]), min(k, row.length)
        if count:
            sample = sample_for(row.length, count) if row.length < segment.length else Sample(sets, depth, rank)
            columns = best_columns(order, row, count, sample, at[1] + number, ordered, tuning)
            results.take(0, row, columns)
            count = columns.valid_cols
        results.pad(order, count, tuning.chunk)
