"""The tile that the library is to see for each operand.

ptokit lets a source be larger than the region that an instruction reads, and lets tiles differ in ways that the
library's types do not. Such an operand is passed as a second name for the same bytes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ptokit import ir
from ptokit.backends.ascend.expressions import Scalars, element_type
from ptokit.backends.ascend.text import Names
from ptokit.isa.enums import Coalesce
from ptokit.isa.model import Form
from ptokit.isa.traits import Region, Role, Spread, Trait
from ptokit.passes.ascend.aliases import Alias, base_of
from ptokit.passes.ascend.forms import COPY_BYTES, match_mask_bytes
from ptokit.passes.ascend.layouts import are_plain
from ptokit.passes.known_values import Known, value_of


def _wanted_region(form: Form, name: str, given: Mapping[str, Any]) -> Region:
    """The valid region from which the library takes an operand's extents, or which it asserts."""
    if region := form.chip.regions(**form.declared(given)).get(name):
        return region
    operand = form.operand(name)
    if operand.spread in (None, Spread.FIRST):
        return None, None
    ranged = given[form.over]
    if operand.spread is Spread.PER_ROW:
        return ranged.rows, None if operand.access.writes else ir.ONE
    return None if operand.spread is Spread.PER_COL else ranged.rows, ranged.cols


def _largest_shape(form: Form, name: str, given: Mapping[str, Any], target: str) -> tuple[int, int]:
    """The greatest physical shape that the library takes for an operand."""
    tile: ir.Tile = given[name]
    if form.chip.one_row:
        return 1, tile.shape[1]
    other: ir.Tile = given[form.chip.within(target=target, **form.declared(given)).get(name, name)]
    return other.shape if are_plain(tile, other) else tile.shape


class Operands:
    def __init__(self, names: Names, scalars: Scalars, target: str) -> None:
        self._names, self._scalars, self._target = names, scalars, target

    def text(self, form: Form, name: str, given: Mapping[str, Any], known: Known) -> str:
        tile, dst = given[name], given.get("dst", given[name])
        text = self._seen(tile)
        if form is COPY_BYTES:
            if dst.layout is ir.BLayout.ColMajor or dst.dtype.itemsize == 8:
                return f"whole_words({text})"
            return text if name == "dst" else f"like({self._seen(dst)}, {text})"
        model = given[form.chip.same_type.get(name, name)]
        if (tile.shape, tile.pad) != (model.shape, model.pad):
            return f"like({self._seen(model)}, {text})"
        if form.operand(name).role is Role.PREDICATE:
            return self._predicate(form, name, given, known)
        if name == "idx" and given.get("coalesce") is Coalesce.Row:
            return f"row_indices({text})"
        if name == "tmp" and "counts" in given and self._target == "a2a3":
            return f"match_mask<{match_mask_bytes(given['src'])}>({text})"
        if name != "tmp" or self._target == "a2a3":
            text = self._cut(text, tile, _wanted_region(form, name, given), known)
        rows, cols = map(min, tile.shape, _largest_shape(form, name, given, self._target))
        text = text if (rows, cols) == tile.shape else f"narrowed<{rows}, {cols}>({text})"
        long_move = Trait.WHOLE_COPY in form.traits and tile.dtype.itemsize == 8 and are_plain(dst, given["src"])
        return f"as<int32_t>({text})" if long_move else text

    def _seen(self, tile: ir.Tile) -> str:
        text = self._names[base_of(tile)]
        if isinstance(tile, Alias):
            text = f"transposed({text})" if tile.flipped else text
            return f"as<{element_type(tile.dtype)}>({text})" if tile.dtype != tile.base.dtype else text
        return text

    def _predicate(self, form: Form, name: str, given: Mapping[str, Any], known: Known) -> str:
        mask = given[name]
        dtype = form.chip.predicate_types(**form.declared(given)).get(name, mask.dtype)
        text = self._seen(mask) if mask.dtype == dtype else f"as<{element_type(dtype)}>({self._seen(mask)})"
        rows, width = _wanted_region(form, name, given)
        if width is None or given[form.over].shape[0] == 1:
            return text
        if width.is_const and width.value > mask.nbytes // mask.shape[0]:
            return text
        return self._cut(text, mask, (rows, width), known if mask.dtype == dtype else {})

    def _cut(self, text: str, tile: ir.Tile, wanted: Region, known: Known) -> str:
        own = tile.rows, tile.cols
        sides = [have if side is None else side for have, side in zip(own, wanted, strict=True)]
        values = [value_of(side, known) for side in sides]
        if values == [value_of(have, known) for have in own]:
            return text
        shown = (value if value.is_const else side for side, value in zip(sides, values, strict=True))
        return f"cut({text}, {', '.join(map(self._scalars.text, shown))})"
