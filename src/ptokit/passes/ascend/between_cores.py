"""Keep clear of what the chips and their library get wrong between the cores of a group."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from ptokit import ir
from ptokit.isa.fifos import IN_MEMORY
from ptokit.isa.model import Form
from ptokit.isa.tiles import FRACTAL_SIDE, ND, NZ
from ptokit.passes.ascend.sequence import Sequence
from ptokit.passes.rewriting import rewritten


def in_fractals(tile: ir.Tile) -> ir.Tile:
    """A5 copies a Vec tile's bytes into Mat as they lie, so they have to be in the cube's layout already."""
    shape = tile.shape[0] + -tile.shape[0] % FRACTAL_SIDE, tile.shape[1]
    return ir.Tile(tile.dtype, shape, f"{tile.name}_fractals", tile.loc, *NZ, location=tile.location)


def is_in_rows(tile: Any) -> bool:
    return isinstance(tile, ir.Tile) and tile.loc is ir.TileType.Vec and (tile.layout, tile.inner_layout) == ND


def copy_in_fractals(sequence: Sequence, tile: ir.Tile) -> ir.Tile:
    boxed = sequence.declare(in_fractals(tile), tile.rows, tile.cols)
    sequence.TMOV(boxed, tile)
    return boxed


def _move_to_mat(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    dst = arguments.get("dst")
    is_for_cube = isinstance(dst, ir.Tile) and (dst.loc, dst.layout, dst.inner_layout) == (ir.TileType.Mat, *NZ)
    if is_for_cube and is_in_rows(arguments.get("src")) and sequence.target == "a5":
        arguments["src"] = copy_in_fractals(sequence, arguments["src"])
    return False


def with_one_way_rings(block: ir.Block) -> ir.Block:
    """Two FIFOs of one direction each, with the same flags and bytes, for a two-way one that the library gets wrong.

    It moves nothing through a5's BOTH_GM, and puts the entries of both directions in a2a3's first ring.
    """
    calls = [step for step in ir.walk(block) if isinstance(step, ir.FifoCall)]
    faulty = {call.fifo for call in calls if call.fifo.chip == "a5" or isinstance(call.operand, ir.Entry)}
    ends: dict[tuple[ir.Fifo, ir.CoreKind], ir.Fifo] = {}

    def rule(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(step, ir.OpenFifo) and step.ring and step.fifo in faulty and len(step.fifo.producers) == 2:
            both, ring = step.fifo, step.ring
            length = both.slots * both.slot_size // ring.dtype.itemsize
            for number, (producer, direction) in enumerate(IN_MEMORY[both.chip].items()):
                ends[both, producer] = dataclasses.replace(both, flag=both.flag + 2 * number, direction=direction)
                start = number * length * ring.step(1)
                origin = tuple(at + start if axis == ring.axes[1] else at for axis, at in enumerate(ring.origin))
                part = ring._replace(origin=origin, shape=(ir.ONE, ir.const(length)))
                yield dataclasses.replace(step, fifo=ends[both, producer], ring=part)
        elif isinstance(step, ir.FifoCall):
            yield dataclasses.replace(step, fifo=ends.get((step.fifo, step.producer), step.fifo))
        else:
            yield step

    return rewritten(block, rule)


def with_idle_vector_cores(program: ir.Program) -> ir.Program:
    """On a2a3 a barrier of the cube cores hangs unless the kernel is built for whole groups."""

    def of_cubes(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.SyncAll) and step.kind is None:
            return [dataclasses.replace(step, kind=ir.SyncCoreType.AICOnly)]
        return [step]

    is_cube_only = ir.kinds_of(program) == {ir.CoreKind.Cube} and not ir.is_mixed(program)
    if program.target != "a2a3" or not is_cube_only or not ir.synchronises(program):
        return program
    return dataclasses.replace(
        program, body=[ir.Halves(rewritten(program.body, of_cubes), [], location=program.location)]
    )


RULES = (_move_to_mat,)
