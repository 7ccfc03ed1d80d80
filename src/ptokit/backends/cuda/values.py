"""The expressions of `ir.expr` in C++. Their operations are defined in include/arithmetic.cuh."""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cuda.frame import Frame
from ptokit.backends.cuda.ranges import INT, Range
from ptokit.backends.cuda.writer import type_name
from ptokit.dtypes import BOOL, F16, F32, U64, is_float, lane_type
from ptokit.isa.numerics.formats import widen

_INFIX = {"and": "&", "or": "|", "xor": "^", "eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_ORDERINGS = ("eq", "ne", "lt", "le", "min", "max")
_DIVISIONS = ("floordiv", "mod")


def literal(expr: ir.Expr) -> str:
    kind, number = type_name(expr.dtype), int(expr.payload)
    if is_float(expr.dtype):
        return f"from_word<{kind}>({number:#x}ull)"
    return f"{kind}({number})" if abs(number) < 1 << 31 else f"{kind}({number % (1 << 64):#x}ull)"


class Values:
    """The expressions computed so far in one C++ scope.

    In a loop, memory is read only where `guard` holds. Without one, every thread computes the same scalars.
    """

    def __init__(self, frame: Frame, known: dict[ir.Expr, str] | None = None, guard: str | None = None) -> None:
        self.frame, self.known, self.guard = frame, dict(known or {}), guard

    def inner(self, guard: str | None = None, known: dict[ir.Expr, str] | None = None) -> Values:
        """For a nested scope, whose values the code after it cannot use."""
        return Values(self.frame, self.known | (known or {}), guard or self.guard)

    def __call__(self, expr: ir.Expr) -> str:
        if expr in self.known:
            return self.known[expr]
        if expr.is_const:
            return literal(expr)
        value = self._formula(expr) if expr.args else self.frame.name(expr)
        if self.frame.ranges.is_int(expr, self.frame.facts):  # The compiler then works in 32 bits.
            value = f"i64(i32({value}))"
        if not expr.args:
            return value
        self.known[expr] = self.frame.code.let(f"const {type_name(expr.dtype)}", value)
        return self.known[expr]

    def address(self, buffer: ir.Memory, row: ir.Expr, col: ir.Expr) -> str:
        if isinstance(buffer, ir.Tile):
            return f"{self.frame.name(buffer)} + int({self(row * buffer.shape[1] + col)})"
        assert isinstance(buffer, ir.Window)
        offset = buffer.start + row * buffer.row_stride + col * buffer.col_stride
        return f"{self.frame.name(buffer.tensor)} + {self(offset)}"

    def forget_loads(self, written: ir.Memory) -> None:
        self.known = ir.surviving(self.known, written)

    def _formula(self, expr: ir.Expr) -> str:
        kind = type_name(expr.dtype)
        if expr.op == "load":
            return self._load(expr)
        if expr.op == "bit":
            return f"{self.guard} && load_bit({self.address(expr.payload, ir.ROW, ir.ZERO)}, int({self(ir.COL)}))"
        args = [self._compared(arg) if expr.dtype == BOOL else self(arg) for arg in expr.args]
        if expr.op in _DIVISIONS and all(self._is_natural(arg) for arg in expr.args):
            return f"op_{'div' if expr.op == 'floordiv' else 'rem'}(u32({args[0]}), u32({args[1]}))"
        if expr.op in _ORDERINGS and all(map(self._extends_an_int, expr.args)):
            args = [f"{operand.dtype.kind}32({arg})" for operand, arg in zip(expr.args, args, strict=True)]
            if expr.op in ("min", "max"):
                return f"i32(op_{expr.op}({', '.join(args)}))"
        if expr.op in _INFIX:
            return f"{args[0]} {_INFIX[expr.op]} {args[1]}"
        if expr.op == "select":
            return f"{args[0]} ? {args[1]} : {args[2]}"
        if expr.op == "bitcast":
            return f"bitcast<{kind}>({args[0]})"
        if expr.op == "convert":
            truncates = is_float(expr.args[0].dtype) and not is_float(expr.dtype) and expr.dtype != BOOL
            return f"saturate<{kind}>({args[0]})" if truncates else f"{kind}({args[0]})"
        return f"op_{expr.op}({', '.join(args)})"

    def _is_natural(self, expr: ir.Expr) -> bool:
        return self.frame.ranges.of(expr, self.frame.facts).within(Range(0, INT.high))

    def _extends_an_int(self, expr: ir.Expr) -> bool:
        """Such numbers have the order of their low halves, with a sign or without."""
        ranges, facts = self.frame.ranges, self.frame.facts
        if expr.dtype == U64:
            return self._is_natural(expr) or (expr.op == "convert" and ranges.is_int(expr.args[0], facts))
        return ranges.is_int(expr, facts)

    def _compared(self, operand: ir.Expr) -> str:
        """The hardware widens a float16 in one instruction. That may change a NaN's bits, which no comparison sees."""
        if operand.op == "bitcast" and operand.dtype == F32:
            for node in ir.nodes(operand):
                if node.dtype == lane_type(F16) and widen(node, F16) is operand:
                    return f"widen_half({self(node)})"
        return self(operand)

    def _load(self, expr: ir.Expr) -> str:
        if expr.payload in self.frame.registers.scalars:
            return self.frame.name(expr.payload)
        buffer, address = expr.payload, self.address(expr.payload, *expr.args)
        if self.guard:
            return f"{self.guard} ? *({address}) : {type_name(expr.dtype)}(0)"
        if isinstance(buffer, ir.Tile):
            return f"uniform(*({address}))"
        changes = isinstance(buffer, ir.Window) and buffer.tensor.memory in self.frame.written_memory
        return f"core.read_once({address})" if changes else f"*({address})"
