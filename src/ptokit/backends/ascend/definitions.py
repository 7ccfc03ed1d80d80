"""The functions that an export defines ahead of its kernel.

Each call of a helper was compiled by itself, so it has its own addresses and flags. Calls that differ in only a few of
those share one function, which takes them as parameters. That is known only once every call has been printed, so the
kernel is printed again until the parameters are settled.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from ptokit import ir
from ptokit.backends.ascend.declarations import tile_type
from ptokit.backends.ascend.expressions import Scalars, element_type, scalar_type
from ptokit.backends.ascend.functions import Invoke
from ptokit.backends.ascend.remarks import frames_of
from ptokit.backends.ascend.text import WIDTH, FunctionNames, Names, comment, wrapped

_MOST_SETTINGS = 8
_MARK = re.compile("\0([0-9]+)\0")


class Setting(NamedTuple):
    """An address or a flag's id in a function, which its caller could give instead."""

    name: str
    value: ir.Expr
    is_address: bool

    def text(self, scalars: Scalars) -> str:
        return scalars.address(self.value) if self.is_address else scalars.text(self.value)


def mark(number: int) -> str:
    """What stands for a setting in a function's lines. It is about as long as what takes its place."""
    return f"\0{number:08}\0"


@dataclass
class _Shared:
    """The calls that one function serves: the first one's settings, and the positions at which another's differ."""

    first: list[str]
    varying: set[int] = field(default_factory=set)


def _parameter(thing: Hashable, call: Invoke) -> tuple[int, str]:
    """Its place among the kinds of parameter, and its type."""
    if isinstance(thing, ir.Tensor):
        return 0, f"__gm__ {element_type(thing.dtype)}*"
    if isinstance(thing, ir.Tile):
        return 1, f"{tile_type(thing)}&"
    assert isinstance(thing, ir.Expr)
    is_set = thing in call.function.changes
    return 2 + is_set, scalar_type(thing.dtype) + "&" * is_set


def _shape(lines: list[str], names: FunctionNames) -> tuple[str, ...]:
    """The words of a function, without what its callers' names and its comments make of them."""
    numbers: dict[str, str] = {}
    words = re.findall(r'"(?:\\.|[^"\\])*"|//.*|(?:::|\.)?\w+|\S', "\n".join(lines))
    return tuple(
        numbers.setdefault(word, f"#{len(numbers)}") if word in names.every else word
        for word in words
        if not word.startswith("//")
    )


class Definitions:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self._shared: dict[Hashable, list[_Shared]] = {}
        self._names, self._lines = Names(), list[str]()
        self._defined: dict[Hashable, str] = {}
        self.is_settled = True

    def start(self) -> None:
        """Forget the text of the last printing, and keep which settings vary."""
        self._names, self._lines, self._defined, self.is_settled = Names(), [], {}, True

    def _varying(self, shape: Hashable, settings: list[Setting]) -> list[int]:
        values = [repr(setting.value) for setting in settings]
        for shared in self._shared.setdefault(shape, []):
            varying = shared.varying | {at for at, value in enumerate(values) if value != shared.first[at]}
            if len(varying) <= _MOST_SETTINGS:
                self.is_settled &= varying == shared.varying
                shared.varying = varying
                return sorted(varying)
        self._shared[shape].append(_Shared(values))
        return []

    def add(
        self, call: Invoke, names: FunctionNames, lines: list[str], settings: list[Setting]
    ) -> tuple[str, list[Hashable], list[Setting]]:
        """The function's name, and the things and settings to pass it."""
        start = call.function.start
        varying = self._varying((start.function, _shape(lines, names)), settings)
        texts = [
            names.unique(setting.name) if at in varying else setting.text(Scalars(names))
            for at, setting in enumerate(settings)
        ]
        lines = [_MARK.sub(lambda found: texts[int(found[1])], line) for line in lines]
        things = sorted(filter(names.used.__contains__, names.parameters), key=lambda each: _parameter(each, call)[0])
        declared = [f"{_parameter(thing, call)[1]} {names.parameters[thing]}" for thing in things]
        declared += (f"int64_t {texts[at]}" for at in varying)
        returned = "void" if call.result is None else scalar_type(call.result.dtype)
        key = start.function, returned, _shape([*declared, *lines], names)
        if key not in self._defined:
            callers = (f"{start.function}_in_{frame.function}" for frame in reversed(frames_of(start.caller)))
            name = self._defined[key] = self._names.fresh(start.function, *callers)
            *heading, last = wrapped(f"static PTO_INTERNAL {returned} {name}(", declared, ") {")
            remarked = f"{last}  {comment(PurePath(start.file).name)}"
            self._lines += [*heading, remarked if len(remarked) <= WIDTH else last, *lines, "}", ""]
        return self._defined[key], things, [settings[at] for at in varying]

    def lines(self) -> Iterator[str]:
        if self._lines:
            yield from ("#if defined(__CPU_SIM) || defined(__CCE_AICORE__)", f"namespace {self.namespace} {{", "")
            yield from (*self._lines, f"}}  // namespace {self.namespace}", "#endif", "")
