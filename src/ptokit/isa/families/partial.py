"""Operations on two tiles of which one may have a smaller valid region: where only one reaches, it is copied."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ptokit.dtypes import INTEGERS, Array
from ptokit.errors import Fault
from ptokit.ir import Condition, Expr, If, Map, Statement, Tile, load, minimum, select
from ptokit.isa.costs import (
    A5_FEW_STEPS,
    LIKE_ADD,
    STEPS,
    Cost,
    Costs,
)
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.arithmetic import ADD, MAX, MIN, MUL
from ptokit.isa.families.shared.elementwise import DST, SRC0, SRC1, Operation, covers
from ptokit.isa.model import Data, Form, Operand
from ptokit.isa.numerics import operations as ops
from ptokit.isa.numerics.formats import order_key
from ptokit.isa.targets import CHIP_FLOATS, NUMBERS, by_target, without_long_integers
from ptokit.isa.traits import ChipLimits, Region, Trait

_ONE_COVERS = "The valid region of one source must cover dst's."


def _covered(dst: Tile, src: Tile) -> Expr:
    return (dst.rows <= src.rows) & (dst.cols <= src.cols)


def _one_covers(dst: Tile, src0: Tile, src1: Tile) -> Iterator[Condition]:
    yield Condition(
        _covered(dst, src0) | _covered(dst, src1),
        "dst's valid region is {} × {}, and neither src0's {} × {} nor src1's {} × {} covers it; shrink dst's",
        (dst.rows, dst.cols, src0.rows, src0.cols, src1.rows, src1.cols),
    )


def _read_parts(dst: Data, reaches: Sequence[Data], sources: Sequence[Data]) -> list[Array]:
    """What each source has of dst's valid region."""
    pairs = zip(reaches, sources, strict=True)
    return [source.read(min(reach.rows, dst.rows), min(reach.cols, dst.cols)) for reach, source in pairs]


def _overlap(a: Array, b: Array) -> list[Array]:
    return [part[: min(len(a), len(b)), : min(a.shape[1], b.shape[1])] for part in (a, b)]


def _overlay(dst: Data, a: Array, b: Array, both: Array) -> Array:
    result = np.empty((dst.rows, dst.cols), both.dtype)
    for part in (a, b, both):
        result[: len(part), : part.shape[1]] = part
    return result


def _expand(dst: Tile, src0: Tile, src1: Tile, *results: tuple[Tile, Tile, Tile, Expr]) -> Iterator[Statement]:
    """Each result is a tile, its two sources, and its value where they overlap."""
    rows = minimum(dst.rows, minimum(src0.rows, src1.rows))
    cols = minimum(dst.cols, minimum(src0.cols, src1.cols))
    overlaps = [Tile(result.dtype, dst.shape, "overlap") for result, *_ in results]
    for overlap, (*_, value) in zip(overlaps, results, strict=True):
        yield Map(rows, cols, overlap, value)
    for overlap, (result, a, b, _) in zip(overlaps, results, strict=True):
        first, second = (Map(dst.rows, dst.cols, result, load(source)) for source in (a, b))
        yield If(_covered(dst, src0), [first], [second])
        yield Map(rows, cols, result, load(overlap), keep=True)


def _reaches(dst: Tile, src0: Tile, src1: Tile, **indices: Tile) -> dict[str, Region]:
    """What each source, and its indices, has of dst's valid region."""
    return {
        name + suffix: (minimum(source.rows, dst.rows), minimum(source.cols, dst.cols))
        for name, source in (("src0", src0), ("src1", src1))
        for suffix in ("", "_index")
    }


_TRAITS = Trait.PARTIAL | Trait.WIDENS | Trait.TRANSPOSABLE


def _partial(name: str, operation: Operation) -> Form:
    @np.errstate(all="ignore")
    def reference(dst: Data, src0: Data, src1: Data) -> None:
        a, b = _read_parts(dst, (src0, src1), (src0, src1))
        dst.write(_overlay(dst, a, b, operation.numpy(*_overlap(a, b))))

    def expand(dst: Tile, src0: Tile, src1: Tile) -> Iterator[Statement]:
        return _expand(dst, src0, src1, (dst, src0, src1, operation.lanes(dst.dtype, load(src0), load(src1))))

    return Form(
        name,
        "partial",
        f"dst[r, c] = {operation.formula.format(SRC0.text, SRC1.text)} where both are valid, else the one that is.",
        (DST, SRC0.operand, SRC1.operand),
        reference,
        expand,
        without_long_integers(operation.types) if operation is MUL else operation.types,
        requires=_one_covers,
        traits=_TRAITS | operation.traits,
        computes=operation.computes,
        chip=ChipLimits(regions=_reaches),
        costs=LIKE_ADD,
        constraints=(_ONE_COVERS,),
        rulings=operation.rulings,
        example={"src1": shaped(2, 2)},
    )


def _partial_position(name: str, largest: bool) -> Form:
    def check(dst_index: Tile, **others: Any) -> None:
        if dst_index.dtype not in INTEGERS:
            raise Fault(f"{name} needs integer tiles as its indices, not {dst_index.dtype}")

    def requires(dst: Tile, src0: Tile, src1: Tile, **indices: Tile) -> Iterator[Condition]:
        yield from _one_covers(dst, src0, src1)
        for index, tile in (("dst_index", dst), ("src0_index", src0), ("src1_index", src1)):
            yield covers(index, indices[index], minimum(tile.rows, dst.rows), minimum(tile.cols, dst.cols))

    @np.errstate(all="ignore")
    def reference(dst: Data, src0: Data, src1: Data, dst_index: Data, src0_index: Data, src1_index: Data) -> None:
        values, indices = (_read_parts(dst, (src0, src1), pair) for pair in ((src0, src1), (src0_index, src1_index)))
        first, second = _overlap(*values)
        wins = ops.beats(first, second, largest)
        for result, (a, b) in ((dst, values), (dst_index, indices)):
            result.write(_overlay(dst, a, b, np.where(wins, *_overlap(a, b))))

    def expand(
        dst: Tile, src0: Tile, src1: Tile, dst_index: Tile, src0_index: Tile, src1_index: Tile
    ) -> Iterator[Statement]:
        first, second = (order_key(load(source), dst.dtype, largest) for source in (src0, src1))
        wins = first > second if largest else first < second
        groups = ((dst, src0, src1), (dst_index, src0_index, src1_index))
        return _expand(dst, src0, src1, *((result, a, b, select(wins, load(a), load(b))) for result, a, b in groups))

    indices = (Operand("src0_index", like="dst_index"), Operand("src1_index", like="dst_index"))
    return Form(
        name,
        "partial",
        f"dst[r, c] = the {'greater' if largest else 'lesser'} of src0[r, c] and src1[r, c], or the one that is "
        "valid, and dst_index[r, c] = the index that came with it.",
        (DST, SRC0.operand, SRC1.operand, DST._replace(name="dst_index"), *indices),
        reference,
        expand,
        by_target(NUMBERS, CHIP_FLOATS, CHIP_FLOATS),
        check=check,
        requires=requires,
        distinct=(("dst", "dst_index"), ("dst", "src0_index"), ("dst", "src1_index")),
        traits=_TRAITS,
        chip=ChipLimits(regions=_reaches),
        costs=Costs(Cost(80, 6, STEPS), A5_FEW_STEPS),
        constraints=(_ONE_COVERS, "Each index tile holds integers, and its valid region covers its values'."),
        rulings=("A tie goes to src1, a number beats a NaN, and -0 is below +0.",),
        example={
            "src1": shaped(2, 2),
            "src0_index": Given([[0, 1, 2, 3], [4, 5, 6, 7]]),
            "src1_index": Given([[10, 11], [12, 13]]),
        },
    )


FORMS = (
    _partial("TPARTADD", ADD),
    _partial("TPARTMUL", MUL),
    _partial("TPARTMAX", MAX),
    _partial("TPARTMIN", MIN),
    _partial_position("TPARTARGMAX", largest=True),
    _partial_position("TPARTARGMIN", largest=False),
)
