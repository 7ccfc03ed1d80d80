"""Race the matrix kernels against NumPy and PyTorch, after checking that they agree.

python benchmarks/matrices.py [gemm] [indexer] [attention] [--cores N] [--seed N]

Each seed draws other shapes. A ratio above 1 means that ptokit is faster than the fastest peer.
"""

import argparse
import functools
import runpy
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from timing import seconds, table

import ptokit
from ptokit.kernels import attention, indexer

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gemm.py"))
TYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "int8": np.int8}


def values(random, shape, name):
    drawn = random.integers(-128, 128, shape, np.int8) if name == "int8" else random.standard_normal(shape, np.float32)
    return drawn.astype(TYPES[name])


def tensor(array):
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def assert_close(actual, expected, tolerance):
    assert np.abs(actual.astype(np.float32) - expected).max() <= tolerance * np.abs(expected).max()


def gemm_peers(a, b, name):
    x, y = tensor(a), tensor(b)
    if name == "int8":
        return {"torch._int_mm": lambda: torch._int_mm(x, y)}
    if name == "float16":  # Without instructions for it, their own float16 products are far slower than converting.
        native = {"torch": lambda: x @ y} if len(a) == 1 else {}
        return native | {
            "torch in float32": lambda: x.float() @ y.float(),
            "NumPy in float32": lambda: a.astype(np.float32) @ b.astype(np.float32),
        }
    return {"torch": lambda: x @ y} | ({"NumPy": lambda: a @ b} if name == "float32" else {})


def in_chip_blocks(a, b, cores):
    out = np.empty((len(a), b.shape[1]), np.int32 if a.dtype == np.int8 else np.float32)
    EXAMPLE["gemm_kernel"].run(out, a, b, cores=cores)


def gemm_races(random, options):
    def near(*sides):
        return [side if side == 1 else int(side * random.uniform(0.8, 1.25)) for side in sides]

    shapes = [near(300, 300, 300), near(1000, 1000, 1000), near(2000, 500, 2000), near(24, 2500, 2500)]
    one_row = near(1, 3000, 3000)
    for name in options.types:
        for (m, k, n), turned in [*((shape, False) for shape in shapes), (one_row, False), (one_row, True)]:
            a, b = values(random, (m, k), name), values(random, (n, k) if turned else (k, n), name)
            b = b.T if turned else b
            ours = functools.partial(EXAMPLE["gemm"], a, b, cores=options.cores)
            assert_close(ours()[-8:], a[-8:].astype(np.float32) @ b.astype(np.float32), 1e-4)
            case, peers = f"{name} {m} × {k} × {n}", gemm_peers(a, b, name)
            yield case + ", b transposed" * turned, ours, peers
            if [m, k, n] == shapes[1]:
                yield f"{case}, in a chip's blocks", functools.partial(in_chip_blocks, a, b, options.cores), peers


def indexer_in_torch(multiply, queries, keys, weights, query_scales, key_scales):
    products = multiply(queries.flatten(0, 1), keys.T).relu_().float().unflatten(0, weights.shape)
    return torch.bmm((weights * query_scales)[:, None], products)[:, 0] * key_scales


def indexer_by_tokens(queries, keys, weights, query_scales, key_scales):
    """Its temporaries stay in the cache."""
    tokens = zip(queries[:, None], weights[:, None], query_scales[:, None], strict=True)
    return torch.cat([indexer_in_torch(torch._int_mm, q, keys, w, s, key_scales) for q, w, s in tokens])


def indexer_races(random, options):
    for tokens, heads in ((int(random.integers(24, 48)), 64), (int(random.integers(48, 96)), 32), (1, 64)):
        keys = int(random.integers(8_000, 16_000)) * (4 if tokens == 1 else 1)
        arrays = [values(random, shape, "int8") for shape in ((tokens, heads, 128), (keys, 128))]
        arrays += [values(random, shape, "float32") for shape in ((tokens, heads), (tokens, heads), keys)]
        tensors = list(map(tensor, arrays))
        peers = {
            "torch in float32": functools.partial(indexer_in_torch, lambda a, b: a.float() @ b.float(), *tensors),
            "torch._int_mm": functools.partial(indexer_in_torch, torch._int_mm, *tensors),
        }
        ours = functools.partial(indexer.scores, *arrays, cores=options.cores)
        assert_close(ours(), indexer_by_tokens(*tensors).numpy(), 1e-4)
        case = f"indexer, {tokens} × {heads} heads × {keys} keys"
        yield case, ours, peers
        if tokens > 1:
            yield case, ours, {"torch._int_mm for each token": functools.partial(indexer_by_tokens, *tensors)}


def attention_races(random, options):
    long, short, cached = (int(random.integers(low, 3 * low // 2)) for low in (1200, 200, 3000))
    cases = [(4, long, long, 64, False), (4, long, long, 128, True), (32, short, short, 64, True)]
    for name in (name for name in options.types if name != "int8"):
        for heads, queries, keys, depth, causal in [*cases, (16, 1, cached, 128, False)]:
            arrays = [values(random, (1, heads, tokens, depth), name) for tokens in (queries, keys, keys)]
            ours = functools.partial(attention.attention, *arrays, is_causal=causal, cores=options.cores)
            theirs = functools.partial(
                torch.nn.functional.scaled_dot_product_attention, *map(tensor, arrays), is_causal=causal
            )
            assert_close(ours(), theirs().float().numpy(), 1e-4 if name == "float32" else 2e-2)
            yield (
                f"{name} {'causal ' * causal}attention, {heads} × {queries} × {keys} × {depth}",
                ours,
                {"torch": theirs},
            )


RACES = {"gemm": gemm_races, "indexer": indexer_races, "attention": attention_races}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("races", nargs="*", default=list(RACES))
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--cores", type=int, default=ptokit.get_num_threads(), help="threads for ptokit and torch")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for each contestant")
    options = parser.parse_args()
    if options.cores < 1 or not set(options.races) <= set(RACES):
        parser.error(f"--cores is at least 1, and the races are {', '.join(RACES)}")
    torch.set_num_threads(options.cores)
    rows = []
    for race in options.races:
        for case, ours, peers in RACES[race](np.random.default_rng(options.seed), options):
            times = {}
            for name, call in {"ptokit": ours, **peers}.items():
                time.sleep(0.15 if name == "ptokit" else 0)  # OpenBLAS's threads spin this long after its last call.
                times[name] = seconds(call, options.budget)
            mine, peer = times.pop("ptokit"), min(times, key=times.get)
            rows.append([case, f"{mine * 1e3:.3f}", f"{peer} {times[peer] * 1e3:.3f}", f"{times[peer] / mine:.2f}"])
    print(table(["Case", "ptokit, ms", "Fastest peer, ms", "Ratio"], rows))


if __name__ == "__main__":
    main()
