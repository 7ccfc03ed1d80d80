"""The functions that an export defines ahead of its kernel."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator

from ptokit import ir
from ptokit.backends.ascend.declarations import tile_type
from ptokit.backends.ascend.expressions import element_type, scalar_type
from ptokit.backends.ascend.functions import Invoke
from ptokit.backends.ascend.remarks import place
from ptokit.backends.ascend.text import Names, comment, wrapped


def _parameter(thing: Hashable, call: Invoke) -> tuple[int, str]:
    """Its place among the kinds of parameter, and its type."""
    if isinstance(thing, ir.Tensor):
        return 0, f"__gm__ {element_type(thing.dtype)}*"
    if isinstance(thing, ir.Tile):
        return 1, f"{tile_type(thing)}&"
    assert isinstance(thing, ir.Expr)
    is_set = thing in call.function.changes
    return 2 + is_set, scalar_type(thing.dtype) + "&" * is_set


class Definitions:
    """Two calls of a helper share a function if its text is the same, addresses and flags included."""

    def __init__(self) -> None:
        self._names, self._lines = Names(), list[str]()
        self._known: dict[tuple[str, ...], str] = {}

    def add(self, call: Invoke, parameters: dict[Hashable, str], lines: list[str]) -> tuple[str, list[Hashable]]:
        """The function's name, and its parameters in order."""
        start, order = call.function.start, sorted(parameters, key=lambda thing: _parameter(thing, call)[0])
        declared = [f"{_parameter(thing, call)[1]} {parameters[thing]}" for thing in order]
        returned = "void" if call.result is None else scalar_type(call.result.dtype)
        text = (start.function, returned, *declared, *(re.sub(r"  // [^\"]*$", "", line) for line in lines))
        if text not in self._known:
            assert start.caller is not None
            name = self._known[text] = self._names.fresh(start.function)
            opening = "{   " + comment(f"As {place(start.caller)} calls it.")
            self._lines += [
                *wrapped(f"static PTO_INTERNAL {returned} {name}(", declared, ")"),
                opening,
                *lines,
                "}",
                "",
            ]
        return self._known[text], order

    def take(self) -> Iterator[str]:
        """The text of those that were added since the last time."""
        lines, self._lines, self._known = self._lines, [], {}
        if lines:
            yield from ("#if defined(__CPU_SIM) || defined(__CCE_AICORE__)", "namespace helper {", "")
            yield from (*lines, "}  // namespace helper", "#endif", "")
