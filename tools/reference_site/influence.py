"""Find which inputs of an example decide each cell of its result, by changing one at a time."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptokit.dtypes import BOOL, FLOAT4S, U8, Array
from ptokit.errors import Fault
from ptokit.isa.examples import RECORD
from ptokit.reference.recording import Recorded, record
from ptokit.reference.samples import Setup

_INDEX_STEPS = (1, -1, 4, -4, 32, -32)
_VALUE_STEPS = (1, -1, 100, -100)


class Cell(NamedTuple):
    """A scalar operand is the one cell at (0, 0)."""

    operand: str
    row: int = 0
    col: int = 0


def influence(setup: Setup, cell: Cell, result: Recorded) -> Array:
    """The cells of a result that change when one input cell does, found by trying.

    A moved index disturbs whatever it lands on, so an index counts only where every move of it has an effect.
    """
    changes = []
    for variant in _variants(setup, cell):
        # Many variants are not legal operands, such as a window moved off its tile.
        with contextlib.suppress(Fault, ValueError, IndexError):
            changes.append(_differences(result, record(variant)[result.sample.operand.name]))
    is_index = cell.operand in setup.buffers and setup.buffers[cell.operand].is_index
    combine = np.all if is_index and changes else np.any
    return np.asarray(combine(np.array(changes, BOOL).reshape(-1, *result.cells.shape), axis=0))


def _variants(setup: Setup, cell: Cell) -> Iterator[Setup]:
    name = cell.operand
    if name in setup.scalars and name not in setup.form.example and setup.form.operand(name).default is not None:
        return
    if name in setup.scalars:
        yield from (setup._replace(scalars=setup.scalars | {name: setup.scalars[name] + step}) for step in _INDEX_STEPS)
        return
    sample = setup.buffers[name]
    for step in (1,) if sample.given.bits else _INDEX_STEPS if sample.is_index else _VALUE_STEPS:
        cells = sample.cells.copy()
        numbers = cells["value"] if cells.dtype == RECORD else cells.view(U8) if cells.dtype in FLOAT4S else cells
        old = numbers[cell.row, cell.col].item()
        numbers[cell.row, cell.col] = np.array(old ^ 1 if sample.given.bits else old + step).astype(numbers.dtype)
        yield setup._replace(buffers=setup.buffers | {name: sample._replace(cells=cells)})


def _differences(a: Recorded, b: Recorded) -> Array:
    differs: Array = (a.cells != b.cells) | a.sample.per_cell(a.was_written != b.was_written)
    return differs
