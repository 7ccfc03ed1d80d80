"""Whether a syntax tree is the one that a code object was compiled from."""

import __future__

import ast
import dis
import inspect
import re
from collections.abc import Collection, Iterator
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_KIND_OF_FUNCTION = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
# Instructions that differ with what surrounds a function, such as whether the owner of a method was imported, or that
# take their place in the source from whatever came before them.
_INCIDENTAL = re.compile(r"NOP|EXTENDED_ARG|PUSH_NULL|PRECALL|KW_NAMES|RESUME|NOT_TAKEN|POP_TOP|POP_ITER|END_")
_PLAIN_JUMP = re.compile(r"JUMP(_FORWARD|_BACKWARD\w*)?$")
_VARIANTS = re.compile(r"_FORWARD|_BACKWARD|_CHECK|_BORROW")


def is_source_of(definition: Definition, code: CodeType, imported: Collection[str]) -> bool:
    """`imported` is a guess at the names that the file imports. A good one makes the answer quicker."""
    try:
        fresh = _compiled(definition, code, imported)
    except SyntaxError:
        return False
    if _parameters(fresh) != _parameters(code):
        return False
    if _essence(fresh) == _essence(code):
        return True
    if not _has_rewritten_asserts(code):
        return set(_operations(fresh, ())) == set(_operations(code, ()))
    asserts = [node for node in ast.walk(definition) if isinstance(node, ast.Assert)]
    lines = {line for node in asserts for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)}
    ours, theirs = set(_operations(fresh, lines)), set(_operations(code, lines))
    outside = [{step for step in steps if step.place} for steps in (ours, theirs)]
    return outside[0] == outside[1] and _operands(ours) <= _operands(theirs)


def _compiled(definition: Definition, code: CodeType, imported: Collection[str]) -> CodeType:
    """The definition's code, in as much of its setting as decides how it is compiled."""
    lines = [f"import {name}" for name in _names(code) if name in imported and name.isidentifier()]
    owners = [part for part in code.co_qualname.replace(".<locals>", "()").split(".")[:-1] if part.isidentifier()]
    lines.append(f"class {owners[-1] if owners else '_'}:")  # Its name is part of any `__private` name.
    lines.append(f" def _({', '.join(code.co_freevars)}): pass")
    module: Any = ast.parse("\n".join(lines))
    statement = definition if isinstance(definition, ast.stmt) else ast.copy_location(ast.Expr(definition), definition)
    module.body[-1].body[0].body = [statement]
    if not isinstance(definition, ast.Lambda) and definition.name not in code.co_freevars:
        module.body[-1].body[0].body.insert(0, ast.copy_location(ast.Global([definition.name]), definition))
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled: CodeType = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    return [each for each in _inner(_inner(_inner(compiled)[-1])[-1]) if each.co_name != "__annotate__"][-1]


def _inner(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function, class and comprehension in it."""
    yield code
    for inner in _inner(code):
        yield from nested(inner)


def _names(code: CodeType) -> set[str]:
    return {name for each in nested(code) for name in (*each.co_names, *each.co_varnames)}


def _parameters(code: CodeType) -> tuple[Any, ...]:
    kind = code.co_flags & _KIND_OF_FUNCTION
    count = code.co_argcount + code.co_kwonlyargcount + (kind & ~inspect.CO_GENERATOR).bit_count()
    return code.co_varnames[:count], code.co_argcount, code.co_posonlyargcount, kind


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = [_essence(each) if isinstance(each, CodeType) else _spelling(each) for each in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, code.co_cellvars, _parameters(code), constants


def _spelling(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return _parameters(constant)
    return frozenset(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)


def _has_rewritten_asserts(code: CodeType) -> bool:
    """pytest compiles each `assert` into a longer sequence, under names that no source can have."""
    return any(name.startswith("@py") for name in _names(code))


class _Operation(NamedTuple):
    place: Any  # Where its expression or statement ends in the source.
    name: str
    operand: Any
    successors: tuple[Any, ...]  # The places of the operations that may come next.


def _operations(code: CodeType, unplaced: Collection[int]) -> Iterator[_Operation]:
    """What the code does, whatever the setting that it was compiled in. Nothing on the `unplaced` lines has a place."""
    for each in nested(code):
        steps = list(dis.get_instructions(each))
        numbers = {step.offset: number for number, step in enumerate(steps)}
        for number, step in enumerate(steps):
            operand = _spelling(each.co_consts[step.arg or 0]) if step.opcode in dis.hasconst else step.argval
            name = _VARIANTS.sub("", step.opname).replace("LOAD_METHOD", "LOAD_ATTR")
            if name == "KW_NAMES":
                yield _Operation(name, name, operand, ())
            elif _next_that_counts(steps, numbers, number) is step:
                starts = [] if name.startswith(("RETURN", "RAISE", "RERAISE")) else [number + 1]
                if step.opcode in dis.hasjrel:
                    starts, operand = [*starts, numbers[step.argval]], None
                successors = tuple(_place(_next_that_counts(steps, numbers, start), unplaced) for start in starts)
                yield _Operation(_place(step, unplaced), name, operand, successors)


def _next_that_counts(steps: list[dis.Instruction], numbers: dict[int, int], number: int) -> dis.Instruction | None:
    for _ in steps:  # A loop may hold nothing but a jump.
        if number == len(steps):
            break
        if _PLAIN_JUMP.match(steps[number].opname):
            number = numbers[steps[number].argval]
        elif _INCIDENTAL.match(steps[number].opname):
            number += 1
        else:
            return steps[number]
    return None


def _place(step: dis.Instruction | None, unplaced: Collection[int]) -> Any:
    place = step.positions if step else None
    if place is None or place.end_lineno is None or place.end_lineno in unplaced:
        return None
    return place.end_lineno, place.end_col_offset


def _operands(steps: set[_Operation]) -> set[tuple[str, Any]]:
    reads = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "COMPARE_OP")
    return {(step.name, step.operand) for step in steps if step.name in reads}
