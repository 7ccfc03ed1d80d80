"""Use a crowded buffer's spare room to part the tiles that would make one pipe wait for another.

A half of a mixed kernel seldom has room to double its tiles, but its loops have stages that can take turns.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ptokit import ir
from ptokit.passes.scheduling.pipes import pipe_of
from ptokit.passes.scheduling.reuse import Chain, Lives

if TYPE_CHECKING:
    from ptokit.passes.scheduling.placement import Extent

# What sharing bytes costs, by the transfer pipes of the two chains together. Only the order of these matters much.
_LOAD_AFTER_STORE, _TRANSFER_AFTER_TRANSFER, _TRANSFER_AFTER_VECTOR = 8, 2, 1
_ROUNDS = 16  # How much more a wait counts for each loop that it is in.
_PASSES = 2


def _waits(lives: Lives, chains: list[Chain]) -> Iterator[tuple[int, int, int]]:
    """Pairs of chains, with the cost of their sharing bytes."""
    steps = [[step for tile in chain for step in lives.accesses[tile]] for chain in chains]
    depths = [max(map(lives.depth_of, own), default=0) for own in steps]
    pipes = [set(map(pipe_of, own)) for own in steps]
    if any(ir.Pipe.M in used for used in pipes):  # In the cube's own buffers, each tile follows the one before.
        for a, b in itertools.pairwise([*range(len(chains)), *[0] * (len(chains) > 2)]):
            yield a, b, _ROUNDS ** min(depths[a], depths[b])
        return
    transfers = [used & {ir.Pipe.MTE2, ir.Pipe.MTE3} for used in pipes]
    for a, b in itertools.combinations(range(len(chains)), 2):
        if both := transfers[a] | transfers[b]:
            cost = _TRANSFER_AFTER_TRANSFER if transfers[a] and transfers[b] else _TRANSFER_AFTER_VECTOR
            yield a, b, (_LOAD_AFTER_STORE if len(both) > 1 else cost) * _ROUNDS ** min(depths[a], depths[b])


def spread(
    lives: Lives, chains: list[Chain], rivals: list[set[int]], extents: list[Extent], capacity: int
) -> tuple[list[Extent], int]:
    """Move each chain in turn to where it waits least. Also returns the cost that is left."""
    extents = list(extents)
    costs: list[dict[int, int]] = [{} for _ in chains]
    for a, b, cost in _waits(lives, chains):
        costs[a][b] = costs[b][a] = cost

    def cost_at(number: int, place: Extent) -> int:
        return sum(cost for other, cost in costs[number].items() if place.meets(extents[other]))

    for number in sorted(range(len(chains)), key=lambda number: -max(costs[number].values(), default=0)) * _PASSES:
        if cost_at(number, here := extents[number]):
            size, taken = here.stop - here.start, {extents[other] for other in rivals[number] - {number}}
            starts = sorted({0, capacity - size, *(extent.stop for extent in extents)})
            places = (here._replace(start=start, stop=start + size) for start in starts if start + size <= capacity)
            free = [place for place in places if not any(map(place.meets, taken))]
            extents[number] = min([here, *free], key=functools.partial(cost_at, number))
    # A transfer also waits for the vector work that is done in place in its own chain.
    in_place = (chain for chain in chains if len(chain) > 1 and not lives.is_vector_only(chain))
    depths = (max(lives.depth_of(step) for tile in chain for step in lives.accesses[tile]) for chain in in_place)
    between = sum(map(cost_at, range(len(chains)), extents)) // 2
    return extents, between + sum(_TRANSFER_AFTER_TRANSFER * _ROUNDS**depth for depth in depths)
