"""Evaluate Python expressions: as Python where they are known when compiling, and into IR where not."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.errors import Fault
from ptokit.ir.naming import Placeholder
from ptokit.isa.removed import why_missing
from ptokit.lang import attributes, calls, containers, iteration, joins, mixed, operators, printing, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.compile_time.captures import MISSING
from ptokit.lang.generators import FIRST_ITERABLE, Generator
from ptokit.lang.limits import require_short
from ptokit.lang.values import Closure, Unusable


class Evaluator:
    """The names and expressions of one call of one function, or of one comprehension."""

    def __init__(self, builder: Builder, function: FunctionType, outer: Evaluator | None) -> None:
        self.builder, self.python, self.function, self.outer = builder, builder.python, function, outer
        self.names: joins.Names = {}
        self.local_names: frozenset[str] = frozenset()
        self.is_captured = False  # Whether an inner function or generator may read its names after it has returned.

    def inline(self, callee: Any, args: list[Any], kwargs: dict[str, Any], unrolls: bool = False) -> Any:
        raise NotImplementedError

    def bind(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def inner_scope(self) -> Any:
        raise NotImplementedError

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any] | None = None) -> Any:
        value = calls.call(self, callee, args, kwargs or {})
        return scalars.lower(value) if isinstance(value, ir.Expr) else value

    def truth(self, value: Any) -> ir.Expr:
        return operators.truth(self, value)

    def kept(self, name: str, value: Any) -> Any:
        """The value as a name or a container keeps it."""
        if isinstance(value, printing.Text):
            value.require_lasting()
        return self.builder.name(name, value) if isinstance(value, ir.Expr) else value

    def evaluate(self, node: ast.expr) -> Any:
        method = _METHODS.get(type(node))
        if method is None:
            if isinstance(node, ast.Yield | ast.YieldFrom):
                raise Fault("`yield` gives no value in a kernel; write it as a statement of its own")
            raise Fault(f"{calls.UNSUPPORTED} `{ast.unparse(node)}`; compute it outside and pass it in")
        value = method(self, node)
        return scalars.lower(value) if isinstance(value, ir.Expr) else value

    def _evaluate_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def peek(self, name: str) -> Any:
        """The value of a name of the kernel's own, if it has one."""
        return self.names[name] if name in self.names else self.outer and self.outer.peek(name)

    def _evaluate_Name(self, node: ast.Name) -> Any:
        name = node.id
        value = self.names.get(name, joins.UNSET if name in self.local_names else MISSING)
        if value is not MISSING:
            if type(value) is Unusable:
                raise Fault(f"`{name}` {value.reason}")
            return value
        if self.outer:
            return self.outer._evaluate_Name(node)
        captures, name = self.python.captures, self.spelling(name)
        is_cell = name in self.function.__code__.co_freevars
        value = captures.cell(self.function, name) if is_cell else captures.global_name(self.function, name)
        if value is MISSING:
            raise Fault(why_missing(name) or f"`{name}` is not defined; assign it first, or import it")
        return value

    def spelling(self, name: str) -> str:
        """In a class, Python puts the class's name in front of a `__private` one."""
        if name.startswith("__") and not name.endswith("__"):
            parts = self.function.__code__.co_qualname.replace(".<locals>", "()").split(".")[:-1]
            return next((f"_{part.lstrip('_')}{name}" for part in reversed(parts) if part.isidentifier()), name)
        return name

    def class_and_instance(self) -> tuple[Any, Any]:
        """What `super()` means in this method."""
        first = ast.Name(self.function.__code__.co_varnames[0])
        return self._evaluate_Name(ast.Name("__class__")), self._evaluate_Name(first)

    def _evaluate_Attribute(self, node: ast.Attribute) -> Any:
        return attributes.read(self, self.evaluate(node.value), self.spelling(node.attr))

    def _evaluate_Subscript(self, node: ast.Subscript) -> Any:
        return operators.subscript(self, self.evaluate(node.value), self.evaluate(node.slice))

    def _evaluate_Slice(self, node: ast.Slice) -> slice:
        return slice(*[part and self.evaluate(part) for part in (node.lower, node.upper, node.step)])

    def sequence(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if type(node) is ast.Starred:
                values += iteration.elements(self, self.evaluate(node.value))
                require_short(len(values))
            else:
                values.append(self.evaluate(node))
        return values

    def _evaluate_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.sequence(node.elts))

    def _evaluate_List(self, node: ast.List) -> Any:
        return self.builder.ownership.made(self.sequence(node.elts))

    def _evaluate_Set(self, node: ast.Set) -> Any:
        return containers.make_set(set, self, tuple(self.sequence(node.elts)))

    def _evaluate_Dict(self, node: ast.Dict) -> Any:
        result = containers.make_dict(self)
        for key_node, value in zip(node.keys, node.values, strict=True):
            if key_node is None:
                result.update(containers.make_dict(self, self.evaluate(value)))
            else:
                containers.require_key(self, result, key := self.evaluate(key_node))
                result[key] = self.evaluate(value)
        return result

    def _evaluate_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return printing.joined(map(self.evaluate, node.values))

    def _evaluate_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        spec = self.evaluate(node.format_spec) if node.format_spec else ""
        return printing.formatted(self, value, chr(node.conversion) if node.conversion > 0 else "", spec)

    def _evaluate_Lambda(self, node: ast.Lambda) -> Closure:
        return Closure(node, self)

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Any:
        """Its names are its own, and its first iterable is evaluated at once."""
        scope = self.inner_scope()
        scope.names[FIRST_ITERABLE] = iteration.iterable(self, self.evaluate(node.generators[0].iter))
        return scope

    def items(self, element: ast.expr, clauses: list[ast.comprehension], over: Any = MISSING) -> Iterator[Any]:
        """A comprehension's results, each computed only when it is asked for."""
        clause, *later = clauses
        for value in iteration.iterate(self, self.names[FIRST_ITERABLE] if over is MISSING else over):
            self.builder.budget.spend(steps=1)
            self.bind(clause.target, value)
            if all(map(self._passes, clause.ifs)):
                yield from (
                    self.items(element, later, self.evaluate(later[0].iter)) if later else [self.evaluate(element)]
                )

    def _passes(self, test: ast.expr) -> bool:
        condition = self.truth(self.evaluate(test))
        if not condition.is_const:
            raise Fault("a comprehension is unrolled, so it cannot filter at run time; write `a if test else b` in it")
        return condition is ir.TRUE

    def _all_items(self, node: ast.ListComp | ast.SetComp | ast.DictComp, element: ast.expr) -> list[Any]:
        scope = self._comprehension(node)
        self.builder.budget.require_room(steps=iteration.known_length(scope.names[FIRST_ITERABLE]))
        results = list(scope.items(element, node.generators))
        self.is_captured |= scope.is_captured
        return results

    def _evaluate_ListComp(self, node: ast.ListComp) -> Any:
        return self.builder.ownership.made(self._all_items(node, node.elt))

    def _evaluate_SetComp(self, node: ast.SetComp) -> Any:
        return containers.make_set(set, self, tuple(self._all_items(node, node.elt)))

    def _evaluate_DictComp(self, node: ast.DictComp) -> Any:
        pairs = self._all_items(node, ast.Tuple([node.key, node.value]))
        containers.require_key(self, {}, tuple(key for key, _ in pairs))
        return self.builder.ownership.made(dict(pairs))

    def _evaluate_GeneratorExp(self, node: ast.GeneratorExp) -> Generator:
        scope, self.is_captured = self._comprehension(node), True
        return Generator(scope, node, functools.partial(scope.items, node.elt, node.generators))

    def _evaluate_BinOp(self, node: ast.BinOp) -> Any:
        return operators.binary(self, type(node.op), self.evaluate(node.left), self.evaluate(node.right))

    def _evaluate_UnaryOp(self, node: ast.UnaryOp) -> Any:
        value = self.evaluate(node.operand)
        return ~self.truth(value) if type(node.op) is ast.Not else operators.unary(self, type(node.op), value)

    def _evaluate_Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, at: int) -> Any:
            right = self.evaluate(node.comparators[at])
            result = operators.compare(self, type(node.ops[at]), left, right)
            if at + 1 == len(node.ops):
                return result
            return self._choose(result, lambda: chain(right, at + 1), lambda: result)

        return chain(self.evaluate(node.left), 0)

    def _evaluate_BoolOp(self, node: ast.BoolOp) -> Any:
        def chain(at: int) -> Any:
            first = self.evaluate(node.values[at])
            if at + 1 == len(node.values):
                return first
            if isinstance(node.op, ast.And):
                return self._choose(first, lambda: chain(at + 1), lambda: first)
            return self._choose(first, lambda: first, lambda: chain(at + 1))

        return chain(0)

    def _evaluate_IfExp(self, node: ast.IfExp) -> Any:
        test = self.evaluate(node.test)
        return self._choose(test, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))

    def _choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Evaluate only the side that the test picks, or both if neither does anything but compute."""
        condition = self.truth(test)
        if condition.is_const:
            return then() if condition.value else otherwise()
        edges = []
        for side in (then, otherwise):
            with self.builder.inside([]) as block:
                edges.append(joins.Edge(block, {Placeholder("choice"): side()}, self.builder.location))
        values, work = [edge.names["choice"] for edge in edges], [*edges[0].block, *edges[1].block]
        if all(map(scalars.is_scalar, values)) and all(type(step) is ir.Assign for step in work):
            self.builder.block += work
            yes, no = map(scalars.lift, values)
            if yes.dtype == no.dtype == BOOL and (no is condition or no is ir.FALSE or yes is condition):
                return condition | no if yes is condition and no is not condition else condition & yes
            return mixed.select(self.builder, condition, yes, no)
        self.builder.emit(ir.If(condition, edges[0].block, edges[1].block))
        result = joins.join(edges)["choice"]
        if result is joins.VARYING:
            raise Fault("a run-time condition chooses between numbers, or tiles of one type and capacity; use `if`")
        if isinstance(result, Unusable):
            raise Fault(f"what this condition chooses {result.reason}")
        return result

    def _evaluate_Call(self, node: ast.Call) -> Any:
        callee, args = self.evaluate(node.func), self.sequence(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            more = {keyword.arg: value} if keyword.arg else containers.make_dict(self, value)
            if not kwargs.keys().isdisjoint(more):
                raise Fault(f"the argument `{min(kwargs.keys() & more)}` is given twice")
            kwargs |= more
        return calls.call(self, callee, args, kwargs)


_METHODS: dict[type, Callable[[Evaluator, Any], Any]] = {
    getattr(ast, name.removeprefix("_evaluate_")): method
    for name, method in vars(Evaluator).items()
    if name.startswith("_evaluate_")
}
