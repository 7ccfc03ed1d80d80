"""A program's accesses to memory as a control-flow graph."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import TypeAlias

from ptokit import ir
from ptokit.passes.buffering import trip_count
from ptokit.passes.pipes import ACCESSES

Loops: TypeAlias = tuple[ir.Nest, ...]


class Role(enum.Enum):
    STATEMENT = enum.auto()  # An access, a barrier, or the entry to a statement with blocks.
    HEAD = enum.auto()  # The start of each round of the innermost of the node's loops.
    REPEAT = enum.auto()  # Between two rounds of the innermost of the node's loops.
    END = enum.auto()  # The end of a loop or scope, which jumps may reach from inner loops.


@dataclass(eq=False)
class Node:
    """`loops` are the loops around the node, outermost first. Nodes are numbered in source order."""

    number: int
    role: Role
    statement: ir.Statement
    loops: Loops
    successors: list[Node] = field(default_factory=list)


class Graph:
    """`nodes[0]`, if there is one, is where the program starts."""

    def __init__(self, block: ir.Block) -> None:
        self.nodes: list[Node] = []
        self.entries: dict[ir.Statement, Node] = {}
        self._block(block, [], (), {ir.Return: []})

    def _add(self, role: Role, statement: ir.Statement, loops: Loops, predecessors: list[Node]) -> Node:
        node = Node(len(self.nodes), role, statement, loops)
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
            entry = self.entries[statement] = self._add(Role.STATEMENT, statement, loops, ends)
            ends = [entry]
            if isinstance(statement, ir.If):
                ends = [end for side in statement.blocks() for end in self._block(side, [entry], loops, jumps)]
            elif isinstance(statement, ir.Scope):
                leaves: list[Node] = []
                ends = self._block(statement.body, ends, loops, jumps | {statement.label: leaves})
                ends = [self._add(Role.END, statement, loops, ends + leaves)]
            elif isinstance(statement, ir.Nest):
                ends = [self._loop(statement, entry, jumps)]
        return ends

    def _loop(self, loop: ir.Nest, entry: Node, jumps: dict[object, list[Node]]) -> Node:
        inside = (*entry.loops, loop)
        breaks: list[Node] = []
        continues: list[Node] = []
        head = self._add(Role.HEAD, loop, inside, [entry])
        ends = self._block(loop.body, [head], inside, jumps | {ir.Break: breaks, ir.Continue: continues}) + continues
        trips = trip_count(loop) if isinstance(loop, ir.For) else None
        if trips != 1:
            _link([self._add(Role.REPEAT, loop, inside, ends)], head)
        if isinstance(loop, ir.For):
            breaks += ends if trips else [entry, *ends]
        return self._add(Role.END, loop, entry.loops, breaks)


def _link(predecessors: list[Node], node: Node) -> None:
    for predecessor in dict.fromkeys(predecessors):
        predecessor.successors.append(node)
