"""Exact selection on Dask arrays that no worker can hold, beside Dask's own reductions. Prints Markdown.

python benchmarks/beyond_memory.py [--gib 16] [--workers 2] [--repeats 2]
python benchmarks/beyond_memory.py --graphs 10000 [100000]
"""

import argparse
import itertools
import multiprocessing
import pickle
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask._expr import FinalizeCompute
from dask.base import collections_to_expr
from distributed import LocalCluster, wait

import ptokit
import ptokit.numpy

CHUNK = 1 << 24
HELD_GIB = 0.5
QUANTILES = [0.01, 0.25, 0.75, 0.9, 0.99]
K = 1000
GRAPHS = {"`sum`": da.sum, "`ptokit.numpy.median`": ptokit.numpy.median, "`ptokit.median`": ptokit.median}


def generated(gib):
    """Uniform values are the cheapest to make, so they leave the selection least to hide behind."""
    return da.random.default_rng(0).random(int(gib * 2**28), dtype=np.float32, chunks=CHUNK)


def summary(x):
    return ptokit.numpy.median(x), ptokit.numpy.quantile(x, QUANTILES)


def timed(build, x, repeats):
    """The result, and the least time to build the graph and compute it."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        (result,) = dask.compute(build(x))
        times.append(time.perf_counter() - start)
    return result, min(times)


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def cluster(workers):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, memory_limit="1GiB", host="127.0.0.1", dashboard_address=None
    )


def warm_up():
    """Load the kernels into a worker."""
    x = generated(0.001).rechunk(1 << 17)
    dask.compute(summary(x), ptokit.median(x), ptokit.topk(x, K), scheduler="synchronous")


def check(x, fractions, values, middle):
    """Count, with Dask alone, what lies on either side of each answer."""
    answers = np.array([*values, middle.values])
    counts = x.map_blocks(
        lambda chunk: np.array(
            [[np.count_nonzero(side(chunk, np.float32(a))) for a in answers] for side in (np.less, np.less_equal)]
        )[None],
        new_axis=(1, 2),
        chunks=(1, 2, answers.size),
        dtype=np.int64,
    )
    (below, up_to), at_index = dask.compute(counts.sum(0), x[middle.indices])
    ranks = np.array([*fractions, 0.5]) * (x.size - 1)
    assert (below <= np.ceil(ranks)).all() and (np.floor(ranks) < up_to).all() and at_index == middle.values


def streamed(gib, workers, repeats):
    with cluster(workers) as running, running.get_client() as client:
        client.run(warm_up)
        x = generated(gib)
        (median, quantiles), selecting = timed(summary, x, repeats)
        middle, locating = timed(ptokit.median, x, repeats)
        peak = max(client.run(peak_mib).values())
        _, summing = timed(da.sum, x, repeats)
        check(x, [0.5, *QUANTILES], [median, *quantiles], middle)
    ratios = " | ".join(f"{seconds:.1f} s, {seconds / summing:.1f}×" for seconds in (selecting, locating))
    print(f"| {gib:g} GiB | {summing:.1f} s | {ratios} | {peak:.0f} MiB |", flush=True)


def held(gib, workers, repeats):
    with cluster(workers) as running, running.get_client() as client:
        client.run(warm_up)
        x = client.persist(generated(gib).rechunk(CHUNK // 4))
        wait(x)
        ours, our_time = timed(lambda x: ptokit.topk(x, K), x, repeats + 2)
        theirs, their_time = timed(lambda x: da.argtopk(x, K), x, repeats + 2)
        np.testing.assert_array_equal(ours.values, x[theirs].compute())
    print("\n| Held in memory | `dask.array.argtopk` | `ptokit.topk` | Speed-up |\n| --- | --- | --- | --- |")
    print(f"| {gib:g} GiB, k = {K} | {their_time:.2f} s | {our_time:.2f} s | {their_time / our_time:.1f}× |")


def graph_costs(name, chunks, mib):
    """The steps of `Client.compute`, and then the scheduler's first. With threads, the caller pays for both."""
    x = da.zeros(int(chunks * mib * 2**18), dtype=np.float32, chunks=int(mib * 2**18)) + 1
    GRAPHS[name](x[:9])
    before, start = peak_mib(), time.process_time()
    result = GRAPHS[name](x)
    wanted = list(result) if isinstance(result, tuple) else [result]
    sent = cloudpickle.dumps(FinalizeCompute(collections_to_expr(wanted)).optimize())
    client, start = f"{time.process_time() - start:.2f} s, {peak_mib() - before:.0f} MiB", time.process_time()
    before = peak_mib()
    tasks = len(pickle.loads(sent).__dask_graph__())
    scheduler = f"{time.process_time() - start:.1f} s, {peak_mib() - before:.0f} MiB"
    return f"| {chunks:,} of {mib:g} MiB | {name} | {client} | {len(sent) / 1e6:.2f} MB | {scheduler} | {tasks:,} |"


def graphs(counts, sizes):
    print("| Chunks | Call | Build, optimise and pickle | Pickled | Expand | Tasks |")
    print("| --- | --- | --- | --- | --- | --- |")
    for chunks, mib, name in itertools.product(counts, sizes, GRAPHS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # For its own peak of memory.
            print(fresh.submit(graph_costs, name, chunks, mib).result(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gib", type=float, default=16, help="the size of the array; a tenth of it is run too")
    parser.add_argument("--workers", type=int, default=2, help="processes, each with one thread and 1 GiB")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--graphs", type=int, nargs="+", help="only measure the graphs, for so many chunks")
    parser.add_argument("--chunk-mib", type=float, nargs="+", default=[1, 64], help="with --graphs")
    options = parser.parse_args()
    if options.graphs:
        return graphs(options.graphs, options.chunk_mib)
    print("| Array | `sum` | Median and five quantiles | Median with its index | Peak of a worker |")
    print("| --- | --- | --- | --- | --- |")
    for gib in (options.gib / 10, options.gib):
        streamed(gib, options.workers, options.repeats)
    held(min(HELD_GIB, options.gib), options.workers, options.repeats)


if __name__ == "__main__":
    main()
