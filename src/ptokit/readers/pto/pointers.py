"""Global memory: pointers, strided views of them, and single elements.

An access is checked against the array that was passed. A view's declared shape binds nothing, as on a chip.
"""

from __future__ import annotations

import dataclasses
import math

from ptokit import ir
from ptokit.dtypes import F64, I64
from ptokit.lang import devices, indexing
from ptokit.readers.pto import literals
from ptokit.readers.pto.patterns import reads
from ptokit.readers.pto.syntax import Op, Unreadable
from ptokit.readers.pto.translator import Translator, name_of
from ptokit.readers.pto.values import Number, PeerOffset, Pointer, Strided, Value, constant, expect, index

_MOST_AXES = 8


def _own_axes(tensor: ir.Tensor) -> range:
    """Those of one device's array."""
    return range(isinstance(tensor, ir.Distributed), tensor.rank)


def _size_of(start: Pointer) -> ir.Expr:
    if start.slot_elements is not None:
        return ir.const(start.slot_elements)
    return math.prod(map(start.tensor.extent, _own_axes(start.tensor)), start=ir.ONE)


def flat_view(reader: Translator, start: Pointer, axes: list[tuple[ir.Expr, ir.Expr]]) -> ir.View:
    """The view with these extents and strides, checked to lie inside the array."""
    tensor, builder = start.tensor, reader.builder
    size, offset = _size_of(start), start.offset
    joined = len(_own_axes(tensor)) > 1
    if joined and not isinstance(tensor, ir.Entry):
        # A check on its strides is what has Kernel.run pass the array in C order.
        for axis in _own_axes(tensor):
            inner = math.prod(map(tensor.extent, range(axis + 1, tensor.rank)), start=ir.ONE)
            builder.check(size.eq(0) | tensor.stride(axis).eq(inner), f"{tensor.name} must be in C order")
    fits, empty, last = offset >= 0, ir.FALSE, offset
    for extent, stride in axes:
        empty |= extent.eq(0)
        fits &= (extent > 0) & (stride >= 0)
        last += (extent - 1) * stride
    if not all(part.is_const and abs(part.value) < 1 << 30 for axis in axes for part in axis):
        # The test in floats catches a product that wraps round.
        fits &= (
            sum(((extent - 1).convert(F64) * stride.convert(F64) for extent, stride in axes), ir.const(0, F64))
            < 2.0**62
        )
    message = (
        f"this reaches elements {{}} to {{}} of {tensor.name}, which has {{}}; keep it inside, or pass a larger array"
    )
    inside = fits & (offset < size) & (last - offset < size - offset)
    builder.check(inside | (empty & (axes[0][0] >= 0) & (axes[-1][0] >= 0)), message, offset, last, size)
    origin = (*[ir.ZERO] * (tensor.rank - 1), builder.name("offset", ir.select(empty, 0, offset)))
    if isinstance(tensor, ir.Distributed):
        origin = (start.device, *origin[1:])
    view = ir.View(tensor, origin, (), (), joined=joined)
    return view.along([(None, ir.ONE, ir.ONE) if n is ir.ONE else (tensor.rank - 1, n, step) for n, step in axes])


def as_matrix(reader: Translator, view: Strided, tile: ir.Tile | None = None) -> ir.View:
    """The last axis gives the columns, and the others together the rows. One axis lies as `tile` does."""
    *outer, columns = zip(view.shape, view.strides, strict=True)
    if not outer and tile and tile.shape[1] == 1 < tile.shape[0]:
        return flat_view(reader, view.start, [columns, (ir.ONE, ir.ONE)])
    rows, stride = ir.ONE, ir.ONE
    for extent, step in reversed(outer):
        even = extent.eq(1) | rows.eq(1) | step.eq(rows * stride)
        if even is ir.FALSE:
            raise Unreadable("ptokit moves a view only if its rows, over all axes but the last, are evenly spaced")
        reader.builder.check(even, "ptokit moves a view only if its rows are evenly spaced, and these are not")
        stride = reader.builder.name("stride", ir.select(rows.eq(1), step, stride))
        rows = reader.builder.name("rows", rows * extent)
    return flat_view(reader, view.start, [(rows, stride), columns])


def in_boxes(reader: Translator, view: Strided) -> ir.View:
    """Scales as a matrix with a row for each 16 lines: the last three axes are that row's boxes."""
    shape, strides = view.shape[-3:], view.strides[-3:]
    dense = strides[2].eq(1) & strides[1].eq(shape[2]) & (shape[0].eq(1) | strides[0].eq(shape[1] * shape[2]))
    reader.builder.check(dense, "the boxes of 16 lines of scales lie one after another, and these do not")
    length = shape[0] * shape[1] * shape[2]
    return as_matrix(reader, Strided(view.start, (*view.shape[:-3], length), (*view.strides[:-3], ir.ONE)))


def _moved(reader: Translator, op: Op, pointer: Pointer, by: ir.Expr) -> Pointer:
    return dataclasses.replace(pointer, offset=reader.named(op, pointer.offset + by))


@reads("pto.addptr", "%pointer, %offset : ! -> !")
def _add(reader: Translator, op: Op, pointer: Value, offset: Value) -> Pointer:
    start = expect(pointer, Pointer)
    if not isinstance(offset, PeerOffset):
        return _moved(reader, op, start, index(offset))
    peer = devices.on(start.tensor.whole(), reader.builder, offset.device)
    return dataclasses.replace(start, device=ir.device_of(peer))


@reads("pto.make_tensor_view", "%pointer, shape = [%shape...] {,} strides = [%strides...] : !type")
def _make_view(
    reader: Translator, op: Op, pointer: Value, shape: list[Value], strides: list[Value], type: literals.Type
) -> Strided:
    start = expect(pointer, Pointer)
    if not 0 < len(shape) == len(strides) <= _MOST_AXES:
        raise Unreadable(f"a view has from 1 to {_MOST_AXES} axes, and a stride for each")
    if not isinstance(type, literals.Shaped) or type.dtype != start.tensor.dtype:
        raise Unreadable(f"this pointer is to {start.tensor.dtype}, so the result is a view of that type")
    if (layout := literals.word(op.attributes.get("layout", "nd"))) not in ("nd", "dn", "mx_a_zz", "mx_b_nn"):
        raise Unreadable(
            f"ptokit reads views with the layouts nd, dn, mx_a_zz and mx_b_nn, not {literals.identifier(layout)}"
        )
    return Strided(start, tuple(map(index, shape)), tuple(map(index, strides)))


@reads("pto.partition_view", "%view, offsets = [%offsets...], sizes = [%sizes...] : ! {-> !}")
def _partition(reader: Translator, op: Op, view: Value, offsets: list[Value], sizes: list[Value]) -> Strided:
    view = expect(view, Strided)
    if not len(offsets) == len(sizes) == len(view.shape):
        raise Unreadable(f"this view has {len(view.shape)} axes, and each needs an offset and a size")
    by = sum((index(offset) * stride for offset, stride in zip(offsets, view.strides, strict=True)), ir.ZERO)
    return Strided(_moved(reader, op, view.start, by), tuple(map(index, sizes)), view.strides)


@reads("pto.get_tensor_view_dim pto.get_tensor_view_stride", "%view, %axis : ! -> !")
def _measure(reader: Translator, op: Op, view: Value, axis: Value) -> Number:
    view = expect(view, Strided)
    if not 0 <= constant(axis) < len(view.shape):
        raise Unreadable(f"this view has {len(view.shape)} axes, so it has no axis {constant(axis)}")
    return Number((view.shape if op.name.endswith("dim") else view.strides)[constant(axis)], I64)


def element(reader: Translator, pointer: Value, offset: ir.Expr = ir.ZERO) -> ir.View:
    start = expect(pointer, Pointer)
    return flat_view(reader, dataclasses.replace(start, offset=start.offset + offset), [(ir.ONE, ir.ONE)] * 2)


def read(reader: Translator, op: Op, buffer: ir.Buffer, row: ir.Expr = ir.ZERO, col: ir.Expr = ir.ZERO) -> Number:
    variable = indexing.read_element(reader.builder, buffer, row, col)
    variable.payload = name_of(op)
    return Number(variable, buffer.dtype)


@reads("pto.load_scalar", "%pointer[%offset] : ! -> !")
def _load(reader: Translator, op: Op, pointer: Value, offset: Value) -> Number:
    return read(reader, op, element(reader, pointer, index(offset)))


@reads("pto.store_scalar", "%value, %pointer[%offset] : !, !")
def _store(reader: Translator, op: Op, value: Value, pointer: Value, offset: Value) -> None:
    view = element(reader, pointer, index(offset))
    indexing.write_element(reader.builder, view, ir.ZERO, ir.ZERO, expect(value, Number).expr)
