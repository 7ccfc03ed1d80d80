"""What is written in the one place that uses it, and gets no declaration."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ptokit import ir
from ptokit.backends.ascend.functions import Give
from ptokit.backends.ascend.same_tiles import placed_once
from ptokit.backends.ascend.variables import is_unnamed, unchanged_after
from ptokit.dtypes import I64
from ptokit.ir.naming import Authored
from ptokit.isa.cpp import written_options
from ptokit.isa.model import Form
from ptokit.passes.ascend.aliases import seen_arguments
from ptokit.passes.mentions import Thing, mentioned_in, mentions

# The template parameters of TGATHER by comparison and by pattern, of a merge of lists, and of TCI.
_DEDUCED_WITH = frozenset(("counts", "pattern", "exhausted", "descending"))
_SCALAR_USERS = (ir.Assign, ir.If, ir.WriteElement, ir.SetValid, Give)


def deduces_types(form: Form) -> bool:
    """Whether ptokit-kernel.hpp has an overload whose template arguments are only the options."""
    return not _DEDUCED_WITH.isdisjoint(form.template)


def named_types(form: Form, given: Mapping[str, Any]) -> tuple[str, ...]:
    """The operands whose types a call spells out, which therefore need names."""
    return form.template if written_options(form, given) and not deduces_types(form) else ()


def inline_scratch(body: ir.Block, given: Collection[Thing]) -> dict[ir.Tile, ir.Expr]:
    """The address of each tile that is only one instruction's `tmp`, unless the call has to name its type."""
    counts, addresses = mentioned_in(body), placed_once(body)
    calls = (step for step in ir.walk(body) if isinstance(step, ir.Call))
    return {
        tmp: addresses[tmp]
        for call in calls
        if (tmp := call.arguments.get("tmp")) in addresses and addresses[tmp].is_const and tmp not in given
        if counts[tmp] == 3 and not isinstance(tmp.name, Authored)  # Its Declare, its Place and the call.
        if "tmp" not in named_types(call.form, seen_arguments(call))
    }


def inline_reads(body: ir.Block, given: Collection[Thing]) -> set[ir.Statement]:
    """The reads of an unnamed integer from a tile, whose one use follows with only scalar arithmetic between."""
    counts, found = mentioned_in(body), set[ir.Statement]()
    for block in (body, *(nested for step in ir.walk(body) for nested in step.blocks())):
        for at, read in enumerate(block):
            if type(read) is not ir.ReadElement or not isinstance(read.buffer, ir.Tile):
                continue
            variable, position = read.variable, read.row.leaves | read.col.leaves
            if variable.dtype != I64 or not is_unnamed(variable) or counts[variable] != 2 or variable in given:
                continue
            if any(isinstance(step, ir.ReadElement) and step.variable in position for step in found):
                continue
            for step in unchanged_after(block, at, position):
                if isinstance(step, _SCALAR_USERS) and variable in mentions(step):
                    found.add(read)
                if not isinstance(step, ir.Assign | ir.ReadElement):
                    break
    return found
