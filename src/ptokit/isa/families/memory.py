"""Moves between global memory and tiles."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from ptokit.dtypes import U32
from ptokit.ir import Condition, Map, Pipe, Prefetch, Statement, Tile, TileType, View, load
from ptokit.isa.costs import (
    ISSUE_ONLY,
    path_costs,
)
from ptokit.isa.enums import AtomicType, ScatterAtomicOp
from ptokit.isa.families.shared.atomics import ATOMIC_TYPES, check_atomic, combined, combined_lane
from ptokit.isa.families.shared.drain import (
    CONVERTS,
    RELU,
    check_drain,
    drained,
    drained_lane,
    scales_cover,
    with_scaled_forms,
)
from ptokit.isa.families.shared.operands import TRANSFER_TYPES
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.traits import ChipLimits, Trait

_OPS = {AtomicType.AtomicNone: ScatterAtomicOp.NONE, AtomicType.AtomicAdd: ScatterAtomicOp.Add}


def _same_shape(tile: Tile, view: View) -> Iterator[Condition]:
    yield Condition(
        tile.rows.eq(view.rows) & tile.cols.eq(view.cols),
        "the tile's valid region is {} × {} but the view is {} × {}; call set_valid to match them",
        (tile.rows, tile.cols, view.rows, view.cols),
    )


def _check_store(dst: View, atomic: AtomicType, target: str | None, **others: Any) -> None:
    check_drain(dst, target=target, **others)
    check_atomic(_OPS[atomic], dst.dtype, target)


def _store(dst: Data, src: Data, atomic: AtomicType, **drain: Any) -> None:
    values = drained(src.read(), dst.dtype, **drain)
    dst.write(values if atomic is AtomicType.AtomicNone else combined(_OPS[atomic], dst.read(), values))


def _expand_store(dst: View, src: Tile, atomic: AtomicType, **drain: Any) -> Iterator[Statement]:
    value = combined_lane(_OPS[atomic], load(dst), drained_lane(load(src), dst, src, **drain), dst.dtype)
    yield Map(src.rows, src.cols, dst, value, atomic=atomic is not AtomicType.AtomicNone)


def _store_refusal(dst: View, atomic: AtomicType, **others: Any) -> str | None:
    if atomic is AtomicType.AtomicAdd and dst.dtype == U32:
        return "a chip's TSTORE adds no uint32; pass the tensor and the tile as int32, which gives the same bits"
    return None


_SHAPES = "The tile's valid region has the view's shape. A view with one axis is a row, unless the tile is a column."

_LOAD = Form(
    "TLOAD",
    "memory",
    "Copy a view of a tensor into a tile's valid region.",
    (
        Operand("dst", access=Access.WRITE, locations=(TileType.Vec, TileType.Mat)),
        Operand("src", Kind.VIEW, like="dst"),
    ),
    reference=lambda dst, src: dst.write(src.read()),
    expand=lambda dst, src: [Map(dst.rows, dst.cols, dst, load(src))],
    requires=lambda dst, src: _same_shape(dst, src),
    types=TRANSFER_TYPES,
    pipe=Pipe.MTE2,
    traits=Trait.TRANSFER | Trait.ANY_LAYOUT,
    costs=path_costs,
    constraints=(_SHAPES,),
    rulings=("The rest of the tile is undefined whatever its pad value; TFILLPAD defines it.",),
)

_STORE = Form(
    "TSTORE",
    "memory",
    "Copy a tile's valid region into a view of a tensor, or with AtomicAdd add it to the view.",
    (Operand("dst", Kind.VIEW, Access.WRITE), Operand("src", locations=(TileType.Vec, TileType.Mat, TileType.Acc))),
    options=(Option("atomic", AtomicType, AtomicType.AtomicNone, implied=True), RELU),
    template=("src", "dst", "atomic", "relu"),
    reference=_store,
    expand=_expand_store,
    check=_check_store,
    requires=lambda dst, src, **others: [*_same_shape(src, dst), *scales_cover(src.cols, **others)],
    types=TRANSFER_TYPES,
    typed="src",
    pipe=lambda src, **others: Pipe.FIX if src.loc is TileType.Acc else Pipe.MTE3,
    traits=Trait.TRANSFER | Trait.ANY_LAYOUT,
    chip=ChipLimits(refusal=_store_refusal),
    costs=path_costs,
    constraints=(_SHAPES, CONVERTS, ATOMIC_TYPES),
    rulings=("Cores add in no fixed order, so a float sum from several cores can differ between runs.",),
)

FORMS = (
    _LOAD,
    *with_scaled_forms(_STORE),
    dataclasses.replace(
        _LOAD,
        name="TPREFETCH",
        summary="Fetch a view of a tensor into a tile ahead of its use.",
        rulings=("The tile receives the data, just as from TLOAD.",),
    ),
    Form(
        "TPREFETCH_ASYNC",
        "memory",
        "Hint that a view of a tensor will soon be read.",
        (Operand("src", Kind.VIEW),),
        reference=lambda src: None,
        expand=lambda src: [Prefetch(src.rows, src.cols, src)],
        types=TRANSFER_TYPES,
        typed="src",
        pipe=Pipe.MTE2,
        traits=Trait.HINT,
        costs=ISSUE_ONLY,
        rulings=(
            "It changes no result. A CPU fetches contiguous rows into its second level of cache; a GPU ignores it.",
        ),
    ),
)
