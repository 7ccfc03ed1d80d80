"""f-strings, `print`, and the messages of `assert` and `raise`, where they hold run-time values."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ptokit import ir
from ptokit.dtypes import BOOL, I64, U8, DType
from ptokit.errors import Fault
from ptokit.lang import joins, mixed, scalars
from ptokit.lang.builder import Builder
from ptokit.lang.compile_time.constants import stored
from ptokit.lang.tiles import methods, syntax
from ptokit.lang.tiles.kinds import Mask
from ptokit.lang.values import BUFFERS, Opaque, is_runtime

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}
_MOST_VALUES = 16  # In one statement. CUDA's printf takes 32.


class _Field(NamedTuple):
    value: Any  # A scalar, tile or view.
    conversion: str
    spec: str


@dataclass(frozen=True, eq=False)
class Text(Opaque):
    """What an f-string gives if it holds a run-time value."""

    noun = "text with run-time values"
    parts: tuple[str | _Field, ...]

    def require_lasting(self) -> None:
        if any(isinstance(part, _Field) and isinstance(part.value, BUFFERS) for part in self.parts):
            raise Fault("text that shows a tile or a view cannot be kept, since that may change; print it at once")


def literal(text: str) -> str:
    """The text as a template for str.format."""
    return text.replace("{", "{{").replace("}", "}}")


def joined(pieces: Iterable[str | Text], separator: str = "") -> str | Text:
    parts = [part for piece in pieces for part in (separator, *(piece.parts if isinstance(piece, Text) else (piece,)))]
    texts = [part for part in parts[1:] if isinstance(part, str)]
    return Text(tuple(parts[1:])) if len(texts) < len(parts[1:]) else "".join(texts)


def formatted(scope: Evaluator, value: Any, conversion: str, spec: str | Text) -> str | Text:
    """`f"{value!conversion:spec}"`"""
    if isinstance(spec, Text):
        raise Fault("a format's width and precision must be known when compiling; give constants")
    python = scope.python
    if not is_runtime(value):
        return str(python.apply(format, python.apply(_CONVERSIONS[conversion], value) if conversion else value, spec))
    if isinstance(value, (ir.Expr, *BUFFERS)):
        conversion = conversion if spec else ""
        for dtype in mixed.types_of(value) if isinstance(value, ir.Expr) else [value.dtype]:
            sample = scalars.scalar_type(dtype).type().item()
            format(str(sample) if conversion else sample, spec)  # Python's own error for a format that does not fit.
        if spec.endswith("c") or (conversion and not isinstance(value, ir.Expr)):
            raise Fault(f"`{spec}` is not a format for {scalars.describe(value)}; give one for numbers, such as 8.3f")
        kept = scope.builder.name("shown", value) if isinstance(value, ir.Expr) else value
        return Text((_Field(kept, conversion, spec),))
    if spec or (isinstance(value, Text) and conversion not in ("", "s")):
        raise Fault(f"{scalars.describe(value)} takes no format or quotes; format each number in it")
    return value if isinstance(value, Text) else _container(scope, value)


def _container(scope: Evaluator, value: Any) -> str | Text:
    def shown(part: Any) -> str | Text:
        return formatted(scope, part, "r", "")

    for name in ("__format__", "__str__", "__repr__"):
        if method := scope.python.user_method(value, name):
            return joined([scope.call(method, [value, ""] if name == "__format__" else [value])])
    if type(value) is dict:
        opening, closing, items = "{", "}", [joined([shown(key), ": ", shown(part)]) for key, part in value.items()]
    elif type(value) is list:
        opening, closing, items = "[", "]", [*map(shown, value)]
    elif type(value) is tuple:
        opening, closing, items = "(", ",)" if len(value) == 1 else ")", [*map(shown, value)]
    elif joins.is_record(value) and hasattr(value, "_fields"):
        opening, closing = f"{type(value).__name__}(", ")"
        items = [joined([f"{name}=", shown(part)]) for name, part in zip(value._fields, stored(value), strict=True)]
    else:
        raise Fault(f"{scalars.describe(value)} cannot be shown; show the numbers or tiles that it holds")
    scope.python.watch(value)
    return joined([opening, joined(items, ", "), closing])


def print_values(
    scope: Evaluator, /, *values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: Any = False
) -> None:
    if file is not None and file is not sys.stdout:
        raise Fault("a kernel prints only to standard output; leave out file=")
    if not all(isinstance(text, str | None) for text in (sep, end)):
        raise Fault("sep= and end= take text that is known when compiling")
    line = joined([formatted(scope, value, "s", "") for value in values], " " if sep is None else sep)
    _Output(scope.builder, is_fault=False).text(joined([line, "\n" if end is None else end]))


def fail(scope: Evaluator, message: str | Text) -> None:
    """Stop the kernel here."""
    builder = scope.builder
    if isinstance(message, Text):
        _Output(builder, is_fault=True).text(message)
        builder.emit(ir.Print(ir.Shows.END_OF_FAULT))
        # What is left of it where nothing collects the values.
        message = "".join(part if isinstance(part, str) else "..." for part in message.parts)
    builder.emit(ir.Check(ir.Condition(ir.FALSE, literal(message))))
    builder.emit(ir.Return())


class _Output:
    def __init__(self, builder: Builder, is_fault: bool) -> None:
        self._builder, self._is_fault = builder, is_fault
        self._template, self._values = "", list[ir.Expr]()

    def _emit(
        self, shows: ir.Shows, text: str = "", values: Iterable[ir.Expr] = (), dtype: DType | None = None
    ) -> None:
        self._builder.emit(ir.Print(shows, text, tuple(values), dtype, self._is_fault))

    def _flush(self) -> None:
        if self._template:
            self._emit(ir.Shows.TEXT, self._template, self._values)
        self._template, self._values = "", []

    def text(self, text: str | Text) -> None:
        for part in text.parts if isinstance(text, Text) else [text]:
            if isinstance(part, str):
                self._template += literal(part)
            elif isinstance(part.value, mixed.Mixed):
                self._whichever_type(part)
            elif isinstance(part.value, ir.Expr):
                self._number(part, part.value)
            else:
                self._array(part.value, part.spec)
        self._flush()

    def _number(self, field: _Field, value: ir.Expr) -> None:
        self._template += f"{{{'!s' * bool(field.conversion)}:{field.spec}}}"
        self._values.append(value)
        if len(self._values) == _MOST_VALUES:
            self._flush()

    def _whichever_type(self, field: _Field) -> None:
        self._flush()
        for kind, dtype in enumerate(mixed.PROMOTION):
            if dtype in field.value.types:
                with self._builder.inside(self._builder.emit(ir.If(field.value.kind.eq(kind), [], [])).then):
                    self._number(field, field.value.ne(0) if dtype == BOOL else field.value.convert(dtype))
                    self._flush()

    def _array(self, value: Any, spec: str) -> None:
        self._flush()
        builder, dtype = self._builder, value.dtype
        value = methods.astype(builder, value, U8) if isinstance(value, Mask) else value
        extents = value.shape if isinstance(value, ir.View) else (value.rows, value.cols)
        shape = [builder.name("extent", extent) for extent in extents]
        self._emit(ir.Shows.ARRAY, spec, shape, dtype)

        def elements(index: tuple[ir.Expr, ...]) -> None:
            if len(index) == len(shape):
                self._emit(ir.Shows.ELEMENT, spec, [syntax.read(builder, value, index)])
                return
            loop = builder.emit(ir.For([], ir.variable("at", I64), ir.ZERO, shape[len(index)], ir.ONE))
            if len(index) + 1 == len(shape):
                builder.block.insert(-1, ir.Print(ir.Shows.NEW_ROW, is_fault=self._is_fault, location=builder.location))
            with builder.inside(loop.body):
                elements((*index, loop.variable))

        elements(())
