"""The vector clocks and flags of one core."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ptokit import ir
from ptokit.backends.sim.sites import PIPE_NUMBERS, captioned
from ptokit.errors import KernelError
from ptokit.isa.targets import FLAG_IDS
from ptokit.passes.scheduling.pipes import PIPES, unordered_pipes

_SCALAR = PIPE_NUMBERS[ir.Pipe.S]
_FOREVER = (1 << 63) - 1
_EVERY_PIPE = tuple(range(len(PIPES)))
# Two pipes' numbers and an id. A pipe's number is its value less 1, which is far quicker to get than its hash.
_Flag = tuple[int, int, int]

# For each of some cores, the stamp up to which each pipe has finished and then, at ISSUE, how far it had issued.
Knowledge: TypeAlias = dict[int, tuple[int, ...]]
ISSUE = len(PIPES)
_NOTHING: Knowledge = {}


def _spell(name: str, source: ir.Pipe, target: ir.Pipe, flag: object) -> str:
    return f"pto.{name}(pto.Pipe.{source.name}, pto.Pipe.{target.name}, {flag})"


def ordering_mend(source: ir.Pipe, target: ir.Pipe) -> str:
    """How to make an access on `target` wait for an earlier one on `source`."""
    if source is target:
        return f"put pto.pipe_barrier(pto.Pipe.{source.name}) between them, or pass the earlier one's event as wait="
    return (
        f"put {_spell('set_flag', source, target, 'id')} after the earlier one and "
        f"{_spell('wait_flag', source, target, 'id')} before the later, or pass the earlier one's event as wait="
    )


def merged(a: Knowledge, b: Knowledge) -> Knowledge:
    """Neither is changed. The result is one of the two where it can be, since `is` is the quick test."""
    if a is b or not b:
        return a
    both = a | b
    for core in a.keys() & b.keys():
        if a[core] is not b[core]:
            both[core] = tuple(map(max, a[core], b[core]))
    return b if both == b else a if both == a else both


def pooled(tokens: Iterable[Knowledge]) -> Knowledge:
    """What all of them know together."""
    whole: Knowledge = {}
    for token in tokens:
        for core, stamps in token.items():
            known = whole.setdefault(core, stamps)
            if known is not stamps:
                whole[core] = tuple(map(max, known, stamps))
    return whole


def _later(clock: list[int], other: Sequence[int]) -> list[int]:
    """The later stamp for each pipe. Every flag comes here, and this is three times as quick as `map(max)`."""
    a, b, c, d, e, f, g = clock
    t, u, v, w, x, y, z = other
    # fmt: off
    return [a if a > t else t, b if b > u else u, c if c > v else v, d if d > w else w, e if e > x else x,
            f if f > y else y, g if g > z else z]
    # fmt: on


class Pipes:
    """`clocks[p][q]` is the stamp of the last access on pipe q that pipe p knows to be finished.

    `foreign[p]` is what pipe p knows of other cores, and `issued[q]` the stamp of pipe q's last access.
    """

    def __init__(self, core: int, target: str | None, now: int) -> None:
        self.core = core
        self._in_order = [PIPE_NUMBERS[pipe] for pipe in PIPES if pipe not in unordered_pipes(target)]
        self.issued = [0] * len(PIPES)
        self.clocks: list[list[int]] = []
        self.foreign: list[Knowledge] = [_NOTHING] * len(PIPES)
        self._flags: dict[_Flag, tuple[list[int], Knowledge, ir.SetFlag]] = {}
        self.drain(now)

    def drain(self, now: int) -> None:
        """Everything issued so far has finished, and so have the waits."""
        self.clocks[:] = [[now] * len(PIPES) for _ in PIPES]
        for pipe in self._in_order:
            self.clocks[pipe][pipe] = _FOREVER
        self.foreign[:] = [functools.reduce(merged, self.foreign)] * len(PIPES)

    def know_only(self, others: Knowledge) -> None:
        """Together with the timeline's floor, `others` must cover all that the core knew."""
        self.foreign[:] = [others or _NOTHING] * len(PIPES)

    def barrier(self, number: int) -> None:
        clock = self.clocks[number]
        if clock[number] < self.issued[number]:
            clock[number] = self.issued[number]

    def release(self, pipe: ir.Pipe, now: int) -> Knowledge:
        """What another core learns from a signal that follows the pipe's earlier work."""
        source = PIPE_NUMBERS[pipe]
        return self.foreign[source] | {self.core: (*self._finished_with(source), now)}

    def acquire(self, pipe: ir.Pipe, token: Knowledge) -> None:
        """Hold the pipe until what the token tells of has happened. Holding S holds the whole core."""
        own = token.get(self.core)
        if own:
            token = {core: stamps for core, stamps in token.items() if core != self.core}
        self._learn(PIPE_NUMBERS[pipe], own[:ISSUE] if own else [0] * len(PIPES), token)

    def _finished_with(self, source: int) -> list[int]:
        known = self.clocks[source].copy()
        known[source] = self.issued[source]
        return known

    def _learn(self, target: int, known: Sequence[int], others: Knowledge) -> None:
        clocks, foreign = self.clocks, self.foreign
        before = after = others
        # The scalar unit issues every instruction, so they all wait with it.
        for pipe in _EVERY_PIPE if target == _SCALAR else (target,):
            clocks[pipe] = _later(clocks[pipe], known)
            if foreign[pipe] is not before:
                before, after = foreign[pipe], merged(foreign[pipe], others)
            foreign[pipe] = after

    def order(self, source: int, target: int, flag: int, setting: ir.SetFlag) -> None:
        """A set and the wait that follows it at once."""
        if (source, target, flag) in self._flags or not 0 <= flag < FLAG_IDS:
            self.set(setting, flag)  # It reports the fault.
        self._learn(target, self._finished_with(source), self.foreign[source])

    def set(self, statement: ir.SetFlag, flag: int) -> None:
        source = statement.source._value_ - 1
        key = source, statement.target._value_ - 1, flag
        if not 0 <= flag < FLAG_IDS:
            raise _out_of_range(statement, flag)
        if key in self._flags:
            raise KernelError(
                f"{_describe(key)} is set twice with no wait between, so one signal is lost and a later wait hangs; "
                f"put {_spell('wait_flag', *_named(key))} between them, or use another id",
                statement.location,
                captioned("It was already set here:", self._flags[key][-1]),
            )
        self._flags[key] = self._finished_with(source), self.foreign[source], statement

    def wait(self, statement: ir.WaitFlag, flag: int) -> None:
        key = statement.source._value_ - 1, statement.target._value_ - 1, flag
        if key not in self._flags:
            if not 0 <= flag < FLAG_IDS:
                raise _out_of_range(statement, flag)
            standing = f" (set and not yet awaited: {', '.join(map(_describe, self._flags))})" * bool(self._flags)
            raise KernelError(
                f"deadlock: {statement.target.name} waits for {_describe(key)}, which nothing has set{standing}; "
                f"put {_spell('set_flag', *_named(key))} before it on every path, once for each wait",
                statement.location,
            )
        known, others, _ = self._flags.pop(key)
        self._learn(key[1], known, others)

    def finish(self) -> None:
        for key, (_, _, statement) in self._flags.items():
            raise KernelError(
                f"{_describe(key)} is left set when the kernel ends, so the next kernel's wait would pass too soon; "
                f"add {_spell('wait_flag', *_named(key))} before the end, or drop the set",
                statement.location,
            )


def _named(key: _Flag) -> tuple[ir.Pipe, ir.Pipe, int]:
    return PIPES[key[0]], PIPES[key[1]], key[2]


def _describe(key: _Flag) -> str:
    return f"flag {key[2]} from {PIPES[key[0]].name} to {PIPES[key[1]].name}"


def _out_of_range(statement: ir.Statement, flag: int) -> KernelError:
    return KernelError(
        f"event id {flag} is out of range: each pair of pipes has {FLAG_IDS} flags; use 0 to {FLAG_IDS - 1}",
        statement.location,
    )


def check_pipes_exist(statements: Iterable[ir.Statement], kind: ir.CoreKind | None, target: str | None) -> None:
    """Flags join two pipes of one core. A vector core has no cube pipes and a cube core has no V."""
    for statement in statements:
        named = [statement.pipe] if isinstance(statement, ir.PipeBarrier | ir.CoreFlag) else []
        if isinstance(statement, ir.SetFlag | ir.WaitFlag):
            named = [statement.source, statement.target]
            if statement.source is statement.target or ir.Pipe.ALL in named:
                raise KernelError(
                    "a flag joins two different pipes, and ALL is not one; use pto.pipe_barrier instead",
                    statement.location,
                )
        for pipe in named:
            if kind and pipe in kind.other.value:
                raise KernelError(
                    f"deadlock: this runs on a {kind.noun} of {target or 'a chip'}, which has no {pipe.name} pipe; "
                    "name the pipe that does the work, or use pto.pipe_barrier(pto.Pipe.ALL)",
                    statement.location,
                )
