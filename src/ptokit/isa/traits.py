"""What a declaration tells the passes and back ends about an instruction, so that none has to know it by name."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ptokit.dtypes import DType
from ptokit.ir import Expr

Side = TypeVar("Side")
# Rows and columns. None is a side that does not matter.
Region: TypeAlias = tuple[Expr | None, Expr | None]


class Trait(enum.Flag):
    """A property of a form. Ask with `Trait.TRANSFER in form.traits`."""

    NONE = 0

    # What kind of work it is.
    TRANSFER = enum.auto()  # It copies between a tile and a view of the same shape.
    WHOLE_COPY = enum.auto()  # It copies a tile's valid region to another tile.
    WINDOW = enum.auto()  # It copies between one tile and a window, at (row, col), of another.
    PADS = enum.auto()  # It writes all of dst's physical shape, with a pad value outside src's valid region.
    TABLE = enum.auto()  # It reaches the view `table` at the positions in `idx`.
    POINTWISE = enum.auto()  # Each element of dst comes from those at the same place in its sources, and scalars.
    COMPARES = enum.auto()  # It compares two sources into a predicate.
    REDUCES = enum.auto()  # Each result holds one value for each row, or each column, of src.
    MULTIPLIES = enum.auto()  # It multiplies the matrices a and b on the cube unit.
    OF_ONE_ROW = enum.auto()  # With MULTIPLIES: a is one row.
    FINDS_POSITION = enum.auto()  # A reduction that gives the place of the element that wins.
    ROW_BY_ROW = enum.auto()  # Row r of each result depends on all of row r of the sources, and on no other.
    DEPENDS_ON_WIDTH = enum.auto()  # An element changes with the number of valid columns.
    PARTIAL = enum.auto()  # A source may cover less than dst's valid region.
    ATOMIC = enum.auto()  # It updates global memory indivisibly, whatever its options.
    FROM_LAYOUT = enum.auto()  # It loads a tile from a view of another shape, as `layout` says.
    ENCODES_BLOCKS = enum.auto()  # It writes a block format: elements to dst, and their scales to exp.
    BOXES_SCALES = enum.auto()  # It reorders scales into the cube unit's boxes.
    PATCHES = enum.auto()  # It gathers a feature map's patches, by its fields and the registers that `mode` names.
    LATCHES = enum.auto()  # It copies fields into those registers.
    STAGED = enum.auto()  # It builds its result in tmp, so dst may lie over its sources.
    HINT = enum.auto()  # Leaving it out changes nothing.
    DEBUGGING = enum.auto()  # It only prints.

    # How it may be run on another element type, where a chip lacks the one asked for.
    COPIES_BITS = enum.auto()  # Any type of the same width gives the same bits.
    SIGN_BLIND = enum.auto()  # Signed and unsigned integers give the same bits.
    ORDERS = enum.auto()  # It depends only on the order of its elements.
    WIDENS = enum.auto()  # Computing in a wider type and converting back gives the same result...
    ROUNDS_EACH_STEP = enum.auto()  # ...except on floats, if it has this trait too.

    # How it may be run on ColMajor tiles.
    ANY_LAYOUT = enum.auto()  # A chip takes them as they are.
    TRANSPOSABLE = enum.auto()  # Transposing every operand transposes the result.

    INEXACT_ON_CHIP = enum.auto()  # On floats a chip may round otherwise than the simulator, or add in another order.


class Computes(enum.Enum):
    """An operation that several instructions apply: to two tiles, with a scalar, broadcast, or as a reduction."""

    COPY = enum.auto()
    SUM = enum.auto()
    DIFFERENCE = enum.auto()
    PRODUCT = enum.auto()
    LEAST = enum.auto()
    GREATEST = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    NOT = enum.auto()
    SHIFT_LEFT = enum.auto()
    SHIFT_RIGHT = enum.auto()


class Spread(enum.Enum):
    """Which element of an operand goes with position (r, c) of the region that the instruction ranges over.

    The value is how formulas spell it.
    """

    EACH = "[r, c]"
    PER_ROW = "[r, 0]"
    PER_COL = "[0, c]"
    FIRST = "[0, 0]"
    SCALAR = ""

    def along(self, row: Side, col: Side, fixed: Side) -> tuple[Side, Side]:
        """A position or a shape, with `fixed` on each axis that the operand does not vary along."""
        return (
            row if self in (Spread.EACH, Spread.PER_ROW) else fixed,
            col if self in (Spread.EACH, Spread.PER_COL) else fixed,
        )


class Role(enum.Enum):
    """What an operand is for."""

    DATA = enum.auto()
    PREDICATE = enum.auto()  # Packed bits, one for each position.
    SHIFT_COUNT = enum.auto()  # It is taken modulo the element's width.
    ADDRESSED = enum.auto()  # It is reached by offsets into its storage, which may lie outside its valid region.
    SCRATCH = enum.auto()  # A chip works in it, and its contents are undefined afterwards.
    FIELD = enum.auto()  # A scalar that describes a feature map, and that its ConvTile carries.


class Column(enum.Enum):
    """Whether a chip takes an operand as a ColMajor tile. Its vector unit otherwise works on RowMajor ones."""

    NEVER = enum.auto()
    IF_SINGLE = enum.auto()  # Only when the tile is one column wide.
    ALLOWED = enum.auto()
    NEEDED = enum.auto()


def _nothing(**arguments: Any) -> Mapping[str, Any]:
    return {}


class ChipLimits(NamedTuple):
    """What Ascend's library demands of a call that ptokit's own checks accept. The export meets each, or refuses.

    The functions take every operand and option by name, and what they return is keyed by operand.
    """

    # The chips on which it writes dst before it has read all of a source.
    not_in_place: tuple[str, ...] = ()
    # For an operand, another whose C++ type, and so whose row stride, it must have.
    same_type: Mapping[str, str] = {}
    # By chip and by type of source, the types that it converts to.
    conversions: Mapping[str, Mapping[DType, Sequence[DType]]] = {}
    # The width in bytes that `indices` must have, given the chip and the width of an element.
    index_bytes: Callable[[str, int], int] | None = None
    # The valid region that an operand must show, where its spread does not say.
    regions: Callable[..., Mapping[str, Region]] = _nothing
    # The element type that a predicate must show.
    predicate_types: Callable[..., Mapping[str, DType]] = _nothing
    # For an operand, another whose physical shape it may not exceed. This one also takes `target`.
    within: Callable[..., Mapping[str, str]] = _nothing
    # Every tile must show a physical shape of one row.
    one_row: bool = False
    # The operands that C++ takes by pointer.
    pointers: tuple[str, ...] = ()
    # A chip does not run it on an empty region. That is so of all reductions, transfers and products too.
    needs_elements: bool = False
    # For a reduction, what an empty line of a type gives. A chip writes nothing then.
    identity: Callable[[DType], Any] | None = None
    # The chips on which, given a `tmp`, it leaves the vector mask set for the next instruction to trip over.
    leaves_mask_set: tuple[str, ...] = ()
    # The chips on which the scalar unit touches its tiles without first waiting for the vector unit.
    starts_on_scalar_unit: tuple[str, ...] = ()
    # For a product, the instruction that gives the same result from a Left tile in the other of its two layouts.
    twin: str | None = None
    # Why a call cannot be exported and what to write instead, or None.
    refusal: Callable[..., str | None] = lambda **arguments: None
    # The pinned version of the library lacks it, so the export writes another instruction.
    missing: bool = False
    # The instruction whose name C++ gives to this one too.
    overload_of: str | None = None
    # For a tile of scales, the factor whose address decides where a chip reads them.
    scales: Mapping[str, str] = {}


NOT_IN_PLACE = ChipLimits(not_in_place=("a2a3", "a5"))
NOT_IN_PLACE_ON_A2A3 = ChipLimits(not_in_place=("a2a3",))
