"""Which accesses of a program may touch the same bytes.

An access is an instruction, or a read or write of one element. A set of accesses is an integer with a bit for each, so
that the analysis in `events` is a few bitwise operations a step.

Whether two accesses meet can depend on how many rounds of a loop lie between them, so the integer holds several
copies of those bits side by side, called *planes*. Plane 0 is for accesses of the present round. When the loop at
depth d starts another round, its accesses to global memory move to plane d + 1, since their views may have moved on.

Above those, each depth has three planes for the tiles that its loop double-buffers: accesses of the present round,
those of the previous one, which used the other half and so cannot conflict, and all earlier ones.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ptokit import ir
from ptokit.isa.traits import Trait
from ptokit.passes.scheduling.disjoint import Prover
from ptokit.passes.scheduling.flow import Graph, Node
from ptokit.passes.scheduling.pipes import ACCESSES, is_atomic, pipe_of, tiles_of
from ptokit.passes.scheduling.placement import Extent


class _Use(NamedTuple):
    view: ir.View
    writes: bool
    limit: tuple[int, int] | None  # A shape that the view does not exceed.


class TrackedAccess:
    def __init__(self, node: Node, number: int) -> None:
        self.node, self.bit, self.pipe = node, 1 << number, pipe_of(node.statement)
        self.bits = self.bit  # Its bit in plane 0, and in the present round's plane of each doubled tile.
        self.tiles: dict[ir.Tile, bool] = {}  # Whether each is written.
        self.views: list[_Use] = []
        self.certain = 0  # The accesses that it must wait for, if they may still be running.
        self.possible = 0  # Those to the same tensor, whose views have not yet been compared with its own.


def shape_limit(statement: ir.Statement) -> tuple[int, int] | None:
    """A shape that the statement's view does not exceed."""
    moves = isinstance(statement, ir.Call) and Trait.TRANSFER in statement.form.traits
    return tiles_of(statement)[0].shape if moves else None


def _number(access: TrackedAccess) -> int:
    return access.node.number


def _bits(mask: int) -> Iterator[int]:
    while mask:
        position = mask.bit_length() - 1
        yield position
        mask ^= 1 << position


class Conflicts:
    """Considers the tiles in `extents`, and global memory unless `tensors` is false."""

    def __init__(
        self,
        program: ir.Program,
        graph: Graph,
        extents: Mapping[ir.Tile, Extent],
        doubled: Mapping[ir.Tile, ir.Nest],
        tensors: bool,
    ) -> None:
        self._definitions, self._doubled = graph.definitions, doubled
        nodes = [node for node in graph.nodes if isinstance(node.statement, ACCESSES)]
        self._accesses = [TrackedAccess(node, number) for number, node in enumerate(nodes)]
        self.at = {access.node: access for access in self._accesses}
        self.width = len(nodes)
        self._depth = max((len(node.loops) for node in graph.nodes), default=0)
        self._planes = 1 + self._depth * (4 if doubled else 1)
        # A ring's own flags order the accesses to the workspace.
        ordered = (tensor for tensor in ir.written_tensors(program) if not isinstance(tensor, ir.Workspace))
        written = {tensor.memory for tensor in ordered} if tensors else set()
        pipes: dict[ir.Pipe, int] = {}
        self._inside: dict[ir.Nest, int] = {}
        self._in_tensors = 0
        for access in self._accesses:
            self._describe(access, extents, written)
            pipes[access.pipe] = pipes.get(access.pipe, 0) | access.bit
            for loop in access.node.loops:
                self._inside[loop] = self._inside.get(loop, 0) | access.bit
            self._in_tensors |= access.bit * bool(access.views)
        self.on_pipe = {pipe: self._spread(mask, range(self._planes)) for pipe, mask in pipes.items()}
        self._find_in_tiles(extents)
        self._find_in_tensors()

    def _spread(self, mask: int, planes: range) -> int:
        return sum(mask << plane * self.width for plane in planes)

    @staticmethod
    def _describe(access: TrackedAccess, extents: Mapping[ir.Tile, Extent], written: set[int]) -> None:
        statement = access.node.statement
        for buffer, _, writes in ir.effects(statement):
            if isinstance(buffer, ir.Tile) and buffer in extents:
                access.tiles[buffer] = writes or access.tiles.get(buffer, False)
            elif isinstance(buffer, ir.View) and buffer.tensor.memory in written:
                access.views.append(_Use(buffer, writes, shape_limit(statement)))

    def _find_in_tiles(self, extents: Mapping[ir.Tile, Extent]) -> None:
        # For each tile, the accesses that conflict with a read of it (its writers), and with a write (all of them).
        users = {tile: [0, 0] for tile in extents}
        for access in self._accesses:
            for tile, writes in access.tiles.items():
                users[tile][False] |= access.bit * writes
                users[tile][True] |= access.bit
        chains: dict[object, list[int]] = {}  # Doubled tiles at one address alternate together.
        for tile, loop in self._doubled.items():
            chain = chains.setdefault((tile.loc, extents[tile], loop), [0, 0])
            chain[:] = map(int.__or__, chain, users[tile])
            users[tile] = chain
        rivals = {tile: list(masks) for tile, masks in users.items()}
        ordered = sorted(extents, key=lambda tile: (tile.loc.value, extents[tile]))
        for position, tile in enumerate(ordered):
            for other in ordered[position + 1 :]:
                if other.loc is not tile.loc or extents[other].start >= extents[tile].stop:
                    break
                for writes in (False, True):
                    rivals[tile][writes] |= users[other][writes]
                    rivals[other][writes] |= users[tile][writes]
        for access in self._accesses:
            loops = access.node.loops
            for tile, writes in access.tiles.items():
                mask = rivals[tile][writes]
                if self._doubled.get(tile) in loops:
                    shift = self._half_shift(loops.index(self._doubled[tile]))
                    alternating = users[tile][writes] & self._inside[self._doubled[tile]]
                    access.bits |= access.bit << shift
                    access.certain |= (alternating | alternating << 2 * self.width) << shift
                    mask ^= alternating
                access.certain |= self._spread(mask, range(1 + len(loops)))

    def _find_in_tensors(self) -> None:
        users: dict[tuple[int, bool], int] = {}
        for access in self._accesses:
            for view, writes, _ in access.views:
                for key in {(view.tensor.memory, True), (view.tensor.memory, not writes)}:
                    users[key] = users.get(key, 0) | access.bit
        for access in self._accesses:
            for view, writes, _ in access.views:
                planes = range(1 + len(access.node.loops))
                access.possible |= self._spread(users.get((view.tensor.memory, writes), 0), planes)
            access.possible &= ~access.certain

    def among(self, access: TrackedAccess, unseen: int) -> int:
        """Of the accesses that its pipe does not know to be finished, those with which `access` conflicts."""
        for position in _bits(unseen & access.possible):
            access.possible ^= 1 << position
            plane, number = divmod(position, self.width)
            if self._may_meet(self._accesses[number], access, plane):
                access.certain |= 1 << position
        return unseen & access.certain

    def _may_meet(self, earlier: TrackedAccess, later: TrackedAccess, plane: int) -> bool:
        if is_atomic(earlier.node.statement) and is_atomic(later.node.statement):
            return False
        loops = later.node.loops
        if plane:
            shared, loop = loops[: plane - 1], loops[plane - 1]
        else:
            shared, loop = tuple(loop for loop in loops if loop in earlier.node.loops), None
        return any(
            not Prover(self._definitions, shared, loop).apart(a.view, b.view, (a.limit, b.limit))
            for a in earlier.views
            for b in later.views
            if a.view.tensor.memory == b.view.tensor.memory and (a.writes or b.writes)
        )

    def made_in(self, loop: ir.Nest, depth: int) -> int:
        """The accesses that the present run of a loop may have made."""
        inside = self._inside.get(loop, 0)
        return inside | self._spread(inside, range(depth + 1, self._planes))

    def within(self, numbers: range) -> int:
        """The accesses whose nodes have these numbers."""
        first, stop = (bisect.bisect_left(self._accesses, end, key=_number) for end in (numbers.start, numbers.stop))
        return self._spread((1 << stop) - (1 << first), range(self._planes))

    def _half_shift(self, depth: int) -> int:
        return (1 + self._depth + 3 * depth) * self.width

    def swap_halves(self, mask: int, loop: ir.Nest, depth: int) -> int:
        """A round starts, so the accesses to the loop's doubled tiles are now one round older."""
        present = self._inside.get(loop, 0) << self._half_shift(depth)
        ageing = mask & (present | present << self.width)
        return mask ^ ageing | ageing << self.width

    def next_round(self, mask: int, loop: ir.Nest, depth: int) -> int:
        """A round ends, so the loop's accesses to global memory now belong to an earlier one."""
        moving = mask & self._inside.get(loop, 0) & self._in_tensors
        return mask ^ moving | moving << (depth + 1) * self.width

    def after_loops(self, mask: int, depth: int) -> int:
        """Forget the rounds of the loops at this depth or deeper, which have ended."""
        for plane in range(depth + 1, self._depth + 1):
            if ended := mask >> plane * self.width & self._in_tensors:
                mask = mask ^ ended << plane * self.width | ended
        return mask
