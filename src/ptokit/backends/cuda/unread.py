"""Lowering leaves a variable for each valid extent. Most are unread, and would be most of the source."""

from ptokit import ir
from ptokit.backends.cuda.sharing import steps_of


def drop_unread_variables(body: ir.Block) -> None:
    _drop_unread(body, _read_variables(body))


def _read_by(statement: ir.Statement) -> set[ir.Expr]:
    parts = steps_of(statement) if isinstance(statement, ir.Primitive) else [statement]
    held = [expr for part in parts for expr in ir.expressions(part)]
    held += [effect.buffer.start for effect in ir.effects(statement) if isinstance(effect.buffer, ir.Window)]
    return {leaf for expr in held for leaf in expr.leaves}


def _read_variables(body: ir.Block) -> set[ir.Expr]:
    """Those that something other than an unread variable depends on."""
    sources: dict[ir.Expr | None, set[ir.Expr]] = {None: set()}
    for statement in ir.walk(body):
        reader = statement.variable if isinstance(statement, ir.Assign) else None
        sources.setdefault(reader, set()).update(_read_by(statement))
    read, waiting = set(), sources[None]
    while waiting:
        read |= waiting
        waiting = {source for variable in waiting for source in sources.get(variable, ())} - read
    return read


def _drop_unread(block: ir.Block, read: set[ir.Expr]) -> None:
    block[:] = [statement for statement in block if not isinstance(statement, ir.Assign) or statement.variable in read]
    for statement in block:
        for nested in statement.blocks():
            _drop_unread(nested, read)
