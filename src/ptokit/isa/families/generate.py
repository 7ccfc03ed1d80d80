"""Tiles made from their own coordinates."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import F16, F32, FLOATS, I16, I32, INTEGERS, U16, U32, lane_type
from ptokit.ir import COL, ROW, Expr, Map, Pipe, Statement, Tile, const, select
from ptokit.isa.costs import (
    A5_LIKE_NEG,
    SCALAR_LOOP,
    STEPS,
    Cost,
    Costs,
    Unit,
    from_a2a3,
)
from ptokit.isa.examples import shaped
from ptokit.isa.families.shared.operands import INDEX_TYPES, exactly, on_targets
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.traits import ChipLimits


def _count(dst: Data, start: Any, descending: bool) -> None:
    steps = np.arange(dst.cols).astype(dst.dtype)[None]
    dst.write(start - steps if descending else start + steps)


def _expand_count(dst: Tile, start: Expr, descending: bool) -> Iterator[Statement]:
    first, step = start.convert(dst.dtype), COL.convert(dst.dtype)
    yield Map(dst.rows, dst.cols, dst, first - step if descending else first + step)


def _triangle(dst: Data, diagonal: Any, upper: bool) -> None:
    ones = np.ones((dst.rows, dst.cols), bool)
    offset = max(-dst.rows - 1, min(int(diagonal), dst.cols + 1))
    dst.write((np.triu(ones, offset) if upper else np.tril(ones, offset)).astype(dst.dtype))


def _expand_triangle(dst: Tile, diagonal: Expr, upper: bool) -> Iterator[Statement]:
    inside = diagonal <= COL - ROW if upper else diagonal >= COL - ROW
    yield Map(dst.rows, dst.cols, dst, select(inside, const(1, dst.dtype).bitcast(lane_type(dst.dtype)), 0))


_VECTOR_COUNT_COSTS = Costs(Cost(200, 2, STEPS), A5_LIKE_NEG)
SCALAR_COUNT_COSTS = from_a2a3(Cost(10, 2, SCALAR_LOOP, Unit.ELEMENT))

FORMS = (
    Form(
        "TCI",
        "irregular",
        "Fill one row with consecutive integers: start + column, or start - column if descending.",
        (Operand("dst", access=Access.WRITE), Operand("start", Kind.SCALAR, like="dst")),
        options=(Option("descending", bool, False),),
        template=("dst", "tmp", "dst::DType", "descending"),
        reference=_count,
        expand=_expand_count,
        requires=lambda dst, **others: [exactly(dst, 1, dst.cols)],
        types=on_targets(INDEX_TYPES, (I16, U16, I32, U32), (I16, U16, I32, U32)),
        pipe=Pipe.S,
        scratch_at=2,
        scratch_pipe=Pipe.V,
        chip=ChipLimits(one_row=True, needs_elements=True, leaves_mask_set=("a2a3",)),
        costs=lambda **arguments: _VECTOR_COUNT_COSTS if "tmp" in arguments else SCALAR_COUNT_COSTS,
        constraints=("dst has one valid row.", "The values wrap.", "With a tmp it runs on pipe V, not S."),
        rulings=("Without a target, 64-bit integers are allowed too.",),
        example={"dst": shaped(1, 6), "start": 10},
    ),
    Form(
        "TTRI",
        "irregular",
        "Write 1 where column <= row + diagonal (>= if upper), and 0 elsewhere.",
        (Operand("dst", access=Access.WRITE), Operand("diagonal", Kind.SCALAR)),
        options=(Option("upper", bool, False),),
        template=("dst", "upper"),
        reference=_triangle,
        expand=_expand_triangle,
        types=on_targets(INTEGERS + FLOATS, a2a3=(I16, U16, I32, U32, F16, F32)),
        costs=Costs(Cost(24, 1, STEPS, per_row=24), A5_LIKE_NEG),
        example={"dst": shaped(4, 4), "diagonal": 0},
    ),
)
