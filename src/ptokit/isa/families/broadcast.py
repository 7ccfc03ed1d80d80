"""Operations between a tile and one value for each of its rows, or for each of its columns."""

from collections.abc import Iterator
from typing import Any

from ptokit.isa.costs import (
    A5_FEW_STEPS,
    A5_LIKE_ADD,
    A5_LIKE_DIV,
    A5_LIKE_NEG,
    ALIKE,
    LIKE_ADD,
    LIKE_MULS,
    STEPS,
    TESTS,
    Cost,
    Costs,
)
from ptokit.isa.examples import Given
from ptokit.isa.families.arithmetic import ADD, COPY, DIV, MAX, MIN, MUL, SUB
from ptokit.isa.families.shared.elementwise import SRC0, Operation, Source, elementwise
from ptokit.isa.families.transcendental import EXPDIF, EXPONENTS
from ptokit.isa.model import Form
from ptokit.isa.targets import without_long_integers
from ptokit.isa.traits import NOT_IN_PLACE, Column, Spread

_PER_ROW, _PER_COL = Source("src1", Spread.PER_ROW, column=Column.NEEDED), Source("src1", Spread.PER_COL)
_EXPDIF_COSTS = Costs(Cost(64, 4, STEPS), A5_FEW_STEPS)


def _operations(stem: str, line: Source, simple: Costs, division: Costs) -> Iterator[Form]:
    def form(suffix: str, operation: Operation, **details: Any) -> Form:
        types = without_long_integers(operation.types)
        return elementwise(stem + suffix, "broadcast", operation, SRC0, line, types=types, **details)

    for suffix, operation in {"ADD": ADD, "SUB": SUB, "MUL": MUL, "DIV": DIV, "MAX": MAX, "MIN": MIN}.items():
        yield form(suffix, operation, in_two_steps=(stem, f"T{suffix}"), costs=division if operation is DIV else simple)
    subtracted = Given([[3], [2]] if line.spread is Spread.PER_ROW else [[0, 1, 2, 3]])
    yield form(
        "EXPDIF",
        EXPDIF,
        fuses=(f"{stem}SUB", "TEXP"),
        costs=_EXPDIF_COSTS,
        example={"src0": EXPONENTS, "src1": subtracted},
    )


FORMS = (
    elementwise(
        "TROWEXPAND",
        "broadcast",
        COPY,
        Source("src", Spread.PER_ROW, column=Column.ALLOWED),
        chip=NOT_IN_PLACE._replace(needs_elements=True),
        costs=Costs(Cost(24, 1, TESTS, per_row=13), A5_LIKE_NEG),
    ),
    *_operations(
        "TROWEXPAND", _PER_ROW, Costs(Cost(42, 2, STEPS), A5_LIKE_ADD), Costs(Cost(55, 5, STEPS), A5_LIKE_DIV)
    ),
    elementwise("TCOLEXPAND", "broadcast", COPY, Source("src", Spread.PER_COL), costs=LIKE_MULS),
    *_operations("TCOLEXPAND", _PER_COL, LIKE_ADD, Costs(Cost(31, 4, ALIKE), A5_LIKE_DIV)),
)
