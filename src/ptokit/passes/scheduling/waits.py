"""Turn the `wait=` events of a manual kernel into flags and barriers, which order no more than they did.

Where an instruction's first waiter follows it in the same block, a flag is set after the one and awaited
before the other. Any other event, such as one carried round a loop, gets a *ticket*: the events between two
pipes are counted, they use a ring of ids in turn, and a waiter takes every flag up to its ticket.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.errors import KernelError
from ptokit.isa.devices import STAGING_FLAGS, STAGING_PIPES, form_of
from ptokit.isa.targets import FLAG_IDS
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.pipes import pipe_of, unordered_pipes

_Pair: TypeAlias = tuple[ir.Pipe, ir.Pipe]
_Issued: TypeAlias = ir.Call | ir.FifoCall
_RING = 4


class _Ring(NamedTuple):
    pair: _Pair
    ids: range
    sent: ir.Expr
    taken: ir.Expr

    def _flag(self, kind: type[ir.SetFlag | ir.WaitFlag], count: ir.Expr) -> ir.Block:
        return [kind(*self.pair, count % len(self.ids) + self.ids.start), ir.Assign(count, count + 1)]

    def send(self, ticket: ir.Expr) -> ir.Block:
        make_room = ir.If((self.sent - self.taken).eq(len(self.ids)), self._flag(ir.WaitFlag, self.taken), [])
        return [make_room, *self._flag(ir.SetFlag, self.sent), ir.Assign(ticket, self.sent)]

    def take(self, ticket: ir.Expr) -> ir.Statement:
        return ir.Loop([ir.If(ticket <= self.taken, [ir.Break()], []), *self._flag(ir.WaitFlag, self.taken)])


def _located(block: ir.Block, like: ir.Statement) -> ir.Block:
    for statement in ir.walk(block):
        statement.location = like.location
    return block


def jumps_out(statement: ir.Statement, caught: tuple[object, ...] = ()) -> bool:
    if isinstance(statement, ir.Jump):
        return (statement.label if isinstance(statement, ir.Leave) else type(statement)) not in caught
    if isinstance(statement, ir.Nest):
        caught += (statement.label,) if isinstance(statement, ir.Scope) else (ir.Break, ir.Continue)
    return any(jumps_out(step, caught) for nested in statement.blocks() for step in nested)


class _Lowering:
    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.statements = list(ir.walk(program.body))
        self.calls = [step for step in self.statements if isinstance(step, _Issued)]
        self.moves = self._event_moves()
        self.producers = {call.event.token: pipe_of(call) for call in self.calls}
        self.waiters: dict[ir.Expr, dict[ir.Pipe, list[_Issued]]] = {}
        for call in self.calls:
            for event in call.waits:
                self.waiters.setdefault(event.token, {}).setdefault(pipe_of(call), []).append(call)
        self.before: dict[ir.Statement, ir.Block] = {}
        self.after: dict[ir.Statement, ir.Block] = {}
        self.plain: set[tuple[ir.Expr, ir.Pipe]] = set()
        self.rings: dict[_Pair, _Ring] = {}
        self.tickets: dict[ir.Expr, dict[_Pair, ir.Expr]] = {}

    def _event_moves(self) -> dict[ir.Expr, list[ir.Expr]]:
        """For each variable that holds events, the tokens that are moved into it."""
        moves: dict[ir.Expr, list[ir.Expr]] = {}
        copies: dict[ir.Expr, list[ir.Expr]] = {}
        for step in self.statements:
            if isinstance(step, ir.Assign):
                moves.setdefault(step.variable, []).append(step.value)
                copies.setdefault(step.value, []).append(step.variable)
        found: dict[ir.Expr, list[ir.Expr]] = {}
        pending = [event.token for call in self.calls for event in call.waits]
        while pending:
            token = pending.pop()
            if not token.is_const and token not in found:
                found[token] = moves[token]
                pending += moves[token] + copies.get(token, [])
        return found

    def _pipes(self, token: ir.Expr) -> set[ir.Pipe]:
        """The pipes of the instructions whose events a token may hold."""
        tokens, pending = {token}, [token]
        while pending:
            fresh = set(self.moves.get(pending.pop(), ())) - tokens
            tokens |= fresh
            pending += fresh
        return {self.producers[token] for token in tokens & self.producers.keys()}

    def _spare_ids(self, pair: _Pair) -> tuple[list[int], range]:
        """The ids that the author leaves, for plain flags and for a ring. Computed ids are taken to be 0 to 3."""
        free = set(range(FLAG_IDS))
        for step in self.statements:
            if (form := form_of(step)) and form.is_staged and set(pair) <= STAGING_PIPES:
                free -= STAGING_FLAGS
            if isinstance(step, ir.SetFlag | ir.WaitFlag) and (step.source, step.target) == pair:
                free -= {step.flag.value} if step.flag.is_const else set(range(FLAG_IDS // 2))
        runs = (range(start, start + size) for size in range(_RING, 0, -1) for start in reversed(range(FLAG_IDS)))
        ring = next((run for run in runs if free.issuperset(run)), range(0))
        return sorted(free.difference(ring)), ring

    def _plan_plain(self, block: ir.Block, free: dict[_Pair, list[int]]) -> None:
        releases: dict[ir.Statement, list[tuple[_Pair, int]]] = {}
        for position, statement in enumerate(block):
            for pair, flag in releases.get(statement, ()):
                free[pair].append(flag)
            for nested in statement.blocks():
                self._plan_plain(nested, free)
            if not isinstance(statement, _Issued):
                continue
            for target, waiters in self.waiters.get(statement.event.token, {}).items():
                pair = (pipe_of(statement), target)
                if pair not in free:
                    free[pair] = self._spare_ids(pair)[0]
                if pair[0] is not target and free[pair] and self._always_follows(waiters[0], block, position):
                    flag = free[pair].pop(0)
                    releases.setdefault(waiters[0], []).append((pair, flag))
                    self.after.setdefault(statement, []).append(ir.SetFlag(*pair, ir.const(flag)))
                    self.before.setdefault(waiters[0], []).append(ir.WaitFlag(*pair, ir.const(flag)))
                    self.plain.add((statement.event.token, target))

    @staticmethod
    def _always_follows(waiter: _Issued, block: ir.Block, position: int) -> bool:
        return waiter in block and not any(map(jumps_out, block[position : block.index(waiter)]))

    def _ticket(self, token: ir.Expr, pair: _Pair, waiter: _Issued) -> ir.Expr:
        """The variable that holds the token's ticket. The tokens that are moved into it need one too."""
        if pair not in self.rings:
            name, ids = f"{pair[0].name}_to_{pair[1].name}".lower(), self._spare_ids(pair)[1]
            if not ids:
                raise KernelError(
                    f"wait= needs a flag from {pair[0].name} to {pair[1].name}, but set_flag uses all {FLAG_IDS} ids "
                    "of that pair; leave one free, or use set_flag and wait_flag here too",
                    waiter.location,
                )
            self.rings[pair] = _Ring(pair, ids, ir.variable(f"{name}_sent", I64), ir.variable(f"{name}_taken", I64))
        tickets = self.tickets.setdefault(token, {})
        if pair not in tickets:
            tickets[pair] = ir.variable("ticket", I64)
            for origin in self.moves.get(token, ()):
                if pair[0] in self._pipes(origin):
                    self._ticket(origin, pair, waiter)
        return tickets[pair]

    def _plan_waits(self, call: _Issued) -> None:
        target, before = pipe_of(call), self.before.setdefault(call, [])
        barrier = False
        for event in call.waits:
            pipes = self._pipes(event.token)
            barrier |= target in pipes
            if (event.token, target) not in self.plain:
                for source in sorted(pipes - {target}, key=lambda pipe: pipe.value):
                    ticket = self._ticket(event.token, (source, target), call)
                    before.append(self.rings[source, target].take(ticket))
        if barrier and target in unordered_pipes(self.program.target):
            before.append(ir.PipeBarrier(target))

    def _drain(self) -> ir.Block:
        return [ring.take(ring.sent) for ring in self.rings.values()]

    def _rule(self, original: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, _Issued):
            tickets = self.tickets.get(statement.event.token, {})
            sends = [step for pair, ticket in tickets.items() for step in self.rings[pair].send(ticket)]
            yield from _located(self.before[original], statement)
            yield dataclasses.replace(statement, waits=())
            yield from _located(self.after.get(original, []) + sends, statement)
        elif isinstance(statement, ir.Assign) and statement.variable in self.moves:
            origin = self.tickets.get(statement.value, {})
            for pair, ticket in self.tickets.get(statement.variable, {}).items():
                yield ir.Assign(ticket, origin.get(pair, ir.ZERO), location=statement.location)
        elif isinstance(statement, ir.SyncAll):  # It waits for every pipe anyway.
            yield dataclasses.replace(statement, waits=())
        else:
            yield from _located(self._drain(), statement) if isinstance(statement, ir.Return) else ()
            yield statement

    def body(self) -> ir.Block:
        self._plan_plain(self.program.body, {})
        for call in self.calls:
            self._plan_waits(call)
        body = rewritten(self.program.body, self._rule)
        if not self.rings:
            return body
        start: ir.Block = [
            ir.Assign(count, ir.ZERO) for ring in self.rings.values() for count in (ring.sent, ring.taken)
        ]
        end = [] if isinstance(body[-1], ir.Return) else self._drain()
        return _located(start, body[0]) + body + _located(end, body[-1])


def lower_waits(program: ir.Program) -> ir.Block:
    """The body of a manual program, with no `wait=` left in it."""
    return _Lowering(program).body()
