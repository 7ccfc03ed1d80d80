"""A mixed program, and the program of each of its two kinds of core."""

import dataclasses
from collections.abc import Callable

from ptokit.ir.cores import CoreKind
from ptokit.ir.statements import Declare, Halves, Program, walk


def is_mixed(program: Program) -> bool:
    """Whether it runs on groups of a cube core and two vector cores."""
    return len(program.body) == 1 and isinstance(program.body[0], Halves)


def kinds_of(program: Program) -> set[CoreKind]:
    """The kinds of core in whose buffers it declares tiles."""
    return {CoreKind.holding(step.tile.loc) for step in walk(program.body) if isinstance(step, Declare)}


def halves_of(program: Program) -> tuple[Program, Program]:
    """The cube's program and the vector cores', each with its `core` set."""
    (both,) = program.body
    assert isinstance(both, Halves)
    return (
        dataclasses.replace(program, body=both.cube, core=CoreKind.Cube),
        dataclasses.replace(program, body=both.vector, core=CoreKind.Vector),
    )


def joined(cube: Program, vector: Program) -> Program:
    """The mixed program with these halves, which have the same parameters."""
    body = Halves(cube.body, vector.body, location=cube.location)
    return dataclasses.replace(cube, body=[body], core=None, temporaries=cube.temporaries | vector.temporaries)


def on_each_half(program: Program, change: Callable[[Program], Program]) -> Program:
    """Apply a pass that knows only one core."""
    return joined(*map(change, halves_of(program))) if is_mixed(program) else change(program)
