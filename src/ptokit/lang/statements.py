"""Translate Python statements into IR, inlining the functions that they call."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from ptokit import ir
from ptokit.errors import Fault, KernelError, Location
from ptokit.ir.naming import Authored, Placeholder
from ptokit.isa.conv_tiles import ConvOperand
from ptokit.lang import (
    attributes,
    calls,
    generators,
    iteration,
    joins,
    loops,
    mixed,
    operators,
    parameters,
    prelude,
    printing,
    source,
    syntax_trees,
)
from ptokit.lang.builder import Builder, Exit
from ptokit.lang.expressions import Evaluator
from ptokit.lang.tiles import syntax
from ptokit.lang.tiles.finishing import finish
from ptokit.lang.tiles.kinds import Mask, TileWindow
from ptokit.lang.values import TILES, Closure, Unusable, is_runtime

MAX_INLINE_DEPTH = 32
_RESULT = Placeholder("return")  # The name under which a helper's result crosses joins.


class Translator(Evaluator):
    """One call of one function. Each statement's method returns whether control can run on past it."""

    def __init__(self, builder: Builder, function: FunctionType, file: str, outer: Translator | None = None) -> None:
        super().__init__(builder, function, outer)
        self.file, self.name, self.caller = file, function.__name__, builder.location
        self.depth = 0
        self.unrolls = False  # Whether its loops run when compiling wherever they can, as Python would run them.
        self.returns = Exit()
        self.loops: list[tuple[Exit, Exit]] = []  # Where `break` and `continue` go.
        self.consumer: loops.Consumer | None = None
        self._start = builder.block, builder.scopes

    def run_kernel(self, definition: source.Definition, signature: inspect.Signature) -> None:
        """Translate the function, whose parameters are in `names` under the names of `signature`."""
        if not isinstance(definition.body, list):
            raise Fault("a kernel is written with `def`, not as a lambda")
        if syntax_trees.is_generator(definition):
            raise Fault("a kernel cannot yield; put the `yield` in a helper, and loop over that with `for`")
        self.python.captures.watch(self.function)
        if hasattr(self.function, "__wrapped__"):  # A decorator's wrapper has parameters of its own.
            given = inspect.BoundArguments(signature, OrderedDict(self.names))
            self.names = parameters.bound(self.builder, definition, self.function, list(given.args), given.kwargs)
        self.local_names, self.returns = syntax_trees.local_names(definition), Exit(ir.Return)
        self.builder.scopes = (self.returns,)
        self.run(definition.body)
        finish(self.builder)
        mixed.drop_unneeded(self.builder)

    def _location(self, node: ast.stmt) -> Location | None:
        is_hidden = self.function.__globals__ is vars(prelude)
        return self.caller if is_hidden else Location(self.file, node.lineno, self.name, self.caller)

    @contextmanager
    def line(self, node: ast.stmt) -> Iterator[None]:
        """What is emitted inside belongs to the statement's line, and so does what goes wrong."""
        self.builder.location = location = self._location(node)
        try:
            yield
        except Exception as error:
            raise _at_line(error, location) from error.__cause__

    def run(self, body: list[ast.stmt]) -> bool:
        for node in body:
            self.builder.location = location = self._location(node)
            try:
                self.builder.budget.spend(1)
                if _METHODS.get(type(node), Translator._refuse)(self, node) is False:
                    return False
            except (KernelError, MemoryError):
                raise
            except Exception as error:
                raise _at_line(error, location) from (None if isinstance(error, Fault) else error)
        return True

    def _refuse(self, node: ast.stmt) -> None:
        keyword = ast.unparse(node).split()[0].rstrip(":")
        mend = "return the new value instead" if keyword in ("nonlocal", "global") else "move it outside the kernel"
        raise Fault(f"{calls.UNSUPPORTED} `{keyword}`; {mend}")

    def _run_Pass(self, node: ast.Pass) -> None:
        return None

    def _run_Expr(self, node: ast.Expr) -> bool:
        if self.consumer and isinstance(node.value, ast.Yield):
            return self.consumer.take(self.evaluate(node.value.value) if node.value.value else None)
        if self.consumer and isinstance(node.value, ast.YieldFrom):
            return loops.run_for(self, syntax_trees.as_loop(node))
        self.evaluate(node.value)
        return True

    def _run_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, package = importlib.import_module(alias.name), alias.name.partition(".")[0]
            self.names[alias.asname or package] = module if alias.asname else importlib.import_module(package)

    def _run_ImportFrom(self, node: ast.ImportFrom) -> None:
        names = [alias.name for alias in node.names]
        module = __import__(node.module or "", self.function.__globals__, None, names, node.level)
        for alias in node.names:
            self.names[alias.asname or alias.name] = attributes.read(self, module, alias.name)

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
        target, picks = node.target, False
        if isinstance(target, ast.Subscript):  # Evaluate the owner and the index only once.
            owner, index = ast.Constant(self._written(target.value)), ast.Constant(self.evaluate(target.slice))
            target, picks = ast.Subscript(owner, index), isinstance(index.value, TILES)  # That gives a new tile.
        elif isinstance(target, ast.Attribute):
            target = ast.Attribute(ast.Constant(self.evaluate(target.value)), target.attr)
        old, operand = self.evaluate(target), self.evaluate(node.value)
        if isinstance(old, (ir.Tile, TileWindow)) and not picks:
            syntax.update(self.builder, operators.BINARY[type(node.op)][0], old, operand)
        else:
            self.bind(target, operators.in_place(self, type(node.op), old, operand))

    def _run_Assert(self, node: ast.Assert) -> bool:
        holds = self.truth(self.evaluate(node.test))
        if holds is ir.TRUE:
            return True
        # The message is evaluated only where the test has failed.
        with self.builder.inside([]) as failure:
            message = self.evaluate(node.msg) if node.msg else f"assertion failed: {ast.unparse(node.test)}"
            text = printing.formatted(self, message, "s", "")
        if isinstance(text, str) and not failure:
            if isinstance(node.test, ast.Constant):
                return self._stop(text)
            self.builder.check(holds, printing.literal(text))
            return True
        with self.builder.inside(failure):
            printing.fail(self, text)
        self.builder.emit(ir.If(~holds, failure, []))
        return True

    def _run_Raise(self, node: ast.Raise) -> bool:
        error = node.exc
        if isinstance(error, ast.Call) and len(error.args) == 1 and not error.keywords:
            kind, args = self.evaluate(error.func), self.sequence(error.args)
            if isinstance(kind, type) and is_runtime(args):
                return self._stop(printing.joined([f"{kind.__name__}: ", printing.formatted(self, args[0], "s", "")]))
            value = self.call(kind, args)
        else:
            value = self.evaluate(error) if error else RuntimeError
        if isinstance(value, type):
            return self._stop(value.__name__)
        return self._stop(f"{type(value).__name__}: {self.python.apply(str, value)}")

    def _stop(self, text: str | printing.Text) -> bool:
        """A fault at run time if this function may avoid the line, and otherwise one now."""
        block, outer_scopes = self._start
        jumps = any(place.edges for place in self.builder.scopes if place not in outer_scopes)
        if isinstance(text, str) and self.builder.block is block and not jumps:
            raise Fault(text)
        printing.fail(self, text)
        return False

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = self._named(target.id, value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, iteration.elements(self, value))
        elif isinstance(target, ast.Subscript):
            operators.assign_item(self, self._written(target.value), self.evaluate(target.slice), value)
        else:
            assert isinstance(target, ast.Attribute)
            attributes.write(self, self.evaluate(target.value), self.spelling(target.attr), value)

    def _written(self, node: ast.expr) -> Any:
        """The owner in `owner[index] = ...`. NumPy's `t.T` and `t.view(...)` write through, but a tile's are copies."""
        part = node.func if isinstance(node, ast.Call) else node
        if not isinstance(part, ast.Attribute) or part.attr != ("T" if part is node else "view"):
            return self.evaluate(node)
        source = self.evaluate(part.value)
        if isinstance(source, TILES):
            raise Fault(f"`{ast.unparse(node)}` is a new tile, so a write to it would be lost; give it a name first")
        part = ast.Attribute(ast.Constant(source), part.attr)
        return self.evaluate(ast.Call(part, node.args, node.keywords) if isinstance(node, ast.Call) else part)

    def _unpack(self, targets: list[ast.expr], values: list[Any]) -> None:
        star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is not None and len(values) >= len(targets) - 1:
            end = len(values) - len(targets) + star + 1
            values[star:end] = [self.builder.ownership.made(values[star:end])]
        if len(values) != len(targets):
            raise Fault(f"cannot unpack {len(values)} values into {len(targets)} names")
        for target, value in zip(targets, values, strict=True):
            self.bind(target.value if isinstance(target, ast.Starred) else target, value)

    def _named(self, name: str, value: Any) -> Any:
        self._give_name(name.rstrip("."), value)
        return self.kept(name.rstrip("."), value)

    def _give_name(self, name: str, value: Any) -> None:
        tile = value.bits if isinstance(value, Mask) else value
        tile = tile.tile if isinstance(tile, ConvOperand) else tile
        if isinstance(tile, ir.Tile) and self.builder.namers.get(tile, MAX_INLINE_DEPTH + 1) > self.depth:
            tile.name = Authored(name)  # The outermost function's name for a tile is the one that its author knows.
            self.builder.namers[tile] = self.depth
        if isinstance(value, ir.Expr) and isinstance(value.payload, Placeholder):
            value.payload = name
        if joins.is_record(value):
            for field, part in zip(getattr(type(value), "_fields", ()), tuple.__iter__(value), strict=False):
                if not joins.is_record(part):
                    self._give_name(f"{name}_{field}".removeprefix("self_"), part)

    # While a generator is inlined into a `for`, its branches and loops also part and join the paths of that loop's
    # function. So its state takes in the names of that function, each with a prime added.

    def state(self) -> joins.Names:
        if self.consumer is None:
            return dict(self.names)
        return self.names | {f"{name}'": value for name, value in self.consumer.frame.state().items()}

    def restore(self, state: joins.Names) -> None:
        if self.consumer is None:
            self.names = dict(state)
        else:
            self.names = {name: value for name, value in state.items() if name[-1] != "'"}
            self.consumer.frame.restore({name[:-1]: value for name, value in state.items() if name[-1] == "'"})

    def changed_by(self, node: ast.stmt) -> list[str]:
        """The names of the state that a statement may bind."""
        names = list(syntax_trees.assigned_names(node))
        if self.consumer and syntax_trees.yields(node):
            names += [f"{name}'" for name in self.consumer.frame.changed_by(self.consumer.loop)]
        return names

    def edge(self) -> joins.Edge:
        return joins.Edge(self.builder.block, self.state(), self.builder.location)

    def join(self, edges: list[joins.Edge]) -> bool:
        if edges:
            self.restore(joins.join(edges))
        return bool(edges)

    def jump(self, to: Exit, edge: joins.Edge | None = None) -> bool:
        to.edges.append(edge or self.edge())
        self.builder.emit(to.jump() if to.jump else ir.Leave(to))
        return False

    def scoped(self, end: Exit, translate: Callable[[], bool]) -> bool:
        """Translate code that may jump to its own end, and join its paths there."""
        block, location = self.builder.block, self.builder.location
        start, outer = len(block), self.builder.scopes
        self.builder.scopes = (*outer, end)
        goes_on = translate()
        self.builder.scopes = outer
        if not end.edges:
            return goes_on
        if goes_on:
            end.edges.append(self.edge())
        if len(block) > start and isinstance(block[-1], ir.Leave) and block[-1].label is end:
            block.pop()
        self.join(end.edges)
        if any(edge.block is not block for edge in end.edges):
            scope = ir.Scope(block[start:], end, location=location)
            block[start:] = [scope]
            for place in outer:  # A jump to somewhere further has moved into the scope too.
                place.edges[:] = [e._replace(block=scope.body) if e.block is block else e for e in place.edges]
        return True

    def _run_If(self, node: ast.If) -> bool:
        condition = self.truth(self.evaluate(node.test))
        if condition.is_const:
            return self.run(node.body if condition.value else node.orelse)
        branch = self.builder.emit(ir.If(condition, [], []))
        before, edges = self.state(), []
        for body, block in ((node.body, branch.then), (node.orelse, branch.otherwise)):
            self.restore(before)
            with self.builder.inside(block):
                if self.run(body):
                    edges.append(self.edge())
        return self.join(edges)

    _run_For, _run_While = loops.run_for, loops.run_while

    def _run_Break(self, node: ast.Break) -> bool:
        return self.jump(self.loops[-1][0])

    def _run_Continue(self, node: ast.Continue) -> bool:
        return self.jump(self.loops[-1][1])

    def _run_Return(self, node: ast.Return) -> bool:
        value = self.evaluate(node.value) if node.value else None
        if value is not None and self.returns.jump:
            raise Fault("a kernel returns nothing; store its results in a tensor")
        lasting = self.state() if self.consumer or self.is_captured else {}
        if not self.is_captured:
            lasting = {name: held for name, held in lasting.items() if name[-1] == "'"}
        names = lasting | {_RESULT: None if self.consumer else value}
        return self.jump(self.returns, joins.Edge(self.builder.block, names, self.builder.location))

    def run_body(self, body: list[ast.stmt]) -> bool:
        """A helper's statements, up to the place that its `return`s jump to."""
        return self.scoped(self.returns, lambda: self.run(body) and self._run_Return(ast.Return()))

    def require_shallow(self) -> None:
        if self.depth > MAX_INLINE_DEPTH:
            raise Fault("helpers are inlined, so they cannot recurse on run-time values; write a loop")

    def inner_scope(self) -> Translator:
        inner = Translator(self.builder, self.function, self.file, self)
        inner.name, inner.caller, inner.depth, inner.unrolls = self.name, self.caller, self.depth, True
        return inner

    def inline(self, callee: Any, args: list[Any], kwargs: dict[str, Any], unrolls: bool = False) -> Any:
        builder = self.builder
        if isinstance(callee, Closure):
            outer: Any = callee.outer
            definition, inner = callee.definition, Translator(builder, outer.function, outer.file, outer)
            unrolls = outer.unrolls and not is_runtime(args)
        else:
            self.python.captures.watch(callee)
            file, definition = source.source_of(callee)
            inner = Translator(builder, callee, file)
        inner.name, inner.local_names = getattr(definition, "name", "<lambda>"), syntax_trees.local_names(definition)
        inner.depth, inner.unrolls = max(self.depth, builder.depth) + 1, unrolls
        inner.require_shallow()
        for name, value in parameters.bound(builder, definition, callee, args, kwargs).items():
            inner.names[name] = inner._named(name, value)
        if isinstance(definition, ast.FunctionDef) and syntax_trees.is_generator(definition):
            is_constant = not is_runtime((callee, *args, *kwargs.values()))
            stepwise = functools.partial(inner._steps, definition, (callee, args, kwargs) if is_constant else None)
            return generators.Generator(inner, definition, stepwise, is_constant)
        depth, builder.depth = builder.depth, inner.depth
        result = inner.names[_RESULT] if inner.run_body(syntax_trees.statements_of(definition)) else None
        builder.location, builder.depth = inner.caller, depth
        if result is joins.VARYING:
            raise Fault(
                f"{inner.name} returns different things on different run-time paths; "
                "only numbers, and tiles of one type and capacity, may differ"
            )
        if isinstance(result, Unusable):
            raise Fault(f"what {inner.name} returns {result.reason}")
        for part in result if type(result) is tuple else (result,):
            if isinstance(part, ir.Expr) and isinstance(part.payload, Placeholder) and part.payload.startswith(_RESULT):
                part.payload = Placeholder(inner.name.strip("_<>") + part.payload.removeprefix(_RESULT))
        return result

    def _steps(self, definition: ast.FunctionDef, call: tuple[Any, list[Any], dict[str, Any]] | None) -> Iterator[Any]:
        """A generator's items one at a time. Python itself runs one of compile-time values, if it may."""
        if call:
            native, self.unrolls = self.python.generator(*call)
            if native:
                return native
        steps: Iterator[Any] = generators.steps(self, definition.body)
        return steps


def _at_line(error: Exception, location: Location | None) -> Exception:
    if isinstance(error, KernelError | MemoryError):
        return error
    message = str(error) if isinstance(error, Fault) else f"{type(error).__name__} when compiling: {error}"
    return KernelError(message, location)


_METHODS: dict[type, Callable[[Translator, Any], bool | None]] = {
    getattr(ast, name.removeprefix("_run_")): method
    for name, method in vars(Translator).items()
    if name.startswith("_run_")
}
