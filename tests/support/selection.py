"""Awkward rows, and the answers that a stable sort gives for them."""

import ml_dtypes
import numpy as np

from ptokit.selection.contract import Nans
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem

INTEGER_TYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOAT_TYPES = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
DTYPES = [*INTEGER_TYPES, np.dtype(bool), *FLOAT_TYPES]
PATTERNS = ["bits", "normal", "special", "ties", "ascending", "descending", "constant", "two", "clustered", "periodic"]


def bits(array):
    array = np.asarray(array)
    return array.view(f"u{array.itemsize}")


def is_nan(x):
    with np.errstate(invalid="ignore"):
        return x != x


def random_bits(rng, shape, dtype):
    raw = rng.integers(0, 2 if dtype == np.bool_ else 256, (*shape, dtype.itemsize), dtype=np.uint8)
    return raw.view(dtype)[..., 0]


def special_values(dtype):
    if dtype == np.bool_:
        return np.array([False, True])
    if dtype.kind in "mM":  # The least int64 is NaT.
        return special_values(np.dtype(np.int64)).view(dtype)
    if dtype in INTEGER_TYPES:
        info = np.iinfo(dtype)
        return np.array([info.min, info.min + 1, 0, 1, info.max // 2, info.max // 2 + 1, info.max - 1, info.max], dtype)
    info = ml_dtypes.finfo(dtype)
    positive = bits(np.array([0, info.smallest_subnormal, 1, info.max, np.inf, np.nan], dtype))
    positive = np.append(positive, positive[4] + 1)  # A signalling NaN.
    return np.concatenate([positive, positive | positive.dtype.type(1 << 8 * dtype.itemsize - 1)]).view(dtype)


def make_rows(rng, pattern, shape, dtype):
    dtype, n = np.dtype(dtype), shape[-1]
    x = random_bits(rng, shape, dtype)
    if pattern == "normal" and dtype.kind in "mM":
        return make_rows(rng, pattern, shape, np.int64).view(dtype)
    if pattern == "normal":
        return (
            (rng.standard_normal(shape) * 30 + (0 if dtype.kind != "u" else 128))
            .clip(-127, 255 if dtype.kind == "u" else 127)
            .astype(dtype)
        )
    if pattern == "special":
        return rng.choice(special_values(dtype), shape)
    if pattern in ("ties", "two", "constant"):
        pool = np.concatenate([random_bits(rng, (8,), dtype), special_values(dtype)])
        return rng.choice(rng.choice(pool, {"ties": 9, "two": 2, "constant": 1}[pattern]), shape)
    if pattern in ("ascending", "descending"):
        return np.take_along_axis(x, stable_order(x, pattern == "descending"), -1)
    if pattern == "clustered" and dtype != np.bool_:
        return ((bits(x) & 0x3F) | (bits(random_bits(rng, (1,), dtype)) >> 6 << 6)).view(dtype)
    if pattern == "periodic":
        return x[..., np.arange(n) % rng.choice([3, 16, 64, 1000])]
    return x


def stable_order(x, descending=False):
    """Along the last axis. NumPy sorts NaN last and ties the zeros, which is the ascending order wanted."""
    with np.errstate(invalid="ignore"):
        keys = x.astype(np.float64) if x.dtype in FLOAT_TYPES else x
    if not descending:
        return np.argsort(keys, axis=-1, kind="stable")
    return x.shape[-1] - 1 - np.argsort(keys[..., ::-1], axis=-1, kind="stable")[..., ::-1]


def worst_value(dtype, descending):
    if dtype in FLOAT_TYPES:
        return dtype.type(-np.inf if descending else np.nan)
    if dtype.kind in "mM":
        return special_values(dtype)[int(descending)]
    return special_values(dtype)[0 if descending else -1]


def expected_best(x, goal, lengths=None):
    values = np.full((*x.shape[:-1], goal.k), worst_value(x.dtype, goal.descending), x.dtype)
    indices = np.full(values.shape, -1)
    for at in np.ndindex(x.shape[:-1]):
        order = stable_order(x[at] if lengths is None else x[at][: lengths[at]], goal.descending)[: goal.k]
        order = order if goal.ordered else np.sort(order)
        values[at][: order.size], indices[at][: order.size] = x[at][order], order
    return values, indices


def expected_ranks(x, ranks, nans=Nans.ORDERED):
    numbers = (~is_nan(x)).sum(-1, keepdims=True)
    ranks = np.broadcast_to(ranks, (*x.shape[:-1], np.shape(ranks)[-1]))
    if nans is Nans.MEDIAN_OF_REST:
        ranks = np.broadcast_to(np.maximum(numbers - 1, 0) // 2, ranks.shape)
    indices = np.take_along_axis(stable_order(x), ranks, -1)
    if nans is Nans.PROPAGATE:
        indices = np.where(numbers < x.shape[-1], is_nan(x).argmax(-1)[..., None], indices)
    return np.take_along_axis(x, indices, -1), indices


def assert_same(result, expected, note=""):
    (values, indices), (wanted_values, wanted_indices) = result, expected
    assert np.asarray(indices).dtype == np.int64 and np.asarray(values).dtype == wanted_values.dtype
    np.testing.assert_array_equal(indices, wanted_indices, str(note))
    np.testing.assert_array_equal(bits(values), bits(wanted_values), str(note))


def check_route(route, device, x, goal, given=None, cores=1, target=None, slide=None):
    """Force a route on rows with three axes, and hold it to a stable sort. False if it declines them."""
    plan = route.fit(Problem(goal, *x.shape, x.dtype, cores, target, slide=slide))
    if plan is None:
        return False
    best = isinstance(goal, Best)
    expected = expected_best(x, goal, given) if best else expected_ranks(x, given, goal.nans)
    values, indices = np.zeros_like(expected[0], order="C"), np.full(expected[0].shape, -7)
    with_indices = best or goal.with_indices
    plan.run(
        device, Job(goal, values, indices if with_indices else NO_INDICES, x, WHOLE_ROWS if given is None else given)
    )
    if not with_indices:
        indices, wanted = expected[1], expected[0].copy()
        if x.dtype in FLOAT_TYPES:
            wanted[is_nan(wanted)] = np.nan
            wanted[wanted == 0] = 0
        expected = wanted, indices
    assert_same((values, indices), expected, (plan, goal, x.shape, x.dtype))
    return True
