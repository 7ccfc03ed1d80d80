"""Run a form's NumPy reference on its example, and record what it really reads and writes."""

import contextlib
import io
from typing import Any

import numpy as np

from ptokit.dtypes import BOOL, Array
from ptokit.isa.model import Kind
from ptokit.isa.numerics.exact import cast_scalar
from ptokit.reference.samples import Sample, Setup


class Recorded:
    """The `Data` protocol over a plain array, with a flag for each element that was read or written."""

    def __init__(self, sample: Sample) -> None:
        self.sample, elements = sample, sample.elements
        self.dtype, (self.rows, self.cols) = elements.dtype, elements.shape
        self.tile = sample.tile() if sample.operand.kind is Kind.TILE else None
        self.values = np.zeros(sample.room, self.dtype)
        self.values[: self.rows, : self.cols] = elements
        self.before = self.values.copy()
        self.was_read, self.was_written, self.was_filled = np.zeros((3, *sample.room), BOOL)
        self.was_filled[: self.rows, : self.cols] = sample.starts_filled

    def read(self, rows: int | None = None, cols: int | None = None, at: tuple[int, int] = (0, 0)) -> Array:
        return self.take(*_box(self.rows if rows is None else rows, self.cols if cols is None else cols, at))

    def write(self, values: Array, at: tuple[int, int] = (0, 0)) -> None:
        self.put(*_box(values.shape[0], values.shape[1], at), values)

    def take(self, rows: Array | slice, cols: Array | slice) -> Array:
        self.was_read[rows, cols] = True
        return self.values[rows, cols].copy()

    def put(self, rows: Array | slice, cols: Array | slice, values: Array) -> None:
        self.was_written[rows, cols] = True
        self.values[rows, cols] = values

    @property
    def cells(self) -> Array:
        return self.sample.cells_of(self.values)

    @property
    def result_shape(self) -> tuple[int, int]:
        """The top-left rectangle that holds every defined element."""
        rows, cols = np.nonzero(self.was_written | self.was_filled)
        return int(rows.max()) + 1, int(cols.max()) + 1


def _box(rows: int, cols: int, at: tuple[int, int]) -> tuple[slice, slice]:
    return slice(at[0], at[0] + rows), slice(at[1], at[1] + cols)


def record(setup: Setup) -> dict[str, Recorded]:
    """Each tile and view after the call, by name."""
    form, recorded = setup.form, {sample.operand.name: Recorded(sample) for sample in setup.samples}
    arguments: dict[str, Any] = {name: recorded[sample.operand.name] for name, sample in setup.buffers.items()}
    for operand in form.operands:
        if operand.kind is Kind.SCALAR:
            dtype = arguments[operand.like].dtype if operand.like else operand.dtype
            arguments[operand.name] = cast_scalar(setup.scalars[operand.name], dtype)
    defaults = {option.name: option.default for option in form.options}
    with np.errstate(all="ignore"), contextlib.redirect_stdout(io.StringIO()):
        np.errstate(all="ignore")(form.reference)(**arguments, **defaults | setup.options)
    return recorded
