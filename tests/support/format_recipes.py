"""Recipes for the block formats, convolution and random numbers. With a target they keep to what a chip takes."""

import numpy as np

import ptokit.lang as pto
from ptokit import ir
from ptokit.dtypes import BF16, F4_E1M2, F4_E2M1, F8_E4M3, F8_E8M0, F32, FLOAT4S, FLOAT8S, HIF4, I8, U8, name_of
from ptokit.errors import Fault
from ptokit.isa.conv_tiles import FIELDS, LATCHED_BY, ConvOperand
from ptokit.isa.families.block_quantise import element_of
from ptokit.isa.families.layouts import tile_layout_for
from ptokit.isa.families.matrix import sum_type
from support.kernel_recipes import ACC, MAT, has, recipe
from support.kernel_writer import Argument

Loc = pto.TileType


def any_bytes(w, dtype, shape, low=0, high=255):
    return lambda: w.rng.integers(low, high + 1, shape).astype(U8).view(dtype)


def rounded_up(count, multiple):
    return max(count + -count % multiple, multiple)


@recipe("TQUANT exp")
def _quantise(w, form, dtype, region):
    alg, axis = w.pick(pto.MxQuantAlg), w.pick((0, 1, 1))
    element, interleave = element_of(alg), not axis and w.chance(0.3)
    rows, cols = region[0] if axis else w.pick((1, 20, 32, 33, 70)), region[1] + region[1] % 2
    rows = rounded_up(rows, 64 if interleave else 32 if w.target and not axis else 1)
    groups = -(-cols // 64) * 4 if element == HIF4 else -(-cols // 32)
    shape = (rows, groups) if axis else (rows // 64, 2 * cols) if interleave else (-(-rows // 32), cols)
    flat = axis and not w.target and w.chance(0.2)
    # Magnitudes that are close together leave more than the greatest element of a group standing.
    alike = lambda: (w.rng.normal(size=(rows, cols)) * 2.0 ** w.between(-12, 12)).astype(dtype)  # noqa: E731
    src = w.loaded(alike) if w.chance(0.6) else w.source(dtype, rows, cols)
    dst = w.declare(w.pick((F8_E4M3, I8)) if element == F8_E4M3 else element, rows, cols // (1 + (element in FLOAT4S)))
    exp_type = U8 if element == HIF4 else w.pick((U8, F8_E8M0))
    room = (1, rows * groups + 3) if flat else None
    exp = w.declare(exp_type, *((1, rows * groups) if flat else shape), room)
    scratch = [w.declare(dtype, *src.value.shape) for _ in form.operands[3:]]
    w.write("TQUANT", dst, src, exp, *scratch, alg=alg, axis=axis, interleave=interleave)
    w.store(dst)
    w.store(exp)


def from_layout(w, dtype, region, layout, make=None):
    """A Mat tile with that valid region, loaded from one of the layouts of the cube's operands."""
    lines, depth = region if layout.name.startswith("MX_A") else region[::-1]
    run = {"MX_A_DN": 2, "MX_B_ND": 2, "FRACTAL_Z": 32 // dtype.itemsize}.get(layout.name)
    stored = (depth // run, lines * run) if run else (lines, depth)
    stored = (lines // 16, 16 * depth) if layout.name[-2:] in ("ZZ", "NN") else stored
    outer, inner = tile_layout_for(layout)
    shape = (rounded_up(lines, 16), depth)[:: 1 if "_A_" in layout.name else -1] if w.target else None
    tile = w.declare(dtype, *region, shape, loc=MAT, layout=outer, inner_layout=inner)
    w.write("TLOAD", tile, w.tensor((make or any_bytes)(w, dtype, stored)), layout=layout)
    return tile


def scales_for(w, factor, lines, depth, loc):
    """Mostly moderate ones, and at times any: NaNs, and scales that overflow float32."""
    dtype, groups = (U8, -(-depth // 64) * 4) if factor == HIF4 else (F8_E8M0, -(-depth // 32))
    limits = (0, 255) if factor == HIF4 or w.chance(0.3) else (115, 135)
    region, layout = ((lines, groups), "MX_A_ND") if loc is Loc.ScaleLeft else ((groups, lines), "MX_B_DN")
    staged = from_layout(w, dtype, region, pto.Layout[layout], lambda *given: any_bytes(*given, *limits))
    scales = w.declare(dtype, *region, staged.value.shape, loc=loc)
    w.write("TMOV", scales, staged)
    return scales


@recipe("matrix a_scale")
def _multiply(w, form, dtype, region):
    rows, cols = 1 if "GEMV" in form.name else max(region[0], 1), min(max(region[1], 1), 33)
    depth, dtype = w.pick((64, 128) if w.target else (2, 32, 34, 64, 100, 192)), w.pick(form.types[w.target])
    partners = next((group for group in (FLOAT8S, (F4_E2M1, F4_E1M2), (HIF4,)) if dtype in group), (BF16, *FLOAT8S))
    factors = []
    for each, lines, loc, scale_loc in (
        (dtype, rows, Loc.Left, Loc.ScaleLeft),
        (w.pick(partners), cols, Loc.Right, Loc.ScaleRight),
    ):
        shape = (lines, depth // (1 + (each in FLOAT4S)))[:: 1 if loc is Loc.Left else -1]
        make = any_bytes(w, each, shape) if each in FLOAT4S else w.any_values(each, shape)
        room = tuple(rounded_up(side, 32) for side in shape) if w.target else None
        factors += [w.loaded(make, room, loc), scales_for(w, each, lines, depth, scale_loc)]
    dst = w.declare(F32, rows, cols, loc=ACC)
    if has(form, "acc"):
        factors.insert(0, dst if w.target or w.chance(0.5) else w.declare(F32, rows, cols, loc=ACC))
        w.write("TMATMUL_MX", *factors)
    if has(form, "bias"):
        factors.append(w.loaded(w.any_values(F32, (1, cols)), loc=Loc.Bias))
    w.write(form.name, dst, *factors)
    w.store(dst)


@recipe("TLOAD layout")
def _load(w, form, dtype, region):
    if w.target:
        raise Fault("a chip cannot store these tiles; the products' recipes load them")
    layout = w.pick(layout for layout in pto.Layout if layout is not pto.Layout.NC1HWC0)
    lines = rounded_up(region[1], 16 if layout.name[-2:] in ("ZZ", "NN") else 1)
    if layout is pto.Layout.FRACTAL_Z:
        depth = w.between(1, 3) * 32 // dtype.itemsize
        w.store(from_layout(w, dtype, (depth, lines), layout, type(w).any_values))
    else:
        w.store(from_layout(w, F8_E8M0, (lines, 2 * w.between(1, 5))[:: 1 if "_A_" in layout.name else -1], layout))


@recipe("TMOV axis")
def _reorder(w, form, dtype, region):
    axis, lines, groups = w.pick((0, 1)), 32 * w.between(1, 2), 32 if w.target else 2 * w.between(1, 6)
    shape = w.pick(((lines, groups), (1, lines * groups))) if axis else (groups, lines)
    src, packed = w.loaded(any_bytes(w, dtype, shape), shape), (lines // 16, 16 * groups)
    if w.target or w.chance(0.5):
        dst = w.declare(dtype, *packed, packed)
    else:
        dst = w.declare(dtype, lines, groups, layout=pto.BLayout.RowMajor, inner_layout=pto.SLayout.RowMajor)
    w.write("TMOV", dst, src, axis=axis)
    w.store(dst)


@recipe("TIMG2COL mode", *(f"{name} mode" for name in LATCHED_BY))
def _patches(w, form, dtype, region):
    """The patches are read back through a product, which is the only way out of Left."""
    dtype = w.pick((I8, BF16, F32) if w.target else (I8, U8, np.dtype(np.int16), BF16, F32, np.dtype(np.float64)))
    c0, (count, planes, height, width) = 32 // dtype.itemsize, (w.between(1, most) for most in (2, 3, 5, 7))
    fields = {name: w.between(0, 2) for name in FIELDS if name.startswith("pad_")}
    fields |= {f"{kind}_{side}": w.between(1, 2) for kind in ("filter", "stride", "dilation") for side in "hw"}
    fields["channel_size"] = w.between(max(planes * c0 - 5, 1), planes * c0)
    positions = count
    for side, extent, pads in (("h", height, ("top", "bottom")), ("w", width, ("left", "right"))):
        room = (
            extent
            + sum(fields[f"pad_{pad}"] for pad in pads)
            - fields[f"dilation_{side}"] * (fields[f"filter_{side}"] - 1)
        )
        positions *= max(room - 1, -1) // fields[f"stride_{side}"] + 1
    if not positions:
        raise Fault("the filter does not fit")
    shape, name = (count, planes, height, width, c0), f"x{len(w.lines)}"
    view = w.tensor(lambda: w.rng.integers(0, 100, shape).astype(dtype).reshape(count * planes, -1))
    spelt = ", ".join(f"{field}={w.size(value)}" for field, value in fields.items())
    w.emit(f"{name} = pto.ConvTile(TYPES[{name_of(dtype)!r}], {shape}, {spelt})")
    w.emit(f"pto.TLOAD({name}, {view.text})")
    image = Argument(name, ConvOperand(ir.Tile(dtype, (1, int(np.prod(shape))), loc=MAT), dict.fromkeys(FIELDS, 1)))
    mode = w.pick(pto.SetFmatrixMode)
    for setter in LATCHED_BY:
        w.write(setter, image, mode=mode)
    rows, step = w.between(1, min(positions, 40)), c0 if w.target or w.chance(0.5) else 1
    cols, pos_k = w.between(1, 70), step * w.between(0, planes * fields["filter_h"] * fields["filter_w"] * c0 // step)
    dst = w.declare(dtype, rows, cols, loc=Loc.Left)
    w.write("TIMG2COL", dst, image, w.integer(w.between(0, positions - rows)), w.integer(pos_k), mode=mode)
    product = w.declare(sum_type(dtype), rows, cols, loc=ACC)
    w.write("TMATMUL", product, dst, w.loaded(lambda: np.eye(cols).astype(dtype), loc=Loc.Right))
    w.store(product)


@recipe("TRANDOM")
def _random(w, form, dtype, region):
    rows, cols = region
    dst = w.result(dtype, rows if cols <= 64 or cols % 64 == 0 else min(rows, 1), cols)
    words = [w.integer(w.pick((0, 2**32 - 1, 2**32 - 3, w.between(0, 2**32 - 1)))) for _ in range(6)]
    key, counter = (
        Argument(f"({', '.join(word.text for word in part)})", tuple(word.value for word in part))
        for part in (words[:2], words[2:])
    )
    w.write("TRANDOM", dst, key, counter, rounds=w.pick((7, 10)))
    w.keep(dst)
