"""Give names one value again where run-time paths meet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ptokit import ir
from ptokit.dtypes import I64, U64
from ptokit.errors import Fault, Location
from ptokit.lang import mixed, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.compile_time.constants import ATOMS, same, stored
from ptokit.lang.tiles.kinds import Joined, Mask, Rebind, TileValue, TileWindow, describe, tile_type
from ptokit.lang.values import Unusable

Names: TypeAlias = dict[str, Any]


UNSET = Unusable("is not set on every path that reaches here; give it a value before the branch or loop")
VARYING = Unusable(
    "changes in a run-time branch or loop, where only numbers, events, tiles of one type and capacity, and tuples of "
    "them may change; use another name, or write the loop as `for _ in tuple(range(n))`, which is unrolled"
)


class Edge(NamedTuple):
    """A path into a join: the end of `block`, with the names as they stand there."""

    block: ir.Block
    names: Names
    location: Location | None

    def assign(self, moves: Sequence[tuple[Any, Any]]) -> None:
        """Add simultaneous assignments of variables and tiles to the end of the path, ahead of its jump."""
        tiles = [move for move in moves if isinstance(move[0], ir.Tile)]
        added: ir.Block = [Rebind(tiles, location=self.location)] if tiles else []
        numbers = []
        for variable, value in moves:
            if isinstance(variable, mixed.Mixed):
                added += mixed.conversion(variable, value, self.location)
                numbers.append((variable.kind, mixed.kind_of(value)))
            if isinstance(variable, ir.Expr):
                numbers.append((variable, value.convert(variable.dtype)))
        added += ir.simultaneously(numbers, self.location)
        end = len(self.block) - bool(self.block and isinstance(self.block[-1], ir.Jump))
        self.block[end:end] = added


def is_record(value: Any) -> bool:
    return isinstance(value, tuple) and not isinstance(value, ir.View)


def _is_like(record: Any, value: Any) -> bool:
    return type(value) is type(record) and len(stored(value)) == len(stored(record))


def _is_event(value: Any) -> bool:
    return value is None or isinstance(value, ir.Event)


def rebuild_record(record: Any, parts: list[Any]) -> Any:
    return tuple.__new__(type(record), parts)


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) in ATOMS and same(a, b))


def holder(name: str, values: Sequence[Any], always_new: bool = False) -> Any:
    """Something that can stand for each of the values: the one they all are, or new variables."""
    first = values[0]
    if not always_new and all(value is first or _same(value, first) for value in values):
        return first
    name = type(name)(name.rstrip("'."))
    if all(map(scalars.is_scalar, values)):
        return _scalar_holder(name, values)
    if all(map(_is_event, values)) and any(value is not None for value in values):
        return ir.Event(ir.variable(name, I64))
    if isinstance(first, TileValue) and all(isinstance(value, TileValue) for value in values):
        return _tile_holder(name, values)
    if is_record(first) and all(_is_like(first, value) for value in values):
        fields = getattr(first, "_fields", range(len(stored(first))))
        columns = zip(fields, zip(*map(stored, values), strict=True), strict=True)
        parts = [holder(type(name)(f"{name}_{field}"), column, always_new) for field, column in columns]
        return next((part for part in parts if isinstance(part, Unusable)), None) or rebuild_record(first, parts)
    if all(_same(value, first) for value in values):
        return first
    return next((value for value in values if isinstance(value, Unusable)), VARYING)


def _scalar_holder(name: str, values: Sequence[Any]) -> ir.Expr | Unusable:
    if huge := [value for value in values if isinstance(value, int) and not -(2**63) <= value < 2**64]:
        return Unusable(f"changes at run time, and {huge[0]} does not fit in a 64-bit scalar")
    lifted = [scalars.lift(value) for value in values]
    variable = mixed.variable_for(name, lifted)
    misfits = [value for value in lifted if mixed.fits(value, variable.dtype) is ir.FALSE]
    return Unusable(mixed.misfit(variable.dtype, misfits[0].value)) if misfits else variable


def _tile_holder(name: str, values: Sequence[TileValue]) -> TileValue | Unusable:
    first = values[0]
    for other in values:
        if tile_type(other) != tile_type(first):
            return Unusable(
                f"is {describe(first)} on one run-time path and {describe(other)} on another, which need one type, "
                "capacity and buffer; make them agree with .astype() or a window, or use another name"
            )
    if isinstance(first, Mask):
        return Mask(Joined.like(first.bits, name), first.width, ir.variable(f"{name}_cols", I64))
    if isinstance(first, TileWindow):
        return Joined(first.dtype, first.shape, name, location=first.tile.location)
    return Joined.like(first, name)


def holds_tiles(value: Any) -> bool:
    return isinstance(value, TileValue) or (
        (is_record(value) or type(value) is list) and any(map(holds_tiles, stored(value)))
    )


def chosen(builder: Builder, options: Sequence[Any], index: ir.Expr) -> Any:
    """`options[index]`, for a run-time index."""
    at, count = scalars.integer(index, "an index"), len(options)
    inside = index < count if index.dtype == U64 else (at >= -count) & (at < count)
    builder.check(inside, f"index {{}} is outside these {count} tiles; keep it from 0 to {count - 1}", at)
    at, edges, block = builder.name("index", ir.select(at < 0, at + count, at)), [], builder.block
    for number, option in enumerate(options[:-1]):
        branch = ir.If(at.eq(number), [], [], location=builder.location)
        block.append(branch)
        edges.append(Edge(branch.then, {"chosen": option}, builder.location))
        block = branch.otherwise
    result = join([*edges, Edge(block, {"chosen": options[-1]}, builder.location)])["chosen"]
    if isinstance(result, Unusable):
        raise Fault(f"what a run-time index chooses {result.reason}")
    return result


def require_known_identity(left: Any, right: Any) -> None:
    """`is` is answered when compiling, which is too early for a tile that is chosen at run time."""
    tiles = [side.bits if isinstance(side, Mask) else side for side in (left, right) if isinstance(side, TileValue)]
    if len(tiles) == 2 and left is not right and any(isinstance(tile, Joined) for tile in tiles):
        raise Fault("`is` cannot tell which tile a run-time branch or loop chose; keep a flag or an index beside it")


def moves_into(target: Any, value: Any) -> list[tuple[Any, Any]]:
    if isinstance(target, Mask) and target is not value:
        return [(target.bits, value.bits), (target.cols, value.cols)]
    if isinstance(target, ir.Tile) and target is not value:
        return [(target, value)]
    if isinstance(target, ir.Expr) and target is not value:
        return [(target, scalars.lift(value))]
    if isinstance(target, ir.Event) and target is not value:
        return [(target.token, ir.ZERO if value is None else value.token)]
    if is_record(target):
        return [move for pair in zip(stored(target), stored(value), strict=True) for move in moves_into(*pair)]
    return []


def holds(target: Any, value: Any) -> bool:
    """Whether a holder can take the value without a change of type."""
    if isinstance(target, ir.Expr) and scalars.is_scalar(value):
        lifted = scalars.lift(value)
        return mixed.types_of(lifted) <= mixed.types_of(target) and mixed.fits(lifted, target.dtype) is not ir.FALSE
    if isinstance(target, ir.Event):
        return _is_event(value)
    if isinstance(target, TileValue):
        return isinstance(value, TileValue) and tile_type(value) == tile_type(target)
    if is_record(target):
        return _is_like(target, value) and all(map(holds, stored(target), stored(value)))
    return isinstance(target, Unusable) or _same(target, value)


def connect(edge: Edge, holders: Names) -> None:
    edge.assign([move for name, held in holders.items() for move in moves_into(held, edge.names.get(name))])


def join(edges: Sequence[Edge]) -> Names:
    """The names after the paths meet."""
    if len(edges) == 1:
        return edges[0].names
    every_name = dict.fromkeys(name for edge in edges for name in edge.names)
    joined = {name: holder(name, [edge.names.get(name, UNSET) for edge in edges]) for name in every_name}
    changed = {name: held for name, held in joined.items() if held is not edges[0].names.get(name)}
    for edge in edges:
        connect(edge, changed)
    return joined
