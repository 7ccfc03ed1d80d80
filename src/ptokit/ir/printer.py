"""The IR as text. Two programs that print alike behave alike, so the text also keys the compile cache."""

import dataclasses
import functools
from collections import Counter
from typing import Any

from ptokit.dtypes import DType
from ptokit.ir.cores import Entry
from ptokit.ir.expr import Expr
from ptokit.ir.memory import Tensor, Tile, View
from ptokit.ir.statements import Block, Call, Declare, Event, Halves, Program, Statement


@functools.cache
def _type_name(dtype: DType) -> str:
    return dtype.name


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._texts: dict[Any, str] = {}
        self._uses: Counter[str] = Counter()

    def _unique(self, thing: Any, hint: str) -> str:
        if thing not in self._texts:
            self._texts[thing] = f"{hint}.{self._uses[hint]}" if self._uses[hint] else hint
            self._uses[hint] += 1
        return self._texts[thing]

    def text(self, value: Any) -> str:
        if isinstance(value, Expr):
            return self._texts.get(value) or self._expression(value)
        if isinstance(value, Entry):
            return f"{self._unique(value, value.name)}<{_type_name(value.dtype)} {value.shape}>"
        if isinstance(value, dict):
            return self.text(list(value.items()))
        if isinstance(value, Tile | Tensor):
            return self._unique(value, value.name)
        if isinstance(value, View):
            box = f"at {self.text(value.origin)} along {value.axes} for {self.text(value.shape)}"
            box += f" by {self.text(value.steps)}" if value.steps else ""
            return f"{self.text(value.tensor)}[{box}]"
        if isinstance(value, tuple | list):
            return f"({', '.join(map(self.text, value))})"
        if isinstance(value, Statement):
            return self._heading(value)
        return self._unique(value, "event") if isinstance(value, Event) else repr(value)

    def _expression(self, expr: Expr) -> str:
        if expr.op == "var":
            return self._unique(expr, f"{expr.payload}:{_type_name(expr.dtype)}")
        if expr.is_const:
            whole = isinstance(expr.value, int)
            text = f"{expr.value}:{expr.dtype.char}" if whole else f"{expr.value}:{expr.dtype}:{expr.payload:#x}"
        else:
            parts = [*([] if expr.payload is None else [expr.payload]), *expr.args]
            op = f"{expr.op}_{_type_name(expr.dtype)}" if expr.op in ("convert", "bitcast") else expr.op
            text = f"{op}({', '.join(map(self.text, parts))})"
        self._texts[expr] = text
        return text

    def _heading(self, statement: Statement) -> str:
        if isinstance(statement, Call):
            arguments = ", ".join(f"{name}={self.text(value)}" for name, value in statement.arguments.items())
            waits = f" after {self.text(statement.waits)}" if statement.waits else ""
            return f"{self.text(statement.event)} = {statement.form.name}({arguments}){waits}"
        if isinstance(statement, Declare):
            tile = statement.tile
            kind = " ".join(part.name for part in (tile.loc, tile.layout, tile.inner_layout))
            return f"Declare {self.text(tile)} {_type_name(tile.dtype)} {tile.shape} {kind} {tile.pad!r}"
        parts = [
            self._unique(value, "label") if field.name == "label" else self.text(value)
            for field in dataclasses.fields(statement)
            for value in [getattr(statement, field.name)]
            if field.name not in ("location", "body", "then", "otherwise", "cube", "vector")
        ]
        return " ".join([type(statement).__name__, *parts])

    def block(self, block: Block, indent: str) -> None:
        for statement in block:
            self.lines.append(indent + self._heading(statement))
            for position, nested in enumerate(statement.blocks()):
                if isinstance(statement, Halves):
                    self.lines.append(indent + ("Cube", "Vector")[position])
                elif position and nested:
                    self.lines.append(f"{indent}Else")
                self.block(nested, indent + "  ")


def format_statement(statement: Statement) -> str:
    """One line, without any nested statements."""
    return _Printer().text(statement)


def format_program(program: Program) -> str:
    printer = _Printer()
    parameters = ", ".join(
        f"{printer.text(p)}: {p.dtype}^{p.rank} in memory {p.memory}" if isinstance(p, Tensor) else printer.text(p)
        for p in program.parameters
    )
    printer.block(program.body, "  ")
    heading = f"kernel {program.name}({parameters}) target={program.target} manual={program.manual}"
    heading += f" devices={program.devices}" * (program.devices is not None)
    return "\n".join([heading, *printer.lines])
