"""Find the syntax tree of a Python function: the one that was imported, whatever its file holds now."""

import ast
import contextlib
import functools
import hashlib
import linecache
import os
import re
import time
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from ptokit.errors import Fault
from ptokit.lang.bytecode import Definition, is_source_of

__all__ = ["Definition", "Source", "remember_source", "source_of"]

_IMPORT = re.compile(r"^[ \t]*(?:from \S+ )?import (\([^)]*\)|.*)", re.MULTILINE)
_PACKAGE, _STARTED = os.path.dirname(os.path.dirname(__file__)) + os.sep, time.time()


class Source(NamedTuple):
    file: str
    definition: Definition


class _Text:
    """A file's lines at one moment."""

    def __init__(self, file: str, lines: list[str]) -> None:
        self.file, self.lines = file, lines
        self._imported: frozenset[str] | None = None
        self._trusted = _is_ours_and_unchanged(file)

    def definition(self, code: CodeType) -> Definition | None:
        if self._trusted and code.co_name != "<lambda>":
            return next(self._candidates(code), None)
        if self._imported is None:
            self._imported = frozenset(re.findall(r"\w+", " ".join(_IMPORT.findall("".join(self.lines)))))
        return next((node for node in self._candidates(code) if is_source_of(node, code, self._imported)), None)

    def _candidates(self, code: CodeType) -> Iterator[Definition]:
        """Parsing the function's own lines is much quicker than parsing the file, and nearly always enough."""
        if code.co_name != "<lambda>" and code.co_firstlineno <= len(self.lines):
            yield from _definitions(self._lines_of(code)).get((code.co_name, code.co_firstlineno), ())
        yield from _definitions("".join(self.lines), True).get((code.co_name, code.co_firstlineno), ())

    def _lines_of(self, code: CodeType) -> str:
        start = code.co_firstlineno - 1
        indent = _indent(self.lines[start])
        end = max(line or 0 for _, _, line in code.co_lines())
        for line in self.lines[end:]:
            if line.strip() and _indent(line) <= indent and line.lstrip()[0] not in "#)]}":
                break
            end += 1
        before = "\n" * (start - 1) + "if True:\n" if indent else "\n" * start
        return before + "".join(self.lines[start:end])


def _is_ours_and_unchanged(file: str) -> bool:
    """Such a file need not be compiled again to be believed, which would be a twentieth of an operator's first call."""
    with contextlib.suppress(OSError):
        status = os.stat(file)
        return file.startswith(_PACKAGE) and max(status.st_mtime, status.st_ctime) < _STARTED
    return False


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


@functools.lru_cache(maxsize=16)
def _definitions(text: str, with_lambdas: bool = False) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    tree = _parsed(text)
    outermost = (inner for node in tree.body for inner in (node.body if isinstance(node, ast.If) else [node]))
    for node in ast.walk(tree) if with_lambdas else outermost:
        if isinstance(node, ast.FunctionDef):
            line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found.setdefault((node.name, line), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _parsed(text: str) -> ast.Module:
    """Text that is not Python, such as a file in the middle of an edit, defines nothing."""
    with contextlib.suppress(SyntaxError, ValueError):
        return ast.parse(text)
    return ast.Module([], [])


_texts: dict[str, _Text] = {}
# By the id of a code object, since code objects of different files can be equal. An entry goes with its object.
_sources: dict[int, Source] = {}


def remember_source(function: FunctionType) -> _Text:
    """Read the function's file now, so that a later edit of it does no harm."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, function.__globals__)
    if file not in _texts or _texts[file].lines is not lines:
        _texts[file] = _Text(file, lines)
    return _texts[file]


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    if id(code) not in _sources:
        _sources[id(code)] = _find(function)
        weakref.finalize(code, _sources.pop, id(code), None)
    return _sources[id(code)]


def _find(function: FunctionType) -> Source:
    code = function.__code__
    for text in _texts_that_may_hold(function):
        if definition := text.definition(code):
            if text.file != code.co_filename:  # So that errors can show its lines.
                linecache.cache[text.file] = (0, None, text.lines, text.file)
            return Source(text.file, definition)
    if not _texts[code.co_filename].lines:
        raise Fault(f"cannot find the source of {code.co_name}; define it in a file or a notebook cell")
    raise Fault(
        f"{code.co_name} was not compiled from the text that {code.co_filename} holds now; reload the module or start "
        "Python again, and keep it from any import hook that rewrites code"
    )


def _texts_that_may_hold(function: FunctionType) -> Iterator[_Text]:
    file = function.__code__.co_filename
    if file in _texts:
        yield _texts[file]
    yield remember_source(function)
    if file.startswith("<"):
        yield from _magic_cells()


def _magic_cells() -> Iterator[_Text]:
    """IPython keeps no lines for the code under `%%time` and the like. It is a string in the cell that ran it."""
    for entry in reversed(list(linecache.cache.values())):
        lines: Any = entry[2] if len(entry) > 2 else ()
        if len(lines) == 1 and "run_cell_magic(" in lines[0]:
            for node in ast.walk(_parsed(lines[0])):
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" in node.value:
                    text = re.sub(r"\A\s*\n", "", node.value)
                    yield _Text(f"<cell {hashlib.sha256(text.encode()).hexdigest()[:8]}>", text.splitlines(True))
