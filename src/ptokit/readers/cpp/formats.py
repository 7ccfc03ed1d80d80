"""Block formats and feature maps, which C++ passes in other shapes than the declarations take."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import FLOAT4S, U8, Array
from ptokit.errors import Fault
from ptokit.isa.conv_tiles import FIELDS
from ptokit.isa.enums import Layout
from ptokit.isa.model import Data, Form, Kind
from ptokit.isa.traits import Role, Trait
from ptokit.passes.latches import Registers
from ptokit.readers.cpp import vocabulary
from ptokit.readers.cpp.operands import Argument, Constant, Mode, TileWords, Unseen, ViewWords

_PAIRED = frozenset(code for code, dtype in vocabulary.DTYPES.items() if dtype in FLOAT4S)
_SCALE_BOX_BYTES = 32
_LAYOUTS = vocabulary.MODES["Layout"]
_LOADED_AS = {_LAYOUTS[layout.name]: layout.name for layout in Layout}
# The older spelling of an algorithm is a type and a rule for the scale.
_ELEMENTS, _RULES = {"MXFP8": "MxFp8E4M3", "MXFP4_E2M1": "MxFp4E2M1"}, {"OCP": "Ocp", "NV": "Nv"}


def _pairs_axis(layout: ir.BLayout, inner: ir.SLayout) -> int:
    """The axis along which neighbours share a byte."""
    return int(layout is ir.BLayout.RowMajor if inner is ir.SLayout.NoneBox else inner is ir.SLayout.RowMajor)


def _in_pairs(argument: Argument) -> Argument:
    """C++ counts 4-bit elements singly."""
    if isinstance(argument, TileWords) and (key := argument.key).code in _PAIRED:
        axis = _pairs_axis(list(ir.BLayout)[key.outer], list(ir.SLayout)[key.inner])
        if axis:
            return TileWords(key._replace(width=key.width // 2), argument.rows, -(-argument.cols // 2))
        return TileWords(key._replace(height=key.height // 2), -(-argument.rows // 2), argument.cols)
    if isinstance(argument, ViewWords) and argument.code in _PAIRED:
        adjacent = 3 if argument.layout == _LAYOUTS["DN"] else 4
        shape = [-(-extent // 2) if axis == adjacent else extent for axis, extent in enumerate(argument.shape)]
        stride = [step if axis == adjacent else step // 2 for axis, step in enumerate(argument.stride)]
        return argument._replace(shape=shape, stride=stride)
    return argument


def _carried(form: Form, arguments: Sequence[Any]) -> Iterator[Argument]:
    """The arguments with each array's numbers in its place, and the fields that the form takes of a ConvTile."""
    is_fields = [isinstance(each, list) and len(each) == len(FIELDS) for each in arguments]
    wanted = [part.name for part in form.operands if part.role is Role.FIELD]
    given = [each for each, skipped in zip(arguments, is_fields, strict=True) if not skipped]
    if not wanted or True not in is_fields:
        yield from (item for each in given for item in (each if isinstance(each, list) else [each]))
        return
    fields = dict(zip(FIELDS, arguments[is_fields.index(True)], strict=True))
    plain = [each for each in given if not isinstance(each, Mode | Constant)]
    own = len(form.operands) - len(wanted)
    yield from (*plain, *[np.int64(0)] * own)[:own]
    yield from (*(fields[name] for name in wanted), *(each for each in given if isinstance(each, Mode)))


def _in_planes(view: ViewWords, tile: Any) -> ViewWords:
    """NC1HWC0 as the place for a product: each plane has 16 of its columns, and a pixel for each row."""
    (count, planes, height, width, c0), stride = view.shape, view.stride
    if count != 1 or stride[2] != width * stride[3] or not isinstance(tile, TileWords):
        raise Unseen("a store to NC1HWC0 of several images, or of rows with gaps")
    shape = 1, planes, 1, min(height * width, tile.rows), c0
    return view._replace(layout=_LAYOUTS["NZ"], shape=shape)


def _scales_in_pairs(view: ViewWords) -> ViewWords:
    """A kernel may give scales the shape of a plain matrix, since the library goes by the tile's valid region."""
    *outer, rows, cols = view.shape
    if outer != [1, 1, 1] or cols == 2 or view.layout not in (_LAYOUTS["MX_A_ND"], _LAYOUTS["MX_B_DN"]):
        return view
    lines, groups = (rows, cols) if view.layout == _LAYOUTS["MX_A_ND"] else (cols, rows)
    return view._replace(shape=[1, 1, lines, groups // 2, 2])


def as_declared(name: str, given: list[Argument]) -> list[Argument]:
    """A call's arguments, in the terms of the instruction's declarations."""
    forms, arguments = vocabulary.FORMS[name], list(map(_in_pairs, given))
    if any(isinstance(each, list) for each in arguments):
        arguments = list(_carried(forms[0], arguments))
    first, second, *_ = *arguments, None, None
    if isinstance(second, ViewWords) and second.layout in _LOADED_AS:
        return [arguments[0], _scales_in_pairs(second), *arguments[2:], Mode("Layout", _LOADED_AS[second.layout])]
    if isinstance(first, ViewWords) and first.layout == _LAYOUTS["NC1HWC0"]:
        return [_in_planes(first, second), *arguments[1:]]
    modes = {each.kind: each.name or "" for each in arguments if isinstance(each, Mode)}
    if modes.get("QuantType") in _ELEMENTS:
        alg = _RULES[modes.get("QuantScaleAlg", "OCP")] + _ELEMENTS[modes["QuantType"]]
        return [*arguments, Mode("MxQuantAlg", alg)]
    if any(Trait.BOXES_SCALES in form.traits for form in forms) and isinstance(first, TileWords):
        reorders = (
            first.key.fractal_bytes == _SCALE_BOX_BYTES and sum(isinstance(each, TileWords) for each in arguments) == 3
        )
        return (
            [*arguments, Constant(1)]
            if reorders and not any(isinstance(each, Constant) for each in arguments)
            else arguments
        )
    return arguments


def _axis_of(data: Data) -> int:
    assert data.tile is not None
    return _pairs_axis(data.tile.layout, data.tile.inner_layout)


def _extract_singly(dst: Data, src: Data, row: Any = 0, col: Any = 0, **options: Any) -> None:
    """The window is counted in single elements, which the two tiles may pair along different axes."""
    (source_axis, axis), corner, shape = map(_axis_of, (src, dst)), [int(row), int(col)], [dst.rows, dst.cols]
    shape[axis] *= 2
    if corner[source_axis] % 2:
        raise Fault(f"a window of 4-bit elements cannot start inside a byte, at ({row}, {col})")
    valid = [src.rows, src.cols]
    stored = [-(-side // 2) if at == source_axis else side for at, side in enumerate(shape)]
    corner[source_axis] //= 2
    if axis != source_axis and stored[axis] == valid[axis] - corner[axis] + 1:  # The last pair has only one element.
        stored[axis] -= 1
    pairs = src.read(stored[0], stored[1], (corner[0], corner[1])).view(U8)
    codes: Array = np.zeros((2 * stored[0] + 2, 2 * stored[1] + 2), U8)
    for half, part in enumerate((pairs & 15, pairs >> 4)):
        np.moveaxis(codes, source_axis, 0)[half::2][: stored[source_axis], : stored[1 - source_axis]] = np.moveaxis(
            part, source_axis, 0
        )
    lines = np.moveaxis(codes[: shape[0], : shape[1]], axis, 0)
    dst.write(np.moveaxis(lines[::2] | lines[1::2] << 4, 0, axis).view(dst.dtype))


def with_single_elements(form: Form, operands: dict[str, Any]) -> Form:
    """For a move of 4-bit elements between tiles, whose window C++ counts in elements."""
    is_move = form.traits & (Trait.WHOLE_COPY | Trait.WINDOW) and form.over == "dst"
    if not is_move or operands["dst"].dtype not in FLOAT4S:
        return form
    return dataclasses.replace(form, reference=_extract_singly, requires=lambda **arguments: ())


def follow_latches(registers: Registers, form: Form, bound: dict[str, Any], operands: Sequence[Any]) -> None:
    """Raises Fault if the call would use a register that does not hold its field."""
    scalars = {
        part.name: ir.const(value.item(), bound[part.name].dtype)
        for part, value in zip(form.operands, operands, strict=False)
        if part.kind is Kind.SCALAR
    }
    for register, value, condition in registers.steps(ir.Call(form, bound | scalars)):
        if condition is None:
            registers.held[register] = value
        elif value is not registers.held[register]:
            raise Fault(condition.message.format(*(shown.value for shown in condition.values)))
