"""Race the hash-table and softmax kernels against NumPy and PyTorch, after checking that they agree.

python benchmarks/kernels.py [--cores N] [--rounds N]
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.table import Table

import ptokit
from ptokit.kernels import hash_table

SLOTS, KEYS, QUERIES = 2_550_000, 2_116_500, 1_000_000
SIDE = 4096


def numpy_hashes(keys):
    def rotated(words, amount):
        return words << amount | words >> 32 - amount

    state = np.zeros(len(keys), np.uint32)
    for word in keys.view(np.uint32).reshape(-1, 2).T:
        state ^= rotated(word * 0xCC9E2D51, 15) * 0x1B873593
        state = rotated(state, 13) * 5 + 0xE6546B64
    state ^= 8
    for amount, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state ^= state >> amount
        state *= factor
    return state ^ state >> 16


def numpy_lookup(table, queries, block=1 << 16):
    """Each round probes only the queries still searching, in blocks whose temporaries stay in cache."""
    words, out = table.view(np.int64), np.empty(len(queries), np.int32)
    for start in range(0, len(queries), block):
        keys = queries[start : start + block]
        at = (numpy_hashes(keys) % len(table)).astype(np.intp) * 2
        searching, last = np.arange(len(keys)), at.copy()
        while searching.size:
            found = words.take(at, mode="wrap")
            on = np.flatnonzero((found != keys) & (found != hash_table.EMPTY))
            searching, keys, at = searching.take(on), keys.take(on), at.take(on) + 2
            last[searching] = at
        out[start : start + block] = words.take(last + 1, mode="wrap")  # An empty slot's value is the miss value.
    return out


def hash_races(cores):
    random = np.random.default_rng(0)
    keys = random.integers(hash_table.EMPTY + 1, 2**63, KEYS)
    table = hash_table.build(keys, np.arange(1, KEYS + 1), SLOTS)
    chosen = random.integers(0, KEYS, QUERIES)
    queries = keys[chosen]
    np.testing.assert_array_equal(hash_table.lookup(table, queries, cores=cores), chosen + 1)
    np.testing.assert_array_equal(numpy_lookup(table, queries), chosen + 1)
    name = f"hash table, {QUERIES:,} hits"
    yield name, "NumPy", lambda: hash_table.lookup(table, queries, cores=cores), lambda: numpy_lookup(table, queries)


def softmax_races(cores):
    softmax = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "softmax.py"))["softmax"]
    x = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)
    tensor, out = torch.from_numpy(x), np.empty_like(x)
    np.testing.assert_allclose(softmax(x, cores=cores), torch.softmax(tensor, 1).numpy(), rtol=1e-5)
    name = f"softmax, {SIDE} × {SIDE}"
    yield name, "torch", lambda: softmax(x, cores=cores), lambda: torch.softmax(tensor, 1)
    yield (
        f"{name}, into out=",
        "torch",
        lambda: softmax(x, out, cores=cores),
        lambda: torch.softmax(tensor, 1, out=torch.from_numpy(out)),
    )


def median_milliseconds(run, rounds):
    times = []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return 1000 * float(np.median(times[1:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--cores", type=int, default=ptokit.get_num_threads(), help="threads for ptokit and torch; NumPy uses one"
    )
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if min(options.cores, options.rounds) < 1:
        parser.error("--cores and --rounds are at least 1")
    torch.set_num_threads(options.cores)
    report = Table("Case", "ptokit, ms", "Peer", "Peer, ms", "Speed-up")
    report.caption = f"Median of {options.rounds} rounds on {options.cores} cores"
    for races in (hash_races, softmax_races):
        for name, peer, ours, theirs in races(options.cores):
            mine, others = (median_milliseconds(run, options.rounds) for run in (ours, theirs))
            report.add_row(name, f"{mine:.1f}", peer, f"{others:.1f}", f"{others / mine:.2f}×")
    Console().print(report)


if __name__ == "__main__":
    main()
