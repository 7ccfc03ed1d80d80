"""TIMG2COL, which turns a feature map into the left factor of a convolution, and the registers that it reads."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from ptokit.dtypes import BF16, ELEMENT_TYPES, F16, F32, F64, I8, I32, I64, DType
from ptokit.errors import Fault
from ptokit.ir import (
    COL,
    ONE,
    ROW,
    ZERO,
    Assign,
    Condition,
    Expr,
    For,
    If,
    Map,
    Pipe,
    SLayout,
    Statement,
    Tile,
    TileType,
    const,
    load,
    maximum,
    minimum,
    select,
    variable,
)
from ptokit.isa.conv_tiles import FIELDS, LATCHED_BY, channels_in_block
from ptokit.isa.costs import ISSUE_ONLY, path_costs
from ptokit.isa.enums import SetFmatrixMode
from ptokit.isa.examples import Given, shaped
from ptokit.isa.model import Access, Data, Form, Kind, Operand, Option
from ptokit.isa.numerics import formats
from ptokit.isa.targets import CHIP_NUMBERS, by_target
from ptokit.isa.traits import Role, Trait

_MOST_POSITION = (1 << 16) - 1
_TYPES = by_target(ELEMENT_TYPES, CHIP_NUMBERS, (I8, F16, BF16, F32))
_MODE = Option("mode", SetFmatrixMode, SetFmatrixMode.FMATRIX_A_MANUAL, implied=True)


def _check(src: Tile, **others: Any) -> None:
    if src.shape[0] > 1 or src.inner_layout is not SLayout.NoneBox:
        raise Fault(f"TIMG2COL reads a feature map; declare {src.name} with pto.ConvTile")


def _integers(scalars: dict[str, Any]) -> SimpleNamespace:
    return SimpleNamespace(**{name: value.convert(I64) for name, value in scalars.items() if isinstance(value, Expr)})


def _room(f: SimpleNamespace) -> tuple[Any, Any]:
    """How far the filter can move down and across the padded image."""
    down = f.fmap_h + f.pad_top + f.pad_bottom - f.dilation_h * (f.filter_h - 1) - 1
    across = f.fmap_w + f.pad_left + f.pad_right - f.dilation_w * (f.filter_w - 1) - 1
    return down, across


def _output_shape(f: SimpleNamespace) -> tuple[Expr, Expr]:
    down, across = _room(f)
    return down // maximum(f.stride_h, 1) + 1, across // maximum(f.stride_w, 1) + 1


def _within(name: str, value: Expr, least: int, most: int) -> Condition:
    message = f"{name} is {{}} but must be {least if least == most else f'from {least} to {most}'}"
    return Condition((value >= least) & (value <= most), message, (value,))


def _fields_fit(pad_value: Expr | None = None, element: DType | None = None, **scalars: Any) -> Iterator[Condition]:
    for name, value in vars(_integers(scalars)).items():
        yield _within(
            name, value, *((FIELDS[name].least, FIELDS[name].most) if name in FIELDS else (0, _MOST_POSITION))
        )


def _requires(dst: Tile, src: Tile, pad_value: Expr, **scalars: Any) -> Iterator[Condition]:
    yield from _fields_fit(**scalars)
    f, c0 = _integers(scalars), channels_in_block(src.dtype)
    (down, across), (height, width) = _room(f), _output_shape(f)
    yield Condition(
        (down >= 0) & (across >= 0),
        "the filter, with its dilation, passes the padded image by {} rows and {} columns; shrink it, or pad more",
        (maximum(-down, 0), maximum(-across, 0)),
    )
    message = "channel_size is {} but c1 planes hold only {} channels"
    yield Condition(f.channel_size <= f.c1 * c0, message, (f.channel_size, f.c1 * c0))
    size = f.c1 * f.fmap_h * f.fmap_w * c0
    positions = src.cols // maximum(size, 1) * height * width
    yield Condition(
        f.pos_m + dst.rows <= positions,
        f"rows {{}} to {{}} are asked for, but the {{}} elements of {src.name}, at {{}} for an image, give {{}} "
        "positions; check its fields against what was loaded, or call set_valid on dst",
        (f.pos_m, f.pos_m + dst.rows, src.cols, size, positions),
    )


def _gather_patches(dst: Data, src: Data, pad_value: Any, mode: SetFmatrixMode, **scalars: Any) -> None:
    f, c0 = SimpleNamespace(**{name: int(value) for name, value in scalars.items()}), channels_in_block(src.dtype)
    down, across = _room(f)
    image, place = np.divmod(
        f.pos_m + np.arange(dst.rows)[:, None], (down // f.stride_h + 1) * (across // f.stride_w + 1)
    )
    out_row, out_col = np.divmod(place, across // f.stride_w + 1)
    plane, within = np.divmod(f.pos_k + np.arange(dst.cols), f.filter_h * f.filter_w * c0)
    tap_row, tap_col, channel = np.unravel_index(within, (f.filter_h, f.filter_w, c0))
    row = out_row * f.stride_h + tap_row * f.dilation_h - f.pad_top
    col = out_col * f.stride_w + tap_col * f.dilation_w - f.pad_left
    inside = (plane * c0 + channel < f.channel_size) & (row >= 0) & (row < f.fmap_h) & (col >= 0) & (col < f.fmap_w)
    offsets = ((((image * f.c1 + plane) * f.fmap_h + row) * f.fmap_w + col) * c0 + channel)[inside]
    patches = np.full(inside.shape, pad_value, dst.dtype)
    patches[inside] = src.take(np.zeros_like(offsets), offsets)
    dst.write(patches)


def _divided(count: Expr, size: Expr) -> tuple[Expr, Expr]:
    """The quotient and remainder of an int32 that is not negative. Vector units divide only floats."""
    quotient = ((count.convert(F64) + 0.5) * (1.0 / size.convert(F64))).convert(I32)
    return quotient, count - quotient * size.convert(I32)


def _expand(dst: Tile, src: Tile, pad_value: Expr, **scalars: Any) -> Iterator[Statement]:
    """For one tap of the filter and one plane, each row of dst takes a run of C0 channels, or the pad value."""
    f, c0, pad = _integers(scalars), channels_in_block(src.dtype), formats.scalar_as(pad_value, dst.dtype)
    height, width, block, first, count = (
        variable(name, I64) for name in ("height", "width", "block", "first", "count")
    )
    yield from map(Assign, (height, width), _output_shape(f))

    # Each row's image, and the corner of its patch. The checks on the fields keep these within 32 bits.
    images, tops, lefts, starts = (Tile(I32, (1, dst.shape[0]), name) for name in ("images", "tops", "lefts", "starts"))
    line, out_col = _divided((f.pos_m + COL).convert(I32), width)
    image, out_row = _divided(line, height)
    yield Map(ONE, dst.rows, images, image)
    yield Map(ONE, dst.rows, tops, out_row * f.stride_h.convert(I32) - f.pad_top.convert(I32))
    yield Map(ONE, dst.rows, lefts, out_col * f.stride_w.convert(I32) - f.pad_left.convert(I32))

    plane, tap = block // (f.filter_h * f.filter_w), block % (f.filter_h * f.filter_w)
    image_height, image_width = f.fmap_h.convert(I32), f.fmap_w.convert(I32)
    row = load(tops) + (tap // f.filter_w * f.dilation_h).convert(I32)
    col = load(lefts) + (tap % f.filter_w * f.dilation_w).convert(I32)
    inside = (row >= 0) & (row < image_height) & (col >= 0) & (col < image_width) & (plane < f.c1)
    pixel = ((load(images) * f.c1.convert(I32) + plane.convert(I32)) * image_height + row) * image_width + col
    start, channels = load(starts, 0, ROW).convert(I64), f.channel_size - plane * c0

    is_inside = (load(starts, 0, ROW) | COL.convert(I32)) >= 0  # The column makes it a vector's test, not a scalar's.

    def copy(cols: Expr, skipped: Expr, wanted: Expr) -> Statement:
        value = select(wanted, load(src, 0, maximum(start, 0) * c0 + skipped + COL), pad)
        return Map(dst.rows, cols, dst, value, col=block * c0 + skipped - f.pos_k, keep=True)

    each_block: list[Statement] = [
        Assign(first, maximum(f.pos_k - block * c0, 0)),
        Assign(count, minimum(f.pos_k + dst.cols - block * c0, c0) - first),
        Map(ONE, dst.rows, starts, select(inside, pixel, -1)),
        If(
            count.eq(c0) & (channels >= c0),
            [copy(const(c0), ZERO, is_inside)],
            [copy(count, first, is_inside & (first + COL < channels))],
        ),
    ]
    stop = select(dst.rows > 0, (f.pos_k + dst.cols + (c0 - 1)) // c0, 0)
    yield For(each_block, block, f.pos_k // c0, stop, ONE)


def _field(name: str, **details: Any) -> Operand:
    return Operand(name, Kind.SCALAR, role=Role.FIELD, within="src", default=FIELDS[name].default, **details)


_EXAMPLE_FIELDS = {"fmap_h": 2, "fmap_w": 2, "pad_left": 1, "channel_size": 4, "filter_w": 2}
_NEVER_LATCHED = (
    "With a MANUAL mode, a field that differs from its register is a fault: call {} after changing it. The registers "
    "start with the fields' defaults, and 0 for the image's size."
)


def _setup(name: str, what: str, **example: float) -> Form:
    has_value = "pad_value" in LATCHED_BY[name]
    return Form(
        name,
        "setup",
        f"Latch a ConvTile's {what} into the registers that TIMG2COL reads.",
        tuple(_field(field, dtype=F64 if has_value else I64) for field in LATCHED_BY[name]),
        options=(_MODE, *[Option("element", np.dtype, F32, exported=False, within="src")] * has_value),
        template=("src", "mode"),
        reference=lambda **fields: None,
        expand=lambda **fields: (),
        requires=_fields_fit,
        types=dict.fromkeys(_TYPES, (F64 if has_value else I64,)),
        typed=LATCHED_BY[name][0],
        pipe=Pipe.S,
        traits=Trait.LATCHES,
        costs=ISSUE_ONLY,
        constraints=("It reads only the fields, so the tile need hold nothing yet.",),
        rulings=("mode picks the registers A or B. With an AUTO mode it does nothing, as on Ascend.",),
        example=example,
    )


FORMS = (
    Form(
        "TIMG2COL",
        "movement",
        "Lay out a feature map's patches as rows: dst[r, c] is element pos_k + c of the patch at position pos_m + r.",
        (
            Operand("dst", access=Access.WRITE, locations=(TileType.Left,)),
            Operand("src", like="dst", locations=(TileType.Mat,), role=Role.ADDRESSED),
            *(Operand(name, Kind.SCALAR, default=0) for name in ("pos_m", "pos_k")),
            *(_field(name, like="src" if name == "pad_value" else None) for name in FIELDS),
        ),
        options=(_MODE,),
        template=("dst", "src", "mode"),
        reference=_gather_patches,
        expand=_expand,
        check=_check,
        requires=_requires,
        types=_TYPES,
        pipe=Pipe.MTE1,
        traits=Trait.PATCHES | Trait.ANY_LAYOUT,
        costs=path_costs,
        sized_by=("dst",),
        constraints=(
            "src holds images of c1 planes, each of fmap_h × fmap_w pixels of C0 channels, where C0 elements are 32 "
            "bytes. That is NC1HWC0, and NDC1HWC0 with N × D images.",
            "Positions run over the images, then the output's rows, then its columns. A patch runs over the planes, "
            "then the filter's rows, its columns, and the channels.",
            "Outside the image, and from channel channel_size on, the element is pad_value.",
            "On a chip, pos_k is a multiple of C0.",
        ),
        rulings=(
            _NEVER_LATCHED.format("SETFMATRIX, SET_IMG2COL_RPT or SET_IMG2COL_PADDING"),
            "With an AUTO mode it latches every field itself. The export always uses one, and sets dst_stride, so that "
            "nothing depends on what an earlier kernel left in the registers.",
            "Repeats and transposition are not documented, so repeat_time is 1, and transpose and dst_mposition are 0.",
        ),
        example={
            "dst": shaped(4, 8, F64),
            "src": Given(np.arange(1, 17)[None], spelt="np.arange(1, 17, dtype=np.float64)", runs=4),
            **_EXAMPLE_FIELDS,
            "mode": SetFmatrixMode.FMATRIX_A_AUTO,
        },
    ),
    _setup("SETFMATRIX", "height, width and padding", fmap_h=2, fmap_w=2, pad_left=1),
    _setup("SET_IMG2COL_RPT", "repeat fields", dst_stride=1),
    _setup("SET_IMG2COL_PADDING", "pad value", pad_value=-1.5),
)
