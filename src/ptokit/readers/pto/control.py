"""Loops, branches and calls, and the values that pass through them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ptokit import ir
from ptokit.dtypes import BOOL, I64
from ptokit.readers.pto import literals, tiles
from ptokit.readers.pto.patterns import reads
from ptokit.readers.pto.syntax import Op, Unreadable
from ptokit.readers.pto.translator import Translator
from ptokit.readers.pto.values import Number, PeerOffset, Pointer, Strided, TileName, Value, expect, index

_RESULTS = "{-> (!...)} {-> !}"
# PyPTO's functions of this name subtract the addresses of two devices' memories, which have none here.
_PEER_OFFSET = "CommRemoteOffset_"
_SECTIONS = {"pto.section.cube": ir.CoreKind.Cube, "pto.section.vector": ir.CoreKind.Vector}


def _scalars(value: Value) -> list[ir.Expr]:
    """What may differ between the values that meet where paths join."""
    match value:
        case Number():
            return [value.expr]
        case Pointer():
            return [value.offset, *[value.device] * isinstance(value.tensor, ir.Distributed)]
        case Strided():
            return [*value.shape, *value.strides, *_scalars(value.start)]
        case TileName() if value.address is not None:
            return [value.address, value.tile.rows, value.tile.cols]
    raise Unreadable(f"{value.noun} cannot be chosen at run time")


def _fixed(value: Value) -> object:
    """What must be the same for them."""
    match value:
        case Number():
            return value.dtype
        case Pointer():
            return value.tensor
        case Strided():
            return value.start.tensor, len(value.shape)
    tile = expect(value, TileName).tile
    return tile.loc, tile.dtype, tile.shape, tile.layout


class _Join:
    """Variables that hold whichever of several like values came last."""

    def __init__(self, reader: Translator, models: Sequence[Value], names: Sequence[str]) -> None:
        self._reader, self._models = reader, models
        self._names = [literals.identifier(name) for name in (*names, *["unnamed"] * len(models))]
        self._variables = [
            [ir.variable(name, part.dtype) for part in _scalars(model)]
            for model, name in zip(models, self._names, strict=False)
        ]

    def assign(self, values: Sequence[Value]) -> None:
        if len(values) != len(self._models):
            raise Unreadable(
                f"each path through this must give {len(self._models)} values, but one gives {len(values)}"
            )
        moves: list[tuple[ir.Expr, ir.Expr]] = []
        for value, model, variables in zip(values, self._models, self._variables, strict=True):
            parts = _scalars(value)
            if type(value) is not type(model) or _fixed(value) != _fixed(model):
                raise Unreadable(
                    "the values that meet here must have one type, and pointers one parameter as their base"
                )
            if isinstance(value, TileName) and isinstance(model, TileName):
                self._reader.addresses.unite(value.tile, model.tile)
            moves += zip(variables, parts, strict=True)
        self._reader.builder.block += ir.simultaneously(moves, self._reader.builder.location)

    def values(self) -> list[Value]:
        return list(map(self._value, self._models, self._names, self._variables))

    def _value(self, model: Value, name: str, variables: list[ir.Expr]) -> Value:
        first, *rest = variables
        match model:
            case Number():
                return Number(first, model.dtype)
            case Pointer():
                return dataclasses.replace(model, offset=first, device=rest[0] if rest else model.device)
            case Strided():
                rank = len(model.shape)
                start = expect(self._value(model.start, name, variables[2 * rank :]), Pointer)
                return Strided(start, tuple(variables[:rank]), tuple(variables[rank : 2 * rank]))
        source = expect(model, TileName).tile
        tile = tiles.like(self._reader, source, name, rest[0], rest[1])
        return tiles.another_name(self._reader, tile, TileName(source, first))


def _condition(value: Value) -> ir.Expr:
    if expect(value, Number).dtype != BOOL:
        raise Unreadable("a condition has the type i1")
    return expect(value, Number).expr


@reads("return func.return scf.yield", "%values... {: !...}")
def _terminator(reader: Translator, op: Op, values: list[Value]) -> list[Value]:
    return values


@reads("scf.condition", "(%condition) %values... {: !...}")
def _loop_condition(reader: Translator, op: Op, condition: Value, values: list[Value]) -> list[Value]:
    return [condition, *values]


@reads("scf.for", f"^counter = %start to %stop step %step {{iter_args(&carried...)}} {_RESULTS} {{: !}} *body")
def _for(
    reader: Translator,
    op: Op,
    counter: str,
    start: Value,
    stop: Value,
    step: Value,
    body: list[Op],
    carried: Sequence[tuple[str, Value]] = (),
) -> list[Value]:
    builder, names, firsts = reader.builder, [name for name, _ in carried], [value for _, value in carried]
    join = _Join(reader, firsts, names)
    join.assign(firsts)
    builder.check(index(step) > 0, "the step of scf.for must be positive, and this is {}", index(step))
    variable = ir.variable(literals.identifier(counter), I64)
    loop = builder.emit(ir.For([], variable, index(start), index(stop), index(step)))
    with builder.inside(loop.body):
        number = Number(variable.convert(expect(start, Number).expr.dtype), expect(start, Number).dtype)
        join.assign(reader.region(body, {counter: number, **dict(zip(names, join.values(), strict=True))}, "yield"))
    return join.values()


@reads("scf.while", f"{{(&carried...)}} : (!...) {_RESULTS} *test do *body")
def _while(
    reader: Translator, op: Op, test: list[Op], body: list[Op], carried: Sequence[tuple[str, Value]] = ()
) -> list[Value]:
    builder, names, firsts = reader.builder, [name for name, _ in carried], [value for _, value in carried]
    before = _Join(reader, firsts, names)
    before.assign(firsts)
    loop = builder.emit(ir.Loop([]))
    with builder.inside(loop.body):
        given = reader.region(test, dict(zip(names, before.values(), strict=True)), "condition")
        if not given:
            raise Unreadable("the first region of scf.while ends with scf.condition")
        after = _Join(reader, given[1:], op.results)
        after.assign(given[1:])
        builder.emit(ir.If(~_condition(given[0]), [ir.Break(location=builder.location)], []))
        labelled = bool(body) and body[0].name.startswith("^")
        inner = [token.text for token in body[0].tokens if token.text.startswith("%")] if labelled else []
        if len(inner) != len(given[1:]):
            raise Unreadable(f"the second region of this scf.while takes {len(given[1:])} values, not {len(inner)}")
        before.assign(reader.region(body[labelled:], dict(zip(inner, after.values(), strict=True)), "yield"))
    return after.values()


@reads("scf.if", f"%condition {_RESULTS} *then {{else *otherwise}}")
def _if(reader: Translator, op: Op, condition: Value, then: list[Op], otherwise: list[Op] | None = None) -> list[Value]:
    builder, holds = reader.builder, _condition(condition)
    if holds.is_const:
        return reader.region(then if holds.value else otherwise or [], {}, "yield")
    branch = builder.emit(ir.If(holds, [], []))
    with builder.inside(branch.then):
        given = reader.region(then, {}, "yield")
        join = _Join(reader, given, op.results)
        join.assign(given)
    with builder.inside(branch.otherwise):
        join.assign(reader.region(otherwise or [], {}, "yield"))
    return join.values()


@reads("arith.select", "%condition, %yes, %no : !...")
def _select(reader: Translator, op: Op, condition: Value, yes: Value, no: Value) -> list[Value]:
    if isinstance(yes, Number) and isinstance(no, Number) and yes.dtype == no.dtype:
        return [Number(reader.named(op, ir.select(_condition(condition), yes.expr, no.expr)), yes.dtype)]
    join, branch = _Join(reader, [yes], op.results), reader.builder.emit(ir.If(_condition(condition), [], []))
    for block, value in zip(branch.blocks(), (yes, no), strict=True):
        with reader.builder.inside(block):
            join.assign([value])
    return join.values()


@reads("func.call call", f"@name(%arguments...) : (!...) {_RESULTS}")
def _call(reader: Translator, op: Op, name: str, arguments: list[Value]) -> list[Value]:
    if name.startswith(_PEER_OFFSET) and len(arguments) == 2:
        return [PeerOffset(index(arguments[1]))]
    function = reader.entry.functions[name]
    if reader.core and function.kind is reader.core.other:
        return []
    return reader.function(function, arguments)


@reads(" ".join(_SECTIONS), "*body")
def _section(reader: Translator, op: Op, body: list[Op]) -> None:
    if reader.core is not _SECTIONS[op.name].other:
        reader.region(body, {}, "yield")


@reads("pto.trap")
def _trap(reader: Translator, op: Op) -> None:
    reader.builder.emit(ir.Check(ir.Condition(ir.FALSE, "the kernel reached pto.trap")))
