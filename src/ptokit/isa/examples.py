"""How a declaration gives the operands of its example in the reference.

By default they are 2 × 4 tiles of small numbers and scalars of 2, so a declaration names only what must differ.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ptokit.dtypes import F32, U32, DType
from ptokit.ir import PadValue

RECORD: DType = np.dtype([("value", F32), ("index", U32)])


class Given(NamedTuple):
    """A tile or view operand. Whatever is left out keeps its default."""

    values: Any = None
    dtype: DType | None = None
    shape: tuple[int, int] | None = None  # Where no values give it. A bit or a record counts as one.
    room: tuple[int, int] | None = None  # The physical shape, if larger than the valid region.
    pad: PadValue | None = None
    bits: bool = False  # A packed predicate. The operand's role sets this.
    spelt: str | None = None  # An expression for values that are too many to list.
    runs: int = 1  # A long row is drawn as this many rows.
    kept: str | None = None  # An expression for how many columns were written, where the data decides.


# By name: a `Given` for a tile or view, or the name of another operand to be the same tile; a value for a scalar or
# an option.
Example: TypeAlias = Mapping[str, Any]

FRACTIONS = Given([[0.5, 1.5, 2.5, -1.5], [3.25, -0.75, 7, 90]])


def shaped(rows: int, cols: int, dtype: DType | None = None) -> Given:
    return Given(shape=(rows, cols), dtype=dtype)


def record_row(first_index: int, *values: int) -> Given:
    return Given([[(value, first_index + place) for place, value in enumerate(values)]], RECORD)
