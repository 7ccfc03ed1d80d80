"""RMSNorm of each row, quantised to int8 with a scale for each row."""

import numpy as np

import ptokit.lang as pto

ROWS = 4
TINY = 1e-30  # Keeps the scale of a row of zeros above zero.


@pto.kernel
def rms_norm_kernel(
    out: pto.Tensor, scales: pto.Tensor, x: pto.Tensor, gain: pto.Tensor, epsilon: float, width: pto.Const[int]
):
    gains = pto.load(gain, (1, width)).astype(np.float32)
    for row in range(pto.core_id() * ROWS, x.shape[0], pto.core_count() * ROWS):
        stop = min(row + ROWS, x.shape[0])
        t = pto.load(x[row:stop], (ROWS, width)).astype(np.float32)
        normal = t * pto.rsqrt((t * t).sum(axis=1) / x.shape[1] + epsilon) * gains
        scale = pto.maximum(abs(normal).max(axis=1), TINY) / 127
        pto.store(out[row:stop], (normal / scale).astype(np.int8, mode=pto.RoundMode.CAST_RINT))
        pto.store(scales[row:stop], scale)


def rms_norm_int8(x, gain, epsilon=1e-6, **launch):
    """int8 values and float32 scales, whose product is the normalised row times `gain`."""
    out, scales = np.empty(x.shape, np.int8), np.empty(len(x), np.float32)
    rms_norm_kernel.run(out, scales, x, gain, epsilon, max(64, 1 << (x.shape[1] - 1).bit_length()), **launch)
    return out, scales


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, gain = random.normal(size=(50, 1000)).astype(np.float16), random.uniform(0.5, 2, 1000).astype(np.float16)
    exact = x / np.sqrt(np.mean(x.astype(np.float64) ** 2, axis=1, keepdims=True) + 1e-6) * gain
    for backend, target in (("sim", "a5"), ("cpu", None)):
        values, scales = rms_norm_int8(x, gain, backend=backend, target=target, cores=2)
        print(
            f"{backend}: greatest error, in steps of a row's scale {np.abs(values - exact / scales[:, None]).max():.3f}"
        )
