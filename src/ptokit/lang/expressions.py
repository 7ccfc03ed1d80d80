"""Evaluate Python expressions: as Python where they are known when compiling, and into IR where not."""

from __future__ import annotations

import ast
import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang import calls, intrinsics, joins, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.captures import Captures
from ptokit.lang.tiles import arithmetic, masks, methods, reshaping, syntax
from ptokit.lang.tiles.kinds import TileValue
from ptokit.lang.values import Closure, is_runtime, require_known_key

OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.Div: ("div", operator.truediv),
    ast.FloorDiv: ("floordiv", operator.floordiv),
    ast.Mod: ("mod", operator.mod),
    ast.Pow: ("pow", operator.pow),
    ast.LShift: ("shl", operator.lshift),
    ast.RShift: ("shr", operator.rshift),
    ast.BitAnd: ("and", operator.and_),
    ast.BitOr: ("or", operator.or_),
    ast.BitXor: ("xor", operator.xor),
    ast.MatMult: ("matmul", operator.matmul),
}
_ORDERINGS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_BORROWING = ast.Name | ast.Attribute | ast.Subscript | ast.Constant  # These give a container that exists already.


class Evaluator:
    """The names and expressions of one call of one function."""

    def __init__(self, builder: Builder, captures: Captures, function: FunctionType, outer: Evaluator | None) -> None:
        self.builder, self.captures, self.function, self.outer = builder, captures, function, outer
        self.names: joins.Names = {}

    def inline(self, callee: FunctionType | Closure, args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def bind(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def edge(self) -> joins.Edge:
        return joins.Edge(self.builder.block, dict(self.names), self.builder.location)

    def evaluate(self, node: ast.expr) -> Any:
        method = getattr(self, f"_evaluate_{type(node).__name__}", None)
        if method is None:
            raise Fault(f"a kernel cannot contain `{ast.unparse(node)}`; compute it outside and pass it in")
        value = method(node)
        if isinstance(value, list | dict | set) and not isinstance(node, _BORROWING):
            self.builder.made(value)
        return scalars.lower(value) if isinstance(value, ir.Expr) else value

    def _evaluate_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _evaluate_Name(self, node: ast.Name) -> Any:
        name = node.id
        if name in self.names:
            value = self.names[name]
            if isinstance(value, joins.Unusable):
                raise Fault(f"`{name}` {value.reason}")
            return value
        if self.outer:
            return self.outer._evaluate_Name(node)
        code, namespace = self.function.__code__, self.function.__globals__
        if name in code.co_freevars and self.function.__closure__:
            cell = self.function.__closure__[code.co_freevars.index(name)]
            return self.captures.read(lambda: cell.cell_contents)
        if name in code.co_varnames:
            raise Fault(f"`{name}` {joins.UNSET.reason}")
        if name in namespace:
            return self.captures.read(lambda: namespace[name])
        if hasattr(builtins, name):
            return getattr(builtins, name)
        raise Fault(f"`{name}` is not defined; assign it first, or import it")

    def _evaluate_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.evaluate(node.value), node.attr
        if isinstance(owner, TileValue | ir.View | ir.Expr):
            return self._runtime_attribute(owner, name)
        member = getattr(type(owner), name, None)
        if isinstance(member, property) and isinstance(member.fget, FunctionType):
            return calls.call(self, member.fget, [owner], {})
        if isinstance(owner, tuple) or (isinstance(owner, ModuleType) and owner.__name__ == "ptokit.lang"):
            return getattr(owner, name)
        return self.captures.read(lambda: getattr(owner, name))

    def _runtime_attribute(self, owner: TileValue | ir.View | ir.Expr, name: str) -> Any:
        if isinstance(owner, TileValue):
            if name not in methods.METHODS:
                return methods.attribute(self.builder, owner, name)
            return intrinsics.Intrinsic(name, lambda builder, *a, **k: methods.METHODS[name](builder, owner, *a, **k))
        if isinstance(owner, ir.View):
            if name == "reshape":
                return intrinsics.Intrinsic(name, functools.partial(reshaping.reshape, owner))
            shape = tuple(map(scalars.lower, owner.shape))
            known = {"dtype": owner.dtype, "ndim": len(shape), "shape": shape, "T": owner.transposed()}
            if name in known or name == "size":
                return known[name] if name in known else math.prod(shape)
        elif name == "bit_length":
            return intrinsics.Intrinsic(name, functools.partial(intrinsics.bit_length, owner))
        raise Fault(f"`{name}` is not an attribute of {scalars.describe(owner)}")

    def _evaluate_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(owner, TileValue | ir.View):
            return syntax.read(self.builder, owner, index)
        if isinstance(owner, tuple | list) and isinstance(index, ir.Expr) and joins.holds_tiles(owner):
            return joins.chosen(self.builder, owner, index)
        require_known_key(owner, index)
        if not isinstance(owner, tuple | list | dict):  # Those were noted whole when they were read.
            return self.captures.read(lambda: owner[index])
        if isinstance(owner, list) and isinstance(index, slice):
            self.builder.made(part := owner[index])
            return part
        return owner[index]

    def _evaluate_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def sequence(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            starred = isinstance(node, ast.Starred)
            values += self.elements(self.evaluate(node.value)) if starred else [self.evaluate(node)]  # type: ignore[attr-defined]
        return values

    def elements(self, value: Any) -> list[Any]:
        if isinstance(value, TileValue | ir.View | ir.Expr):
            raise Fault(f"cannot iterate over {scalars.describe(value)}; loop over range() and index it")
        return list(value)

    def _evaluate_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.sequence(node.elts))

    def _evaluate_List(self, node: ast.List) -> list[Any]:
        return self.sequence(node.elts)

    def _evaluate_Set(self, node: ast.Set) -> set[Any]:
        return set(self.sequence(node.elts))

    def _evaluate_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            result.update({self.evaluate(key): self.evaluate(value)} if key else self.evaluate(value))
        require_known_key(result, tuple(result))
        return result

    def _evaluate_JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.evaluate, node.values))

    def _evaluate_FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.evaluate(node.value)
        if is_runtime(value):
            raise Fault("only compile-time values can be formatted into a string")
        conversion = f"!{chr(node.conversion)}" if node.conversion > 0 else ""
        return f"{{0{conversion}:{{1}}}}".format(value, self.evaluate(node.format_spec or ast.Constant("")))

    def _evaluate_Lambda(self, node: ast.Lambda) -> Closure:
        return Closure(node, self)

    def _comprehend(self, element: ast.expr, clauses: list[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            yield self.evaluate(element)
            return
        outside = dict(self.names)
        for value in self.elements(self.evaluate(clauses[0].iter)):
            self.bind(clauses[0].target, value)
            if all(self._passes(test) for test in clauses[0].ifs):
                yield from self._comprehend(element, clauses[1:])
        self.names = outside

    def _passes(self, test: ast.expr) -> bool:
        condition = scalars.truth(self.evaluate(test))
        if not condition.is_const:
            raise Fault("a comprehension is unrolled, so it cannot filter at run time; write `a if test else b` in it")
        return condition is ir.TRUE

    def _evaluate_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        return list(self._comprehend(node.elt, node.generators))

    _evaluate_GeneratorExp = _evaluate_ListComp

    def _evaluate_SetComp(self, node: ast.SetComp) -> set[Any]:
        return set(self._comprehend(node.elt, node.generators))

    def _evaluate_DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        result = dict(self._comprehend(ast.Tuple([node.key, node.value]), node.generators))
        require_known_key(result, tuple(result))
        return result

    def arithmetic(self, op: ast.operator, left: Any, right: Any) -> Any:
        name, native = OPERATORS[type(op)]
        if isinstance(left, TileValue) or isinstance(right, TileValue):
            return syntax.binary(self.builder, name, left, right)
        if isinstance(left, ir.Expr | ir.View) or isinstance(right, ir.Expr | ir.View):
            if name == "matmul":
                raise Fault("`@` takes two tiles; make them with pto.load")
            return scalars.binary(self.builder, name, left, right)
        return native(left, right)

    def _evaluate_BinOp(self, node: ast.BinOp) -> Any:
        return self.arithmetic(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def _evaluate_UnaryOp(self, node: ast.UnaryOp) -> Any:
        value = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return ~scalars.truth(value)
        if isinstance(node.op, ast.UAdd):
            return value
        negate = isinstance(node.op, ast.USub)
        if isinstance(value, TileValue):
            return arithmetic.unary(self.builder, "neg" if negate else "not", value)
        if isinstance(value, ir.Expr | ir.View):
            return scalars.unary("neg" if negate else "not", scalars.lift(value))
        return -value if negate else ~value

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            for side in (left, right):
                if isinstance(side, ir.Event):
                    bool(side)  # Refuses an event that is None on only some paths.
            joins.require_known_identity(left, right)
            return (left is right) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn):
            if is_runtime(left) or (is_runtime(right) and not isinstance(right, dict)):
                matches = [self._equal(left, option) for option in self.elements(right)]
                found = self.builder.fold(operator.or_, [ir.FALSE, *matches])
                return found if isinstance(op, ast.In) else ~found
            return (left in right) == isinstance(op, ast.In)
        if isinstance(left, TileValue) or isinstance(right, TileValue):
            return masks.compare(self.builder, _ORDERINGS[type(op)], left, right)
        if not is_runtime(left) and not is_runtime(right):
            return getattr(operator, _ORDERINGS[type(op)])(left, right)
        if isinstance(op, ast.Eq | ast.NotEq) and not (scalars.is_scalar(left) and scalars.is_scalar(right)):
            return self._equal(left, right) if isinstance(op, ast.Eq) else ~self._equal(left, right)
        return scalars.compare(_ORDERINGS[type(op)], left, right)

    def _equal(self, left: Any, right: Any) -> ir.Expr:
        if not is_runtime(left) and not is_runtime(right):
            return scalars.truth(left == right)
        if joins.is_record(left) and joins.is_record(right):
            parts = [self._equal(*pair) for pair in zip(left, right, strict=False)]
            return self.builder.fold(operator.and_, [scalars.truth(len(left) == len(right)), *parts])
        return scalars.compare("eq", left, right)

    def _evaluate_Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, at: int) -> Any:
            right = self.evaluate(node.comparators[at])
            result = self._compare(node.ops[at], left, right)
            if at + 1 == len(node.ops):
                return result
            return self._choose(result, lambda: chain(right, at + 1), lambda: False)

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
        condition = scalars.truth(test)
        if condition.is_const:
            return then() if condition.value else otherwise()
        edges = []
        for side in (then, otherwise):
            with self.builder.inside([]) as block:
                edges.append(joins.Edge(block, {"choice": side()}, self.builder.location))
        values = [edge.names["choice"] for edge in edges]
        if not edges[0].block and not edges[1].block and all(map(scalars.is_scalar, values)):
            yes, no = scalars.promote(*values)
            if no is condition or no is ir.FALSE:
                return condition & yes
            return condition | no if yes is condition else ir.select(condition, yes, no)
        self.builder.emit(ir.If(condition, edges[0].block, edges[1].block))
        result = joins.join(edges)["choice"]
        if isinstance(result, joins.Unusable):
            raise Fault("a run-time condition chooses between numbers, or tiles of one type and capacity; use `if`")
        return result

    def _evaluate_Call(self, node: ast.Call) -> Any:
        callee, args = self.evaluate(node.func), self.sequence(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update({keyword.arg: value} if keyword.arg else value)
        return calls.call(self, callee, args, kwargs)
