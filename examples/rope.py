"""Rotary position embedding: each head's two halves turn by angles that depend on the token's position."""

import numpy as np

import ptokit.lang as pto

HEADS = 32  # On chip at a time.


@pto.kernel
def rope_kernel(out: pto.Tensor, x: pto.Tensor, cos: pto.Tensor, sin: pto.Tensor, half: pto.Const[int]):
    """A row of x holds all the heads of one token, and a row of cos and sin its `half` angles."""
    for token in range(pto.core_id(), x.shape[0], pto.core_count()):
        c, s = pto.load(cos[token], (1, half)), pto.load(sin[token], (1, half))
        source, target = x[token].reshape(-1, 2, half), out[token].reshape(-1, 2, half)
        for head in range(0, source.shape[0], HEADS):
            heads = slice(head, min(head + HEADS, source.shape[0]))
            a, b = pto.load(source[heads, 0], (HEADS, half)), pto.load(source[heads, 1], (HEADS, half))
            pto.store(target[heads, 0], a * c - b * s)
            pto.store(target[heads, 1], a * s + b * c)


def angles(positions, depth, base=10_000):
    return np.outer(positions, base ** (-np.arange(depth // 2) * 2 / depth))


def rope(x, positions, depth, **launch):
    """x is tokens × (heads · depth), of a float type."""
    out, turns = np.empty_like(x), angles(positions, depth)
    rope_kernel.run(out, x, np.cos(turns).astype(x.dtype), np.sin(turns).astype(x.dtype), depth // 2, **launch)
    return out


if __name__ == "__main__":
    x = np.random.default_rng(0).normal(size=(20, 12 * 64)).astype(np.float32)
    pairs = x.reshape(20, 12, 2, 32)
    turned = (pairs[:, :, 0] + 1j * pairs[:, :, 1]) * np.exp(1j * angles(np.arange(20), 64))[:, None]
    exact = np.stack([turned.real, turned.imag], axis=2).reshape(x.shape)
    for backend, target in (("sim", "a5"), ("cpu", None)):
        error = np.abs(rope(x, np.arange(20), 64, backend=backend, target=target, cores=2) - exact).max()
        print(f"{backend}: greatest error {error:.1e}")
