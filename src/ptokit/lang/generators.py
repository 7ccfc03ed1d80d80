"""Helpers with `yield`, and generator expressions.

A `for` over one is translated inside out: the helper is inlined, with the loop's body at each `yield`, so the helper
may have run-time loops and branches (`loops.py`). Anything else takes its items one at a time when compiling, which
needs all control flow around a `yield` to be known then.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from ptokit.errors import Fault
from ptokit.lang import iteration, syntax_trees
from ptokit.lang.iteration import Lazy
from ptokit.lang.values import Range, is_runtime

if TYPE_CHECKING:
    from ptokit.lang.statements import Translator

FIRST_ITERABLE = ".0"  # A generator expression evaluates it at once, and keeps it under this name.
_BREAK, _CONTINUE, _RETURN = "break", "continue", "return"


class Generator(Lazy):
    """`frame` holds its arguments. `stepwise` gives its items one at a time.

    It `is_constant` if a helper was given only compile-time values, and so may be meant to yield such values.
    """

    noun = "a generator"

    def __init__(
        self,
        frame: Translator,
        definition: ast.FunctionDef | ast.GeneratorExp,
        stepwise: Callable[[], Iterator[Any]],
        is_constant: bool = False,
    ) -> None:
        super().__init__(frame.builder, self._started(stepwise))
        self.frame, self.definition, self.is_constant = frame, definition, is_constant
        self.is_fresh, self.is_expression = True, isinstance(definition, ast.GeneratorExp)

    def _started(self, stepwise: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        self.is_fresh = False
        yield from stepwise()

    def __next__(self) -> Any:
        location = self.builder.location
        try:
            return super().__next__()
        finally:
            self.builder.location = location

    @property
    def has_run_time_flow(self) -> bool:
        if not self.is_fresh or isinstance(self.definition, ast.FunctionDef):
            return self.is_fresh and not self.is_constant
        if iteration.has_run_time_flow(self.frame.names[FIRST_ITERABLE]):
            return True
        first, *others = self.definition.generators
        tests = (node for test in (*first.ifs, *others) for node in ast.walk(test) if isinstance(node, ast.Name))
        return any(is_runtime(self.frame.peek(node.id)) for node in tests) or bool(
            first.ifs and is_runtime(self.frame.names[FIRST_ITERABLE])
        )

    def take_whole(self, may_stop_early: bool) -> list[ast.stmt]:
        """The statements to inline. Afterwards it is used up, unless the loop left it part of the way through."""
        self.builder.ownership.advance(self)
        self.is_fresh, self.items = False, iter(lambda: _left_early() if may_stop_early else None, None)
        return syntax_trees.statements_of(self.definition)


def _left_early() -> NoReturn:
    raise Fault("a loop has left this generator part of the way through, and it cannot go on; make a new one")


def steps(frame: Translator, body: list[ast.stmt]) -> Any:
    """Run statements up to each `yield`. The result is the jump that ended them, if any."""
    for node in body:
        if not syntax_trees.yields_or_jumps(node):
            if not frame.run([node]):
                return _RETURN
            continue
        with frame.line(node):
            jump = yield from _step(frame, node)
        if jump:
            return jump
    return None


def _step(frame: Translator, node: ast.stmt) -> Any:
    def holds(test: ast.expr) -> bool:
        with frame.line(node):
            condition = frame.truth(frame.evaluate(test))
        return bool(condition.value) if condition.is_const else _needs_a_loop()

    def items(source: ast.expr) -> Iterator[Any]:
        value = frame.evaluate(source)
        return _needs_a_loop() if isinstance(value, Range) else iteration.iterate(frame, value)

    match node:
        case ast.Expr(ast.Yield(value)):
            yield frame.evaluate(value) if value else None
        case ast.Expr(ast.YieldFrom(value)):
            yield from items(value)
        case ast.If(test, body, orelse):
            return (yield from steps(frame, body if holds(test) else orelse))
        case ast.For() | ast.While():
            rounds = items(node.iter) if isinstance(node, ast.For) else iter(lambda: holds(node.test), False)
            for item in rounds:
                if isinstance(node, ast.For):
                    frame.bind(node.target, item)
                if (jump := (yield from steps(frame, node.body))) in (_BREAK, _RETURN):
                    return _RETURN if jump == _RETURN else None
            return (yield from steps(frame, node.orelse))
        case ast.Return(value):
            if value:
                frame.evaluate(value)
            return _RETURN
        case ast.Break() | ast.Continue():
            return _BREAK if isinstance(node, ast.Break) else _CONTINUE
        case _:
            frame.run([node])
    return None


def _needs_a_loop() -> NoReturn:
    raise Fault(
        "what this generator yields depends on a run-time loop or branch, so it cannot be unrolled; "
        "loop over it with `for`, directly or through enumerate(), or zip() with ranges"
    )
