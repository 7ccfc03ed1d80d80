"""Comparisons into a packed predicate, and selection by one."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import BF16, ELEMENT_TYPES, F16, F32, I16, I32, U8, U16, U32, DType
from ptokit.errors import Fault
from ptokit.ir import Condition, Expr, Map, PackBits, Statement, Tile, bit, const, select
from ptokit.isa.costs import (
    A5_LIKE_ADD,
    LIKE_ADD,
    LIKE_MULS,
    STEPS,
    Cost,
    Costs,
)
from ptokit.isa.enums import CmpMode
from ptokit.isa.families.shared.elementwise import DST, SCALAR, SOURCES_COVER, SRC, SRC0, SRC1, Source
from ptokit.isa.families.shared.predicates import check_predicate, predicate_covers, read_predicate, write_predicate
from ptokit.isa.model import Data, Form, Operand, Option
from ptokit.isa.numerics.formats import widen
from ptokit.isa.targets import A5_NUMBERS, NUMBERS, aligned, by_target
from ptokit.isa.traits import ChipLimits, Role, Spread, Trait

_NUMPY = {
    CmpMode.EQ: np.equal,
    CmpMode.NE: np.not_equal,
    CmpMode.LT: np.less,
    CmpMode.LE: np.less_equal,
    CmpMode.GT: np.greater,
    CmpMode.GE: np.greater_equal,
}
_LANES: dict[CmpMode, Callable[[Expr, Expr], Expr]] = {
    CmpMode.EQ: Expr.eq,
    CmpMode.NE: Expr.ne,
    CmpMode.LT: operator.lt,
    CmpMode.LE: operator.le,
    CmpMode.GT: operator.gt,
    CmpMode.GE: operator.ge,
}
_PREDICATE = "A predicate is a uint8 or uint32 tile whose valid region has at least a bit for each position."
_PACKING = "Column c is bit c % 8 of byte c // 8, each row starts on a new element, and spare bits are written as 0."


def _tile_predicate_type(dst: Tile, src0: Tile, **others: object) -> dict[str, DType]:
    """a2a3 counts its way through dst in bytes. For the other sources the vendor's CPU simulator takes only uint32."""
    return {"dst": U8 if src0.dtype in (I32, F16, F32) else U32}


def _scalar_comparison_limits(left: Source) -> ChipLimits:
    """The vendor's CPU simulator needs a byte for each eight of the source's physical columns."""
    return ChipLimits(
        predicate_types=lambda **arguments: {"dst": U8},
        regions=lambda **arguments: {"dst": (arguments[left.name].rows, const(arguments[left.name].shape[1] // 8))},
    )


# a5 steps between the rows of a mask in bytes.
_SELECTION_LIMITS = ChipLimits(predicate_types=lambda **arguments: {"mask": U8})
_TILE_SELECTION_LIMITS = _SELECTION_LIMITS._replace(
    same_type={"src0": "dst", "src1": "dst"}, regions=lambda dst, **others: {"mask": (dst.rows, (dst.cols + 7) >> 3)}
)


def _comparison(name: str, left: Source, right: Source, chip: ChipLimits, costs: Costs) -> Form:
    left, right = left._replace(like=None), right._replace(like=left.name)

    def check(target: str | None, dst: Tile, mode: CmpMode, **sources: Any) -> None:
        check_predicate(name, "dst", dst)
        if target == "a2a3" and sources[left.name].dtype == I32 and mode is not CmpMode.EQ:
            raise Fault(f"{name} on a2a3 compares int32 only with CmpMode.EQ; convert to float32 with TCVT first")

    def requires(dst: Tile, mode: CmpMode, **sources: Any) -> Iterator[Condition]:
        rows, cols = sources[left.name].rows, sources[left.name].cols
        yield from right.requires(sources, rows, cols)
        yield predicate_covers("dst", dst, rows, cols)

    @np.errstate(all="ignore")
    def reference(dst: Data, mode: CmpMode, **sources: Any) -> None:
        values = sources[left.name].read()
        write_predicate(dst, _NUMPY[mode](values, right.read(sources, *values.shape)))

    def expand(dst: Tile, mode: CmpMode, **sources: Any) -> Iterator[Statement]:
        tile: Tile = sources[left.name]
        a, b = (widen(source.lane(sources), tile.dtype) for source in (left, right))
        yield PackBits(tile.rows, tile.cols, dst, _LANES[mode](a, b))

    return Form(
        name,
        "compare",
        f"Bit c of row r of dst = whether {left.text} stands to {right.text} as mode says.",
        (DST._replace(role=Role.PREDICATE), left.operand, right.operand),
        reference,
        expand,
        by_target(NUMBERS, A5_NUMBERS, (I32, F16, F32)),
        typed=left.name,
        over=left.name,
        traits=Trait.COMPARES | Trait.ORDERS | Trait.WIDENS,
        chip=chip,
        costs=costs,
        options=(Option("mode", CmpMode),),
        check=check,
        requires=requires,
        distinct=tuple(("dst", source.name) for source in (left, right) if source.spread is not Spread.SCALAR),
        constraints=(
            f"The comparison ranges over the valid region of {left.name}.",
            _PREDICATE,
            "On a2a3, int32 is compared only for equality.",
        ),
        rulings=(_PACKING, "The two zeros are equal, and with a NaN only NE is true."),
        example={"mode": CmpMode.GT} | ({"scalar": 4} if right.spread is Spread.SCALAR else {}),
    )


def _selection(name: str, chosen: Source, other: Source, chip: ChipLimits, *rulings: str) -> Form:
    def requires(dst: Tile, mask: Tile, **sources: Any) -> Iterator[Condition]:
        yield predicate_covers("mask", mask, dst.rows, dst.cols)
        for source in (chosen, other):
            yield from source.requires(sources, dst.rows, dst.cols)

    def reference(dst: Data, mask: Data, **sources: Any) -> None:
        a, b = (source.read(sources, dst.rows, dst.cols) for source in (chosen, other))
        dst.write(np.where(read_predicate(mask, dst.rows, dst.cols), a, b))

    def expand(dst: Tile, mask: Tile, **sources: Any) -> Iterator[Statement]:
        a, b = (source.lane({"dst": dst, **sources}) for source in (chosen, other))
        yield Map(dst.rows, dst.cols, dst, select(bit(mask), a, b))

    def scratch(dst: Tile, **others: Any) -> tuple[DType, tuple[int, int]]:
        dtype = dst.dtype if other is SCALAR else U32
        return dtype, (1, aligned(1, dtype))

    return Form(
        name,
        "compare",
        f"dst[r, c] = {chosen.text} if bit c of row r of mask is set, else {other.text}.",
        (DST, Operand("mask", role=Role.PREDICATE), chosen.operand, other.operand),
        reference,
        expand,
        by_target(
            ELEMENT_TYPES,
            [t for t in A5_NUMBERS if t != BF16 or other is not SCALAR],
            (I16, I32, U16, U32, F16, BF16, F32),
        ),
        check=lambda mask, **others: check_predicate(name, "mask", mask),
        requires=requires,
        distinct=(("dst", "mask"),),
        scratch=scratch,
        scratch_at=3 if other is SCALAR else None,
        traits=Trait.COPIES_BITS | Trait.WIDENS,
        chip=chip,
        costs=Costs() if chip.missing else Costs(Cost(48, 3, STEPS), A5_LIKE_ADD),
        constraints=(SOURCES_COVER, _PREDICATE),
        rulings=("The chosen bits are copied unchanged.", *rulings),
        example={"scalar": 0} if other is SCALAR else {},
    )


FORMS = (
    _comparison("TCMP", SRC0, SRC1, ChipLimits(predicate_types=_tile_predicate_type), LIKE_ADD),
    _comparison("TCMPS", SRC, SCALAR, _scalar_comparison_limits(SRC), LIKE_MULS),
    _comparison("TCMPS", SRC0, Source("src1", Spread.FIRST), _scalar_comparison_limits(SRC0), LIKE_MULS),
    _selection("TSEL", SRC0, SRC1, _TILE_SELECTION_LIMITS),
    _selection("TSELS", SRC, SCALAR, _SELECTION_LIMITS._replace(starts_on_scalar_unit=("a2a3",))),
    _selection(
        "TPARTSEL",
        SRC0,
        SRC1,
        ChipLimits(missing=True),
        "TSEL here already takes tiles of differing shapes, so the two are the same.",
    ),
)
