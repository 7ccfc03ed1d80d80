"""Print statements as C's printf, for exported code, which has no Python to make their text."""

import re
import string
from collections.abc import Callable

from ptokit import ir
from ptokit.dtypes import BOOL, U64, is_float

# Python's format specification. printf has no fill, centring or grouping.
_SPEC = re.compile(r"(?:.?([<>=^]))?([-+ ]?)z?(#?)(0?)(\d*)[,_]?(\.\d+)?[,_]?(.?)", re.DOTALL)


def quoted(text: str) -> str:
    """A string literal in which nothing can end it, or be taken for an escape or a trigraph."""
    data = text.encode(errors="backslashreplace")
    plain = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in data)
    return '"' + "".join(r"\n" if letter == r"\012" else letter for letter in plain) + '"'


def arguments(statement: ir.Print, spelt: Callable[[ir.Expr], str], real: str) -> list[str]:
    """printf's arguments. `real` is the C type in which a float is passed."""
    values = iter(statement.values)
    template, passed = "", []
    for text, field, spec, _ in string.Formatter().parse(_template(statement)):
        template += text.replace("%", "%%").replace("\0", r"\0")
        if field is not None:
            value = next(values)
            conversion, argument = _converted(value, spelt(value), spec or "", real)
            template += conversion
            passed.append(argument)
    return [quoted(template), *passed]


def _template(statement: ir.Print) -> str:
    match statement.shows:
        case ir.Shows.ARRAY:
            return f"{statement.dtype}[{', '.join(['{}'] * len(statement.values))}]:"
        case ir.Shows.ELEMENT:
            return f" {{:{statement.text}}}"
        case ir.Shows.NEW_ROW | ir.Shows.END_OF_FAULT:
            return "\n"
    return statement.text


def _converted(value: ir.Expr, text: str, spec: str, real: str) -> tuple[str, str]:
    parsed = _SPEC.fullmatch(spec)
    assert parsed is not None, spec
    align, sign, alternate, zeros, width, precision, letter = parsed.groups("")
    if letter == "%" and width:  # The sign takes one of the columns.
        width = str(max(int(width) - 1, 1))
    flags = f"%{'-' * (align == '<')}{sign.strip('-')}{alternate}{zeros}{width}"
    if value.dtype == BOOL and not spec:
        return "%s", f'({text}) ? "True" : "False"'
    if letter == "%":
        return f"{flags}{precision}f%%", f"static_cast<{real}>({text}) * 100"
    if letter in tuple("eEfFgG") or is_float(value.dtype):
        ending = precision + letter if letter in tuple("eEfFgG") else f"{precision or '.9'}g"
        return flags + ending, f"static_cast<{real}>({text})"
    if letter in tuple("boxX"):
        ending = f"%#{width}llx" if letter == "b" else f"{flags}ll{letter}"
        return ending, f"static_cast<unsigned long long>({text})"
    kind, ending = ("unsigned long long", "llu") if value.dtype == U64 else ("long long", "lld")
    return flags.replace("#", "") + ending, f"static_cast<{kind}>({text})"
