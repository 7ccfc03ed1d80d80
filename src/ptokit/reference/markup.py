"""Markdown, in the part that GitHub, MkDocs and rich read alike."""

import re
import textwrap
from collections.abc import Iterable, Sequence

_ESCAPES = {"*": r"\*", "|": "&#124;", "<": "&lt;", "&": "&amp;", "_": r"\_"}


def escaped(text: str) -> str:
    """Plain text, such as a formula, made safe. An underscore within a word needs nothing."""
    return re.sub(r"[*|<&]|\b_|_\b", lambda match: _ESCAPES[match[0]], text)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(sentence)}" for sentence in sentences)


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text.rstrip()}\n```"


def wrapped(opening: str, parts: Sequence[str], closing: str, width: int) -> str:
    """A call or a `def` on one line, or on indented lines if it is too wide. No part is split."""
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= width:
        return line
    rows = textwrap.wrap(", ".join(part.replace(" ", "\0") for part in parts), width - 4, break_long_words=False)
    return "\n    ".join([opening, *rows]).replace("\0", " ") + f"\n{closing}"


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]
