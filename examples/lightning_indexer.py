"""The quantised lightning indexer: score every key for each query token, then keep the best k for attention."""

import numpy as np

import ptokit
from ptokit.kernels import indexer


def choose_keys(queries, keys, weights, query_scales, key_scales, k, backend="cpu"):
    """For each token, the positions of its k best keys: best first, and the lower position first among ties."""
    scores = indexer.scores(queries, keys, weights, query_scales, key_scales, backend=backend)
    return ptokit.topk(scores, k, backend=backend).indices


def random_inputs(tokens, heads, depth, context):
    random = np.random.default_rng(0)
    queries, keys = (random.integers(-128, 128, shape, np.int8) for shape in ((tokens, heads, depth), (context, depth)))
    weights = random.standard_normal((tokens, heads), np.float32)
    query_scales, key_scales = (random.random(shape, np.float32) / 128 for shape in ((tokens, heads), context))
    return queries, keys, weights, query_scales, key_scales


if __name__ == "__main__":
    chosen = choose_keys(*random_inputs(tokens=4, heads=64, depth=128, context=8192), k=512)
    for token, positions in enumerate(chosen):
        print(f"token {token} attends to {len(positions)} of 8192 keys, first of all to {positions[:5].tolist()}")
