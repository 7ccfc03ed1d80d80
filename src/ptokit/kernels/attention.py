"""Flash attention: softmax(scale * q kᵀ) v, with the scores of only one block of queries and keys at a time."""

import math
import numbers
from typing import Any

import numpy as np

import ptokit.lang as pto
from ptokit import arrays
from ptokit.arrays.tensors import outside_graphs
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import BF16, F16, F32, Array

DEEPEST = 512
_FACTOR_BYTES = _TOTAL_BYTES = 1 << 16  # What a chip has room for: one factor of a product, and the running total.
_SHARED_ELEMENTS = 2048  # In a block of queries, so that all tiles fit a GPU's shared memory.
_LOWEST = float(np.finfo(F32).min)  # Finite, so that a block of scores that are all -inf weighs nothing.


def _filled(value: float, shape: tuple[int, int], rows: int, cols: int) -> Any:
    tile = pto.full(shape, value, F32)
    tile.set_valid(rows, cols)
    return tile


@pto.kernel
def attention_kernel(
    out: pto.Tensor,
    q: pto.Tensor,
    k: pto.Tensor,
    v: pto.Tensor,
    scale: float,
    causal: pto.Const[bool],
    height: pto.Const[int],
    step: pto.Const[int],
    depth: pto.Const[int],
    width: pto.Const[int],
) -> None:
    """The axes are batch, head, token and feature. Each job takes `height` queries past the keys, `step` at a time."""
    heads, queries, keys = q.shape[1], q.shape[2], k.shape[2]
    blocks = (queries + height - 1) // height
    for job in range(pto.core_id(), q.shape[0] * heads * blocks, pto.core_count()):
        batch, head, first = job // blocks // heads, job // blocks % heads, job % blocks * height
        shared_head, rows = head // (heads // k.shape[1]), min(height, queries - first)
        query = pto.load(q[batch, head, first : first + rows], (height, depth))
        top, weight = _filled(_LOWEST, (height, 1), rows, 1), _filled(0.0, (height, 1), rows, 1)
        total = _filled(0.0, (height, width), rows, v.shape[3])
        seen = min(keys, first + rows) if causal else keys
        for start in range(0, seen, step):
            block = slice(start, min(start + step, seen))
            scores = (query @ pto.load(k[batch, shared_head, block], (step, depth)).T) * scale
            if causal and block.stop > first + 1:
                visible = pto.full_like(scores, 0.0)
                pto.TTRI(visible, first - start)
                scores[visible == 0.0] = -math.inf
            new_top = pto.maximum(top, scores.max(axis=1))
            terms, fade = pto.exp(scores - new_top), pto.exp(top - new_top)
            top, weight = new_top, weight * fade + terms.sum(axis=1)
            part = terms.astype(v.dtype) @ pto.load(v[batch, shared_head, block], (step, width))
            total = total * fade + part
        weight = pto.maximum(weight, 1.0)  # The top score weighs 1, so this only gives zeros to a row of all -inf.
        pto.store(out[batch, head, first : first + rows], (total / weight).astype(out.dtype))


def _check(query: Array, key: Array, value: Array) -> None:
    for name, array in (("query", query), ("key", key), ("value", value)):
        if array.dtype.newbyteorder("=") not in (F16, BF16, F32) or array.dtype.type is not query.dtype.type:
            raise TypeError(f"query, key and value are all float16, bfloat16 or float32, but {name} is {array.dtype}")
        if not 2 <= array.ndim <= 4 or array.ndim != query.ndim:
            raise ValueError(f"each input has the axes ([[batch,] head,] token, feature), but {name} is {array.shape}")
        if not 1 <= array.shape[-1] <= DEEPEST:
            raise ValueError(f"a head has from 1 to {DEEPEST} features, but {name} has {array.shape[-1]}")
    if key.shape[:-1] != value.shape[:-1]:
        raise ValueError(f"key and value may differ only in their last axis, not as {key.shape} and {value.shape}")
    if (query.shape[:-3], query.shape[-1]) != (key.shape[:-3], key.shape[-1]):
        raise ValueError(f"query and key need the same batch and features, not {query.shape} and {key.shape}")
    if query.ndim > 2 and query.shape[-3] and (not key.shape[-3] or query.shape[-3] % key.shape[-3]):
        raise ValueError(f"query's {query.shape[-3]} heads are not a multiple of key's {key.shape[-3]}")


def _block_shape(depth: int, width: int, itemsize: int, backend: str) -> tuple[int, int]:
    """The queries and the keys of one block."""
    if backend == "cuda":
        height = min(32, _SHARED_ELEMENTS // max(depth, width))
        return height, 2 * height
    height = min(128, _TOTAL_BYTES // (width * F32.itemsize), _FACTOR_BYTES // (2 * depth * itemsize))
    return height, min(256, _FACTOR_BYTES // (max(height, depth, width) * itemsize))


def arguments(
    query: Any, key: Any, value: Any, *, is_causal: bool = False, scale: float | None = None, backend: str = "cpu"
) -> tuple[Any, ...]:
    """What `attention_kernel` takes for these inputs, starting with a new NumPy array of four axes for the result."""
    query, key, value = map(arrays.numbers, (query, key, value), ("query", "key", "value"))
    _check(query, key, value)
    if not isinstance(is_causal, int | np.bool_):
        raise TypeError(f"is_causal must be a bool, not {type(is_causal).__name__}")
    if not isinstance(scale, numbers.Real | None):
        raise TypeError(f"scale must be a number or None, not {type(scale).__name__}")
    q, k, v = (array[(None,) * (4 - array.ndim)] for array in (query, key, value))
    out = np.zeros((*q.shape[:3], v.shape[3]), q.dtype.type)
    depth, width = (max(32, 1 << (array.shape[3] - 1).bit_length()) for array in (q, v))
    height, step = _block_shape(depth, width, q.itemsize, backend)
    factor = 1 / math.sqrt(q.shape[3]) if scale is None else float(scale)
    return out, q, k, v, factor, bool(is_causal), height, step, depth, width


@outside_graphs
def attention(
    query: Any, key: Any, value: Any, *, is_causal: bool = False, scale: float | None = None, **launch: Any
) -> Any:
    """What torch's `scaled_dot_product_attention` gives. `launch` has the `backend`, `target` and `cores` of `run`.

    With `is_causal`, query i sees keys 0 to i. Neighbouring heads of `query` share one of `key` if it has fewer.
    The result is an array of `query`'s library.
    """
    out, *rest = arguments(query, key, value, is_causal=is_causal, scale=scale, backend=launch.get("backend", "cpu"))
    launch.setdefault("cores", get_num_threads())
    attention_kernel.run(out, *rest, **launch)
    given = arrays.adapt(query)
    return given.as_values(out.reshape(out.shape[-given.array.ndim :]))
