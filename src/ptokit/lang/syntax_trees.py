"""Questions about Python's statements that need no values to answer."""

import ast
import functools
from collections.abc import Iterable, Iterator

_SCOPES = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
_remembered = functools.lru_cache(maxsize=4096)


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """A statement and those in it, without the bodies of inner functions."""
    if isinstance(node, ast.stmt):
        yield node
        if not isinstance(node, _SCOPES):
            for inner in (*getattr(node, "body", ()), *getattr(node, "orelse", ())):
                yield from _statements(inner)


def _targets(node: ast.AST | None) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Starred):
        yield from _targets(node.value)
    elif isinstance(node, ast.Tuple | ast.List):
        for part in node.elts:
            yield from _targets(part)


def _bound_by(statements: Iterable[ast.stmt]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, ast.FunctionDef):
            yield statement.name
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            yield from (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
        for target in (*getattr(statement, "targets", ()), getattr(statement, "target", None)):
            yield from _targets(target)


@_remembered
def assigned_names(node: ast.stmt) -> tuple[str, ...]:
    """The names that a statement may bind, in source order."""
    return tuple(dict.fromkeys(_bound_by(_statements(node))))


@_remembered
def local_names(definition: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    body = definition.body if isinstance(definition.body, list) else []
    return frozenset(name for node in body for name in assigned_names(node))


@_remembered
def yields(node: ast.stmt) -> bool:
    values = (getattr(statement, "value", None) for statement in _statements(node))
    return any(isinstance(value, ast.Yield | ast.YieldFrom) for value in values)


@_remembered
def is_generator(definition: ast.FunctionDef | ast.Lambda) -> bool:
    return isinstance(definition.body, list) and any(map(yields, definition.body))


def may_end_early(loop: ast.For) -> bool:
    return any(isinstance(statement, ast.Break | ast.Return) for statement in _statements(loop))


@_remembered
def yields_or_jumps(node: ast.stmt) -> bool:
    """Whether control may leave the statement other than at its end."""
    if yields(node) or any(isinstance(statement, ast.Return) for statement in _statements(node)):
        return True
    if isinstance(node, ast.If):
        return any(map(yields_or_jumps, (*node.body, *node.orelse)))
    return isinstance(node, ast.Break | ast.Continue)


@_remembered
def statements_of(definition: ast.FunctionDef | ast.Lambda | ast.GeneratorExp) -> list[ast.stmt]:
    """A body, as `def` would have it. A generator expression's first iterable is under the name `.0`."""
    line = definition.lineno
    if isinstance(definition, ast.FunctionDef):
        return definition.body
    if isinstance(definition, ast.Lambda):
        return [ast.Return(definition.body, lineno=line)]
    body: ast.stmt = ast.Expr(ast.Yield(definition.elt), lineno=line)
    for clause in reversed(definition.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [], lineno=line)
        over = ast.Name(".0") if clause is definition.generators[0] else clause.iter
        body = ast.For(clause.target, over, [body], [], lineno=line)
    return [body]


@_remembered
def as_loop(node: ast.Expr) -> ast.For:
    """`yield from items` as `for item in items: yield item`."""
    assert isinstance(node.value, ast.YieldFrom)
    item = ast.Name("item.")  # No source can spell it.
    return ast.For(item, node.value.value, [ast.Expr(ast.Yield(item), lineno=node.lineno)], [], lineno=node.lineno)
