"""Every operator under JAX's transforms, against the same function in JAX's own operators."""

import os
import subprocess
import sys

import numpy as np
import pytest

import ptokit
import ptokit.numpy as pnp

jax = pytest.importorskip("jax")
jnp = jax.numpy

pytestmark = pytest.mark.slow  # XLA takes a tenth of a second to compile each function.
LABELS = np.array([2, 0, -1, 2, 0, 2])


def sample(seed, shape=(4, 6), dtype=np.float32):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape) * 3, dtype)


def assert_close(ours, theirs):
    for our, their in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert isinstance(our, jax.Array) and (our.shape, our.dtype) == (their.shape, their.dtype)
        np.testing.assert_allclose(np.asarray(our, float), np.asarray(their, float), rtol=2e-4, atol=2e-4)


def with_nans(x):
    return jnp.where(x == x.max(), np.nan, x)


def lengths(x):
    return (x[:, 0] > 0) * 2 + 2


def fractions(x):
    return jax.nn.sigmoid(x[0, :2])


def each_group(function, x, axis):
    return jnp.stack([function(x[..., np.flatnonzero(label == LABELS)]) for label in (0, 2)], axis)


PAIRS = {
    "topk": (lambda x: ptokit.topk(x, 2).values, lambda x: jax.lax.top_k(x, 2)[0]),
    "flat": (lambda x: ptokit.topk(x, 4, None, largest=False).values, lambda x: jnp.sort(x, None)[:4]),
    "lengths": (
        lambda x: ptokit.topk(x, 2, lengths=lengths(x)).values,
        lambda x: jax.lax.top_k(jnp.where(jnp.arange(6) < lengths(x)[:, None], x, -np.inf), 2)[0],
    ),
    "sort": (lambda x: ptokit.sort(x, 0, descending=True).values, lambda x: -jnp.sort(-x, 0)),
    "indices": (lambda x: ptokit.sort(x).indices * x, lambda x: x.argsort() * x),
    "kthvalue": (lambda x: ptokit.kthvalue(x, 2, keepdims=True).values, lambda x: x.sort()[:, 1:2]),
    "nanmedian": (lambda x: ptokit.nanmedian(with_nans(x), None).values, lambda x: jnp.sort(x, None)[11]),
    "no axes": (lambda x: ptokit.median(x[0, 0]).values + ptokit.quantile(x[0, 1], 0.2), lambda x: x[0, :2].sum()),
    "numpy median": (pnp.median, jnp.median),
    "quantile": (lambda x: ptokit.quantile(x, 0.3, 0, keepdims=True), lambda x: jnp.quantile(x, 0.3, 0, keepdims=True)),
    "quantiles": (lambda x: ptokit.quantile(x, [0.1, 0.7]), lambda x: jnp.quantile(x, jnp.array([0.1, 0.7]), 1)),
    "q": (lambda x: pnp.percentile(x, 100 * fractions(x), 1), lambda x: jnp.quantile(x, fractions(x), 1)),
    "nanquantile": (
        lambda x: ptokit.nanquantile(with_nans(x), 0.7, (1, 0), method="higher"),
        lambda x: jnp.sort(x, None)[16],
    ),
    "partition": (lambda x: pnp.partition(x, [1, 4])[:, 4], lambda x: x.sort()[:, 4]),
    "argpartition": (lambda x: pnp.argpartition(x, 2)[:, 2:3] * x, lambda x: x.argsort()[:, 2:3] * x),
    "numpy sorts": (lambda x: pnp.sort(x, 0) * pnp.argsort(x), lambda x: x.sort(0) * x.argsort()),
    "best by group": (
        lambda x: ptokit.topk(x, 2, groups=LABELS).values[:, ::2],
        lambda x: each_group(lambda part: jax.lax.top_k(part, 2)[0], x, 1),
    ),
    "quantiles by group": (
        lambda x: ptokit.quantile(x.T, fractions(x), 0, groups=LABELS)[:, ::2],
        lambda x: each_group(lambda part: jnp.quantile(part, fractions(x), 1), x, 1),
    ),
}
each_pair = pytest.mark.parametrize(("ours", "theirs"), PAIRS.values(), ids=PAIRS)


def cubed(function):
    return lambda x: (function(x) ** 3).sum()


@each_pair
def test_transforms(ours, theirs):
    def transformed(f, x, batch):
        gradient = jax.grad(cubed(f))
        return (
            *(f(x), jax.vmap(jax.vmap(f), 1)(batch), jax.vmap(gradient)(batch[0])),
            *(jax.grad(cubed(jax.vmap(f)))(batch[0]), jax.jvp(gradient, (x,), (x / 9,))),
        )

    compiled, given = jax.jit(transformed, static_argnums=0), (sample(0), sample(1, (2, 3, 4, 6)))
    assert_close(compiled(ours, *given), compiled(theirs, *given))


@pytest.mark.parametrize("name", ["topk", "q"])
def test_transforms_without_jit(name):
    ours, theirs = (jax.vmap(jax.grad(cubed(jax.checkpoint(f))))(sample(1, (2, 4, 6))) for f in PAIRS[name])
    assert_close(ours, theirs)


@pytest.mark.parametrize(("dtype", "x64"), [("bfloat16", False), ("int32", False), ("int32", True), ("float64", True)])
def test_results_are_those_of_a_call_outside_jit(dtype, x64):
    def calls(x):
        return (
            *(ptokit.topk(x, 2, lengths=[1]), pnp.median(x, 1), pnp.quantile(x, 0.3), pnp.quantile(x, [[0.3]], 1)),
            *(ptokit.topk(x[:0], 2), ptokit.median(x, None, keepdims=True, groups=np.arange(24) % 3)),
            ptokit.quantile(x, 0.5, method="lower", groups=LABELS),
        )

    with jax.enable_x64(x64):
        x = sample(0, dtype=jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)))
        assert_close(jax.jit(calls)(x), calls(x))
        if dtype != "int32":
            assert_close(*(jax.grad(lambda x, f=f: f(x, 1).sum())(x + np.float16(0)) for f in (pnp.median, jnp.median)))


def test_each_item_of_a_batch_may_have_its_own_arguments():
    x, counts = sample(0), jnp.array([1, 6, 3])
    for function, batch in (
        (lambda n: ptokit.topk(x, 2, lengths=n).indices, counts),
        (lambda n: pnp.quantile(np.asarray(x), n / 7, 1), counts),
        (lambda n: pnp.partition(x, n - 1), counts),
        (lambda weights: pnp.quantile(x, 0.4, 1, method="inverted_cdf", weights=weights), abs(x)),
    ):
        assert_close(jax.vmap(function)(batch), jnp.stack([function(item) for item in batch]))


@pytest.mark.parametrize("method", ["linear", "hazen", "weibull", "midpoint", "nearest"])
def test_the_derivative_with_respect_to_q_is_the_slope(method):
    x = np.asarray(sample(0))
    rise = np.diff(np.quantile(x.astype(float), [0.3299, 0.3301], 1, method=method), axis=0)[0]
    assert_close(jax.jacfwd(lambda q: ptokit.quantile(x, q, method=method))(0.33), np.float32(rise / 0.0002))


def test_subnormal_numbers_keep_their_order():
    x, both = np.array([3, 1, 5, 9], np.uint32).view(np.float32), jax.jit(jax.value_and_grad(pnp.median))
    for _ in range(4):  # The later ones take the short path.
        value, gradient = both(x)
        assert np.asarray(value).view(np.uint32) == 4 and gradient.tolist() == [0.5, 0, 0.5, 0]


def test_the_route_for_devices_that_the_host_cannot_read(monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *given, cpu, default: default(*given))
    jax.clear_caches()
    for name in ("lengths", "q", "quantiles"):
        assert_close(*(jax.jit(jax.vmap(jax.value_and_grad(cubed(f))))(sample(1, (2, 4, 6))) for f in PAIRS[name]))
    jax.clear_caches()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ptokit.topk(x, 7), ValueError, "from 0 to 6"),
        (lambda x: ptokit.topk(x, x.argmax()), TypeError, "k cannot be traced"),
        (lambda x: ptokit.topk(x, 1, lengths=[1 << 32]), ValueError, "lengths must be from 0 to 6"),
        (lambda x: ptokit.topk(x, 1, lengths=x[:, 0]), TypeError, "lengths must be integers"),
        (lambda x: ptokit.median(x, groups=x.argmax(0)), TypeError, "groups cannot be traced"),
        (lambda x: ptokit.sort(x * 1j), TypeError, "complex64"),
        (lambda x: ptokit.quantile(x, 2), ValueError, "range"),
        (lambda x: ptokit.quantile(x, x.max()), jax.errors.JaxRuntimeError, "range"),
        (lambda x: pnp.partition(x, 6), ValueError, "out of bounds"),
        (lambda x: pnp.sort(x, 2), np.exceptions.AxisError, "axis 2"),
        (lambda x: pnp.median(x, out=np.empty(())), TypeError, "out="),
        (jax.grad(lambda x: pnp.quantile(x, 0.5, method="inverted_cdf", weights=abs(x))), TypeError, "weights"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        jax.block_until_ready(jax.jit(call)(sample(0)))


ON_FOUR_DEVICES = """
import jax, jax.numpy as jnp, numpy as np, ptokit
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

host = np.random.default_rng(0).standard_normal((8, 20_000), np.float32)
q = np.float32([0.3, 0.8])

def ours(x):
    best = ptokit.topk(x, 3, lengths=19_000).values
    return best.sum(-1) + ptokit.quantile(x, q).sum(0) + ptokit.numpy.sort(x)[..., 1]

def theirs(x):
    return jax.lax.top_k(x[:, :19_000], 3)[0].sum(-1) + jnp.quantile(x, q, 1).sum(0) + x.sort()[:, 1]

def both(f):
    return lambda x: (f(x), jax.grad(lambda x: f(x).sum())(x))

def check(found):
    for our, their in zip(found, wanted):
        np.testing.assert_allclose(our, their, atol=0.01)

wanted = jax.jit(both(theirs))(host)
for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((4,), ("d",), (kind,))
    by_rows, by_columns = (jax.device_put(host, NamedSharding(mesh, spec)) for spec in (P("d"), P(None, "d")))
    for x in (by_rows, by_columns):
        check([ours(x)])
        check(jax.jit(both(ours))(x))
    assert "all-gather" not in jax.jit(ours).lower(by_rows).compile().as_text()
    with jax.set_mesh(mesh):
        check(jax.jit(both(jax.vmap(ours)))(by_rows))
        check(jax.jit(both(jax.shard_map(ours, in_specs=P("d"), out_specs=P("d"))))(by_rows))
        assert jax.jit(ptokit.numpy.median)(by_rows) == np.median(host)

# Many calls in flight on every device at once.
compiled = jax.jit(ours)
for result in [compiled(by_rows) for _ in range(40)]:
    check([result])
"""


def test_sharded_arrays():
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", ON_FOUR_DEVICES]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
