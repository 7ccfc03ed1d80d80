"""Match a call's arguments to one form of an instruction, and check them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ptokit.dtypes import I64, DType, is_float
from ptokit.errors import Fault
from ptokit.ir import Expr, Tile, View, const
from ptokit.isa.model import Form, Kind, Operand


def bind(
    forms: Sequence[Form], positional: Sequence[Any], keywords: Mapping[str, Any], target: str | None
) -> tuple[Form, dict[str, Any]]:
    """The form that the call means, and its arguments by name. `tmp` is among them only if it was given.

    Scalars come back as expressions: a constant in its operand's type, or a run-time value as it was.
    """
    for form in forms:
        arguments = _match(form, positional, keywords)
        if arguments is not None:
            _convert_operands(form, arguments)
            _check_types(form, arguments, target)
            form.check(target=target, **form.declared(arguments))
            return form, arguments
    raise Fault(f"these arguments do not fit {forms[0].name}; write {' or '.join(map(repr, forms))}")


def _kind(value: Any) -> Kind | None:
    if isinstance(value, Tile | View):
        return Kind.TILE if isinstance(value, Tile) else Kind.VIEW
    return Kind.SCALAR if isinstance(value, Expr | int | float | np.generic) else None


def _match(form: Form, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any] | None:
    names = [part.name for part in (*form.operands, *form.options)]
    arguments = dict(zip(names, positional, strict=False))
    if len(positional) > len(names) or any(name in arguments or name not in names for name in keywords):
        return None
    arguments.update(keywords)
    for option in form.options:
        if not isinstance(arguments.setdefault(option.name, option.default), option.type):
            return None
    fits = all(_kind(arguments.get(operand.name)) is operand.kind for operand in form.operands)
    return arguments if fits else None


def _convert_operands(form: Form, arguments: dict[str, Any]) -> None:
    for operand in form.operands:
        value = arguments[operand.name]
        like = arguments[operand.like] if operand.like else None
        if operand.kind is Kind.SCALAR:
            arguments[operand.name] = _scalar(form, operand, value, I64 if like is None else like.dtype)
            continue
        if like is not None and like.dtype != value.dtype:
            raise Fault(
                f"{form.name} needs {operand.name} and {operand.like} of one type, not {value.dtype} and "
                f"{like.dtype}; convert one with TCVT"
            )
        if operand.kind is Kind.VIEW:
            if len(value.axes) > 2:
                raise Fault(f"{form.name} takes a view of at most two axes; index the others with integers")
            arguments[operand.name] = value.as_matrix()


def _scalar(form: Form, operand: Operand, value: Any, dtype: DType) -> Expr:
    fractional = is_float(value.dtype) if isinstance(value, Expr | np.generic) else isinstance(value, float)
    if fractional and not is_float(dtype):
        raise Fault(f"{form.name} needs an integer as {operand.name}, not a float; convert it with int()")
    return value if isinstance(value, Expr) else const(value, dtype)


def _check_types(form: Form, arguments: Mapping[str, Any], target: str | None) -> None:
    if target not in form.types:
        raise Fault(f"{target} has no {form.name}; use other instructions, or another target")
    dtype = arguments[form.typed].dtype
    if dtype not in form.types[target]:
        allowed = ", ".join(map(str, form.types[target]))
        raise Fault(f"{form.name} on {target or 'any target'} takes {allowed} as {form.typed}, not {dtype}")
