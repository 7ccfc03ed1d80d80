"""Tile instructions. The declarations say which exist, and what their operands and options are.

`pto.tmatmul.acc` is TMATMUL_ACC. `outs` has the operands that an instruction writes, and `ins` the others, each in
the declaration's order. Attributes are its options. The tables here hold only what the format spells otherwise.
"""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from ptokit import ir
from ptokit.dtypes import F32, F64, I64, U8, U16, U32, is_float
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.enums import Layout, MxQuantAlg, RoundMode
from ptokit.isa.model import Form, Kind, Operand, Option
from ptokit.isa.tiles import FRACTAL_SIDE, holds_scales
from ptokit.isa.traits import Role, Trait
from ptokit.lang.builder import Builder
from ptokit.lang.tiles import emitting, methods
from ptokit.readers.pto import literals, pointers
from ptokit.readers.pto.patterns import RULES, Rule, reads
from ptokit.readers.pto.syntax import Op, Unreadable, quoted
from ptokit.readers.pto.tiles import another_name, place_with_factor
from ptokit.readers.pto.translator import Translator
from ptokit.readers.pto.values import Number, Strided, TileName, Unused, Value, expect, index

_PATTERNS = (
    "ins(%ins... : !in_types...) {outs(%outs... : !out_types...)} {-> !}",
    "ins(%ins... {no_tmp} {,} : !in_types... {, #axis} {fp %scales : !}) outs(%outs... : !out_types...)",
)
_OTHER_NAMES = {"pto.tconcatidx": "TCONCAT", "pto.tquant.mx": "TQUANT"}
# The option that an attribute sets, where their names differ.
_OPTIONS = {
    "rmode": "mode",
    "cmpMode": "mode",
    "satmode": "saturation",
    "sat_mode": "saturation",
    "atomicType": "atomic",
    "scatterAtomicOp": "atomic",
    "reluPreMode": "relu",
    "maskPattern": "pattern",
    "gatherOob": "oob",
    "scatterOob": "oob",
    "scatterConflict": "conflict",
    "upperOrLower": "upper",
    "grpAxis": "axis",
}
# These choose among a chip's ways to a result, or repeat what the operands' types say.
_IGNORED = {
    "precisionType",
    "highPrecision",
    "isBinary",
    "src1Col",
    "src0eqdst",
    "layout",
    "padValue",
    "printFormat",
    "quant_type",
    "quantScaleAlg",
    "tinsertMode",
}
_DEFAULTS = {"pto.tcvt": {"rmode": RoundMode.CAST_RINT.name}, "pto.tcmp": {"cmpMode": "eq"}}
_DEFAULTS |= {"pto.tcmps": {"cmpMode": "eq"}, "pto.thistogram": {"byte": "1"}}
# These may be given a scratch tile of which ptokit's declarations have no need.
_SPARE_SCRATCH = ("pto.tcolsum", "pto.trowexpand", "pto.tquant", "pto.tprint", "pto.mgather")
_BLOCK_ELEMENTS = {"MXFP8": "MxFp8E4M3", "MXFP4_E2M1": "MxFp4E2M1"}
_SCRATCH_UNUSED_ON_A5 = ("reduce", "compare")  # So the assembler passes a tile of any size.
_KINDS = {Kind.TILE: TileName, Kind.VIEW: Strided, Kind.SCALAR: Number}


def _forms(name: str) -> list[Form]:
    """Those that the op may mean. The format tells an instruction's variants apart by their operands."""
    instruction = _OTHER_NAMES.get(name) or name.removeprefix("pto.").upper().replace(".", "_")
    forms = INSTRUCTIONS[instruction] + INSTRUCTIONS.get(f"{instruction}_FP", [])
    return [form for form in forms if not form.extension] or forms


def _orders(form: Form, has_spare_scratch: bool) -> Iterator[tuple[list[Operand], list[Operand]]]:
    """Each way in which the format may list the form's operands, as `ins` and `outs`."""
    outs = [operand for operand in form.operands if operand.access.writes]
    ins = [operand for operand in form.operands if not operand.access.writes]
    ins.sort(key=lambda operand: operand.name in ("fp", "pre_quant"))
    yield ins, outs
    if form.takes_tmp or has_spare_scratch:
        earlier = form.operands[: form.scratch_at]
        for at in dict.fromkeys((sum(operand in earlier for operand in ins), len(ins))):
            yield [*ins[:at], Operand("tmp"), *ins[at:]], outs
        yield ins, [*outs, Operand("tmp")]


def _fits(operands: list[Operand], values: Sequence[Value]) -> bool:
    return len(operands) == len(values) and all(
        isinstance(value, _KINDS[operand.kind]) or (isinstance(value, Unused) and operand.access.writes)
        for operand, value in zip(operands, values, strict=True)
    )


def _option(option: Option, text: str) -> Any:
    kind = next(each for each in get_args(option.type) or (option.type,) if each is not type(None))
    if issubclass(kind, enum.Enum):
        return literals.numbered(text, kind)
    return literals.truth(text) if kind is bool else literals.integer(literals.word(text).removeprefix("axis"))


def _options(op: Op, form: Form, axis: str | None) -> dict[str, Any]:
    by_name = {option.name.replace("_", ""): option for option in form.options}
    options = {}
    for name, text in (_DEFAULTS.get(op.name, {}) | op.attributes | ({"axis": axis} if axis else {})).items():
        if option := by_name.get(_OPTIONS.get(name, name).replace("_", "").lower()):
            options[option.name] = _option(option, text)
        elif name not in _IGNORED and "." not in name and literals.word(text) not in ("false", "unspecified"):
            raise Unreadable(f"ptokit does not read the attribute `{quoted(name)}` of {op.name}")
    if Trait.ENCODES_BLOCKS in form.traits:
        element = _BLOCK_ELEMENTS[literals.choice(op.attributes.get("quant_type", ""), _BLOCK_ELEMENTS)]
        rule = literals.choice(op.attributes.get("quantScaleAlg", "ocp"), ("ocp", "nv"))
        options["alg"] = MxQuantAlg[rule.capitalize() + element]
    elif Trait.BOXES_SCALES in form.traits:
        options.setdefault("axis", 1)
    return options


def _check_types(values: Sequence[Value], types: Sequence[literals.Type]) -> None:
    if len(types) != len(values):
        raise Unreadable(f"syntax error: {len(values)} operands are followed by {len(types)} types")
    for value, type in zip(values, types, strict=True):
        tile = value.tile if isinstance(value, TileName) else None
        if tile and (not isinstance(type, literals.TileType) or (type.loc, type.dtype) != (tile.loc, tile.dtype)):
            raise Unreadable(f"{tile.name} is a {tile.loc.name} tile of {tile.dtype}, but here it has another type")


def _instruction(
    reader: Translator,
    op: Op,
    ins: list[Value],
    in_types: Sequence[literals.Type] = (),
    outs: Sequence[Value] = (),
    out_types: Sequence[literals.Type] = (),
    axis: str | None = None,
    scales: Value | None = None,
) -> None:
    _check_types(ins, in_types)
    ins = [*ins, scales] if scales else ins
    _check_types(outs, out_types)
    forms = _forms(op.name)
    if len(ins) > 1 and any(isinstance(result, TileName) and holds_scales(result.tile) for result in outs):
        forms = [form for form in forms if Trait.BOXES_SCALES in form.traits] or forms
    readings = [(form, *order) for form in forms for order in _orders(form, op.name.startswith(_SPARE_SCRATCH))]
    readings.sort(key=lambda reading: len(reading[1]) + len(reading[2]) - len(reading[0].operands))
    for form, sources, results in readings:
        if _fits(sources, ins) and _fits(results, outs):
            given = dict(zip((operand.name for operand in sources + results), (*ins, *outs), strict=True))
            _emit(reader, form, given, _options(op, form, axis))
            return
    wanted = [", ".join(f"%{operand.name}" for operand in part) for part in next(_orders(forms[0], False))]
    raise Unreadable(f"{op.name} does not take these operands; write `ins({wanted[0]} : ...) outs({wanted[1]} : ...)`")


def _emit(reader: Translator, form: Form, given: dict[str, Value], options: dict[str, Any]) -> None:
    if not (form.takes_tmp and reader.builder.manual):
        given.pop("tmp", None)
    tiles = [value.tile for value in given.values() if isinstance(value, TileName)]
    for scales, factor in form.chip.scales.items() if not reader.entry.has_addresses else ():
        place_with_factor(reader, expect(given[scales], TileName), expect(given[factor], TileName))
    operands: dict[str, Any] = {}
    for name, value in given.items():
        match value:
            case TileName():
                is_mask = form.operand(name).role is Role.PREDICATE
                operands[name] = _as_bytes(reader, value) if is_mask and value.tile.dtype.kind == "i" else value.tile
            case Number() if name == "pre_quant" and not is_float(value.dtype):
                reader.builder.check((index(value) >> 32).eq(0), "ptokit takes a preQuantScalar with only a scale")
                operands[name] = index(value).convert(U32).bitcast(F32).convert(F64)
            case Strided() if name == "src" and (layout := _layout_of_scales(value, tiles)):
                options["layout"] = layout
                operands[name] = pointers.in_boxes(reader, value)
            case Strided():
                operands[name] = pointers.as_matrix(reader, value, tiles[0] if tiles else None)
            case Number():
                operands[name] = value.expr
            case _:
                operands[name] = _stand_in(reader, name)
    builder, ranged = reader.builder, operands.get(form.over)
    if _is_copy_onto_itself(form, given):
        return
    block = builder.block
    declared = reader.declared_regions.get(ranged) if isinstance(ranged, ir.Tile) else None
    if declared and Trait.TRANSFER in form.traits:
        operands["src"] = _clipped(operands["src"], operands["dst"], declared)
    if isinstance(ranged, ir.Tile) and declared == [
        ir.ZERO,
        ir.ZERO,
    ]:  # An idle core replays another's instructions on empty tiles.
        block = builder.emit(ir.If(ranged.rows.ne(0) | ranged.cols.ne(0), [], [])).then
    call = _bound(builder, form, operands, options)
    with builder.inside(block):
        _issue(builder, call)
    for name in (name for name, value in given.items() if isinstance(value, Unused) and reader.builder.manual):
        place = ir.Place(operands[name], ir.variable("address", I64), location=call.location)
        block.insert(block.index(call), place)
        reader.stand_ins[place] = call


def _as_bytes(reader: Translator, mask: TileName) -> ir.Tile:
    """The format's integers have no sign, so a packed mask may have any of their types."""
    source, size = mask.tile, mask.tile.dtype.itemsize
    tile = ir.Tile(U8, (source.shape[0], source.shape[1] * size), source.name, source.loc, location=source.location)
    reader.builder.emit(ir.Declare(tile))
    reader.builder.emit(ir.SetValid(tile, source.rows, source.cols * size))
    return another_name(reader, tile, mask).tile if mask.address is not None else source


def _layout_of_scales(view: Strided, tiles: list[ir.Tile]) -> Layout | None:
    """The format has only the layouts whose boxes are a tile's own."""
    is_boxed = view.shape[-2:] == (ir.const(FRACTAL_SIDE), ir.const(2)) and len(view.shape) >= 4
    if not (is_boxed and tiles and tiles[0].loc is ir.TileType.Mat and holds_scales(tiles[0])):
        return None
    return Layout.MX_A_ZZ if tiles[0].layout is ir.BLayout.RowMajor else Layout.MX_B_NN


def _is_copy_onto_itself(form: Form, given: dict[str, Value]) -> bool:
    """PyPTO extracts part of a row into a tile that it has placed on that very part."""
    dst, src, row, col = map(given.get, ("dst", "src", "row", "col"))
    if Trait.WINDOW not in form.traits or form.over != "dst" or not (row and col):
        return False
    if not (isinstance(dst, TileName) and isinstance(src, TileName)) or dst.address is None or src.address is None:
        return False
    kinds = {(tile.loc, tile.dtype, tile.layout, tile.shape[0]) for tile in (dst.tile, src.tile)}
    is_row = kinds == {(ir.TileType.Vec, src.tile.dtype, ir.BLayout.RowMajor, 1)} and index(row) is ir.ZERO
    return is_row and dst.address is src.address + index(col) * src.tile.dtype.itemsize


def _bound(builder: Builder, form: Form, operands: dict[str, Any], options: dict[str, Any]) -> ir.Call:
    # Forms may differ in their options alone. TDIVS's differ in their operands' order, which names do not tell.
    names = [operand.name for operand in form.operands]
    forms = [each for each in INSTRUCTIONS[form.name] if [operand.name for operand in each.operands] == names]
    target = None if builder.lenient else builder.target
    if Trait.PADS in form.traits and operands["dst"].shape != operands["src"].shape:
        forms = INSTRUCTIONS["TFILLPAD_EXPAND"]
    if "tmp" not in operands:
        return ir.Call(*bind(forms, (), operands | options, target))
    if target != "a5" or form.family not in _SCRATCH_UNUSED_ON_A5:  # A subview needs scratch for its window alone.
        bind(forms, (), {name: _as_window(value) for name, value in operands.items()} | options, target)
    form, arguments = bind(forms, (), form.declared(operands) | options, target)
    return ir.Call(form, arguments | {"tmp": operands["tmp"]})


def _issue(builder: Builder, call: ir.Call) -> None:
    """A chip takes a product's size from its factors, whatever the valid region of the result."""
    given = call.arguments
    results = (
        dict.fromkeys((given["dst"], given.get("acc", given["dst"]))) if Trait.MULTIPLIES in call.form.traits else {}
    )
    saved = [ir.SetValid(tile, builder.name("rows", tile.rows), builder.name("cols", tile.cols)) for tile in results]
    for tile in results:
        methods.set_valid(builder, tile, given["a"].rows, given["b"].cols)
    for statement in (call, *saved):
        builder.emit(statement)


def _clipped(view: ir.View, tile: ir.Tile, declared: Sequence[ir.Expr]) -> ir.View:
    """A load's view may be larger than the valid region, as long as the tile has room for it."""
    sides = [
        ir.minimum(side, valid) if side.is_const and first.is_const and first.value < side.value <= room else side
        for side, valid, first, room in zip(view.shape, (tile.rows, tile.cols), declared, tile.shape, strict=True)
    ]
    return view._replace(shape=tuple(sides))


def _as_window(value: Any) -> Any:
    return dataclasses.replace(value, shape=value.window) if isinstance(value, ir.Subview) else value


def _stand_in(reader: Translator, name: str) -> ir.Tile:
    """A tile for the counts that the format's tmrgsort keeps in a register."""
    tile = emitting.undeclared(reader.builder, name, U16, (1, 16))
    return reader.builder.emit(ir.Declare(tile)).tile


@reads("pto.make_prefetch_async_context pto.tprefetch_async", "(%operands... : !...) -> !")
@reads("pto.get_prefetch_async_session", "%operands... : ! -> !")
def _prefetch(reader: Translator, op: Op, operands: list[Value]) -> Unused:
    """A prefetch changes no result."""
    return Unused()


def has_signed_mask(op: Op) -> bool:
    """Whether the op may need `_as_bytes`, which needs an address."""
    if RULES[op.name].translate is not _instruction:
        return False
    takes_mask = any(form.operand_for(Role.PREDICATE) for form in _forms(op.name))
    return takes_mask and any(re.search(r"[x=]i(8|16|32)\b", token.text) for token in op.tokens)


def register() -> None:
    """Give each declared instruction its op, unless the format has other syntax for that."""
    for name in (*_OTHER_NAMES, *(f"pto.{name.lower()}" for name in INSTRUCTIONS)):
        for spelling in (name, name.replace("_", ".")):
            RULES.setdefault(spelling, Rule(_instruction, _PATTERNS))
