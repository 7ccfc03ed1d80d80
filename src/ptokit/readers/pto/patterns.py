"""The syntax of each op, and the function that translates it.

A pattern is what follows the op's name, without its attributes. These stand for tokens, and become the function's
keyword arguments unless they have no name:

| In a pattern | Matches | Gives |
|---|---|---|
| `%name` | a value | the value |
| `$name` | a value or an integer | the value, or the integer as an index |
| `!name` | a type | the type |
| `#name` | an attribute, a string, a word or a number | its text |
| `@name` | a symbol | its text, without the `@` |
| `^name` | a value that the op defines | its text |
| `&name` | `%inner = %outer` | the text of the first, and the second's value |
| `*name` | a region | its ops |

With `...` after it, each is a list with commas between, which may be empty. What stands in braces may be left out.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ptokit.readers.pto.syntax import Kind, Op, Token, Unreadable, quoted

Translate = TypeVar("Translate", bound=Callable[..., Any])
_Parts: TypeAlias = "list[str | _Parts]"  # A nested list is optional.
Captures: TypeAlias = dict[str, list[Token]]  # By the part of the pattern that matched them.

_KINDS = {
    "%": (Kind.VALUE,),
    "$": (Kind.VALUE, Kind.NUMBER),
    "!": (Kind.TYPE, Kind.ATTRIBUTE),
    "#": (Kind.ATTRIBUTE, Kind.STRING, Kind.WORD, Kind.NUMBER),
    "@": (Kind.SYMBOL,),
    "^": (Kind.VALUE,),
    "&": (Kind.VALUE,),
    "*": (Kind.REGION,),
}
_SHOWN = {"%": "%value", "$": "value", "!": "type", "#": "attribute", "@": "@name", "^": "%name", "&": "%a = %b"}


class Rule(NamedTuple):
    """`translate` takes the translator, the op and the captures. It returns the op's result, or a list of them."""

    translate: Callable[..., Any]
    patterns: tuple[str, ...]


RULES: dict[str, Rule] = {}


def reads(names: str, *patterns: str) -> Callable[[Translate], Translate]:
    """Make a function translate the ops with these names, which have any of these patterns."""

    def register(translate: Translate) -> Translate:
        RULES.update(dict.fromkeys(names.split(), Rule(translate, patterns or ("",))))
        return translate

    return register


@functools.cache
def _parts(pattern: str) -> _Parts:
    def until_brace(pieces: Iterator[str]) -> _Parts:
        return [until_brace(pieces) if piece == "{" else piece for piece in iter(lambda: next(pieces, "}"), "}")]

    return until_brace(iter(re.findall(r"[%$!#@^&*]\w*(?:\.\.\.)?|\w+|->|\S", pattern)))


class _Matcher:
    def __init__(self, tokens: list[Token], line: int) -> None:
        self.tokens = [*tokens, *[Token(Kind.END, "", tokens[-1].line if tokens else line)] * 3]
        self.furthest = 0

    def match(self, parts: _Parts, at: int, captures: Captures) -> int | None:
        """Where the parts end, if they match from `at`."""
        for part in parts:
            if isinstance(part, list):
                inner: Captures = {}
                if (end := self.match(part, at, inner)) is not None:
                    at = end
                    captures |= inner
                continue
            end = self._one(part, at)
            if end is None and not part.endswith("..."):
                return None
            if part[0] in _KINDS:
                while part.endswith("...") and end and self.tokens[end].text == "," and self._one(part, end + 1):
                    end = self._one(part, end + 1)
                captures[part] = [token for token in self.tokens[at : end or at] if token.kind is not Kind.MARK]
            at = end or at
        return at

    def _one(self, part: str, at: int) -> int | None:
        token, end = self.tokens[at], at + (3 if part[0] == "&" else 1)
        fits = token.kind in _KINDS[part[0]] if part[0] in _KINDS else token.text == part
        if not fits or (part[0] == "&" and (self.tokens[at + 1].text, self.tokens[at + 2].kind) != ("=", Kind.VALUE)):
            return None
        self.furthest = max(self.furthest, end)
        return end


def captures_of(op: Op, patterns: tuple[str, ...]) -> Captures:
    matcher = _Matcher(op.tokens, op.line)
    for pattern in patterns:
        captures: Captures = {}
        if matcher.match(_parts(pattern), 0, captures) == len(op.tokens):
            return captures
    token = matcher.tokens[matcher.furthest]
    found = {Kind.END: "ends too soon", Kind.REGION: "has a region too many"}.get(token.kind)
    found = found or f"cannot have `{quoted(token.text)}` here"
    shown = re.sub(r"([%$!#@^&*])\w*", lambda part: _SHOWN.get(part[1], "REGION"), patterns[0])
    optional = ", where braces mark what may be left out" * ("{" in shown)
    raise Unreadable(f"syntax error: {op.name} {found}; write `{f'{op.name} {shown}'.strip()}`{optional}", token.line)
