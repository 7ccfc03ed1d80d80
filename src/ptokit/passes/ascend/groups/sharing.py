"""Give each vector core half of the rows, or of the columns, of the tiles whose instructions allow that.

The halves are those of a tile's capacity, so an element stays on one core whatever the valid region becomes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.dtypes import I64, is_float
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.traits import Role, Spread, Trait
from ptokit.passes.ascend.as_written import region_checks
from ptokit.passes.ascend.groups.channels import channel_of
from ptokit.passes.ascend.layouts import are_plain, transfer_operands
from ptokit.passes.known_values import set_by
from ptokit.passes.rewriting import rewritten, with_blocks, with_expressions
from ptokit.passes.scheduling.pipes import tiles_of

_Side: TypeAlias = tuple[ir.Tile, int]  # A tile's rows are its side 0, and its columns side 1.


class Share(NamedTuple):
    """Vector core s has the `half` lines along `axis` that start at line s * half."""

    axis: int
    half: int

    @property
    def first(self) -> ir.Expr:
        return ir.SUBCORE_ID * self.half

    def of(self, extent: ir.Expr) -> ir.Expr:
        """How many of so many lines this core has."""
        if extent.is_const and extent.value == 2 * self.half:
            return ir.const(self.half)
        return ir.minimum(ir.maximum(extent - self.first, 0), self.half)


Shares: TypeAlias = dict[ir.Tile, Share]


def _is(call: ir.Call, name: str) -> bool:
    return call.form in INSTRUCTIONS[name]


def _varies(call: ir.Call, name: str) -> tuple[bool, bool] | None:
    """Whether an operand moves with the rows and with the columns of the region that the call ranges over."""
    operand = call.form.operand(name)
    if operand.role is Role.PREDICATE:
        return True, False
    spread = Spread.EACH if name == call.form.over else operand.spread
    return None if spread is None else spread.along(True, True, False)


def _independent_sides(call: ir.Call) -> list[list[_Side]]:
    """The sets of sides along which the call does the same to each line, whatever the other lines hold."""
    form, given = call.form, call.arguments
    tiles = {name: tile for name, tile in given.items() if isinstance(tile, ir.Tile)}
    if "tmp" in tiles or not are_plain(*tiles.values()) or Trait.PARTIAL in form.traits:
        return []
    axes = [0, 1]
    if Trait.TRANSFER in form.traits:
        view = transfer_operands(given)[1]
        axes = [axis for axis in axes if view.axes[axis] is not None and not view.joined]
    elif Trait.WINDOW in form.traits:
        axes = [axis for axis in axes if given[("row", "col")[axis]] is ir.ZERO]
    elif Trait.ROW_BY_ROW in form.traits:
        axes = [0]
    elif _is(call, "TTRANS"):
        return [[(given["dst"], axis), (given["src"], 1 - axis)] for axis in axes]
    elif _is(call, "TCI"):
        axes = [] if is_float(given["start"].dtype) else [1]
    elif Trait.WHOLE_COPY not in form.traits and not _is(call, "TTRI"):
        return _sides_by_spread(call, tiles)
    return [[(tile, axis) for tile in tiles.values()] for axis in axes]


def _sides_by_spread(call: ir.Call, tiles: dict[str, ir.Tile]) -> list[list[_Side]]:
    form = call.form
    varying = {name: along for name in tiles if (along := _varies(call, name))}
    if len(varying) < len(tiles) or (len(tiles) < 2 and Trait.TRANSPOSABLE not in form.traits):
        return []
    results = [name for name in tiles if form.operand(name).access.writes]
    packed = [name for name in tiles if form.operand(name).role is Role.PREDICATE]
    return [
        [(tile, axis) for name, tile in tiles.items() if varying[name][axis]]
        for axis in (0, 1)
        if all(varying[name][axis] for name in results + packed)
    ]


def find_shares(block: ir.Block) -> Shares:
    """Sides that meet in an instruction are halved together or not at all. Those with the most bytes go first."""
    together: dict[_Side, list[_Side]] = {}
    whole: set[_Side] = set()
    for step in ir.walk(block):
        sets = _independent_sides(step) if isinstance(step, ir.Call) else []
        free = [side for sides in sets for side in sides]
        used = [(tile, axis) for tile in tiles_of(step) for axis in (0, 1)]
        whole.update(side for side in used if used.count(side) > free.count(side))
        for sides in sets:
            merged = list(dict.fromkeys(other for side in sides for other in together.get(side, [side])))
            together |= dict.fromkeys(merged, merged)
    shares: Shares = {}
    candidates = {id(sides): sides for sides in together.values() if whole.isdisjoint(sides)}.values()
    for sides in sorted(candidates, key=lambda sides: (-sum(tile.nbytes for tile, _ in sides), sides[0][1])):
        longest, axes = max(tile.shape[axis] for tile, axis in sides), dict(sides)
        if longest > 1 and len(axes) == len(sides) and shares.keys().isdisjoint(axes):
            shares |= {tile: Share(axis, (longest + 1) // 2) for tile, axis in sides}
    return shares


def share_of(statement: ir.Statement, shares: Shares) -> Share | None:
    """That of the first of the statement's tiles that is shared."""
    return next((shares[tile] for tile in tiles_of(statement) if tile in shares), None)


def _halved(tile: ir.Tile, share: Share) -> ir.Tile:
    shape = list(tile.shape)
    shape[share.axis] = min(shape[share.axis], share.half)
    return dataclasses.replace(tile, shape=(shape[0], shape[1]))


class _Halving:
    def __init__(self, shares: Shares) -> None:
        self.shares = shares
        self.halves = {tile: _halved(tile, share) for tile, share in shares.items()}

    def block(self, block: ir.Block, named: dict[ir.Expr, ir.Expr]) -> ir.Block:
        """`named` has the variables that already hold this core's part of an extent."""
        done: ir.Block = []

        def own_part(share: Share, extents: tuple[ir.Expr, ...], at: ir.Statement) -> list[ir.Expr]:
            parts = list(extents)
            part = share.of(parts[share.axis])
            if not part.is_const and part not in named:
                named[part] = ir.variable(("own_rows", "own_cols")[share.axis], I64)
                done.append(ir.Assign(named[part], part, location=at.location))
            parts[share.axis] = named.get(part, part)
            return parts

        for step in block:
            changed = {leaf for inner in ir.walk([step]) for leaf in set_by(inner)}
            named = {part: variable for part, variable in named.items() if part.leaves.isdisjoint(changed)}
            if isinstance(step, ir.Declare | ir.SetValid) and (share := self.shares.get(step.tile)):
                half = self.halves[step.tile]
                extents = tuple(value for value in set_by(step).values() if value is not None)
                region = own_part(share, extents, step)
                done += [ir.Declare(half, location=step.location)] * isinstance(step, ir.Declare)
                done.append(ir.SetValid(half, region[0], region[1], location=step.location))
            elif isinstance(step, ir.Call) and (share := share_of(step, self.shares)):
                given = step.arguments | _moved_on(step, share)
                for name, view in given.items():
                    if isinstance(view, ir.View):
                        given[name] = view._replace(shape=tuple(own_part(share, view.shape, step)))
                done.append(with_expressions(dataclasses.replace(step, arguments=given), lambda x: x, self.halves))
            else:
                done.append(with_blocks(step, lambda nested: self.block(nested, dict(named))))  # noqa: B023
        return done


def _moved_on(call: ir.Call, share: Share) -> dict[str, ir.Expr | ir.View]:
    """The operands that depend on where this core's lines start. A ring's entry starts at them by itself."""
    given = call.arguments
    if _is(call, "TCI"):
        return {"start": given["start"].convert(I64) + (-share.first if given["descending"] else share.first)}
    if _is(call, "TTRI"):
        return {"diagonal": given["diagonal"].convert(I64) + (-share.first if share.axis else share.first)}
    moved: dict[str, ir.Expr | ir.View] = {}
    for name, view in given.items():
        if isinstance(view, ir.View) and not channel_of(call):
            step = share.first * view.step(share.axis)
            origin = (at + step if axis == view.axes[share.axis] else at for axis, at in enumerate(view.origin))
            moved[name] = view._replace(origin=tuple(origin))
    return moved


def with_whole_regions_checked(block: ir.Block, shares: Shares) -> ir.Block:
    """A fault in a shared tile's region is reported with the author's extents, and not with a half's."""

    def rule(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(step, ir.Call) and share_of(step, shares):
            yield from region_checks(step)
        yield step

    return rewritten(block, rule)


def halved(block: ir.Block, shares: Shares) -> tuple[ir.Block, dict[ir.Tile, ir.Tile]]:
    """The block as one vector core sees it, and the half of each shared tile. Its extents must be in variables."""
    halving = _Halving(shares)
    return halving.block(block, {}), halving.halves
