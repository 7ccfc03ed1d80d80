"""The vector clocks and flags of one core."""

from __future__ import annotations

from collections.abc import Iterable

from ptokit import ir
from ptokit.backends.sim.sites import PIPE_NUMBERS, captioned
from ptokit.errors import KernelError
from ptokit.isa.targets import FLAG_IDS
from ptokit.passes.scheduling.pipes import PIPES, unordered_pipes

_SCALAR = PIPE_NUMBERS[ir.Pipe.S]
_FOREVER = (1 << 63) - 1
_Flag = tuple[ir.Pipe, ir.Pipe, int]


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


class Pipes:
    """`clocks[p][q]` is the stamp of the last access on pipe q that pipe p knows to be finished."""

    def __init__(self, target: str | None) -> None:
        self._unordered = unordered_pipes(target)
        self.issued = [0] * len(PIPES)
        self.clocks: list[list[int]] = []
        self._flags: dict[_Flag, tuple[list[int], ir.SetFlag]] = {}

    def drain(self, now: int) -> None:
        """Everything issued so far has finished."""
        self.clocks = [
            [_FOREVER if other is pipe and pipe not in self._unordered else now for other in PIPES] for pipe in PIPES
        ]

    def barrier(self, pipe: ir.Pipe) -> None:
        number = PIPE_NUMBERS[pipe]
        self.clocks[number][number] = max(self.clocks[number][number], self.issued[number])

    def set(self, statement: ir.SetFlag, flag: int) -> None:
        key = _checked(statement, flag)
        if key in self._flags:
            raise KernelError(
                f"{_describe(key)} is set twice with no wait between, so one signal is lost and a later wait hangs; "
                f"put {_spell('wait_flag', *key)} between them, or use another id",
                statement.location,
                captioned("It was already set here:", self._flags[key][1]),
            )
        source = PIPE_NUMBERS[statement.source]
        known = self.clocks[source].copy()
        known[source] = self.issued[source]
        self._flags[key] = known, statement

    def wait(self, statement: ir.WaitFlag, flag: int) -> None:
        key = _checked(statement, flag)
        if key not in self._flags:
            standing = f" (set and not yet awaited: {', '.join(map(_describe, self._flags))})" * bool(self._flags)
            raise KernelError(
                f"deadlock: {statement.target.name} waits for {_describe(key)}, which nothing has set{standing}; "
                f"put {_spell('set_flag', *key)} before it on every path, once for each wait",
                statement.location,
            )
        known, _ = self._flags.pop(key)
        target = PIPE_NUMBERS[statement.target]
        # The scalar unit issues every instruction, so they all wait with it.
        for clock in self.clocks if target == _SCALAR else (self.clocks[target],):
            clock[:] = map(max, clock, known)

    def finish(self) -> None:
        for key, (_, statement) in self._flags.items():
            raise KernelError(
                f"{_describe(key)} is left set when the kernel ends, so the next kernel's wait would pass too soon; "
                f"add {_spell('wait_flag', *key)} before the end, or drop the set",
                statement.location,
            )


def _describe(key: _Flag) -> str:
    return f"flag {key[2]} from {key[0].name} to {key[1].name}"


def _checked(statement: ir.SetFlag | ir.WaitFlag, flag: int) -> _Flag:
    if not 0 <= flag < FLAG_IDS:
        raise KernelError(
            f"event id {flag} is out of range: each pair of pipes has {FLAG_IDS} flags; use 0 to {FLAG_IDS - 1}",
            statement.location,
        )
    return statement.source, statement.target, flag


def check_pipes_exist(statements: Iterable[ir.Statement], target: str | None) -> None:
    """Flags join two pipes. On a chip, a vector core has no cube pipes and a cube core has no V."""
    statements = list(statements)
    buffers = {statement.tile.loc for statement in statements if isinstance(statement, ir.Declare)}
    kind, missing = "vector", {ir.Pipe.M, ir.Pipe.MTE1, ir.Pipe.FIX}
    if buffers - {ir.TileType.Vec}:
        kind, missing = "cube", set() if ir.TileType.Vec in buffers else {ir.Pipe.V}
    for statement in statements:
        named = [statement.pipe] if isinstance(statement, ir.PipeBarrier) else []
        if isinstance(statement, ir.SetFlag | ir.WaitFlag):
            named = [statement.source, statement.target]
            if statement.source is statement.target or ir.Pipe.ALL in named:
                raise KernelError(
                    "a flag joins two different pipes, and ALL is not one; use pto.pipe_barrier instead",
                    statement.location,
                )
        for pipe in missing.intersection(named) if target else ():
            raise KernelError(
                f"deadlock: this kernel runs on a {kind} core of {target}, which has no {pipe.name} pipe; "
                "name the pipe that does the work, or use pto.pipe_barrier(pto.Pipe.ALL)",
                statement.location,
            )
