"""A tile that is a window on another's bytes."""

from dataclasses import dataclass, field

from ptokit.ir.memory import SLayout, Tile


@dataclass(eq=False, repr=False)
class Subview(Tile):
    """It is already checked to lie inside its parent, and only its top left `window` is ever used.

    `shape` has the parent's length along the axis that gives the stride, so it may reach past the parent's end.
    """

    window: tuple[int, int] = field(kw_only=True)


def own_shape(tile: Tile) -> tuple[int, int]:
    return tile.window if isinstance(tile, Subview) else tile.shape


def may_start_anywhere(tile: Tile) -> bool:
    """Fractals are stored as plain rows or columns, in which a line that a chip has aligned need not be."""
    return isinstance(tile, Subview) and tile.inner_layout is not SLayout.NoneBox
