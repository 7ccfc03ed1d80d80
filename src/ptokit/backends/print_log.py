"""`print` in native code. Each core writes numbers to its row of a log, and Python makes the text afterwards.

So no text is in the generated code, the output is the simulator's to the letter, and it reaches `sys.stdout`.
"""

from __future__ import annotations

import dataclasses
import itertools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit import ir
from ptokit.backends.transcript import Transcript
from ptokit.dtypes import F64, I64, U64, Array, wrap
from ptokit.errors import KernelError
from ptokit.passes.rewriting import rewritten

MOST_WORDS = 1 << 23  # For all cores together: one for each statement that prints, and one for each value.
_USED, _OVERFLOWED, _FIRST = range(3)  # The words of a row. After two of its own come the entries.
_BARRIER = -1  # In place of a statement's number.


class PrintLog:
    """`program` takes the log as its last argument: zeros of `shape(cores)`."""

    def __init__(self, program: ir.Program) -> None:
        self._statements = [step for step in ir.walk(program.body) if isinstance(step, ir.Print)]
        self._numbers = {statement: number for number, statement in enumerate(self._statements)}
        # A core has at most one fault, so messages of scalars alone need little room.
        only_faults = all(step.is_fault or step.shows is ir.Shows.END_OF_FAULT for step in self._statements)
        self._is_short = only_faults and not any(step.shows is ir.Shows.ARRAY for step in self._statements)
        memories = [each.memory for each in program.parameters if isinstance(each, ir.Tensor)]
        self._log = ir.Tensor("print_log", I64, 2, max(memories, default=0) + 1)
        self._devices = program.devices or 1
        self._row = ir.DEVICE_ID * ir.CORE_COUNT + ir.CORE_ID if program.devices else ir.CORE_ID
        self._next = ir.variable("print_log_next", I64)
        body = [ir.Assign(self._next, ir.const(_FIRST)), *rewritten(program.body, self._logged)]
        self.program = dataclasses.replace(program, parameters=[*program.parameters, self._log], body=body)

    def _logged(self, original: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.SyncAll) and not self._is_short:
            return [self._entry(_BARRIER, (), step), step]
        if not isinstance(original, ir.Print):
            return [step]
        return (
            [] if original.shows is ir.Shows.NEW_ROW else [self._entry(self._numbers[original], original.values, step)]
        )

    def _entry(self, number: int, values: tuple[ir.Expr, ...], origin: ir.Statement) -> ir.Statement:
        def write(at: ir.Expr | int, word: ir.Expr) -> ir.Statement:
            return ir.WriteElement(self._log.whole(), self._row, ir.as_expr(at), word)

        words = [
            ir.const(number),
            *(value.bitcast(I64) if value.dtype == F64 else value.convert(I64) for value in values),
        ]
        end, room = self._next + len(words), self._log.extent(1)
        writes = [write(self._next + offset, word) for offset, word in enumerate(words)]
        kept = [*writes, write(_USED, end), ir.Assign(self._next, end)]
        lost = [write(_OVERFLOWED, ir.ONE), ir.Assign(self._next, room)]
        return ir.If(end <= room, kept, lost, location=origin.location)

    def shape(self, cores: int) -> tuple[int, int]:
        needed = sum(1 + len(statement.values) for statement in self._statements)
        return cores, _FIRST + (needed if self._is_short else MOST_WORDS // cores)

    def replay(self, log: Array) -> None:
        """Print in the simulator's order, core by core up to each barrier. Then raise the first fault, if any."""
        faults: list[KernelError] = []
        cores = np.flatnonzero(log[:, :_FIRST].any(axis=1)).tolist()
        for _ in itertools.zip_longest(*(self._replay_core(core, log[core], faults) for core in cores)):
            pass
        if faults:
            raise faults[0] from None

    def _replay_core(self, core: int, row: Array, faults: list[KernelError]) -> Iterator[None]:
        """Pauses at each barrier."""
        transcript, words = Transcript(), iter(row[_FIRST : row[_USED]].tolist())
        for number in words:
            if number == _BARRIER:
                yield
                continue
            statement = self._statements[number]
            try:
                transcript.add(statement, *[_decoded(next(words), value) for value in statement.values])
            except KernelError as fault:
                faults.append(fault)
        if row[_OVERFLOWED]:
            print(f"\n[core {core} printed more than the {len(row) - _FIRST:,} values that it has room for]")

    def around(self, launch: ir.Launch) -> ir.Launch:
        """For a back end that takes host arrays."""

        def with_log(cores: int, /, *arguments: Any) -> None:
            log = np.zeros(self.shape(cores * self._devices), I64)
            try:
                launch(cores, *arguments, log)
            except BaseException:  # What was printed before a fault or Ctrl-C is what the author needs most.
                self.replay(log)
                raise
            if not self._is_short:
                self.replay(log)

        return with_log


def _decoded(word: int, value: ir.Expr) -> Any:
    if value.dtype == F64:
        return struct.unpack("d", struct.pack("q", word))[0]
    return wrap(word, U64) if value.dtype == U64 else word
