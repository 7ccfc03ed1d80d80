"""The same jobs in NumPy, torch, faiss and bottleneck. Run as a script, it times NumPy for the parent process."""

import json
import os
import subprocess
import sys
from collections.abc import Callable

import numpy as np
from timing import seconds
from workloads import QUANTILES, Array, Case, make_input

import ptokit

Call = Callable[[], object]
_NO_AVX512 = "X86_V4 AVX512_ICL AVX512_SPR"


def _numpy(case: Case, x: Array) -> Call | None:
    k, n = case.k, x.shape[-1]

    def top() -> object:
        chosen = np.argpartition(x, n - k)[..., n - k :] if case.call == "topk" else np.argpartition(x, k - 1)[..., :k]
        values = np.take_along_axis(x, chosen, -1)
        order = np.argsort(values)[..., :: -1 if case.call == "topk" else 1]
        return np.take_along_axis(values, order, -1), np.take_along_axis(chosen, order, -1)

    def kth() -> object:
        value = np.partition(x, k - 1)[..., k - 1 : k]
        return value, (x == value).argmax(-1)

    def sort() -> object:
        order = np.argsort(x)  # Not stable, which is quicker and less than ptokit does.
        return np.take_along_axis(x, order, -1), order

    calls = {"topk": top, "smallest": top, "kthvalue": kth, "sort": sort, "quantile": lambda: np.quantile(x, QUANTILES)}
    return (
        None if x.dtype.kind not in "iuf" else calls.get(case.call, lambda: getattr(np, case.call)(x, axis=case.axis))
    )


def _torch(case: Case, x: Array) -> Call | None:
    import torch

    if x.dtype.kind == "u" and x.itemsize > 1:  # torch has no such types here; it is spared the conversion's time.
        x = (x ^ x.dtype.type(1 << 8 * x.itemsize - 1)).view(f"i{x.itemsize}")
    t = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if case.dtype == "bfloat16" else torch.from_numpy(x)
    if case.call in ("topk", "smallest"):
        return lambda: torch.topk(t, case.k, largest=case.call == "topk")
    if case.call == "quantile":
        return (lambda: torch.quantile(t, torch.tensor(QUANTILES, dtype=t.dtype))) if x.size <= 2**24 else None
    if case.call in ("median", "nanmedian"):
        return lambda: getattr(torch, case.call)(t, *(() if case.axis is None else (case.axis,)))
    return (lambda: torch.sort(t)) if case.call == "sort" else lambda: torch.kthvalue(t, case.k)


def _faiss(case: Case, x: Array) -> Call | None:
    import faiss

    if case.call not in ("topk", "smallest") or x.dtype != np.float32:
        return None
    return lambda: (faiss.kmax if case.call == "topk" else faiss.kmin)(x.reshape(-1, x.shape[-1]), case.k)


def _bottleneck(case: Case, x: Array) -> Call | None:
    import bottleneck

    fits = case.call in ("median", "nanmedian")
    return (lambda: getattr(bottleneck, case.call)(x, axis=case.axis)) if fits else None


def _numpy_without_avx512(case: Case, seed: int, budget: float) -> float:
    command = [sys.executable, __file__, json.dumps([case, seed, budget])]
    return float(subprocess.check_output(command, env=os.environ | {"NPY_DISABLE_CPU_FEATURES": _NO_AVX512}))


def race(case: Case, x: Array, seed: int, budget: float, without: str = "") -> dict[tuple[str, int], float]:
    """Seconds for each peer that can do the job, by its name and threads."""
    import faiss
    import torch

    times = {}
    for threads in sorted({1, ptokit.get_num_threads()}):
        torch.set_num_threads(threads)
        faiss.omp_set_num_threads(threads)
        peers = {"torch": _torch, "faiss": _faiss} | (
            {"NumPy": _numpy, "bottleneck": _bottleneck} if threads == 1 else {}
        )
        for name, peer in peers.items():
            if name != without and (call := peer(case, x)):
                times[name, threads] = seconds(call, budget)
    if ("NumPy", 1) in times and np._core._multiarray_umath.__cpu_features__.get("AVX512_SKX"):
        times["NumPy (AVX2)", 1] = _numpy_without_avx512(case, seed, budget)
    return times


if __name__ == "__main__":
    fields, seed, budget = json.loads(sys.argv[1])
    case = Case(*fields)
    print(seconds(_numpy(case, make_input(case, seed)), budget))
