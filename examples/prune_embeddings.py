"""Magnitude pruning of a language model's embedding matrix: the threshold, and each token's largest weights.

pip install '.[examples]'
python examples/prune_embeddings.py [--sparsity 0.9] [-k 8] [--weights FILE.safetensors]
"""

import argparse
import time

import torch
from safetensors import safe_open

import ptokit

MODEL = "distilbert/distilgpt2"


def downloaded_weights():
    from huggingface_hub import hf_hub_download

    return hf_hub_download(MODEL, "model.safetensors")


def timed(call):
    """The result and the milliseconds of a second call, since ptokit's first may compile."""
    call()
    start = time.perf_counter()
    return call(), 1e3 * (time.perf_counter() - start)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--weights", help=f"a safetensors file; by default {MODEL} is downloaded (350 MB)")
    parser.add_argument("--tensor", default="transformer.wte.weight", help="the matrix's name in the file")
    parser.add_argument("--sparsity", type=float, default=0.9, help="the share of the weights to prune")
    parser.add_argument("-k", type=int, default=8, help="how many weights to list for each token")
    options = parser.parse_args(arguments)
    if not 0 < options.sparsity <= 1:
        parser.error("--sparsity must be above 0 and at most 1")

    with safe_open(options.weights or downloaded_weights(), "pt") as weights:
        magnitudes = weights.get_tensor(options.tensor).abs()
    print(f"{options.tensor}: {' x '.join(map(str, magnitudes.shape))} {magnitudes.dtype}")

    rank = max(round(options.sparsity * magnitudes.numel()), 1)
    threshold, ours = timed(lambda: ptokit.kthvalue(magnitudes, rank, axis=None).values)
    expected, theirs = timed(lambda: torch.kthvalue(magnitudes.flatten(), rank).values)
    torch.testing.assert_close(threshold, expected, rtol=0, atol=0)
    pruned = (magnitudes <= threshold).sum().item()
    print(f"threshold {threshold.item():.6f} prunes {pruned:,} weights: {ours:.1f} ms, torch {theirs:.1f} ms")

    largest, ours = timed(lambda: ptokit.topk(magnitudes, options.k))
    expected, theirs = timed(lambda: torch.topk(magnitudes, options.k))
    # torch orders ties as it likes, so the indices are checked by what they point at.
    torch.testing.assert_close(largest.values, expected.values, rtol=0, atol=0)
    torch.testing.assert_close(magnitudes.gather(1, largest.indices), expected.values, rtol=0, atol=0)
    print(f"the {options.k} largest weights of every token: {ours:.1f} ms, torch {theirs:.1f} ms")
    print(f"token 0 has them in columns {largest.indices[0].tolist()}")
    print("both results agree with torch")


if __name__ == "__main__":
    main()
