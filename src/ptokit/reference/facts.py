"""What a form's declaration says, in words: its operands, types, pipes, constraints and rulings."""

import enum
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

from ptokit.dtypes import ELEMENT_TYPES, FLOAT8S, INTEGERS, STORED_TYPES, DType, name_of
from ptokit.errors import Fault
from ptokit.ir import Pipe, Tensor
from ptokit.isa.binding import bind
from ptokit.isa.conv_tiles import FIELDS, FROM_SHAPE, LATCHED_BY
from ptokit.isa.model import Access, Form, Kind, Operand, Option
from ptokit.isa.targets import TARGETS
from ptokit.isa.traits import Role
from ptokit.lang.signatures import literal, tmp_is_keyword_only
from ptokit.reference.markup import listed
from ptokit.reference.samples import Setup

_USES = {Access.READ: "read", Access.WRITE: "written", Access.UPDATE: "updated in place"}
_TYPE_GROUPS = {"every type": ELEMENT_TYPES, "every integer": INTEGERS, "both float8 types": FLOAT8S}


def operand_rows(form: Form) -> list[tuple[str, str, str]]:
    """Each argument's name, what it is and how it is used."""
    rows = [(operand.name, _operand(operand), _use(operand)) for operand in form.written_operands]
    rows += [(option.name, _choices(option), _default(option)) for option in form.options if not option.within]
    if form.takes_tmp:
        rows.append(("tmp", "Vec tile", "scratch, supplied if left out" if form.scratch else "accepted, not needed"))
    return rows


def _use(operand: Operand) -> str:
    if operand.role is Role.SCRATCH:
        return "scratch"
    return _USES[operand.access] + f", default {operand.default}" * (operand.default is not None)


def field_rows(form: Form) -> list[tuple[str, str, str, str]]:
    """Each field of a ConvTile that the form uses: its name, values, default, and what must latch it."""
    rows = []
    for name in (operand.name for operand in form.operands if operand.role is Role.FIELD):
        field = FIELDS[name]
        values = f"{field.least} to {field.most}" if field.least < field.most else str(field.least)
        default = "from the shape" if name in FROM_SHAPE else str(field.default)
        setter = next((setter for setter, fields in LATCHED_BY.items() if name in fields), "")
        rows.append((f"`{name}`", "an element" if name == "pad_value" else values, default, setter))
    return rows


def _operand(operand: Operand) -> str:
    if operand.kind in (Kind.ARRAY, Kind.CONV_TILE):
        return f"tuple of {operand.dtype} scalars" if operand.kind is Kind.ARRAY else "ConvTile"
    kind = "view of a tensor" if operand.kind is Kind.VIEW else "scalar"
    if operand.kind is Kind.TILE:
        kind = f"{listed([loc.name for loc in operand.locations], 'or')} tile"
    if operand.like:
        return f"{kind}, of {operand.like}'s type"
    return f"{operand.dtype} scalar" if operand.kind is Kind.SCALAR else kind


def _choices(option: Option) -> str:
    return listed(
        [
            f"{kind.__name__}: {', '.join(kind.__members__)}" if issubclass(kind, enum.Enum) else kind.__name__
            for kind in get_args(option.type) or (option.type,)
        ],
        "or",
    ).replace("NoneType", "None")


def _default(option: Option) -> str:
    return "required" if option.default is ... else f"default {literal(option.default).rpartition('.')[2]}"


def type_rows(form: Form) -> list[tuple[str, str]]:
    """Targets that take the same types share a row."""
    targets = defaultdict(list)
    for target in (None, *TARGETS):
        targets[_types(form.types.get(target, ()))].append(target or "no target")
    return [(", ".join(names), types) for types, names in targets.items()]


def conversion_rows(form: Form) -> list[tuple[str, ...]]:
    """Each type that some chip converts, and what each chip converts it to."""
    chips = [form.chip.conversions[target] for target in TARGETS]
    sources = [dtype for dtype in ELEMENT_TYPES if any(dtype in pairs for pairs in chips)]
    return [(str(dtype), *(_types(pairs.get(dtype, ())) for pairs in chips)) for dtype in sources]


def _types(types: Sequence[DType]) -> str:
    names = {dtype: name_of(dtype) for dtype in STORED_TYPES if dtype in types}
    for title, group in reversed(_TYPE_GROUPS.items()):
        if set(group) <= set(types):
            names |= dict.fromkeys(group, title)
    return ", ".join(dict.fromkeys(names.values())) or "not available"


def pipes(setup: Setup) -> str:
    """Where the pipe depends on the buffers, the form is asked about every placement that it accepts."""
    form = setup.form
    if isinstance(form.pipe, Pipe):
        return form.pipe.name
    tiles = [operand for operand in form.operands if operand.kind is Kind.TILE]
    movable = [operand for operand in tiles if len(operand.locations) > 1]
    movable.sort(key=lambda operand: operand.access.writes)
    paths: dict[Pipe, dict[str, None]] = defaultdict(dict)
    for places in itertools.product(*(operand.locations for operand in movable)):
        moved = {operand.name: loc for operand, loc in zip(movable, places, strict=True)}
        arguments: dict[str, Any] = {
            name: sample.tile(moved.get(name))
            if sample.operand.kind is Kind.TILE
            else Tensor(name, sample.elements.dtype, 2, 0).whole()
            for name, sample in setup.buffers.items()
        }
        try:
            _, bound = bind([form], (), arguments | setup.scalars | setup.options, None)
        except Fault:
            continue
        ends = dict.fromkeys((operand.access.writes, moved[operand.name].name) for operand in movable)
        if len({writes for writes, _ in ends}) == len(ends):  # Two destinations are listed only in one buffer.
            paths[form.pipe_for(bound)][" to ".join(name for _, name in ends)] = None
    if len(paths) == 1:
        return next(iter(paths)).name
    return "; ".join(f"{pipe.name} for {listed(list(ways), 'or')}" for pipe, ways in paths.items())


def constraints(form: Form) -> list[str]:
    apart = defaultdict(list)
    for name, other in form.distinct:
        apart[name].append(other)
    lines = [*form.constraints, *(f"{name} may not overlap {listed(others, 'or')}." for name, others in apart.items())]
    if tmp_is_keyword_only(form):
        lines.append("Give tmp by keyword: in its C++ position it would select another form.")
    return lines


def rulings(form: Form) -> list[str]:
    errors = listed([f"{ulps:g} in {dtype}" for dtype, ulps in form.ulps.items()]) if form.ulps else None
    return [*form.rulings, *([f"The error, in units in the last place, is at most {errors}."] if errors else [])]
