"""TQUANT to the block formats, in which a group of elements shares a scale: MXFP8, MXFP4 and HiF4."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import BF16, F4_E2M1, F8_E4M3, F8_E8M0, F16, F32, FLOAT4S, HIF4, I8, U8, DType
from ptokit.errors import Fault
from ptokit.ir import ONE, Condition, Expr, Statement, Tile
from ptokit.isa.costs import STEPS, Cost, Costs
from ptokit.isa.enums import MxQuantAlg
from ptokit.isa.examples import Given, shaped
from ptokit.isa.families.shared import block_encoding
from ptokit.isa.families.shared.block_encoding import group_count
from ptokit.isa.families.shared.operands import at_least, exactly, need_type, need_unboxed
from ptokit.isa.model import Access, Data, Form, Operand, Option
from ptokit.isa.numerics import blocks
from ptokit.isa.numerics.blocks import HIF4_GROUP, HIF4_SCALE_BYTES, MX_GROUP, MX_SCHEMES
from ptokit.isa.tiles import without_hif4
from ptokit.isa.traits import ChipLimits, Role, Trait

_SOURCES = (F16, BF16, F32)
_HOLDERS = {F8_E4M3: (F8_E4M3, I8, U8), F4_E2M1: (F4_E2M1,), HIF4: (HIF4,)}


def element_of(alg: MxQuantAlg) -> DType:
    return HIF4 if alg is MxQuantAlg.Hif4 else MX_SCHEMES[alg].element


def _check(
    dst: Tile, src: Tile, exp: Tile, alg: MxQuantAlg, axis: int, interleave: bool, target: str | None, **scratch: Tile
) -> None:
    name, element = f"TQUANT with {alg.name}", element_of(alg)
    without_hif4(element, target)
    need_unboxed("TQUANT", dst, src, exp)
    need_type(name, "dst", dst, _HOLDERS[element])
    need_type(name, "exp", exp, (U8,) if element == HIF4 else (F8_E8M0, U8))
    if element == HIF4 or (element in FLOAT4S and target):
        need_type(name, "src", src, (BF16,) if element == HIF4 else (F16, BF16), target)
    if axis not in ((1,) if element == HIF4 else (0, 1)):
        raise Fault(f"{name} groups along axis {'1' if element == HIF4 else '0 or 1'}, not {axis}")
    if interleave and axis:
        raise Fault("TQUANT interleaves only the exponents of groups that run down the columns; pass axis=0")
    needed = -(-src.shape[axis] // MX_GROUP) * src.shape[1 - axis]
    for role, tile in scratch.items():
        if target and tile.shape[0] * tile.shape[1] < needed:
            raise Fault(f"TQUANT on {target} needs room for {needed} elements in {role}; enlarge {tile.name}")


def exponent_region(src: Tile, exp: Tile, alg: MxQuantAlg, axis: int, interleave: bool) -> tuple[Expr, Expr]:
    """The part of exp that is written."""
    if not axis:
        groups = group_count(src.rows, MX_GROUP)
        return (groups >> 1, src.cols * 2) if interleave else (groups, src.cols)
    count = group_count(src.cols, MX_GROUP)
    if alg is MxQuantAlg.Hif4:
        count = group_count(src.cols, HIF4_GROUP) * HIF4_SCALE_BYTES
    return (ONE, src.rows * count) if exp.shape[0] == 1 < src.shape[0] else (src.rows, count)


def _requires(
    dst: Tile, src: Tile, exp: Tile, alg: MxQuantAlg, axis: int, interleave: bool, **scratch: Tile
) -> Iterator[Condition]:
    paired = dst.dtype in FLOAT4S
    if paired:
        yield Condition((src.cols & 1).eq(0), "4-bit elements come in pairs, but src has {} columns", (src.cols,))
    if interleave:
        message = f"interleaving takes whole pairs of groups, so src needs rows in {2 * MX_GROUP}s, not {{}}"
        yield Condition((src.rows & 2 * MX_GROUP - 1).eq(0), message, (src.rows,))
    yield exactly(dst, src.rows, src.cols >> 1 if paired else src.cols)
    yield at_least(exp, *exponent_region(src, exp, alg, axis, interleave))


def _quantise(dst: Data, src: Data, exp: Data, alg: MxQuantAlg, axis: int, interleave: bool, **scratch: Data) -> None:
    assert exp.tile is not None
    if alg is MxQuantAlg.Hif4:
        scaled, scales = blocks.hif4_quantised(src.read())
    elif axis:
        scaled, scales = blocks.mx_quantised(src.read(), MX_SCHEMES[alg])
    else:
        scaled, scales = (part.T for part in blocks.mx_quantised(src.read().T, MX_SCHEMES[alg]))
    if interleave:
        scales = np.stack([scales[::2], scales[1::2]], axis=2).reshape(len(scales) // 2, 2 * src.cols)
    elif axis and exp.tile.shape[0] == 1 and len(scales):
        scales = scales.reshape(1, scales.size)
    dst.write(blocks.rounded(scaled, element_of(alg)).view(dst.dtype))
    exp.write(scales.view(exp.dtype))


def _expand(
    dst: Tile, src: Tile, exp: Tile, alg: MxQuantAlg, axis: int, interleave: bool, **scratch: Tile
) -> Iterator[Statement]:
    if alg is MxQuantAlg.Hif4:
        return block_encoding.hif4_along_rows(dst, src, exp)
    if axis:
        return block_encoding.mx_along_rows(dst, src, exp, MX_SCHEMES[alg])
    return block_encoding.mx_down_columns(dst, src, exp, MX_SCHEMES[alg], interleave)


_VALUES = [[0.5, -3, 17, 100], [0.25, 0.125, -0.75, 1.5]]
_EXAMPLE: dict[str, Any] = {
    "dst": shaped(2, 4, F8_E4M3),
    "src": Given(_VALUES, F32),
    "exp": shaped(2, 1, U8),
    "alg": MxQuantAlg.OcpMxFp8E4M3,
}
_SCRATCH = tuple(Operand(name, access=Access.WRITE, like="src", role=Role.SCRATCH) for name in ("max", "scaling"))
_HIF4_OPERANDS = "For HiF4, which no target has, src is bfloat16, axis is 1, dst is hifloat4x2, and exp is uint8."
_HIF4_SCALES = (
    "HiF4 has four bytes for each 64 columns: the E6M2 scale, a bit for each 8 elements, and two bytes with a bit for "
    "each 4, lowest bit first. A set bit doubles its elements, which round to quarters, ties away from zero."
)

SHORT_FORM = Form(
    "TQUANT",
    "convert",
    "Quantise to a block format: exp gets a scale for each group of src, and dst the elements divided by it.",
    (Operand("dst", access=Access.WRITE), Operand("src"), Operand("exp", access=Access.WRITE)),
    options=(Option("alg", MxQuantAlg), Option("axis", int, 1), Option("interleave", bool, False, implied=True)),
    reference=_quantise,
    expand=_expand,
    check=_check,
    requires=_requires,
    types={None: _SOURCES, "a5": _SOURCES},
    typed="src",
    over="src",
    traits=Trait.ENCODES_BLOCKS,
    distinct=(("dst", "src"), ("dst", "exp"), ("exp", "src")),
    chip=ChipLimits(missing=True),
    constraints=(
        "An MX group is 32 columns with axis=1, or 32 rows with axis=0. exp has src's shape with one float8_e8m0 or "
        "uint8 for each group.",
        "With axis=1, an exp of one row takes the scales of src's rows one after another. With interleave, which needs "
        "axis=0 and rows in 64s, the scale of group g in column c is exp[g / 2, 2c + g mod 2].",
        "For MXFP8, dst is float8_e4m3fn, or its bits in int8 or uint8. For MXFP4 it is float4_e2m1x2 and half as "
        "wide as src, which on a chip is not float32.",
        _HIF4_OPERANDS,
    ),
    rulings=(
        "With m the group's greatest magnitude, OCP's scale is 2 to the power floor(log2 m) - 8 for MXFP8, or - 2 for "
        "MXFP4. NV's power is ceil(log2(m / V)), where V is 448 or 6. exp holds the power + 127, from 0 to 254.",
        "Elements round to nearest even and are clamped to ±V, as in OCP's specification; Ascend's manual has "
        "stochastic rounding.",
        "A group with a NaN gets the scale 255, and its elements are NaN, or 0 in 4 bits. An infinity counts as 2 to "
        "the 128th for OCP and takes the scale 254 for NV, so that it decodes to an infinity in float32.",
        "A last group may be short, though on a chip only with axis=1.",
        _HIF4_SCALES,
    ),
    example=_EXAMPLE,
)

FULL_FORM = dataclasses.replace(
    SHORT_FORM,
    summary="Quantise to a block format with Ascend's operands, of which max and scaling are scratch.",
    operands=(*SHORT_FORM.operands, *_SCRATCH),
    template=("axis", "alg", "interleave"),
    distinct=tuple(
        (written, other)
        for at, written in enumerate(("dst", "exp", "max", "scaling"), 1)
        for other in ("src", *("dst", "exp", "max", "scaling")[at:])
    ),
    chip=ChipLimits(pointers=("exp", "max", "scaling"), needs_elements=True),
    costs=Costs(a5=Cost(150, 6, STEPS, per_row=4)),
    sized_by=("src",),
    constraints=(*SHORT_FORM.constraints, "max and scaling have an element for each group."),
    rulings=(*SHORT_FORM.rulings, "A chip may zero the columns of src beyond its valid ones."),
    example=_EXAMPLE | {"max": shaped(2, 1), "scaling": shaped(2, 1)},
)

FORMS = (SHORT_FORM, FULL_FORM)

DOWN_COLUMNS = dataclasses.replace(
    SHORT_FORM,
    summary="Quantise to MXFP8 or MXFP4 in groups of 32 rows, as the right factor of a product needs.",
    example=_EXAMPLE
    | {"dst": shaped(4, 2, F8_E4M3), "src": Given(np.transpose(_VALUES), F32), "exp": shaped(1, 2, U8), "axis": 0},
)
TO_HIF4 = dataclasses.replace(
    SHORT_FORM,
    constraints=(_HIF4_OPERANDS,),
    rulings=(_HIF4_SCALES, "A group with a NaN gets the scale 255, and elements of 0. An infinity is clamped."),
    summary="Quantise to HiF4: 4-bit elements, with a scale for each 64 and a further bit for each 8 and each 4.",
    types={None: (BF16,)},
    example={
        "dst": shaped(1, 4, HIF4),
        "src": Given([[7, -3, 1, 5, 0.5, -1.25, 2, 3]], BF16),
        "exp": shaped(1, HIF4_SCALE_BYTES, U8),
        "alg": MxQuantAlg.Hif4,
    },
)
