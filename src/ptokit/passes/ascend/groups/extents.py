"""Hold valid extents in variables, so that a core can know those of a tile that it has none or only half of."""

from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.passes.known_values import KnownValues, set_by
from ptokit.passes.rewriting import rewritten, with_expressions

_ROUNDS = 3  # Each round finds extents that a loop only seemed to change.


def with_extents_in_variables(block: ir.Block) -> ir.Block:
    for _ in range(_ROUNDS):
        block = KnownValues(block).body
    variables: dict[ir.Expr, ir.Expr] = {}

    def held(leaf: ir.Expr) -> ir.Expr:
        if leaf.op == "valid" and leaf not in variables:
            tile, axis = leaf.payload
            variables[leaf] = ir.variable(f"{tile.name}_{('rows', 'cols')[axis]}", I64)
        return variables.get(leaf, leaf)

    def assigned(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        yield step
        changes = ((leaf, value) for leaf, value in set_by(step).items() if value is not None and leaf in variables)
        yield from ir.simultaneously([(variables[leaf], value) for leaf, value in changes], step.location)

    block = rewritten(block, lambda _, step: [with_expressions(step, lambda expr: ir.rewrite(expr, held))])
    return rewritten(block, assigned)
