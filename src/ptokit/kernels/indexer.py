"""The quantised lightning indexer, which picks the tokens that sparse attention reads.

score[t, s] = key_scale[s] * sum over h of weight[t, h] * query_scale[t, h] * relu(query[t, h] . key[s])
"""

import operator
from typing import Any

import numpy as np

import ptokit.lang as pto
from ptokit import arrays
from ptokit.arrays.tensors import outside_graphs
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import F32, FLOAT8S, I8, I32
from ptokit.selection.tiles import topk

BLOCK = 128
MOST_KEYS, _NEW_KEYS = 2048, 1024  # A chip has room to sort the best so far together with so many new scores.


@pto.kernel
def score_kernel(
    out: pto.Tensor,
    queries: pto.Tensor,
    keys: pto.Tensor,
    weights: pto.Tensor,
    query_scales: pto.Tensor,
    key_scales: pto.Tensor,
    most_heads: pto.Const[int],
    most_depth: pto.Const[int],
) -> None:
    """Each core keeps a block of keys on chip while every query passes by."""
    for start in range(pto.core_id() * BLOCK, out.shape[1], pto.core_count() * BLOCK):
        block = slice(start, min(start + BLOCK, out.shape[1]))
        key_columns, key_scale = pto.load(keys[block].T, (most_depth, BLOCK)), pto.load(key_scales[block], BLOCK)
        for token in range(queries.shape[0]):
            factors = pto.load(weights[token], most_heads) * pto.load(query_scales[token], most_heads)
            products = pto.load(queries[token], (most_heads, most_depth)) @ key_columns
            terms = pto.maximum(products, 0).astype(F32) * factors.T
            pto.store(out[token, block], terms.sum(axis=0) * key_scale)


def _store_best(positions: pto.Tensor, row: pto.Tensor, k: int) -> None:
    """The row passes in overlapping parts. The best so far replace the overlap, so that they win ties."""
    room = k + _NEW_KEYS
    best_scores, best_places = pto.full(k, 0, F32), pto.full(k, 0, I32)
    for start in range(0, max(len(row) - k, 1), _NEW_KEYS):
        part = pto.load(row[start : min(start + room, len(row))], room)
        places = pto.arange_like(part, start)
        if start:
            part[:, :k], places[:, :k] = best_scores, best_places
        best = topk(part, k)
        best_scores, best_places = best.values, pto.where(best.indices < 0, -1, places[pto.maximum(best.indices, 0)])
    pto.store(positions, best_places)


@pto.kernel
def top_keys_kernel(
    positions: pto.Tensor,
    out: pto.Tensor,
    queries: pto.Tensor,
    keys: pto.Tensor,
    weights: pto.Tensor,
    query_scales: pto.Tensor,
    key_scales: pto.Tensor,
    most_heads: pto.Const[int],
    most_depth: pto.Const[int],
    k: pto.Const[int],
) -> None:
    """The cores share the keys while they score them, and then share the tokens."""
    score_kernel.function(out, queries, keys, weights, query_scales, key_scales, most_heads, most_depth)
    pto.SYNCALL()
    for token in range(pto.core_id(), out.shape[0], pto.core_count()):
        _store_best(positions[token], out[token], k)


def arguments(queries: Any, keys: Any, weights: Any, query_scales: Any, key_scales: Any) -> tuple[Any, ...]:
    """What `score_kernel` takes for these inputs, starting with a new NumPy array for the scores."""
    queries, keys = arrays.numbers(queries, "queries"), arrays.numbers(keys, "keys")
    for name, array in (("queries", queries), ("keys", keys)):
        if array.dtype not in (I8, *FLOAT8S) or array.dtype != queries.dtype:
            raise TypeError(f"queries and keys are both int8 or of one float8 type, but {name} is {array.dtype}")
    if queries.ndim != 3 or keys.shape[1:] != queries.shape[2:]:
        raise ValueError(
            f"queries are (tokens, heads, depth) and keys (keys, depth), not {queries.shape} and {keys.shape}"
        )
    tokens, heads, depth = queries.shape
    factors = {"weights": weights, "query_scales": query_scales, "key_scales": key_scales}
    factors = {name: arrays.numbers(array, name) for name, array in factors.items()}
    for (name, array), shape in zip(factors.items(), ((tokens, heads), (tokens, heads), (len(keys),)), strict=True):
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    scales = (array.astype(F32, casting="same_kind", copy=False) for array in factors.values())
    sides = (max(32, 1 << (side - 1).bit_length()) for side in (heads, depth))
    return np.empty((tokens, len(keys)), F32), queries, keys, *scales, *sides


@outside_graphs
def scores(queries: Any, keys: Any, weights: Any, query_scales: Any, key_scales: Any, **launch: Any) -> Any:
    """Float32 scores of shape (tokens, keys). `launch` holds the `backend`, `target` and `cores` of `Kernel.run`."""
    out, *rest = arguments(queries, keys, weights, query_scales, key_scales)
    launch.setdefault("cores", get_num_threads())
    score_kernel.run(out, *rest, **launch)
    return arrays.adapt(queries).as_indices(out)


@outside_graphs
def top_keys(queries: Any, keys: Any, weights: Any, query_scales: Any, key_scales: Any, k: int, **launch: Any) -> Any:
    """The int32 positions of each token's k best keys, from one kernel: best first, and the lower first among ties.

    A slot past the number of keys gets -1.
    """
    if not 1 <= operator.index(k) <= MOST_KEYS:
        raise ValueError(f"k must be from 1 to {MOST_KEYS}, not {k}; for more, use ptokit.topk on the scores")
    given = arguments(queries, keys, weights, query_scales, key_scales)
    positions = np.full((len(queries), k), -1, I32)
    launch.setdefault("cores", 1 if launch.get("target") else get_num_threads())
    if len(keys):
        top_keys_kernel.run(positions, *given, int(k), **launch)
    return arrays.adapt(queries).as_indices(positions)
