"""What Ascend's C++ library does and allows beyond an instruction's declaration.

ptokit's own scheduling relies on none of it. Kernels that are written in C++ do, so their checker must know it.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ptokit.dtypes import F16, F32, is_float
from ptokit.ir import BLayout
from ptokit.isa.model import Form
from ptokit.isa.targets import ALIGNMENT
from ptokit.isa.traits import Trait

_BY_ROW = {f"TROWEXPAND{name}" for name in ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN", "EXPDIF")}


class Inside(NamedTuple):
    # The scalar unit first waits for the vector pipe, and that pipe then waits for the scalar unit.
    starts_on_scalar_unit: bool = False
    # The operand that it first spreads into scratch, before a barrier on the vector pipe. Without a tmp, that scratch
    # is the reserved top of the Vec buffer, with one block for each row.
    spreads: str | None = None
    ends_with_barrier: bool = False


def as_library_allows(form: Form, has_tmp: bool) -> Form:
    """Without a tmp, TCI is a scalar loop, which also counts in floats. With one, TMRGSORT merges into it."""
    if form.name == "TCI" and not has_tmp:
        return dataclasses.replace(form, types={chip: (*types, F16, F32) for chip, types in form.types.items()})
    if form.name == "TMRGSORT" and has_tmp:
        return dataclasses.replace(form, traits=form.traits | Trait.STAGED, distinct=(), distinct_on_chip=())
    return form


def inside(form: Form, arguments: Mapping[str, Any], target: str) -> Inside:
    if target != "a2a3":
        return Inside()
    if form.name == "TROWEXPAND":  # Rows of a single block are filled by one vector instruction instead.
        dst = arguments["dst"]
        return Inside(starts_on_scalar_unit=dst.shape[1] * dst.dtype.itemsize > ALIGNMENT)
    if form.name in _BY_ROW and arguments["src1"].layout is BLayout.ColMajor:
        return Inside(spreads="src1")
    return Inside(ends_with_barrier=form.name in ("TROWSUM", "TROWMAX", "TROWMIN") and is_float(arguments["src"].dtype))
