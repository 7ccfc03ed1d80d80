"""Gathers and scatters between tiles and tables in global memory."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, I32, U32, Array, lane_type, unsigned
from ptokit.errors import Fault
from ptokit.ir import (
    TRUE,
    Condition,
    Map,
    PadValue,
    Pipe,
    Scatter,
    Statement,
    Tile,
    TileType,
    View,
    acc,
    bit,
    load,
    select,
)
from ptokit.isa.costs import (
    GUESS,
    SCALAR_LOOP,
    STEPS,
    Cost,
    Costs,
    Unit,
)
from ptokit.isa.enums import Coalesce, GatherOOB, ScatterAtomicOp, ScatterConflict, ScatterOOB
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.padding import pad_lane, pad_value
from ptokit.isa.families.shared.addressing import Mode, conditions, locate, positions
from ptokit.isa.families.shared.atomics import ATOMIC_TYPES, check_atomic, combined, combined_lane, turns
from ptokit.isa.families.shared.operands import INDEX_TYPES, apart_from, exactly, last_of_each, need_type, on_targets
from ptokit.isa.families.shared.predicates import check_predicate, predicate_covers, read_predicate
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.numerics.formats import bits_of
from ptokit.isa.traits import ChipLimits, Role, Trait

_PLAIN = ScatterAtomicOp.NONE


def _mode(arguments: dict[str, Any]) -> Mode:
    return Mode(**{name: arguments[name] for name in Mode._fields if name in arguments})


def _check(name: str, table: View, idx: Tile, target: str | None, **others: Any) -> None:
    need_type(name, "idx", idx, (I32, U32) if target else INDEX_TYPES, target)
    check_atomic(others.get("atomic", _PLAIN), table.dtype, target)
    if "mask" in others:
        check_predicate(name, "mask", others["mask"])
    if others.get("pad") is PadValue.Null:
        raise Fault(f"{name} must give masked-off elements a value; pass pad=PadValue.Zero, Max or Min")


def _requires(table: View, idx: Tile, **others: Any) -> Iterator[Condition]:
    tile = others["dst"] if "dst" in others else others["src"]
    yield from conditions(tile, table, idx, _mode(others))
    if "mask" in others:
        yield predicate_covers("mask", others["mask"], tile.rows, tile.cols)
    yield from (exactly(others[name], tile.rows, tile.cols) for name in ("expected", "replacement") if name in others)


def _chosen(mask: Data | None, tile: Data) -> Array:
    return read_predicate(mask, tile.rows, tile.cols) if mask else np.ones((tile.rows, tile.cols), bool)


def _gather(
    dst: Data, table: Data, idx: Data, mask: Data | None = None, pad: PadValue = PadValue.Zero, **mode: Any
) -> None:
    active, flat = positions(table, idx, _mode(mode), _chosen(mask, dst))
    result = np.full(active.shape, pad_value(pad, dst.dtype, finite=True))
    result[active] = table.take(*np.divmod(flat, table.cols))
    dst.write(result)


def _expand_gather(
    dst: Tile, table: View, idx: Tile, mask: Tile | None = None, pad: PadValue = PadValue.Zero, **mode: Any
) -> Iterator[Statement]:
    if mode.get("coalesce") is Coalesce.Row:
        idx = yield from apart_from(dst, idx)
    active, row, col = yield from locate(dst, table, idx, _mode(mode), bit(mask) if mask else TRUE)
    yield Map(dst.rows, dst.cols, dst, select(active, load(table, row, col), pad_lane(pad, dst.dtype, finite=True)))


def _scatter(
    table: Data, src: Data, idx: Data, mask: Data | None = None, atomic: ScatterAtomicOp = _PLAIN, **mode: Any
) -> None:
    active, flat = positions(table, idx, _mode(mode), _chosen(mask, src))
    values = src.read()[active]
    distinct, slots = np.unique(flat, return_inverse=True)
    places = np.divmod(distinct, table.cols)
    if atomic is _PLAIN:
        table.put(*places, values[last_of_each(flat)])
        if distinct.size < flat.size and mode.get("conflict") is ScatterConflict.Default:
            table.contest(*np.divmod(distinct[np.bincount(slots) > 1], table.cols))
        return
    result = table.take(*places)
    for turn in turns(slots):
        result[slots[turn]] = combined(atomic, result[slots[turn]], values[turn])
    table.put(*places, result)


def _expand_scatter(
    table: View, src: Tile, idx: Tile, mask: Tile | None = None, atomic: ScatterAtomicOp = _PLAIN, **mode: Any
) -> Iterator[Statement]:
    active, row, col = yield from locate(src, table, idx, _mode(mode), bit(mask) if mask else TRUE)
    value = combined_lane(atomic, acc(lane_type(src.dtype)), load(src), src.dtype)
    yield Scatter(src.rows, src.cols, table, row, col, value, active, atomic=atomic is not _PLAIN)


def _swap(dst: Data, table: Data, idx: Data, expected: Data, replacement: Data, **mode: Any) -> None:
    distinct, slots = np.unique(positions(table, idx, _mode(mode), _chosen(None, dst))[1], return_inverse=True)
    places, bits = np.divmod(distinct, table.cols), unsigned(dst.dtype)
    wanted, new = (tile.read().ravel().view(bits) for tile in (expected, replacement))
    held, old = table.take(*places).view(bits), np.empty(slots.size, bits)
    for turn in turns(slots):
        old[turn] = held[slots[turn]]
        held[slots[turn]] = np.where(old[turn] == wanted[turn], new[turn], old[turn])
    table.put(*places, held.view(dst.dtype))
    dst.write(old.view(dst.dtype).reshape(dst.rows, dst.cols))


def _expand_swap(
    dst: Tile, table: View, idx: Tile, expected: Tile, replacement: Tile, **mode: Any
) -> Iterator[Statement]:
    _, row, col = yield from locate(dst, table, idx, _mode(mode))
    held, old = acc(lane_type(dst.dtype)), Tile(dst.dtype, dst.shape, "old")
    value = select(bits_of(held).eq(bits_of(load(expected))), load(replacement), held)
    yield Scatter(dst.rows, dst.cols, table, row, col, value, atomic=True, previous=old)
    yield Map(dst.rows, dst.cols, dst, load(old))


ELEMENT_COSTS = Costs(Cost(214, 100, SCALAR_LOOP, Unit.ELEMENT), Cost(500, 4, GUESS, Unit.ELEMENT))
_ROW_COSTS = Costs(Cost(214, 16, STEPS, per_row=30), Cost(500, 16, GUESS, per_row=4))


def _costs(coalesce: Coalesce, **others: object) -> Costs:
    return _ROW_COSTS if coalesce is Coalesce.Row else ELEMENT_COSTS


def _gather_refusal(dst: Tile, **others: object) -> str | None:
    if dst.loc is TileType.Mat:
        return "a chip gathers into Mat only by indices in global memory; gather in a kernel of its own"
    return None


_INDICES = (
    "idx has the tile's valid region, and each index is an element's row-major position in the table. It is 32-bit "
    "on the chips, and otherwise 16- to 64-bit."
)
_BYTES = (
    "byte_base= selects the formal specification's meaning: the element's offset is byte_base + idx bytes, and one "
    "that is misaligned or outside the table is a fault."
)
_ROWS = "With Coalesce.Row, idx is one row that names a row of the table for each row of the tile."
_DEFAULTS = (
    "Coalesce.Elem is the default, and a call that meant Row fails the check of idx's shape.",
    "Indices count as unsigned, so -1 clamps to the last entry; with oob Undefined one outside the table is a fault.",
)
_IN_ORDER = (
    "Equal indices take effect in row order, so without an atomic the last wins; the simulator's checks report them "
    "unless conflict is Last."
)


def _forms(name: str, summary: str, operands: tuple[Operand, ...], **fields: Any) -> tuple[Form, Form]:
    """The form that takes element positions, and the one that takes byte offsets."""
    fields["constraints"] = (_INDICES, *fields.get("constraints", ()))
    fields["traits"] = Trait.TABLE | fields.get("traits", Trait.NONE)
    one_row = {operand.name: shaped(1, 4) for operand in operands if operand.kind is Kind.TILE}
    fields["example"] = one_row | fields["example"]
    form = Form(
        name,
        "memory",
        summary,
        operands,
        check=functools.partial(_check, name),
        requires=_requires,
        types=on_targets(ELEMENT_TYPES),
        typed="table",
        **fields,
    )
    shared = form.constraints[1:] if _MASK in operands else ()
    return form, dataclasses.replace(
        form,
        summary=f"{name} with indices that are byte offsets.",
        operands=(*operands, Operand("byte_base", Kind.SCALAR)),
        options=tuple(option for option in form.options if option.name == "pad"),
        types={None: ELEMENT_TYPES},
        costs=Costs(),
        extension=True,
        constraints=("idx has the tile's valid region, and is negative only if its type is signed.", *shared),
        rulings=(_BYTES,),
        example={**form.example, "idx": Given([[16, 0, 24, 4]]), "byte_base": 4},
    )


_DST, _SRC = Operand("dst", access=Access.WRITE, like="table"), Operand("src", like="table")
_IDX, _MASK, _TABLE = Operand("idx"), Operand("mask", role=Role.PREDICATE), Operand("table", Kind.VIEW)
_WRITTEN = _TABLE._replace(access=Access.WRITE)
_COALESCE = Option("coalesce", Coalesce, Coalesce.Elem)
_TENS = Given([range(10, 90, 10)])
_MASKED = "mask is a packed predicate. An element that is masked off makes no access, whatever its index."

FORMS = (
    *_forms(
        "MGATHER",
        "Read the elements, or the whole rows, of a table in global memory that idx names.",
        (_DST._replace(locations=(TileType.Vec, TileType.Mat)), _TABLE, _IDX),
        options=(_COALESCE, Option("oob", GatherOOB, GatherOOB.Undefined, implied=True)),
        template=("coalesce", "oob"),
        reference=_gather,
        expand=_expand_gather,
        pipe=lambda dst, **others: Pipe.MTE2 if dst.loc is TileType.Mat else Pipe.V,
        chip=ChipLimits(refusal=_gather_refusal),
        costs=_costs,
        sized_by=("dst",),
        constraints=(_ROWS,),
        rulings=_DEFAULTS,
        example={"table": _TENS},
    ),
    *_forms(
        "MGATHER_MASK",
        "Read the elements of a table that idx names where a predicate is set, and give the others a pad value.",
        (_DST, _TABLE, _IDX, _MASK),
        options=(Option("pad", PadValue, PadValue.Zero),),
        reference=_gather,
        expand=_expand_gather,
        distinct=(("dst", "mask"),),
        extension=True,
        constraints=(_MASKED, "For floats, Max and Min are the finite extremes."),
        example={"table": _TENS},
    ),
    *_forms(
        "MGATHER_CAS",
        "Read the elements of a table that idx names, and atomically replace each whose bits are the expected ones.",
        (
            _DST,
            _TABLE._replace(access=Access.UPDATE),
            _IDX,
            *(_SRC._replace(name=n) for n in ("expected", "replacement")),
        ),
        reference=_swap,
        expand=_expand_swap,
        traits=Trait.ATOMIC,
        extension=True,
        rulings=("Equal indices take effect in row order, each seeing the one before.",),
        example={
            "table": _TENS._replace(dtype=I32),
            "expected": Given([[60, 0, 80, 0]]),
            "replacement": Given([[1, 2, 3, 4]]),
        },
    ),
    *_forms(
        "MSCATTER",
        "Write a tile's elements, or its whole rows, to the places in a table in global memory that idx names.",
        (_WRITTEN, _SRC, _IDX),
        options=(
            _COALESCE,
            Option("atomic", ScatterAtomicOp, _PLAIN, implied=True),
            Option("oob", ScatterOOB, ScatterOOB.Undefined, implied=True),
            Option("conflict", ScatterConflict, ScatterConflict.Default, implied=True),
        ),
        template=("coalesce", "atomic", "oob", "conflict"),
        reference=_scatter,
        expand=_expand_scatter,
        costs=_costs,
        sized_by=("src",),
        constraints=(_ROWS, ATOMIC_TYPES, "a2a3 lacks Max and Min. Only a5 with conflict Last promises an order."),
        rulings=(*_DEFAULTS, _IN_ORDER),
        example={"table": shaped(1, 8)},
    ),
    *_forms(
        "MSCATTER_MASK",
        "Write a tile's elements to the places in a table that idx names, where a predicate is set.",
        (_WRITTEN, _SRC, _IDX, _MASK),
        reference=_scatter,
        expand=_expand_scatter,
        extension=True,
        constraints=(_MASKED,),
        rulings=("Of equal indices the last in row order wins.",),
        example={"table": shaped(1, 8)},
    ),
)
