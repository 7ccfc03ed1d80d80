"""Evaluate Python expressions: as Python where they are known when compiling, and into IR where not."""

from __future__ import annotations

import ast
import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ptokit import ir
from ptokit.errors import Fault, OutsideKernel
from ptokit.lang import indexing, intrinsics, joins, scalars, types
from ptokit.lang.builder import Builder
from ptokit.lang.captures import Captures

_BINARY: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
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
_MUTATORS = (
    "append",
    "extend",
    "insert",
    "pop",
    "remove",
    "clear",
    "reverse",
    "sort",
    "update",
    "add",
    "setdefault",
)
# These only arrange their arguments, so they may be handed run-time values.
_ARRANGERS = (tuple, list, dict, zip, enumerate, reversed, len, slice, functools.partial)


# So that isinstance sees a tile as a pto.Tile and a view as a pto.Tensor.
_STAND_INS = {ir.Tile: object.__new__(types.Tile), ir.View: object.__new__(types.Tensor)}


def is_runtime(value: Any) -> bool:
    if isinstance(value, ir.Expr | ir.Tile | ir.View | ir.Event | Closure):
        return True
    if isinstance(value, dict):
        return any(map(is_runtime, value.values()))
    return isinstance(value, tuple | list) and any(map(is_runtime, value))


class Closure:
    """A function or lambda defined inside a kernel."""

    def __init__(self, definition: ast.FunctionDef | ast.Lambda, outer: Evaluator) -> None:
        self.definition, self.outer = definition, outer
        self.defaults = tuple(map(outer.evaluate, definition.args.defaults))
        pairs = zip(definition.args.kwonlyargs, definition.args.kw_defaults, strict=True)
        self.keyword_defaults = {arg.arg: outer.evaluate(node) for arg, node in pairs if node}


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
        if isinstance(value, list | dict | set) and not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            self.builder.containers.setdefault(id(value), (value, self.builder.block))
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
        if isinstance(owner, ir.Tile | ir.View | ir.Expr):
            return self._runtime_attribute(owner, name)
        member = getattr(type(owner), name, None)
        if isinstance(member, property) and isinstance(member.fget, FunctionType):
            return self.call(member.fget, [owner], {})
        if isinstance(owner, tuple) or (isinstance(owner, ModuleType) and owner.__name__ == "ptokit.lang"):
            return getattr(owner, name)
        return self.captures.read(lambda: getattr(owner, name))

    def _runtime_attribute(self, owner: ir.Tile | ir.View | ir.Expr, name: str) -> Any:
        if isinstance(owner, ir.Tile):
            if name in ("dtype", "shape", "loc", "layout", "inner_layout", "pad"):
                return getattr(owner, name)
            if name in ("valid_rows", "valid_cols"):
                return self.builder.name(name, owner.rows if name == "valid_rows" else owner.cols)
            if name == "set_valid":
                return intrinsics.Intrinsic(name, functools.partial(intrinsics.set_valid, owner))
        elif isinstance(owner, ir.View):
            shape = tuple(map(scalars.lower, owner.shape))
            known = {"dtype": owner.dtype, "ndim": len(shape), "shape": shape}
            if name in known or name == "size":
                return known[name] if name in known else math.prod(shape)
        elif name == "bit_length":
            return intrinsics.Intrinsic(name, functools.partial(intrinsics.bit_length, owner))
        raise Fault(f"`{name}` is not an attribute of {scalars.describe(owner)}")

    def _evaluate_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(owner, ir.Tile | ir.View):
            return indexing.read(self.builder, owner, index)
        if is_runtime(index):
            raise Fault(
                f"a {type(owner).__name__} needs an index that is known when compiling; "
                "loop over tuple(range(n)), which is unrolled"
            )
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
        if isinstance(value, ir.Tile | ir.View | ir.Expr):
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
            if all(self.evaluate(test) for test in clauses[0].ifs):
                yield from self._comprehend(element, clauses[1:])
        self.names = outside

    def _evaluate_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        return list(self._comprehend(node.elt, node.generators))

    _evaluate_GeneratorExp = _evaluate_ListComp

    def _evaluate_SetComp(self, node: ast.SetComp) -> set[Any]:
        return set(self._comprehend(node.elt, node.generators))

    def _evaluate_DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        return dict(self._comprehend(ast.Tuple([node.key, node.value]), node.generators))

    def arithmetic(self, op: ast.operator, left: Any, right: Any) -> Any:
        name, native = _BINARY[type(op)]
        if isinstance(left, ir.Expr | ir.Tile | ir.View) or isinstance(right, ir.Expr | ir.Tile | ir.View):
            if name == "matmul":
                raise Fault("@ is not an operator of kernels; use pto.TMATMUL")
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
        if isinstance(value, ir.Expr | ir.Tile | ir.View):
            return scalars.unary("neg" if negate else "not", scalars.lift(value))
        return -value if negate else ~value

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            for side in (left, right):
                if isinstance(side, ir.Event):
                    bool(side)  # Refuses an event that is None on only some paths.
            return (left is right) == isinstance(op, ast.Is)
        if not is_runtime(left) and not is_runtime(right):
            if isinstance(op, ast.In | ast.NotIn):
                return (left in right) == isinstance(op, ast.In)
            return getattr(operator, _ORDERINGS[type(op)])(left, right)
        if isinstance(op, ast.In | ast.NotIn):
            matches = [scalars.compare("eq", left, option) for option in self.elements(right)]
            found = functools.reduce(operator.or_, matches, ir.FALSE)
            return found if isinstance(op, ast.In) else ~found
        return scalars.compare(_ORDERINGS[type(op)], left, right)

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
            raise Fault("a run-time condition can only choose between numbers; use an `if` statement")
        return result

    def _evaluate_Call(self, node: ast.Call) -> Any:
        callee, args = self.evaluate(node.func), self.sequence(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update({keyword.arg: value} if keyword.arg else value)
        return self.call(callee, args, kwargs)

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(callee, intrinsics.Intrinsic):
            return callee.emit(self.builder, *args, **kwargs)
        if callee is types.Tile:
            return intrinsics.declare_tile(self.builder, *args, **kwargs)
        if isinstance(callee, functools.partial):
            return self.call(callee.func, [*callee.args, *args], callee.keywords | kwargs)
        if isinstance(callee, MethodType):
            return self.call(callee.__func__, [callee.__self__, *args], kwargs)
        if isinstance(callee, Closure):
            return self.inline(callee, args, kwargs)
        if not is_runtime(args) and not is_runtime(kwargs):
            if not isinstance(callee, FunctionType):
                return self._call_builtin(callee, args, kwargs)
            try:
                return self.captures.read(lambda: callee(*args, **kwargs))
            except OutsideKernel:
                pass
        if isinstance(callee, FunctionType):
            return self.inline(callee, args, kwargs)
        if callee in intrinsics.SCALAR_FUNCTIONS:
            for arg in args:
                if isinstance(arg, ir.Tile | ir.View):
                    raise Fault(f"{callee.__name__}() takes numbers, not {scalars.describe(arg)}")
            return intrinsics.SCALAR_FUNCTIONS[callee](*args, **kwargs)
        if callee is isinstance:
            return isinstance(_STAND_INS.get(type(args[0]), args[0]), args[1])
        if callee is len and isinstance(args[0], ir.View | ir.Tile):
            return args[0].shape[0]
        is_record = isinstance(callee, type) and issubclass(callee, tuple)
        if callee in _ARRANGERS or is_record or isinstance(getattr(callee, "__self__", None), list | dict):
            return self._call_builtin(callee, args, kwargs)
        name = getattr(callee, "__name__", repr(callee))
        raise Fault(f"{name}() cannot take run-time values; use an instruction, or call it outside the kernel")

    def _call_builtin(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        owner = getattr(callee, "__self__", None)
        if isinstance(owner, list | dict | set) and callee.__name__ in _MUTATORS:
            self.require_mutable(owner)
        return callee(*args, **kwargs)

    def require_mutable(self, container: Any) -> None:
        """A container changes when compiling, so only on the run-time path that made it."""
        _, block = self.builder.containers.get(id(container), (None, None))
        if block is not self.builder.block:
            raise Fault(
                f"this {type(container).__name__} was made outside this run-time branch or loop, or outside the "
                "kernel, so it cannot change here; keep the values in a tile or a tuple"
            )
