"""Let an instruction see a tile as another type of the same width, or transposed, without moving a byte."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ptokit import ir
from ptokit.dtypes import Array, DType
from ptokit.isa.model import Data, Form, Kind


class Alias(ir.Tile):
    """It never enters the IR: there the operand is `base`, and the call's form is an `AliasedForm`."""

    def __init__(self, base: ir.Tile, dtype: DType, flipped: bool) -> None:
        other = ir.BLayout.RowMajor if base.layout is ir.BLayout.ColMajor else ir.BLayout.ColMajor
        shape, layout = (base.shape[::-1], other) if flipped else (base.shape, base.layout)
        super().__init__(dtype, shape, base.name, base.loc, layout, base.inner_layout, base.pad, base.location)
        self.base, self.flipped = base, flipped

    @property
    def rows(self) -> ir.Expr:
        return self.base.cols if self.flipped else self.base.rows

    @property
    def cols(self) -> ir.Expr:
        return self.base.rows if self.flipped else self.base.cols


def base_of(tile: ir.Tile) -> ir.Tile:
    return tile.base if isinstance(tile, Alias) else tile


def is_flipped(tile: ir.Buffer) -> bool:
    return isinstance(tile, Alias) and tile.flipped


def _alias(base: ir.Tile, dtype: DType, flipped: bool) -> ir.Tile:
    return Alias(base, dtype, flipped) if flipped or dtype != base.dtype else base


def viewed(tile: ir.Tile, dtype: DType) -> ir.Tile:
    assert dtype.itemsize == tile.dtype.itemsize
    return _alias(base_of(tile), dtype, is_flipped(tile))


def transposed(tile: ir.Tile) -> ir.Tile:
    """A ColMajor tile as the RowMajor one that has its bytes, or the reverse."""
    return _alias(base_of(tile), tile.dtype, not is_flipped(tile))


class _AliasData:
    """The `Data` of an alias, given that of its base."""

    def __init__(self, alias: Alias, data: Data) -> None:
        self.tile, self.dtype, self._data = alias, alias.dtype, data
        self._order = slice(None, None, -1 if alias.flipped else 1)
        self.rows, self.cols = [data.rows, data.cols][self._order]

    def read(self, rows: int | None = None, cols: int | None = None, at: Any = (0, 0)) -> Array:
        rows, cols = (cols, rows) if self.tile.flipped else (rows, cols)
        values = self._data.read(rows, cols, at[self._order]).view(self.dtype)
        return values.T if self.tile.flipped else values

    def write(self, values: Array, at: Any = (0, 0)) -> None:
        self._data.write((values.T if self.tile.flipped else values).view(self._data.dtype), at[self._order])

    def take(self, rows: Array, cols: Array) -> Array:
        return self._data.take(*(rows, cols)[self._order]).view(self.dtype)

    def put(self, rows: Array, cols: Array, values: Array) -> None:
        rows, cols = (rows, cols)[self._order]
        self._data.put(rows, cols, values.view(self._data.dtype))

    def contest(self, rows: Array, cols: Array) -> None:
        self._data.contest(*(rows, cols)[self._order])


@dataclass(frozen=True, eq=False, repr=False)
class AliasedForm(Form):
    """A form for one call, which sees some of its operands through `aliases`."""

    aliases: Mapping[str, Alias] = field(default_factory=dict)


def call_through_aliases(form: Form, arguments: Mapping[str, Any]) -> ir.Call:
    aliases = {name: value for name, value in arguments.items() if isinstance(value, Alias)}
    if not aliases:
        return ir.Call(form, dict(arguments))
    declared, scratch = form.declared(arguments), form.scratch

    def reference(**given: Any) -> None:
        form.reference(**given | {name: _AliasData(alias, given[name]) for name, alias in aliases.items()})

    changes: dict[str, Any] = {
        "operands": tuple(
            part._replace(like=None, dtype=arguments[part.like].dtype)
            if part.kind is Kind.SCALAR and part.like
            else part
            for part in form.operands
        ),
        "reference": reference,
        "requires": lambda **_: form.requires(**declared),
        "scratch": scratch and (lambda **_: scratch(**declared)),
    }
    fields = {part.name: getattr(form, part.name) for part in dataclasses.fields(form)}
    bases = {name: alias.base for name, alias in aliases.items()}
    return ir.Call(AliasedForm(**fields | changes, aliases=aliases), {**arguments, **bases})


def seen_arguments(call: ir.Call) -> dict[str, Any]:
    """A call's arguments as its instruction sees them."""
    return {**call.arguments, **call.form.aliases} if isinstance(call.form, AliasedForm) else call.arguments
