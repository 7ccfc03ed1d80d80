"""The scores of the quantised lightning indexer, which picks the tokens that sparse attention reads.

score[t, s] = key_scale[s] * sum over h of weight[t, h] * query_scale[t, h] * relu(query[t, h] . key[s])
"""

from typing import Any

import numpy as np

import ptokit.lang as pto
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import F32, FLOAT8S, I8, I32, Array

BLOCK = 128


@pto.kernel
def score_kernel(
    out: pto.Tensor,
    queries: pto.Tensor,
    key_columns: pto.Tensor,
    weights: pto.Tensor,
    query_scales: pto.Tensor,
    key_scales: pto.Tensor,
    most_heads: pto.Const[int],
    most_depth: pto.Const[int],
) -> None:
    """`key_columns` is depth × keys. Each core keeps a block of keys on chip while every query passes by."""
    tokens, heads, depth = queries.shape
    total = I32 if queries.dtype == I8 else F32
    query_mat = pto.Tile(queries.dtype, (most_heads, most_depth), loc=pto.TileType.Mat)
    query = pto.Tile(queries.dtype, (most_heads, most_depth), loc=pto.TileType.Left)
    key_mat = pto.Tile(
        key_columns.dtype,
        (most_depth, BLOCK),
        loc=pto.TileType.Mat,
        layout=pto.BLayout.RowMajor,
        inner_layout=pto.SLayout.ColMajor,
    )
    keys = pto.Tile(key_columns.dtype, (most_depth, BLOCK), loc=pto.TileType.Right)
    products = pto.Tile(total, (most_heads, BLOCK), loc=pto.TileType.Acc)
    positive, terms = pto.Tile(total, (most_heads, BLOCK)), pto.Tile(F32, (most_heads, BLOCK))
    weight, scale = pto.Tile(F32, (1, most_heads)), pto.Tile(F32, (1, most_heads))
    head_factor = pto.Tile(F32, (most_heads, 1), layout=pto.BLayout.ColMajor)
    key_scale, score = pto.Tile(F32, (1, BLOCK)), pto.Tile(F32, (1, BLOCK))
    for tile in (query_mat, query):
        tile.set_valid(heads, depth)
    for tile in (weight, scale):
        tile.set_valid(1, heads)
    head_factor.set_valid(heads, 1)

    for start in range(pto.core_id() * BLOCK, out.shape[1], pto.core_count() * BLOCK):
        count = min(BLOCK, out.shape[1] - start)
        for rows, tiles in ((depth, (key_mat, keys)), (heads, (products, positive, terms)), (1, (key_scale, score))):
            for tile in tiles:
                tile.set_valid(rows, count)
        pto.TLOAD(key_mat, key_columns[:, start : start + count])
        pto.TMOV(keys, key_mat)
        pto.TLOAD(key_scale, key_scales[start : start + count])
        for token in range(tokens):
            pto.TLOAD(weight, weights[token])
            pto.TLOAD(scale, query_scales[token])
            pto.TMUL(weight, weight, scale)
            pto.TRESHAPE(head_factor, weight)
            pto.TLOAD(query_mat, queries[token])
            pto.TMOV(query, query_mat)
            pto.TMATMUL(products, query, keys)
            pto.TMOV(positive, products, relu=pto.ReluPreMode.NormalRelu)
            if total == I32:
                pto.TCVT(terms, positive)
            pto.TROWEXPANDMUL(terms, terms if total == I32 else positive, head_factor)
            pto.TCOLSUM(score, terms)
            pto.TMUL(score, score, key_scale)
            pto.TSTORE(out[token, start : start + count], score)


def arguments(queries: Array, keys: Array, weights: Array, query_scales: Array, key_scales: Array) -> tuple[Any, ...]:
    """What `score_kernel` takes for these inputs, starting with a new array for the scores."""
    for name, array in (("queries", queries), ("keys", keys)):
        if array.dtype not in (I8, *FLOAT8S) or array.dtype != queries.dtype:
            raise TypeError(f"queries and keys are both int8 or of one float8 type, but {name} is {array.dtype}")
    if queries.ndim != 3 or keys.shape[1:] != queries.shape[2:]:
        raise ValueError(
            f"queries are (tokens, heads, depth) and keys (keys, depth), not {queries.shape} and {keys.shape}"
        )
    tokens, heads, depth = queries.shape
    factors = {"weights": weights, "query_scales": query_scales, "key_scales": key_scales}
    for (name, array), shape in zip(factors.items(), ((tokens, heads), (tokens, heads), (len(keys),)), strict=True):
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    scales = (array.astype(F32, casting="same_kind", copy=False) for array in factors.values())
    sides = (max(32, 1 << (side - 1).bit_length()) for side in (heads, depth))
    return np.empty((tokens, len(keys)), F32), queries, keys.T, *scales, *sides


def scores(queries: Array, keys: Array, weights: Array, query_scales: Array, key_scales: Array, **launch: Any) -> Array:
    """Float32 scores of shape (tokens, keys). `launch` holds the `backend`, `target` and `cores` of `Kernel.run`."""
    out, *rest = arguments(queries, keys, weights, query_scales, key_scales)
    launch.setdefault("cores", get_num_threads())
    score_kernel.run(out, *rest, **launch)
    result: Array = out
    return result
