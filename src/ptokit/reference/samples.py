"""The operands of each form's example: small defaults worked out from the declaration, and then its `example`."""

import re
from typing import Any, NamedTuple

import numpy as np

from ptokit.dtypes import F32, FLOAT4S, I32, U8, Array, DType
from ptokit.ir import Tile, TileType
from ptokit.isa.examples import RECORD, Example, Given
from ptokit.isa.model import Access, Form, Kind, Operand
from ptokit.isa.tiles import new_tile
from ptokit.isa.traits import Role, Spread

_SHAPE = (2, 4)
# One for each source in turn, and the last for a destination's old contents. None holds a zero.
_VALUES = ((3, -1, 4, 2, 7, 5, -9, 6), (2, 7, -3, 8, 4, 3, 5, -4), (1, 2, 3, 4, 5, 6, 7, 8), range(10, 90, 10))
_POSITIONS = (5, 0, 7, 2, 6, 3, 1, 4)
_BITS = (1, 0, 1, 1, 0, 1, 1, 0)
_INDEX_NAME = re.compile("idx|index|indices|offsets|count|executed")


class Sample(NamedTuple):
    """A tile or view operand. `cells` is its valid region as people read it: a bit or a record is one cell."""

    operand: Operand
    cells: Array
    given: Given

    @property
    def is_index(self) -> bool:
        return bool(_INDEX_NAME.search(self.operand.name))

    @property
    def starts_filled(self) -> bool:
        return self.operand.access.reads or self.operand.kind is Kind.VIEW

    @property
    def elements(self) -> Array:
        """The valid region as the instruction sees it."""
        if self.given.bits:
            return np.packbits(self.cells, axis=1, bitorder="little")
        return self.cells.view(F32) if self.cells.dtype == RECORD else self.cells

    @property
    def room(self) -> tuple[int, int]:
        """The physical shape."""
        return self.given.room or (self.elements.shape[0], self.elements.shape[1])

    @property
    def loc(self) -> TileType:
        return self.operand.locations[0]

    def tile(self, loc: TileType | None = None) -> Tile:
        return new_tile(self.elements.dtype, self.room, None, loc=loc or self.loc, pad=self.given.pad)

    def cells_of(self, elements: Array) -> Array:
        """The reverse of `elements`, for any contents."""
        if self.given.bits:
            return np.unpackbits(elements, axis=1, count=self.cells.shape[1], bitorder="little")
        return elements.view(self.cells.dtype)

    def per_cell(self, flags: Array) -> Array:
        """A flag for each cell, from one for each element."""
        if self.given.bits:
            return flags.repeat(8, axis=1)[:, : self.cells.shape[1]]
        return flags[:, ::2] if self.cells.dtype == RECORD else flags


class Setup(NamedTuple):
    """One call. `buffers` maps two operands to one sample if they are the same tile."""

    form: Form
    buffers: dict[str, Sample]
    scalars: dict[str, Any]
    options: dict[str, Any]

    @property
    def samples(self) -> list[Sample]:
        return [sample for name, sample in self.buffers.items() if name == sample.operand.name]


def setup_of(form: Form) -> Setup:
    given = form.example
    operands = [operand for operand in form.operands if operand.kind is not Kind.SCALAR]
    sources = [operand for operand in operands if operand.access is Access.READ and operand.role is not Role.PREDICATE]
    buffers = {}
    for operand in operands:
        if not isinstance(given.get(operand.name), str):
            turn = sources.index(operand) % (len(_VALUES) - 1) if operand in sources else -1
            buffers[operand.name] = _sample(form, operand, given, turn)
    buffers |= {name: buffers[other] for name, other in given.items() if isinstance(other, str)}
    scalars = {
        operand.name: given.get(operand.name, 2 if operand.default is None else operand.default)
        for operand in form.operands
        if operand.kind is Kind.SCALAR
    }
    options = {option.name: given[option.name] for option in form.options if option.name in given}
    return Setup(form, buffers, scalars, options)


def _details(operand: Operand, given: Example) -> Given:
    details = given.get(operand.name)
    return (details if isinstance(details, Given) else Given())._replace(bits=operand.role is Role.PREDICATE)


def _dtype(form: Form, name: str, given: Example) -> DType:
    operand = form.operand(name)
    details = _details(operand, given)
    if details.dtype is not None:
        return details.dtype
    if details.bits:
        return U8
    if operand.like:
        return _dtype(form, operand.like, given)
    if _INDEX_NAME.search(name):
        return I32
    return next(dtype for dtype in (F32, I32, *form.types[None]) if dtype in form.types[None])


def _sample(form: Form, operand: Operand, given: Example, turn: int) -> Sample:
    details, dtype = _details(operand, given), _dtype(form, operand.name, given)
    if details.values is not None:
        cells = np.array(details.values, U8).view(dtype) if dtype in FLOAT4S else np.array(details.values, dtype)
        return Sample(operand, cells, details)
    shape = details.shape or (operand.spread or Spread.EACH).along(*_SHAPE, 1)
    if operand.access is Access.WRITE:
        return Sample(operand, np.zeros(shape, dtype), details)
    pool = _BITS if details.bits else _POSITIONS if _INDEX_NAME.search(operand.name) else _VALUES[turn]
    values = np.resize(pool, shape)
    return Sample(operand, (values if dtype == F32 else abs(values)).astype(dtype), details)
