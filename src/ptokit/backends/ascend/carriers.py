"""Operands that C++ wants in another shape than the IR's: arrays, ConvTiles, 4-bit tiles and five-axis tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ptokit import ir
from ptokit.backends.ascend.expressions import element_type
from ptokit.backends.ascend.text import Names, wrapped
from ptokit.dtypes import F16, FLOAT4S, I8, U8, U32, name_of
from ptokit.isa.conv_tiles import A5_FIELDS, FIELDS
from ptokit.isa.enums import Layout
from ptokit.isa.model import Form, Kind
from ptokit.isa.tiles import holds_scales
from ptokit.isa.traits import Role, Trait

HEADER = "ptokit-formats.hpp"
_TRAITS = Trait.FROM_LAYOUT | Trait.ENCODES_BLOCKS | Trait.BOXES_SCALES | Trait.PATCHES | Trait.LATCHES


def needs_header(block: ir.Block) -> bool:
    return any(
        holds_scales(step.tile) if isinstance(step, ir.Declare) else step.form.traits & _TRAITS
        for step in ir.walk(block)
        if isinstance(step, ir.Declare | ir.Call)
    )


class Carriers:
    """`texts` has each operand of a call as C++, once the statements in `lines` have run."""

    def __init__(
        self, form: Form, given: Mapping[str, Any], texts: Mapping[str, str], names: Names, target: str
    ) -> None:
        self._form, self._given, self._names, self._target = form, given, names, target
        self.texts, self.lines = dict(texts), list[str]()
        for part in form.written_operands:
            if part.kind is Kind.ARRAY:
                items = [texts[item.name] for item in form.operands if item.within == part.name]
                self.texts[part.name] = names.fresh(part.name)
                self.lines += wrapped(f"{element_type(U32)} {self.texts[part.name]}[] = {{", items, "};")
            elif part.kind is Kind.CONV_TILE:
                self._conv_tile(part.name)
            elif form.traits & (Trait.MULTIPLIES | Trait.ENCODES_BLOCKS) and given[part.name].dtype in FLOAT4S:
                self.texts[part.name] = f"in_pairs<{name_of(given[part.name].dtype)}_t>({texts[part.name]})"
        if Trait.ENCODES_BLOCKS in form.traits:  # The library's simulator takes these only as bytes.
            for role, dtype in (("dst", I8), ("exp", U8)):
                if given[role].dtype not in (dtype, *FLOAT4S):
                    self.texts[role] = f"as<{element_type(dtype)}>({texts[role]})"
        elif Trait.FROM_LAYOUT in form.traits:
            self._laid_out(given["layout"])
        elif Trait.BOXES_SCALES in form.traits and given["dst"].inner_layout is ir.SLayout.NoneBox:
            self.texts["dst"] = f"in_boxes({texts['dst']})"

    def _named(self, role: str, hint: str, value: str) -> str:
        self.texts[role] = name = self._names.fresh(hint)
        self.lines.append(f"auto {name} = {value};")
        return name

    def _conv_tile(self, role: str) -> None:
        texts, given = self.texts, self._given
        if role in given:
            shape = ", ".join(texts[name] for name in ("c1", "fmap_h", "fmap_w"))
            name = self._named(role, f"{given[role].name}_fields", f"feature_map({texts[role]}, {shape})")
        else:
            name = self._named(role, "fields", f"FeatureMap<{element_type(given.get('element', F16))}, 1>()")
        for field in (part.name for part in self._form.operands if part.role is Role.FIELD):
            is_default = given[field].is_const and given[field].payload == FIELDS[field].default
            if FIELDS[field].setter and not is_default and (self._target == "a5" or field not in A5_FIELDS):
                self.lines.append(f"{name}.{FIELDS[field].setter}{texts[field]});")

    def _laid_out(self, layout: Layout) -> None:
        tile, view, name = self.texts["dst"], self.texts["src"], self._given["src"].name
        if layout in (Layout.NC1HWC0, Layout.FRACTAL_Z):
            self._named("dst", f"{self._given['dst'].name}_planes", f"room_for_planes({tile}, {view})")
            self._named("src", f"{name}_planes", f"global_planes({view})")
        else:
            self._named("src", f"{name}_scales", f"global_scales<Layout::{layout.name}>({tile}, {view})")
