"""Match a call's arguments to one form of an instruction, and check them."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from ptokit.dtypes import BLOCK_TYPES, BOOL, DType, is_float, name_of, unsigned
from ptokit.errors import Fault
from ptokit.ir import Expr, Tile, TileType, View, const, const_bits
from ptokit.isa.conv_tiles import ConvOperand
from ptokit.isa.model import Form, Kind, Operand, Option
from ptokit.isa.numerics.exact import cast_scalar

_WANTED = {
    Kind.TILE: "a tile",
    Kind.VIEW: "a view of a tensor",
    Kind.SCALAR: "a number",
    Kind.ARRAY: "a tuple of integers",
    Kind.CONV_TILE: "a pto.ConvTile",
}


class _Mismatch(NamedTuple):
    """Why a form does not fit. The form that agrees furthest with the call is the one that it meant."""

    agreement: tuple[int, ...]
    reason: str


def bind(
    forms: Sequence[Form], positional: Sequence[Any], keywords: Mapping[str, Any], target: str | None
) -> tuple[Form, dict[str, Any]]:
    """The form that the call means, and its arguments by name. `tmp` is among them only if it was given.

    Scalars come back as expressions: a constant in its operand's type, or a run-time value as it was, which
    `exact.cast_scalar` or `formats.scalar_as` then converts. A tile counts as `tmp` by its position only if no
    form takes it as an operand.
    """
    keywords = {name: value for name, value in keywords.items() if name != "tmp" or value is not None}
    readings = [(form, False) for form in forms] + [(form, True) for form in forms if form.takes_tmp]
    mismatches, matches = [], []
    for form, with_tmp in readings:
        arguments = _match(form, positional, keywords, with_tmp)
        if isinstance(arguments, _Mismatch):
            mismatches.append(arguments)
            continue
        matches.append((form, arguments))
        if not _misplaced(form, arguments):  # Some forms differ only in their tiles' buffers.
            break
    if not matches:
        reason = max(mismatches, key=lambda mismatch: mismatch.agreement).reason
        raise Fault(f"{forms[0].name} {reason}; write {' or '.join(map(repr, forms))}")
    form, arguments = min(matches, key=lambda match: _misplaced(*match))
    _check_types(form, arguments, target)
    _convert_operands(form, arguments)
    form.check(target=target, **form.declared(arguments))
    _check_distinct(form, arguments, target)
    _check_scratch(form, arguments, target)
    return form, arguments


def _misplaced(form: Form, arguments: Mapping[str, Any]) -> int:
    """How many tiles are in a buffer that the form does not take them from."""
    return sum(part.kind is Kind.TILE and arguments[part.name].loc not in part.locations for part in form.operands)


def _kind(value: Any) -> Kind | None:
    if isinstance(value, Tile | View):
        return Kind.TILE if isinstance(value, Tile) else Kind.VIEW
    if isinstance(value, ConvOperand | tuple | list):
        return Kind.CONV_TILE if isinstance(value, ConvOperand) else Kind.ARRAY
    if isinstance(value, np.generic):
        return Kind.SCALAR if value.dtype.kind in "biu" or is_float(value.dtype) else None
    return Kind.SCALAR if isinstance(value, Expr | int | float) else None


def _describe(value: Any) -> str:
    if isinstance(value, Tile | View):
        return f"the tile {value.name}" if isinstance(value, Tile) else f"a view of {value.name}"
    if isinstance(value, ConvOperand):
        return "a ConvTile"
    if isinstance(value, enum.Enum):
        return f"pto.{value}"
    if isinstance(value, Expr):
        return "a run-time value"
    return repr(value) if value is None or isinstance(value, str | int | float) else f"a {type(value).__name__}"


def _match(
    form: Form, positional: Sequence[Any], keywords: Mapping[str, Any], with_tmp: bool
) -> dict[str, Any] | _Mismatch:
    """The scalars that an array or a ConvTile carries may instead be given one by one, by keyword."""
    one_by_one = any(operand.within and operand.name in keywords for operand in form.operands)
    operands = list(form.operands if one_by_one else form.written_operands)
    if with_tmp:
        operands.insert(len(operands) if form.scratch_at is None else form.scratch_at, Operand("tmp"))
    names = [operand.name for operand in operands] + [option.name for option in form.options]
    given = dict(zip(names, positional, strict=False))
    repeated = [name for name in keywords if name in given]
    unknown = [name for name in keywords if name not in names and not (name == "tmp" and form.takes_tmp)]
    given = {operand.name: operand.default for operand in operands if operand.default is not None} | {
        **given,
        **keywords,
    }
    problems = [f"takes at most {len(names)} arguments, not {len(positional)}"] * (len(positional) > len(names))
    problems += [f"has no argument named {name}" for name in unknown]
    problems += [f"was given {name} twice" for name in repeated]
    wrong = [problem for operand in operands if (problem := _operand_problem(operand, given))]
    for option in form.options:
        given[option.name] = _option_value(option, given.get(option.name))
        if not isinstance(given[option.name], option.type):
            wrong.append(_option_problem(option, given[option.name]))
    if not (problems or wrong or one_by_one):
        wrong = _unpack_carriers(form, given)
    if problems or wrong:
        agreement = (-len(problems) - len(wrong), -with_tmp, -max(len(positional) - len(names), 0))
        return _Mismatch(agreement, (problems + wrong)[0])
    return {name: given[name] for name in (*(part.name for part in form.parts), "tmp") if name in given}


def _unpack_carriers(form: Form, given: dict[str, Any]) -> list[str]:
    """Add the arguments that each array and ConvTile carries, and return what is wrong with them."""
    wrong = []
    for carrier in (part for part in form.written_operands if part.kind in (Kind.ARRAY, Kind.CONV_TILE)):
        value, parts = given[carrier.name], [part for part in form.operands if part.within == carrier.name]
        if isinstance(value, ConvOperand):
            given |= {**value.fields, carrier.name: value.tile}
            given |= {option.name: value.tile.dtype for option in form.options if option.within}
        elif len(value) != len(parts):
            wrong.append(f"needs {len(parts)} integers as {carrier.name}, not {len(value)}")
        else:
            given |= {part.name: item for part, item in zip(parts, value, strict=True)}
            wrong += [problem for part in parts if (problem := _operand_problem(part, given))]
    return wrong


def _operand_problem(operand: Operand, given: Mapping[str, Any]) -> str | None:
    if operand.name not in given:
        return f"is missing {operand.name}, {_WANTED[operand.kind]}"
    value = given[operand.name]
    if _kind(value) is operand.kind:
        return None
    hint = {
        (Kind.TILE, Kind.VIEW): " (bring it into a tile with TLOAD)",
        (Kind.TILE, Kind.SCALAR): " (use the instruction's scalar form, or fill a tile with TEXPANDS)",
        (Kind.SCALAR, Kind.TILE): " (read one element, as tile[0, 0])",
    }.get((operand.kind, _kind(value) or operand.kind), "")
    return f"needs {_WANTED[operand.kind]} as {operand.name}, not {_describe(value)}{hint}"


def _option_value(option: Option, value: Any) -> Any:
    if value is None:
        return option.default
    value = value.item() if isinstance(value, np.generic) else value
    return bool(value) if option.type is bool and isinstance(value, int) and value in (0, 1) else value


def _option_problem(option: Option, value: Any) -> str:
    choices = []
    for kind in get_args(option.type) or (option.type,):
        if issubclass(kind, enum.Enum):
            choices.append(f"one of pto.{kind.__name__}.{{{', '.join(kind.__members__)}}}")
        elif kind is not type(None):
            choices.append({bool: "True or False", int: "an integer"}.get(kind, f"a {kind.__name__}"))
    wanted = " or ".join(choices)
    if value is ...:
        return f"is missing {option.name}, {wanted}"
    timing = ", known when compiling" if isinstance(value, Expr) else ""
    return f"needs {option.name} to be {wanted}{timing}, not {_describe(value)}"


def _check_types(form: Form, arguments: Mapping[str, Any], target: str | None) -> None:
    if target not in form.types:
        chips = [chip for chip in form.types if chip]
        others = f"target {' or '.join(chips)}" if chips else "no target"
        raise Fault(f"{target} has no {form!r}; use other instructions, or run with {others}")
    typed = form.operand(form.typed)
    dtype = typed.dtype if typed.kind is Kind.SCALAR else arguments[form.typed].dtype
    if dtype not in form.types[target]:
        mend = "view its bytes as uint8 with TRESHAPE" if dtype in BLOCK_TYPES else "convert it with TCVT"
        allowed, where = ", ".join(map(name_of, form.types[target])), f" on {target}" if target else ""
        raise Fault(f"{form.name}{where} takes {allowed} as {form.typed}, not {name_of(dtype)}; {mend}")


def _convert_operands(form: Form, arguments: dict[str, Any]) -> None:
    for operand in form.operands:
        value = arguments[operand.name]
        like = arguments[operand.like] if operand.like else None
        if operand.kind is Kind.SCALAR:
            arguments[operand.name] = _scalar(form, operand, value, operand.dtype if like is None else like.dtype)
            continue
        if like is not None and like.dtype != value.dtype:
            raise Fault(
                f"{form.name} needs {operand.name} and {operand.like} of one type, not {name_of(value.dtype)} and "
                f"{name_of(like.dtype)}; convert one with TCVT"
            )
        if operand.kind is Kind.VIEW:
            arguments[operand.name] = _matrix(form, operand, arguments)
        elif value.loc not in operand.locations:
            raise Fault(
                f"{form.name} needs {operand.name} in {' or '.join(loc.name for loc in operand.locations)}, but "
                f"{value.name} is in {value.loc.name}; declare it with loc=pto.{operand.locations[0]}, or TMOV it there"
            )


def _matrix(form: Form, operand: Operand, arguments: Mapping[str, Any]) -> View:
    """A view of one axis is a row, unless it is copied to or from a tile that is one column."""
    view: View = arguments[operand.name]
    if len(view.axes) > 2:
        raise Fault(
            f"{form.name} takes a view of at most two axes as {operand.name}, not {len(view.axes)}; "
            "index the others with integers"
        )
    other = arguments.get({"dst": "src", "src": "dst"}.get(operand.name, ""))
    return view.as_matrix(column=isinstance(other, Tile) and other.shape[1] == 1 < other.shape[0])


def _scalar(form: Form, operand: Operand, value: Any, dtype: DType) -> Expr:
    fractional = is_float(value.dtype) if isinstance(value, Expr | np.generic) else isinstance(value, float)
    if fractional and not is_float(dtype):
        raise Fault(f"{form.name} needs an integer as {operand.name}, not a float; convert it with int()")
    if isinstance(value, Expr):
        if not value.is_const:
            return value
        value = value.value
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise Fault(f"{form.name} was given {value} as {operand.name}, which no 64-bit integer holds; write a float")
    element = cast_scalar(value, dtype)
    return const(element, BOOL) if dtype == BOOL else const_bits(int(element.view(unsigned(dtype))), dtype)


def _check_distinct(form: Form, arguments: Mapping[str, Any], target: str | None) -> None:
    for a, b in form.distinct_for(target):
        if isinstance(arguments[a], Tile) and arguments[a] is arguments[b]:
            raise Fault(f"{form.name} cannot use {arguments[a].name} as both {a} and {b}; declare another tile")


def _check_scratch(form: Form, arguments: Mapping[str, Any], target: str | None) -> None:
    if "tmp" not in arguments:
        return
    tmp, mend = arguments["tmp"], "or leave tmp out and the compiler supplies it"
    if not isinstance(tmp, Tile) or tmp.loc is not TileType.Vec:
        raise Fault(f"{form.name} needs a Vec tile as tmp, not {_describe(tmp)}; declare one, {mend}")
    for operand in form.operands:
        if arguments[operand.name] is tmp:
            raise Fault(f"{form.name} overwrites tmp, so it cannot be {operand.name} too; declare another tile, {mend}")
    if not target or not form.scratch:
        return
    dtype, (rows, cols) = form.scratch(**form.declared(arguments))
    if tmp.nbytes < rows * cols * dtype.itemsize:
        raise Fault(
            f"{form.name} on {target} needs a tmp as large as {rows} × {cols} {dtype}, but {tmp.name} has "
            f"{tmp.nbytes} bytes; enlarge it, {mend}"
        )
