"""Small kernels for the tests of the timing model and its pictures."""

import numpy as np

import ptokit.lang as pto

ROWS, COLS = 16, 256


def exponential(x):
    pto.TEXP(x, x)


@pto.kernel
def stream(out: pto.Tensor, a: pto.Tensor):
    x = pto.Tile(a.dtype, (ROWS, COLS))
    for row in range(pto.core_id() * ROWS, a.shape[0], pto.core_count() * ROWS):
        pto.TLOAD(x, a[row : row + ROWS])
        exponential(x)
        pto.TSTORE(out[row : row + ROWS], x)


def stream_arguments(blocks):
    a = np.ones((blocks * ROWS, COLS), np.float32)
    return np.zeros_like(a), a


def slices_named(report, name):
    recording = report.recording
    return recording.slices[[recording.steps[step].name == name for step in recording.slices["step"]]]
