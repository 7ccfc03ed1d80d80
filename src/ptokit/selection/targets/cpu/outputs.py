"""The outputs of a sort or a partition inside a kernel, either of which may be unwanted."""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.selection.rows import Row, RowIndex


class Outputs(NamedTuple):
    """One row of arrays with three axes. An array with no columns is not written, so one kernel serves every case."""

    values: pto.Tensor
    indices: pto.Tensor
    at: RowIndex

    def put_values(self, slot: int, values: pto.Tile) -> None:
        pto.store(self.values[self.at][slot : slot + values.valid_cols], values)

    def put_indices(self, slot: int, row: Row, columns: pto.Tile) -> None:
        if self.indices.shape[2]:
            pto.store(self.indices[self.at][slot : slot + columns.valid_cols], columns.astype(I64) + row.start)

    def take(self, slot: int, row: Row, columns: pto.Tile) -> None:
        """Fill the slots from `slot` on with a row's own elements."""
        if self.values.shape[2]:
            self.put_values(slot, row.gather(columns))
        self.put_indices(slot, row, columns)

    def take_one(self, slot: int, row: Row, column: int) -> None:
        """The value goes through a tile, since a scalar would lose a NaN's bits."""
        if self.values.shape[2]:
            self.put_values(slot, row.load(column, 1, 1))
        if self.indices.shape[2]:
            self.indices[self.at][slot] = row.start + column
