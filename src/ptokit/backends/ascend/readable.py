"""From a scheduled block to the statements that are printed."""

from __future__ import annotations

from typing import NamedTuple

from ptokit import ir
from ptokit.backends.ascend import tidy, variables
from ptokit.backends.ascend.empty import without_empty_calls
from ptokit.backends.ascend.folding import Folded
from ptokit.backends.ascend.same_tiles import with_tiles_reused
from ptokit.passes.ascend.temporaries import unread_results
from ptokit.passes.known_values import Known


class Given(NamedTuple):
    """What a scheduled program does not say: the values of any extents and scalars, and who placed its tiles."""

    fixed: Known
    is_automatic: bool


def _size(block: ir.Block) -> int:
    return sum(1 for _ in ir.walk(block))


def _simplified(block: ir.Block) -> ir.Block:
    """Each step can give the others more to do."""
    while True:
        size = _size(block)
        block = tidy.with_regions_set_once(tidy.structured(tidy.without_dead_code(Folded(block).body)))
        block = variables.without_aliases(variables.with_choices(variables.without_copies(block)))
        if _size(block) >= size:
            return tidy.without_dead_code(block)


def without_needless_work(block: ir.Block, fixed: Known) -> ir.Block:
    """For an automatic kernel before it is scheduled, so that no event is spent on what would not be printed."""
    kept = unread_results(block)
    return tidy.without_unused(tidy.without_dead_writes(tidy.without_unused(Folded(block, fixed).body), kept))


def readable(block: ir.Block, given: Given) -> ir.Block:
    """These do what the block does, without its checks."""
    kept = unread_results(block)  # An author may write an instruction only to time it.
    block = _simplified(Folded(without_empty_calls(tidy.structured(block)), given.fixed).body)
    if given.is_automatic:
        block = tidy.without_dead_code(tidy.without_dead_writes(block, kept))
    block = with_tiles_reused(block)
    if given.is_automatic:
        block = tidy.without_added_zeros(block)
    return variables.with_better_names(_simplified(variables.with_names_reused(_simplified(block))))
