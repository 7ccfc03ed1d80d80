"""Keep empty regions from the instructions that a chip does not run on them.

A transfer or a product of no elements is illegal there, and a reduction of an empty line writes nothing.
"""

from __future__ import annotations

from ptokit import ir
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.devices import form_of
from ptokit.isa.traits import Spread, Trait
from ptokit.passes.ascend.aliases import call_through_aliases, seen_arguments
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.pipes import pipe_of


def _of_empty_lines(call: ir.Call) -> ir.Block:
    """What a reduction gives when its source has lines, and nothing in them."""
    given, identity = seen_arguments(call), call.form.chip.identity
    if identity is None:
        return []
    dst, src = given["dst"], given["src"]
    fill = call_through_aliases(*bind(INSTRUCTIONS["TEXPANDS"], (dst, identity(dst.dtype)), {}, None))
    fill.location = call.location
    lines = src.rows if call.form.operand("dst").spread is Spread.PER_ROW else src.cols
    return [ir.If(lines > 0, [fill], [], location=call.location)]


def _guarded(call: ir.Call) -> ir.Statement:
    form, given = call.form, seen_arguments(call)
    off_the_vector_unit = pipe_of(call) not in (ir.Pipe.V, ir.Pipe.S) and Trait.PADS not in form.traits
    if form_of(call):  # The library tests these itself.
        return call
    if not (off_the_vector_unit or Trait.REDUCES in form.traits or form.chip.needs_elements):
        return call
    ranged = given[form.over]
    if isinstance(ranged, ir.View):
        ranged = given["src"]
    return ir.If((ranged.rows > 0) & (ranged.cols > 0), [call], _of_empty_lines(call), location=call.location)


def without_empty_calls(block: ir.Block) -> ir.Block:
    """The tests that cannot fail are folded away afterwards."""
    return rewritten(block, lambda _, step: [_guarded(step) if isinstance(step, ir.Call) else step])
