"""Every form of every instruction, by name."""

import functools

from ptokit.isa.families import (
    arithmetic,
    bitwise,
    block_products,
    block_quantise,
    broadcast,
    compare,
    convert,
    convolution,
    generate,
    global_indexed,
    indexed,
    joining,
    layouts,
    matrix,
    memory,
    movement,
    padding,
    partial,
    patterns,
    philox,
    quantise,
    records,
    reduce,
    scan,
    setup,
    sorting,
    transcendental,
)
from ptokit.isa.model import Form
from ptokit.isa.traits import Computes, Spread, Trait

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
    *(block_quantise, block_products, layouts, convolution, philox),
):
    for _form in _family.FORMS:
        INSTRUCTIONS.setdefault(_form.name, []).append(_form)


@functools.cache
def instruction_for(computes: Computes | None, spread: Spread = Spread.EACH, reduces: bool = False) -> str:
    """The instruction that applies an operation with its last source spread so, or that reduces to such a result."""
    wanted = Trait.REDUCES if reduces else Trait.NONE
    (name,) = (
        form.name
        for forms in INSTRUCTIONS.values()
        for form in forms
        if form.computes is computes and form.operands[0 if reduces else -1].spread is spread
        if form.traits & (Trait.REDUCES | Trait.FINDS_POSITION | Trait.PARTIAL) == wanted
    )
    return name
