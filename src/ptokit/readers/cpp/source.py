"""What is read from, and changed in, a file's preprocessed text. Lines keep their numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator

_LITERAL = (
    r"""R"(?P<fence>[^\s(]{0,16})\((?s:.*?)\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'"""
)
_LINE_MARK = r"^#.*$"
_SKIPPED = f"{_LITERAL}|{_LINE_MARK}"
_CLOSERS = {"(": ")", "<": ">", "{": "}", "[": "]"}
_NOT_NAMES = ("__attribute__", "alignas", "decltype", "__launch_bounds__")


def _matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """Outside literals and the preprocessor's line marks."""
    return (match for match in re.finditer(f"{_SKIPPED}|(?P<found>{pattern})", text, re.MULTILINE) if match["found"])


def _end_of_brackets(text: str, opening: int) -> int:
    """Just past the bracket that closes the one at `opening`, or the text's end."""
    first, depth = text[opening], 0
    for match in re.compile(rf"{_SKIPPED}|\{first}|\{_CLOSERS[first]}", re.MULTILINE).finditer(text, opening):
        depth += (match[0] == first) - (match[0] == _CLOSERS[first])
        if not depth:
            return match.end()
    return len(text)


def split_arguments(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth, start = [], 0, 0
    for match in re.finditer(r"<<|->|[][(){}<>,]", text):
        depth += (match[0] in _CLOSERS) - (match[0] in _CLOSERS.values())
        if match[0] == "," and depth <= 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


def kernel_names(text: str) -> list[str]:
    """The functions that are marked __global__, with their namespaces."""
    names: list[str] = []
    scopes: list[str | None] = []
    for match in _matches(r"\bnamespace\s+(?P<space>[\w:]+)\s*\{|[{}]|\bptokit_kernel\)\)", text):
        if match[0].endswith("{"):
            scopes.append(match["space"])
        elif match[0] == "}":
            del scopes[-1:]
        elif name := _function_after(text, match.end()):
            names.append("::".join([*filter(None, scopes), name]))
    return list(dict.fromkeys(names))


def _function_after(text: str, start: int) -> str | None:
    call = re.compile(r"(\w+)\s*(?:<[^(){};]*>\s*)?\(")
    while (match := call.search(text, start)) and match[1] in _NOT_NAMES:
        start = _end_of_brackets(text, match.end() - 1)
    return match[1] if match else None


def bare_name(function: str) -> str:
    """Without namespaces or template arguments."""
    return function.partition("<")[0].rpartition("::")[2].strip()


def parameter_lists(text: str, function: str) -> Iterator[list[str]]:
    """The parameters' names in each definition of a function."""
    for match in _matches(rf"\b{re.escape(bare_name(function))}\s*\(", text):
        end = _end_of_brackets(text, match.end() - 1)
        if re.compile(r"(?:\s|^#.*$|noexcept)*\{", re.MULTILINE).match(text, end):
            listed = split_arguments(re.sub(_LINE_MARK, "", text[match.end() : end - 1], flags=re.MULTILINE))
            yield [
                (re.findall(r"\w+", part.partition("=")[0]) or [""])[-1] for part in listed if part not in ("", "void")
            ]


def for_host_compiler(text: str) -> str:
    """Without the two pieces of syntax that only the chips' compiler has: [aicore], and <<<...>>> launches."""
    pieces, done = [], 0
    for match in _matches(r"\[\s*aicore\s*\]|(?<!operator)(?<!operator )<<<(?P<settings>[^;]*?)>>>(?=\s*\()", text):
        if match["settings"] is None:
            pieces += [text[done : match.start()], " "]
            done = match.end()
            continue
        start, end = _start_of_callee(text, match.start()), _end_of_brackets(text, text.index("(", match.end()))
        settings = re.sub(rf"{_LINE_MARK}|\n", " ", match["settings"], flags=re.MULTILINE)
        line_breaks = "".join(re.findall(rf"{_LINE_MARK}|\n", match["settings"], flags=re.MULTILINE))
        call = text[start : match.start()] + line_breaks + text[match.end() : end]
        pieces += [
            text[done:start],
            f"(::ptokit_check::launch({settings}) ? ({call}, ::ptokit_check::finish()) : void())",
        ]
        done = end
    return "".join([*pieces, text[done:]])


def _start_of_callee(text: str, end: int) -> int:
    """Where a function's name, with any namespaces and template arguments, starts if it ends at `end`."""
    at, angles, rounds = end, 0, 0
    while at and text[at - 1] != ";" and (angles or rounds or text[at - 1].isspace() or text[at - 1] in ">)"):
        at -= 1
        rounds += (text[at] == ")") - (text[at] == "(")
        angles += 0 if rounds else (text[at] == ">") - (text[at] == "<")
        if text[at] == "(" and not angles and not rounds:
            return at
    while at and (text[at - 1].isalnum() or text[at - 1] == "_" or text.endswith("::", 0, at)):
        at -= 1 + text.endswith("::", 0, at)
    return at
