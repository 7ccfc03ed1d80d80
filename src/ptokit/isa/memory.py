"""Moves between global memory and tiles."""

from collections.abc import Iterator

from ptokit.dtypes import ELEMENT_TYPES
from ptokit.ir import Condition, Map, Pipe, Statement, Tile, View, load
from ptokit.isa.enums import AtomicType
from ptokit.isa.model import Access, Form, Kind, Operand, Option


def _same_shape(tile: Tile, view: View) -> Iterator[Condition]:
    yield Condition(
        tile.rows.eq(view.rows) & tile.cols.eq(view.cols),
        "the tile's valid region is {} × {} but the view is {} × {}; call set_valid to match them",
        (tile.rows, tile.cols, view.rows, view.cols),
    )


def _expand_load(dst: Tile, src: View) -> Iterator[Statement]:
    yield Map(dst.rows, dst.cols, dst, load(src))


def _expand_store(dst: View, src: Tile, atomic: AtomicType) -> Iterator[Statement]:
    adds = atomic is AtomicType.AtomicAdd
    yield Map(src.rows, src.cols, dst, load(dst) + load(src) if adds else load(src), atomic=adds)


FORMS = (
    Form(
        "TLOAD",
        "memory",
        "Copy a view of a tensor into a tile's valid region.",
        (Operand("dst", access=Access.WRITE), Operand("src", Kind.VIEW, like="dst")),
        reference=lambda dst, src: dst.write(src.read()),
        expand=_expand_load,
        requires=lambda dst, src: _same_shape(dst, src),
        types=dict.fromkeys((None, "a5", "a2a3"), ELEMENT_TYPES),
        pipe=Pipe.MTE2,
    ),
    Form(
        "TSTORE",
        "memory",
        "Copy a tile's valid region into a view of a tensor.",
        (Operand("dst", Kind.VIEW, Access.WRITE), Operand("src", like="dst")),
        options=(Option("atomic", AtomicType, AtomicType.AtomicNone),),
        reference=lambda dst, src, atomic: dst.write(dst.read() + src.read() if atomic.value else src.read()),
        expand=_expand_store,
        requires=lambda dst, src, atomic: _same_shape(src, dst),
        types=dict.fromkeys((None, "a5", "a2a3"), ELEMENT_TYPES),
        pipe=Pipe.MTE3,
    ),
)
