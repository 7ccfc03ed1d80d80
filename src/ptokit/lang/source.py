"""Find the syntax tree of a Python function."""

import ast
import functools
import linecache
from types import FunctionType
from typing import Any, TypeAlias

from ptokit.errors import Fault

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# Each file's text, with the spec of the module that ran it. Reloading a module gives it a new spec.
_texts: dict[str, tuple[object, str]] = {}


def remember_source(function: FunctionType) -> None:
    """Read the function's file now, so that a later edit of it is not mistaken for the loaded code."""
    file, namespace = function.__code__.co_filename, function.__globals__
    linecache.checkcache(file)
    _texts[file] = namespace.get("__spec__"), "".join(linecache.getlines(file, namespace))


def _text_of(function: FunctionType) -> str:
    file = function.__code__.co_filename
    if file not in _texts or _texts[file][0] is not function.__globals__.get("__spec__"):
        remember_source(function)
    return _texts[file][1]


@functools.lru_cache(maxsize=64)
def _definitions(text: str, with_lambdas: bool) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    pending: list[ast.AST] = [ast.parse(text)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found.setdefault((node.name, line), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        pending += [child for child in ast.iter_child_nodes(node) if with_lambdas or not isinstance(child, ast.expr)]
    return found


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    matches = _definitions(_text_of(function), code.co_name == "<lambda>").get((code.co_name, code.co_firstlineno), [])
    if not matches:
        raise Fault(f"cannot find the source of {code.co_name}; define it in a file or a notebook cell")
    if len(matches) > 1:
        raise Fault("cannot tell apart several lambdas on one line; give each its own line")
    return matches[0]


def assigned_names(nodes: list[ast.AST]) -> list[str]:
    """The names that these statements may bind, in source order."""
    names: dict[str, None] = {}
    for node in nodes:
        if isinstance(node, ast.Name):
            names[node.id] = None
        elif isinstance(node, ast.FunctionDef):
            names[node.name] = None
        elif isinstance(node, ast.Tuple | ast.List):
            names.update(dict.fromkeys(assigned_names(list(node.elts))))
        elif isinstance(node, ast.Starred):
            names.update(dict.fromkeys(assigned_names([node.value])))
        elif isinstance(node, ast.stmt):
            inner: list[Any] = [*getattr(node, "targets", ()), getattr(node, "target", None)]
            inner += [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
            names.update(dict.fromkeys(assigned_names(inner)))
    return list(names)
