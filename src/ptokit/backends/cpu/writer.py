"""Write LLVM IR as text, which is many times quicker than building it through llvmlite's classes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ptokit.backends.cpu.machine import Machine


class Value(NamedTuple):
    """`element` is a scalar type, and one lane is a scalar. It formats as a typed operand."""

    element: str
    lanes: int
    name: str

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as it appears in the name of an intrinsic."""
        scalar = {"float": "f32", "double": "f64", "ptr": "p0"}.get(self.element, self.element)
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def __str__(self) -> str:
        return f"{type_of(self.element, self.lanes)} {self.name}"


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


@functools.cache
def size_of(element: str) -> int:
    return {"float": 4, "double": 8, "ptr": 8}.get(element) or int(element[1:]) // 8


def constant(element: str, value: object, lanes: int = 1) -> Value:
    return Value(element, lanes, str(value) if lanes == 1 else f"splat ({element} {value})")


def vector(element: str, values: Sequence[object]) -> Value:
    if len(values) == 1:
        return constant(element, values[0])
    return Value(element, len(values), f"<{', '.join(f'{element} {value}' for value in values)}>")


def i64(value: Value | int) -> Value:
    return value if isinstance(value, Value) else constant("i64", value)


def pointer(name: str) -> Value:
    return Value("ptr", 1, name)


class Module:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.parts: dict[str, str] = {}
        self.routines: dict[str, None] = {}  # Those of `routines.py` that it calls.

    def define(self, name: str, text: Callable[[], str]) -> Value:
        """Add a global or a function the first time that it is needed."""
        if name not in self.parts:
            self.parts[name] = text()
        return pointer(f"@{name}")

    def text(self) -> str:
        bits = 8 * self.machine.vector_bytes
        attributes = f'attributes #0 = {{ nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}" }}'
        return "\n".join([*self.parts.values(), attributes, '!0 = !{!"branch_weights", i32 4096, i32 1}'])


class Function:
    """The body of one function. Anything that changes lives in a `slot`, which LLVM turns into registers."""

    def __init__(self, module: Module) -> None:
        self.module, self.machine = module, module.machine
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def text(self, heading: str, last: str = "ret void") -> str:
        return "\n".join([f"define {heading} #0 {{", "entry:", *self._slots, *self._lines, last, "}"])

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, line: str) -> None:
        self._lines.append(line)

    def let(self, element: str, lanes: int, text: str) -> Value:
        name = self.fresh()
        self._lines.append(f"{name} = {text}")
        return Value(element, lanes, name)

    def op(self, opcode: str, a: Value, b: Value | int) -> Value:
        right = b if isinstance(b, Value) else constant(a.element, b, a.lanes)
        element = "i1" if opcode.startswith(("icmp", "fcmp")) else a.element
        return self.let(element, a.lanes, f"{opcode} {a}, {right.name}")

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.let(a.element, a.lanes, f"select {condition}, {a}, {b}")

    def cast(self, opcode: str, value: Value, element: str, lanes: int | None = None) -> Value:
        lanes = lanes or value.lanes
        if (element, lanes) == (value.element, value.lanes):
            return value
        return self.let(element, lanes, f"{opcode} {value} to {type_of(element, lanes)}")

    def call(self, name: str, args: Sequence[Value], element: str = "void", lanes: int = 1) -> Value:
        result = type_of(element, lanes)
        self.module.define(name, lambda: f"declare {result} @{name}({', '.join(arg.type for arg in args)})")
        text = f"call {result} @{name}({', '.join(map(str, args))})"
        if element == "void":
            self.do(text)
            return Value(element, lanes, "")
        return self.let(element, lanes, text)

    def call_routine(self, name: str, args: Sequence[Value], element: str = "void", lanes: int = 1) -> Value:
        self.module.routines[name] = None
        return self.call(f"ptokit.{name}", args, element, lanes)

    def finish(self, result: Value | None = None) -> None:
        """Return, and go on writing where nothing reaches."""
        self.do(f"ret {result or 'void'}")
        self.begin(self.label())

    def intrinsic(self, name: str, *args: Value) -> Value:
        return self.call(f"llvm.{name}.{args[0].suffix}", args, args[0].element, args[0].lanes)

    def reduce(self, operation: str, value: Value) -> Value:
        return self.call(f"llvm.vector.reduce.{operation}.{value.suffix}", [value], value.element)

    def prefetch(self, address: Value, level: int) -> None:
        hints = [constant("i32", hint) for hint in (0, 4 - level, 1)]  # To read, into this level of cache, as data.
        self.call("llvm.prefetch.p0", [address, *hints])

    def opaque(self, value: Value) -> Value:
        """The same scalar, with its origin hidden from LLVM."""
        return self.let(value.element, 1, f'call {value.type} asm "", "=r,0"({value}) nounwind willreturn memory(none)')

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        if value.name[0] != "%":
            return constant(value.element, value.name, lanes)
        first = self.let(value.element, lanes, f"insertelement <{lanes} x {value.element}> poison, {value}, i64 0")
        return self.let(value.element, lanes, f"shufflevector {first}, {first}, <{lanes} x i32> zeroinitializer")

    def lane(self, value: Value, index: Value | int) -> Value:
        return value if value.lanes == 1 else self.let(value.element, 1, f"extractelement {value}, {i64(index)}")

    def joined(self, scalars: Sequence[Value]) -> Value:
        result = Value(scalars[0].element, len(scalars), "poison")
        for lane, scalar in enumerate(scalars):
            result = self.let(result.element, result.lanes, f"insertelement {result}, {scalar}, i64 {lane}")
        return result

    def shuffle(self, a: Value, order: Sequence[int], b: Value | None = None) -> Value:
        if list(order) == list(range(a.lanes)):
            return a
        if len(order) == 1:
            return self.lane(a, order[0])
        return self.let(a.element, len(order), f"shufflevector {a}, {b or a}, {vector('i32', order)}")

    def lanes_below(self, count: Value, lanes: int, element: str = "i32") -> Value:
        """The mask of the first `count` lanes, for a count from 0 to `lanes`."""
        limit = self.splat(self.cast("trunc", count, element), lanes)
        return self.op("icmp slt", vector(element, range(lanes)), limit)

    def offset(self, base: Value, element: str, index: Value | int) -> Value:
        index = i64(index)
        return base if index.name == "0" else self.let("ptr", index.lanes, f"getelementptr {element}, {base}, {index}")

    def load(self, address: Value, element: str, lanes: int = 1) -> Value:
        return self.let(element, lanes, f"load {type_of(element, lanes)}, {address}, align 1")

    def store(self, address: Value, value: Value) -> None:
        # LLVM would turn a blend and a store into a masked store, which takes AMD's processors twenty times as long.
        self.do(f"store {'volatile ' * (value.lanes > 1)}{value}, {address}, align 1")

    def buffer(self, size: int) -> Value:
        name = self.fresh()
        self._slots.append(f"{name} = alloca [{size} x i8], align 64")
        return pointer(name)

    def slot(self, element: str, lanes: int = 1) -> Slot:
        name = self.fresh()
        self._slots.append(f"{name} = alloca {type_of(element, lanes)}")
        return Slot(self, Value(element, lanes, name))

    def slot_with(self, value: Value) -> Slot:
        slot = self.slot(value.element, value.lanes)
        slot.set(value)
        return slot

    def label(self) -> str:
        return self.fresh("b")

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str, then: str | None = None) -> None:
        """Jump, and go on writing at `then` or, by default, where nothing reaches."""
        self._lines.append(f"br label %{label}")
        self.begin(then or self.label())

    def branch(self, condition: Value, yes: str, no: str, likely: bool = False) -> None:
        self._lines.append(f"br {condition}, label %{yes}, label %{no}{', !prof !0' * likely}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, end = self.label(), self.label()
        self.branch(condition, body, end)
        self.begin(body)
        yield
        self.jump(end, end)

    @contextmanager
    def count(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """A loop whose counter rises, and cannot overflow."""
        counter, head, body, end = self.slot_with(i64(start)), self.label(), self.label(), self.label()
        self.jump(head, head)
        index = counter.get()
        self.branch(self.op("icmp slt", index, stop), body, end)
        self.begin(body)
        yield index
        counter.set(self.op("add nsw", index, step))
        self.jump(head, end)


class Slot(NamedTuple):
    function: Function
    place: Value

    def get(self) -> Value:
        return self.function.let(self.place.element, self.place.lanes, f"load {self.place.type}, ptr {self.place.name}")

    def set(self, value: Value) -> None:
        self.function.do(f"store {value}, ptr {self.place.name}")
