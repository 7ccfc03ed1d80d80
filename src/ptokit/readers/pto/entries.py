"""A file's functions, and which of them make up a kernel."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ptokit import ir
from ptokit.isa.removed import why_missing
from ptokit.passes.scheduling.placement import in_whole_blocks
from ptokit.readers import CannotCheck
from ptokit.readers.pto import literals
from ptokit.readers.pto.addresses import Reservation
from ptokit.readers.pto.events import CORE_FLAG_OPS, FLAG_OPS
from ptokit.readers.pto.instructions import has_signed_mask
from ptokit.readers.pto.patterns import RULES, Captures, captures_of
from ptokit.readers.pto.syntax import Kind, Op, Token, Unreadable, quoted, unexpected, walk

_CHIPS = {"a2": "a2a3", "a3": "a2a3", "a2a3": "a2a3", "a5": "a5"}
_CALLS = ("func.call", "call")
# With any of these, the compiler cannot place the tiles and order the pipes as it does for an automatic kernel.
_MANUAL_OPS = frozenset(
    f"{FLAG_OPS} {CORE_FLAG_OPS} pto.subview "
    "pto.treshape pto.bitcast pto.declare_tile pto.alloc_multi_tile pto.barrier pto.barrier_sync "
    "pto.syncall pto.aic_initialize_pipe pto.aiv_initialize_pipe".split()
)


@dataclass(eq=False)
class Function:
    """`attributes` include those of the modules around it."""

    name: str
    line: int
    parameters: dict[str, Token]  # The type of each.
    body: list[Op]
    attributes: dict[str, str]
    is_private: bool

    @property
    def kind(self) -> ir.CoreKind | None:
        text = self.attributes.get("pto.kernel_kind")
        return literals.member(text, ir.CoreKind) if text else None


def _function(op: Op, inherited: dict[str, str]) -> Function:
    tokens = iter([*op.tokens, *[Token(Kind.END, "", op.line)] * 4])

    def take(token: Token, wanted: str, kind: Kind = Kind.MARK) -> Token:
        if token.kind is not kind or (kind is Kind.MARK and token.text not in wanted):
            raise unexpected(token, wanted)
        return token

    visibility = next(tokens).text if op.tokens and op.tokens[0].kind is Kind.WORD else ""
    name = take(next(tokens), "a function's @name", Kind.SYMBOL).text[1:].strip('"')
    take(next(tokens), "`(`")
    parameters: dict[str, Token] = {}
    while op.regions and (token := next(tokens)).text != ")":
        if parameters:
            take(token, "`,` or `)`")
            token = next(tokens)
        if take(token, "a parameter's %name", Kind.VALUE).text in parameters:
            raise Unreadable(f"{quoted(token.text)} is already defined", token.line)
        take(next(tokens), "`:`")
        parameters[token.text] = take(next(tokens), "a type", Kind.TYPE)
    if len(op.regions) > 1 or (op.regions and op.tokens[-1].kind is not Kind.REGION):
        raise unexpected(op.tokens[-1], "the end of the function")
    body = op.regions[0] if op.regions else []
    function = Function(name, op.line, parameters, body, inherited | op.attributes, visibility == "private")
    try:
        _ = function.kind
    except Unreadable as error:
        raise Unreadable(str(error), op.line) from None
    return function


def _functions(ops: list[Op], inherited: dict[str, str]) -> Iterator[Function]:
    """Those that have a body."""
    for op in ops:
        if op.name in ("module", "builtin.module"):
            captures_of(op, ("{@} *",))
            yield from _functions(op.regions[0], inherited | op.attributes)
        elif op.name != "func.func":
            raise Unreadable(f"syntax error: expected module or func.func, not `{quoted(op.name)}`", op.line)
        elif (function := _function(op, inherited)) and op.regions:
            yield function


def _callees(function: Function) -> Iterator[tuple[str, Op]]:
    return ((op.tokens[0].text[1:].strip('"'), op) for op in walk(function.body) if op.name in _CALLS and op.tokens)


def _kernels(functions: dict[str, Function]) -> dict[str, list[Function]]:
    """Each kernel's function by its name, or the two of a mixed kernel that nothing else calls."""
    called = {name for function in functions.values() for name, _ in _callees(function)}
    uncalled = [function for function in functions.values() if function.name not in called]
    roots = [function for function in uncalled if not function.is_private] or uncalled
    kernels = {function.name: [function] for function in roots}
    cubes, vectors = ([function for function in roots if function.kind is kind] for kind in ir.CoreKind)
    for cube in cubes:
        stem = cube.name.removesuffix("_aic")
        partners = [vector for vector in vectors if vector.name == f"{stem}_aiv"]
        if not partners and len(cubes) == len(vectors) == 1 and _signals_other_cores(cube):
            partners, stem = vectors, cube.name
        if partners and partners[0].name in kernels:
            del kernels[cube.name], kernels[partners[0].name]
            kernels[stem] = [cube, partners[0]]
    return kernels


def _signals_other_cores(function: Function) -> bool:
    signals = ("pto.aic_initialize_pipe", "pto.syncall", *CORE_FLAG_OPS.split())
    return any(op.name in signals for op in walk(function.body))


def _unknown(op: Op) -> Unreadable:
    reason = why_missing(op.name.removeprefix("pto.").upper().replace(".", "_"))
    close = difflib.get_close_matches(op.name[:40], RULES, n=1, cutoff=0.85)
    hint = f": {reason}" if reason else f"; did you mean {close[0]}?" if close else ""
    return Unreadable(f"ptokit does not know the op {quoted(op.name)}{hint}", op.line)


class Entry:
    """One kernel of a file, with the syntax of all of its ops checked. Other kernels may have ops that ptokit lacks."""

    def __init__(self, file: str, ops: list[Op], name: str | None) -> None:
        self.file = file
        self.functions: dict[str, Function] = {}
        for function in _functions(ops, {}):
            if self.functions.setdefault(function.name, function) is not function:
                raise Unreadable(f"@{quoted(function.name)} is already defined", function.line)
        self.name, self.roots = self._choose(name)
        self.captures: dict[Op, Captures] = {}
        self.reservations: dict[tuple[str, str], Reservation] = {}
        reached = self._reached()
        for function in reached:
            self._check(function)
        names = {op.name for op in self.captures}
        kinds = {function.kind for function in reached}
        kinds |= {kind for kind in ir.CoreKind if f"pto.section.{kind.name.lower()}" in names}
        self.is_mixed = kinds >= set(ir.CoreKind)
        self.asks_for_subcore = "pto.get_subblock_idx" in names or any(
            name.endswith("_subblock_idx") for root in self.roots for name in root.parameters
        )
        self.has_flags = not names.isdisjoint(FLAG_OPS.split())
        self.has_addresses = any("%address" in parts for parts in self.captures.values())
        self.is_manual = (
            self.is_mixed
            or self.has_addresses
            or not names.isdisjoint(_MANUAL_OPS)
            or any(map(has_signed_mask, self.captures))
            or any(op.name.startswith(("scf.", "arith.select")) and _names_a_tile(op) for op in self.captures)
        )
        text = self.roots[0].attributes.get("pto.target_arch")
        try:
            self.target = _CHIPS[literals.choice(text.lower(), _CHIPS)] if text else None
        except Unreadable as error:
            raise Unreadable(f"pto.target_arch: {error}", ops[0].line) from None

    def _choose(self, name: str | None) -> tuple[str, list[Function]]:
        kernels = _kernels(self.functions)
        if name is None and len(kernels) == 1:
            return next(iter(kernels.items()))
        for stem, roots in kernels.items():
            if name == stem or any(root.name == name for root in roots):
                return stem, roots
        if name is not None and name in self.functions:
            return name, [self.functions[name]]
        listed = quoted(", ".join(kernels))
        if not kernels:
            raise CannotCheck(f"{self.file} has no kernel: no func.func with a body that nothing else calls")
        problem = f"has {len(kernels)} kernels" if name is None else f"has no kernel named {name}"
        raise CannotCheck(f"{self.file} {problem}; name one of these as the entry: {listed}")

    def _reached(self) -> list[Function]:
        reached = dict.fromkeys(waiting := list(self.roots))
        while waiting:
            for name, op in _callees(waiting.pop()):
                if name not in self.functions:
                    raise Unreadable(f"this calls @{quoted(name)}, which has no body in the file", op.line)
                if self.functions[name] not in reached:
                    waiting.append(self.functions[name])
                    reached[waiting[-1]] = None
        return list(reached)

    def _check(self, function: Function) -> None:
        labels = {op.regions[-1][0] for op in walk(function.body) if op.name == "scf.while" and any(op.regions[-1:])}
        tops: Counter[ir.TileType] = Counter()
        for op in walk(function.body):
            if op in labels and op.name.startswith("^"):
                continue
            if op.name not in RULES:
                raise _unknown(op)
            self.captures[op] = captures_of(op, RULES[op.name].patterns)
            if op.name == "pto.reserve_buffer":
                try:
                    self.reservations[function.name, literals.word(op.required("name"))] = _reservation(op, tops)
                except Unreadable as error:
                    raise Unreadable(str(error), op.line) from None


def _names_a_tile(op: Op) -> bool:
    return any(token.text.startswith("!pto.tile_buf") for token in op.tokens)


def _reservation(op: Op, tops: Counter[ir.TileType]) -> Reservation:
    """One with no base of its own lies above the function's earlier ones."""
    loc, size = literals.member(op.required("location"), ir.TileType), literals.integer(op.required("size"))
    base = literals.integer(op.attributes["base"]) if "base" in op.attributes else tops[loc]
    tops[loc] = max(tops[loc], in_whole_blocks(base + size))
    return Reservation(loc, base, size)
