"""MLIR text as a tree of ops, each a list of tokens.

A dialect chooses each op's own syntax, so this only finds where an op ends, and its attributes and regions. The
patterns in `patterns.py` check the rest.
"""

from __future__ import annotations

import enum
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ptokit.readers import CannotCheck

MOST_BYTES = 1 << 22
MOST_OPS = 20_000  # In the file, and in a kernel once its calls are inlined.
MOST_NESTING = 16  # Of regions, of brackets, and of both regions and calls in a kernel.
_LONGEST_QUOTE = 160


class Kind(enum.Enum):
    VALUE = enum.auto()  # %name
    SYMBOL = enum.auto()  # @name
    TYPE = enum.auto()
    ATTRIBUTE = enum.auto()  # #name<...>, or <...> alone
    NUMBER = enum.auto()
    STRING = enum.auto()
    WORD = enum.auto()
    MARK = enum.auto()  # Punctuation.
    REGION = enum.auto()  # Stands for one of the op's regions, and `text` is its number.
    END = enum.auto()


class Token(NamedTuple):
    kind: Kind
    text: str
    line: int


class Unreadable(Exception):
    """Raised by code that does not know the file, or without `line` the line. Its caller makes it a CannotCheck."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line

    def in_file(self, file: str, line: int) -> CannotCheck:
        line = self.line or line
        return CannotCheck(f'{self}\n  File "{file}", line {line}\n    {quoted(linecache.getline(file, line).strip())}')


def quoted(text: str) -> str:
    """The file's text, fit to be shown in a message."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text[:_LONGEST_QUOTE])
    return shown + "..." * (len(text) > _LONGEST_QUOTE)


@dataclass(eq=False)
class Op:
    name: str
    line: int
    results: list[str]
    tokens: list[Token] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)  # From all of its `{name = value}`, wherever they stand.
    regions: list[list[Op]] = field(default_factory=list)

    def required(self, attribute: str) -> str:
        if attribute not in self.attributes:
            raise Unreadable(f"{self.name} needs the attribute `{attribute}`")
        return self.attributes[attribute]


def walk(ops: list[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        for region in op.regions:
            yield from walk(region)


_ANGLES = "<[^<>]*>"
for _ in range(3):
    _ANGLES = f"<[^<>]*(?:{_ANGLES}[^<>]*)*>"
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_TOKEN = re.compile(
    rf"""(?P<SPACE>\s+|//[^\n]*)
    |(?P<VALUE>%[\w$.-]+(?:\#\d+)?)
    |(?P<MARK>->|[(){{}}\[\],:=])
    |(?P<TYPE>(?:![\w.]+|(?:memref|vector|tensor)(?=<))(?:{_ANGLES})?|(?:index|[su]?i\d+|b?f\d+\w*)(?![\w$.]))
    |(?P<WORD>[A-Za-z_^][\w$.]*)
    |(?P<NUMBER>-?(?:0x[0-9a-fA-F]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?))
    |(?P<ATTRIBUTE>\#[\w.]+(?:{_ANGLES})?|{_ANGLES})
    |(?P<SYMBOL>@(?:[\w$.]+|{_STRING}))
    |(?P<STRING>{_STRING})
    |(?P<STRAY>.)""",
    re.VERBOSE | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_WITH_REGIONS = ("module", "builtin.module", "func.func", "scf.", "pto.section.")
# At the start of a line any other word begins an op, unless the line before ends in the middle of one.
_CONTINUING = {
    "ins",
    "outs",
    "attributes",
    "loc",
    "to",
    "step",
    "iter_args",
    "else",
    "do",
    "addr",
    "valid_row",
    "valid_col",
    "sizes",
    "valid",
    "mode",
}


def _tokens(text: str) -> list[Token]:
    tokens, line = [], 1
    for match in _TOKEN.finditer(text):
        group, piece = match.lastgroup or "", match[0]
        if group == "STRAY":
            unclosed = {"<": "this `<` is never closed, or nests over 4 deep", '"': "this string is never closed"}
            raise Unreadable(f"syntax error: {unclosed.get(piece, f'{piece!r} cannot stand here')}", line)
        if group != "SPACE":
            tokens.append(Token(Kind[group], piece, line))
        line += piece.count("\n")
    return [*tokens, *[Token(Kind.END, "", tokens[-1].line if tokens else 1)] * 3]


def unexpected(token: Token, wanted: str) -> Unreadable:
    found = {Kind.END: "the end of the file", Kind.REGION: "a region"}.get(token.kind, f"`{quoted(token.text)}`")
    return Unreadable(f"syntax error: expected {wanted}, not {found}", token.line)


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens, self._at, self._ops = _tokens(text), 0, 0
        self._aliases: dict[str, Token] = {}

    def _peek(self, ahead: int = 0) -> Token:
        return self._tokens[self._at + ahead]

    def _take(self) -> Token:
        token = self._peek()
        self._at += token.kind is not Kind.END
        alias = self._aliases.get(token.text)
        return alias._replace(line=token.line) if alias else token

    def _expect(self, text: str) -> None:
        if (token := self._take()).text != text:
            raise unexpected(token, f"`{text}`")

    def file(self) -> list[Op]:
        ops = []
        while self._peek().kind is not Kind.END:
            if self._starts_alias():
                self._alias()
            else:
                ops.append(self._op(1))
        return ops

    def _starts_alias(self) -> bool:
        return self._peek().text[:1] in ("!", "#") and self._peek(1).text == "="

    def _alias(self) -> None:
        name = self._peek().text
        self._at += 2
        meaning = self._take()
        if meaning.text == "loc":
            self._skip_brackets()
        else:
            self._aliases[name] = meaning

    def _skip_brackets(self) -> None:
        self._expect("(")
        depth = 1
        while depth:
            if (token := self._take()).kind is Kind.END:
                raise unexpected(token, "`)`")
            depth += (token.text == "(") - (token.text == ")")

    def _starts_op(self, op: Op) -> bool:
        token, before = self._peek(), self._peek(-1)
        ends_label = before.text == ":" and op.name.startswith("^")
        if before.text in (",", ":", "->", "=") and not ends_label:
            return False
        if token.kind is Kind.VALUE:
            ahead = 1
            while self._peek(ahead).text in (",", ":") and self._peek(ahead + 1).kind in (Kind.VALUE, Kind.NUMBER):
                ahead += 2
            return self._peek(ahead).text == "=" and self._peek(ahead + 1).kind in (Kind.WORD, Kind.STRING)
        if token.kind is Kind.WORD:
            return (
                "." in token.text
                or token.text == "return"
                or (token.line > before.line and token.text not in _CONTINUING)
            )
        return self._starts_alias() or (token.kind is Kind.STRING and self._peek(1).text == "(")

    def _results(self) -> list[str]:
        results: list[str] = []
        while self._peek().kind is Kind.VALUE:
            name = self._take().text
            if self._peek().text == ":":
                self._take()
                count = self._take()
                if not re.fullmatch("[1-9][0-9]?", count.text):
                    raise unexpected(count, "a number of results from 1 to 99")
                results += [f"{name}#{number}" for number in range(int(count.text))]
            else:
                results.append(name)
            if self._peek().text != ",":
                self._expect("=")
                break
            self._take()
        return results

    def _op(self, depth: int) -> Op:
        line, results, name = self._peek().line, self._results(), self._take()
        if name.kind is Kind.STRING:
            raise Unreadable(f"{quoted(name.text)} is in MLIR's generic form; write the op's own syntax", name.line)
        if name.kind is not Kind.WORD:
            raise unexpected(name, "an op")
        self._ops += 1
        if self._ops > MOST_OPS:
            raise Unreadable(f"the file has over {MOST_OPS:,} ops, which is the limit", line)
        op = Op(name.text, line, results)
        closers: list[str] = []
        while closers or not (self._peek().text in ("}", "") or self._starts_op(op)):
            token = self._take()
            if token.text == "{" and (closers or not self._opens_region(op)):
                self._attributes(op)
            elif token.text == "{":
                op.tokens.append(Token(Kind.REGION, str(len(op.regions)), token.line))
                op.regions.append(self._region(token, depth))
            elif token.text == "loc" and self._peek().text == "(":
                self._skip_brackets()
            elif token.text != "attributes":
                _match_brackets(closers, token)
                op.tokens.append(token)
        return op

    def _opens_region(self, op: Op) -> bool:
        if self._peek(-2).text == "attributes":
            return False
        named = self._peek().kind in (Kind.WORD, Kind.STRING)
        follows_region = bool(op.tokens) and op.tokens[-1].kind is Kind.REGION
        if op.name.startswith(_WITH_REGIONS):
            return not (named and (self._peek(1).text == "=" or follows_region))
        return not (self._peek().text == "}" or (named and self._peek(1).text in ("=", ",", "}")))

    def _region(self, opening: Token, depth: int) -> list[Op]:
        if depth > MOST_NESTING:
            raise Unreadable(f"regions nest over {MOST_NESTING} deep, which is the limit", opening.line)
        ops = []
        while self._peek().text != "}":
            if self._peek().kind is Kind.END:
                raise Unreadable("syntax error: this `{` is never closed", opening.line)
            ops.append(self._op(depth + 1))
        self._take()
        return ops

    def _attributes(self, op: Op) -> None:
        while self._peek().text != "}":
            name = self._take()
            if name.kind not in (Kind.WORD, Kind.STRING, Kind.TYPE):
                raise unexpected(name, "the name of an attribute")
            op.attributes[name.text.strip('"')] = self._attribute_value() if self._peek().text == "=" else "true"
            if self._peek().text != "}":
                self._expect(",")
        self._take()

    def _attribute_value(self) -> str:
        """Its text, without any type."""
        self._take()
        pieces: list[str] = []
        closers: list[str] = []
        while closers or self._peek().text not in (",", "}", ":") or not pieces:
            _match_brackets(closers, token := self._take())
            pieces.append(token.text)
        if self._peek().text == ":":
            self._take()
            if (token := self._take()).kind is not Kind.TYPE:
                raise unexpected(token, "a type")
        return "".join(pieces)


def _match_brackets(closers: list[str], token: Token) -> None:
    if token.text in _CLOSERS:
        closers.append(_CLOSERS[token.text])
        if len(closers) > MOST_NESTING:
            raise Unreadable(f"brackets nest over {MOST_NESTING} deep, which is the limit", token.line)
    elif token.kind is Kind.END or token.text in _CLOSERS.values():
        if closers[-1:] != [token.text]:
            raise unexpected(token, f"`{closers[-1]}`" if closers else "more of this op")
        closers.pop()


def parse(path: Path) -> list[Op]:
    """The file's outermost ops. Messages show its lines as they are now, even if it changes or is deleted."""
    with path.open("rb") as stream:
        data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise CannotCheck(f"{path} has over {MOST_BYTES:,} bytes, which is the limit for PTO text")
    if data.startswith(b"ML\xefR"):
        raise CannotCheck(f"{path} is MLIR bytecode; print it as text first")
    text = data.decode("utf-8-sig", errors="replace")
    linecache.cache[str(path)] = len(text), None, [f"{line}\n" for line in text.split("\n")], str(path)
    try:
        return _Parser(text).file()
    except Unreadable as error:
        raise error.in_file(str(path), 1) from None
