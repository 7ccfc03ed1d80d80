"""Text that holds run-time values."""

from __future__ import annotations

from typing import Any

from ptokit import ir
from ptokit.errors import Fault
from ptokit.lang.values import Opaque, is_runtime


class Text(Opaque):
    noun = "text with run-time values"

    def require_lasting(self) -> None:
        raise NotImplementedError


def literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def joined(parts: Any) -> Any:
    return "".join(parts)


def formatted(scope: Any, value: Any, conversion: str, spec: Any) -> Any:
    if is_runtime(value):
        raise Fault("only compile-time values can be formatted into a string")
    value = scope.python.apply({"s": str, "r": repr, "a": ascii}[conversion], value) if conversion else value
    return scope.python.apply(format, value, spec)


def fail(scope: Any, text: Any) -> None:
    scope.builder.emit(ir.Check(ir.Condition(ir.FALSE, literal(text))))
    scope.builder.emit(ir.Return())


def print_values(scope: Any, *values: Any) -> None:
    raise Fault("print() cannot take run-time values")
