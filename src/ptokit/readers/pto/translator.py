"""Walk the ops of one kind of core, and keep track of what each name stands for."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.errors import Fault, KernelError, Location
from ptokit.lang.builder import Builder
from ptokit.readers.pto import literals
from ptokit.readers.pto.addresses import Addresses
from ptokit.readers.pto.patterns import RULES
from ptokit.readers.pto.syntax import MOST_NESTING, MOST_OPS, Op, Token, Unreadable, quoted
from ptokit.readers.pto.values import Number, Value

if TYPE_CHECKING:
    from ptokit.readers.pto.entries import Entry, Function
    from ptokit.readers.pto.fifos import Pipe

TERMINATORS = ("return", "func.return", "scf.yield", "scf.condition")


class Translator:
    """`core` is the half of a mixed kernel that is being translated, and None in any other kernel."""

    def __init__(self, entry: Entry, builder: Builder, chip: str, core: ir.CoreKind | None) -> None:
        self.entry, self.builder, self.chip, self.core = entry, builder, chip, core
        self.addresses = Addresses(chip, entry.reservations)
        self.pipes: dict[int, Pipe] = {}
        self.declared_regions: dict[ir.Tile, list[ir.Expr]] = {}  # The valid rows and columns that each starts with.
        self.movable: set[ir.Tile] = set()  # The tiles that take their addresses from tassign.
        self.stand_ins: dict[ir.Place, ir.Call] = {}  # For tiles that the file lacks, to be placed in a gap.
        self.function_name = entry.name
        self.unexportable: KernelError | None = None
        self._names: ChainMap[str, Value] = ChainMap()
        self._depth = self._ops = 0

    def named(self, op: Op, value: ir.Expr) -> ir.Expr:
        """A variable that holds the value, with the name of the op's result."""
        return self.builder.name(name_of(op), value)

    def function(self, function: Function, arguments: Sequence[Value]) -> list[Value]:
        """Inline a function, and give what it returns."""
        if len(arguments) != len(function.parameters):
            raise Unreadable(
                f"@{quoted(function.name)} takes {len(function.parameters)} arguments, not {len(arguments)}"
            )
        outer = self._names, self.function_name
        self._names, self.function_name = ChainMap(), function.name
        caller = self.builder.location
        returned = self.region(function.body, dict(zip(function.parameters, arguments, strict=True)), "return", caller)
        self._names, self.function_name = outer
        return returned

    def region(
        self, ops: list[Op], arguments: Mapping[str, Value], terminator: str, caller: Location | None = None
    ) -> list[Value]:
        """Translate a region, and give the operands of its last op if that is the `terminator`."""
        if self._depth >= MOST_NESTING:
            raise Unreadable(f"regions and calls nest over {MOST_NESTING} deep, which is the limit")
        outer, given = self.builder.location, []
        caller = caller or (outer and outer.caller)
        self._names, self._depth = self._names.new_child(dict(arguments)), self._depth + 1
        for op in ops:
            with self._at(op, caller):
                if op.name in TERMINATORS and (op is not ops[-1] or not op.name.endswith(terminator)):
                    raise Unreadable(f"{op.name} cannot stand here")
                results = self._translate(op)
                if op.name in TERMINATORS:
                    given, results = results, []
                self._define(op, results)
        self._names, self._depth, self.builder.location = self._names.parents, self._depth - 1, outer
        return given

    @contextmanager
    def _at(self, op: Op, caller: Location | None) -> Iterator[None]:
        self.builder.location = Location(self.entry.file, op.line, literals.identifier(self.function_name), caller)
        try:
            yield
        except Unreadable as error:
            raise error.in_file(self.entry.file, op.line) from None
        except Fault as fault:
            raise KernelError(str(fault), self.builder.location) from None

    def _translate(self, op: Op) -> list[Value]:
        self._ops += 1
        if self._ops > MOST_OPS:
            raise Unreadable(f"with its calls inlined the kernel has over {MOST_OPS:,} ops, which is the limit")
        self.builder.budget.require_room()
        keywords = {}
        for part, tokens in self.entry.captures[op].items():
            if name := part[1:].removesuffix("..."):
                meanings = self._meanings(op, part[0], tokens)
                keywords[name] = meanings if part.endswith("...") else meanings[0]
        results = RULES[op.name].translate(self, op, **keywords)
        return results if isinstance(results, list) else [] if results is None else [results]

    def _meanings(self, op: Op, sigil: str, tokens: list[Token]) -> list[Any]:
        match sigil:
            case "%" | "$":
                return [self._value(token) for token in tokens]
            case "!":
                return [literals.type_of(token.text) for token in tokens]
            case "&":
                return [(name.text, self._value(value)) for name, value in zip(tokens[::2], tokens[1::2], strict=True)]
            case "*":
                return [op.regions[int(token.text)] for token in tokens]
        return [token.text.removeprefix("@").strip('"') for token in tokens]

    def _value(self, token: Token) -> Value:
        if not token.text.startswith("%"):
            return Number(ir.const(literals.integer(token.text)))
        value = self._names.get(token.text) or self._names.get(f"{token.text}#0")
        if value is None:
            raise Unreadable(f"{quoted(token.text)} is not defined here", token.line)
        return value

    def _define(self, op: Op, results: list[Value]) -> None:
        if op.results and len(op.results) != len(results):
            raise Unreadable(f"this {op.name} has {len(results)} results, not {len(op.results)}")
        for name, value in zip(op.results, results, strict=False):
            if name in self._names:
                raise Unreadable(f"{quoted(name)} is already defined")
            self._names[name] = value


def name_of(op: Op) -> str:
    return literals.identifier(op.results[0] if op.results else "unnamed")
