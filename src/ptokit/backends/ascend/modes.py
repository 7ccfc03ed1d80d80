"""The state of a core that outlasts an instruction: its modes, and the scalar unit's cache.

ptokit's simulator has none of it, so these lines appear only in the C++.
"""

from __future__ import annotations

from collections.abc import Iterator

from ptokit import ir
from ptokit.isa.enums import Coalesce
from ptokit.isa.traits import Trait

_WHOLE_MASK = ("set_mask_norm();", "set_vector_mask(-1, -1);")


def at_start(target: str, cube: bool) -> Iterator[str]:
    yield "// An earlier kernel may have left the core in other modes than the library assumes."
    yield "set_atomic_none();"
    if target == "a5":
        yield f"set_loop_size_outto{'l1' if cube else 'ub'}(single_pass);"
    elif not cube:
        yield from _WHOLE_MASK


def ahead_of(call: ir.Call, target: str, written: set[int]) -> Iterator[str]:
    """`written` has the memories that the kernel writes."""
    if target in call.form.chip.starts_on_scalar_unit:
        yield "wait_for_vector_pipe();"
    if target == "a2a3" and Trait.TABLE in call.form.traits:
        given = call.arguments
        if given["coalesce"] is Coalesce.Elem and given["table"].tensor.memory in written:
            yield "drop_scalar_cache();"


def after(call: ir.Call, target: str) -> Iterator[str]:
    if target in call.form.chip.leaves_mask_set and "tmp" in call.arguments:
        yield from _WHOLE_MASK
