"""Insert the flags and barriers that order a program's accesses, and no others.

An event is a `set_flag` with its `wait_flag` straight after it, so flags balance on every path, whatever
leaves a loop, and ids never run out. Overlap comes from where the pair stands: the set goes behind the work
already on one pipe, and the wait holds back only the later work of the other.

The analysis keeps, for each pipe, the accesses that it does not yet know to be finished. Events are first
proposed generously, some in several places. Each is then withdrawn if the analysis holds without it.
"""

from __future__ import annotations

import enum
import functools
import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from ptokit import ir
from ptokit.isa.targets import FLAG_IDS
from ptokit.passes.scheduling.conflicts import Conflicts, TrackedAccess
from ptokit.passes.scheduling.flow import Graph, Node, NodeKind
from ptokit.passes.scheduling.pipes import PIPES, pipe_of, tiles_of, unordered_pipes
from ptokit.passes.scheduling.placement import Extent

# For each pipe in use, the accesses that it does not know to be finished.
_State: TypeAlias = tuple[int, ...]
# The source and target, as positions among the pipes in use. One pipe twice is a barrier.
_Pair: TypeAlias = tuple[int, int]

_LOOK_BACK = 16
_RETRIES = 2


class _Merit(enum.IntEnum):
    """How well an event is placed.

    Where two events do one job, the one that is tried first is withdrawn. So they are tried in this order, worst first.
    """

    BARRIER = enum.auto()  # Within one pipe.
    AT_USE = enum.auto()  # Just before the access that needs it.
    EARLY = enum.auto()  # Ahead of later work on the source pipe, which the target need not wait for.
    HOISTED = enum.auto()  # Before a loop.
    PIPELINED = enum.auto()  # Lets the target run one round ahead of the source.


class _Planner:
    def __init__(self, graph: Graph, conflicts: Conflicts, target: str | None) -> None:
        self.graph, self.conflicts = graph, conflicts
        self.pipes = [pipe for pipe in PIPES if pipe in conflicts.on_pipe]
        self.index = {pipe: position for position, pipe in enumerate(self.pipes)}
        self.events: list[dict[_Pair, _Merit]] = [{} for _ in graph.nodes]
        self._own = [conflicts.on_pipe[pipe] for pipe in self.pipes]
        self._scalar = self.index.get(ir.Pipe.S)
        self._unordered = unordered_pipes(target)
        self._states: list[_State | None] = []
        self._superseded: set[tuple[Node, _Pair]] = set()
        self._possible: dict[Node, int] = {}  # For each bypass, the accesses that a core which takes it can make.

    def propose(self, node: Node, pair: _Pair, merit: _Merit) -> None:
        self.events[node.number][pair] = max(merit, self.events[node.number].get(pair, merit))

    def plan(self) -> None:
        self._analyse(self._mend)
        # An event that now has an earlier twin may have covered a later access, which then got no early event of its
        # own. Take such events out, and look again.
        for _ in range(_RETRIES):
            if not self._superseded:
                break
            while self._superseded:
                node, pair = self._superseded.pop()
                if self.events[node.number][pair] is _Merit.AT_USE:
                    del self.events[node.number][pair]
            self._analyse(self._mend)
        self._withdraw_idle()
        branches = (node for node in reversed(self.graph.nodes) if node is self.graph.entries.get(node.statement))
        if sum(self._merge_arms(node) for node in branches if isinstance(node.statement, ir.If)):
            self._withdraw_idle()

    def _merge_arms(self, branch: Node) -> bool:
        """An event with which both arms of a branch start stands once, ahead of it."""
        arms = [self._opening_events(arm) for arm in _arms(branch.statement)]
        shared = [pair for pair in arms[0] if pair in arms[1]]
        for pair in shared:
            for arm in arms:
                self.propose(branch, pair, self.events[arm[pair].number].pop(pair))
        return bool(shared)

    def _opening_events(self, block: ir.Block) -> dict[_Pair, Node]:
        """The events ahead of a block's first access, unless their order matters."""
        first = next((self.graph.entries[step] for step in block if step in self.graph.entries), None)
        events = self.events[first.number] if first else {}
        is_chain = any(ours != theirs and ours[1] == theirs[0] for ours in events for theirs in events)
        return dict.fromkeys(events, first) if first and not is_chain else {}

    def _withdraw_idle(self) -> None:
        self._analyse(self._mend)  # This brings the states up to date with the events.
        proposed = [(merit, at, pair) for at, events in enumerate(self.events) for pair, merit in events.items()]
        for _, at, pair in sorted(proposed, key=lambda event: (event[0], -event[1])):
            kept = self.events[at]
            changes: dict[int, _State | None] = {}
            self.events[at] = {other: merit for other, merit in kept.items() if other != pair}
            if self._states[at] is not None and not self._propagate(at, changes, lambda access, hazards: False):
                self.events[at] = kept
                for number, state in changes.items():
                    self._states[number] = state

    def _analyse(self, on_hazard: Callable[[TrackedAccess, int], bool]) -> None:
        self._states = [(0,) * len(self.pipes), *[None] * (len(self.graph.nodes) - 1)]
        self._propagate(0, {}, on_hazard)

    def _propagate(
        self, start: int, changes: dict[int, _State | None], on_hazard: Callable[[TrackedAccess, int], bool]
    ) -> bool:
        """Run to a fixed point, unless `on_hazard` declines to mend one. `changes` gets the states replaced."""
        nodes, states, queue = self.graph.nodes, self._states, [start]
        while queue:
            node = nodes[heapq.heappop(queue)]
            state = self._after_events(node)
            access = self.conflicts.at.get(node)
            if access:
                pipe = self.index[access.pipe]
                if hazards := self.conflicts.among(access, state[pipe]):
                    if not on_hazard(access, hazards):
                        return False
                    state = self._after_events(node)
                in_order = pipe if access.pipe not in self._unordered else None
                state = tuple([mask if at == in_order else mask | access.bits for at, mask in enumerate(state)])
            else:
                state = self._after_control(node, state)
            for successor in node.successors:
                before = states[successor.number]
                joined = state if before is None else tuple(map(int.__or__, before, state))
                if joined != before:
                    changes.setdefault(successor.number, before)
                    states[successor.number] = joined
                    if successor.number not in queue:
                        heapq.heappush(queue, successor.number)
        return True

    def _after_events(self, node: Node) -> _State:
        state = self._states[node.number]
        assert state is not None
        for pair in self.events[node.number]:
            state = self._after_event(state, *pair)
        return state

    def _after_event(self, state: _State, source: int, target: int) -> _State:
        unseen = state[source] & ~self._own[source]
        if target == self._scalar:  # The scalar unit issues every instruction, so they all wait with it.
            return tuple([mask & unseen for mask in state])
        return (*state[:target], state[target] & unseen, *state[target + 1 :])

    def _after_control(self, node: Node, state: _State) -> _State:
        statement, depth = node.statement, len(node.loops)
        if node.kind is NodeKind.HEAD:
            return tuple([self.conflicts.swap_halves(mask, node.loops[-1], depth - 1) for mask in state])
        if node.kind is NodeKind.REPEAT:
            return tuple([self.conflicts.next_round(mask, node.loops[-1], depth - 1) for mask in state])
        if node.kind is NodeKind.BYPASS:
            if node not in self._possible:
                self._possible[node] = ~functools.reduce(int.__or__, map(self.conflicts.within, node.bypassed), 0)
            return tuple([mask & self._possible[node] for mask in state])
        if node.kind is NodeKind.END:
            return tuple([self.conflicts.after_loops(mask, depth) for mask in state])
        barrier = statement.pipe if isinstance(statement, ir.PipeBarrier) else None
        if isinstance(statement, ir.SyncAll) or barrier is ir.Pipe.ALL:
            return (0,) * len(state)
        return self._after_event(state, self.index[barrier], self.index[barrier]) if barrier in self.index else state

    def _mend(self, access: TrackedAccess, hazards: int) -> bool:
        node, target = access.node, self.index[access.pipe]
        for source, own in enumerate(self._own):
            if not (causes := hazards & own):
                continue
            pair = source, target
            self.propose(node, pair, _Merit.BARRIER if source == target else _Merit.AT_USE)
            for depth, loop in enumerate(node.loops):  # An inner loop's serves if an outer one turns out to need more.
                if not causes & self.conflicts.made_in(loop, depth):
                    self.propose(self.graph.entries[loop], pair, _Merit.HOISTED)
            if source != target and self._scalar not in pair and (early := self._earlier_place(access, source, causes)):
                self.propose(early, pair, _Merit.EARLY)
                self._superseded.add((node, pair))
        return True

    def _earlier_place(self, access: TrackedAccess, source: int, causes: int) -> Node | None:
        """A place for the event that spares the access a wait for the source pipe's unrelated work.

        That is before the first instruction on the source pipe that comes after all of the `causes`.
        """
        place, node = None, access.node
        for before in reversed(self.graph.nodes[max(0, node.number - _LOOK_BACK) : node.number]):
            other = self.conflicts.at.get(before)
            if not other or before.successors != [node] or other.pipe is access.pipe or other.bit & causes:
                break
            place, node = before if self.index[other.pipe] == source else place, before
        return place


def _arms(branch: ir.Statement) -> list[ir.Block]:
    """That a chain of `elif`s takes none of its arms is taken to be rare."""
    assert isinstance(branch, ir.If)
    match branch.otherwise:
        case [ir.If(otherwise=[]) as last]:
            return [branch.then, last.then]
    return [branch.then, branch.otherwise]


def _pipelined(tile: ir.Tile, loop: ir.Nest) -> Iterator[tuple[ir.Statement, ir.Pipe, ir.Pipe]]:
    """Just before a pipe starts on one half of a tile, it tells the tile's first user that the other is free."""
    firsts: dict[ir.Pipe, ir.Statement] = {}
    for statement in loop.body:
        for step in ir.walk([statement]):
            if tile in tiles_of(step):
                firsts.setdefault(pipe_of(step), statement)
    filler, *others = firsts
    return ((firsts[pipe], pipe, filler) for pipe in others)


def _in_turns(program: ir.Program) -> Iterator[tuple[ir.Statement, ir.Pipe, ir.Pipe]]:
    """Just before a pipe first reads what another has filled, it tells that one that all earlier tiles are free."""
    fillers: dict[ir.Tile, ir.Pipe] = {}
    for step in ir.walk(program.body):
        for tile, reads, writes in ir.effects(step):
            if isinstance(tile, ir.Tile) and reads and fillers.get(tile, pipe_of(step)) is not pipe_of(step):
                yield step, pipe_of(step), fillers.pop(tile)
            if isinstance(tile, ir.Tile) and writes and pipe_of(step) is not ir.Pipe.S:
                fillers[tile] = pipe_of(step)


def plan_events(
    program: ir.Program,
    extents: Mapping[ir.Tile, Extent],
    doubled: Mapping[ir.Tile, ir.Nest],
    halves: Mapping[ir.Nest, ir.Expr],
) -> dict[ir.Statement, ir.Block]:
    """What to put ahead of each statement. `halves` has the variable that alternates in each doubled loop.

    In a manual program only the tiles in `extents` are ordered: global memory is its author's business.
    """
    graph = Graph(program)
    conflicts = Conflicts(program, graph, extents, doubled, tensors=not program.manual)
    if not conflicts.width:
        return {}
    planner = _Planner(graph, conflicts, program.target)
    early = [event for tile, loop in doubled.items() for event in _pipelined(tile, loop)]
    if program.core and not program.manual:  # Its loops are cut into stages, whose tiles take turns in a buffer.
        early = [event for event in _in_turns(program) if event[1] is not ir.Pipe.S and event[0] in graph.entries]
    for statement, source, target in early:
        planner.propose(graph.entries[statement], (planner.index[source], planner.index[target]), _Merit.PIPELINED)
    planner.plan()

    inserted: dict[ir.Statement, ir.Block] = {}
    used: Counter[_Pair] = Counter()
    for node, events in zip(graph.nodes, planner.events, strict=True):
        half = next((halves[loop] for loop in reversed(node.loops) if loop in halves), None)
        for pair in events:
            source, target = (planner.pipes[position] for position in pair)
            block, location = inserted.setdefault(node.statement, []), node.statement.location
            if source is target:
                block.append(ir.PipeBarrier(source, location=location))
                continue
            # Ids rotate, and alternate between rounds that overlap, so a pipe that runs ahead finds its flag clear.
            first = used[pair] if half is None else used[pair] + used[pair] % 2
            used[pair] = first + (1 if half is None else 2)
            flag = ir.const(first % FLAG_IDS) if half is None else half + first % FLAG_IDS
            if target is ir.Pipe.S:  # Nothing is issued until this wait has cleared the flag.
                flag = ir.ZERO
            block += [kind(source, target, flag, location=location) for kind in (ir.SetFlag, ir.WaitFlag)]
    return inserted
