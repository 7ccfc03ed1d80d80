"""The shape shared by every instruction that computes each element of dst from one element of each source."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptokit.dtypes import I64, Array, DType, is_float
from ptokit.errors import Fault
from ptokit.ir import COL, ONE, ROW, TRUE, ZERO, Condition, Expr, Map, Require, Statement, Tile, load
from ptokit.isa.costs import Costs, Rows
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Types
from ptokit.isa.numerics.formats import scalar_as
from ptokit.isa.traits import Column, Computes, Role, Spread, Trait

_EACH, _SCALAR = Spread.EACH, Spread.SCALAR  # The simulator asks for these with every operand.
_along = functools.lru_cache(256)(Spread.along)


class Operation(NamedTuple):
    """What happens to one element. `formula` has a `{0}`, `{1}`... for the sources, in order.

    `numpy` takes an array for each source, all of one shape. `lanes` takes dst's type and a lane for each.
    """

    formula: str
    numpy: Callable[..., Array]
    lanes: Callable[..., Expr]
    types: Types
    rulings: tuple[str, ...] = ()
    ulps: Mapping[DType, float] = {}
    divides: bool = False  # A zero as the second source is a fault on integers.
    traits: Trait = Trait.NONE
    computes: Computes | None = None
    on_scalars: Callable[..., Expr] | None = None  # See `Form.on_scalars`.


class Source(NamedTuple):
    name: str
    spread: Spread = Spread.EACH
    like: str | None = "dst"
    role: Role = Role.DATA
    column: Column = Column.NEVER

    @property
    def operand(self) -> Operand:
        kind = Kind.SCALAR if self.spread is Spread.SCALAR else Kind.TILE
        return Operand(self.name, kind, like=self.like, spread=self.spread, role=self.role, column=self.column)

    @property
    def text(self) -> str:
        return self.name + self.spread.value

    def requires(self, arguments: Mapping[str, Any], rows: Expr, cols: Expr) -> Iterator[Condition]:
        if self.spread is not Spread.SCALAR:
            yield covers(self.name, arguments[self.name], *self.spread.along(rows, cols, ONE))

    def read(self, arguments: Mapping[str, Any], rows: int, cols: int) -> Array:
        value = arguments[self.name]
        if self.spread is _EACH:
            return value.read(rows, cols)  # type: ignore[no-any-return]
        given = value if self.spread is _SCALAR else value.read(*_along(self.spread, rows, cols, 1))
        spread = np.empty((rows, cols), given.dtype)  # On a small tile, filling is quicker than `broadcast_to`.
        spread[...] = given
        return spread

    def lane(self, arguments: Mapping[str, Any]) -> Expr:
        value = arguments[self.name]
        if self.spread is Spread.SCALAR:
            return scalar_as(value, arguments[self.like].dtype if self.like else I64)
        return load(value, *self.spread.along(ROW, COL, ZERO))

    def detach(self, arguments: dict[str, Any], dst: Tile) -> Iterator[Statement]:
        """If dst is also this row or column, use a copy of it: dst would overwrite elements that are read again."""
        if arguments[self.name] is dst and self.spread is not Spread.EACH:
            copy = arguments[self.name] = Tile(dst.dtype, dst.shape, self.name)
            rows, cols = self.spread.along(dst.rows, dst.cols, ONE)
            yield Map(rows, cols, copy, load(dst))


SRC, SRC0, SRC1, SRC2, OLD_DST = map(Source, ("src", "src0", "src1", "src2", "dst"))
SCALAR = Source("scalar", Spread.SCALAR)
DST = Operand("dst", access=Access.WRITE)
_A2A3_PARTIAL_REPEAT = 16  # Cycles, from the vendor's regression on a 910B3.
SOURCES_COVER = "The valid region of each source must hold every element that is read for dst's valid region."


def covers(name: str, tile: Tile, rows: Expr, cols: Expr) -> Condition:
    return Condition(
        (rows <= tile.rows) & (cols <= tile.cols),
        f"{name} has a valid region of {{}} × {{}}, but {{}} × {{}} is needed; call set_valid to make them agree",
        (tile.rows, tile.cols, rows, cols),
    )


def same_shape(tile_name: str) -> Callable[..., tuple[DType, tuple[int, int]]]:
    """A `scratch` with the type and shape of an operand."""
    return lambda **arguments: (arguments[tile_name].dtype, arguments[tile_name].shape)


def _family_traits(family: str, updates: bool) -> Trait:
    traits = Trait.NONE if family in ("broadcast", "convert") else Trait.POINTWISE | Trait.TRANSPOSABLE
    # A form that updates dst would round otherwise in a wider type.
    return traits if updates or family == "convert" else traits | Trait.WIDENS


def family_costs(family: str, costs: Costs) -> Costs:
    """The costs, with how the family's instructions divide their rows into repeats."""
    if family == "broadcast":
        return costs.row_by_row()
    if costs.a2a3 is None or family not in ("tile-tile", "tile-scalar"):
        return costs
    partial_repeat = _A2A3_PARTIAL_REPEAT if family == "tile-tile" else 0
    return costs._replace(a2a3=costs.a2a3._replace(apart=Rows.IF_SHORT, partial_repeat=partial_repeat))


def elementwise(
    name: str,
    family: str,
    operation: Operation,
    *sources: Source,
    requires: Callable[..., Iterator[Condition]] | None = None,
    **details: Any,
) -> Form:
    """dst = operation(*sources) over dst's valid region. Any options are passed on to the operation by name."""
    updates = OLD_DST in sources
    option_names: Sequence[str] = [option.name for option in details.get("options", ())]

    def conditions(**arguments: Any) -> Iterator[Condition]:
        dst = arguments["dst"]
        for source in sources:
            yield from source.requires(arguments, dst.rows, dst.cols)
        if requires:
            yield from requires(**arguments)

    compute, divides = operation.numpy, operation.divides

    def reference(**arguments: Any) -> None:
        dst: Data = arguments["dst"]
        rows, cols = dst.rows, dst.cols
        values = [source.read(arguments, rows, cols) for source in sources]
        if divides and not is_float(dst.dtype) and not values[1].all():
            raise Fault(_zero_divisor(name).format(*np.argwhere(values[1] == 0)[0]))
        dst.write(
            compute(*values, **{key: arguments[key] for key in option_names}) if option_names else compute(*values)
        )

    def expand(**arguments: Any) -> Iterator[Statement]:
        dst: Tile = arguments["dst"]
        for source in sources:
            yield from source.detach(arguments, dst)
        lanes = [source.lane(arguments) for source in sources]
        if operation.divides and not is_float(dst.dtype) and lanes[1].ne(0) is not TRUE:
            yield Require(dst.rows, dst.cols, Condition(lanes[1].ne(0), _zero_divisor(name), (ROW, COL)))
        value = operation.lanes(dst.dtype, *lanes, **{option: arguments[option] for option in option_names})
        yield Map(dst.rows, dst.cols, dst, value, keep=updates)

    constraints = [SOURCES_COVER] if any(source.spread is not Spread.SCALAR for source in sources) else []
    if operation.divides:
        constraints.append("An integer divisor of zero is a fault.")
    defaults: dict[str, Any] = {
        "summary": f"dst[r, c] = {operation.formula.format(*(source.text for source in sources))}.",
        "operands": (
            DST._replace(access=Access.UPDATE) if updates else DST,
            *(source.operand for source in sources if source != OLD_DST),
        ),
        "types": operation.types,
        "ulps": operation.ulps,
        "traits": operation.traits | _family_traits(family, updates),
        "computes": operation.computes,
        "on_scalars": None if family == "broadcast" else operation.on_scalars,
    }
    if isinstance(details.get("costs"), Costs):
        details["costs"] = family_costs(family, details["costs"])
    details["constraints"] = (*constraints, *details.get("constraints", ()))
    details["rulings"] = (*operation.rulings, *details.get("rulings", ()))
    return Form(name, family, reference=reference, expand=expand, requires=conditions, **defaults | details)


def binary(name: str, operation: Operation, **details: Any) -> Form:
    return elementwise(name, "tile-tile", operation, SRC0, SRC1, **details)


def unary(name: str, operation: Operation, **details: Any) -> Form:
    return elementwise(name, "unary", operation, SRC, **details)


def with_scalar(name: str, operation: Operation, **details: Any) -> Form:
    return elementwise(name, "tile-scalar", operation, SRC, SCALAR, **details)


def _zero_divisor(name: str) -> str:
    return f"{name} divides by zero at row {{}}, column {{}}; replace zero divisors first, with TCMPS and TSELS"


def passing_dtype(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operation's `lanes`, from a function that needs no element type."""
    return lambda dtype, *lanes: function(*lanes)
