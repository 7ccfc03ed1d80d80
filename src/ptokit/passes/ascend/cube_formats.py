"""Block formats and feature maps: what a chip needs of the instructions that make them and bring them to the cube."""

from collections.abc import Iterator
from typing import Any

from ptokit import ir
from ptokit.dtypes import FLOAT4S, I64, U8
from ptokit.errors import Fault
from ptokit.isa.conv_tiles import channels_in_block
from ptokit.isa.enums import Layout
from ptokit.isa.families.block_products import CHIP_DEPTH_STEP, depth_of
from ptokit.isa.families.block_quantise import FULL_FORM, exponent_region
from ptokit.isa.families.layouts import LOAD
from ptokit.isa.model import Form
from ptokit.isa.numerics.blocks import MX_GROUP
from ptokit.isa.targets import aligned
from ptokit.isa.tiles import FRACTAL_SIDE, ZZ, holds_scales
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.aliases import seen_arguments
from ptokit.passes.ascend.layouts import is_column_major, is_contiguous, transfer_operands
from ptokit.passes.ascend.limits import Limit
from ptokit.passes.ascend.sequence import Sequence, only_for, replaces
from ptokit.passes.latches import with_auto_mode


@replaces(Trait.TRANSFER)
def _load_scales(sequence: Sequence, form: Form, **arguments: Any) -> bool:
    """A plain load of scales has the one layout in which a line's groups are neighbours."""
    tile, view = transfer_operands(arguments)
    if tile.loc is not ir.TileType.Mat or not holds_scales(tile) or tile is not arguments["dst"]:
        return False
    is_left = (tile.layout, tile.inner_layout) == ZZ
    if not is_contiguous(view, int(is_left)):
        stored, paired = ("M × G", "MX_A_DN") if is_left else ("N × G and load their transpose", "MX_B_ND")
        raise Fault(
            f"it loads scales in pairs of groups; store them as {stored}, or interleaved for pto.Layout.{paired}"
        )
    layout = Layout.MX_A_ND if is_left else Layout.MX_B_DN
    sequence.emit(LOAD, {"dst": tile, "src": view if is_left else view.transposed(), "layout": layout})
    return True


@replaces(Trait.FROM_LAYOUT)
def _rows_are_contiguous(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.View, layout: Layout) -> bool:
    if not is_contiguous(src, 1):
        raise Fault(f"a matrix in {layout.name} has its rows along the last axis of {src.name}; copy it first")
    return False


def _is_flat(src: ir.Tile, exp: ir.Tile, axis: int) -> bool:
    return axis == 1 and exp.shape[0] == 1 < src.shape[0]


@replaces(Trait.ENCODES_BLOCKS)
def _quantise(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, exp: ir.Tile, **others: Any) -> bool:
    """A chip steps through all of its tiles by src's physical width, which must be whole groups."""
    if fault := sequence.objection(form, {"dst": dst, "src": src, "exp": exp, **others}):
        raise fault
    if any(map(is_column_major, (dst, src, exp))):
        return False
    options = {option.name: others[option.name] for option in form.options}
    axis, per_byte = options["axis"], 2 if dst.dtype in FLOAT4S else 1
    rows, width = src.shape[0], src.shape[1] + -src.shape[1] % (MX_GROUP * per_byte)
    rows += -rows % (2 * MX_GROUP) * options["interleave"]
    groups = (rows, width // MX_GROUP) if axis else (-(-rows // MX_GROUP), width)
    exponents = (groups[0] // 2, 2 * width) if options["interleave"] else groups
    given: dict[str, Any] = {"dst": dst, "src": src, "exp": exp}
    if src.shape != (rows, width):
        given["src"] = sequence.tile(f"{src.name}_grouped", src.dtype, (rows, width), src.rows, src.cols)
        sequence.TMOV(given["src"], src)
    if dst.shape[1] != width // per_byte:
        given["dst"] = sequence.tile("elements", dst.dtype, (rows, width // per_byte), dst.rows, dst.cols)
    if not axis and exp.shape != exponents:
        given["exp"] = sequence.tile("exponents", exp.dtype, exponents, *exponent_region(src, exp, **options))
    elif axis and exp.shape[1] < groups[1] * (rows if _is_flat(src, exp, axis) else 1):
        raise Fault(f"it writes a scale for every group that {src.name} has room for; widen {exp.name}")
    if form is FULL_FORM and given == {"dst": dst, "src": src, "exp": exp}:
        return False
    sequence.check_as_written()
    shape = (1, aligned(groups[0] * groups[1], U8)) if axis else groups
    scratch = {name: sequence.tile(f"group_{name}", src.dtype, shape) for name in ("max", "scaling")}
    sequence.native(FULL_FORM, given | scratch | options)
    for result, staged in ((dst, given["dst"]), (exp, given["exp"])):
        if staged is not result:
            with sequence.resized(result, staged.rows, staged.cols):
                sequence.TMOV(result, staged)
    return True


@only_for(Trait.PATCHES)
def _latch_everything(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """An earlier kernel may have left anything in the registers, and a5 takes the pitch of dst from one."""
    arguments["mode"] = with_auto_mode(arguments["mode"])
    arguments["dst_stride"] = (arguments["dst"].rows + (FRACTAL_SIDE - 1)) // FRACTAL_SIDE
    return False


RULES = (_load_scales, _rows_are_contiguous, _quantise, _latch_everything)


def _has_full_rows(tile: ir.Tile, name: str) -> Limit:
    return Limit(
        (tile.rows <= 1) | tile.cols.eq(tile.shape[1]),
        f"a chip's {name} takes the rows of {tile.name} to have no gaps; make all {tile.shape[1]} columns valid",
    )


def limits(call: ir.Call) -> Iterator[Limit]:
    form, given = call.form, seen_arguments(call)
    if form.chip.scales:
        message = f"a chip takes K in {CHIP_DEPTH_STEP}s when it applies scales; pad the factors with zeros"
        yield Limit((depth_of(given["a"]) & CHIP_DEPTH_STEP - 1).eq(0), message)
    elif Trait.PATCHES in form.traits:
        c0 = channels_in_block(given["src"].dtype)
        yield Limit((given["pos_k"].convert(I64) & c0 - 1).eq(0), f"on a chip pos_k is a multiple of {c0}")
    elif Trait.ENCODES_BLOCKS in form.traits:
        src = given["src"]
        if not given["axis"]:
            yield Limit((src.rows & MX_GROUP - 1).eq(0), f"a chip quantises down columns in whole groups of {MX_GROUP}")
        elif _is_flat(src, given["exp"], given["axis"]):
            message = f"with an exp of one row, a chip needs every group of {src.name} to be valid; give exp its rows"
            yield Limit((src.rows <= 1) | (src.cols > src.shape[1] - MX_GROUP), message)
    elif Trait.BOXES_SCALES in form.traits:
        yield from (_has_full_rows(given[name], form.name) for name in ("src", "dst"))
    elif Trait.FROM_LAYOUT in form.traits and given["layout"] is Layout.FRACTAL_Z:
        yield Limit(given["dst"].cols.eq(given["dst"].shape[1]), "a chip loads FRACTAL_Z into all columns of a tile")
    elif Trait.FROM_LAYOUT in form.traits and given["layout"] is not Layout.NC1HWC0:
        dst = given["dst"]
        groups = dst.cols if (dst.layout, dst.inner_layout) == ZZ else dst.rows
        yield Limit((groups & 1).eq(0), "a chip loads scales in pairs of groups; take K in 64s")
