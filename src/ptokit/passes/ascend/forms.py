"""Instructions as the chips have them, where that is not how the language has them."""

import dataclasses
from typing import Any

from ptokit import ir
from ptokit.dtypes import U8, U32, DType
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.costs import path_costs
from ptokit.isa.enums import ScatterConflict
from ptokit.isa.model import Data, Form
from ptokit.isa.targets import ALIGNMENT, aligned


def form_of(name: str, having: str) -> Form:
    return next(form for form in INSTRUCTIONS[name] if any(part.name == having for part in form.parts))


# A chip's TRESHAPE makes dst another name for src, so a copy is a TMOV from such a name.
COPY_BYTES = dataclasses.replace(form_of("TRESHAPE", "dst"), name="TMOV", pipe=ir.Pipe.V, costs=path_costs)

_MATCHES = form_of("TGATHER", "counts")


class _InBytes:
    def __init__(self, counts: Data) -> None:
        self.dtype, self._counts = counts.dtype, counts

    def write(self, values: Any) -> None:
        self._counts.write(values * 4)


def match_mask_bytes(src: ir.Tile) -> int:
    return aligned(-(-src.shape[1] // 64) * 8, U8)


def _a2a3_scratch(src: ir.Tile, **others: object) -> tuple[DType, tuple[int, int]]:
    """A predicate, and behind it every position and then k."""
    return U8, (1, match_mask_bytes(src) + src.nbytes + ALIGNMENT)


# The compare form of TGATHER on one row of 32-bit integers, which is all that the export asks of it.
MATCHES = {
    "a5": dataclasses.replace(
        _MATCHES,
        reference=lambda counts, **others: _MATCHES.reference(counts=_InBytes(counts), **others),
        scratch=lambda **others: (U32, (1, 1)),
    ),
    "a2a3": dataclasses.replace(
        _MATCHES, scratch=_a2a3_scratch, chip=_MATCHES.chip._replace(starts_on_scalar_unit=("a2a3",))
    ),
}

_SCATTER = form_of("MSCATTER", "conflict")
# On a2a3 it has no `conflict` option, and writes one element or row after another.
IN_ORDER_SCATTER = dataclasses.replace(
    _SCATTER, reference=lambda **given: _SCATTER.reference(**given | {"conflict": ScatterConflict.Last})
)
