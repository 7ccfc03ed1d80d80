"""The instruction set. Each instruction is declared once, in the file of its family."""

from ptokit.isa import (
    arithmetic,
    bitwise,
    broadcast,
    compare,
    convert,
    generate,
    indexed,
    memory,
    movement,
    partial,
    quantise,
    reduce,
    scan,
    sorting,
    tables,
    transcendental,
)
from ptokit.isa.model import Form

INSTRUCTIONS: dict[str, list[Form]] = {}
for _family in (
    *(arithmetic, bitwise, transcendental, compare, convert, quantise, reduce, broadcast, partial),
    *(memory, tables, movement, generate, indexed, scan, sorting),
):
    for _form in _family.FORMS:
        INSTRUCTIONS.setdefault(_form.name, []).append(_form)
