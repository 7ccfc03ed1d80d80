"""C++ statements laid out as lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ptokit.backends.ascend.groups import Invocation
from ptokit.backends.ascend.text import INDENT, WIDTH, Names, folded, wrapped


class Lines:
    """The base of what writes a function's body into `lines`."""

    def __init__(self, names: Names) -> None:
        self._names, self._indent = names, INDENT
        self.lines: list[str] = []

    def _line(self, text: str) -> None:
        self.lines += folded(self._indent + text)

    def _call(self, opening: str, *arguments: str) -> None:
        self.lines += wrapped(f"{opening}(", arguments, ");", self._indent)

    def _invoke(self, invocations: Iterable[Invocation]) -> None:
        for name, arguments, template in invocations:
            *heading, callee = wrapped(f"{name}<", template, ">", self._indent) if template else [name]
            self.lines += heading
            self._call(callee.removeprefix(self._indent), *arguments)

    @contextmanager
    def _braces(self, heading: str) -> Iterator[None]:
        if heading.startswith("else"):
            self.lines[-1:] = folded(f"{self.lines[-1]} {heading} {{")
        else:
            self._line(f"{heading} {{".lstrip())
        self._indent += INDENT
        with self._names.scope():
            yield
        self._indent = self._indent.removesuffix(INDENT)
        self._line("}")

    def _on_one_line(self, opening: int) -> None:
        """Put a branch or loop with one short statement on one line."""
        if len(self.lines) == opening + 3:
            heading, statement = self.lines[opening], self.lines[opening + 1].strip()
            if (
                heading.endswith("{")
                and len(line := f"{heading} {statement.partition('  // ')[0]} }}") <= WIDTH
                and '"' not in statement
            ):
                self.lines[opening:] = [line]
