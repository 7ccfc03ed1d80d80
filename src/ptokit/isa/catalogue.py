"""Every form of every instruction, by name."""

from ptokit.isa.families import (
    arithmetic,
    bitwise,
    broadcast,
    compare,
    convert,
    generate,
    global_indexed,
    indexed,
    joining,
    matrix,
    memory,
    movement,
    padding,
    partial,
    patterns,
    quantise,
    records,
    reduce,
    scan,
    setup,
    sorting,
    transcendental,
)
from ptokit.isa.model import Form

INSTRUCTIONS: dict[str, list[Form]] = {}
for _family in (
    *(arithmetic, bitwise, transcendental, compare, convert, quantise, reduce, broadcast, partial),
    *(
        memory,
        global_indexed,
        matrix,
        movement,
        padding,
        joining,
        generate,
        indexed,
        patterns,
        scan,
        records,
        sorting,
        setup,
    ),
):
    for _form in _family.FORMS:
        INSTRUCTIONS.setdefault(_form.name, []).append(_form)
