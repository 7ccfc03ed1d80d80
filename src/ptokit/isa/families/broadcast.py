"""Operations between a tile and one value for each of its rows, or for each of its columns."""

from collections.abc import Iterator

from ptokit.isa.families.arithmetic import ADD, COPY, DIV, MAX, MIN, MUL, SUB
from ptokit.isa.families.elementwise import SRC0, Source, Spread, elementwise
from ptokit.isa.families.transcendental import EXPDIF
from ptokit.isa.model import Form
from ptokit.isa.targets import without_long_integers

_SUFFIXES = {"ADD": ADD, "SUB": SUB, "MUL": MUL, "DIV": DIV, "MAX": MAX, "MIN": MIN, "EXPDIF": EXPDIF}


def _forms(name: str, spread: Spread) -> Iterator[Form]:
    yield elementwise(name, "broadcast", COPY, Source("src", spread))
    for suffix, operation in _SUFFIXES.items():
        types = without_long_integers(operation.types)
        yield elementwise(name + suffix, "broadcast", operation, SRC0, Source("src1", spread), types=types)


FORMS = (*_forms("TROWEXPAND", Spread.PER_ROW), *_forms("TCOLEXPAND", Spread.PER_COL))
