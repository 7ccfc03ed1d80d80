"""ptokit.torch against torch, and the operators under jax.jit against JAX's own. `frameworks.py jax` runs one half."""

import sys

import numpy as np
from timing import seconds, table

import ptokit
import ptokit.numpy as pnp

BUDGET = 0.05


def normal(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def row(label, shape, *calls):
    for call in calls * 3:  # Compiling, and the calls from which the short path learns.
        call()
    times = [seconds(call, BUDGET) for call in calls]
    return [f"`{label}`", " × ".join(map(str, shape)), *(f"{time * 1e6:,.1f}" for time in times)]


def with_torch() -> str:
    import torch

    import ptokit.torch

    rows = []
    for name, arguments, large in (
        ("topk", (8,), (16, 50257)),
        ("median", (), (1_000_000,)),
        ("argsort", (), (300, 1000)),
        ("quantile", (0.9,), (1_000_000,)),
    ):
        for shape in ((100,), large):
            x, label = torch.from_numpy(normal(shape)), f"{name}({', '.join(('t', *map(str, arguments)))})"
            functions = getattr(ptokit.torch, name), getattr(torch, name)
            rows.append(row(label, shape, *(lambda f=f, x=x, a=arguments: f(x, *a) for f in functions)))
    return table(["Call", "float32", "ptokit.torch, µs", "torch, µs"], rows)


def with_jax() -> str:
    import jax

    jnp = jax.numpy

    def gradient(function):
        return jax.grad(lambda x: function(x, -1).sum())

    rows = []
    for label, ours, theirs, shapes in (
        ("top_k(x, 8)", lambda x: ptokit.topk(x, 8), lambda x: jax.lax.top_k(x, 8), [(100,), (16, 50257), (4096, 256)]),
        ("median(x, -1)", lambda x: pnp.median(x, -1), lambda x: jnp.median(x, -1), [(100,), (2000,), (300_000,)]),
        ("grad of that", gradient(pnp.median), gradient(jnp.median), [(300, 1000)]),
        ("sort(x)", pnp.sort, jnp.sort, [(300, 1000)]),
    ):
        for shape in shapes:
            x, functions = jnp.asarray(normal(shape)), (jax.jit(ours), jax.jit(theirs))
            rows.append(row(label, shape, *(lambda f=f, x=x: jax.block_until_ready(f(x)) for f in functions)))
    return table(["Under `jax.jit`", "float32", "ptokit, µs", "JAX, µs"], rows)


if __name__ == "__main__":
    for half in sys.argv[1:] or ("torch", "jax"):
        print({"torch": with_torch, "jax": with_jax}[half](), end="\n\n")
