"""The tile that the library is to see for each operand.

ptokit lets a source be larger than the region that an instruction reads, and lets tiles differ in ways that the
library's types do not. Such an operand is passed as a second name for the same bytes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from ptokit import ir
from ptokit.backends.ascend.expressions import Scalars, element_type
from ptokit.backends.ascend.regions import Known, value_of
from ptokit.backends.ascend.text import Names
from ptokit.dtypes import F16, F32, I32, U8
from ptokit.isa.enums import Coalesce, GatherAxis
from ptokit.isa.model import Form
from ptokit.passes.ascend.aliases import Alias, base_of
from ptokit.passes.ascend.forms import COPY_BYTES, match_mask_bytes
from ptokit.passes.ascend.traps import SAME_TYPE, period_of
from ptokit.passes.ascend.windows import are_plain

# Rows and columns. None is a side that does not matter.
Region: TypeAlias = tuple[ir.Expr | None, ir.Expr | None]
_ELEMENTWISE = ("tile-tile", "unary", "tile-scalar", "convert", "broadcast")


def _wanted_region(form: Form, name: str, given: Mapping[str, Any]) -> Region:
    """The valid region from which the library takes an operand's extents, or which it asserts."""
    tile = given[name]
    dst, src = given.get("dst", tile), given.get("src", given.get("src0", tile))
    by_row = form.name.startswith("TROW") or name in ("scale", "offset")
    if name == "tmp":
        return (dst.rows, dst.cols) if form.name in ("TXOR", "TXORS") else (None, None)
    if form.family == "reduce" and name != "src":
        return (src.rows, None) if by_row else (None, src.cols)
    if (form.family == "broadcast" and name in ("src", "src1")) or name in ("scale", "offset"):
        return (dst.rows, ir.ONE) if by_row else (None, dst.cols)
    if (form.family in _ELEMENTWISE or form.name in ("TSEL", "TSELS")) and name not in ("dst", "mask"):
        return dst.rows, dst.cols
    if form.family == "partial" and not name.startswith("dst"):
        reach = given[name.removesuffix("_index")]
        return ir.minimum(reach.rows, dst.rows), ir.minimum(reach.cols, dst.cols)
    match form.name, name:
        case "TCMP", "src1":
            return src.rows, src.cols
        case (("TSORT32" | "THISTOGRAM"), "dst"):
            return src.rows, None
        case "TSORT32", "idx":
            return ir.select(tile.rows.eq(1), 1, src.rows), src.cols
        case "TMRGSORT", "dst" if "block_len" in given:
            return None, src.cols
        case "TGATHER", "dst" if "pattern" in given:
            return None, ir.const(tile.shape[1])
        case "TSCATTER", "src" if "pattern" in given:
            period = period_of(given["pattern"])
            return (dst.rows, dst.cols // period) if given["axis"] is GatherAxis.ROW else (dst.rows // period, dst.cols)
    return None, None


def _largest_shape(form: Form, name: str, given: Mapping[str, Any], target: str) -> tuple[int, int]:
    """The greatest physical shape that the library takes for an operand."""
    tile: ir.Tile = given[name]
    if form.name == "TMRGSORT" or (form.name, name) == ("TCI", "dst"):
        return 1, tile.shape[1]
    bounds = {("TEXTRACT", "dst"): "src", ("TINSERT", "src"): "dst"}
    if target == "a2a3":
        bounds |= {("TMOV", "dst"): "src", ("TMOV", "src"): "dst"}
    if form.name == "TSORT32" and given["src"].shape[0] == 1:
        bounds |= {("TSORT32", "src"): "idx", ("TSORT32", "idx"): "src"}
    other: ir.Tile = given[bounds.get((form.name, name), name)]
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
        model = given[SAME_TYPE.get(form.name, {}).get(name, name)]
        if (tile.shape, tile.pad) != (model.shape, model.pad):
            return f"like({self._seen(model)}, {text})"
        if name == "mask" or (name == "dst" and form.name == "TCMPS"):
            return self._predicate(form, tile, given, known)
        if (form.name, name, tile.dtype) == ("TCMP", "dst", U8) and given["src0"].dtype not in (I32, F16, F32):
            return f"as<uint32_t>({text})"  # The CPU simulator takes no other for these.
        if name == "idx" and given.get("coalesce") is Coalesce.Row:
            return f"row_indices({text})"
        if name == "tmp" and "counts" in given and self._target == "a2a3":
            return f"match_mask<{match_mask_bytes(given['src'])}>({text})"
        if name != "tmp" or self._target == "a2a3":
            text = self._cut(text, tile, _wanted_region(form, name, given), known)
        rows, cols = map(min, tile.shape, _largest_shape(form, name, given, self._target))
        text = text if (rows, cols) == tile.shape else f"narrowed<{rows}, {cols}>({text})"
        long_move = form.name == "TMOV" and tile.dtype.itemsize == 8 and are_plain(dst, given["src"])
        return f"as<int32_t>({text})" if long_move else text

    def _seen(self, tile: ir.Tile) -> str:
        text = self._names[base_of(tile)]
        if isinstance(tile, Alias):
            text = f"transposed({text})" if tile.flipped else text
            return f"as<{element_type(tile.dtype)}>({text})" if tile.dtype != tile.base.dtype else text
        return text

    def _predicate(self, form: Form, mask: ir.Tile, given: Mapping[str, Any], known: Known) -> str:
        """As bytes, since a5's TSEL steps between rows by that unit. Its CPU simulator needs exact widths too."""
        text = self._seen(mask) if mask.dtype == U8 else f"as<uint8_t>({self._seen(mask)})"
        ranged = given[form.typed]
        if ranged.shape[0] == 1 or form.name == "TSELS":
            return text
        width = (ranged.cols + 7) >> 3 if form.name == "TSEL" else ir.const(ranged.shape[1] // 8)
        if width.is_const and width.value > mask.nbytes // mask.shape[0]:
            return text
        return self._cut(text, mask, (ranged.rows, width), known if mask.dtype == U8 else {})

    def _cut(self, text: str, tile: ir.Tile, wanted: Region, known: Known) -> str:
        own = tile.rows, tile.cols
        sides = [have if side is None else side for have, side in zip(own, wanted, strict=True)]
        values = [value_of(side, known) for side in sides]
        if values == [value_of(have, known) for have in own]:
            return text
        shown = (value if value.is_const else side for side, value in zip(sides, values, strict=True))
        return f"cut({text}, {', '.join(map(self._scalars.text, shown))})"
