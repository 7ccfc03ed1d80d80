"""What the runtime needs beyond `writer`: functions, endless loops, and fields that threads share."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from ptokit.backends.cpu.runtime.layout import Process
from ptokit.backends.cpu.writer import Function, Module, Value, constant, size_of

Layout = type[ctypes.Structure]
Ordering = Literal["monotonic", "acquire", "release", "acq_rel"]  # LLVM's "monotonic" is C's "relaxed".

NULL, TRUE, FALSE = constant("ptr", "null"), constant("i1", "true"), constant("i1", "false")
_ELEMENTS = {ctypes.c_void_p: "ptr", ctypes.c_int64: "i64", ctypes.c_int32: "i32"}


class Field(NamedTuple):
    """An access that takes an ordering is atomic."""

    code: Function
    address: Value
    element: str

    def get(self, ordering: Ordering | None = None) -> Value:
        if ordering is None:
            return self.code.load(self.address, self.element)
        return self._atomic(self.element, f"load atomic {self.element}, {self.address} {ordering}")

    def set(self, value: Value | int, ordering: Ordering | None = None) -> None:
        if ordering is None:
            self.code.store(self.address, self._operand(value))
        else:
            self.code.do(f"store atomic {self._operand(value)}, {self.address} {ordering}, {self._alignment}")

    def add(self, amount: int, ordering: Ordering) -> Value:
        """Returns what was there before."""
        return self._atomic(self.element, f"atomicrmw add {self.address}, {self._operand(amount)} {ordering}")

    def exchange(self, value: Value | int, ordering: Ordering) -> Value:
        return self._atomic(self.element, f"atomicrmw xchg {self.address}, {self._operand(value)} {ordering}")

    def replace(self, expected: Value | int, value: Value | int, ordering: Ordering) -> Value:
        """Compare and swap. Returns whether it swapped; if it did not, it ordered nothing."""
        operands = f"{self.address}, {self._operand(expected)}, {self._operand(value)}"
        outcome = self._atomic(f"{{ {self.element}, i1 }}", f"cmpxchg {operands} {ordering} monotonic")
        return self.code.let("i1", 1, f"extractvalue {outcome}, 1")

    @property
    def _alignment(self) -> str:
        return f"align {size_of(self.element)}"

    def _atomic(self, element: str, instruction: str) -> Value:
        return self.code.let(element, 1, f"{instruction}, {self._alignment}")

    def _operand(self, value: Value | int) -> Value:
        return value if isinstance(value, Value) else constant(self.element, value)


class Record:
    """A structure of `layout` at an address. Its attributes are the structure's fields."""

    def __init__(self, code: Function, layout: Layout, address: Value) -> None:
        self._code, self._layout, self.address = code, layout, address

    def __getattr__(self, name: str) -> Field:
        kind = {field[0]: field[1] for field in self._layout._fields_}[name]
        address = self._code.offset(self.address, "i8", getattr(self._layout, name).offset)
        return Field(self._code, address, _ELEMENTS.get(kind, "i8"))


def process(code: Function) -> Record:
    definition = f"@process = global [{ctypes.sizeof(Process)} x i8] zeroinitializer, align 128"
    return Record(code, Process, code.module.define("process", lambda: definition))


class Routine(NamedTuple):
    """A native function. Calling it writes a call, and the first call adds its definition to the module."""

    name: str
    parameters: tuple[str | Layout, ...]
    result: str
    body: Callable[..., Value | None]

    def define(self, module: Module) -> Value:
        return module.define(self.name, lambda: self._text(Function(module)))

    def __call__(self, code: Function, *arguments: Value | Record) -> Value:
        self.define(code.module)
        return code.call(self.name, [a.address if isinstance(a, Record) else a for a in arguments], self.result)

    def _text(self, code: Function) -> str:
        values: list[Value] = []
        arguments: list[Value | Record] = []
        for kind in self.parameters:
            values.append(Value(kind if isinstance(kind, str) else "ptr", 1, code.fresh()))
            arguments.append(values[-1] if isinstance(kind, str) else Record(code, kind, values[-1]))
        returned = self.body(code, *arguments)
        last = f"ret {returned or 'void'}" if returned or self.result == "void" else "unreachable"
        return code.text(f"{self.result} @{self.name}({', '.join(map(str, values))})", last)


def routine(
    *parameters: str | Layout, result: str = "void", name: str | None = None
) -> Callable[[Callable[..., Value | None]], Routine]:
    """Make a `Routine` of a function that writes its body. A parameter is an LLVM type, or a layout to point to."""
    return lambda body: Routine(name or body.__name__, parameters, result, body)


@contextmanager
def forever(code: Function) -> Iterator[Callable[[Value], None]]:
    """A loop. It gives a function that writes `if condition: break`."""
    head, end = code.label(), code.label()

    def leave_if(condition: Value) -> None:
        with code.when(condition):
            code.jump(end)

    code.jump(head, head)
    yield leave_if
    code.jump(head, end)


def return_if(code: Function, condition: Value, result: Value | None = None) -> None:
    with code.when(condition):
        code.finish(result)


def negated(code: Function, condition: Value) -> Value:
    return code.op("xor", condition, TRUE)


def return_if_raised(code: Function) -> None:
    return_if(code, code.op("icmp ne", code.call("PyErr_Occurred", [], "ptr"), NULL), NULL)


def new_none(code: Function) -> Value:
    none = process(code).none.get()
    code.call("Py_IncRef", [none])
    return none
