"""Let an instruction see a tile or a view as another type, or a tile as its transpose, without moving a byte.

An alias never enters the IR. There the operand is its base, and the call's form remembers how that is seen.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ptokit import ir
from ptokit.dtypes import Array, DType
from ptokit.isa.model import Form, Kind

AnyBuffer = TypeVar("AnyBuffer", ir.Tile, ir.View, ir.Tile | ir.View)


class Lens(NamedTuple):
    """How a buffer is seen. A narrower type shows each element as several, side by side in its row."""

    dtype: DType
    flipped: bool = False
    unchecked: bool = False  # The simulator lets undefined elements be read. No result may depend on them.


class Alias(ir.Tile):
    def __init__(self, base: ir.Tile, lens: Lens) -> None:
        other = ir.BLayout.RowMajor if base.layout is ir.BLayout.ColMajor else ir.BLayout.ColMajor
        (rows, cols), layout = (base.shape[::-1], other) if lens.flipped else (base.shape, base.layout)
        self.base, self.lens, self.flipped = base, lens, lens.flipped
        self.parts = base.dtype.itemsize // lens.dtype.itemsize
        assert self.parts == 1 or (self.parts and layout is ir.BLayout.RowMajor)
        shape = rows, cols * self.parts
        super().__init__(lens.dtype, shape, base.name, base.loc, layout, base.inner_layout, base.pad, base.location)

    @property
    def rows(self) -> ir.Expr:
        return self.base.cols if self.flipped else self.base.rows

    @property
    def cols(self) -> ir.Expr:
        return (self.base.rows if self.flipped else self.base.cols) * self.parts


class _TensorAlias(ir.Tensor):
    """The tensor of a view that is seen as another type. Its extents, and the view's origin, are still the base's."""

    def __init__(self, base: ir.View, dtype: DType) -> None:
        super().__init__(base.name, dtype, base.tensor.rank, base.tensor.memory)
        self.base = base

    def extent(self, axis: int) -> ir.Expr:
        return self.base.tensor.extent(axis)


def base_of(buffer: AnyBuffer) -> AnyBuffer:
    if isinstance(buffer, ir.View):
        if not isinstance(buffer.tensor, _TensorAlias):
            return buffer
        base = buffer.tensor.base
        return buffer._replace(tensor=base.tensor) if base.dtype.itemsize == buffer.dtype.itemsize else base
    return buffer.base if isinstance(buffer, Alias) else buffer


def lens_of(buffer: ir.Buffer) -> Lens:
    return buffer.lens if isinstance(buffer, Alias) else Lens(buffer.dtype)


def _through(buffer: AnyBuffer, lens: Lens) -> AnyBuffer:
    base = base_of(buffer)
    if lens == Lens(base.dtype):
        return base
    if isinstance(base, ir.Tile):
        return Alias(base, lens)
    parts = base.dtype.itemsize // lens.dtype.itemsize
    return base._replace(tensor=_TensorAlias(base, lens.dtype), shape=(base.rows, base.cols * parts))


def viewed(buffer: AnyBuffer, dtype: DType) -> AnyBuffer:
    """The same bytes as elements of a type that is no wider."""
    return _through(buffer, lens_of(buffer)._replace(dtype=dtype))


def transposed(tile: ir.Tile) -> ir.Tile:
    """A ColMajor tile as the RowMajor one that has its bytes, or the reverse."""
    return _through(tile, lens_of(tile)._replace(flipped=not lens_of(tile).flipped))


def unchecked(tile: ir.Tile) -> ir.Tile:
    return _through(tile, lens_of(tile)._replace(unchecked=True))


class _SeenData:
    """The simulator's `Data` for an alias, given that for its base."""

    def __init__(self, seen: ir.Buffer, data: Any) -> None:
        lens = lens_of(seen)
        self.tile, self.dtype = seen if isinstance(seen, ir.Tile) else None, lens.dtype
        self._data = data.unchecked() if lens.unchecked else data
        self._parts, self._flipped = data.dtype.itemsize // lens.dtype.itemsize, lens.flipped
        self.rows, cols = self._oriented(data.rows, data.cols)
        self.cols = cols * self._parts

    def _oriented(self, row: Any, col: Any) -> tuple[Any, Any]:
        return (col, row) if self._flipped else (row, col)

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = (0, 0)) -> Array:
        rows, cols = self.rows if rows is None else rows, self.cols if cols is None else cols
        first, skipped = divmod(at[1], self._parts)
        whole = self._data.read(
            *self._oriented(rows, -(-(skipped + cols) // self._parts)), self._oriented(at[0], first)
        )
        return np.ascontiguousarray(whole.T if self._flipped else whole).view(self.dtype)[:, skipped : skipped + cols]

    def write(self, values: Array, at: tuple[int, int] = (0, 0)) -> None:
        whole = np.ascontiguousarray(values).view(self._data.dtype)
        self._data.write(whole.T if self._flipped else whole, self._oriented(at[0], at[1] // self._parts))

    def take(self, rows: Array, cols: Array) -> Array:
        whole = self._data.take(*self._oriented(rows, cols // self._parts))
        parts = np.ascontiguousarray(whole[..., None]).view(self.dtype)
        return np.take_along_axis(parts, (cols % self._parts)[..., None], axis=-1)[..., 0]

    def put(self, rows: Array, cols: Array, values: Array) -> None:
        """The parts of one element come together, and in order."""
        firsts = (axis.ravel()[:: self._parts] for axis in (rows, cols // self._parts))
        self._data.put(*self._oriented(*firsts), values.ravel().view(self._data.dtype))

    def contest(self, rows: Array, cols: Array) -> None:
        self._data.contest(*self._oriented(rows, cols // self._parts))


@dataclass(frozen=True, eq=False, repr=False)
class _AliasedForm(Form):
    """A form for one call, which sees some of its operands through `lenses`."""

    lenses: Mapping[str, Lens] = field(default_factory=dict)


def _seen(lenses: Mapping[str, Lens], arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {**arguments, **{name: _through(arguments[name], lens) for name, lens in lenses.items()}}


def call_through_aliases(form: Form, arguments: Mapping[str, Any]) -> ir.Call:
    buffers = {name: value for name, value in arguments.items() if isinstance(value, ir.Tile | ir.View)}
    aliases = {name: buffer for name, buffer in buffers.items() if base_of(buffer) is not buffer}
    if not aliases:
        return ir.Call(form, dict(arguments))
    lenses, scratch = {name: lens_of(alias) for name, alias in aliases.items()}, form.scratch

    def reference(**given: Any) -> None:
        form.reference(**given | {name: _SeenData(alias, given[name]) for name, alias in aliases.items()})

    changes: dict[str, Any] = {
        "operands": tuple(
            part._replace(like=None, dtype=arguments[part.like].dtype)
            if part.kind is Kind.SCALAR and part.like
            else part
            for part in form.operands
        ),
        "reference": reference,
        "requires": lambda **given: form.requires(**_seen(lenses, given)),
        "scratch": scratch and (lambda **given: scratch(**_seen(lenses, given))),
    }
    fields = {part.name: getattr(form, part.name) for part in dataclasses.fields(form)}
    bases = {name: base_of(alias) for name, alias in aliases.items()}
    return ir.Call(_AliasedForm(**fields | changes, lenses=lenses), {**arguments, **bases})


def seen_arguments(call: ir.Call) -> dict[str, Any]:
    """A call's arguments as its instruction sees them."""
    return _seen(call.form.lenses, call.arguments) if isinstance(call.form, _AliasedForm) else call.arguments
