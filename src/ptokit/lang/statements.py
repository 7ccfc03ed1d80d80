"""Translate Python statements into IR, inlining the functions that they call."""

from __future__ import annotations

import ast
import inspect
from collections import OrderedDict
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ptokit import ir
from ptokit.errors import Fault, KernelError, Location
from ptokit.lang import joins, scalars, source
from ptokit.lang.builder import Builder, Exit
from ptokit.lang.captures import Captures
from ptokit.lang.expressions import OPERATORS, Evaluator
from ptokit.lang.tiles import syntax
from ptokit.lang.tiles.finishing import finish
from ptokit.lang.tiles.kinds import Mask, TileValue, TileWindow
from ptokit.lang.values import Closure, require_known_key

MAX_INLINE_DEPTH = 32


class Translator(Evaluator):
    """One call of one function. Each statement's method returns whether control can run on past it."""

    def __init__(
        self, builder: Builder, captures: Captures, function: FunctionType, outer: Evaluator | None = None
    ) -> None:
        super().__init__(builder, captures, function, outer)
        self.caller, self.block = builder.location, builder.block
        self.name = function.__name__
        self.depth = 0
        self.returns = Exit(ir.Return)
        self.loops: list[tuple[Exit, Exit]] = []

    def run_kernel(self, signature: inspect.Signature) -> None:
        """Translate the function, whose parameters are in `names` under the names of `signature`."""
        definition = source.definition_of(self.function)
        if not isinstance(definition.body, list):
            raise Fault("a kernel is written with `def`, not as a lambda")
        if hasattr(self.function, "__wrapped__"):  # A decorator's wrapper has parameters of its own.
            given = inspect.BoundArguments(signature, OrderedDict(self.names))
            defaults = self.function.__defaults__ or (), self.function.__kwdefaults__ or {}
            self.names = _bind_parameters(definition.args, *defaults, list(given.args), given.kwargs)
        self.run(definition.body)
        finish(self.builder)

    def run(self, body: list[ast.stmt]) -> bool:
        for node in body:
            location = Location(self.function.__code__.co_filename, node.lineno, self.name, self.caller)
            self.builder.location = location
            method = getattr(self, f"_run_{type(node).__name__}", self._refuse)
            try:
                goes_on = method(node)
            except KernelError:
                raise
            except Fault as fault:
                raise KernelError(str(fault), location) from None
            except Exception as error:
                raise KernelError(f"{type(error).__name__} when compiling: {error}", location) from error
            if goes_on is False:
                return False
        return True

    def _refuse(self, node: ast.stmt) -> None:
        keyword = ast.unparse(node).split()[0].rstrip(":")
        mend = "return the new value instead" if keyword == "nonlocal" else "move it outside the kernel"
        raise Fault(f"a kernel cannot contain `{keyword}`; {mend}")

    def _run_Pass(self, node: ast.Pass) -> None:
        return None

    def _run_Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _run_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Fault("a function inside a kernel cannot be decorated; define it outside")
        self.names[node.name] = Closure(node, self)

    def _run_Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.bind(target, value)

    def _run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.bind(node.target, self.evaluate(node.value))

    def _run_AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):  # Evaluate the owner and the index only once.
            owner, index = (ast.Constant(self.evaluate(part)) for part in (target.value, target.slice))
            target = ast.Subscript(owner, index)
        old, operand = self.evaluate(target), self.evaluate(node.value)
        picks = isinstance(target, ast.Subscript) and isinstance(index.value, TileValue)  # That gives a new tile.
        if isinstance(old, ir.Tile | TileWindow) and not picks:
            syntax.update(self.builder, OPERATORS[type(node.op)][0], old, operand)
            return
        in_place = getattr(old, f"__i{OPERATORS[type(node.op)][0]}__", None)
        if in_place and isinstance(old, list | dict | set):  # Every other name for it sees the change.
            self.builder.require_mutable(old)
            self.bind(target, in_place(operand))
        else:
            self.bind(target, self.arithmetic(node.op, old, operand))

    def _run_Assert(self, node: ast.Assert) -> bool:
        holds = scalars.truth(self.evaluate(node.test))
        if holds is not ir.TRUE:
            text = str(self.evaluate(node.msg)) if node.msg else f"assertion failed: {ast.unparse(node.test)}"
            if isinstance(node.test, ast.Constant):
                return self._stop(text)
            self.builder.check(holds, _literal(text))
        return True

    def _run_Raise(self, node: ast.Raise) -> bool:
        error = self.evaluate(node.exc) if node.exc else RuntimeError
        return self._stop(error.__name__ if isinstance(error, type) else f"{type(error).__name__}: {error}")

    def _stop(self, text: str) -> bool:
        """A fault at run time if this function may avoid the line, and otherwise one now."""
        if self.builder.block is self.block and not any(place.edges for place in self._exits()):
            raise Fault(text)
        self.builder.emit(ir.Check(ir.Condition(ir.FALSE, _literal(text))))
        self.builder.emit(ir.Return())
        return False

    def _exits(self) -> list[Exit]:
        return [self.returns, *(place for pair in self.loops for place in pair)]

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = self._named(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, self.elements(value))
        elif isinstance(target, ast.Subscript):
            owner, index = self.evaluate(target.value), self.evaluate(target.slice)
            if isinstance(owner, TileValue | ir.View):
                syntax.write(self.builder, owner, index, value)
            else:
                self.builder.require_mutable(owner)
                require_known_key(owner, index)
                owner[index] = self.builder.name("element", value) if isinstance(value, ir.Expr) else value
        else:
            raise Fault("a kernel can only assign to names and elements")

    def _unpack(self, targets: list[ast.expr], values: list[Any]) -> None:
        star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is not None:
            end = len(values) - len(targets) + star + 1
            values[star:end] = [values[star:end]]
        if len(values) != len(targets):
            raise Fault(f"cannot unpack {len(values)} values into {len(targets)} names")
        for target, value in zip(targets, values, strict=True):
            self.bind(target.value if isinstance(target, ast.Starred) else target, value)

    def _named(self, name: str, value: Any) -> Any:
        if isinstance(value, ir.Expr):
            return self.builder.name(name, value)
        tile = value.bits if isinstance(value, Mask) else value
        if isinstance(tile, ir.Tile) and self.builder.namers.get(tile, MAX_INLINE_DEPTH + 1) > self.depth:
            tile.name = name  # The outermost function's name for a tile is the one that its author knows.
            self.builder.namers[tile] = self.depth
        return value

    def _run_If(self, node: ast.If) -> bool:
        condition = scalars.truth(self.evaluate(node.test))
        if condition.is_const:
            return self.run(node.body if condition.value else node.orelse)
        branch = self.builder.emit(ir.If(condition, [], []))
        before, edges = self.names, []
        for body, block in ((node.body, branch.then), (node.orelse, branch.otherwise)):
            self.names = dict(before)
            with self.builder.inside(block):
                if self.run(body):
                    edges.append(self.edge())
        return self._join(edges)

    def _join(self, edges: list[joins.Edge]) -> bool:
        if edges:
            self.names = joins.join(edges)
        return bool(edges)

    def _jump(self, to: Exit) -> bool:
        to.edges.append(self.edge())
        self.builder.emit(to.jump() if to.jump else ir.Leave(to))
        return False

    def _run_Break(self, node: ast.Break) -> bool:
        return self._jump(self.loops[-1][0])

    def _run_Continue(self, node: ast.Continue) -> bool:
        return self._jump(self.loops[-1][1])

    def _run_Return(self, node: ast.Return) -> bool:
        value = self.evaluate(node.value) if node.value else None
        if value is not None and self.returns.jump:
            raise Fault("a kernel returns nothing; store its results in a tensor")
        self.returns.edges.append(joins.Edge(self.builder.block, {"result": value}, self.builder.location))
        self.builder.emit(self.returns.jump() if self.returns.jump else ir.Leave(self.returns))
        return False

    def _scoped(self, end: Exit, translate: Callable[[], bool]) -> bool:
        """Translate code that may jump to its own end, and join its paths there."""
        block, location = self.builder.block, self.builder.location
        start, outer = len(block), self.builder.scopes
        self.builder.scopes = (*outer, end)
        if translate():
            end.edges.append(self.edge())
        self.builder.scopes = outer
        if len(block) > start and isinstance(block[-1], ir.Leave) and block[-1].label is end:
            block.pop()
        reached = self._join(end.edges)
        if any(edge.block is not block for edge in end.edges):
            scope = ir.Scope(block[start:], end, location=location)
            block[start:] = [scope]
            for place in self._exits():  # A jump to somewhere further has moved into the scope too.
                place.edges[:] = [e._replace(block=scope.body) if e.block is block else e for e in place.edges]
        return reached

    def _run_For(self, node: ast.For) -> bool:
        self._refuse_else(node)
        over = node.iter
        if isinstance(over, ast.Call):
            callee = self.evaluate(over.func)
            if callee is range:
                return self._run_range(node, self.sequence(over.args))
            over = ast.Call(ast.Constant(callee), over.args, over.keywords)  # Evaluating it again could emit code.
        values, finish = self.elements(self.evaluate(over)), Exit()

        def unrolled_round(value: Any) -> bool:
            self.bind(node.target, value)
            self.loops.append((finish, Exit()))
            goes_on = self._scoped(self.loops[-1][1], lambda: self.run(node.body))
            self.loops.pop()
            return goes_on

        return self._scoped(finish, lambda: all(map(unrolled_round, values)))

    def _run_range(self, node: ast.For, arguments: list[Any]) -> bool:
        if not isinstance(node.target, ast.Name) or not 1 <= len(arguments) <= 3:
            raise Fault("write a run-time loop as `for name in range(start, stop, step)`")
        bounds = [scalars.integer(argument, "a bound of range") for argument in arguments]
        start, stop, step = (ir.ZERO, bounds[0], ir.ONE) if len(bounds) == 1 else (*bounds, ir.ONE)[:3]
        self.builder.check(step.ne(0), "the step of range must not be zero")
        counter = ir.variable(node.target.id, start.dtype)

        def one_round() -> bool:
            self.names[counter.payload] = counter
            return self.run(node.body)

        self._loop(ir.For([], counter, start, stop, step), [node.target, *node.body], one_round)
        return True

    def _run_While(self, node: ast.While) -> bool:
        self._refuse_else(node)
        location = self.builder.location

        def one_round() -> bool:
            self.builder.location = location
            finished = ~scalars.truth(self.evaluate(node.test))
            if finished is ir.TRUE:
                return self._jump(self.loops[-1][0])
            if finished is not ir.FALSE:
                with self.builder.inside(self.builder.emit(ir.If(finished, [], [])).then):
                    self._jump(self.loops[-1][0])
            return self.run(node.body)

        return self._loop(ir.Loop([]), list(node.body), one_round)

    def _refuse_else(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            raise Fault("a loop in a kernel has no `else`; set a flag before `break` and test it")

    def _loop(self, loop: ir.Nest, nodes: list[ast.AST], one_round: Callable[[], bool]) -> bool:
        """Translate a run-time loop, again with wider variables for as long as one changes type in it."""
        entry, assigned = self.edge(), source.assigned_names(nodes)
        carried = {
            name: joins.holder(name, [entry.names[name]], always_new=True) for name in assigned if name in entry.names
        }
        while True:
            breaks, repeats = Exit(ir.Break), Exit(ir.Continue)
            enclosing = self._exits()
            jumps_before = [len(place.edges) for place in enclosing]
            self.names, loop.body = entry.names | carried, []
            self.loops.append((breaks, repeats))
            with self.builder.inside(loop.body):
                if one_round():
                    repeats.edges.append(self.edge())
            self.loops.pop()
            # A `for` also ends at its head, so what its breaks carry must fit the head's variables.
            returning = repeats.edges + breaks.edges * isinstance(loop, ir.For)
            widened = {
                name: joins.holder(name, [held, *(edge.names[name] for edge in returning)], always_new=True)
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
        self.builder.location = entry.location
        self.builder.emit(loop)
        if isinstance(loop, ir.For):
            self.names = dict.fromkeys(assigned, joins.UNSET) | entry.names | carried
            return True
        return self._join(breaks.edges)

    def inline(self, callee: FunctionType | Closure, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if self.depth >= MAX_INLINE_DEPTH:
            raise Fault("helpers are inlined, so they cannot recurse on run-time values; write a loop")
        if isinstance(callee, Closure):
            definition, defaults, keyword_defaults = (
                callee.definition,
                callee.defaults,
                callee.keyword_defaults,
            )
            inner = Translator(self.builder, self.captures, callee.outer.function, callee.outer)
        else:
            self.captures.read(lambda: (callee.__code__, callee.__defaults__, callee.__kwdefaults__))
            definition = source.definition_of(callee)
            defaults, keyword_defaults = callee.__defaults__ or (), callee.__kwdefaults__ or {}
            inner = Translator(self.builder, self.captures, callee)
        inner.name, inner.depth = getattr(definition, "name", "<lambda>"), self.depth + 1
        inner.returns = Exit()
        for name, value in _bind_parameters(definition.args, defaults, keyword_defaults, args, kwargs).items():
            inner.names[name] = inner._named(name, value)
        result = inner._run_helper(definition)
        self.builder.location = inner.caller
        return result

    def _run_helper(self, definition: source.Definition) -> Any:
        body = definition.body
        statements: list[ast.stmt] = body if isinstance(body, list) else [ast.Return(body, lineno=definition.lineno)]
        locals_at_end: joins.Names = {}

        def translate() -> bool:
            if self.run(statements):
                self._run_Return(ast.Return())
            locals_at_end.update(self.names)
            return False

        result = self.names["result"] if self._scoped(self.returns, translate) else None
        self.names = locals_at_end  # A closure that is returned still reads them.
        if isinstance(result, joins.Unusable):
            raise Fault(
                f"{self.name} returns different things on different run-time paths; "
                "only numbers, and tiles of one type and capacity, may differ"
            )
        return result


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _bind_parameters(
    spec: ast.arguments,
    defaults: tuple[Any, ...],
    keyword_defaults: dict[str, Any],
    args: list[Any],
    kwargs: dict[str, Any],
) -> dict[str, Any]:
    names = [arg.arg for arg in spec.posonlyargs + spec.args]
    if len(args) == len(names) and not (kwargs or spec.vararg or spec.kwonlyargs or spec.kwarg):
        return dict(zip(names, args, strict=True))
    make = inspect.Parameter
    padded = (make.empty,) * (len(names) - len(defaults)) + defaults
    parameters = [make(name, make.POSITIONAL_OR_KEYWORD, default=d) for name, d in zip(names, padded, strict=True)]
    parameters += [make(spec.vararg.arg, make.VAR_POSITIONAL)] if spec.vararg else []
    parameters += [
        make(arg.arg, make.KEYWORD_ONLY, default=keyword_defaults.get(arg.arg, make.empty)) for arg in spec.kwonlyargs
    ]
    parameters += [make(spec.kwarg.arg, make.VAR_KEYWORD)] if spec.kwarg else []
    bound = inspect.Signature(parameters).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments
