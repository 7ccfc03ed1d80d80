"""Rewrite a program in only what an Ascend chip has, and gets right.

The result is ordinary IR, so the simulator runs, checks and times exactly what the export prints.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools

from ptokit import ir
from ptokit.errors import Fault, KernelError
from ptokit.isa.devices import form_of
from ptokit.passes.ascend import (
    between_cores,
    compaction,
    conversions,
    cube_formats,
    extensions,
    frugal,
    global_indexed,
    identities,
    integer_sorts,
    layouts,
    long_arithmetic,
    offsets,
    scans,
    sorting,
    table_windows,
    traps,
    types,
    windows,
    words,
)
from ptokit.passes.ascend.as_written import dry_run, region_checks
from ptokit.passes.ascend.between_cores import copy_in_fractals, is_in_rows, with_idle_vector_cores, with_one_way_rings
from ptokit.passes.ascend.cube import with_cube_layouts
from ptokit.passes.ascend.flag_ids import without_flag_zero
from ptokit.passes.ascend.fusing import with_fused_pairs
from ptokit.passes.ascend.groups import plans, split_between_cores
from ptokit.passes.ascend.limits import with_limits
from ptokit.passes.ascend.manual import fenced, with_addresses
from ptokit.passes.ascend.padding import is_padded, with_padded_tiles
from ptokit.passes.ascend.refusals import check_instructions
from ptokit.passes.ascend.scalar_cache import store_element, stored_memories
from ptokit.passes.ascend.scalars import in_single_precision
from ptokit.passes.ascend.sequence import KnownWords, Rule, Sequence, forget_written
from ptokit.passes.ascend.temporaries import unread_results, with_constants_hoisted, without_dead_calls
from ptokit.passes.known_values import KnownValues
from ptokit.passes.owners import in_halves
from ptokit.passes.rewriting import rewritten, with_blocks
from ptokit.passes.scheduling.placement import NoRoom
from ptokit.passes.scheduling.waits import lower_waits


def _rules(has_room: bool, gathers: tuple[Rule, ...] = (), scalar_loops: tuple[Rule, ...] = ()) -> tuple[Rule, ...]:
    """In the order that they are tried on each instruction, those that a rule emits included."""
    return (
        *cube_formats.RULES,
        types.as_bits,
        *between_cores.RULES,
        *layouts.RULES,
        *scalar_loops,
        *extensions.RULES,
        *scans.RULES,
        *global_indexed.RULES,
        *gathers,
        global_indexed.plain,
        *compaction.rules(has_room),
        *integer_sorts.RULES,
        *sorting.RULES,
        *conversions.RULES,
        *words.RULES,
        *long_arithmetic.RULES,
        *identities.RULES,
        *traps.RULES,
        *windows.RULES,
        *types.RULES,
    )


class _Rewriter:
    """Replaces each instruction with a sequence. `sequences` has each one's statements."""

    def __init__(self, target: str, manual: bool, rules: tuple[Rule, ...]) -> None:
        self._target, self._manual, self._rules = target, manual, rules
        self.sequences: list[ir.Block] = []

    def instructions(self, block: ir.Block) -> ir.Block:
        done: ir.Block = []
        known_words: KnownWords = {}
        for statement in block:
            if isinstance(statement, ir.Call) and not form_of(statement):
                done += self._call(statement, {} if self._manual else known_words)
                continue
            if isinstance(statement, ir.Push) and statement.fifo.on_chip and is_in_rows(statement.operand):
                done += self._push_to_mat(statement)
                continue
            done.append(with_blocks(statement, self.instructions))
            for step in ir.walk([statement]):
                forget_written(known_words, step)
        return done

    def _call(self, call: ir.Call, known_words: KnownWords) -> ir.Block:
        sequence, arguments = Sequence(self._target, call.location, self._rules, known_words), dict(call.arguments)
        try:
            if self._manual or not any(rule(sequence, call.form, arguments) for rule in offsets.RULES):
                sequence.emit(call.form, arguments)
        except Fault as fault:
            message = f"this {call.form.name} cannot be exported for {self._target}: {fault}"
            raise KernelError(message, call.location) from None
        padded = any(isinstance(value, ir.Tile) and is_padded(value) for value in call.arguments.values())
        is_kept = [getattr(step, "form", None) for step in sequence.block] == [call.form]
        checks = [] if is_kept and not padded else region_checks(call)
        if sequence.hides_faults:
            sequence.block.insert(0, dry_run(call))
        return [*checks, *self._finished(sequence, call)]

    def _push_to_mat(self, push: ir.Push) -> ir.Block:
        assert isinstance(push.operand, ir.Tile)
        sequence = Sequence(self._target, push.location, self._rules, {})
        sequence.add(dataclasses.replace(push, operand=copy_in_fractals(sequence, push.operand)))
        return self._finished(sequence, push)

    def element_writes(self, block: ir.Block) -> ir.Block:
        stored = stored_memories(block, self._target)

        def by_store(_: ir.Statement, write: ir.Statement) -> ir.Block:
            if not isinstance(write, ir.WriteElement) or not isinstance(write.buffer, ir.View):
                return [write]
            if write.buffer.tensor.memory not in stored:
                return [write]
            sequence = Sequence(self._target, write.location, self._rules, {})
            store_element(sequence, write.buffer, write.row, write.col, write.value)
            return self._finished(sequence, write)

        return rewritten(block, by_store)

    def _finished(self, sequence: Sequence, original: ir.Statement) -> ir.Block:
        if not self._manual:
            return sequence.block
        self.sequences.append(without_dead_calls(sequence.block, sequence.tiles.__contains__))
        return fenced(self.sequences[-1], original)


def _manual(program: ir.Program, target: str, rules: tuple[Rule, ...]) -> ir.Block:
    rewriter = _Rewriter(target, manual=True, rules=rules)
    body = rewriter.element_writes(rewriter.instructions(in_single_precision(with_one_way_rings(lower_waits(program)))))
    check_instructions(body, target)
    body = with_limits(with_cube_layouts(body, target), target, program.core)
    return with_addresses(without_flag_zero(body, target), rewriter.sequences, target)


def _automatic(program: ir.Program, target: str, rules: tuple[Rule, ...]) -> ir.Block:
    rewriter = _Rewriter(target, manual=False, rules=rules)
    body = with_fused_pairs(in_single_precision(program.body), program.temporaries)
    body = without_dead_calls(body, program.temporaries.__contains__)
    body = with_padded_tiles(body, target)
    kept = unread_results(body)  # An author may write an instruction only to time it, or to test it.
    body = KnownValues(rewriter.element_writes(rewriter.instructions(body))).body
    body = without_dead_calls(body, lambda tile: tile not in kept)
    check_instructions(body, target)
    return with_constants_hoisted(with_limits(with_cube_layouts(body, target), target, program.core), target)


@ir.verified(ir.Stage.INSTRUCTIONS)
def rewrite_for_chip(program: ir.Program) -> ir.Program:
    """The program as it is exported for its target. What cannot be is a KernelError, with the line and the reason."""
    assert program.target is not None
    if program.rewritten:
        return program
    for_one_core = functools.partial(_for_one_core, gather=table_windows.rule_for(program))
    if program.manual or len(ir.kinds_of(program)) < 2:
        return ir.on_each_half(with_idle_vector_cores(in_halves(program)), for_one_core)
    *roomy, tightest = plans(program.target)
    for plan in roomy:
        with contextlib.suppress(NoRoom):
            return ir.on_each_half(split_between_cores(program, plan), for_one_core)
    return ir.on_each_half(split_between_cores(program, tightest), for_one_core)


def _for_one_core(program: ir.Program, gather: Rule) -> ir.Program:
    """With the quickest sequences whose tiles fit."""
    assert program.target is not None
    rewrite = _manual if program.manual else _automatic
    roomy = [_rules(True, (gather,))] if program.target == "a2a3" and not program.manual else []
    for rules in (*roomy, _rules(False)):
        with contextlib.suppress(NoRoom):
            return dataclasses.replace(program, body=rewrite(program, program.target, rules), rewritten=True)
    body = rewrite(program, program.target, _rules(False, scalar_loops=frugal.RULES))
    return dataclasses.replace(program, body=body, rewritten=True)
