"""Choose the declared form that a C++ call means. Here is all that Ascend's library spells in its own way."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F16, F32, FLOAT4S, I8, I16, I32, I64, U8, is_float
from ptokit.isa.enums import Coalesce, SaturationMode
from ptokit.isa.families.padding import pad_value
from ptokit.isa.model import Data, Form, Kind, Option
from ptokit.isa.targets import aligned
from ptokit.isa.traits import Trait
from ptokit.passes.ascend import forms as chip_forms
from ptokit.readers.cpp import vocabulary
from ptokit.readers.cpp.operands import (
    Argument,
    Constant,
    Counts,
    Mode,
    TileWords,
    Unseen,
    ViewWords,
    number_from,
)

_CUSTOM_PAD = vocabulary.MODES["PadValue"]["CustomBase"]
# The conversions that do not saturate unless they are told to.
_WRAPPING = {(F16, I8), (F16, U8), (F16, I16), (F32, I16), (I32, I16), (I64, I32)}
# The modes that change nothing in the form: phases order two pipes, and the others show in the operands.
_NOT_OPTIONS = {
    *vocabulary.WITHOUT_EFFECT,
    "AccPhase",
    "STPhase",
    "AccToVecMode",
    "TFillPadMode",
    "QuantType",
    "QuantScaleAlg",
}


class Choice(NamedTuple):
    """`positions` has each operand's among the call's arguments, or None for a scalar that is left out and so 0."""

    form: Form
    positions: list[int | None]
    tmp: int | None
    options: dict[str, Any]


def _kind(argument: Argument) -> Kind | None:
    if isinstance(argument, TileWords | Counts | ViewWords):
        return Kind.VIEW if isinstance(argument, ViewWords) else Kind.TILE
    return None if isinstance(argument, Mode | Constant) else Kind.SCALAR


def _readings(form: Form, given: list[int]) -> Iterator[tuple[list[int | None], int | None]]:
    """The ways in which arguments may line up with operands, the likeliest first."""
    count = len(form.operands)
    at = count if form.scratch_at is None else form.scratch_at
    plain: tuple[list[int | None], int | None] = [*given], None
    with_tmp = ([*given[:at], *given[at + 1 : count + 1]], given[at]) if at < len(given) else plain
    yield from (with_tmp, plain) if form.scratch else (plain, with_tmp)  # type: ignore[misc]
    if Trait.WINDOW in form.traits:
        yield [*given, *[None] * (count - len(given))], None
    if any(operand.name == "acc" for operand in form.operands):
        yield [given[0], *given], None


def choose(name: str, arguments: Sequence[Argument]) -> Choice:
    if Mode("TFillPadMode", "Expand") in [each for each in arguments if isinstance(each, Mode)]:
        name += "_EXPAND"
    given = [at for at, argument in enumerate(arguments) if _kind(argument)]
    candidates = [
        (rank, form, positions, tmp)
        for form in vocabulary.FORMS[name]
        for rank, (positions, tmp) in enumerate(_readings(form, given))
    ]
    candidates.sort(key=lambda each: (each[0], _misfits(each[1], each[2], arguments)))
    for _, form, positions, tmp in candidates:
        kinds = [Kind.SCALAR if at is None else _kind(arguments[at]) for at in positions]
        # A flag after tmp, such as TCOLSUM's isBinary, only chooses how the chip uses it.
        spare = [at for at in given if at not in positions and at != tmp and not isinstance(arguments[at], np.bool_)]
        fits = kinds == [operand.kind for operand in form.operands] and not spare
        if fits and _has_quant_type(form, arguments) and (tmp is None or isinstance(arguments[tmp], TileWords)):
            options = _options(form, arguments)
            if options is not None:
                return Choice(form, positions, tmp, options)
    raise Unseen(f"a form of {name} that ptokit does not have, with ({', '.join(map(_described, arguments))})")


def _has_quant_type(form: Form, arguments: Sequence[Argument]) -> bool:
    """Two forms of TQUANT take the same tiles, if one has a tmp. Their templates tell them apart."""
    given = {f"{each.kind}::{each.name}" for each in arguments if isinstance(each, Mode) and each.kind == "QuantType"}
    fixed = {entry for entry in form.template if entry.startswith("QuantType::")}
    return not fixed or fixed == given


def as_on_chip(form: Form, target: str) -> Form:
    """A5's TGATHER counts its matches in bytes, and A2/A3's MSCATTER always lets the last of equal indices win."""
    if target == "a5" and form is chip_forms.form_of("TGATHER", "counts"):
        return chip_forms.MATCHES[target]
    if target == "a2a3" and form is chip_forms.form_of("MSCATTER", "conflict"):
        return chip_forms.IN_ORDER_SCATTER
    return form


def _misfits(form: Form, positions: Sequence[int | None], arguments: Sequence[Argument]) -> int:
    """Some forms differ only in their tiles' buffers, or in needing a template argument."""
    placed = [(part, arguments[at]) for part, at in zip(form.operands, positions, strict=False) if at is not None]
    misplaced = sum(
        vocabulary.name_in("TileType", tile.key.loc) not in [loc.name for loc in part.locations]
        for part, tile in placed
        if isinstance(tile, TileWords)
    )
    needs_constant = any(option.type is int and option.default is ... for option in form.options)
    return misplaced + (needs_constant != any(isinstance(argument, Constant) for argument in arguments))


def _described(argument: Argument) -> str:
    if isinstance(argument, Mode):
        return f"{argument.kind}::{argument.name}"
    kind = _kind(argument)
    return kind.value if kind else "constant"


def _options(form: Form, arguments: Sequence[Argument]) -> dict[str, Any] | None:
    """Modes are matched by their type, and other constants by their order. None if a mode fits no option."""
    options: dict[str, Any] = {}
    numeric = [option for option in form.options if option.exported and option.type in (bool, int)]
    for argument in arguments:
        if isinstance(argument, Constant) and numeric:
            options[numeric.pop(0).name] = argument.value
        elif isinstance(argument, Mode) and argument.kind not in _NOT_OPTIONS:
            value = vocabulary.DECLARED_MODES.get(argument.kind, {}).get(argument.name or "")
            takers = [option for option in form.options if _takes(option, value) and option.name not in options]
            if not takers:
                return None
            options[takers[0].name] = value
    return options


def _takes(option: Option, value: Any) -> bool:
    return value is not None and isinstance(value, option.type)


def default_options(form: Form, operands: dict[str, Any], target: str) -> dict[str, Any]:
    """Where C++ has another default than Python."""
    defaults: dict[str, Any] = {}
    for option in form.options:
        if option.type is Coalesce:
            defaults[option.name] = Coalesce.Row
        elif option.type is SaturationMode:
            dst, src = operands["dst"].dtype, operands["src"].dtype
            saturates = (src, dst) not in _WRAPPING and dst != F32 and (target == "a5" or not is_float(dst))
            defaults[option.name] = SaturationMode.ON if saturates else SaturationMode.OFF
    return defaults


def fit_regions(form: Form, operands: Sequence[Any]) -> None:
    """The library's moves do not compare valid regions. One within Vec copies what the two tiles have in common."""
    if (
        not form.traits & (Trait.WHOLE_COPY | Trait.WINDOW)
        or operands[0] is operands[1]
        or operands[0].dtype in FLOAT4S
    ):
        return
    dst, src = operands[:2]
    if Trait.WINDOW in form.traits:
        outer = src if form.over == "dst" else dst
        outer.rows, outer.cols = outer.tile.shape
    elif dst.tile.loc is src.tile.loc:
        dst.rows, dst.cols = src.rows, src.cols = min(dst.rows, src.rows), min(dst.cols, src.cols)
    elif src.tile.loc is ir.TileType.Mat:
        src.rows, src.cols = map(min, (dst.rows, dst.cols), src.tile.shape)


def _by_rows(tile: ir.Tile) -> bool:
    """Whether a 32-byte block holds part of a row, and not of a column."""
    boxed = tile.inner_layout is not ir.SLayout.NoneBox
    return tile.inner_layout is ir.SLayout.RowMajor if boxed else tile.layout is ir.BLayout.RowMajor


def _in_whole_blocks(data: Any) -> tuple[int, int]:
    """A tile's valid region, widened to the end of each line's last block."""
    rows, cols = data.rows, data.cols
    return (rows, aligned(cols, data.dtype)) if _by_rows(data.tile) else (aligned(rows, data.dtype), cols)


def _pad_between(dst: Data, inner: tuple[int, int], outer: tuple[int, int], pad: Any) -> None:
    rows, cols = map(min, inner, outer)
    dst.write(np.full((rows, outer[1] - cols), pad, dst.dtype), at=(0, cols))
    dst.write(np.full((outer[0] - rows, outer[1]), pad, dst.dtype), at=(rows, 0))


def _fill(pad: Any, dst: Any, src: Any) -> None:
    """In place, a chip leaves the valid region alone, and the rest of its blocks if a load has padded them."""
    kept, (height, width) = (src.rows, src.cols), dst.tile.shape
    if dst.slot.start != src.slot.start or dst.tile.shape != src.tile.shape:
        dst.write(src.read())
    elif dst.tile.pad is src.tile.pad and src.was_loaded:
        kept = _in_whole_blocks(src)
    _pad_between(dst, kept, (max(dst.rows, src.rows) if dst.tile.loc is ir.TileType.Vec else height, width), pad)


def _load_and_pad(form: Form, pad: Any, dst: Any, **others: Any) -> None:
    form.reference(dst=dst, **others)
    _pad_between(dst, (dst.rows, dst.cols), _in_whole_blocks(dst), pad)
    dst.was_loaded = True


def with_padding(form: Form, dst: Argument, tile: Any) -> Form:
    """A chip also pads with the author's own values, and when it loads, to the end of a line's last block."""
    if (
        not isinstance(dst, TileWords)
        or not isinstance(tile, ir.Tile)
        or tile.pad is ir.PadValue.Null
        or tile.dtype == BOOL
    ):
        return form
    pad = number_from(dst.key.pad, tile.dtype) if dst.key.pad >= _CUSTOM_PAD else pad_value(tile.pad, tile.dtype)
    if Trait.PADS in form.traits:
        return dataclasses.replace(form, reference=functools.partial(_fill, pad))
    if Trait.TRANSFER in form.traits:
        return dataclasses.replace(form, reference=functools.partial(_load_and_pad, form, pad))
    return form
