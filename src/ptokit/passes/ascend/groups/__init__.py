"""Split an automatic kernel that has both Vec and cube tiles between the three cores of a group.

Every step but the last keeps one sequential body with the author's meaning.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from ptokit import ir
from ptokit.passes.ascend.groups.channels import with_channels
from ptokit.passes.ascend.groups.extents import with_extents_in_variables
from ptokit.passes.ascend.groups.meetings import meeting_at_signals, with_meetings
from ptokit.passes.ascend.groups.pipelining import Pipeliner
from ptokit.passes.ascend.groups.projection import in_halves
from ptokit.passes.ascend.groups.sharing import find_shares, halved, with_whole_regions_checked
from ptokit.passes.known_values import KnownValues

# An answer passes through global memory twice, which can take longer than a round's own work.
LONGEST_LAG = 2


class Plan(NamedTuple):
    """A loop may wait `lag` rounds for an answer, and with `direct` a ring may lie on the chip. Both take room."""

    lag: int
    direct: bool


def plans(target: str) -> list[Plan]:
    """The quickest first."""
    return [Plan(LONGEST_LAG, True)] * (target == "a5") + [Plan(lag, False) for lag in range(LONGEST_LAG, -1, -1)]


@ir.verified(ir.Stage.INSTRUCTIONS)
def split_between_cores(program: ir.Program, plan: Plan) -> ir.Program:
    assert program.target is not None
    written = {tensor.memory for tensor in ir.written_tensors(program)}
    body = KnownValues(with_channels(program.body, program.target)).body
    shares = find_shares(body)
    body = with_extents_in_variables(with_whole_regions_checked(body, shares))
    body = with_meetings(dataclasses.replace(program, body=meeting_at_signals(body)), shares, written)
    body, halves = halved(body, shares)
    shares = {half: shares[tile] for tile, half in halves.items()}
    temporaries = frozenset(halves.get(tile, tile) for tile in program.temporaries)
    pipeliner = Pipeliner(temporaries, plan.lag)
    body = pipeliner.block(body)
    shares |= {copy: shares[tile] for copy, tile in pipeliner.copies.items() if tile in shares}
    program = dataclasses.replace(program, body=body, temporaries=temporaries)
    return in_halves(program, shares, written, pipeliner.most_in_flight, plan.direct)
