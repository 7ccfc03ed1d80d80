"""Helpers for the manual kernels of the simulator's tests."""

import numpy as np

import ptokit.lang as pto

S, V, MTE2, MTE3 = pto.Pipe.S, pto.Pipe.V, pto.Pipe.MTE2, pto.Pipe.MTE3
A = np.arange(1, 1025, dtype=np.float32).reshape(16, 64)
TILE = A.nbytes


def tile_at(address, dtype=np.float32, shape=(16, 64)):
    tile = pto.Tile(dtype, shape)
    pto.TASSIGN(tile, address)
    return tile


def order(source, target):
    pto.set_flag(source, target, 0)
    pto.wait_flag(source, target, 0)


def simulate(kernel, *arguments, **options):
    """Run a kernel on A, and return what it leaves in its first tensor."""
    out = np.zeros_like(A)
    kernel.run(out, A, *arguments, backend="sim", **options)
    return out
