"""TIMG2COL against sliding windows, and the registers that it reads."""

import numpy as np
import pytest
from support.one_instruction import BACKENDS

import ptokit.lang as pto
from ptokit import KernelError

Loc, Mode = pto.TileType, pto.SetFmatrixMode
SHAPE = (2, 2, 5, 6, 8)
IMAGES = np.arange(1, 1 + np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)
EYE = np.eye(48, dtype=np.float32)


def store_patches(out, image, eye, *where):
    patches, total = (pto.Tile(np.float32, (64, 48), loc=loc) for loc in (Loc.Left, Loc.Acc))
    staged, right = (pto.Tile(np.float32, (48, 48), loc=loc) for loc in (Loc.Mat, Loc.Right))
    for tile in (patches, total):
        tile.set_valid(out.shape[0], 48)
    pto.TIMG2COL(patches, image, *where)
    pto.TLOAD(staged, eye)
    pto.TMOV(right, staged)
    pto.TMATMUL(total, patches, right)
    pto.TSTORE(out, total)


@pto.kernel
def patches_kernel(out: pto.Tensor, x: pto.Tensor, eye: pto.Tensor, fields: pto.Tensor, pos_m: int, pos_k: int):
    image = pto.ConvTile(np.float32, SHAPE, pad_value=-0.5)
    image.set(**{name: fields[at] for at, name in enumerate(FIELDS)})
    pto.TLOAD(image, x)
    store_patches(out, image, eye, pos_m, pos_k, Mode.FMATRIX_B_AUTO)


FIELDS = ("filter_h", "filter_w", "stride_h", "stride_w", "dilation_h", "dilation_w", "channel_size")
FIELDS += ("pad_top", "pad_bottom", "pad_left", "pad_right")


def by_windows(fh, fw, sh, sw, dh, dw, channels, *pads):
    images = np.where(np.arange(16).reshape(2, 1, 1, 8) < channels, IMAGES, -0.5)
    padded = np.pad(images, ((0, 0), (0, 0), pads[:2], pads[2:], (0, 0)), constant_values=-0.5)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (dh * (fh - 1) + 1, dw * (fw - 1) + 1), (2, 3))
    return np.einsum("nchwkij->nhwcijk", windows[:, :, ::sh, ::sw, :, ::dh, ::dw]).reshape(-1, 16 * fh * fw)


@pytest.mark.parametrize(("backend", "target"), [("sim", None), ("cpu", None), ("sim", "a5"), ("sim", "a2a3")])
@pytest.mark.parametrize(
    ("fields", "pos_m", "pos_k"),
    [
        ((3, 3, 1, 1, 1, 1, 16, 1, 1, 1, 1), 0, 96),
        ((2, 3, 2, 1, 3, 2, 11, 0, 3, 2, 1), 7, 40),
        ((3, 2, 1, 3, 1, 1, 9, 2, 0, 0, 0), 3, 13),
    ],
)
def test_patches_are_the_images_windows(fields, pos_m, pos_k, backend, target):
    expected = by_windows(*fields)[pos_m:, pos_k : pos_k + 48]
    arguments = np.zeros(expected.shape, np.float32), IMAGES, EYE, np.array(fields), pos_m, pos_k
    if target and pos_k % 8:
        with pytest.raises(KernelError, match="pos_k is a multiple of 8"):
            patches_kernel.run(*arguments, backend=backend, target=target)
    else:
        patches_kernel.run(*arguments, backend=backend, target=target)
        np.testing.assert_array_equal(arguments[0], expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("fields", "pos_m", "message"),
    [
        ((3, 3, 0, 1, 1, 1, 16, 1, 1, 1, 1), 0, "stride_h is 0 but must be from 1 to 255"),
        ((3, 3, 1, 1, 4, 1, 16, 1, 1, 1, 1), 0, "passes the padded image by 2 rows and 0 columns"),
        ((3, 3, 1, 1, 1, 1, 17, 1, 1, 1, 1), 0, "channel_size is 17"),
        ((3, 3, 1, 1, 1, 1, 16, 1, 1, 1, 1), 57, "rows 57 to 61 are asked for.* give 60 positions"),
    ],
)
def test_fields_that_do_not_describe_the_tile_are_a_fault(fields, pos_m, message, backend):
    with pytest.raises(KernelError, match=message):
        patches_kernel.run(np.zeros((4, 48), np.float32), IMAGES, EYE, np.array(fields), pos_m, 0, backend=backend)


@pto.kernel
def latching_kernel(out: pto.Tensor, x: pto.Tensor, eye: pto.Tensor, skipped: int):
    image = pto.ConvTile(np.float32, SHAPE, filter_h=3, filter_w=3)
    pto.SETFMATRIX(image)
    pto.TLOAD(image, x)
    for step in range(2):
        image.set(pad_left=step, pad_value=-0.5 * step, repeat_stride=step)
        image.stride_w = image.pad_left + 1  # This one is no register's.
        if skipped != 0:
            pto.SETFMATRIX(image, Mode.FMATRIX_A_MANUAL)
        if skipped != 1:
            pto.SET_IMG2COL_PADDING(image)
        pto.SET_IMG2COL_RPT(image, Mode.FMATRIX_A_AUTO)
        pto.SETFMATRIX(image, Mode.FMATRIX_B_MANUAL)
        if skipped != 2:
            pto.SET_IMG2COL_RPT(image)
        store_patches(out, image, eye)


@pytest.mark.parametrize(("backend", "target"), [("sim", None), ("cpu", None), ("sim", "a5")])
def test_a_field_that_was_changed_but_never_latched_is_a_fault(backend, target):
    out = np.zeros((18, 48), np.float32)
    latching_kernel.run(out, IMAGES, EYE, -1, backend=backend, target=target)
    np.testing.assert_array_equal(out, by_windows(3, 3, 1, 2, 1, 1, 16, 0, 0, 1, 0)[:, :48])
    for skipped, names in enumerate((("pad_left", "SETFMATRIX"), ("pad_value", "PADDING"), ("repeat_stride", "RPT"))):
        with pytest.raises(KernelError, match="{} was changed but never latched.*{} after".format(*names)) as caught:
            latching_kernel.run(out, IMAGES, EYE, skipped, backend=backend, target=target)
        assert "pto.TIMG2COL(" in str(caught.value)


@pto.kernel
def band_kernel(out: pto.Tensor, x: pto.Tensor, eye: pto.Tensor, top: int):
    image = pto.ConvTile(np.float32, (1, 2, 2, 3, 6, 8), filter_h=3, filter_w=3)
    pto.TLOAD(image, x[:, :, top : top + 3])
    store_patches(out, image, eye, 0, 96, Mode.FMATRIX_A_AUTO)


@pytest.mark.parametrize(("backend", "target"), [("sim", None), ("cpu", None), ("sim", "a2a3")])
def test_a_band_of_rows_is_loaded_plane_by_plane(backend, target):
    out = np.zeros((8, 48), np.float32)
    band_kernel.run(out, IMAGES, EYE, 1, backend=backend, target=target)
    expected = by_windows(3, 3, 1, 1, 1, 1, 16, 0, 0, 0, 0).reshape(2, 3, 4, -1)[:, 1, :, 96:]
    np.testing.assert_array_equal(out, expected.reshape(8, 48))
