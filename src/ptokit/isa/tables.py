"""Gathers and scatters between tiles and tables in global memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, I32, U32
from ptokit.ir import Map, Statement, Tile, View, load, select
from ptokit.isa.addressing import Mode, conditions, locate, positions
from ptokit.isa.enums import Coalesce, GatherOOB
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.regions import INDEX_TYPES, need_type, on_targets


def _gather(dst: Data, table: Data, idx: Data, **mode: Any) -> None:
    active, flat = positions(dst, table, idx, Mode(**mode))
    result = np.zeros(active.shape, dst.dtype)
    result[active] = table.take(*np.divmod(flat, table.cols))
    dst.write(result)


def _expand_gather(dst: Tile, table: View, idx: Tile, **mode: Any) -> Iterator[Statement]:
    active, row, col = yield from locate(dst, table, idx, Mode(**mode))
    yield Map(dst.rows, dst.cols, dst, select(active, load(table, row, col), 0))


FORMS = (
    Form(
        "MGATHER",
        "memory",
        "Read the elements, or whole rows, of a table in global memory that idx names.",
        (Operand("dst", access=Access.WRITE), Operand("table", Kind.VIEW, like="dst"), Operand("idx")),
        options=(Option("coalesce", Coalesce, Coalesce.Elem), Option("oob", GatherOOB, GatherOOB.Undefined)),
        reference=_gather,
        expand=_expand_gather,
        check=lambda idx, target, **others: need_type(
            "MGATHER", "idx", idx, (I32, U32) if target else INDEX_TYPES, target
        ),
        requires=lambda dst, table, idx, **mode: conditions(dst, table, idx, Mode(**mode), False),
        types=on_targets(ELEMENT_TYPES),
    ),
)
