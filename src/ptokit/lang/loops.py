"""Translate `for` and `while`: into run-time loops, by unrolling, or by inlining a generator around the body."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang import iteration, joins, syntax_trees
from ptokit.lang.builder import Exit
from ptokit.lang.generators import Generator
from ptokit.lang.values import Range, is_runtime

if TYPE_CHECKING:
    from ptokit.lang.statements import Translator


class Consumer(NamedTuple):
    """The `for` loop whose body an inlined generator runs at each `yield`."""

    frame: Translator
    loop: ast.For
    finish: Exit

    def take(self, value: Any) -> bool:
        return _one_round(self.frame, self.loop, self.finish, value)


def run_for(frame: Translator, node: ast.For) -> bool:
    _refuse_else(node)
    over = node.iter
    if isinstance(over, ast.Call) and not over.keywords:
        callee, arguments = frame.evaluate(over.func), frame.sequence(over.args)
        if callee is range and (not frame.unrolls or is_runtime(arguments)):
            return _counted(frame, node, iteration.run_time_range(frame.builder, arguments))
        items = frame.call(callee, arguments)
    else:
        items = frame.evaluate(over)
    items = iteration.iterable(frame, items)
    if isinstance(items, Range):
        return _counted(frame, node, items)
    if isinstance(items, Generator) and _is_inlined(frame, items):
        return _inlined(frame, node, items)
    if not syntax_trees.may_end_early(node):
        frame.builder.budget.require_room(statements=iteration.known_length(items))
    return _unrolled(frame, node, iteration.iterate(frame, items))


def _is_inlined(frame: Translator, generator: Generator) -> bool:
    if not generator.is_constant:
        return generator.has_run_time_flow
    return generator.is_fresh and not frame.unrolls and generator.definition not in frame.builder.unrolled_generators


def _refuse_else(node: ast.For | ast.While) -> None:
    if node.orelse:
        raise Fault("a loop in a kernel has no `else`; set a flag before `break` and test it")


def _one_round(frame: Translator, node: ast.For | ast.While, finish: Exit, value: Any) -> bool:
    """A copy of the body, from which `break` and `continue` jump forwards."""
    if isinstance(node, ast.For):
        with frame.line(node):
            frame.bind(node.target, value)
    frame.loops.append((finish, Exit()))
    goes_on = frame.scoped(frame.loops[-1][1], lambda: frame.run(node.body))
    frame.loops.pop()
    return goes_on


def _unrolled(frame: Translator, node: ast.For | ast.While, values: Iterable[Any]) -> bool:
    finish, location = Exit(), frame.builder.location

    def rounds() -> bool:
        for value in values:
            if not _one_round(frame, node, finish, value):
                return False
            frame.builder.location = location
        return True

    return frame.scoped(finish, rounds)


def _inlined(frame: Translator, node: ast.For, generator: Generator) -> bool:
    builder, inner, finish = frame.builder, generator.frame, Exit()
    body = generator.take_whole(syntax_trees.may_end_early(node) or syntax_trees.yields(node))
    inner.consumer, inner.depth = Consumer(frame, node, finish), frame.depth + 1
    inner.require_shallow()
    builder.open_generators += [generator.definition] * generator.is_constant
    builder.inlined_generators += [generator.definition] * generator.is_constant
    goes_on = frame.scoped(finish, lambda: inner.run_body(body))
    del builder.open_generators[len(builder.open_generators) - generator.is_constant :]
    inner.consumer = None
    return goes_on


def _counted(frame: Translator, node: ast.For, span: Range) -> bool:
    if not isinstance(node.target, ast.Name):
        raise Fault("write a run-time loop as `for name in range(start, stop, step)`")
    name = node.target.id
    counter = ir.variable(name.rstrip("."), span.start.dtype)

    def one_round() -> bool:
        frame.names[name] = counter
        return frame.run(node.body)

    _repeated(frame, ir.For([], counter, span.start, span.stop, span.step), node, one_round)
    return True


def run_while(frame: Translator, node: ast.While) -> bool:
    _refuse_else(node)
    builder, location = frame.builder, frame.builder.location

    def holds() -> ir.Expr:
        builder.location = location
        return frame.truth(frame.evaluate(node.test))

    def still_holds() -> bool:
        if not (condition := holds()).is_const:
            raise Fault("this loop runs when compiling, so its condition must be known then")
        return condition is ir.TRUE

    def one_round() -> bool:
        finished = ~holds()
        if finished is ir.TRUE:
            return frame.jump(frame.loops[-1][0])
        if finished is not ir.FALSE:
            with builder.inside(builder.emit(ir.If(finished, [], [])).then):
                frame.jump(frame.loops[-1][0])
        return frame.run(node.body)

    if frame.unrolls:
        return _unrolled(frame, node, iter(still_holds, False))
    return _repeated(frame, ir.Loop([]), node, one_round)


def _repeated(frame: Translator, loop: ir.Nest, node: ast.stmt, one_round: Callable[[], bool]) -> bool:
    """Translate a run-time loop, again with wider variables for as long as one changes type in it."""
    builder, entry, assigned = frame.builder, frame.edge(), frame.changed_by(node)
    carried = {
        name: joins.holder(name, [entry.names[name]], always_new=True) for name in assigned if name in entry.names
    }
    outer_loop, enclosing = builder.loop, builder.scopes
    jumps_before = [len(place.edges) for place in enclosing]
    while True:
        breaks, repeats = Exit(ir.Break), Exit(ir.Continue)
        frame.restore(entry.names | carried)
        frame.loops.append((breaks, repeats))
        loop.body, builder.loop, builder.scopes = [], loop, (*enclosing, breaks, repeats)
        with builder.inside(loop.body):
            if one_round():
                repeats.edges.append(frame.edge())
        builder.loop, builder.scopes = outer_loop, enclosing
        frame.loops.pop()
        # A `for` also ends at its head, so what its breaks carry must fit the head's variables.
        returning = repeats.edges + breaks.edges * isinstance(loop, ir.For)
        widened = {
            name: joins.holder(name, [entry.names[name], held, *(edge.names[name] for edge in returning)], True)
            for name, held in carried.items()
            if not all(joins.holds(held, edge.names[name]) for edge in returning)
        }
        if not widened:
            break
        carried |= widened
        for place, count in zip(enclosing, jumps_before, strict=True):
            del place.edges[count:]

    for edge in (entry, *returning):
        joins.connect(edge, carried)
    builder.location = entry.location
    builder.emit(loop)
    if isinstance(loop, ir.For):
        frame.restore(dict.fromkeys(assigned, joins.UNSET) | entry.names | carried)
        return True
    return frame.join(breaks.edges)
