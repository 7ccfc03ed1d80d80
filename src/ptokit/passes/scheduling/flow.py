"""A program's accesses to memory as a control-flow graph."""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass, field

from ptokit import ir
from ptokit.passes.definitions import Definitions, Loops
from ptokit.passes.scheduling.buffering import trip_count
from ptokit.passes.scheduling.paths import Paths
from ptokit.passes.scheduling.pipes import ACCESSES


class NodeKind(enum.Enum):
    STATEMENT = enum.auto()  # An access, a barrier, or the entry to a statement with blocks.
    HEAD = enum.auto()  # The start of each round of the innermost of the node's loops.
    REPEAT = enum.auto()  # Between two rounds of the innermost of the node's loops.
    # A branch whose condition never changes during a run. A core that takes it never runs the nodes `bypassed`.
    BYPASS = enum.auto()
    END = enum.auto()  # The end of a loop or scope, which jumps may reach from inner loops.


@dataclass(eq=False)
class Node:
    """`loops` are the loops around the node, outermost first. Nodes are numbered in source order."""

    number: int
    kind: NodeKind
    statement: ir.Statement
    loops: Loops
    successors: list[Node] = field(default_factory=list)
    bypassed: list[range] = field(default_factory=list)


class Graph:
    """`nodes[0]`, if there is one, is where the program starts."""

    def __init__(self, program: ir.Program) -> None:
        self.definitions = Definitions(program)
        self.nodes: list[Node] = []
        self.entries: dict[ir.Statement, Node] = {}
        self._paths = Paths(program, self.definitions)
        # For each settled question and answer, the nodes that only that answer leads to.
        self._sides: dict[tuple[ir.Expr, bool], list[range]] = defaultdict(list)
        self._block(program.body, [], (), {ir.Return: []})

    def _add(self, kind: NodeKind, statement: ir.Statement, loops: Loops, predecessors: list[Node]) -> Node:
        node = Node(len(self.nodes), kind, statement, loops)
        self.nodes.append(node)
        _link(predecessors, node)
        return node

    def _block(self, block: ir.Block, ends: list[Node], loops: Loops, jumps: dict[object, list[Node]]) -> list[Node]:
        """Continue the paths that stop at `ends`, and return where they stop now."""
        for statement in block:
            if isinstance(statement, ir.Jump):
                jumps[statement.label if isinstance(statement, ir.Leave) else type(statement)].extend(ends)
                return []
            if not isinstance(statement, (*ACCESSES, ir.SyncAll, ir.PipeBarrier, ir.If, ir.Nest)):
                continue
            entry = self.entries[statement] = self._add(NodeKind.STATEMENT, statement, loops, ends)
            ends = [entry]
            if isinstance(statement, ir.If):
                ends = self._branch(statement, entry, jumps)
            elif isinstance(statement, ir.Scope):
                leaves: list[Node] = []
                ends = self._block(statement.body, ends, loops, jumps | {statement.label: leaves})
                ends = [self._add(NodeKind.END, statement, loops, ends + leaves)]
            elif isinstance(statement, ir.Nest):
                ends = [self._loop(statement, entry, jumps)]
        return ends

    def _branch(self, branch: ir.If, entry: Node, jumps: dict[object, list[Node]]) -> list[Node]:
        if branch not in self._paths.settled:
            return [end for side in branch.blocks() for end in self._block(side, [entry], entry.loops, jumps)]
        (question, holds), ends = self._paths.settled[branch], list[Node]()
        for side, answer in ((branch.then, holds), (branch.otherwise, not holds)):
            start = self._add(NodeKind.BYPASS, branch, entry.loops, [entry])
            start.bypassed = self._sides[question, not answer]
            ends += self._block(side, [start], entry.loops, jumps)
            self._sides[question, answer].append(range(start.number, len(self.nodes)))
        return ends

    def _loop(self, loop: ir.Nest, entry: Node, jumps: dict[object, list[Node]]) -> Node:
        inside = (*entry.loops, loop)
        breaks: list[Node] = []
        continues: list[Node] = []
        head = self._add(NodeKind.HEAD, loop, inside, [entry])
        ends = self._block(loop.body, [head], inside, jumps | {ir.Break: breaks, ir.Continue: continues}) + continues
        trips = trip_count(loop) if isinstance(loop, ir.For) else None
        if trips != 1:
            _link([self._add(NodeKind.REPEAT, loop, inside, ends)], head)
        if isinstance(loop, ir.For):
            breaks += ends
            if not trips and loop not in self._paths.entered:
                breaks.append(self._add(NodeKind.BYPASS, loop, entry.loops, [entry]))
                if entering := self._paths.settled.get(loop):
                    breaks[-1].bypassed = self._sides[entering]
                    self._sides[entering].append(range(head.number, len(self.nodes)))
        return self._add(NodeKind.END, loop, entry.loops, breaks)


def _link(predecessors: list[Node], node: Node) -> None:
    for predecessor in dict.fromkeys(predecessors):
        predecessor.successors.append(node)
